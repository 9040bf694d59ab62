"""The admin's form for a partner, fitted to one adapter: its fields, their sections, and its rows, such as routes."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from operator import itemgetter
from typing import Any, NamedTuple

from django import forms
from django.forms import BoundField
from django.http import QueryDict

from partners.adapters.base import Adapter, CallingAdapter, Corridor, Setting
from partners.credentials import ENV_PREFIX, seal, unseal
from partners.errors import PartnerError
from partners.forms import PartnerForm, RouteForm, clean_text, plain_number
from partners.models import MaintenanceWindow, Method, Partner, Route
from partners.profiles import route_objections
from partners.tariff_forms import CreditTierForm, TariffForm, tariff_objections
from partners.transport import CERTIFICATE
from payouts.approvals import proposals
from payouts.base import clock
from payouts.models import ProposalKind
from payouts.partner_admin import settings_values
from payouts.partner_admin.durations import DurationField, DurationsField
from payouts.partner_admin.settings_values import SettingValues, adapter_in, route_key, value_in_words, window_key
from payouts.sla.maintenance import WindowSchedule, ignored_windows, maintenance_objection

TYPED_SECRETS_LAST = timedelta(hours=1)
MAX_ROWS = 500
MAX_SHOWN_LINES = 25

CALL_SETTINGS = [
    *("base_url", "tokens_from", "timeout_seconds", "max_in_flight", "max_per_second", "max_attempts"),
    *("rate_limit_wait_seconds", "check_after_seconds", "resend_after_seconds", "not_found_final_seconds"),
    "float_warning_seconds",
]
_WITHOUT_A_DEFAULT = {"max_per_second": "No limit", "max_attempts": "No limit", "not_found_final_seconds": "Never"}
_HELP = {
    "check_after_seconds": "The wait before each check, such as 5 seconds, 2 minutes, 1 hour. The last one repeats.",
    "max_in_flight": "The most calls that may wait for this partner's reply at one time.",
    "max_per_second": "Enter the vendor's rate limit, if it has one. All workers share it.",
    "max_attempts": "How many times one payout may be sent before we give up.",
    "resend_after_seconds": "After a send with no clear reply, we wait this long before “not found” allows another.",
}

CREDENTIALS = "Credentials"
_SECTION_NOTES = {
    CREDENTIALS: "Secrets are stored encrypted and never shown again. Type env:NAME to have each process read one from "
    "its environment instead.",
    CERTIFICATE.section: "Most partners need none of these. If yours gave you a .p12 or .pfx file, "
    "“openssl pkcs12 -in FILE -nodes” prints its certificate and key as text that you can paste here.",
    "Limits": "A field left empty takes the default that it shows.",
    "Checks": "Closing or resending sooner than now takes a second person.",
}
_LATER_SECTIONS = {
    "limits": {
        "Limits": ["timeout_seconds", "max_in_flight", "max_per_second", "max_attempts", "rate_limit_wait_seconds"],
        "Checks": ["check_after_seconds", "resend_after_seconds", "not_found_final_seconds", "overdue_after_seconds"],
        "Float": ["float_warning_seconds"],
        "Pause": ["paused", "paused_reason"],
    },
    "prices": {"Statements": ["statement_lag_seconds", "statement_time_zone"]},
    "targets": {"SLA": ["sla_target_percent", "sla_paid_percent", "sla_paid_within_minutes"]},
}


class TypedSecrets:
    """Secrets typed into a form that then had a mistake. They go back to the page encrypted, never as text."""

    def __init__(self, data: QueryDict | None, *, adapter: Adapter, stored: Partner, username: str) -> None:
        data = data or QueryDict()
        self._owner = [username, stored.slug, adapter.name]
        self._is_for_a_new_host = data.get("base_url", "").strip().rstrip("/") != stored.base_url
        self.values = self._unsealed(data.get("typed", ""))
        for each in adapter.credentials:
            if each.secret and (value := clean_text(data.get(f"credentials.{each.name}", ""))):
                self.values[each.name] = value
        self.lost = set(data.get("typed_names", "").split()) - set(self.values)

    @property
    def sealed(self) -> str:
        until = (clock.now() + TYPED_SECRETS_LAST).timestamp()
        return seal(json.dumps({"typed": [self._owner, until, self._is_for_a_new_host, self.values]}))

    def _unsealed(self, text: str) -> dict[str, str]:
        try:
            owner, until, was_for_a_new_host, values = json.loads(unseal(text))["typed"]
        except (PartnerError, ValueError, KeyError):
            return {}
        is_misdirected = was_for_a_new_host and not self._is_for_a_new_host
        return {} if owner != self._owner or until < clock.now().timestamp() or is_misdirected else dict(values)


class _SecretTextarea(forms.Textarea):
    def format_value(self, value: Any) -> str:
        return ""


class PartnerAdminForm(PartnerForm):
    credentials = options = None  # type: ignore[assignment]
    check_after_seconds = DurationsField("check_after_seconds")
    seen = forms.JSONField(required=False, widget=forms.HiddenInput)
    reason = forms.CharField(
        required=False,
        max_length=500,
        widget=forms.TextInput(
            {"aria-label": "Reason", "placeholder": "Reason, for the second person if it takes one"}
        ),
    )

    def __init__(self, data: QueryDict | None, *, partner: Partner | None, adapter: Adapter, username: str) -> None:
        self.values = settings_values.stored_values(partner)
        super().__init__(data, instance=partner)
        self.adapter, self.is_new = adapter, partner is None
        is_same = self.stored.adapter == adapter.name
        # Another adapter is another vendor, which is given nothing of this one's.
        self.kept = self.stored_credentials if is_same else {}
        self.typed = TypedSecrets(data, adapter=adapter, stored=self.stored, username=username)
        self.asks_same_account = bool(data and data.get("same_account"))
        self.initial.update(adapter=adapter.name, seen=settings_values.digests(self.values))
        if not is_same:
            self.initial["base_url"] = ""
            for name in CALL_SETTINGS:
                setattr(self.instance, name, Partner._meta.get_field(name).get_default())  # type: ignore[union-attr]
        self._fit_own_fields(adapter_in(self.values) if is_same else adapter)
        for option in adapter.options:
            stored = self.stored.options.get(option.name) if is_same else None
            self.fields[f"options.{option.name}"] = _setting_field(option, stored, is_secret=False)
        for each in adapter.credentials:
            stored = self.kept.get(each.name)
            self.fields[f"credentials.{each.name}"] = _setting_field(each, stored, is_secret=each.secret)
            if each.secret and not each.required and each.name in self.kept:
                self.fields[f"clear.{each.name}"] = forms.BooleanField(label=f"Clear {each.label}", required=False)

    def _fit_own_fields(self, configured: Adapter) -> None:
        adapter = self.adapter
        for name in settings_values.DURATIONS:
            if name not in self.declared_fields:
                self.fields[name] = DurationField(name)
        unused = [] if isinstance(adapter, CallingAdapter) else [*CALL_SETTINGS]
        unused += [] if getattr(adapter, "token_is_exclusive", False) else ["tokens_from"]
        for name in [*unused, *([] if self.is_new else ["slug"])]:
            self.fields.pop(name, None)
        self.fields["adapter"].disabled = True
        self.fields["same_account"].label = "The new settings reach the same account"
        if "base_url" in self.fields:
            self.fields["base_url"].widget.attrs |= {"list": "addresses", "inputmode": "url"}
        for name, field in self.fields.items():
            field.label = settings_values.LABELS.get(name, field.label)
            field.help_text = _HELP.get(name, field.help_text)
            if isinstance(self.initial.get(name), float):
                self.initial[name] = plain_number(self.initial[name])
            if hasattr(configured.defaults, name):
                default = getattr(configured.defaults, name)
                field.widget.attrs["placeholder"] = value_in_words(name, default, adapter) or _WITHOUT_A_DEFAULT[name]

    def clean_slug(self) -> str:
        slug = super().clean_slug()
        if other := Partner.objects.filter(slug=slug).first():
            raise forms.ValidationError(f"The partner {other} has this slug already. Choose another.")
        if proposals.waiting().filter(kind=ProposalKind.SETTINGS, partner__iexact=slug).exists():
            raise forms.ValidationError("A new partner with this slug is waiting under Approvals. Choose another.")
        return slug

    def clean_seen(self) -> dict[str, str]:
        seen = self.cleaned_data["seen"]
        if not (self.is_new or (isinstance(seen, dict) and seen)):
            raise forms.ValidationError("Open this page again.")
        return {} if self.is_new else dict(seen)

    def given_options(self) -> Mapping[str, str]:
        return {each.name: clean_text(self.data.get(f"options.{each.name}", "")) for each in self.adapter.options}

    def given_credentials(self) -> Mapping[str, str]:
        given = {}
        for each in self.adapter.credentials:
            if not each.secret:
                given[each.name] = clean_text(self.data.get(f"credentials.{each.name}", ""))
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


def _setting_field(setting: Setting, value: str | None, *, is_secret: bool) -> forms.Field:
    """It only draws the setting. What is typed is judged with the rest, and only where it applies."""
    attrs: dict[str, Any] = {"autocomplete": "new-password" if is_secret else "off", "spellcheck": "false"}
    attrs |= {"data-default": setting.default, "data-only-if": json.dumps(dict(setting.only_if))}
    widget: forms.Widget
    if setting.choices and not is_secret:
        blank = [] if setting.default else [("", "Choose…" if setting.required else "None")]
        widget, value = forms.Select(attrs, [*blank, *setting.choices.items()]), value or setting.default
    elif setting.lines > 1:
        shown = 0 if is_secret or not value else min(value.count("\n") + 1, MAX_SHOWN_LINES)
        attrs |= {"rows": max(setting.lines, shown), "placeholder": setting.default}
        widget = (_SecretTextarea if is_secret else forms.Textarea)(attrs)
    else:
        widget = (forms.PasswordInput if is_secret else forms.TextInput)(attrs | {"placeholder": setting.default})
    initial = None if is_secret else value
    return forms.Field(label=setting.label, help_text=setting.help, required=False, widget=widget, initial=initial)


class FormRow(NamedTuple):
    field: BoundField
    is_optional: bool = False
    status: str = ""  # of a secret
    clear: BoundField | None = None


class FormSection(NamedTuple):
    title: str
    note: str
    entries: list[FormRow]


def first_sections(form: PartnerAdminForm) -> list[FormSection]:
    """Those of the first step."""
    adapter = form.adapter
    entries = {"Partner": _model_rows(form, ["slug", "name", "base_url", "tokens_from"]), CREDENTIALS: []}
    placed = {each.name: each.section or "Options" for each in adapter.options}
    for option in adapter.options:
        entry = FormRow(form[f"options.{option.name}"], not (option.required or option.default or option.choices))
        entries.setdefault(placed[option.name], []).append(entry)
    for each in adapter.credentials:
        # One that an option calls for stands beside that option.
        title = each.section or next((placed[name] for name in each.only_if), CREDENTIALS)
        entries.setdefault(title, []).append(_credential_row(form, each))
    return _sections(entries)


def later_sections(form: PartnerAdminForm) -> dict[str, list[FormSection]]:
    """By the step that has them."""
    return {
        step: _sections({title: _model_rows(form, names) for title, names in sections.items()})
        for step, sections in _LATER_SECTIONS.items()
    }


def _sections(entries: dict[str, list[FormRow]]) -> list[FormSection]:
    return [FormSection(title, _SECTION_NOTES.get(title, ""), each) for title, each in entries.items() if each]


def _model_rows(form: PartnerAdminForm, names: list[str]) -> list[FormRow]:
    return [FormRow(form[name]) for name in names if name in form.fields]


def _credential_row(form: PartnerAdminForm, setting: Setting) -> FormRow:
    field, clear = form[f"credentials.{setting.name}"], f"clear.{setting.name}"
    status, stored = "", form.kept.get(setting.name, "")
    if setting.name in form.typed.values:
        status = "What you typed is kept for this save, so you need not type it again."
    elif setting.secret and stored:
        source = f"Read from {stored.removeprefix(ENV_PREFIX)}" if stored.startswith(ENV_PREFIX) else "Stored"
        status = f"{source}. Leave it empty to keep it."
    elif setting.secret:
        status = "Not set. Type it, or env:NAME. It is stored encrypted, and never shown again."
    return FormRow(field, not setting.required, status, form[clear] if clear in form.fields else None)


class RouteRowForm(RouteForm):
    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        if self.adapter and self.adapter.methods and not self.initial.get("country"):
            self.initial["method"] = self.adapter.methods[0]

    def has_changed(self) -> bool:
        """A new row in which nothing is typed is left out, whatever its method."""
        return bool(set(self.changed_data) - {"method"})

    @property
    def demands(self) -> str:
        route = self.cleaned_data if self.is_bound and not self.errors else {} if self.is_bound else self.initial
        return _demands_in_words(self.adapter, route) if self.adapter and route.get("country") else ""


class WindowRowForm(forms.ModelForm[MaintenanceWindow]):
    class Meta:
        model = MaintenanceWindow
        fields = settings_values.WINDOW_FIELDS
        widgets = {
            "day": forms.DateInput({"type": "date"}),
            "last_day": forms.DateInput({"type": "date"}),
            "time": forms.TimeInput({"type": "time"}, "%H:%M"),
        }


class TariffRowForm(TariffForm):
    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.fields["since"].widget = forms.DateInput({"type": "date"})
        self.fields["method"].widget.choices = [("", "Any"), *Method.choices]
        for name in ("country", "provider"):
            self.fields[name].widget.attrs["placeholder"] = "Any"
        self.fields["bands"].widget.attrs["rows"] = max(len(self.initial.get("bands", ())), 3)

    @property
    def example(self) -> str:
        return settings_values.tariff_in_words({name: self[name].value() for name in TariffForm.base_fields})


class _RowFormSet(forms.BaseFormSet[Any]):
    key_of: Callable[[Mapping[str, Any]], object]
    twice: str

    def clean(self) -> None:
        keys = [self.key_of(form.cleaned_data) for form in self._kept()]
        if len(set(keys)) < len(keys):
            raise forms.ValidationError(self.twice)

    def add_fields(self, form: forms.BaseForm, index: int | None) -> None:
        super().add_fields(form, index)
        form.fields["DELETE"].label = "Remove"

    def instances(self) -> list[Any]:
        return [form.instance for form in self._kept()]

    def _kept(self) -> list[Any]:
        return [form for form in self if form.is_valid() and form.cleaned_data and not form.cleaned_data["DELETE"]]


class _RouteFormSet(_RowFormSet):
    key_of, twice = staticmethod(route_key), "Two routes have the same country, currency, method and provider."

    def clean(self) -> None:
        super().clean()
        if objections := self._objections(self.instances()):
            raise forms.ValidationError(objections)

    @property
    def unused(self) -> list[str]:
        """Why stored routes are not paid through."""
        return self._objections([Route(**each) for each in self.initial or ()])

    def _objections(self, routes: list[Route]) -> list[str]:
        adapter = self.form_kwargs["adapter"]
        return list(dict.fromkeys(filter(None, route_objections(adapter, routes)))) if adapter else []


class _WindowFormSet(_RowFormSet):
    key_of, twice = staticmethod(window_key), "Two windows start at the same time."

    def clean(self) -> None:
        super().clean()
        if objection := maintenance_objection(self.instances()):
            raise forms.ValidationError(objection)

    @property
    def ignored(self) -> list[WindowSchedule]:
        """The stored windows that are over the limit."""
        stored = [WindowRowForm(each) for each in self.initial or ()]
        return ignored_windows(form.instance for form in stored if form.is_valid())


class _TariffFormSet(_RowFormSet):
    def clean(self) -> None:
        if objections := list(tariff_objections(self.instances())):
            raise forms.ValidationError(objections)


class _CreditFormSet(_RowFormSet):
    key_of, twice = itemgetter("target", "below"), "Two credits have the same target and level."


def tariff_formset(data: QueryDict | None, values: SettingValues) -> Any:
    return _formset(TariffRowForm, _TariffFormSet, data, values, "tariff")


def credit_formset(data: QueryDict | None, values: SettingValues) -> Any:
    return _formset(CreditTierForm, _CreditFormSet, data, values, "credit")


def route_formset(data: QueryDict | None, values: SettingValues, adapter: Adapter | None) -> Any:
    return _formset(RouteRowForm, _RouteFormSet, data, values, "route", adapter=adapter)


def window_formset(data: QueryDict | None, values: SettingValues) -> Any:
    return _formset(WindowRowForm, _WindowFormSet, data, values, "window")


def _formset(
    row: type[Any], rows: type[_RowFormSet], data: QueryDict | None, values: SettingValues, group: str, **more: Any
) -> Any:
    formset = forms.formset_factory(row, rows, extra=0, can_delete=True, max_num=MAX_ROWS, validate_max=True)
    initial = list(settings_values.values_in_group(values, group).values()) if data is None else None
    return formset(data, prefix=group, initial=initial, form_kwargs=more)


def _demands_in_words(adapter: Adapter, route: Mapping[str, Any]) -> str:
    with suppress(ValueError):  # the adapter does not pay there, which the row's error says
        demands = adapter.demands(Corridor(route["country"], route["currency"], route["method"]))
        decimals = {None: [], 0: ["whole amounts"]}.get(demands.decimals, [f"at most {demands.decimals} decimals"])
        has_provider = route["provider"] or route["provider_code"]
        provider = ["a provider"] if adapter.needs_provider and not has_provider else []
        return ", ".join([*demands.details, *decimals, *provider])
    return ""
