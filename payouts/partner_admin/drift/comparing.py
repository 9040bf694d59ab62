"""What each partner maps to each error code, and where they disagree."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from partners.errors import ErrorCode
from partners.models import Partner
from partners.own_rules.written import Written, path_of
from partners.profiles import stock_adapter_of
from partners.readings import CallKind
from partners.rules import Rule, RuleTable
from payouts.ui.access import needs

MIN_WORD_LETTERS = 3  # a shorter code, such as 51 or E12, means different things at different vendors
# These say how a transfer stands, and not why.
_STATES = {"failed", "failure", "error", "rejected", "false", "true", "found"}


class Source(NamedTuple):
    """An adapter's stock rules, which the partners in `slugs` share, or one partner's own."""

    name: str
    slugs: tuple[str, ...]
    is_own: bool
    rules: list[tuple[CallKind, Rule]]


class Use(NamedTuple):
    source: Source
    kind: CallKind
    rule: Rule
    wording: str  # the vendor's, or else the HTTP status


class Clash(NamedTuple):
    wording: str
    by_code: dict[ErrorCode, list[tuple[Source, str]]]  # each source with the kinds of call


class Override(NamedTuple):
    partner: Partner
    kind: CallKind
    own: Rule
    stock: Rule
    table: RuleTable


def sources_of(partners: Iterable[Partner]) -> list[Source]:
    sources: list[Source] = []
    for partner in partners:
        adapter = stock_adapter_of(partner)
        stock = [(kind, rule) for kind, table in adapter.tables.items() for rule in table.vendor_rules]
        alike = next((each for each in sources if not each.is_own and each.rules == stock), None)
        if alike:
            sources[sources.index(alike)] = alike._replace(name=adapter.label, slugs=(*alike.slugs, partner.slug))
        elif stock:
            sources.append(Source(str(partner), (partner.slug,), False, stock))
        if own := _own(partner):
            sources.append(Source(str(partner), (partner.slug,), True, [(each.kind, each.compiled()) for each in own]))
    return sources


def uses_of(sources: Iterable[Source]) -> list[Use]:
    return [Use(source, kind, rule, _wording(rule)) for source in sources for kind, rule in source.rules if rule.code]


def by_code(uses: list[Use]) -> dict[ErrorCode, list[tuple[Source, list[str]]]]:
    found = {code: list[tuple[Source, list[str]]]() for code in ErrorCode}
    for use in uses:
        assert use.rule.code
        its = found[use.rule.code]
        if not its or its[-1][0] is not use.source:
            its.append((use.source, []))
        if use.wording not in its[-1][1]:
            its[-1][1].append(use.wording)
    return found


def clashes(uses: list[Use]) -> list[Clash]:
    """Within one adapter's stock rules, a wording may well mean one thing of a send and another of a check."""
    alike = defaultdict[str, list[Use]](list)
    for use in uses:
        if use.rule.code is not ErrorCode.UNRECOGNISED and (key := _plain(use)):
            alike[key].append(use)
    return [
        Clash(its[0].wording, _sides(its))
        for _, its in sorted(alike.items())
        if len({use.rule.code for use in its}) > 1 and len({id(use.source) for use in its}) > 1
    ]


def overrides(partners: Iterable[Partner]) -> Iterator[Override]:
    """Where an own rule takes replies that a stock rule names, and reads them otherwise."""
    for partner in partners:
        tables = stock_adapter_of(partner).tables
        for written in _own(partner):
            own, table = written.compiled(), tables[written.kind]
            for stock in table.vendor_rules:
                differs = (own.verdict, own.code) != (stock.verdict, stock.code)
                if differs and stock.code is not ErrorCode.UNRECOGNISED and _takes_from(own, stock, table):
                    yield Override(partner, written.kind, own, stock, table)


def _takes_from(own: Rule, stock: Rule, table: RuleTable) -> bool:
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


def _own(partner: Partner) -> list[Written]:
    return [row.written for row in partner.rules.all()]


def _wording(rule: Rule) -> str:
    """The value that names the cause. A stock rule gives it last."""
    values = [value for value in (*rule.when.values(), *rule.contains.values()) if value]
    if not values:
        return f"HTTP {rule.statuses}" if rule.http else "anything else"
    return max(values, key=lambda value: (_key(value) not in _STATES, len(value))) if rule.label else values[-1]


def _plain(use: Use) -> str:
    key = _key(use.wording)
    has_words = re.search(rf"[^\W\d_]{{{MIN_WORD_LETTERS}}}", use.wording)
    return key if has_words and (use.rule.when or use.rule.contains) and key not in _STATES else ""


def _key(wording: str) -> str:
    return re.sub(r"[\W_]", "", wording.casefold())


def _sides(uses: list[Use]) -> dict[ErrorCode, list[tuple[Source, str]]]:
    sides = defaultdict[ErrorCode, list[tuple[Source, str]]](list)
    for code, source in product(ErrorCode, {id(use.source): use.source for use in uses}.values()):
        if kinds := dict.fromkeys(use.kind for use in uses if use.source is source and use.rule.code is code):
            sides[code].append((source, ", ".join(kinds)))
    return dict(sides)


@needs("view_account")
def drift(request: HttpRequest) -> HttpResponse:
    partners = list(Partner.objects.prefetch_related("rules"))
    uses = uses_of(sources_of(partners))
    context = {
        "codes": by_code(uses),
        "clashes": clashes(uses),
        "overrides": list(overrides(partners)),
    }
    return render(request, "partner_admin/drift.html", context)
