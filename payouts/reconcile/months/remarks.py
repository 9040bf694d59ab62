"""What a reader of a month must not miss, in words."""

from collections.abc import Iterator
from decimal import Decimal

from django.template.defaultfilters import pluralize

from payouts.reconcile.months.figures import Balance, Figures
from payouts.ui.panels import amount

Remark = tuple[str, str]  # the tone of its notice, and its words


def remarks_on(figures: Figures, currency: str, *, has_ended: bool) -> Iterator[Remark]:
    balance = figures.balance
    if differences := list(_differences(balance, currency)):
        yield "error", " ".join(["This month does not tie.", *differences])
    unknown = {"start": balance.opening is None, "end": balance.stated_closing is None and has_ended}
    if edges := " or the ".join(edge for edge, is_unknown in unknown.items() if is_unknown):
        whose = "every account's" if len(balance.accounts) > 1 else "the"
        yield "warning", f"No statement gives {whose} balance at the {edges} of the month, so it cannot be checked."
    if began := balance.began_on:
        yield "", f"The first statement begins on {began.day} {began:%B}. Its opening balance is taken as the month's."
    if (days := figures.days_uncovered) and has_ended:
        paid = sum(gap.paid.count for gap in figures.gaps)
        then = f"We paid {paid:,} payout{pluralize(paid)}" if paid else "We paid nothing"
        yield "warning", f"{days} day{pluralize(days, ' has,s have')} no statement. {then} in that time."
    if lines := balance.late.count:
        held = f"This month holds {lines:,} late line{pluralize(lines)} of {amount(balance.late.amount, currency).text}"
        yield "", f"{held}{' in all' if lines > 1 else ''}, dated in a month that was already signed off."


def _differences(balance: Balance, currency: str) -> Iterator[str]:
    def by(difference: Decimal) -> str:
        return f"{amount(abs(difference), currency).text} {'higher' if difference > 0 else 'lower'}"

    if balance.difference:
        yield f"The stated closing balance is {by(balance.difference)} than the lines give."
    if balance.opening_difference:
        yield f"The stated opening balance is {by(balance.opening_difference)} than earlier months account for."
