"""Reads a statement that is a table, and remarks on what a person should know though it can be read."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
from msgspec.structs import replace

from partners.codes import RECORDED_EXPONENTS
from payouts.policy.states import PAYMENTS, LineKind
from payouts.reconcile.formats.contents import LINES, IsReportError, StatementContents, StatementError
from payouts.reconcile.formats.table import line_kinds, sections, unread
from payouts.reconcile.formats.table.layouts import NO_STATEMENT, LineField, LineHint, Signs, StatementLayout
from payouts.reconcile.formats.table.lines import (
    IS_BOOKED,
    read_lines,
    totals_of,
    with_signs_and_fees,
    with_stated_amounts,
)
from payouts.reconcile.formats.table.presets import CONFIRMED_EXPORTS, PRESETS, Preset
from payouts.reconcile.formats.table.report_layouts import find_report
from payouts.tables import headers
from payouts.tables.amounts import one_amount, settle_mark
from payouts.tables.cells import Hint, Hints, NonDataRow
from payouts.tables.chunks import read_chunks
from payouts.tables.dates import settle_order, with_days_and_times, zone_of
from payouts.tables.errors import MAX_SHOWN_CHARACTERS, NeedsMappingError, printable
from payouts.tables.grids import MAX_TITLE_ROWS, Grid, grids_of
from payouts.tables.headers import MAX_HEADINGS_NAMED, Table
from payouts.tables.mappings import DecimalMark, heading_key
from payouts.tables.non_data_rows import read_titles

_PAYOUT_FILE = {"reference", "amount", "currency", "name", "country", "method", "account"}
_CREDITS_ARE_PAYMENTS = "Credits were read as payments to recipients, because the running balance falls with each."
_SUSPECT_TITLE = "The file says “{}”, but with no status each row is read as paid."
_UNCLEAR_PERIOD = "The period in the titles is unclear or leaves out some lines, so the lines' own dates were used."


def read(
    data: bytes,
    zone: ZoneInfo,
    mappings: Sequence[dict[str, Any]] = (),
    *,
    may_ask: bool = True,
    may_be_report: bool = True,
) -> StatementContents:
    grids, of_reports = (
        grids_of(data),
        [StatementLayout.from_settings(each) for each in mappings if each.get("is_report")],
    )
    mappings = [each for each in mappings if not each.get("is_report")]
    saved = [StatementLayout.from_settings(settings) for settings in mappings]
    if may_be_report and _is_report(tables_in(grids), saved, of_reports):
        raise IsReportError
    table, layout = find_layout(grids, saved)
    if not layout:
        named = ", ".join(f"“{heading}”" for heading in table.headings[:MAX_HEADINGS_NAMED])
        raise NeedsMappingError(
            f"No preset or saved mapping fits the headings in row {table.header_row}: {named}. "
            "A plain statement has one each of reference, amount, currency and date. Any other needs a mapping."
        )
    used = next((settings for settings, each in zip(mappings, saved, strict=True) if each.fitted(table.headings)), None)
    if may_ask and layout.preset == "plain" and not layout.is_saved:
        return _read_plain(table, unread.with_word_columns(table, layout), zone)
    return read_table(table, layout, zone, may_ask=may_ask)._replace(mapping=used)


def find_layout(grids: Sequence[Grid], saved: Sequence[StatementLayout]) -> tuple[Table, StatementLayout | None]:
    """With the first saved layout or preset that fits it. If none does, it is the likeliest table in the file."""
    tables = tables_in(grids)
    if fits := headers.first_fits(tables, [*map(headers.by_mapping, saved), *map(_by_preset, PRESETS)]):
        return headers.only_fit(fits, "a statement")
    if dated := [table for table in tables if table.has_dates()]:
        return headers.likeliest_table(dated), None
    if any(set(map(heading_key, table.headings)) >= _PAYOUT_FILE for table in tables):
        raise StatementError("This is a payout file, and not a statement: it has recipients, but no dates.")
    raise StatementError(
        f"{NO_STATEMENT} As a table, it would need a row of headings within its first "
        f"{MAX_TITLE_ROWS} rows, and a date and an amount in each row below."
    )


def tables_in(grids: Sequence[Grid]) -> list[Table]:
    return [table for table in headers.possible_tables(grids) if table.has_likely_header()]


def _is_report(
    tables: Sequence[Table], saved: Sequence[StatementLayout], of_reports: Sequence[StatementLayout]
) -> bool:
    """Not if a person has mapped it as a statement, or it is a partner's export that we know."""
    exports = [_by_preset(each) for each in PRESETS if each.layout.is_known_export]
    is_found = find_report(tables, of_reports) is not None
    return is_found and not headers.first_fits(tables, [*map(headers.by_mapping, saved), *exports])


def read_table(
    table: Table, layout: StatementLayout, zone: ZoneInfo, *, is_whole: bool = True, may_ask: bool = True
) -> StatementContents:
    return _read(table, layout, zone, is_whole=is_whole, may_ask=may_ask)[0]


def _by_preset(preset: Preset) -> Callable[[Table], StatementLayout | None]:
    return lambda table: preset.fitted(table.headings, table.first_rows)


def _read_plain(table: Table, layout: StatementLayout, zone: ZoneInfo) -> StatementContents:
    """Anyone may have written it, so where its signs or its "Credit" are in doubt, its running balance settles them."""
    try:
        contents, agrees = _read(table, layout, zone)
    except line_kinds.MixedSignsError:
        for signs in (Signs.NEGATIVE_OUT, Signs.POSITIVE_OUT) if LineField.BALANCE in layout.columns else ():
            contents, agrees = _read(table, replace(layout, signs=signs), zone, is_in_doubt=True)
            if agrees:
                # The balance may be what we owe, which rises with each payout.
                return contents._replace(may_be_reversed=True)
        raise
    if agrees is False:
        other_way = replace(line_kinds.from_the_recipients_side(layout), remarks=(_CREDITS_ARE_PAYMENTS,))
        turned, agrees = _read(table, other_way, zone, is_in_doubt=True)
        return turned if agrees else contents
    return contents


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
    above = read_titles(table.titles)
    if above.currency:
        layout = replace(layout, currency=above.currency)
    check = unread.UnreadCheck(table, layout, may_ask=may_ask)
    lines, hints, others = read_chunks(table, layout, lambda chunk: read_lines(chunk, layout, check))
    if lines.is_empty():
        raise StatementError(f"{layout.name}: there is no line under the headings in row {table.header_row}.")
    lines = line_kinds.settle_statuses(lines, hints, may_ask=may_ask)
    titles = read_titles([*table.titles, *(other.cells for other in others)])

    own_zone = zone_of(LineField.DATE, layout, above.zone or zone)
    style = settle_order(lines, LineField.DATE, layout, hints, own_zone, titles.period)
    lines = with_days_and_times(lines, style, zone)

    mark = settle_mark(lines, layout, hints)
    lines = with_stated_amounts(lines, layout, mark, hints)
    entries, totals = lines.select(IS_BOOKED.sum()).item(), totals_of(lines)
    title = unread.suspect_title(table, layout, (other.cells for other in others))
    remarks = [
        *_remarks_on_layout(layout),
        style.remark,
        *_remarks_on_hints(hints),
        *_remarks_on_decimals(lines),
        *_remarks_on_statuses(lines, hints),
        *check.remarks(),
        title and _SUSPECT_TITLE.format(printable(title[:MAX_SHOWN_CHARACTERS])),
        *_remarks_on_totals(lines, others if is_whole else [], layout, mark),
    ]
    lines = with_signs_and_fees(lines, layout)
    is_in_doubt = is_in_doubt or line_kinds.is_mostly_credits(lines)
    agrees = line_kinds.agrees_with_balance(lines, IS_BOOKED) if is_in_doubt and is_whole else None
    if agrees is False:
        remarks.append("The running balance moves the other way from the lines. Check which rows are money out.")

    span = sections.stated_span(lines, titles.period, style)
    if titles.period and not span:
        remarks.append(_UNCLEAR_PERIOD)
    stated = sections.NO_BALANCES
    if not layout.in_minor_units:
        stated = one_amount(titles.opening, mark), one_amount(titles.closing, mark)
    found = sections.sections_of(lines, span or sections.span_of_lines(lines, style), stated)
    lines = _in_shape(lines, [section.currency for section in found])
    contents = StatementContents(layout.name, layout.key, lines, found, entries, totals, tuple(filter(None, remarks)))
    is_direction_known = LineField.AMOUNT not in layout.columns or layout.preset in CONFIRMED_EXPORTS
    return contents._replace(
        may_be_reversed=not (agrees or is_direction_known), suspect_cells=check.suspect_cells(), suspect_title=title
    ), agrees


def _in_shape(lines: pl.DataFrame, currencies: list[str]) -> pl.DataFrame:
    if len(currencies) == 1:  # a constant takes no memory
        lines = lines.with_columns(section=0, currency=pl.lit(currencies[0]))
    else:
        lines = lines.with_columns(section=pl.col("currency").replace_strict(currencies, range(len(currencies))))
    return lines.select(
        pl.col(name).cast(dtype) if name in lines else pl.lit(None, dtype).alias(name) for name, dtype in LINES.items()
    )


def _remarks_on_layout(layout: StatementLayout) -> Iterator[str]:
    for preset in PRESETS:
        if preset.layout.preset == layout.preset and not preset.is_confirmed and not layout.is_saved:
            yield "The preset for this export is unconfirmed. Compare a few lines with the file."
    yield from layout.remarks


def _remarks_on_hints(hints: Hints) -> Iterator[str]:
    if cell := hints.get(Hint.ROUNDED_ACCOUNT):
        yield f"{cell} has been rounded by a spreadsheet. Such accounts were left out, and cannot be compared."
    if cell := hints.get(LineHint.UNDATED):
        yield f"Row {cell.row} moved no money and has no date. Such rows were left out."


def _remarks_on_statuses(lines: pl.DataFrame, hints: Hints) -> Iterator[str]:
    if not (is_silent := lines["kind"] == LineKind.NO_STATUS.value).any():
        return
    rows = lines["row"].filter(is_silent)
    remark = f"Row {rows[0]} has no status that we know, so it changes nothing."
    if len(rows) > 1:
        remark = f"{len(rows):,} rows have no status that we know, so they change nothing. The first is row {rows[0]}."
    cell = hints.get(LineHint.UNKNOWN_STATUS)
    yield f"{remark} {cell} can be given a meaning in a mapping." if cell and cell.text else remark


def _remarks_on_decimals(lines: pl.DataFrame) -> Iterator[str]:
    for currency in sorted(lines["currency"].unique()):
        is_finer = pl.col("amount") != pl.col("amount").truncate(RECORDED_EXPONENTS[currency])
        rows = lines.select(pl.col("row").filter(is_finer, pl.col("kind").is_in(PAYMENTS), currency=currency).first())
        if row := rows.item():
            yield f"Row {row} has more decimals than {currency} has. Nothing was rounded."


def _remarks_on_totals(
    lines: pl.DataFrame, others: Sequence[NonDataRow], layout: StatementLayout, mark: DecimalMark | None
) -> Iterator[str]:
    """A row with nothing but an amount is a total only if it is one. `lines` have their amounts as stated."""
    rows = [each for each in others if each.total]
    checked = rows if len(rows) == 1 and not layout.in_minor_units else [row for row in rows if not row.is_labelled]
    if not checked:
        return
    sums: set[Decimal] = set()
    for where in (IS_BOOKED, pl.col("row").is_not_null()):
        totals = list(totals_of(lines, where).values())
        mixed = (sum((each.debit for each in totals), Decimal(0)), sum((each.credit for each in totals), Decimal(0)))
        for debit, credit in (*totals, mixed):  # a spreadsheet's sum pays no heed to currencies
            sums |= {debit, credit, debit + credit, abs(debit - credit)}
    for other in checked:
        if (total := one_amount(str(other.total), mark)) is not None and abs(total) not in sums:
            if not other.is_labelled:
                raise StatementError(
                    f"Row {other.number} has the amount {other.total} but no date, and is not the total."
                )
            stated = f"The total in row {other.number} is {other.total}"
            yield f"{stated}, and the lines add up to another. Some may be lost."
