"""The tables that set a month's three sides next to each other, and its recoveries and write-offs."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from urllib.parse import urlencode

from django.template.defaultfilters import pluralize
from django.urls import reverse

from payouts.base.calendar import DAY
from payouts.base.plurals import count_of
from payouts.reconcile.months.figures import Cause, Debt, Flow, Month, MonthFigures, MonthPostings, MonthSides
from payouts.ui.panels import BLANK, Cell, Panel, amount, count, named, text

CAUSES = {
    Cause.SENT_IN_ANOTHER_MONTH: "Timing: sent in another month, on this month's statements",
    Cause.SHOWN_IN_ANOTHER_MONTH: "Timing: sent in this month, on another month's statements",
    Cause.LATE_LINES: "Timing: late lines, dated in a signed-off month",
    Cause.MADE_IN_ANOTHER_MONTH: "Timing: ordered in one month and sent in the next",
    Cause.PAID_IN_OTHER_CURRENCY: "Paid from this account to recipients in another currency",
    Cause.PAID_FROM_OTHER_CURRENCY: "Paid from an account in another currency",
    Cause.UNKNOWN_LINES: "Lines that match no payout of ours",
    Cause.OPEN_FINDINGS: "Payouts with an open discrepancy",
    Cause.CLOSED_FINDINGS: "Payouts with a discrepancy that has been closed",
    Cause.WAITING: "Lines that wait for a check or a later statement",
    Cause.RETURN_NOT_SHOWN: "Returned by our records, and no statement shows the money back",
    Cause.PAYMENT_NOT_SHOWN: "Returns whose payment is on no statement",
    Cause.NOT_ENDED: "Charged for payouts that have not ended yet",
    Cause.NOT_REFUNDED: "Not refunded of unpaid payouts: your fee, or a refund that is not yet late",
    Cause.NO_STATEMENT: "Paid on days with no statement",
    Cause.OWN_FEES: "Your own fees, within what the ledger's settings allow",
    Cause.NO_LEDGER: "Paid on days that the ledger does not cover",
    Cause.UNEXPLAINED: "Not explained",
}
# For each side: the table's title, its last row, and what is most often left over.
_WORDS = {
    "statement": (
        "From our records to the statements",
        "Paid less returned, by the statements",
        "Such as a payment or a return that the next statement will show.",
    ),
    "ledger": (
        "From our records to the ledger",
        "Charged less refunded, by the ledger",
        "Such as a charge or a refund that is not in the ledger yet, or a fee that was kept from a refund.",
    ),
}
_OWED = {
    Debt.BY_PARTNER: "By the partner",
    Debt.FEES: "By the partner",
    Debt.CREDIT: "By the partner",
    Debt.BY_CUSTOMER: "By customers",
    Debt.TO_CUSTOMER: "To customers",
    Debt.TO_PARTNER: "To the partner",
}


def flows_of(month: Month, figures: MonthFigures) -> list[tuple[str, str, Flow]]:
    """Each side's name, currency and figures."""
    if not (sides := figures.sides):
        return []
    ledger = [("Ledger", *each) for each in sides.ledger.flows.items()] if sides.ledger else []
    return [("Our records", month.currency, sides.ours), ("Statements", month.currency, figures.balance.flow), *ledger]


def sides_panel(month: Month, figures: MonthFigures) -> Panel:
    assert figures.sides
    ledger = figures.sides.ledger
    rows = [
        [
            text(name, look="words"),
            *(count(flow.out.count), amount(flow.out.amount, currency)),
            *(count(flow.back.count), amount(flow.back.amount, currency)),
        ]
        for name, currency, flow in flows_of(month, figures)
    ]
    note = "Our records have the payouts that were sent in this month, as they stand now."
    headings = ["Side", "Count", "Paid", "Count", "Returned"]
    if ledger:
        headings[2::2] = "Paid or charged", "Returned or refunded"
        if not ledger.flows:
            note += " The ledger has nothing for them."
        elif ledger.causes is None:
            note += " The ledger is in another currency, so its amounts are not compared."
        if days := ledger.flows and ledger.days_uncovered:
            note += f" The ledger does not cover {count_of(days, 'day')} of the month."
    return Panel("sides", "Payouts on each side", note, headings, rows)


def difference_panels(month: Month, sides: MonthSides) -> Iterator[Panel]:
    yield _differences(month, "statement", sides.ours.net, sides.causes)
    if sides.ledger and sides.ledger.causes is not None:
        yield _differences(month, "ledger", sides.ours.net, sides.ledger.causes)


def postings_panel(postings: MonthPostings, currency: str) -> Panel:
    rows: list[list[Cell]] = []
    for is_ours, title in ((False, "All owed to us"), (True, "All owed by us")):
        if kinds := [each for each in postings.kinds if each.debt.is_ours is is_ours]:
            rows += [
                [
                    *(named(each.kind, look="words"), text(_OWED[each.debt])),
                    *(amount(each.recovered, currency), amount(each.written_off, currency)),
                ]
                for each in kinds
            ]
            totals = (sum(each.recovered for each in kinds), sum(each.written_off for each in kinds))
            sums = [amount(Decimal(each), currency)._replace(look="number total") for each in totals]
            rows.append([text(title, look="words total"), BLANK, *sums])
    late = postings.late
    note = f"{late:,} of these {pluralize(late, 'is,are')} dated in an earlier month, and came too late for it."
    headings = [
        "Kind",
        "Owed",
        "Recovered or paid back" if any(each.debt.is_ours for each in postings.kinds) else "Recovered",
        "Written off",
    ]
    return Panel("postings", "Recoveries and write-offs", note if late else "", headings, rows, empty="None.")


def _differences(month: Month, side: str, ours: Decimal, causes: Mapping[Cause, Decimal]) -> Panel:
    def row(name: str, value: Decimal, look: str = "", link: str = "", note: str = "") -> list[Cell]:
        figure = amount(value, month.currency)._replace(look=f"number {look}")
        return [Cell(name, name, link, note, f"words {look}"), figure]

    title, last, unexplained = _WORDS[side]
    filters = {"partner": month.partner.slug, "currency": month.currency, "side": side}
    queue = f"{reverse('discrepancies')}?{urlencode(filters)}&since={month.first}&until={month.after - DAY}"
    rows = [row("Paid less returned, by our records", ours, "total")]
    for cause in (each for each in Cause if each in causes):  # stored JSON keeps no order
        if cause is Cause.UNEXPLAINED:
            rows.append(row(CAUSES[cause], causes[cause], "caution", note=unexplained))
        else:
            rows.append(row(CAUSES[cause], causes[cause], link=queue if cause is Cause.OPEN_FINDINGS else ""))
    rows.append(row(last, ours + sum(causes.values()), "total"))
    return Panel("", title, "" if causes else "They agree.", ["Item", "Amount"], rows)
