"""Compares a table's own totals with its rows. A difference means that a row is lost, added or misread."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from partners.codes import EXPONENTS, money_words
from payouts.tables.amount_grammar import possible_amounts
from payouts.tables.cells import NonDataRow, text_of
from payouts.tables.errors import TableError, printable

MAX_CURRENCIES_NAMED = 5
DRIFT = Decimal("0.0005")  # a spreadsheet adds in binary, so that a long column's sum is slightly off


class Summand(NamedTuple):
    """A data row."""

    number: int
    amount: Decimal | None  # None where it cannot be read
    currency: str
    is_hidden: bool


def compare_totals(others: Sequence[NonDataRow], summands: Sequence[Summand]) -> str:
    """Returns a remark, or raises `TableError` where one differs. Both are in the file's order."""
    # A program that writes a formula leaves 0 in its place, until a spreadsheet opens the file.
    if not (totals := [each for each in others if possible_amounts(each.total) - {0}]):
        return ""
    if unread := next((each for each in summands if each.amount is None), None):
        return f"The file's total was not compared, since the amount in row {unread.number} cannot be read."
    parts, rest = [_Sums() for _ in range(len(totals) + 1)], iter(enumerate(totals))
    place, following = next(rest)
    for summand in summands:
        while place < len(totals) and following.number < summand.number:
            place, following = next(rest, (len(totals), following))
        parts[place].add(summand)
    whole, so_far = _Sums(), _Sums()
    for part in parts:
        whole.extend(part)
    for place, stated in enumerate(totals):
        so_far.extend(parts[place])
        # A subtotal is of the rows above it or below it.
        scopes = (whole, so_far, parts[place], parts[place + 1])
        readings = {each for scope in scopes for each in scope.readings(stated)}
        if not any(abs(amount - each) < DRIFT for amount in possible_amounts(stated.total) for each in readings):
            raise TableError(_difference(stated, parts[place] if parts[place].count else whole))
    return "The file's own total agrees with its rows."


class _Sums:
    def __init__(self) -> None:
        self.count = 0
        self.every = defaultdict[str, Decimal](Decimal)
        self.shown = defaultdict[str, Decimal](Decimal)  # a total under a filter leaves out hidden rows

    def add(self, summand: Summand) -> None:
        self.count += 1
        self.every[summand.currency] += summand.amount or 0
        self.shown[summand.currency] += 0 if summand.is_hidden else summand.amount or 0

    def extend(self, other: "_Sums") -> None:
        self.count += other.count
        for currency, amount in other.every.items():
            self.every[currency] += amount
            self.shown[currency] += other.shown[currency]

    def readings(self, stated: NonDataRow) -> Iterator[Decimal]:
        for sums in (self.every, self.shown):
            if stated.currency in sums:
                # A row whose currency is mistyped is refused by itself, and is still in the total.
                odd = sum(amount for currency, amount in sums.items() if currency not in EXPONENTS)
                yield from (sums[stated.currency], sums[stated.currency] + odd)
            if stated.currency not in EXPONENTS:  # a spreadsheet adds up a column whatever its currencies
                yield from (*sums.values(), sum(sums.values(), Decimal()))
        yield Decimal(self.count)  # as in "Total staff: 25"


def _difference(stated: NonDataRow, sums: _Sums) -> str:
    added = " and ".join(
        money_words(amount, currency) if currency in EXPONENTS else f"{amount.normalize():,f} in no known currency"
        for currency, amount in list(sums.every.items())[:MAX_CURRENCIES_NAMED]
    )
    return printable(
        f"Row {stated.number} gives a total of {text_of(stated.total)[:40]}, but the rows add up to {added}. "
        "Look for a row that is missing, added or mistyped. If the rows are right, correct or delete the total."
    )
