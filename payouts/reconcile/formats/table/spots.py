"""Pointing at a cell, to say what is wrong with it or what it shows about its column."""

from enum import Enum, auto

import polars as pl

from payouts.reconcile.formats.table.layouts import StatementField, StatementLayout
from payouts.tables.errors import CellRef, TableError


class Clue(Enum):
    """What only the whole file can judge. Each piece notes the first cell of each kind."""

    POINT = auto()  # an amount that must have a decimal point
    COMMA = auto()
    EITHER_MARK = auto()
    POINT_OR_THOUSANDS = auto()  # such an amount, where its mark is a point
    NEGATIVE_OUT = auto()
    POSITIVE_OUT = auto()
    DATE_CELL = auto()  # which a spreadsheet holds as a date
    ROUNDED_ACCOUNT = auto()
    UNDATED = auto()
    SAYS_PAID = auto()  # a status that does so in words
    UNKNOWN_STATUS = auto()  # which neither we nor the mapping can explain


class Cells:
    """Some rows, with a column of text for each field that is mapped."""

    def __init__(self, frame: pl.DataFrame, layout: StatementLayout) -> None:
        self.frame, self.layout = frame, layout
        self.clues: dict[Clue, CellRef] = {}

    def is_typed(self, field: StatementField) -> pl.Series:
        """Whether a spreadsheet holds each cell as a number or a date."""
        return self.frame[f"{field} typed"]

    def written(self, field: StatementField) -> pl.Series:
        """A status of "N/A" or "-" is told from an empty one, to which a mapping may give a meaning."""
        return self.frame[f"{field} written" if f"{field} written" in self.frame else field]

    def first(self, field: StatementField, where: pl.Series) -> CellRef | None:
        if not where.any():
            return None
        place = where.arg_true()[0]
        return CellRef(self.frame["row"][place], self.layout.columns[field], self.written(field)[place] or "")

    def note(self, clue: Clue, field: StatementField, where: pl.Series) -> None:
        if clue not in self.clues and (spot := self.first(field, where)):
            self.clues[clue] = spot

    def refuse(self, field: StatementField, where: pl.Series, cause: str, error: type[TableError] = TableError) -> None:
        if spot := self.first(field, where):
            raise error(f"{spot} {cause}")
