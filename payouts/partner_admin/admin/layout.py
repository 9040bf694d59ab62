"""The order and the headings of a partner's form."""

from typing import NamedTuple

from django.forms import BoundField

from partners.adapters.base import Setting
from partners.credentials import ENV_PREFIX
from payouts.partner_admin.admin.form import FittedForm

CREDENTIALS = "Credentials"
_NOTES = {
    CREDENTIALS: "Secrets are stored encrypted and never shown again. Type env:NAME to have each process read one from "
    "its environment instead.",
    "Limits": "A field left empty takes the default that it shows.",
    "Checks": "Closing or resending sooner than now takes a second person.",
}
_LATER = {
    "Limits": ["timeout_seconds", "max_in_flight", "max_per_second", "max_attempts", "rate_limit_wait_seconds"],
    "Checks": ["check_after_seconds", "resend_after_seconds", "not_found_final_seconds", "overdue_after_seconds"],
    "Float": ["float_warning_seconds"],
    "Pause": ["paused", "paused_reason"],
    "Statements": ["statement_lag_seconds", "statement_time_zone"],
    "SLA": ["sla_target_percent", "sla_paid_percent", "sla_paid_within_minutes"],
}


class Entry(NamedTuple):
    field: BoundField
    is_optional: bool = False
    status: str = ""  # of a secret
    clear: BoundField | None = None


class Section(NamedTuple):
    title: str
    note: str
    entries: list[Entry]


def first_sections(form: FittedForm) -> list[Section]:
    """Those above the routes."""
    adapter = form.adapter
    entries = {"Partner": _own(form, ["slug", "name", "base_url", "tokens_from"]), CREDENTIALS: []}
    placed = {each.name: each.section or "Options" for each in adapter.options}
    for option in adapter.options:
        entry = Entry(form[f"options.{option.name}"], not (option.required or option.default or option.choices))
        entries.setdefault(placed[option.name], []).append(entry)
    for each in adapter.credentials:
        # One that an option calls for stands beside that option.
        title = each.section or next((placed[name] for name in each.only_if), CREDENTIALS)
        entries.setdefault(title, []).append(_credential(form, each))
    return _sections(entries)


def later_sections(form: FittedForm) -> list[Section]:
    return _sections({title: _own(form, names) for title, names in _LATER.items()})


def _sections(entries: dict[str, list[Entry]]) -> list[Section]:
    return [Section(title, _NOTES.get(title, ""), each) for title, each in entries.items() if each]


def _own(form: FittedForm, names: list[str]) -> list[Entry]:
    return [Entry(form[name]) for name in names if name in form.fields]


def _credential(form: FittedForm, setting: Setting) -> Entry:
    field, clear = form[f"credentials.{setting.name}"], f"clear.{setting.name}"
    status, stored = "", form.kept.get(setting.name, "")
    if setting.name in form.typed.values:
        status = "What you typed is kept for this save, so you need not type it again."
    elif setting.secret and stored:
        source = f"Read from {stored.removeprefix(ENV_PREFIX)}" if stored.startswith(ENV_PREFIX) else "Stored"
        status = f"{source}. Leave it empty to keep it."
    elif setting.secret:
        status = "Not set. Type it, or env:NAME. It is stored encrypted, and never shown again."
    return Entry(field, not setting.required, status, form[clear] if clear in form.fields else None)
