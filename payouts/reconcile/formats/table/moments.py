"""A column of dates and times. A million of them fall in a few thousand hours, and each hour is read only once."""

from collections.abc import Sequence
from datetime import date, datetime, time, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from payouts.reconcile.formats.contents import MOMENT, StatementError
from payouts.reconcile.formats.table.layouts import StatementField, StatementLayout
from payouts.reconcile.formats.table.spots import Clue
from payouts.reconcile.formats.table.stamps import Stamp, read_stamp
from payouts.tables.errors import CellRef, NeedsMappingError
from payouts.tables.mappings import DateOrder

LIKELY_YEARS = range(2020, 2040)  # so that 13/04/26 is not in 2013
SERIAL_OF_1970 = 25569  # a spreadsheet counts days

_SERIAL = r"^[45][0-9]{4}(?:[.,][0-9]+)?$"
_UNIX = r"^1[4-9][0-9]{8}(?:[0-9]{3}|\.[0-9]+)?$"
_COMPACT = r"^(20[0-9]{6})T?([0-9]{2})([0-9]{2})([0-9]{2}Z?)$"
_DOTTED = r"^([^:]+ [0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$"
_PAST_THE_HOUR = r"^[0-5][0-9](?::[0-5][0-9](?:[.,][0-9]+)?)?(?:$|[^0-9:.,])"


class Times(NamedTuple):
    order: DateOrder
    zone: tzinfo  # of times that name none
    is_known: bool = True  # and not just one of several orders that read the column alike
    remark: str = ""


def split_moments(text: pl.Series) -> pl.DataFrame:
    """`hour` is the text with no minutes or seconds, or null if it is no date. `past` is those, in microseconds."""
    rest, tail = pl.col("field_1"), pl.col("tail")
    parts = _respelt(text).str.splitn(":", 2).struct.unnest()
    parts = parts.with_columns(tail=rest.str.strip_chars_start("0123456789:.,"))
    seconds = rest.str.strip_suffix(tail).str.slice(3).str.replace_all(",", ".", literal=True)
    found = parts.select(
        hour=pl.when(rest.is_null())
        .then("field_0")
        .when(rest.str.contains(_PAST_THE_HOUR))
        .then(pl.concat_str("field_0", pl.lit(":00"), tail)),
        past=rest.str.slice(0, 2).cast(pl.Int64, strict=False) * 60_000_000
        + (seconds.cast(pl.Float64, strict=False).fill_null(0) * 1e6).round().cast(pl.Int64, strict=False),
    )
    if unreadable := [hour for hour in found["hour"].drop_nulls().unique() if not read_stamp(hour)]:
        return found.with_columns(hour=pl.when(~pl.col("hour").is_in(unreadable)).then("hour"))
    return found


def are_dates(text: pl.Series) -> pl.Series:
    return split_moments(text)["hour"].is_not_null()


def _respelt(text: pl.Series) -> pl.Series:
    """Times that are written with no colons."""
    if text.str.contains(":", literal=True).all():
        return text
    for pattern, spelling in ((_COMPACT, "$1 $2:$3:$4"), (_DOTTED, "$1:$2:$3")):
        if text.str.contains(pattern).any():
            text = text.str.replace(pattern, spelling)
    if text.str.contains(f"{_SERIAL}|{_UNIX}").any():
        cell = pl.col(text.name)
        number = cell.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        is_serial, is_unix = cell.str.contains(_SERIAL), cell.str.contains(_UNIX)
        of_serial = ((number - SERIAL_OF_1970) * 86400).round() * 1000
        of_unix = pl.when(number < 1e10).then(number * 1000).otherwise(number)
        milliseconds = pl.when(is_serial).then(of_serial).when(is_unix).then(of_unix)
        moment = milliseconds.round().cast(pl.Int64).cast(pl.Datetime("ms")).cast(pl.String)
        respelt = pl.when(is_unix).then(moment + "Z").when(is_serial).then(moment).otherwise(cell)
        return text.to_frame().select(respelt).to_series()
    return text


def settle_order(
    lines: pl.DataFrame, layout: StatementLayout, clues: dict[Clue, CellRef], period: Sequence[Stamp], zone: tzinfo
) -> Times:
    """By the mapping, else by the dates that have only one reading, else by the habit of the export."""
    hours = lines.group_by("hour").agg(pl.col("row").min()).sort("row")
    stamps = [(row, stamp) for hour, row in hours.rows() if (stamp := read_stamp(hour))]
    in_figures = {
        CellRef(row, layout.columns[StatementField.DATE], stamp.written): stamp
        for row, stamp in stamps
        if stamp.is_in_figures
    }
    stated = layout.date_order if layout.is_saved else None
    orders, narrowed_by = [stated] if stated else list(DateOrder), None
    for spot, stamp in in_figures.items():
        if not (left := [order for order in orders if order in stamp.days]):
            if stated or not narrowed_by:
                raise NeedsMappingError(f"{spot} is not a date in the order that the mapping has.")
            raise StatementError(f"{spot} is in another order than “{narrowed_by.text}” in row {narrowed_by.row}.")
        if left != orders:
            orders, narrowed_by = left, spot
    _refuse_half_converted([stamp for _, stamp in stamps], in_figures, clues)
    for stamp in (*in_figures.values(), *period):
        orders = [each for each in orders if each in stamp.days and stamp.days[each].year in LIKELY_YEARS] or orders
    doubts = [spot for spot, stamp in in_figures.items() if len({stamp.days[order] for order in orders}) > 1]
    if layout.date_order and layout.date_order in orders:
        return Times(layout.date_order, zone)
    if not doubts:
        return Times(orders[0], zone, is_known=len(orders) == 1)
    if DateOrder.DMY in orders and all(spot.text.count(".") == 2 for spot in doubts):
        return Times(DateOrder.DMY, zone, remark=f"Dates with dots, such as {doubts[0].text}, were read day first.")
    days = " or ".join(f"{day.day} {day:%B %Y}" for day in sorted({in_figures[doubts[0]].days[o] for o in orders}))
    raise NeedsMappingError(f"{doubts[0]} could be {days}. Choose the order of dates in a mapping.")


def _refuse_half_converted(stamps: list[Stamp], in_figures: dict[CellRef, Stamp], clues: dict[Clue, CellRef]) -> None:
    """A spreadsheet that expects the other order swaps each day and month that it can, and leaves the rest as text."""
    converted = [stamp.days[DateOrder.DMY] for stamp in stamps if not stamp.is_in_figures]
    could_be_swapped = all(day.day <= 12 for day in converted) and any(day.day != day.month for day in converted)
    if Clue.DATE_CELL in clues and could_be_swapped and in_figures:
        raise StatementError(
            f"{next(iter(in_figures))} is text, but row {clues[Clue.DATE_CELL].row} has a date. A spreadsheet may have "
            "swapped days and months. Upload the file as the partner issued it."
        )


def with_days_and_times(lines: pl.DataFrame, times: Times, partners_zone: ZoneInfo) -> pl.DataFrame:
    stamps = {hour: stamp for hour in lines["hour"].unique() if (stamp := read_stamp(hour))}
    # A spreadsheet makes a day its midnight, and a midnight its day.
    has_times = (lines["past"] > 0).any()
    has_times = has_times or any(stamp.zone or stamp.time not in (None, time()) for stamp in stamps.values())
    days: dict[str, date] = {hour: stamp.days[times.order] for hour, stamp in stamps.items()}
    starts: dict[str, datetime] = {
        hour: stamp.start(times.order, times.zone) for hour, stamp in stamps.items() if has_times and stamp.time
    }
    hour, at = pl.col("hour"), pl.col("at")
    start = hour.replace_strict(starts, default=None, return_dtype=MOMENT) if starts else pl.lit(None, MOMENT)
    lines = lines.with_columns(at=start + pl.duration(microseconds="past"))
    day = at.dt.convert_time_zone(partners_zone.key).dt.date()
    if lines["at"].has_nulls():
        day = day.fill_null(hour.replace_strict(days, return_dtype=pl.Date))
    return lines.with_columns(day=day).drop("hour", "past")
