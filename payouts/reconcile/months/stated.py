"""The balances that statements give for a month's two edges."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Min

from payouts.reconcile.months.figures import AccountBalances, Stated
from payouts.reconcile.months.month import Month


class _Section(NamedTuple):
    since: datetime
    until: datetime
    id: int  # in the file's order, which tells the pages of one day apart
    opening: Decimal | None
    closing: Decimal | None
    moved_by_month: dict[str, str]
    statement_id: int
    statement__name: str

    def moves(self, day: date, *, before: bool) -> list[Decimal]:
        moved = self.moved_by_month.items()
        return [Decimal(amount) for month, amount in moved if (month < f"{day:%Y-%m}") is before]

    def balance(self, day: date, *, from_opening: bool) -> Stated:
        """At the start of a month. It is worked out from the balance that is asked for, if the section has that."""
        if self.opening is not None and (from_opening or self.closing is None):
            amount = self.opening + sum(self.moves(day, before=True))
        else:
            assert self.closing is not None
            amount = self.closing - sum(self.moves(day, before=False))
        return Stated(amount, self.statement_id, self.statement__name)


def late_beginning(month: Month) -> datetime | None:
    """When the first statement of all begins, if that is during this month and no line is older."""
    since: datetime | None = month.sections.aggregate(since=Min("since"))["since"]
    if since is None or not month.start < since < month.cut_off:
        return None
    since = since.astimezone(month.partner.statement_zone)
    return None if month.sums.filter(day__lt=since.date()).exists() else since


def stated_balances(month: Month, start: datetime) -> list[AccountBalances]:
    cut_off = month.cut_off
    touching = month.sections.filter(since__lte=cut_off, until__gte=start).exclude(opening=None, closing=None)
    by_account = defaultdict[str, list[_Section]](list)
    for account, *fields in touching.values_list("account", *_Section._fields):
        by_account[account].append(_Section(*fields))

    # A table seldom names its account. Beside named ones it is taken to be one of those, and not a further one.
    if len(by_account) > 1 and (unnamed := by_account.pop("", None)) and len(by_account) == 1:
        by_account[max(by_account)] += unnamed
    # An account that only a neighbouring month has may be the same one, as another format names it.
    within = [name for name, all_ in by_account.items() if any(s.since < cut_off and s.until > start for s in all_)]
    return [
        AccountBalances(
            name, _opening(by_account[name], month.first, start), _closing(by_account[name], month.after, cut_off)
        )
        for name in sorted(within or by_account)
    ]


# Each edge is read from the month's own side of it, so that a statement that does not add up shows as a difference.
def _opening(sections: Sequence[_Section], day: date, edge: datetime) -> Stated | None:
    reaching = [each for each in sections if each.since <= edge]
    if own := [each for each in reaching if each.until > edge]:
        moving = [each for each in own if each.moves(day, before=False)]
        return (min(moving, key=_in_order) if moving else max(own, key=_in_order)).balance(day, from_opening=True)
    return max(reaching, key=_in_order).balance(day, from_opening=False) if reaching else None


def _closing(sections: Sequence[_Section], day: date, edge: datetime) -> Stated | None:
    reaching = [each for each in sections if each.until >= edge]
    if own := [each for each in reaching if each.since < edge]:
        moving = [each for each in own if each.moves(day, before=True)]
        return (max(moving, key=_in_order) if moving else min(own, key=_in_order)).balance(day, from_opening=False)
    return min(reaching, key=_in_order).balance(day, from_opening=True) if reaching else None


def _in_order(section: _Section) -> tuple[datetime, datetime, int]:
    return section.since, section.until, section.id
