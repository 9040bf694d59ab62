"""What each partner maps to each error code, and where they disagree."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from partners.errors import ErrorCode
from partners.models import Partner
from partners.own_rules import path_of
from partners.profiles import stock_adapter_of
from partners.readings import CallKind
from partners.rules import Rule, RuleTable
from payouts.ui.access import needs

MIN_WORD_LETTERS = 3  # a shorter code, such as 51 or E12, means different things at different vendors
# These say how a transfer stands, and not why.
_STATES = {"failed", "failure", "error", "rejected", "false", "true", "found"}


class RuleSource(NamedTuple):
    """An adapter's stock rules, which the partners in `slugs` share, or one partner's own."""

    name: str
    slugs: tuple[str, ...]
    is_own: bool
    rules: list[tuple[CallKind, Rule]]


class CodeUse(NamedTuple):
    source: RuleSource
    kind: CallKind
    rule: Rule
    wording: str  # the vendor's, or else the HTTP status


SourcesByCode = dict[ErrorCode, list[tuple[RuleSource, list[str]]]]


class CodeConflict(NamedTuple):
    wording: str
    by_code: SourcesByCode  # each source with the kinds of call


class RuleOverride(NamedTuple):
    partner: Partner
    kind: CallKind
    own: Rule
    stock: Rule
    table: RuleTable


@needs("view_account")
def drift(request: HttpRequest) -> HttpResponse:
    partners = list(Partner.objects.prefetch_related("rules"))
    uses = _code_uses(_rule_sources(partners))
    context = {
        "codes": _sources_by_code(uses, lambda use: use.wording),
        "conflicts": _code_conflicts(uses),
        "overrides": list(_rule_overrides(partners)),
    }
    return render(request, "partner_admin/drift.html", context)


def _rule_sources(partners: Iterable[Partner]) -> list[RuleSource]:
    sources: list[RuleSource] = []
    for partner in partners:
        adapter = stock_adapter_of(partner)
        stock = [(kind, rule) for kind, table in adapter.tables.items() for rule in table.vendor_rules]
        alike = next((each for each in sources if not each.is_own and each.rules == stock), None)
        if alike:
            sources[sources.index(alike)] = alike._replace(name=adapter.label, slugs=(*alike.slugs, partner.slug))
        elif stock:
            sources.append(RuleSource(str(partner), (partner.slug,), False, stock))
        if own := _own_rules(partner):
            sources.append(RuleSource(str(partner), (partner.slug,), True, own))
    return sources


def _code_uses(sources: Iterable[RuleSource]) -> list[CodeUse]:
    return [
        CodeUse(source, kind, rule, _wording(rule)) for source in sources for kind, rule in source.rules if rule.code
    ]


def _sources_by_code(uses: list[CodeUse], detail_of: Callable[[CodeUse], str]) -> SourcesByCode:
    """For every code, the sources that give it, each with the different details of its uses."""
    found: SourcesByCode = {code: [] for code in ErrorCode}
    for use in uses:
        assert use.rule.code
        sources = found[use.rule.code]
        if not sources or sources[-1][0] is not use.source:
            sources.append((use.source, []))
        if (detail := detail_of(use)) not in sources[-1][1]:
            sources[-1][1].append(detail)
    return found


def _code_conflicts(uses: list[CodeUse]) -> list[CodeConflict]:
    """Within one adapter's stock rules, a wording may well mean one thing of a send and another of a check."""
    alike = defaultdict[str, list[CodeUse]](list)
    for use in uses:
        if use.rule.code is not ErrorCode.UNRECOGNISED and (key := _comparable_wording(use)):
            alike[key].append(use)
    return [
        CodeConflict(its[0].wording, _sources_by_code(its, lambda use: use.kind))
        for _, its in sorted(alike.items())
        if len({use.rule.code for use in its}) > 1 and len({id(use.source) for use in its}) > 1
    ]


def _rule_overrides(partners: Iterable[Partner]) -> Iterator[RuleOverride]:
    """Where an own rule takes replies that a stock rule names, and reads them otherwise."""
    for partner in partners:
        tables = stock_adapter_of(partner).tables
        for kind, own in _own_rules(partner):
            table = tables[kind]
            for stock in table.vendor_rules:
                differs = (own.verdict, own.code) != (stock.verdict, stock.code)
                if differs and stock.code is not ErrorCode.UNRECOGNISED and _is_shadowing(own, stock, table):
                    yield RuleOverride(partner, kind, own, stock, table)


def _is_shadowing(own: Rule, stock: Rule, table: RuleTable) -> bool:
    """Whether one of them is the other with more conditions."""
    if not own.shares_a_status_with(stock):
        return False
    ours, theirs = _conditions(own, table), _conditions(stock, table)
    return ours <= theirs or theirs <= ours


def _conditions(rule: Rule, table: RuleTable) -> set[tuple[str, str]]:
    """A stock field may sit in any of several places, of which an own rule names one."""
    return {
        (path_of(name, table).rpartition("||")[2].strip(), value.casefold())
        for name, value in (*rule.when.items(), *rule.contains.items())
    }


def _own_rules(partner: Partner) -> list[tuple[CallKind, Rule]]:
    return [(CallKind(row.kind), row.definition.compiled()) for row in partner.rules.all()]


def _wording(rule: Rule) -> str:
    """The value that names the cause. A stock rule gives it last."""
    values = [value for value in (*rule.when.values(), *rule.contains.values()) if value]
    if not values:
        return f"HTTP {rule.statuses}" if rule.http else "anything else"
    return max(values, key=lambda value: (_key(value) not in _STATES, len(value))) if rule.label else values[-1]


def _comparable_wording(use: CodeUse) -> str:
    key = _key(use.wording)
    has_words = re.search(rf"[^\W\d_]{{{MIN_WORD_LETTERS}}}", use.wording)
    return key if has_words and (use.rule.when or use.rule.contains) and key not in _STATES else ""


def _key(wording: str) -> str:
    return re.sub(r"[\W_]", "", wording.casefold())
