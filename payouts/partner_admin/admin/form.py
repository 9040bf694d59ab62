"""The partner's form, fitted to one adapter."""

import json
from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import QueryDict

from partners.adapters.base import Adapter, CallingAdapter, Setting
from partners.form_fields import plain_number, tidy
from partners.forms import PartnerForm
from partners.models import Partner
from payouts.partner_admin.admin.typed_secrets import TypedSecrets
from payouts.partner_admin.settings.values import adapter_in, digests, stored_values
from payouts.partner_admin.settings.wording import LABELS, plain_text

CALL_SETTINGS = [
    *("base_url", "tokens_from", "timeout_seconds", "max_in_flight", "max_per_second", "max_attempts"),
    *("rate_limit_wait_seconds", "check_after_seconds", "resend_after_seconds", "not_found_final_seconds"),
    "float_warning_seconds",
]
_WITHOUT_A_DEFAULT = {"max_per_second": "No limit", "max_attempts": "No limit", "not_found_final_seconds": "Never"}


class _SecretTextarea(forms.Textarea):
    def format_value(self, value: Any) -> str:
        return ""


class FittedForm(PartnerForm):
    credentials = options = None  # type: ignore[assignment]
    seen = forms.JSONField(required=False, widget=forms.HiddenInput)
    reason = forms.CharField(
        required=False,
        max_length=500,
        widget=forms.TextInput(
            {"aria-label": "Reason", "placeholder": "Reason, for the second person if it takes one"}
        ),
    )

    def __init__(self, data: QueryDict | None, *, partner: Partner | None, adapter: Adapter, username: str) -> None:
        self.values = stored_values(partner)
        super().__init__(data, instance=partner)
        self.adapter, self.is_new = adapter, partner is None
        is_same = self.stored.adapter == adapter.name
        # Another adapter is another vendor, which is given nothing of this one's.
        self.kept = self.stored_credentials if is_same else {}
        self.typed = TypedSecrets(data, adapter=adapter, stored=self.stored, username=username)
        self.asks_same_account = bool(data and data.get("same_account"))
        self.initial.update(adapter=adapter.name, seen=digests(self.values))
        if not is_same:
            self.initial["base_url"] = ""
            for name in CALL_SETTINGS:
                setattr(self.instance, name, Partner._meta.get_field(name).get_default())  # type: ignore[union-attr]
        self._fit_own_fields(adapter_in(self.values) if is_same else adapter)
        for option in adapter.options:
            stored = self.stored.options.get(option.name) if is_same else None
            self.fields[f"options.{option.name}"] = _field(option, stored, is_secret=False)
        for each in adapter.credentials:
            self.fields[f"credentials.{each.name}"] = _field(each, self.kept.get(each.name), is_secret=each.secret)
            if each.secret and not each.required and each.name in self.kept:
                self.fields[f"clear.{each.name}"] = forms.BooleanField(label=f"Clear {each.label}", required=False)

    def _fit_own_fields(self, configured: Adapter) -> None:
        adapter = self.adapter
        unused = [] if isinstance(adapter, CallingAdapter) else [*CALL_SETTINGS]
        unused += [] if getattr(adapter, "token_is_exclusive", False) else ["tokens_from"]
        for name in [*unused, *([] if self.is_new else ["slug"])]:
            self.fields.pop(name, None)
        self.fields["adapter"].disabled = True
        self.fields["same_account"].label = "The new settings reach the same account"
        if "base_url" in self.fields:
            self.fields["base_url"].widget.attrs |= {"list": "addresses", "inputmode": "url"}
        for name, field in self.fields.items():
            field.label = LABELS.get(name, field.label)
            if isinstance(self.initial.get(name), float):
                self.initial[name] = plain_number(self.initial[name])
            if hasattr(configured.defaults, name):
                default = getattr(configured.defaults, name)
                field.widget.attrs["placeholder"] = _WITHOUT_A_DEFAULT[name] if default is None else plain_text(default)

    def clean_seen(self) -> dict[str, str]:
        seen = self.cleaned_data["seen"]
        if not (self.is_new or (isinstance(seen, dict) and seen)):
            raise forms.ValidationError("Open this page again.")
        return {} if self.is_new else dict(seen)

    def given_options(self) -> Mapping[str, str]:
        return {each.name: tidy(self.data.get(f"options.{each.name}", "")) for each in self.adapter.options}

    def given_credentials(self) -> Mapping[str, str]:
        given = {}
        for each in self.adapter.credentials:
            if not each.secret:
                given[each.name] = tidy(self.data.get(f"credentials.{each.name}", ""))
            elif each.name in self.typed.lost:
                self.refuse("credentials", each.name, "What you typed before is no longer kept. Type it again.")
            elif not self.cleaned_data.get(f"clear.{each.name}"):
                given[each.name] = self.typed.values.get(each.name) or self.kept.get(each.name, "")
        return given

    def refuse(self, table: str, name: str, problem: str) -> None:
        if (key := f"{table}.{name}") not in self.fields:
            self.add_error(None, f"{name}: {problem}")
        elif key not in self.errors:
            self.add_error(key, problem)
        if table == "credentials":
            self.typed.values.pop(name, None)

    def refuse_repointing(self, setting: str, reason: str) -> None:
        self.asks_same_account = True
        advice = "Tick this if that is so, and save again. For another account, add another partner."
        self.add_error("same_account", f"{reason} Another account would answer “not found”. {advice}")


def _field(setting: Setting, value: str | None, *, is_secret: bool) -> forms.Field:
    """It only draws the setting. What is typed is judged with the rest, and only where it applies."""
    attrs: dict[str, Any] = {"autocomplete": "new-password" if is_secret else "off", "spellcheck": "false"}
    attrs |= {"data-default": setting.default, "data-only-if": json.dumps(dict(setting.only_if))}
    widget: forms.Widget
    if setting.choices and not is_secret:
        blank = [] if setting.default else [("", "Choose…" if setting.required else "None")]
        widget, value = forms.Select(attrs, [*blank, *setting.choices.items()]), value or setting.default
    elif setting.lines > 1:
        attrs |= {"rows": setting.lines, "placeholder": setting.default}
        widget = (_SecretTextarea if is_secret else forms.Textarea)(attrs)
    else:
        widget = (forms.PasswordInput if is_secret else forms.TextInput)(attrs | {"placeholder": setting.default})
    initial = None if is_secret else value
    return forms.Field(label=setting.label, help_text=setting.help, required=False, widget=widget, initial=initial)
