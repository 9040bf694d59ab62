"""Reads a statement that is a table."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
from msgspec.structs import replace

from payouts.reconcile.formats.contents import LINES, MAX_LINES, StatementContents, StatementError
from payouts.reconcile.formats.table import directions, doubts, money, remarks, sections, unmapped
from payouts.reconcile.formats.table.amounts import one_amount, settle_mark
from payouts.reconcile.formats.table.asides import Aside, read_titles
from payouts.reconcile.formats.table.grids import TOO_MANY_ROWS, grids_of
from payouts.reconcile.formats.table.headers import Table, find_table
from payouts.reconcile.formats.table.kinds import settle_statuses
from payouts.reconcile.formats.table.layouts import Signs, StatementField, StatementLayout
from payouts.reconcile.formats.table.moments import settle_order, with_days_and_times
from payouts.reconcile.formats.table.pieces import Piece, read_piece
from payouts.reconcile.formats.table.presets import CONFIRMED_EXPORTS
from payouts.reconcile.formats.table.spots import Clue
from payouts.tables.errors import CellRef, NeedsMappingError
from payouts.tables.reading import MAX_HEADINGS_NAMED

PIECES_AT_ONCE = 2
CREDITS_ARE_PAYMENTS = "Credits were read as payments to recipients, because the running balance falls with each."


def read(
    data: bytes, zone: ZoneInfo, mappings: Sequence[dict[str, Any]] = (), *, may_ask: bool = True
) -> StatementContents:
    saved = [StatementLayout.from_settings(settings) for settings in mappings]
    table, layout = find_table(grids_of(data), saved)
    if not layout:
        named = ", ".join(f"“{heading}”" for heading in table.headings[:MAX_HEADINGS_NAMED])
        raise NeedsMappingError(
            f"No preset or saved mapping fits the headings in row {table.header_row}: {named}. "
            "A plain statement has one each of reference, amount, currency and date. Any other needs a mapping."
        )
    used = next((settings for settings, each in zip(mappings, saved, strict=True) if each.fitted(table.headings)), None)
    if may_ask and layout.preset == "plain" and not layout.is_saved:
        return _read_plain(table, unmapped.with_telling_columns(table, layout), zone)
    return read_table(table, layout, zone, may_ask=may_ask)._replace(mapping=used)


def _read_plain(table: Table, layout: StatementLayout, zone: ZoneInfo) -> StatementContents:
    """Anyone may have written it, so where its signs or its "Credit" are in doubt, its running balance settles them."""
    try:
        contents, agrees = _read(table, layout, zone)
    except directions.MixedSignsError:
        for signs in (Signs.NEGATIVE_OUT, Signs.POSITIVE_OUT) if StatementField.BALANCE in layout.columns else ():
            contents, agrees = _read(table, replace(layout, signs=signs), zone, is_in_doubt=True)
            if agrees:
                # The balance may be what we owe, which rises with each payout.
                return contents._replace(may_be_reversed=True)
        raise
    if agrees is False:
        other_way = replace(directions.from_the_recipients_side(layout), remarks=(CREDITS_ARE_PAYMENTS,))
        turned, agrees = _read(table, other_way, zone, is_in_doubt=True)
        return turned if agrees else contents
    return contents


def read_table(
    table: Table, layout: StatementLayout, zone: ZoneInfo, *, is_whole: bool = True, may_ask: bool = True
) -> StatementContents:
    return _read(table, layout, zone, is_whole=is_whole, may_ask=may_ask)[0]


def _read(
    table: Table,
    layout: StatementLayout,
    zone: ZoneInfo,
    *,
    is_whole: bool = True,
    may_ask: bool = True,
    is_in_doubt: bool = False,
) -> tuple[StatementContents, bool | None]:
    """With whether the running balance bears out which way the money went, where that is in doubt."""
    heading = read_titles(table.titles)
    if heading.currency:
        layout = replace(layout, currency=heading.currency)
    watched = unmapped.watched_columns(table, layout)
    lines, clues, asides, in_doubt = _read_rows(table, layout, watched if may_ask else [])
    lines = settle_statuses(lines, clues, may_ask=may_ask)
    titles = read_titles([*table.titles, *(aside.cells for aside in asides)])

    is_in_utc = re.search(r"\b(UTC|GMT)\b(?! ?[-+])", layout.columns[StatementField.DATE].upper().replace("_", " "))
    own_zone = ZoneInfo(layout.zone) if layout.zone else ZoneInfo("UTC") if is_in_utc else heading.zone or zone
    times = settle_order(lines, layout, clues, titles.period, own_zone)
    lines = with_days_and_times(lines, times, zone)

    mark = settle_mark(money.with_clue_of_whole_units(lines, layout, clues), layout)
    lines = money.as_stated(lines, layout, mark, clues)
    entries, totals = lines.select(money.IS_BOOKED.sum()).item(), money.totals_of(lines)
    said = [*remarks.on_layout(layout), times.remark, *remarks.on_clues(clues), *remarks.on_decimals(lines)]
    said += [*remarks.on_statuses(lines, clues), *remarks.on_columns(watched)]
    title = doubts.in_titles(table, layout, (aside.cells for aside in asides))
    said += remarks.on_doubts(in_doubt, title, watched)
    said += remarks.on_totals(lines, asides if is_whole else [], layout, mark)
    lines = money.signed(lines, layout)
    is_in_doubt = is_in_doubt or directions.is_mostly_credits(lines)
    agrees = directions.agrees_with_balance(lines, money.IS_BOOKED) if is_in_doubt and is_whole else None
    if agrees is False:
        said.append("The running balance moves the other way from the lines. Check which rows are money out.")

    span = sections.stated_span(lines, titles.period, times)
    if titles.period and not span:
        said.append("The period in the titles is unclear or leaves out some lines, so the lines' own dates were used.")
    stated = sections.NO_BALANCES
    if not layout.in_minor_units:
        stated = one_amount(titles.opening, mark), one_amount(titles.closing, mark)
    found = sections.sections_of(lines, span or sections.span_of_lines(lines, times), stated)
    lines = _in_shape(lines, [section.currency for section in found])
    contents = StatementContents(layout.name, layout.key, lines, found, entries, totals, tuple(filter(None, said)))
    is_told = StatementField.AMOUNT not in layout.columns or layout.preset in CONFIRMED_EXPORTS
    return contents._replace(may_be_reversed=not (agrees or is_told), doubts=in_doubt, doubtful_title=title), agrees


def _read_rows(
    table: Table, layout: StatementLayout, watched: Sequence[unmapped.Unmapped]
) -> tuple[pl.DataFrame, dict[Clue, CellRef], list[Aside], pl.DataFrame]:
    frames, clues, asides, in_doubt = [], dict[Clue, CellRef](), [], []
    for piece in _read_pieces(table, layout, watched):
        frames += [] if piece.lines is None else [piece.lines]
        clues = piece.clues | clues
        asides += piece.asides
        in_doubt.append(piece.doubts)
    if not (count := sum(map(len, frames))):
        raise StatementError(f"{layout.name}: there is no line under the headings in row {table.header_row}.")
    if count > MAX_LINES:
        raise StatementError(TOO_MANY_ROWS)
    return pl.concat(frames), clues, asides, pl.concat(in_doubt)


def _read_pieces(table: Table, layout: StatementLayout, watched: Sequence[unmapped.Unmapped]) -> Iterator[Piece]:
    """In order, so that the fault that is named is in the first piece that has one."""
    doubted = {each: how for each, how in doubts.doubted_columns(table, layout).items() if each not in layout.ignored}
    with ThreadPoolExecutor(PIECES_AT_ONCE) as threads:
        started = deque[Future[Piece]]()
        for raw in table.pieces():
            started.append(threads.submit(read_piece, raw, table, layout, watched, doubted))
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
