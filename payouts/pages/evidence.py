"""A payout's proof of payment, and all that is stored of the payout as a ZIP file for an auditor."""

import io
import zipfile
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from django.db.models import Q
from django.utils.text import get_valid_filename

from partners.adapters.registry import ADAPTERS
from partners.codes import country_name
from partners.models import Partner
from partners.readings import Verdict
from payouts import models, store
from payouts.base import clock
from payouts.base.networks import network_name
from payouts.policy.context import PolicyContext
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.states import DecisionKind, DecisionState, DiscrepancyKind, LineKind, State, StatusResult
from payouts.policy.transfer_status import TransferStatus, is_contested, status_of
from payouts.reconcile.discrepancies import queries
from payouts.reconcile.reports.results import counted_statuses
from payouts.review.timeline import TimelineEntry, timeline
from payouts.store import files
from payouts.tables.writing import csv_pieces

MISMATCHES = (DiscrepancyKind.AMOUNT_MISMATCH, DiscrepancyKind.CURRENCY_MISMATCH, DiscrepancyKind.ACCOUNT_MISMATCH)
METHODS = {"mobile_money": "Mobile money", "bank": "Bank transfer"}
HISTORY_HEADINGS = ["Time (UTC)", "What", "Who", "Transfer", "Verdict", "Error code", "Rule", "HTTP status", "Detail"]
_DECISION_FIELDS = (
    *("id", "kind", "state", "outcome", "reason", "evidence", "written_word", "partner_reference"),
    *("old_recipient", "new_recipient", "bulk", "proposed_at", "proposed_by__username", "approved_by__username"),
    *("attachment", "attachment__name", "attachment__sha256"),
)


class Proof(NamedTuple):
    """What shows that a payout was paid: the partner's reply, its statement, or else people's decision."""

    recipient: dict[str, Any]
    transfer: Transfer | None  # None where it was paid another way
    receipt: str
    confirmed_at: datetime
    decision: models.Decision | None
    line: models.StatementLine | None = None
    status: models.ReportedStatus | None = None
    is_purged: bool = False  # the raw replies that said so

    @property
    def company(self) -> models.Company | None:
        return models.Company.objects.first()

    @property
    def method(self) -> str:
        """As a customer would say it: "Mobile money (M-Pesa), Kenya"."""
        method, network = (
            METHODS.get(self.recipient.get("method", "")),
            network_name(self.recipient.get("provider", "")),
        )
        network = f"bank code {network}" if network.isdigit() else network
        how = f"{method} ({network})" if method and network else method or network
        return ", ".join(filter(None, [how, country_name(self.recipient.get("country", ""))]))

    @property
    def is_vendors_id(self) -> bool:
        """Whether the receipt is only the partner's own id, which the recipient's network or bank would not know."""
        if not self.transfer or (self.decision and self.decision.partner_reference == self.receipt):
            return False
        adapter = ADAPTERS.get(Partner.objects.get(slug=self.transfer.partner).adapter)
        return bool(adapter and adapter.own_id_pattern and adapter.own_id_pattern.fullmatch(self.receipt))


def proof_of(payout: Payout, context: PolicyContext) -> Proof | None:
    """There is none where another amount, a failure or a return is still in question, or its evidence is gone."""
    if payout.state is not State.PAID or payout.control.recalled:  # the person whom it names was not paid
        return None
    paid = [each for each in payout.transfers if status_of(each, context.settings[each.partner]) is TransferStatus.PAID]
    applied = models.Decision.objects.filter(payout_id=payout.id, state=DecisionState.APPLIED).order_by("id")
    decided = applied.select_related("proposed_by", "approved_by")
    recipient = msgspec.to_builtins(payout.recipient)
    if not paid:
        outside = decided.filter(kind=DecisionKind.PAID_OUTSIDE).latest("id")
        return Proof(recipient, None, outside.partner_reference, outside.proposed_at, outside)
    transfer, evidence = paid[0], paid[0].evidence
    if evidence.mismatch_at or is_contested(evidence) or not evidence.paid_at:
        return None
    if corrected := applied.filter(kind=DecisionKind.CORRECT_RECIPIENT, proposed_at__gt=transfer.opened_at).first():
        recipient = corrected.old_recipient
    its: dict[str, Any] = {"payout_id": payout.id, "transfer_number": transfer.number}
    in_dispute = Q(kind__in=MISMATCHES) | Q(kind=DiscrepancyKind.RETURNED, occurrence=0)
    if evidence.unchecked_since or models.Discrepancy.objects.filter(in_dispute, **its, closed_at=None).exists():
        return None
    proof = Proof(recipient, transfer, transfer.partner_reference, evidence.paid_at, None)
    decision = decided.filter(kind=DecisionKind.PAID).last()
    paid_replies = models.Call.objects.filter(**its, verdict=Verdict.PAID, authenticated=True)
    if decision:
        paid_replies = paid_replies.filter(began_at__gt=decision.proposed_at)
    if purged := list(paid_replies.values_list("purged", flat=True)):
        return proof._replace(is_purged=all(purged))
    if line := _line_that_proves(payout, transfer):
        return proof._replace(line=line)
    if evidence.reports and evidence.reports.says_paid and not decision:
        paid_statuses = counted_statuses(payout.id).filter(transfer_number=transfer.number, verdict=Verdict.PAID)
        status = paid_statuses.filter(result=StatusResult.AGREES).first()
        return proof._replace(status=status) if status else None
    return proof._replace(decision=decision) if decision else None


def evidence_zip(payout: models.Payout, exported_by: str) -> bytes:
    snapshot = store.get(str(payout.id))
    statement_lines = queries.counted_lines().filter(payout=payout).order_by(*queries.IN_ORDER)
    statuses = counted_statuses(payout.id)
    is_cited = Q(id__in=statement_lines.values("statement")) | Q(id__in=statuses.values("statement"))
    statements = models.Statement.objects.filter(is_cited).order_by("id")
    record = {
        "exported_at": clock.now(),
        "exported_by": exported_by,
        "payout": snapshot.public(),
        "transfers": snapshot.transfers,
        "calls": list(payout.calls.order_by("began_at", "id").values()),
        "events": list(payout.events.order_by("sequence").values("sequence", "type", "at", "actor", "note", "payload")),
        "decisions": [
            {name.replace("__username", "").replace("__", "_"): value for name, value in decision.items()}
            for decision in payout.decisions.order_by("id").values(*_DECISION_FIELDS)
        ],
        "discrepancies": list(payout.discrepancies.order_by("id").values()),
        "ledger_entries": list(models.LedgerEntry.objects.filter(reference=payout.reference, counts=True).values()),
        "statement_lines": list(statement_lines.values()),
        "reported_statuses": list(statuses.values()),
        "statements": list(
            statements.values("id", "partner", "name", "sha256", "format", "uploaded_at", "uploaded_by")
        ),
        "audit_log": list(payout.audit_entries.order_by("id").values("id", "at", "actor", "action", "detail")),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "history.csv", "".join(csv_pieces(HISTORY_HEADINGS, map(_history_row, timeline(payout, whole=True))))
        )
        archive.writestr("record.json", msgspec.json.format(msgspec.json.encode(record)))
        for attachment in models.Attachment.objects.filter(id__in=payout.decisions.values("attachment")):
            archive.writestr(
                f"files/{get_valid_filename(f'{attachment.id}-{attachment.name}')}", files.content_of(attachment.id)
            )
    return content.getvalue()


def _line_that_proves(payout: Payout, transfer: Transfer) -> models.StatementLine | None:
    as_ordered = Q(amount=-payout.amount, currency=payout.currency) | Q(
        sent_amount=payout.amount, sent_currency=payout.currency
    )
    payments = queries.counted_lines().filter(
        payout_id=payout.id, transfer_number=transfer.number, kind=LineKind.PAYMENT
    )
    return payments.filter(as_ordered, is_other_account=False).order_by(*queries.IN_ORDER).first()


def _history_row(line: TimelineEntry) -> list[object]:
    if call := line.call:
        what = call.kind if call.authenticated else "unauthenticated callback"
        reading = [call.verdict, call.code, call.rule, call.status, call.shown_body or call.message]
        return [line.at, what, call.partner_id, call.transfer_number, *reading]
    if loaded := line.loaded:
        said = [loaded.status, loaded.row.code, "", "", f"{loaded.place}. {loaded.row.error}".strip()]
        return [line.at, "row of history", "", loaded.transfer_number, *said]
    if entry := line.entry:
        what, who, detail = entry.action, entry.actor, entry.detail
    elif event := line.event:
        what, who, detail = f"event {event.type}", event.actor, event.note
    else:
        assert line.discrepancy
        what, who, detail = f"discrepancy {line.discrepancy.kind}", "", line.discrepancy.detail
    return [line.at, what, who, *[""] * 5, detail]
