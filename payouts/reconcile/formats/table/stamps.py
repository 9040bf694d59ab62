"""One date, perhaps with a time, as people write it. 03/04/2026 has two readings, and both are kept."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple

from anyascii import anyascii

from payouts.tables.mappings import DateOrder

YEARS = range(2000, 2100)
MAX_CHARACTERS = 60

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


class Stamp(NamedTuple):
    days: Mapping[DateOrder, date]  # by each order in which it can be read
    written: str  # the day
    is_in_figures: bool  # so that its order matters
    time: time | None
    zone: tzinfo | None
    lasts: timedelta  # a day, a minute or a second

    def start(self, order: DateOrder, zone: tzinfo) -> datetime:
        return datetime.combine(self.days[order], self.time or time(), self.zone or zone).astimezone(UTC)

    def end(self, order: DateOrder, zone: tzinfo) -> datetime:
        start = datetime.combine(self.days[order], self.time or time(), self.zone or zone)
        return (start + self.lasts).astimezone(UTC)


@lru_cache(maxsize=20_000)
def read_stamp(text: str) -> Stamp | None:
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
        with suppress(ValueError):
            if len(year) in (2, 4) and (number := int(year) + 2000 * (len(year) == 2)) in YEARS:
                days[order] = date(number, int(month), int(day))
    is_in_figures = len(set(readings.values())) > 1 or len(readings) < len(DateOrder)
    return Stamp(days, written.strip(" ,t"), is_in_figures, moment, zone, lasts) if days else None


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
