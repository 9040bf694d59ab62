"""The one place where a rule is validated, for the browser and the partners file alike."""

from typing import Any

import jmespath
import msgspec
from django import forms
from django.core.exceptions import ValidationError
from jmespath.exceptions import JMESPathError

from partners.errors import ErrorCode
from partners.own_rules.hazards import problems
from partners.own_rules.written import Written, field_name, statuses_in
from partners.readings import CallKind, Verdict
from partners.rules import MAX_FIELD_CHARACTERS, MAX_RETRY_AFTER_SECONDS, MIN_RETRY_AFTER_SECONDS, as_text

MAX_CONDITIONS = 10


class _Conditions(forms.JSONField):
    """Values by JMESPath."""

    def clean(self, value: Any) -> dict[str, str]:
        given = super().clean(value) or {}
        if not isinstance(given, dict) or not all(isinstance(each, str | int) for each in given.values()):
            raise ValidationError('Give each field with its value, such as { "data.status" = "SETTLED" }.')
        if len(given) > MAX_CONDITIONS:
            raise ValidationError(f"Give at most {MAX_CONDITIONS} fields.")
        conditions = {path.strip(): as_text(each) for path, each in given.items()}
        for path, each in conditions.items():
            if max(len(path), len(each)) > MAX_FIELD_CHARACTERS:
                raise ValidationError(f"A field or a value may have at most {MAX_FIELD_CHARACTERS} characters.")
            if not _is_path(path):
                raise ValidationError(f"“{as_text(path)}” is not a JMESPath, such as data.status or errors[0].code.")
        return conditions


class RuleForm(forms.Form):
    kind = forms.ChoiceField(label="Kind of call", choices=[(each.value, each.value) for each in CallKind])
    statuses = forms.CharField(
        label="HTTP status", required=False, max_length=60, help_text="Such as 200, or 400-499. Empty takes any."
    )
    equals = _Conditions(required=False)
    contains = _Conditions(required=False)
    text = forms.CharField(
        label="Words anywhere in the reply",
        required=False,
        max_length=MAX_FIELD_CHARACTERS,
        help_text="In any case. For a reply that is not JSON.",
    )
    verdict = forms.ChoiceField(choices=[(each.value, each.value) for each in Verdict])
    code = forms.TypedChoiceField(
        label="What went wrong",
        required=False,
        empty_value=None,
        choices=[(each.value, each.value) for each in ErrorCode],
    )
    delay_seconds = forms.FloatField(
        label="Delay (seconds)",
        required=False,
        min_value=MIN_RETRY_AFTER_SECONDS,
        max_value=MAX_RETRY_AFTER_SECONDS,
        help_text="The least wait before another try, where the reply names none.",
    )
    read_twice = forms.BooleanField(
        required=False, help_text="The partner's word is weak here, so one more check must agree."
    )
    note = forms.CharField(required=False, max_length=300, help_text="Why it means this, for whoever reads it next.")

    @property
    def rule(self) -> Written:
        return msgspec.convert(self.cleaned_data, Written)

    def clean_statuses(self) -> str:
        try:
            statuses_in(self.cleaned_data["statuses"])
        except ValueError:
            raise ValidationError("Give HTTP statuses from 100 to 599, such as 200, or 400-499.") from None
        return ", ".join(self.cleaned_data["statuses"].replace(",", " ").split())

    def clean_contains(self) -> dict[str, str]:
        contains: dict[str, str] = self.cleaned_data["contains"]
        if not all(words.strip() for words in contains.values()):
            raise ValidationError("Give the words that the field must contain.")
        return contains

    def clean(self) -> dict[str, Any]:
        if not self.errors:
            for name, problem in list(problems(self.rule)):
                self.add_error(name, problem)
        return self.cleaned_data


def _is_path(path: str) -> bool:
    try:
        jmespath.compile(field_name(path))
    except (JMESPathError, RecursionError):
        return False
    return path.isprintable()
