"""What importing or withdrawing a statement would do, or did, counted from the policy's answers; and its results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Self
from uuid import UUID

import msgspec
from django.db.models import Count, Q, Sum
from django.http import QueryDict

from payouts.base import clock
from payouts.models import Discrepancy, Statement
from payouts.models.fields import label
from payouts.policy.change import ClearedRow, DiscrepancyRow
from payouts.policy.states import DiscrepancyKind, LineStatus, State, StatusResult
from payouts.reconcile.apply_lines import LineOutcome, OutcomeListener
from payouts.reconcile.discrepancies.filters import select_discrepancies
from payouts.reconcile.fees.summary import public_fees
from payouts.reconcile.reports.results import result_counts

EXAMPLES = 3  # payouts that are named for each effect
FRESH_FOR = timedelta(minutes=15)  # checks go on settling payouts, so an older preview is made again

_FINAL = (State.PAID, State.RETURNED, State.FAILED, State.CANCELLED)
_NOT_IN_DOUBT = (*_FINAL, State.DEAD_LETTER)

_Key = tuple[str, int | None, str, int]  # a discrepancy's payout, transfer, kind and occurrence


class EffectKind(StrEnum):
    """In the order in which they are told."""

    CONTRADICTS = "contradicts"  # payouts in the state `of`
    MOVES = "moves"  # payouts from the state `of` to the state `to`
    CHECKS = "checks"
    OPENS = "opens"  # discrepancies of the kind `of`
    CLEARS = "clears"
    OVERCHARGES = "overcharges"  # payouts, in their fees
    OMITS = "omits"  # paid payouts of its period


class Effect(msgspec.Struct):
    action: EffectKind
    of: str = ""
    to: str = ""
    count: int = 0
    examples: dict[str, str] = {}  # references, by the payout's id

    @property
    def is_alarming(self) -> bool:
        return self.action is EffectKind.CONTRADICTS or (self.action is EffectKind.MOVES and self.of in _FINAL)

    def sentence(self, *, is_done: bool = False) -> str:
        present, past, rest = self._words()
        return f"{past if is_done else present} {rest}."

    def done(self) -> str:
        return self.sentence(is_done=True)

    def _words(self) -> tuple[str, str, str]:
        count, is_one = f"{self.count:,}", self.count == 1
        payouts, of = "payout" if is_one else "payouts", label(self.of).lower()
        discrepancies = f"{count} {'discrepancy' if is_one else 'discrepancies'}: {of}"
        those = f"{count} {of}{'s' * (not is_one)}" if self.of == State.DEAD_LETTER else f"{count} {of} {payouts}"
        match self.action:
            case EffectKind.MOVES if self.to in _FINAL and self.of not in _NOT_IN_DOUBT:
                return "Settles", "Settled", f"{those} as {self.to}"
            case EffectKind.MOVES:
                return "Changes", "Changed", f"{those} to {label(self.to).lower()}"
            case EffectKind.CONTRADICTS:
                return "Contradicts", "Contradicted", those
            case EffectKind.CHECKS:
                return "Calls for", "Called for", f"a check of {count} {payouts} with the partner"
            case EffectKind.OPENS:
                return "Opens", "Opened", discrepancies
            case EffectKind.CLEARS:
                return "Clears", "Cleared", discrepancies
            case EffectKind.OVERCHARGES:
                return "Shows", "Showed", f"a fee above the tariff on {count} {payouts}"
            case EffectKind.OMITS:
                return "Leaves out", "Left out", f"{count} paid {payouts} of its days, which may be reported missing"


class Effects(msgspec.Struct):
    at: datetime
    listed: list[Effect] = []

    @classmethod
    def load(cls, stored: dict[str, Any] | None) -> Self:
        return msgspec.convert(stored, cls) if stored else cls(clock.now())

    def stored(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])

    @property
    def is_fresh(self) -> bool:
        return clock.now() < self.at + FRESH_FOR

    def public(self) -> list[dict[str, Any]]:
        return [
            {"action": each.action, "of": each.of or None, "to": each.to or None, "count": each.count}
            for each in self.listed
        ]

    def add(self, action: EffectKind, of: str = "", to: str = "", count: int = 1) -> Effect:
        effect = next((each for each in self.listed if (each.action, each.of, each.to) == (action, of, to)), None)
        if not effect:
            effect = Effect(action, of, to)
            if count:
                self.listed.append(effect)
                self.listed.sort(key=lambda each: (list(EffectKind).index(each.action), each.of, each.to))
        effect.count += count
        return effect

    def add_outcomes(self, outcomes: Sequence[LineOutcome], *, is_withdrawal: bool = False) -> None:
        """Before the changes are written, or after."""
        clearable = _clearable(outcomes)
        for each in outcomes:
            payout = each.change.payout
            for what in _effects_on(each, clearable, is_withdrawal=is_withdrawal):
                if len(examples := self.add(*what).examples) < EXAMPLES:
                    examples[payout.id] = payout.reference


def preview_of(statement: Statement) -> Effects | None:
    return Effects.load(statement.preview) if statement.preview and not statement.is_preview_due else None


def recorded_effects(statement: Statement) -> Effects | None:
    """Its withdrawal, once that has begun, or else its import. Version 0.1.0 kept neither."""
    stored = statement.summary.get("effects")
    return Effects.load(stored) if stored else None


def effects_recorder(statement: Statement) -> OutcomeListener:
    def record(outcomes: list[LineOutcome]) -> None:
        effects = Effects.load(statement.summary.get("effects"))
        effects.add_outcomes(outcomes, is_withdrawal=not statement.counts)
        statement.summary["effects"] = effects.stored()
        statement.save(update_fields=["summary"])

    return record


def counts_by_status(statement: Statement) -> Counter[str]:
    return Counter(dict(statement.sums.values_list("status").annotate(Sum("count")) if statement.counts else ()))


def public_result(statement: Statement) -> dict[str, Any]:
    """As the command and the API give it."""
    counts, summary = counts_by_status(statement), statement.summary if statement.counts else {}
    results = result_counts([statement]).get(statement.pk, Counter())
    return {
        "is_report": statement.is_report,
        "statuses": dict(+results),
        "lines": statement.summary.get("lines", 0),
        "matched": counts[LineStatus.MATCHED] + summary.get("repeated_matches", 0) + results[StatusResult.AGREES],
        "discrepancies": open_discrepancies(statement),
        "fees": public_fees(statement),
        "waiting": counts[LineStatus.WAITING] + counts[LineStatus.NEW],
        "recorded": counts[LineStatus.RECORDED] + counts[LineStatus.ITEMISED],
        "repeated": summary.get("repeated", 0),
        "effects": done.public() if (done := recorded_effects(statement)) else [],
        "id": statement.pk,
        "partner": statement.partner_id,
        "name": statement.name,
        "format": statement.format,
        "state": statement.state,
        "percent": statement.percent if statement.is_busy else 100,
        "problem": statement.problem or None,
        "remarks": statement.remarks,
    }


def public_total(statements: Sequence[Statement]) -> dict[str, Any]:
    """Of those that came in one archive. A discrepancy that two of them share counts once."""
    results = [public_result(each) for each in statements]
    counts = ("lines", "matched", "waiting", "recorded", "repeated")
    about = (select_discrepancies(QueryDict(f"statement={each.pk}")).rows for each in statements)
    kinds = Counter(kind for _, kind in {row for rows in about for row in rows.values_list("pk", "kind")})
    total = {name: sum(each[name] for each in results) for name in counts}
    fees = [share for each in results for share in each["fees"]]
    return total | {"discrepancies": dict(kinds), "fees": fees, "statements": results}


def _clearable(outcomes: Sequence[LineOutcome]) -> set[_Key]:
    """The policy also clears discrepancies that were never opened, or that people have closed."""
    rows = [row for each in outcomes for row in each.change.rows if isinstance(row, ClearedRow)]
    if not rows:
        return set()
    is_open = Q(closed_at=None) | Q(outcome="cleared", closed_at__in={row.at for row in rows})
    found = Discrepancy.objects.filter(is_open, payout__in={UUID(row.payout_id) for row in rows})
    return {
        (str(payout), number, kind, occurrence)
        for payout, number, kind, occurrence in found.values_list("payout", "transfer_number", "kind", "occurrence")
    }


def _effects_on(
    outcome: LineOutcome, clearable: set[_Key], *, is_withdrawal: bool
) -> Iterator[tuple[EffectKind, str, str]]:
    change = outcome.change
    before, after = change.before, change.payout
    opened = [row for row in change.rows if isinstance(row, DiscrepancyRow)]
    is_disputed = opened or any(update.status is LineStatus.DIFFERS for update in outcome.updates)
    if is_disputed and before.state in _NOT_IN_DOUBT and not is_withdrawal:
        yield EffectKind.CONTRADICTS, before.state, ""
    if after.state is not before.state:
        yield EffectKind.MOVES, before.state, after.state
    prompted = {each.number: each.evidence.prompted_at for each in before.transfers}
    checkable = [each for each in after.transfers if change.settings(each).can_check]
    if any(each.evidence.prompted_at not in (None, prompted.get(each.number)) for each in checkable):
        yield EffectKind.CHECKS, "", ""
    yield from ((EffectKind.OPENS, row.kind, "") for row in opened)
    for row in change.rows:
        if isinstance(row, ClearedRow) and (row.payout_id, row.transfer_number, row.kind, row.occurrence) in clearable:
            yield EffectKind.CLEARS, row.kind, ""


def open_discrepancies(statement: Statement) -> dict[str, int]:
    """By kind: those about its lines or their payouts, and the payouts that it should have had."""
    about = select_discrepancies(QueryDict(f"statement={statement.pk}")).rows
    counts = dict(about.order_by().values_list("kind").annotate(Count("pk")))
    return {kind.value: counts[kind] for kind in DiscrepancyKind if kind in counts}
