"""Reading and replacing a partner's stored rules."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

import msgspec
from django.db import transaction

from partners.models import Partner
from partners.own_rules.models import OwnRule
from partners.own_rules.written import Written, by_kind
from partners.readings import CallKind
from partners.rules import Rule

MAX_RULES = 300  # of one partner; each reply is tried against them in turn


def rules_of(slug: str) -> list[Written]:
    return [row.written for row in OwnRule.objects.filter(partner=slug)]


@lru_cache(maxsize=1000)
def compiled_rules(slug: str, changed_at: datetime) -> dict[CallKind, list[Rule]]:
    """Read once for each change of the partner, since intake asks at every request."""
    return by_kind(rules_of(slug))


@transaction.atomic
def store_rules(partner: Partner, rules: Sequence[Written]) -> None:
    """Replaces them all. One that stays keeps its row, so the audit log shows only what changed."""
    spare = list(OwnRule.objects.filter(partner=partner))
    positions = Counter[CallKind]()
    for rule in rules:
        positions[rule.kind] += 1
        if row := next((row for row in spare if row.written == rule), None):
            spare.remove(row)
        row = row or OwnRule(partner=partner, **msgspec.to_builtins(rule))
        row.position = positions[rule.kind]
        row.save()
    OwnRule.objects.filter(id__in=[row.id for row in spare]).delete()
    partner.save(update_fields=["changed_at"])
