"""The queue of discrepancies, and its export, which has both sides of each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from django.db.models import F
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from partners.codes import in_decimals
from payouts.audit import log as audit
from payouts.base.totals import total, totals_by
from payouts.models import LedgerEntry
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.discrepancies import queries
from payouts.reconcile.discrepancies.bulk import offered
from payouts.reconcile.discrepancies.comparison import compare_sides
from payouts.reconcile.discrepancies.filters import CAN_WAIT, select_discrepancies
from payouts.reconcile.discrepancies.queries import Discrepancies, for_rows, sums
from payouts.reconcile.ledger.entries import entries_of, totals_of
from payouts.ui.access import may, needs, shown_account, shown_detail, shown_text, user_of
from payouts.ui.lists import EXPORT_PAGE_SIZE, Row, csv_export, every_row

_OURS = {
    "id": "ID",
    "kind": "Kind",
    "partner": "Partner",
    "day": "Day",
    "amount": "At stake",
    "currency": "Currency",
    "opened_at": "Opened (UTC)",
    "owner__username": "Owner",
    "outcome": "Outcome",
    "outcome_amount": "Outcome amount",
    "decided_by": "Decided by",
    "approved_by": "Approved by",
    "closed_at": "Closed (UTC)",
    "payout__reference": "Payout",
    "transfer_number": "Transfer",
    "payout__state": "Payout state",
    "payout__amount": "Payout amount",
    "payout__currency": "Payout currency",
}
_THEIRS = {
    "statement": "Statement",
    "row": "Row",
    "kind": "Line kind",
    "amount": "Line amount",
    "currency": "Line currency",
    "account": "Line account",
    "reference": "Line reference",
    "partner_reference": "Line receipt",
    "text": "Line text",
}
_MASKS = {"account": shown_account, "reference": shown_text, "partner_reference": shown_text, "text": shown_text}
EXPORTED = {
    **_OURS,
    "payout__recipient__account": "Payout account",
    "status": "Status",
    "detail": "Detail",
    "reason": "Reason",
    **{f"their_{name}": heading for name, heading in _THEIRS.items()},
    "ledger_reference": "Ledger reference",
    "charged": "Charged",
    "refunded": "Refunded",
    "open": "Still open",
    "recovered": "Recovered",
    "written_off": "Written off",
}


@needs("view_payout")
def discrepancies(request: HttpRequest) -> HttpResponse:
    selection = select_discrepancies(request.GET)
    is_of_open = selection.query.get("status", "open") in ("open", "proposed")
    figure = queries.OPEN_AMOUNT if is_of_open else F("amount")
    page = selection.page(for_rows(figure), can_wait=CAN_WAIT, figure=figure)
    rows = sums(selection.rows, figure)
    by_kind = totals_by(rows, "kind")
    context = {
        "selection": selection,
        "page": page,
        "figure": "Still open" if is_of_open else "At stake",
        "rows": compare_sides(page.rows),
        "total": total(rows),
        "kinds": {kind: by_kind[kind,] for kind in DiscrepancyKind if (kind,) in by_kind},
        "actions": offered(user_of(request)),
    }
    return render(request, "reconcile/discrepancies/list.html", context)


@needs("view_payout")
def export(request: HttpRequest) -> HttpResponseBase:
    selection = select_discrepancies(request.GET)
    if not selection.is_valid:
        return redirect(selection.url)
    audit.record(user_of(request), "export.made", "Discrepancies", str(selection))
    return csv_export("discrepancies.csv", EXPORTED, _exported_rows(selection.rows, request))


def _exported_rows(discrepancies: Discrepancies, request: HttpRequest) -> Iterator[Row]:
    """One for each discrepancy, so that what is at stake adds up. Where it has several lines, a cell lists them."""
    more = ("payout", "payout__recipient__account", "statement", "line_number", "detail", "reason", "ledger_reference")
    remaining, sees_all = (
        every_row(queries.with_money(discrepancies), ["id"], *_OURS, *queries.MONEY, *more),
        may(request, "view_account"),
    )
    while rows := list(islice(remaining, EXPORT_PAGE_SIZE)):
        found, entries = _lines_of(rows), entries_of(row["ledger_reference"] for row in rows)
        for row in map(_with_rounded_amount, rows):
            theirs = found.get((row["payout"], row["transfer_number"])) or found[row["statement"], row["line_number"]]
            if not sees_all:
                theirs = [each | {n: mask(request, each[n] or "") for n, mask in _MASKS.items()} for each in theirs]
            yield row | {
                "payout__recipient__account": shown_account(request, str(row["payout__recipient__account"] or "")),
                "status": "closed" if row["closed_at"] else "proposed" if row["outcome"] else "open",
                **{name: in_decimals(row[name], row["currency"]) for name in queries.MONEY},
                "detail": shown_detail(request, row["detail"]),
                "reason": row["reason"] if sees_all else "",
                **{f"their_{name}": _cell([line[name] for line in theirs]) for name in _THEIRS},
                **_ledger_cells(row, entries[row["ledger_reference"]]),
            }


def _lines_of(rows: list[Row]) -> dict[tuple[object, object], list[Row]]:
    found = defaultdict(list)
    payouts = {row["payout"] for row in rows} - {None}
    for line in queries.lines_of_payouts(payouts).values(*_THEIRS, "payout", "transfer_number"):
        for number in (line["transfer_number"], None):  # a finding about the whole payout has no number
            found[line["payout"], number].append(_with_rounded_amount(line))
    for line in queries.lines_at((row["statement"], row["line_number"]) for row in rows).values(*_THEIRS, "number"):
        found[line["statement"], line["number"]].append(_with_rounded_amount(line))
    return found


def _ledger_cells(row: Row, entries: list[LedgerEntry]) -> Row:
    currency, charged, refunded, _ = totals_of(entries, row["currency"])
    cells = {"charged": in_decimals(charged, currency), "refunded": in_decimals(refunded, currency)}
    return dict(cells) if row["ledger_reference"] else dict.fromkeys(cells)


def _with_rounded_amount(row: Mapping[str, Any]) -> Row:
    return {**row, "amount": in_decimals(row["amount"], row["currency"])}


def _cell(values: list[object]) -> object:
    return values[0] if len(values) == 1 else " | ".join("" if value is None else str(value) for value in values)
