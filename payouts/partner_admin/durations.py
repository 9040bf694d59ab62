"""Settings that are stored in seconds, and that people read and type as "30 minutes" or "2 days"."""

import re
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator

from partners.forms import MAX_LIST_ITEMS, plain_number
from partners.models import MAX_WAIT_SECONDS, Partner

UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_SHORT_NAMES = {"d": "day", "h": "hour", "hr": "hour", "m": "minute", "min": "minute", "s": "second", "sec": "second"}
# No plural of one letter, since "ms" is not minutes.
_SPELLINGS = {
    spelling: UNITS[unit]
    for name, unit in (_SHORT_NAMES | {unit: unit for unit in UNITS}).items()
    for spelling in (name, f"{name}s" if len(name) > 1 else name)
}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,20})?"
_PART = re.compile(rf"({_NUMBER}) *([a-z]+) *")
_BETWEEN_WAITS = re.compile(r",|(?<=[0-9]) +(?=[0-9])")


def seconds_in_words(seconds: float | list[float] | tuple[float, ...]) -> str:
    """Exactly, in the largest unit that it is a whole number of: "90 minutes"."""
    if isinstance(seconds, list | tuple):
        return ", ".join(map(seconds_in_words, seconds))
    unit = next((name for name, size in UNITS.items() if seconds and seconds % size == 0), "second")
    count = Decimal(str(plain_number(seconds / UNITS[unit])))
    return f"{count:f} {unit}{'' if count == 1 else 's'}"


def read_seconds(text: str) -> float | None:
    """Of "2 h", "1 hour 30 min" or a bare number of seconds, as in the partners file. None if it is none of them."""
    text = text.strip().lower()
    parts = [(text, "s")] if re.fullmatch(_NUMBER, text) else [] if _PART.sub("", text) else _PART.findall(text)
    if not parts or any(unit not in _SPELLINGS for _, unit in parts):
        return None
    return plain_number(float(sum(Decimal(number) * _SPELLINGS[unit] for number, unit in parts)))


class DurationField(forms.CharField):
    """For the partner's setting of that name, whose limits it keeps."""

    def __init__(self, name: str) -> None:
        setting: Any = Partner._meta.get_field(name)
        limits = {type(each): each.limit_value for each in setting.validators}
        self.least, self.most = limits.get(MinValueValidator, 0), limits.get(MaxValueValidator, MAX_WAIT_SECONDS)
        widget = forms.TextInput({"data-duration": True, "autocomplete": "off"})
        super().__init__(required=False, help_text=setting.help_text, widget=widget)

    def prepare_value(self, value: Any) -> Any:
        return value if value is None or isinstance(value, str) else seconds_in_words(value)

    def clean(self, value: Any) -> Any:
        return self.read(text) if (text := super().clean(value)) else None

    def read(self, text: str) -> Any:
        if (seconds := read_seconds(text)) is None:
            raise ValidationError("Give a number and its unit, such as 30 seconds, 5 minutes, 2 hours or 3 days.")
        if not self.least <= seconds <= self.most:
            raise ValidationError(f"Give a time from {seconds_in_words(self.least)} to {seconds_in_words(self.most)}.")
        return seconds


class DurationsField(DurationField):
    """Several, with commas between."""

    def read(self, text: str) -> list[float]:
        waits = _BETWEEN_WAITS.split(text.strip("[], "))
        if len(waits) > MAX_LIST_ITEMS:
            raise ValidationError(f"Give at most {MAX_LIST_ITEMS}.")
        return list(map(super().read, waits))
