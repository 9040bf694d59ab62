"""Compares a payout file's own totals with its rows. A difference means that a row is lost, added or misread."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from partners.codes import EXPONENTS, money_words
from payouts.tables.cells import Cell, possible_amounts, text_of
from payouts.tables.errors import TableError, printable

MAX_CURRENCIES_NAMED = 5
DRIFT = Decimal("0.0005")  # a spreadsheet adds in binary, so that a long column's sum is slightly off

LABEL = re.compile(r"(?i)(?:(?:grand|sub|batch|control|file)[- ]?)?(?:totals?|sum)\b")
_ONLY_A_TOTAL = re.compile(rf"{LABEL.pattern}(?: (?:amount|value|to pay))?(?: \(?[A-Z]{{3}}\)?)?\s*[:=]?")


class Summand(NamedTuple):
    number: int
    amount: Decimal | None  # None where it cannot be read
    currency: str
    is_hidden: bool


class StatedTotal(NamedTuple):
    number: int
    cell: Cell
    currency: str = ""


def total_among(number: int, cells: Sequence[Cell]) -> StatedTotal | None:
    """As in a title: "Total: 1,250.00", in one cell or two."""
    filled = [cell for cell in cells if text_of(cell)]
    for place, cell in enumerate(filled):
        if found := _ONLY_A_TOTAL.match(text := text_of(cell)):
            figure = text[found.end() :].strip() or [*filled, ""][place + 1]
            if possible_amounts(figure) and not re.search("[A-Za-z]{4}", text_of(figure)):
                return StatedTotal(number, figure)
    return None


def compare_totals(totals: Sequence[StatedTotal], summands: Sequence[Summand]) -> str:
    """Returns a remark, or raises `TableError` where one differs. Both are in the file's order."""
    # A program that writes a formula leaves 0 in its place, until a spreadsheet opens the file.
    if not (totals := [each for each in totals if possible_amounts(each.cell) - {0}]):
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
    for place, total in enumerate(totals):
        so_far.extend(parts[place])
        # A subtotal is of the rows above it or below it.
        scopes = (whole, so_far, parts[place], parts[place + 1])
        readings = {each for scope in scopes for each in scope.readings(total)}
        if not any(abs(stated - each) < DRIFT for stated in possible_amounts(total.cell) for each in readings):
            raise TableError(_difference(total, parts[place] if parts[place].count else whole))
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

    def readings(self, total: StatedTotal) -> Iterator[Decimal]:
        for sums in (self.every, self.shown):
            if total.currency in sums:
                # A row whose currency is mistyped is refused by itself, and is still in the total.
                odd = sum(amount for currency, amount in sums.items() if currency not in EXPONENTS)
                yield from (sums[total.currency], sums[total.currency] + odd)
            if total.currency not in EXPONENTS:  # a spreadsheet adds up a column whatever its currencies
                yield from (*sums.values(), sum(sums.values(), Decimal()))
        yield Decimal(self.count)  # as in "Total staff: 25"


def _difference(total: StatedTotal, sums: _Sums) -> str:
    added = " and ".join(
        money_words(amount, currency) if currency in EXPONENTS else f"{amount.normalize():,f} in no known currency"
        for currency, amount in list(sums.every.items())[:MAX_CURRENCIES_NAMED]
    )
    return printable(
        f"Row {total.number} gives a total of {text_of(total.cell)[:40]}, but the rows add up to {added}. "
        "Look for a row that is missing, added or mistyped. If the rows are right, correct or delete the total."
    )
