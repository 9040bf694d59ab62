"""The `[[partner.rule]]` tables of a partners file."""

import json
from collections.abc import Iterator
from typing import Any

from partners.models import Partner
from partners.own_rules.forms import RuleForm
from partners.own_rules.stored import MAX_RULES, store_rules

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "statuses": ((int, str, list), 'a status or a list, such as 200 or [400, "500-599"]'),
    "equals": ((dict,), 'a table, such as { "data.status" = "SETTLED" }'),
    "contains": ((dict,), 'a table, such as { message = "no such account" }'),
    "delay_seconds": ((int, float), "a number"),
    "read_twice": ((bool,), "true or false"),
}


def load_rules(partner: Partner, tables: object) -> list[str]:
    """Replaces the partner's rules, or returns what is wrong. Where the file names none, they stay as they are."""
    if tables is None:
        return []
    if not (isinstance(tables, list) and all(isinstance(each, dict) for each in tables)):
        return ["rule: Start each rule with a line that reads [[partner.rule]]."]
    if len(tables) > MAX_RULES:
        return [f"rule: A partner may have at most {MAX_RULES}."]
    rules, problems = [], []
    for position, table in enumerate(tables, 1):
        form = RuleForm({key: _as_typed(value) for key, value in table.items()})
        wrong = list(_wrong_keys(table)) or [f"{key}: {each}" for key, found in form.errors.items() for each in found]
        problems += [f"rule {position}, {each}" for each in wrong]
        if not wrong:
            rules.append(form.rule)
    if not problems:
        store_rules(partner, rules)
    return problems


def _as_typed(value: object) -> object:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return json.dumps(dict(_by_path(value)), default=str) if isinstance(value, dict) else value


def _by_path(table: dict[str, object], start: str = "") -> Iterator[tuple[str, object]]:
    """TOML reads a key with dots and no quotes as nested tables."""
    for key, value in table.items():
        yield from _by_path(value, f"{start}{key}.") if isinstance(value, dict) else [(start + key, value)]


def _wrong_keys(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        types, expected = _TYPES.get(key, ((str,), "text in quotes"))
        if key not in RuleForm.base_fields:
            yield f"{key}: Unknown setting."
        elif type(value) not in types:
            yield f"{key}: Give {expected}."
