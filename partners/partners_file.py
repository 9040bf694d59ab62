"""Creates or updates partners from TOML, all or nothing."""

import json
import tomllib
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any, TypeGuard

from django import forms
from django.db import transaction
from django.db.models import QuerySet

from partners.forms import ListField, PartnerForm, RouteForm, TableField
from partners.models import MAX_RULES, Partner, Route, SlaTarget, Source, store_rules
from partners.own_rules import RuleDefinition
from partners.profiles import adapter_of, route_objections
from partners.rule_form import RuleForm
from partners.source_form import SourceForm
from partners.tariff_forms import BandsField, CreditTierForm, TariffForm, credit_objections, tariff_objections

Table = dict[str, Any]

# People set these in the browser, and a file that is loaded at each deployment must not undo that.
KEPT_IF_LEFT_OUT = (
    *("paused", "paused_reason", "sla_target_percent", "sla_paid_percent", "sla_paid_within_minutes"),
    *("statement_lag_seconds", "statement_time_zone"),
)

MAX_TERMS = 300  # a partner's tariffs, and its credits
ROUTE_KEY_FIELDS = ("country", "currency", "method", "provider")
_RULE_KEY_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "statuses": ((int, str, list), 'a status or a list, such as 200 or [400, "500-599"]'),
    "equals": ((dict,), 'a table, such as { "data.status" = "SETTLED" }'),
    "contains": ((dict,), 'a table, such as { message = "no such account" }'),
    "delay_seconds": ((int, float), "a number"),
    "read_twice": ((bool,), "true or false"),
}


class PartnersFileError(Exception):
    def __init__(self, problems: Iterable[str]) -> None:
        super().__init__("\n".join(problems))


@transaction.atomic
def load_partners(text: str) -> list[tuple[Partner, bool]]:
    """Returns each partner, and whether it is new. The file's settings and routes replace the stored ones."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise PartnersFileError([f"Not valid TOML: {error}"]) from None
    tables = document.pop("partner", None)
    if document:
        raise PartnersFileError(f"{key}: Unknown. Every setting belongs under a [[partner]]." for key in document)
    if not tables or not _is_tables(tables):
        raise PartnersFileError(["partner: Start each partner with a line that reads [[partner]]."])

    loaded: list[tuple[Partner, bool]] = []
    problems: list[str] = []
    for position, table in enumerate(tables, 1):
        try:
            if any(table.get("slug") == partner.slug for partner, _ in loaded):
                raise PartnersFileError(["slug: Given twice."])
            loaded.append(load_partner(table))
        except PartnersFileError as error:
            problems += [f"partner {table.get('slug', position)!r}, {line}" for line in str(error).splitlines()]
    if problems:
        raise PartnersFileError(problems)
    return loaded


def load_partner(table: Table) -> tuple[Partner, bool]:
    """Call it in a transaction. Saving the partner moves its `changed_at`, by which workers notice new routes too."""
    routes, rules = table.pop("route", []), table.pop("rule", None)
    tariffs, credits = table.pop("tariff", None), table.pop("credit", None)
    sources = table.pop("source", None)
    if not _is_tables(routes):
        raise PartnersFileError(["route: Start each route with a line that reads [[partner.route]]."])
    slug = str(table.get("slug", ""))
    stored = Partner.objects.select_for_update(no_key=True).filter(slug=slug).first() if slug.isprintable() else None
    kept = {name: value for name in KEPT_IF_LEFT_OUT if (value := getattr(stored, name, None)) is not None}
    partner: Partner = _valid_form(PartnerForm, kept | table, stored).save()

    stored_routes = {
        tuple(getattr(each, key).lower() for key in ROUTE_KEY_FIELDS): each for each in partner.routes.all()
    }
    corridors, kept_routes, adapter = set(), [], adapter_of(partner)
    for position, route in enumerate(routes, 1):
        corridor = tuple(str(route.get(key, "")).strip().lower() for key in ROUTE_KEY_FIELDS)
        if corridor in corridors:
            raise PartnersFileError([f"route {position}: The same corridor is given twice."])
        corridors.add(corridor)
        instance = stored_routes.get(corridor) or Route(partner=partner)
        filled = {"priority": 1, "requires": []} | route
        _valid_form(RouteForm, filled, instance, f"route {position}, ", adapter=adapter).save()
        kept_routes.append(instance)
    objections = enumerate(route_objections(adapter, kept_routes), 1)
    if problems := [f"route {position}: {objection}" for position, objection in objections if objection]:
        raise PartnersFileError(problems)
    partner.routes.exclude(pk__in=[each.pk for each in kept_routes]).delete()
    # Where the file names none of these four, they stay as they are.
    if rules is not None:
        store_rules(partner, _read_rules(rules))
    if tariffs is not None:
        wanted = _read_terms("tariff", TariffForm, tariffs)
        _store_terms("tariff", partner, partner.tariffs.all(), wanted, tariff_objections(wanted))
    if credits is not None:
        wanted = _read_terms("credit", CreditTierForm, credits, target=SlaTarget.FAULT_FREE)
        _store_terms("credit", partner, partner.credit_tiers.all(), wanted, credit_objections(partner, wanted))
    if sources is not None:
        _store_sources(partner, sources)
    return partner, stored is None


def store_source(table: Table, source: Source, where: str = "", *, is_from_file: bool = False) -> None:
    defaults = {name: getattr(Source(), name) for name in ("every_minutes", "late_after_hours")}
    _valid_form(SourceForm, defaults | table, source, where, is_from_file=is_from_file).save()


def _store_sources(partner: Partner, tables: object) -> None:
    """One whose address stays keeps its row, and so what is known of its files."""
    if not _is_tables(tables):
        raise PartnersFileError(["source: Start each source with a line that reads [[partner.source]]."])
    spare = {each.url: each for each in partner.sources.all()}
    for position, table in enumerate(tables, 1):
        source = spare.pop(str(table.get("url")).strip(), None) or Source(partner=partner)
        store_source(table, source, f"source {position}, ", is_from_file=True)
    partner.sources.filter(url__in=spare).delete()


def _read_terms(name: str, form_class: type[forms.ModelForm[Any]], tables: object, **defaults: str) -> list[Any]:
    if not _is_tables(tables):
        raise PartnersFileError([f"{name}: Start each {name} with a line that reads [[partner.{name}]]."])
    if len(tables) > MAX_TERMS:
        raise PartnersFileError([f"{name}: A partner may have at most {MAX_TERMS}."])
    return [
        _valid_form(form_class, defaults | table, None, f"{name} {position}, ").instance
        for position, table in enumerate(tables, 1)
    ]


def _store_terms(
    name: str, partner: Partner, stored: QuerySet[Any], wanted: list[Any], objections: Iterable[str]
) -> None:
    """One that stays keeps its row, so the audit log shows only what changed."""
    if problems := [f"{name}: {objection}" for objection in objections]:
        raise PartnersFileError(problems)
    ids = {str(each): each.pk for each in stored}
    for each in wanted:
        each.pk, each.partner = ids.pop(str(each), None), partner
        each.save()
    stored.filter(pk__in=ids.values()).delete()


def _valid_form(
    form_class: type[forms.ModelForm[Any]], table: Table, instance: object, where: str = "", **more: Any
) -> forms.ModelForm[Any]:
    fields = form_class.base_fields
    problems = [f"{key}: Unknown setting." for key in table if key not in fields]
    for key, value in table.items():
        if key in fields and (expected := _wrong_type(fields[key], value)):
            problems.append(f"{key}: Give {expected}.")
    form = form_class(table, instance=instance, **more)
    problems = problems or _errors_of(form)
    if problems:
        raise PartnersFileError(where + problem for problem in problems)
    return form


def _errors_of(form: forms.BaseForm) -> list[str]:
    return [f"{key}: {message}" for key, messages in form.errors.items() for message in messages]


def _wrong_type(field: forms.Field, value: object) -> str:
    """A form would read `paused = "no"` as true, and `true` as the number 1."""
    if value is None or isinstance(field, ListField | TableField | BandsField):
        return ""
    if isinstance(field, forms.BooleanField):
        return "" if isinstance(value, bool) else "true or false"
    if isinstance(field, forms.DateField):
        return "" if type(value) in (date, str) else "a day, such as 2026-12-01"
    if isinstance(field, forms.IntegerField):
        return "" if type(value) in (int, float, str) else "a number"
    return "" if isinstance(value, str) else "text in quotes"


def _is_tables(value: object) -> TypeGuard[list[Table]]:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _read_rules(tables: object) -> list[RuleDefinition]:
    if not _is_tables(tables):
        raise PartnersFileError(["rule: Start each rule with a line that reads [[partner.rule]]."])
    if len(tables) > MAX_RULES:
        raise PartnersFileError([f"rule: A partner may have at most {MAX_RULES}."])
    rules, problems = [], []
    for position, table in enumerate(tables, 1):
        form = RuleForm({key: _as_form_text(value) for key, value in table.items()})
        wrong = list(_wrong_rule_keys(table)) or _errors_of(form)
        problems += [f"rule {position}, {each}" for each in wrong]
        if not wrong:
            rules.append(form.rule)
    if problems:
        raise PartnersFileError(problems)
    return rules


def _as_form_text(value: object) -> object:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return json.dumps(dict(_by_path(value)), default=str) if isinstance(value, dict) else value


def _by_path(table: dict[str, object], start: str = "") -> Iterator[tuple[str, object]]:
    """TOML reads a key with dots and no quotes as nested tables."""
    for key, value in table.items():
        yield from _by_path(value, f"{start}{key}.") if isinstance(value, dict) else [(start + key, value)]


def _wrong_rule_keys(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        types, expected = _RULE_KEY_TYPES.get(key, ((str,), "text in quotes"))
        if key not in RuleForm.base_fields:
            yield f"{key}: Unknown setting."
        elif type(value) not in types:
            yield f"{key}: Give {expected}."
