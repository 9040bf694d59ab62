"""Fields that several forms share: an upload, a long text, a note, an owner and a reason."""

from datetime import date
from typing import Any, ClassVar

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict
from django.utils import timezone

from payouts.base import clock
from payouts.base.file_limits import MAX_UPLOAD_BYTES, too_large
from payouts.policy.facts import NotAllowedError
from payouts.roles import people_who_may

MAX_REASON_CHARACTERS = 300
MAX_DAYS_AHEAD = 90  # a later day to chase would hide the matter from everyone for too long


class UploadField(forms.FileField):
    """Every upload's field. Keep what it gives with `payouts.store.files.keep`."""

    def __init__(self, *, max_bytes: int = MAX_UPLOAD_BYTES, **options: Any) -> None:
        super().__init__(**options)
        self.max_bytes = max_bytes

    def validate(self, value: UploadedFile[bytes] | None) -> None:
        super().validate(value)
        if value and (value.size or 0) > self.max_bytes:
            raise forms.ValidationError(too_large(self.max_bytes), "too_large")


class DayAheadField(forms.DateField):
    """Such as a day on which to chase a partner."""

    allowed_anyway: date | None = None

    def __init__(self, **options: Any) -> None:
        super().__init__(widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"), **options)

    def validate(self, value: date | None) -> None:
        super().validate(value)
        today = timezone.localdate(clock.now())
        if value and value != self.allowed_anyway and not 0 <= (value - today).days <= MAX_DAYS_AHEAD:
            raise forms.ValidationError(f"Choose a day from today to {MAX_DAYS_AHEAD} days ahead.")


def long_text(label: str, help_text: str = "") -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, max_length=4000, widget=forms.Textarea({"rows": 3}))


class HistoryNoteForm(forms.Form):
    text = long_text("Note")


class OwnerForm(forms.Form):
    permissions: ClassVar[tuple[str, ...]]  # an owner needs one of them

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        people = people_who_may(*self.permissions)
        self.fields["owner"] = forms.ModelChoiceField(
            people, to_field_name="username", label="Assign to", empty_label="Nobody", required=False
        )


def given_reason(data: QueryDict) -> str:
    try:
        return str(forms.CharField(max_length=MAX_REASON_CHARACTERS).clean(data.get("reason")))
    except forms.ValidationError:
        advice = f"Give a reason, of up to {MAX_REASON_CHARACTERS} characters."
        raise NotAllowedError(f"Nothing was done. {advice}") from None
