"""A partner's settings as one flat mapping, so that a change is some keys with their new values.

A key is a field's name, or `credentials.NAME`, `options.NAME`, `route.CORRIDOR`, `window.START`, `tariff.NAME` or
`credit.LEVEL`. What is empty has no key, and None removes one.
"""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from django.utils.crypto import salted_hmac
from django.utils.text import capfirst

from partners.adapters.base import Adapter, Setting
from partners.adapters.registry import ADAPTERS
from partners.credentials import ENV_PREFIX
from partners.forms import PartnerForm, RouteForm, plain_number
from partners.models import CreditTier, MaintenanceWindow, Partner, Repeat, Route, Tariff
from partners.partners_file import KEPT_IF_LEFT_OUT, ROUTE_KEY_FIELDS, load_partner
from partners.profiles import adapter_of
from partners.repointing import readable_credentials
from partners.tariff_forms import CreditTierForm, TariffForm, band_line, plain_decimal
from payouts.approvals.proposals import FieldChange
from payouts.models.fields import spelled_out
from payouts.partner_admin.durations import seconds_in_words

SettingValues = dict[str, Any]

FIELDS = [each.name for each in Partner._meta.fields if each.name in PartnerForm.base_fields and each.name != "options"]
DURATIONS = [name for name in FIELDS if name.endswith("_seconds")]
WINDOW_FIELDS = ["day", "time", "minutes", "repeats", "last_day", "note"]
TERMS = ("tariff", "credit")  # of the contract
LABELS = {
    **{each.name: capfirst(str(each.verbose_name)) for each in Partner._meta.fields},
    "encrypted_credentials": "Credentials",
    "url": "Address",
    "every_minutes": "Fetch every (minutes)",
    "late_after_hours": "Late after (hours)",
    "paused_reason": "Reason for the pause",
    "timeout_seconds": "Timeout",
    "max_in_flight": "Calls at once",
    "max_per_second": "Calls a second",
    "max_attempts": "Sends of one payout",
    "rate_limit_wait_seconds": "Wait after a rate limit",
    "check_after_seconds": "Check after",
    "resend_after_seconds": "Resend after",
    "not_found_final_seconds": "“Not found” is final after",
    "overdue_after_seconds": "Overdue after",
    "float_warning_seconds": "Warn of a low balance this far ahead",
    "statement_lag_seconds": "Statement lag",
}


def values_of(
    partner: Partner,
    routes: Iterable[Route],
    windows: Iterable[MaintenanceWindow],
    terms: Iterable[Tariff | CreditTier],
) -> SettingValues:
    values = {name: getattr(partner, name) for name in FIELDS} | {"paused": partner.paused or None}
    values |= {f"options.{name}": value for name, value in partner.options.items()}
    values |= {f"credentials.{name}": value for name, value in readable_credentials(partner).items()}
    for route in routes:
        fields = {name: getattr(route, name) for name in RouteForm.Meta.fields}
        values[route_key(fields)] = fields
    for window in windows:
        fields = {name: getattr(window, name) for name in WINDOW_FIELDS}
        values[window_key(fields)] = json.loads(json.dumps(fields, default=str))
    for term in terms:
        group, form = ("tariff", TariffForm) if isinstance(term, Tariff) else ("credit", CreditTierForm)
        values[f"{group}.{term}"] = {name: _as_json(getattr(term, name)) for name in form.base_fields}
    return {key: value for key, value in values.items() if value not in (None, "")}


def _as_json(value: object) -> object:
    return plain_decimal(value) if isinstance(value, Decimal) else str(value) if isinstance(value, date) else value


def stored_values(partner: Partner | None) -> SettingValues:
    if partner is None:
        return {}
    terms: list[Tariff | CreditTier] = [*partner.tariffs.all(), *partner.credit_tiers.all()]
    return values_of(partner, partner.routes.all(), partner.maintenance_windows.all(), terms)


def route_key(route: Mapping[str, Any]) -> str:
    return f"route.{' '.join(route[name] for name in ROUTE_KEY_FIELDS).lower()}"


def window_key(window: Mapping[str, Any]) -> str:
    return f"window.{window['day']} {window['time']}"


def key_group(key: str) -> str:
    return key.partition(".")[0]


def values_in_group(values: SettingValues, group: str) -> SettingValues:
    return {key.partition(".")[2]: value for key, value in values.items() if key_group(key) == group}


def with_changes(values: SettingValues, changes: SettingValues) -> SettingValues:
    return {key: value for key, value in (values | changes).items() if value is not None}


def unsaved_partner(values: SettingValues) -> Partner:
    """Without its credentials."""
    return Partner(
        **{name: values[name] for name in FIELDS if name in values}, options=values_in_group(values, "options")
    )


def adapter_in(values: SettingValues) -> Adapter:
    return adapter_of(unsaved_partner(values))


def digests(values: SettingValues) -> dict[str, str]:
    """They tell later whether a value has changed, and give no secret away."""
    texts = {key: json.dumps([values.get("slug"), key, value], sort_keys=True) for key, value in values.items()}
    return {
        key: salted_hmac("partner settings", text, algorithm="sha256").hexdigest()[:20] for key, text in texts.items()
    }


def store_values(before: SettingValues, changes: SettingValues, *, same_account: bool) -> None:
    """Validates them as the partners file would be. Raises `PartnersFileError`."""
    after = with_changes(before, changes)
    table = dict.fromkeys(KEPT_IF_LEFT_OUT) | {name: after[name] for name in FIELDS if name in after}
    table |= {group: values_in_group(after, group) for group in ("credentials", "options")}
    table |= {group: list(values_in_group(after, group).values()) for group in ("route", *TERMS)}
    partner, _ = load_partner(table | {"same_account": same_account})
    for start, window in values_in_group(changes, "window").items():
        day, time = start.split()
        partner.maintenance_windows.filter(day=day, time=time).delete()
        if window:
            partner.maintenance_windows.create(**window)


# Settings in words, for a proposal and for the history. No secret is among them.


def declared_adapter(values: SettingValues) -> Adapter:
    """With all its settings, whether or not they apply."""
    return ADAPTERS.get(values.get("adapter", ""), Adapter())


def label_of(key: str, adapter: Adapter) -> str:
    group, _, name = key.partition(".")
    if group in ("credentials", "options"):
        return _setting_of(key, adapter).label
    if group == "route":
        country, currency, method, provider = name.split(" ", 3)
        return f"Route {country.upper()} {currency.upper()} {spelled_out(method).lower()} {provider}".strip()
    if group in TERMS:
        return f"Tariff for {name}" if group == "tariff" else f"Service credit: {name}"
    return f"Maintenance on {name[:-3]}" if group == "window" else LABELS.get(key, spelled_out(key))


def value_in_words(key: str, value: Any, adapter: Adapter) -> str:
    group = key_group(key)
    if group == "options":
        setting = _setting_of(key, adapter)
        return str(setting.choices.get(value or setting.default, value or setting.default))
    if value is None:
        return ""
    if group == "credentials":
        return "(not shown)" if _setting_of(key, adapter).secret and not value.startswith(ENV_PREFIX) else str(value)
    if group == "route":
        code = f"as {value['provider_code']}" if value["provider_code"] else "by the caller's name"
        requires = f", requires {', '.join(value['requires'])}" if value["requires"] else ""
        return f"{value['provider'] or 'Any provider'} {code}, priority {value['priority']}{requires}"
    if group == "tariff":
        return tariff_in_words(value)
    if group == "credit":
        return f"{value['percent']}% of the month's fees"
    if group == "window":
        return f"{value['minutes']} minutes, repeats {Repeat(value['repeats']).label.lower()}"
    if key == "method":
        return spelled_out(value)
    if key in DURATIONS:
        return seconds_in_words(value)
    return ADAPTERS[value].label if key == "adapter" and value in ADAPTERS else plain_text(value)


def tariff_in_words(value: Mapping[str, Any]) -> str:
    """With an example. Empty if it is not valid."""
    if not (form := TariffForm(value)).is_valid():
        return ""
    failures = "is charged too" if form.instance.charged_on_failure else "costs nothing"
    price = form.instance.price
    return f"{capfirst(str(price))}. {price.example} A payout that fails or is returned {failures}."


def plain_text(value: object) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, list | tuple):
        return ", ".join(map(plain_text, value))
    if isinstance(value, dict):
        return band_line(value)
    return str(plain_number(value) if isinstance(value, float) else value)


def field_changes(before: SettingValues, changes: SettingValues) -> list[FieldChange]:
    after = with_changes(before, changes)
    old, new = declared_adapter(before), declared_adapter(after)
    order = [
        *FIELDS[:4],
        *(f"{group}.{each.name}" for group in ("credentials", "options") for each in getattr(new, group)),
    ]
    found = []
    for key in sorted(changes, key=lambda key: (order.index(key) if key in order else len(order), key)):
        was, becomes = value_in_words(key, before.get(key), old), value_in_words(key, changes[key], new)
        if changes[key] is None and key_group(key) in ("route", *TERMS):
            becomes = "Removed"
        elif key_group(key) == "credentials" and was == becomes:
            becomes = "Replaced (not shown)"
        elif key in FIELDS and before:
            was, becomes = was or _default(key, old), becomes or _default(key, new)
        found.append(FieldChange(label_of(key, new if changes[key] else old), was, becomes))
    return found


def kept_credentials(before: SettingValues, changes: SettingValues) -> str:
    """The secrets that the change leaves as they are."""
    keys = [f"credentials.{name}" for name in values_in_group(before, "credentials")]
    settings = [_setting_of(key, declared_adapter(before)) for key in keys if key not in changes]
    return ", ".join(each.label for each in settings if each.secret)


def _default(key: str, adapter: Adapter) -> str:
    default = getattr(adapter.defaults, key, None)
    return "" if default is None else f"{value_in_words(key, default, adapter)} (the default)"


def _setting_of(key: str, adapter: Adapter) -> Setting:
    """One that the adapter no longer has is taken for a secret."""
    group, _, name = key.partition(".")
    found = (each for each in getattr(adapter, group) if each.name == name)
    return next(found, Setting(name, spelled_out(name)))
