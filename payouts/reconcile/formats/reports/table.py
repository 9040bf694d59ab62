"""Reads a status report that is a table. It needs only a reference and a status."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import polars as pl

from payouts.reconcile.formats.contents import MAX_TEXT_CHARACTERS
from payouts.reconcile.formats.reports.contents import STATUSES, ReportContents, meaning_of, remarks_on
from payouts.reconcile.formats.table.layouts import LineField, StatementLayout
from payouts.reconcile.formats.table.report_layouts import FIXED_WORDS, USUAL_WORDS
from payouts.tables.amounts import open_mark, settle_mark, with_settled_amounts
from payouts.tables.cells import Hints
from payouts.tables.chunks import Chunk, read_chunks, shortened
from payouts.tables.dates import settle_order, with_days_and_times, zone_of
from payouts.tables.headers import Table
from payouts.tables.mappings import word_in

_REFERENCES = (LineField.REFERENCE, LineField.OTHER_REFERENCE, LineField.PARTNER_REFERENCE)
_SAID = (LineField.STATUS, LineField.REASON, LineField.TEXT)
_NOTHING = pl.lit(None, pl.String)


def read_table(table: Table, layout: StatementLayout, zone: ZoneInfo) -> ReportContents:
    rows, hints, _ = read_chunks(table, layout, lambda chunk: _read_chunk(chunk, layout))
    if rows.is_empty():
        remark = f"No row under the headings in row {table.header_row} has a status."  # as on a day with no payouts
        return ReportContents(layout.name, f"table {layout.key}", pl.DataFrame(schema=STATUSES), [], (remark,))
    if LineField.AMOUNT in layout.columns:
        rows = with_settled_amounts(rows, "amount", layout, settle_mark(rows, layout, hints))
        rows = rows.with_columns(pl.col("amount").abs())
    remark = ""
    if LineField.DATE in layout.columns and rows["hour"].count():
        rows, remark = _with_times(rows, layout, hints, zone)
    rows = _with_meanings(rows, layout)
    statuses = rows.select(
        pl.col(name).cast(dtype) if name in rows else pl.lit(None, dtype).alias(name)
        for name, dtype in STATUSES.items()
    )
    remarks = [
        remark,
        _remark_on_success(statuses, layout),
        *remarks_on(statuses, "A word can be given a meaning in a mapping."),
    ]
    return ReportContents(layout.name, f"table {layout.key}", statuses, [], tuple(filter(None, remarks)))


def _remark_on_success(statuses: pl.DataFrame, layout: StatementLayout) -> str:
    unmapped = USUAL_WORDS.keys() - layout.meanings.get(LineField.STATUS, {})
    if not (word := next((each for each in statuses["status"].unique().sort() if word_in(each) in unmapped), None)):
        return ""
    return (
        f"“{word}” is read as accepted, so those payouts are paid once a statement shows them. "
        "If it means that the recipient has the money, say so in a mapping."
    )


def _read_chunk(chunk: Chunk, layout: StatementLayout) -> pl.DataFrame:
    """Titles, totals and repeats of the headings have no status."""
    status = chunk.frame[LineField.STATUS]
    chunk.keep((status != layout.columns[LineField.STATUS]).fill_null(False))
    frame = chunk.frame
    columns = {str(field): chunk.references(field) for field in _REFERENCES if field in frame}
    columns |= {str(field): shortened(frame[field], MAX_TEXT_CHARACTERS) for field in _SAID if field in frame}
    if LineField.ACCOUNT in frame:
        columns["account"] = chunk.accounts(LineField.ACCOUNT)
    rows = frame.select("row", **columns, currency=_NOTHING)
    if LineField.AMOUNT in frame:
        chunk.check_amounts(LineField.AMOUNT)
        found = chunk.amounts(LineField.AMOUNT)
        rows = rows.with_columns(
            open_mark(found).alias("amount open"), amount=found["value"], currency=found["currency"]
        )
    if LineField.CURRENCY in frame:
        rows = rows.with_columns(currency=chunk.currency_codes(LineField.CURRENCY))
    if LineField.DATE in frame:
        chunk.check_dates(LineField.DATE, is_needed=False)
        rows = rows.hstack(chunk.dates(LineField.DATE).select("hour", "past"))
    return rows.with_columns(pl.col("currency").cast(pl.String))


def _with_times(rows: pl.DataFrame, layout: StatementLayout, hints: Hints, zone: ZoneInfo) -> tuple[pl.DataFrame, str]:
    own_zone = zone_of(LineField.DATE, layout, zone)
    style = settle_order(rows.drop_nulls("hour"), LineField.DATE, layout, hints, own_zone)
    midnight = (
        pl.col("day").cast(pl.Datetime("us")).dt.replace_time_zone(zone.key, non_existent="null", ambiguous="earliest")
    )
    midnight = midnight.dt.convert_time_zone("UTC")
    rows = with_days_and_times(rows, style, zone).with_columns(
        earliest=pl.coalesce("at", midnight), latest=pl.coalesce("at", midnight + timedelta(days=1))
    )
    return rows, style.remark


def _with_meanings(rows: pl.DataFrame, layout: StatementLayout) -> pl.DataFrame:
    codes, names = USUAL_WORDS | layout.meanings.get(LineField.STATUS, {}) | FIXED_WORDS, list(map(str, _SAID))
    rows = rows.with_columns(_NOTHING.alias(name) for name in names if name not in rows)
    kinds = rows.select(names).unique()
    meanings = [
        meaning_of(codes.get(word_in(status), ""), reason or "", text or "") for status, reason, text in kinds.rows()
    ]
    kinds = kinds.hstack(pl.DataFrame(meanings, {"verdict": pl.String, "code": pl.String}, orient="row"))
    return rows.join(kinds, on=names, how="left", nulls_equal=True, maintain_order="left")
