"""Keeps frames on disk, so that memory does not follow the file: its rows, and those of them that are bad."""

import os
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from payouts.imports.loaders import BadRow
from payouts.tables.errors import printable

BAD_ROWS_AT_ONCE = 20_000


class Spill:
    """Frames in numbered groups, which any thread may add to. Its file has no name, so none is ever left behind.

    They are not compressed, since that is slow.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._lock = threading.Lock()

    def add(self, group: int, frame: pl.DataFrame) -> None:
        with self._lock:
            start = self._file.tell()
            # In the oldest layout, a slice of a frame does not take the text of every other row with it.
            frame.write_ipc_stream(self._file, compat_level=pl.CompatLevel.oldest())
            self._places[group].append((self._file.tell() - start, start))

    def scatter(self, frame: pl.DataFrame, groups: pl.Series | pl.Expr) -> None:
        """Adds each row to its own group."""
        parts = frame.with_columns(group=groups).partition_by("group", include_key=False, as_dict=True)
        for (group,), part in parts.items():
            self.add(group, part)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Each group as one frame, in the order of their numbers."""
        for _, places in sorted(self._places.items()):
            parts = (os.pread(self._file.fileno(), *place) for place in places)
            yield pl.concat(map(pl.read_ipc_stream, parts), rechunk=True)


class BadRows:
    """Every row that keeps a file from being loaded. Each has one message, which names it and its first fault."""

    def __init__(self) -> None:
        self._spill = Spill()
        self.for_a_mapping = ""  # the message of one that a mapping could put right

    def add(self, rows: pl.DataFrame, message: pl.Expr, *, needs_mapping: bool = False) -> None:
        """`message` is what follows "Row 12"."""
        if not rows.is_empty():
            found = rows.select(pl.col("row").cast(pl.Int32), message=pl.format("Row {}{}", "row", message))
            self._spill.scatter(found, pl.col("row") // BAD_ROWS_AT_ONCE)
            if needs_mapping:
                self.for_a_mapping = self.for_a_mapping or printable(found["message"][0])

    def __bool__(self) -> bool:
        return bool(self._spill)

    def count(self) -> int:
        return sum(frame["row"].n_unique() for frame in self._spill)

    def __iter__(self) -> Iterator[BadRow]:
        for frame in self._spill:
            for row, message in frame.unique("row", keep="first").sort("row").iter_rows():
                yield BadRow(row, message if message.isprintable() else printable(message))
