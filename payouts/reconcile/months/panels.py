"""A month's figures as tables, for its page and its summary, and notices of what a reader must not miss."""

from collections.abc import Iterator
from decimal import Decimal

from django.template.defaultfilters import pluralize
from django.urls import reverse

from payouts.base.calendar import previous_month
from payouts.base.periods import day_in_words
from payouts.base.plurals import count_of
from payouts.reconcile.months.figures import (
    Month,
    MonthBalance,
    MonthFigures,
    MovementKind,
    OpenItems,
    OpenKind,
    StatedBalance,
    Subtotal,
    UncoveredDays,
)
from payouts.ui.panels import Cell, Panel, amount, count, named, text

MOVEMENTS = {
    MovementKind.TOP_UPS: "Top-ups",
    MovementKind.PAYOUTS: "Payouts",
    MovementKind.FEES: "Fees",
    MovementKind.RETURNS: "Returns",
    MovementKind.SWEEPS: "Sweeps",
    MovementKind.BATCHES: "Batches without details",
    MovementKind.OTHER: "Other movements",
}
_ALWAYS_SHOWN = (MovementKind.TOP_UPS, MovementKind.PAYOUTS, MovementKind.FEES, MovementKind.RETURNS)

Notice = tuple[str, str]  # the tone of its notice, and its words


def money(value: Decimal | None, currency: str) -> Cell:
    return Cell("Not known", look="number muted") if value is None else amount(value, currency)


def balance_panel(month: Month, balance: MonthBalance) -> Panel:
    def row(name: str, value: Decimal | None, lines: int = 0, *, note: str = "", look: str = "") -> list[Cell]:
        figure = money(value, month.currency)
        return [
            Cell(name, name, note=note, look=f"words {look}"),
            Cell(f"{lines:,}" if lines else "", lines or None),
            figure._replace(look=f"{figure.look} {look}"),
        ]

    rows = [row("Opening balance", balance.opening, note=_source_of_opening(month, balance), look="total")]
    for movement, name in MOVEMENTS.items():
        if (moved := balance.moved[movement]) != Subtotal() or movement in _ALWAYS_SHOWN:
            rows.append(row(name, moved.amount, moved.count))
    for movement, name in MOVEMENTS.items():
        if corrected := balance.reclassified.get(movement):
            rows.append(row(f"{name}, corrected for a signed-off month", corrected.amount, corrected.count))
    if balance.already_in_opening:
        note = "They are older than the stated balance that it comes from."
        rows.append(row("Late lines already in the opening balance", balance.already_in_opening, note=note))
    if balance.revised:
        note = "A later statement replaced a batch or line that was signed off, or was withdrawn."
        rows.append(row("Changes to signed-off months", balance.revised, note=note))
    rows.append(row("Closing balance", balance.closing, look="total"))
    rows.append(row("Stated closing balance", balance.stated_closing))
    if balance.difference is not None:
        rows.append(row("Difference", balance.difference, look="total problem" if balance.difference else "total"))
    if balance.opening_difference:
        rows.append(row("Difference at the start of the month", balance.opening_difference, look="problem"))
    if balance.next_difference:
        rows.append(row("Difference from the next month's opening balance", balance.next_difference, look="problem"))
    return Panel(
        "balance", "Balance", "From the statements' lines. Money out is negative.", ["Item", "Lines", "Amount"], rows
    )


def stated_panel(month: Month, balance: MonthBalance) -> Panel:
    def cell(stated: StatedBalance | None) -> Cell:
        if stated is None:
            return Cell("Not stated", look="number muted")
        address = reverse("statement", args=[stated.statement])
        return amount(stated.amount, month.currency)._replace(link=address, note=stated.name)

    rows = [
        [text(each.account or "Not named", look="words"), cell(each.opening), cell(each.closing)]
        for each in balance.accounts
    ]
    note = "Where a statement runs past the month, its balance is worked back or forward by its own lines."
    headings = ["Account", "Opening", "Closing"]
    return Panel("stated", "Stated balances", note if rows else "", headings, rows, empty="No statement gives one.")


def gaps_panel(month: Month, figures: MonthFigures) -> Panel:
    rows = [
        [text(_days(gap), look="words"), count(gap.paid.count), amount(gap.paid.amount, month.currency)]
        for gap in figures.gaps
    ]
    headings = ["Days", "Payouts we paid", "Value"]
    return Panel("gaps", "Days with no statement", "", headings, rows, empty="None.")


def open_panels(month: Month, figures: MonthFigures) -> list[tuple[Panel, Panel]]:
    """The totals of each sort of open item, and its oldest."""
    sorts = [
        (
            "Discrepancies open at the cut-off",
            "About this month or an earlier one, at what was still open then.",
            figures.discrepancies,
        ),
        ("Payouts pending or unsure at the cut-off", "We did not yet know how they had ended.", figures.payouts),
    ]
    return [
        (_kinds_panel(title, note, items, month.currency), _items_panel(f"{title}, one by one", items, month.currency))
        for title, note, items in sorts
    ]


def month_notices(figures: MonthFigures, currency: str, *, has_ended: bool) -> Iterator[Notice]:
    balance = figures.balance
    if differences := list(_differences(balance, currency)):
        yield "error", " ".join(["This month does not tie.", *differences])
    unknown = {"start": balance.opening is None, "end": balance.stated_closing is None and has_ended}
    if edges := " or the ".join(edge for edge, is_unknown in unknown.items() if is_unknown):
        whose = "every account's" if len(balance.accounts) > 1 else "the"
        yield "warning", f"No statement gives {whose} balance at the {edges} of the month, so it cannot be checked."
    if began := balance.began_on:
        yield "", f"The first statement begins on {day_in_words(began)}. Its opening balance is taken as the month's."
    if (days := figures.days_uncovered) and has_ended:
        paid = sum(gap.paid.count for gap in figures.gaps)
        then = f"We paid {count_of(paid, 'payout')}" if paid else "We paid nothing"
        yield "warning", f"{days} day{pluralize(days, ' has,s have')} no statement. {then} in that time."
    if lines := balance.late.count:
        held = f"This month holds {count_of(lines, 'late line')} of {amount(balance.late.amount, currency).text}"
        yield "", f"{held}{' in all' if lines > 1 else ''}, dated in a month that was already signed off."
    if balance.reclassified:
        yield "", "Lines of a signed-off month have been recorded as something else. This month holds the correction."


def _source_of_opening(month: Month, balance: MonthBalance) -> str:
    if balance.began_on:
        return f"As stated on {day_in_words(balance.began_on)}, when the first statement begins"
    if balance.carried_from is None:
        return "" if balance.opening is None else "As stated"
    signed = f"{balance.carried_from:%B %Y} as signed off"
    is_last = balance.carried_from == previous_month(month.first)
    return f"Carried from {signed}" if is_last else f"Carried from {signed}, through the open months since"


def _kinds_panel(title: str, note: str, items: OpenItems, currency: str) -> Panel:
    rows = [
        [
            named(each.kind, look="words")._replace(note=_posted_since(each, currency)),
            *(count(each.total.count), amount(each.total.amount, currency), count(each.closed_since)),
        ]
        for each in items.kinds
    ]
    return Panel("", title, note, ["Kind", "Items", "Value", "Closed since"], rows, empty="None.")


def _posted_since(kind: OpenKind, currency: str) -> str:
    posted = {"recovered": kind.recovered_since, "written off": kind.written_off_since}
    said = " and ".join(f"{amount(value, currency).text} {what}" for what, value in posted.items() if value > 0)
    return said and f"{said} after the cut-off, so in a later month"


def _items_panel(title: str, items: OpenItems, currency: str) -> Panel:
    rows = [
        [
            text(each.name, each.address, "words"),
            named(each.kind),
            text(day_in_words(each.day)),
            amount(each.amount, currency),
        ]
        for each in items.oldest
    ]
    note = f"The oldest {len(rows)} of {items.count:,}. The export has them all." if items.count > len(rows) else ""
    return Panel("", title, note, ["Item", "Kind", "Day", "Amount"], rows)


def _days(gap: UncoveredDays) -> str:
    days = day_in_words(gap.last) if gap.first == gap.last else f"{gap.first.day} to {day_in_words(gap.last)}"
    return f"{days} (partly covered)" if gap.is_partial else days


def _differences(balance: MonthBalance, currency: str) -> Iterator[str]:
    def by(difference: Decimal) -> str:
        return f"{amount(abs(difference), currency).text} {'higher' if difference > 0 else 'lower'}"

    if balance.difference:
        yield f"The stated closing balance is {by(balance.difference)} than the lines give."
    if balance.opening_difference:
        yield f"The stated opening balance is {by(balance.opening_difference)} than earlier months account for."
    if balance.next_difference:
        yield f"Next month was signed off with an opening balance {by(balance.next_difference)} than this closing one."
