"""Reads a statement that is a table."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import polars as pl

from payouts.reconcile.formats.contents import LINES, MAX_LINES, Contents, NeedsMappingError, StatementError
from payouts.reconcile.formats.table import money, remarks, sections
from payouts.reconcile.formats.table.amounts import one_amount, settle_mark
from payouts.reconcile.formats.table.asides import Aside, read_titles
from payouts.reconcile.formats.table.grids import TOO_MANY_ROWS, grids_of
from payouts.reconcile.formats.table.headers import Table, find_table
from payouts.reconcile.formats.table.layouts import Field, Layout
from payouts.reconcile.formats.table.moments import settle_order, with_days_and_times
from payouts.reconcile.formats.table.pieces import Piece, read_piece
from payouts.reconcile.formats.table.spots import Clue, Spot
from payouts.tables.reading import MAX_HEADINGS_NAMED

PIECES_AT_ONCE = 2


def read(data: bytes, zone: ZoneInfo, mappings: Sequence[dict[str, Any]] = ()) -> Contents:
    saved = [Layout.from_settings(settings) for settings in mappings]
    table, layout = find_table(grids_of(data), saved)
    if not layout:
        named = ", ".join(f"“{heading}”" for heading in table.headings[:MAX_HEADINGS_NAMED])
        raise NeedsMappingError(
            f"No preset or saved mapping fits the headings in row {table.header_row}: {named}. "
            "A plain statement has one each of reference, amount, currency and date. Any other needs a mapping."
        )
    used = next((settings for settings, each in zip(mappings, saved, strict=True) if each.fitted(table.headings)), None)
    return read_table(table, layout, zone)._replace(mapping=used)


def read_table(table: Table, layout: Layout, zone: ZoneInfo, *, is_whole: bool = True) -> Contents:
    heading = read_titles(table.titles)
    if heading.currency:
        layout = msgspec.structs.replace(layout, currency=heading.currency)
    lines, clues, asides = _read_rows(table, layout)
    titles = read_titles([*table.titles, *(aside.cells for aside in asides)])

    is_in_utc = re.search(r"\b(UTC|GMT)\b(?! ?[-+])", layout.columns[Field.DATE].upper().replace("_", " "))
    own_zone = ZoneInfo(layout.zone) if layout.zone else ZoneInfo("UTC") if is_in_utc else heading.zone or zone
    times = settle_order(lines, layout, clues, titles.period, own_zone)
    lines = with_days_and_times(lines, times, zone)

    mark = settle_mark(money.with_clue_of_whole_units(lines, layout, clues), layout)
    lines = money.as_stated(lines, layout, mark, clues)
    entries, totals = lines.select(money.IS_BOOKED.sum()).item(), money.totals_of(lines)
    said = [*remarks.on_layout(layout), times.remark, *remarks.on_clues(clues), *remarks.on_decimals(lines)]
    said += remarks.on_totals(lines, asides if is_whole else [], layout, mark)
    lines = money.signed(lines, layout)

    span = sections.stated_span(lines, titles.period, times)
    if titles.period and not span:
        said.append("The period in the titles is unclear or leaves out some lines, so the lines' own dates were used.")
    stated = sections.NO_BALANCES
    if not layout.in_minor_units:
        stated = one_amount(titles.opening, mark), one_amount(titles.closing, mark)
    found = sections.sections_of(lines, span or sections.span_of_lines(lines, times), stated)
    lines = _in_shape(lines, [section.currency for section in found])
    return Contents(layout.name, layout.key, lines, found, entries, totals, tuple(filter(None, said)))


def _read_rows(table: Table, layout: Layout) -> tuple[pl.DataFrame, dict[Clue, Spot], list[Aside]]:
    frames, clues, asides = [], dict[Clue, Spot](), []
    for piece in _read_pieces(table, layout):
        frames += [] if piece.lines is None else [piece.lines]
        clues = piece.clues | clues
        asides += piece.asides
    if not (count := sum(map(len, frames))):
        raise StatementError(f"{layout.name}: there is no line under the headings in row {table.header_row}.")
    if count > MAX_LINES:
        raise StatementError(TOO_MANY_ROWS)
    return pl.concat(frames), clues, asides


def _read_pieces(table: Table, layout: Layout) -> Iterator[Piece]:
    """In order, so that the fault that is named is in the first piece that has one."""
    with ThreadPoolExecutor(PIECES_AT_ONCE) as threads:
        started = deque[Future[Piece]]()
        for raw in table.pieces():
            started.append(threads.submit(read_piece, raw, table, layout))
            if len(started) > PIECES_AT_ONCE:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _in_shape(lines: pl.DataFrame, currencies: list[str]) -> pl.DataFrame:
    if len(currencies) == 1:  # a constant takes no memory
        lines = lines.with_columns(section=0, currency=pl.lit(currencies[0]))
    else:
        lines = lines.with_columns(section=pl.col("currency").replace_strict(currencies, range(len(currencies))))
    return lines.select(
        pl.col(name).cast(dtype) if name in lines else pl.lit(None, dtype).alias(name) for name, dtype in LINES.items()
    )
