"""The fields that an entry says were changed, read back from what the database's trigger wrote."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from django.apps import apps

from payouts.base.periods import day_in_words
from payouts.models import AuditEntry
from payouts.models.fields import label, spelled_out

SECRET = "(not shown)"

_VERBS = ("added", "changed", "removed")
_NAME = re.compile(r"(?:, )?([a-z][^\s:]*): ")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_LABELLED = ("code", "kind", "method", "verdict")  # their values are ours, where others are what people typed
_ARROW = " → "
_LABELS = {
    "base_url": "Base URL",
    "digest": "Key",
    "every_minutes": "Fetch every (minutes)",
    "late_after_hours": "Late after (hours)",
    "encrypted_credentials": "Credentials",
    "max_in_flight": "Requests at once",
    "provider": "Network or bank",
    "slug": "Name in the API",
    "url": "Address",
    "verdict": "Means",
}


class LoggedChange(NamedTuple):
    key: str  # a column's name
    old: Any
    new: Any


def logged_changes(entry: AuditEntry) -> list[LoggedChange]:
    """Empty if its detail is other text. Of a row that was added or removed, the empty fields are left out."""
    if (verb := entry.action.partition(".")[2]) not in _VERBS:
        return []
    try:
        changes = list(_read(entry.detail, is_removed=verb == "removed"))
    except ValueError:
        return []
    return [each for each in changes if verb == "changed" or not _is_empty(each)]


def changes_in_words(entry: AuditEntry) -> list[tuple[str, str]]:
    """Each field's name, with its value or how that changed."""
    if "permission." in entry.action and entry.detail in _permissions():
        return [("Permission", _permissions()[entry.detail])]
    lines = []
    for key, old, new in logged_changes(entry):
        name = _LABELS.get(key) or spelled_out(key.removeprefix("is_").removeprefix("options.").removesuffix("_id"))
        is_change = entry.action.endswith(".changed") and new != SECRET
        values = [old, new] if is_change else [old if new is None else new]
        if key in _LABELLED:
            values = [label(each) if isinstance(each, str) else each for each in values]
        lines.append((name, _ARROW.join(map(_in_words, values))))
    return lines


@cache
def _permissions() -> dict[str, str]:
    """Each one's name, by its code."""
    models = [each._meta for each in apps.get_models()]
    usual = {
        f"{verb}_{each.model_name}": f"Can {verb} {each.verbose_name}"
        for each in models
        for verb in each.default_permissions
    }
    return usual | {code: str(name) for each in models for code, name in each.permissions}


def _is_empty(change: LoggedChange) -> bool:
    return all(value in (None, "", [], {}) for value in (change.old, change.new))


def _read(text: str, *, is_removed: bool) -> Iterator[LoggedChange]:
    """The trigger writes `name: value` or `name: old → new`, with the values as JSON and commas between."""
    while text:
        if not (found := _NAME.match(text)):
            raise ValueError("No trigger wrote this.")
        value, text = _take_value(text[found.end() :])
        old, new = (value, None) if is_removed else (None, value)
        if text.startswith(_ARROW):
            old, (new, text) = value, _take_value(text.removeprefix(_ARROW))
        yield LoggedChange(found[1], old, new)


def _take_value(text: str) -> tuple[object, str]:
    if text.startswith(SECRET):
        return SECRET, text.removeprefix(SECRET)
    value, end = json.JSONDecoder().raw_decode(text)
    return value, text[end:]


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, str) and _DAY.fullmatch(value):
        with suppress(ValueError):
            return day_in_words(date.fromisoformat(value))
    if isinstance(value, list):
        value = ", ".join(map(_in_words, value))
    elif isinstance(value, dict):
        value = "; ".join(f"{name} = {_in_words(each)}" for name, each in value.items())
    return "none" if value in (None, "") else str(value)
