from django import forms
from django.http import QueryDict

from payouts.policy.facts import NotAllowedError

MAX_REASON_CHARACTERS = 300


def long_text(label: str, help_text: str = "") -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, max_length=4000, widget=forms.Textarea({"rows": 3}))


def given_reason(data: QueryDict) -> str:
    try:
        return str(forms.CharField(max_length=MAX_REASON_CHARACTERS).clean(data.get("reason")))
    except forms.ValidationError:
        advice = f"Give a reason, of up to {MAX_REASON_CHARACTERS} characters."
        raise NotAllowedError(f"Nothing was done. {advice}") from None
