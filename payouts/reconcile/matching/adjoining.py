"""A statement that opens with the balance that another closed with repeats nothing of the day that they share."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

import polars as pl
from django.db.models import Q

from payouts.models import Section, Statement

Ends = tuple[Decimal | None, Decimal | None]  # the opening balance and the closing one


def without_adjoining(statement: Statement, sections: Sequence[Section], stored: pl.DataFrame) -> pl.DataFrame:
    meets = Q(statement__last_day=statement.first_day) | Q(statement__first_day=statement.last_day)
    others = Section.objects.filter(meets, statement__partner=statement.partner_id, statement__counts=True)
    theirs = _ends(others.exclude(statement=statement).order_by("pk"))
    for (account, currency), ours in _ends(sections).items():
        for other in _chained(ours[statement.pk], theirs.get((account, currency), {})):
            is_its = (pl.col("statement_id") == other) & (pl.col("currency") == currency)
            is_its &= pl.col("our_account").fill_null("") == account
            # Unless the shared lines come to nothing, when the balances would meet either way.
            if stored.filter(is_its).select((pl.col("amount") - pl.col("fee")).sum()).item():
                stored = stored.filter(~is_its)
    return stored


def _chained(ours: Ends, others: dict[int, Ends]) -> set[int]:
    """The statements that lead up to ours or follow on from it, balance to balance."""
    # One that begins or ends where ours does has some of the same lines.
    others = {
        id_: ends for id_, ends in others.items() if None not in ends and ends[0] != ours[0] and ends[1] != ours[1]
    }
    chained: set[int] = set()
    for near, far in ((0, 1), (1, 0)):
        balances = {ours[far]}
        while links := {id_ for id_, ends in others.items() if ends[near] in balances} - chained:
            chained |= links
            balances = {others[id_][far] for id_ in links}
    return chained


def _ends(sections: Iterable[Section]) -> dict[tuple[str, str], dict[int, Ends]]:
    """By account and currency, and then by statement."""
    ends: dict[tuple[str, str], dict[int, Ends]] = {}
    for each in sections:
        known = ends.setdefault((each.account, each.currency), {})
        known[each.statement_id] = (known.get(each.statement_id, (each.opening,))[0], each.closing)
    return ends
