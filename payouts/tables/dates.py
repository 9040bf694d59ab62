"""Dates, perhaps with times, as people write them. 03/04/2026 has two readings, and the whole column settles which.

A million of them fall in a few thousand hours. So each is split into its hour and the rest, and each hour is read once.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import polars as pl
from anyascii import anyascii

from payouts.tables.cells import Hint, Hints
from payouts.tables.errors import CellRef, NeedsMappingError, TableError
from payouts.tables.mappings import DateOrder, TableMapping

YEARS = range(2000, 2100)
MAX_CHARACTERS = 60
LIKELY_YEARS = range(2020, 2040)  # so that 13/04/26 is not in 2013
SERIAL_OF_1970 = 25569  # a spreadsheet counts days
TIMESTAMP = pl.Datetime("us", "UTC")

_MONTHS = (  # in English, French, German, Spanish and Portuguese. Three letters or more of a name will do.
    "january janvier januar enero janeiro",
    "february fevrier februar febrero fevereiro",
    "march mars marz mrz marzo marco",
    "april avril abril",
    "may mai mayo maio",
    "june juin juni junio junho",
    "july juillet juli julio julho",
    "august aout agosto",
    "september septembre septiembre setembro",
    "october octobre oktober octubre outubro",
    "november novembre noviembre novembro",
    "december decembre dezember diciembre dezembro",
)
_FILLER = re.compile(r"st|nd|rd|th|t|at|of|de|(mon|tues?|wed|wednes|thu|thurs?|fri|sat|satur|sun)(day)?")
_OFFSET_HOURS = {"z": 0, "utc": 0, "gmt": 0, "wat": 1, "cet": 1, "cat": 2, "sast": 2, "cest": 2, "eat": 3, "wib": 7}
_TIME = re.compile(
    r"(?<![0-9+])(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9])(?:[.,][0-9]+)?)?"
    r"(?: ?(?P<half>[ap])\.? ?m\b\.?)?"
    rf"(?: ?(?P<zone>{'|'.join(_OFFSET_HOURS)})\b)?"
    r"(?: ?(?P<offset>[-+](?:1[0-4]|0?[0-9]))(?::?(?P<part>[0-5][0-9]))?\b)?"
)
_SERIAL = r"^[45][0-9]{4}(?:[.,][0-9]+)?$"
_UNIX = r"^1[4-9][0-9]{8}(?:[0-9]{3}|\.[0-9]+)?$"
_COMPACT = r"^(20[0-9]{6})T?([0-9]{2})([0-9]{2})([0-9]{2}Z?)$"
_DOTTED = r"^([^:]+ [0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$"
_PAST_THE_HOUR = r"^[0-5][0-9](?::[0-5][0-9](?:[.,][0-9]+)?)?(?:$|[^0-9:.,])"


class WrittenDate(NamedTuple):
    days: Mapping[DateOrder, date]  # by each order in which it can be read
    day_text: str
    is_in_figures: bool  # so that its order matters
    time: time | None
    zone: tzinfo | None
    lasts: timedelta  # a day, a minute or a second

    def start(self, order: DateOrder, zone: tzinfo) -> datetime:
        return datetime.combine(self.days[order], self.time or time(), self.zone or zone).astimezone(UTC)

    def end(self, order: DateOrder, zone: tzinfo) -> datetime:
        start = datetime.combine(self.days[order], self.time or time(), self.zone or zone)
        return (start + self.lasts).astimezone(UTC)


class DateStyle(NamedTuple):
    order: DateOrder
    zone: tzinfo  # of times that name none
    is_known: bool = True  # and not just one of several orders that read the column alike
    remark: str = ""


@lru_cache(maxsize=20_000)
def read_date(text: str) -> WrittenDate | None:
    if len(text) > MAX_CHARACTERS:
        return None
    written, moment, zone, lasts = anyascii(text).lower(), None, None, timedelta(days=1)
    if clock := _TIME.search(written):
        hour = int(clock["hour"])
        if hour > (12 if clock["half"] else 23):
            return None
        if clock["half"]:
            hour = hour % 12 + 12 * (clock["half"] == "p")
        moment = time(hour, int(clock["minute"]), int(clock["second"] or 0))
        lasts = timedelta(seconds=1 if clock["second"] else 60)
        if clock["offset"]:
            minutes = int(clock["offset"][0] + (clock["part"] or "0"))
            zone = timezone(timedelta(hours=int(clock["offset"]), minutes=minutes))
        elif clock["zone"]:
            zone = timezone(timedelta(hours=_OFFSET_HOURS[clock["zone"]]))
        written = f"{written[: clock.start()]} {written[clock.end() :]}"
    readings, days = _readings(written), {}
    for order, (year, month, day) in readings.items():
        with suppress(ValueError):  # there is no such day
            if len(year) in (2, 4) and (number := int(year) + 2000 * (len(year) == 2)) in YEARS:
                days[order] = date(number, int(month), int(day))
    is_in_figures = len(set(readings.values())) > 1 or len(readings) < len(DateOrder)
    return WrittenDate(days, written.strip(" ,t"), is_in_figures, moment, zone, lasts) if days else None


def split_dates(text: pl.Series) -> pl.DataFrame:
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
    if unreadable := [hour for hour in found["hour"].drop_nulls().unique() if not read_date(hour)]:
        return found.with_columns(hour=pl.when(~pl.col("hour").is_in(unreadable)).then("hour"))
    return found


def are_dates(text: pl.Series) -> pl.Series:
    return split_dates(text)["hour"].is_not_null()


def with_time(days: pl.Series, times: pl.Series) -> pl.Series:
    """For a table that has the time in a column of its own."""
    day, clock = pl.lit(days).str.strip_suffix(" 00:00:00"), pl.lit(times)
    is_whole = clock.is_null() | day.str.contains(":", literal=True)
    return pl.select(pl.when(is_whole).then(day).otherwise(day + " " + clock)).to_series()


def proven_order(text: pl.Series) -> DateOrder | None:
    """Day first or month first, if the dates allow only one."""
    orders = {DateOrder.DMY, DateOrder.MDY}
    for hour in split_dates(text)["hour"].drop_nulls().unique():
        orders &= written.days.keys() if (written := read_date(hour)) else orders
    return orders.pop() if len(orders) == 1 else None


def zone_of(field: str, mapping: TableMapping[Any], usual: ZoneInfo) -> ZoneInfo:
    """Of a column's times that name none: by the mapping, or else by a heading such as "Date (UTC)"."""
    is_in_utc = re.search(r"\b(UTC|GMT)\b(?! ?[-+])", mapping.columns[field].upper().replace("_", " "))
    return ZoneInfo(mapping.zone) if mapping.zone else ZoneInfo("UTC") if is_in_utc else usual


def settle_order(
    rows: pl.DataFrame,
    field: str,
    mapping: TableMapping[Any],
    hints: Hints,
    zone: tzinfo,
    period: Sequence[WrittenDate] = (),
) -> DateStyle:
    """By the mapping, else by the dates that have only one reading, else by the habit of the export.

    `rows` have `row`, and that field's `hour`. `period` is what the titles say.
    """
    hours = rows.group_by("hour").agg(pl.col("row").min()).sort("row")
    dates = [(row, written) for hour, row in hours.rows() if (written := read_date(hour))]
    in_figures = {
        CellRef(row, mapping.columns[field], written.day_text): written
        for row, written in dates
        if written.is_in_figures
    }
    stated = mapping.date_order if mapping.is_saved else None
    orders, narrowed_by = [stated] if stated else list(DateOrder), None
    for cell, written in in_figures.items():
        if not (left := [order for order in orders if order in written.days]):
            if stated or not narrowed_by:
                raise NeedsMappingError(f"{cell} is not a date in the order that the mapping has.")
            raise TableError(f"{cell} is in another order than “{narrowed_by.text}” in row {narrowed_by.row}.")
        if left != orders:
            orders, narrowed_by = left, cell
    _refuse_half_converted([written for _, written in dates], in_figures, hints)
    for written in (*in_figures.values(), *period):
        orders = [each for each in orders if each in written.days and written.days[each].year in LIKELY_YEARS] or orders
    ambiguous = [cell for cell, written in in_figures.items() if len({written.days[order] for order in orders}) > 1]
    if mapping.date_order and mapping.date_order in orders:
        return DateStyle(mapping.date_order, zone)
    if not ambiguous:
        return DateStyle(orders[0], zone, is_known=len(orders) == 1)
    if DateOrder.DMY in orders and all(cell.text.count(".") == 2 for cell in ambiguous):
        remark = f"Dates with dots, such as {ambiguous[0].text}, were read day first."
        return DateStyle(DateOrder.DMY, zone, remark=remark)
    days = " or ".join(f"{day.day} {day:%B %Y}" for day in sorted({in_figures[ambiguous[0]].days[o] for o in orders}))
    raise NeedsMappingError(f"{ambiguous[0]} could be {days}. Choose the order of dates in a mapping.")


def with_days_and_times(rows: pl.DataFrame, style: DateStyle, days_zone: ZoneInfo) -> pl.DataFrame:
    """`hour` and `past` become `day`, and `at`, which is null where the file gives only the day."""
    dates = {hour: written for hour in rows["hour"].drop_nulls().unique() if (written := read_date(hour))}
    # A spreadsheet makes a day its midnight, and a midnight its day.
    has_times = (rows["past"] > 0).any()
    has_times = has_times or any(written.zone or written.time not in (None, time()) for written in dates.values())
    days: dict[str, date] = {hour: written.days[style.order] for hour, written in dates.items()}
    starts: dict[str, datetime] = {
        hour: written.start(style.order, style.zone) for hour, written in dates.items() if has_times and written.time
    }
    hour, at = pl.col("hour"), pl.col("at")
    start = hour.replace_strict(starts, default=None, return_dtype=TIMESTAMP) if starts else pl.lit(None, TIMESTAMP)
    rows = rows.with_columns(at=start + pl.duration(microseconds="past"))
    day = at.dt.convert_time_zone(days_zone.key).dt.date()
    if rows["at"].has_nulls():
        day = day.fill_null(hour.replace_strict(days, default=None, return_dtype=pl.Date))
    return rows.with_columns(day=day).drop("hour", "past")


def _readings(text: str) -> dict[DateOrder, tuple[str, str, str]]:
    parts = [part for part in re.findall("[a-z]+|[0-9]+", text) if not _FILLER.fullmatch(part)]
    if len(parts) == 1 and len(digits := parts[0]) == 8:
        is_year_first = digits.startswith("20") and digits[4:6] <= "12"
        parts = [digits[:4], digits[4:6], digits[6:]] if is_year_first else [digits[:2], digits[2:4], digits[4:]]
    numbers = [part for part in parts if part.isdigit()]
    if len(parts) != 3 or len(numbers) < 2:
        return {}
    if len(numbers) == 2:
        name = next(part for part in parts if part.isalpha())
        months = [number for number, names in enumerate(_MONTHS, 1) if len(name) > 2 and f" {name}" in f" {names}"]
        year, day = numbers if len(numbers[0]) == 4 else reversed(numbers)
        return dict.fromkeys(DateOrder, (year, str(months[0]), day)) if len(months) == 1 else {}
    first, second, third = numbers
    if len(first) == 4:
        return dict.fromkeys(DateOrder, (first, second, third))
    readings = {DateOrder.DMY: (third, second, first), DateOrder.MDY: (third, first, second)}
    return readings if len(third) == 4 else readings | {DateOrder.YMD: (first, second, third)}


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


def _refuse_half_converted(dates: list[WrittenDate], in_figures: dict[CellRef, WrittenDate], hints: Hints) -> None:
    """A spreadsheet that expects the other order swaps each day and month that it can, and leaves the rest as text."""
    converted = [written.days[DateOrder.DMY] for written in dates if not written.is_in_figures]
    could_be_swapped = all(day.day <= 12 for day in converted) and any(day.day != day.month for day in converted)
    if Hint.DATE_CELL in hints and could_be_swapped and in_figures:
        raise TableError(
            f"{next(iter(in_figures))} is text, but row {hints[Hint.DATE_CELL].row} has a date. A spreadsheet may have "
            "swapped days and months. Upload the file as it was exported."
        )
