"""Every column that may hold personal data, and what erasing does to it. Exports and dry runs read the same list.

A test plants one person everywhere, erases, and searches the whole database, so a column that is missing here fails it.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Model

from payouts import models
from payouts.personal_data.redaction import Redactor
from payouts.policy.erased import ERASED
from payouts.policy.snapshot import HistoryRow
from payouts.store import db

Eraser = Callable[[Any, Redactor], Any]  # from a column's value to what is left of it

_ERROR = HistoryRow.__struct_fields__.index("error")
_IDS_AND_CODES = ("attachment", "partner", "assignee", "code", "kind", "outcome")  # keys of a bulk action's input


def _becomes(empty: object) -> Eraser:
    return lambda value, redact: empty


def _recipient(value: dict[str, Any] | None, redact: Redactor) -> object:
    return value and value | {"name": ERASED, "account": "", "details": {}}


def redacted(value: Any, redact: Redactor) -> Any:
    """A text, or every text in some JSON."""
    if isinstance(value, dict):
        return {key: each if key in _IDS_AND_CODES else redacted(each, redact) for key, each in value.items()}
    if isinstance(value, list):
        return [redacted(each, redact) for each in value]
    return redact(value) if isinstance(value, str) else value


_OF_A_PAYOUT: dict[str, Eraser] = {
    "recipient": _recipient,
    **dict.fromkeys(["narration", "purpose"], _becomes("")),
    **dict.fromkeys(["sender", "metadata"], _becomes({})),
}


def _payload(value: dict[str, Any] | None, redact: Redactor) -> object:
    if not (value and (payout := value.get("payout"))):
        return value
    erased = {name: erase(payout[name], redact) for name, erase in _OF_A_PAYOUT.items() if name in payout}
    decided = {"decision": it | {"reason": redact(it["reason"])}} if (it := value.get("decision")) else {}
    return value | {"payout": payout | erased} | decided


def _evidence(value: dict[str, Any], redact: Redactor) -> object:
    """Only an export's words for an error are free text."""
    rows = [["" if at == _ERROR else each for at, each in enumerate(row)] for row in value.get("history", ())]
    return value | {"history": rows} if rows else value


def _texts(*columns: str) -> dict[str, Eraser]:
    return dict.fromkeys(columns, redacted)


class Place(NamedTuple):
    """In its SQL, `r` is its row and `p` a payout."""

    label: str
    model: type[Model]
    columns: Mapping[str, Eraser]
    belongs: str = "r.payout_id = p.id"  # empty where no row belongs to a payout
    loose: str = ""  # the rows that belong to no payout, and are searched for the person
    shown: Sequence[str] = ()  # in an export, beside `columns`

    @property
    def is_free_text(self) -> bool:
        """Otherwise whole columns are emptied, which a name alone does not justify: it may be a namesake's."""
        return all(erase is redacted for erase in self.columns.values())


_NO_PAYOUT = "r.payout_id IS NULL"
_FINDINGS = "IN (SELECT id FROM payouts_discrepancy WHERE payout_id {})"
_ALERTS = "r.alert_id IN (SELECT id FROM payouts_alert WHERE payout_id {})"
_OF_ITS_FINDINGS, _OF_LOOSE_FINDINGS = _FINDINGS.format("= p.id"), _FINDINGS.format("IS NULL")
_CLAIMS = "r.claim_id IN (SELECT claim_id FROM payouts_claimitem WHERE finding_id {})"
_ALWAYS = "true"

# The rows that are still needed as they are. `obstacles` lists them.
ROW_IS_WAITING = "r.batch_id IN (SELECT id FROM payouts_batch WHERE state IN ('reading', 'draft', 'storing'))"
LINE_IS_IN_QUESTION = """EXISTS (
    SELECT FROM payouts_discrepancy WHERE (statement_id, line_number) = (r.statement_id, r.number)
        AND outcome <> 'cleared' AND closed_at IS NULL)"""
LINE_HAS_NO_REFERENCE = "(r.reference IS NULL AND r.partner_reference IS NULL)"

PLACES = (
    Place("Payouts", models.Payout, _OF_A_PAYOUT, "r.id = p.id", shown=["created_at", "amount", "currency", "state"]),
    Place(
        "Transfers",
        models.Transfer,
        {"account": _becomes(""), "evidence": _evidence},
        shown=["opened_at", "partner", "reference", "partner_reference"],
    ),
    Place("Events", models.Event, {"note": redacted, "payload": _payload}, shown=["at", "type"]),
    Place(
        "Partners' replies",
        models.Call,
        {"body": _becomes(""), "message": _becomes(""), "reply_group": _becomes(None), "purged": _becomes(True)},
        shown=["began_at", "partner", "kind", "verdict"],
    ),
    Place(
        "Decisions",
        models.Decision,
        _texts("reason", "evidence", "outcome") | dict.fromkeys(["old_recipient", "new_recipient"], _recipient),
        shown=["proposed_at", "kind"],
    ),
    Place(
        "Statement lines",
        models.StatementLine,
        dict.fromkeys(["account", "text"], _becomes(None)),
        loose=f"r.status <> 'matched' AND {_NO_PAYOUT} AND NOT {LINE_IS_IN_QUESTION} AND NOT {LINE_HAS_NO_REFERENCE}",
        shown=["day", "amount", "currency"],
    ),
    Place(
        "Lines of status reports",
        models.ReportedStatus,
        dict.fromkeys(["account", "text"], _becomes(None)),
        loose=_NO_PAYOUT,
        shown=["latest", "status"],
    ),
    Place(
        "Ledger entries",
        models.LedgerEntry,
        {"description": _becomes(None)},
        "r.reference = p.reference",
        "r.description IS NOT NULL AND NOT EXISTS (SELECT FROM payouts_payout WHERE reference = r.reference)",
        ["day", "type", "amount", "currency"],
    ),
    Place(
        "Rows of payout files",
        models.BatchRow,
        {"name": _becomes(ERASED)}
        | dict.fromkeys(["account", "order"], _becomes(""))
        | _texts("cause", "warning", "payee_id"),
        f"r.payout_id = p.reference AND NOT {ROW_IS_WAITING}",
        f"NOT {ROW_IS_WAITING} AND NOT EXISTS (SELECT FROM payouts_payout WHERE reference = r.payout_id)",
        ["amount", "currency"],
    ),
    Place("Payout files", models.Batch, _texts("name", "problem", "remarks", "rejection"), "", _ALWAYS),
    Place("Statements", models.Statement, _texts("name", "problem", "remarks"), "", _ALWAYS),
    Place("Imports", models.Import, _texts("name", "problem", "remarks"), "", _ALWAYS),
    Place("Bulk actions", models.BulkRow, _texts("given", "quoted", "warning", "why"), loose=_NO_PAYOUT),
    Place("Bulk actions", models.BulkAction, _texts("given", "selection", "list_url", "rejection"), "", _ALWAYS),
    Place("Bulk actions", models.DiscrepancyBulkAction, _texts("given", "selection", "list_url"), "", _ALWAYS),
    Place("Saved views", models.SavedView, _texts("name", "query"), "", _ALWAYS),
    Place("Discrepancies", models.Discrepancy, _texts("detail", "reason"), loose=_NO_PAYOUT),
    Place(
        "Notes",
        models.DiscrepancyNote,
        _texts("text"),
        f"r.discrepancy_id {_OF_ITS_FINDINGS}",
        f"r.discrepancy_id {_OF_LOOSE_FINDINGS}",
    ),
    Place(
        "Notes",
        models.Posting,
        _texts("reason"),
        f"r.finding_id {_OF_ITS_FINDINGS}",
        f"r.finding_id {_OF_LOOSE_FINDINGS}",
    ),
    Place(
        "Notes", models.ClaimNote, _texts("text"), _CLAIMS.format(_OF_ITS_FINDINGS), _CLAIMS.format(_OF_LOOSE_FINDINGS)
    ),
    Place("Notes", models.AlertNote, _texts("text"), _ALERTS.format("= p.id"), _ALERTS.format("IS NULL")),
    Place("Recalls", models.Recall, {"reason": redacted, "right_account": _becomes("")}),
    Place("Alerts", models.Alert, _texts("message", "subject"), loose=_NO_PAYOUT),
    Place("Alerts", models.AlertPayout, _texts("message")),
    Place("Alerts", models.AlertDelivery, _texts("text", "error"), _ALERTS.format("= p.id"), _ALERTS.format("IS NULL")),
    Place("Webhooks", models.Webhook, _texts("error")),
    Place("Proposals", models.Proposal, _texts("title", "changes", "reason", "rejection"), "", _ALWAYS),
    Place(
        "Audit log entries",
        models.AuditEntry,
        _texts("detail"),
        loose=f"{_NO_PAYOUT} AND payouts_may_name_a_person(r.action)",
        shown=["at", "action"],
    ),
)


class PlaceRow(NamedTuple):
    address: str  # its `ctid`, which holds while the row is locked
    payout_id: UUID | None
    reference: str | None
    values: dict[str, Any]
    shown: dict[str, str | None]


def rows_of(place: Place, payout_ids: Sequence[UUID], *, lock: bool = False) -> list[PlaceRow]:
    if not (place.belongs and payout_ids):
        return []
    clauses = f"JOIN payouts_payout AS p ON {place.belongs} WHERE p.id = ANY($1::uuid[]) ORDER BY p.id"
    return _select(place, "p.id, p.reference", clauses, [list(payout_ids)], lock=lock)


def mentions_in(place: Place, pattern: str) -> list[PlaceRow]:
    """It reads every loose row, so call it outside any transaction that writes."""
    if not (place.loose and pattern):
        return []
    clauses = f"WHERE {place.loose} AND {text_of(place)} ~* $1"
    return _select(place, "NULL, NULL", clauses, [pattern], lock=False)


def locked_again(place: Place, mentions: Sequence[PlaceRow], pattern: str) -> list[PlaceRow]:
    clauses = f"WHERE r.ctid = ANY($2::tid[]) AND {place.loose} AND {text_of(place)} ~* $1"
    return _select(place, "NULL, NULL", clauses, [pattern, [row.address for row in mentions]], lock=True)


def text_of(place: Place) -> str:
    return f"concat_ws(' | ', {', '.join(f'r.{_quoted(name)}' for name in place.columns)})"


def changes_in(place: Place, rows: Sequence[PlaceRow], redactor_of: Callable[[PlaceRow], Redactor]) -> dict[str, Any]:
    """By address, the new values of those that have anything to lose. A claim's note comes once for each payout."""
    changes: dict[str, Any] = {}
    for row in rows:
        values = changes.get(row.address, row.values)
        left = {name: erase(values[name], redactor_of(row)) for name, erase in place.columns.items()}
        if left != row.values:
            changes[row.address] = left
    return changes


def write(place: Place, changes: Mapping[str, Any]) -> None:
    if not changes:
        return
    table, columns = place.model._meta.db_table, map(_quoted, place.columns)
    sql = f"""
        UPDATE {table} AS r SET {", ".join(f"{name} = n.{name}" for name in columns)}
        FROM jsonb_each($1) AS e, jsonb_populate_record(NULL::{table}, e.value) AS n
        WHERE r.ctid = ANY($2::tid[]) AND r.ctid = e.key::tid"""
    db.execute(sql, [json.dumps(changes), list(changes)])


def _select(place: Place, payout: str, clauses: str, parameters: list[object], *, lock: bool) -> list[PlaceRow]:
    values = ", ".join(f"'{name}', r.{_quoted(name)}" for name in place.columns)
    shown = ", ".join(f"'{name}', to_json(r.{name}) #>> '{{}}'" for name in place.shown)
    sql = f"""
        SELECT r.ctid::text, {payout}, json_build_object({values})::text, json_build_object({shown})::text
        FROM {place.model._meta.db_table} AS r {clauses} {"FOR NO KEY UPDATE OF r" if lock else ""}"""
    rows = db.execute(sql, parameters)
    return [PlaceRow(at, id_, reference, json.loads(own), json.loads(more)) for at, id_, reference, own, more in rows]


def _quoted(column: str) -> str:
    return f'"{column}"'
