"""Fields that several forms share: an upload, a long text and a reason."""

from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict

from payouts.base.file_limits import MAX_UPLOAD_BYTES, too_large
from payouts.policy.facts import NotAllowedError

MAX_REASON_CHARACTERS = 300


class UploadField(forms.FileField):
    """Every upload's field. Keep what it gives with `payouts.store.files.keep`."""

    def __init__(self, *, max_bytes: int = MAX_UPLOAD_BYTES, **options: Any) -> None:
        super().__init__(**options)
        self.max_bytes = max_bytes

    def validate(self, value: UploadedFile[bytes] | None) -> None:
        super().validate(value)
        if value and (value.size or 0) > self.max_bytes:
            raise forms.ValidationError(too_large(self.max_bytes), "too_large")


def long_text(label: str, help_text: str = "") -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, max_length=4000, widget=forms.Textarea({"rows": 3}))


def given_reason(data: QueryDict) -> str:
    try:
        return str(forms.CharField(max_length=MAX_REASON_CHARACTERS).clean(data.get("reason")))
    except forms.ValidationError:
        advice = f"Give a reason, of up to {MAX_REASON_CHARACTERS} characters."
        raise NotAllowedError(f"Nothing was done. {advice}") from None
