"""Writes a CSV file in order of time, and holds only the days that are not over."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from operator import itemgetter
from typing import IO

Cells = Sequence[object]


class DatedSheet:
    def __init__(self, file: IO[str], headings: Cells) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(headings)
        self._days = defaultdict[date, list[tuple[datetime, Cells]]](list)

    def add(self, at: datetime, *cells: object) -> None:
        self._days[at.date()].append((at, cells))

    def write_until(self, last: date) -> None:
        """What is dated after the last call's day is left out, as it is of a real export."""
        for day in sorted(day for day in self._days if day <= last):
            rows = sorted(self._days.pop(day), key=itemgetter(0))
            self._writer.writerows(self._finished(cells) for _, cells in rows)

    def _finished(self, cells: Cells) -> Cells:
        return cells
