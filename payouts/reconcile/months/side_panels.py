"""The tables that set a month's three sides next to each other, and its recoveries and write-offs."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from urllib.parse import urlencode

from django.template.defaultfilters import pluralize
from django.urls import reverse

from payouts.base.calendar import DAY
from payouts.models.fields import label
from payouts.reconcile.months.figures import Cause, Debt, Flow, Month, MonthFigures, MonthPostings, Subtotal
from payouts.ui.panels import BLANK, Cell, Panel, amount, count, text

CAUSES = {
    Cause.SENT_IN_ANOTHER_MONTH: "Timing: lines of this month, for payouts that were sent in another",
    Cause.SHOWN_IN_ANOTHER_MONTH: "Timing: lines of another month, for payouts that were sent in this one",
    Cause.LATE_LINES: "Timing: late lines, dated in a signed-off month",
    Cause.MADE_IN_ANOTHER_MONTH: "Timing: payouts that were ordered in one month and sent in the next",
    Cause.PAID_IN_OTHER_CURRENCY: "Paid from this account to recipients in another currency",
    Cause.PAID_FROM_OTHER_CURRENCY: "Paid from an account in another currency",
    Cause.UNKNOWN_LINES: "Lines that match no payout of ours",
    Cause.OPEN_FINDINGS: "Payouts with an open discrepancy",
    Cause.CLOSED_FINDINGS: "Payouts with a discrepancy that has been closed",
    Cause.WAITING: "Lines that wait for a check or a later statement",
    Cause.NOT_ENDED: "Charged for payouts that have not ended yet",
    Cause.NO_STATEMENT: "Paid on days with no statement",
    Cause.NO_LEDGER: "Paid on days that the ledger does not cover",
    Cause.UNEXPLAINED: "Not explained",
}
_OWED = {
    Debt.BY_PARTNER: "By the partner",
    Debt.FEES: "By the partner",
    Debt.CREDIT: "By the partner",
    Debt.BY_CUSTOMER: "By customers",
    Debt.TO_CUSTOMER: "To customers",
    Debt.TO_PARTNER: "To the partner",
}


def sides_panel(month: Month, figures: MonthFigures) -> Panel:
    assert figures.sides
    ledger = figures.sides.ledger

    def row(name: str, flow: Flow, currency: str = month.currency) -> list[Cell]:
        return [text(name, look="words"), *cells(flow.out, currency), *cells(flow.back, currency)]

    def cells(total: Subtotal, currency: str) -> list[Cell]:
        return [count(total.count), amount(total.amount, currency)]

    rows = [row("Our records", figures.sides.ours), row("Statements", figures.balance.flow)]
    note = "Our records have the payouts that were sent in this month, as they stand now."
    headings = ["Side", "Count", "Paid", "Count", "Returned"]
    if ledger:
        rows += [row("Ledger", flow, currency) for currency, flow in ledger.flows.items()]
        headings[2::2] = "Paid or charged", "Returned or refunded"
        if not ledger.flows:
            note += " The ledger has nothing for them."
        elif ledger.causes is None:
            note += " The ledger is in another currency, so its amounts are not compared."
        if days := ledger.flows and ledger.days_uncovered:
            note += f" The ledger does not cover {days} day{pluralize(days)} of the month."
    return Panel("sides", "Payouts on each side", note, headings, rows)


def difference_panels(month: Month, figures: MonthFigures) -> Iterator[Panel]:
    assert figures.sides
    ours, ledger = figures.sides.ours.net, figures.sides.ledger
    rest = "Such as a payment or a return that the next statement will show."
    last = "Paid less returned, by the statements"
    yield _differences(month, "the statements", ours, figures.sides.causes, last, rest)
    if ledger and ledger.causes is not None:
        rest = "Such as a charge or a refund that is not in the ledger yet."
        yield _differences(month, "the ledger", ours, ledger.causes, "Charged less refunded, by the ledger", rest)


def postings_panel(postings: MonthPostings, currency: str) -> Panel:
    rows: list[list[Cell]] = []
    for is_ours, title in ((False, "In all, of what we were owed"), (True, "In all, of what we owed")):
        if kinds := [each for each in postings.kinds if each.debt.is_ours is is_ours]:
            rows += [
                [
                    *(text(label(each.kind), look="words"), text(_OWED[each.debt])),
                    *(amount(each.recovered, currency), amount(each.written_off, currency)),
                ]
                for each in kinds
            ]
            totals = (sum(each.recovered for each in kinds), sum(each.written_off for each in kinds))
            sums = [amount(Decimal(each), currency)._replace(look="number total") for each in totals]
            rows.append([text(title, look="words total"), BLANK, *sums])
    late = postings.late
    note = f"{late:,} of these {pluralize(late, 'is,are')} dated in an earlier month, and came too late for it."
    headings = ["Kind", "Owed", "Recovered or paid back", "Written off"]
    return Panel("postings", "Recoveries and write-offs", note if late else "", headings, rows, empty="None.")


def _differences(
    month: Month, side: str, ours: Decimal, causes: Mapping[Cause, Decimal], last: str, rest: str
) -> Panel:
    def row(name: str, value: Decimal, look: str = "", link: str = "", note: str = "") -> list[Cell]:
        return [
            Cell(name, name, link, note, f"words {look}"),
            amount(value, month.currency)._replace(look=f"number {look}"),
        ]

    filters = {
        "partner": month.partner.slug,
        "currency": month.currency,
        "since": month.first,
        "until": month.after - DAY,
    }
    rows = [row("Paid less returned, by our records", ours, "total")]
    for cause in filter(causes.__contains__, Cause):  # stored JSON keeps no order
        if cause is Cause.UNEXPLAINED:
            rows.append(row(CAUSES[cause], causes[cause], "caution", note=rest))
        else:
            link = f"{reverse('discrepancies')}?{urlencode(filters)}" if cause is Cause.OPEN_FINDINGS else ""
            rows.append(row(CAUSES[cause], causes[cause], link=link))
    rows.append(row(last, ours + sum(causes.values()), "total"))
    return Panel("", f"From our records to {side}", "" if causes else "They agree.", ["Item", "Amount"], rows)
