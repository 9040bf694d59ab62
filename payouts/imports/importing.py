"""Checks, loads and withdraws one of the company's files. The caller holds its kind's lock."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import polars as pl

from payouts.base import clock
from payouts.base.progress import StageReporter
from payouts.imports.loaders import Tally, loader_of
from payouts.imports.reader import ImportReader
from payouts.imports.reading import read_import
from payouts.imports.spill import BadRows
from payouts.models import Import, Statement, UploadState
from payouts.store import files
from payouts.tables.errors import NeedsMappingError, UnreadableFileError
from payouts.tables.grids import Pieces
from payouts.tables.writing import csv_pieces

MAX_BAD_ROWS_SHOWN = 100

_FOUND = ("mapping", "covers_from", "covers_to", "first_day", "last_day", "remarks", "summary", "bad_rows")


@dataclass(frozen=True)
class _Chunks:
    reader: ImportReader
    progress: StageReporter

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.reader.chunks(self.progress)


def check(upload: Import, pieces: Pieces, size: int, progress: StageReporter) -> ImportReader | None:
    """The dry run. It notes what it finds on the upload, without saving it, and a `problem` if it cannot be loaded."""
    upload.summary = {"tries": upload.summary.get("tries", 0), "checked_at": clock.now().isoformat()}
    upload.remarks, upload.bad_rows = [], None
    try:
        reader = read_import(upload, pieces, size, progress)
    except UnreadableFileError as error:
        _stop(upload, str(error), needs_mapping=isinstance(error, NeedsMappingError))
        return None
    if not reader.bad_rows:
        progress.begin("Comparing with our records", until=30)
        tally = loader_of(upload).check(upload, _Chunks(reader, progress))
        _note(upload, tally)
        conflicts = pl.DataFrame(list(tally.bad_rows), {"row": pl.Int32, "cause": pl.String}, orient="row")
        reader.bad_rows.add(conflicts, ": " + pl.col("cause"))
    if reader.bad_rows:
        _note_bad_rows(upload, reader.bad_rows)
    else:
        upload.summary["totals"] = reader.totals()
    upload.summary["rows"] = reader.row_count
    return reader


def store_preview(upload: Import, progress: StageReporter) -> None:
    _check_stored(upload, progress)
    upload.end(UploadState(upload.state), upload.problem)


def load(upload: Import, progress: StageReporter) -> None:
    """It is checked again, since our records may have changed since its preview."""
    loader = loader_of(upload)
    if not upload.counts:
        if upload.summary.get("is_begun"):
            reader: ImportReader | None = read_import(upload, *_stored(upload), progress)
        else:
            reader = _check_stored(upload, progress)
        if upload.problem or not reader:
            upload.end(UploadState(upload.state), upload.problem)
            return
        upload.summary["is_begun"] = True
        upload.save(update_fields=["summary"])
        progress.begin("Storing", until=85)
        tally = loader.load(upload, _Chunks(reader, progress))
        _note(upload, tally)
        late = tally.bad_rows[:MAX_BAD_ROWS_SHOWN]  # that came into conflict during the load
        upload.remarks += [f"Row {row} was not loaded. {cause}" for row, cause in late]
        upload.counts = True
        upload.save(update_fields=["counts", "summary", "remarks"])
    loader.draw_conclusions(upload, progress)
    upload.end(UploadState.IMPORTED)


def withdraw(upload: Import, progress: StageReporter) -> None:
    loader = loader_of(upload)
    loader.withdraw(upload, progress)
    loader.draw_conclusions(upload, progress)
    upload.end(UploadState.WITHDRAWN)


def _check_stored(upload: Import, progress: StageReporter) -> ImportReader | None:
    if statement := Statement.objects.filter(sha256=upload.sha256, counts=True).first():
        _stop(upload, f"This very file was imported as a statement of {statement.partner}.", needs_mapping=False)
        return None
    reader = check(upload, *_stored(upload), progress)
    if reader and reader.bad_rows:
        pieces = csv_pieces(["row", "problem"], reader.bad_rows)
        upload.bad_rows = files.keep("", (piece.encode() for piece in pieces)).id
    upload.save(update_fields=_FOUND)
    return reader


def _stored(upload: Import) -> tuple[Pieces, int]:
    return partial(files.parts_of, upload.file), files.size_of(upload.file)


def _note(upload: Import, tally: Tally) -> None:
    # As pairs, since PostgreSQL would put an object's keys in another order.
    upload.summary |= {"counts": list(tally.counts.items()), "sentences": list(tally.sentences)}


def _note_bad_rows(upload: Import, bad_rows: BadRows) -> None:
    count = bad_rows.count()
    upload.summary.pop("counts", None)
    upload.summary |= {"bad_count": count, "bad_rows": list(islice(bad_rows, MAX_BAD_ROWS_SHOWN))}
    _stop(upload, f"{count:,} row{'s' * (count > 1)} cannot be loaded.", needs_mapping=bool(bad_rows.for_a_mapping))


def _stop(upload: Import, problem: str, *, needs_mapping: bool) -> None:
    upload.state, upload.problem = UploadState.NEEDS_MAPPING if needs_mapping else UploadState.REFUSED, problem
