"""What its uploader says of the time that a statement or a ledger covers."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator

from payouts.base.calendar import FIRST_DAY, LAST_DAY
from payouts.models import Upload


@dataclass(frozen=True)
class StatedPeriod:
    """What the uploader knows of the file's extent. Without it, the file speaks for itself."""

    first: date | None = None
    last: date | None = None
    is_partial: bool = False

    @classmethod
    def of(cls, upload: Upload) -> Self:
        return cls(upload.covers_from, upload.covers_to, upload.is_partial)

    def note_on(self, upload: Upload) -> None:
        upload.covers_from, upload.covers_to, upload.is_partial = self.first, self.last, self.is_partial

    def __str__(self) -> str:
        if self.is_partial:
            return "only some of the payments"
        return f"{self.first} to {self.last}" if self.first else "as the file says"

    def objection(self, upload: Upload) -> str:
        first, last = upload.first_day, upload.last_day
        if first and last and self.first and self.last and (last < self.first or first > self.last):
            return (
                f"Its lines are from {first} to {last}, and none is in the period given, {self.first} to {self.last}."
            )
        return ""


def _day(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date"}),
        validators=[MinValueValidator(FIRST_DAY), MaxValueValidator(LAST_DAY)],
    )


class StatedPeriodForm(forms.Form):
    since = _day("First day that it covers")
    until = _day("Last day that it covers")
    partial = forms.BooleanField(
        required=False,
        label="It lists only some of the payments",
        help_text="Such as a filtered export. No payout is then called missing for not being in it.",
    )

    def clean(self) -> dict[str, Any]:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if not self.errors and bool(since) != bool(until):
            self.add_error("until" if since else "since", "Give both days, or neither.")
        elif since and until and since > until:
            self.add_error("until", "Must not be before the first day.")
        return self.cleaned_data

    @property
    def period(self) -> StatedPeriod:
        return StatedPeriod(*(self.cleaned_data[name] for name in ("since", "until", "partial")))
