"""What a change of a partner's rules would do, tried on some of its past replies and waiting payouts."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from partners.errors import ErrorCode
from partners.models import Partner
from partners.own_rules.stored import rules_of
from partners.own_rules.written import is_own, with_written
from partners.profiles import Profile, stock_adapter_of
from partners.readings import Reading, Verdict
from partners.rules import Response, RuleTable
from payouts import store
from payouts.base import clock
from payouts.models import Call
from payouts.partner_admin.rules import groups
from payouts.partner_admin.rules.edits import Edit
from payouts.partner_admin.rules.rereading import CALL_COLUMNS, is_readable, read, rereads_of, select_calls, with_calls
from payouts.policy import decide
from payouts.policy.change import CallRow
from payouts.policy.context import PolicyContext
from payouts.policy.states import Outcome, Reason, State
from payouts.policy.transfer_status import later
from payouts.store.registry import load_registry

LATEST_PAYOUTS = 200
UNPAID_PAYOUTS = 40  # the latest in each state that is rare among the latest of all
UNPAID_OF_ANY_PARTNER = 2000  # among which those are looked for
PAYOUTS_PER_GROUP = 40
GROUPS = 5
CALLS_PER_PAYOUT = 3
WAITING_PER_STEP = 10
CALLS_OF_WAITING = 1000  # a payout that has waited long may have hundreds
EXAMPLES = 3

_OF_GROUP = f"""
    SELECT payout_id FROM payouts_call WHERE partner = $1 AND reply_group = g
    ORDER BY payout_id {{}} LIMIT {PAYOUTS_PER_GROUP}"""
_PAST_CALLS = f"""
    SELECT {CALL_COLUMNS}, t.reference, p.reference, t.milestones ->> 'outcome',
        coalesce(jsonb_array_length(t.evidence -> 'sends'), 0), (t.evidence #>> '{{sends,-1,began_at}}')::timestamptz
    FROM (
        (SELECT id FROM payouts_payout WHERE partner = $1 ORDER BY id DESC LIMIT {LATEST_PAYOUTS})
        UNION SELECT id FROM unnest(ARRAY['failed', 'returned', 'dead_letter']) AS s, LATERAL (
            SELECT id FROM (
                SELECT id, partner FROM payouts_payout WHERE state = s AND state <> 'paid'
                ORDER BY id DESC LIMIT {UNPAID_OF_ANY_PARTNER}) AS latest
            WHERE partner = $1 LIMIT {UNPAID_PAYOUTS}) AS unpaid
        UNION SELECT payout_id FROM unnest($3::bigint[]) AS g,
            LATERAL (({_OF_GROUP.format("DESC")}) UNION ({_OF_GROUP.format("ASC")})) AS alike
    ) AS chosen JOIN payouts_payout AS p USING (id), LATERAL (
        SELECT * FROM payouts_call
        WHERE payout_id = p.id AND partner = $1 AND kind = $2 AND rereads IS NULL
        ORDER BY reply_group = ANY($3::bigint[]) IS TRUE DESC, began_at DESC LIMIT {CALLS_PER_PAYOUT}) AS c
    JOIN payouts_transfer AS t ON (t.payout_id, t.number) = (c.payout_id, c.transfer_number)
    ORDER BY c.began_at DESC"""


class Past(NamedTuple):
    """A call, and what became of its transfer."""

    call: Call
    reference: str
    payout_reference: str
    outcome: str | None
    sends: int
    last_sent_at: datetime | None


class Meaning(NamedTuple):
    verdict: Verdict
    code: ErrorCode | None


class Fate(NamedTuple):
    was: State
    becomes: State
    code: ErrorCode | None
    is_outweighed: bool  # by a later reply


@dataclass
class Tally:
    count: int = 0
    examples: dict[object, str] = field(default_factory=dict)  # payouts' references, by id

    def add(self, past: Past) -> None:
        self.count += 1
        if len(self.examples) < EXAMPLES:
            self.examples[past.call.payout_id] = past.payout_reference


@dataclass
class Preview:
    why_two_people: str
    tried: int = 0
    shifts: dict[tuple[Meaning, Meaning], Tally] = field(default_factory=dict)
    contradictions: dict[tuple[Verdict, str], Tally] = field(default_factory=dict)
    unrecognised: int = 0  # replies in the groups that it covers, at least
    waiting: int = 0  # payouts, at least
    fates: dict[Fate, int] = field(default_factory=dict)
    misses_sample: bool = False

    @property
    def waiting_tried(self) -> int:
        return sum(self.fates.values())


def preview(partner: Partner, edit: Edit, sample: groups.Sample | None = None) -> Preview:
    """Raises `NotAllowedError` where the edit does not fit the rules."""
    rules, stock, (profiles, context) = rules_of(partner.slug), stock_adapter_of(partner), load_registry()
    old = profiles[partner.slug]
    new = replace(old, adapter=with_written(stock, edit.made_to(rules)))

    def is_changed(sample: groups.Sample) -> bool:
        return sample.call.kind == edit.kind and _meaning(read(old, *sample)) != _meaning(read(new, *sample))

    covered = [each for each in groups.groups_of(partner.slug).groups if any(map(is_changed, each.samples))]
    found = Preview(edit.why_two_people(rules, stock), misses_sample=bool(sample and not is_changed(sample)))
    found.unrecognised = sum(each.replies for each in covered)
    _try_past_calls(found, edit, old, new, [each.key for each in covered[:GROUPS]])
    ids = sorted({id_ for each in covered for id_ in each.newest_waiting}, reverse=True)
    found.waiting = max([len(ids), *(each.waiting for each in covered)])
    found.fates = _fates(ids[: groups.WAITING_NAMED], new, context)
    return found


def _try_past_calls(found: Preview, edit: Edit, old: Profile, new: Profile, keys: list[int]) -> None:
    touched = RuleTable(edit.kind, {}, [each.compiled() for each in edit.touched])
    for call, more in select_calls(_PAST_CALLS, [old.slug, edit.kind.value, keys]):
        if not is_readable(call):
            continue
        found.tried += 1
        if not is_own(touched.read(Response(call.status or 0, call.body)).rule):
            continue
        past = Past(call, *more)
        was, becomes = (_meaning(read(profile, call, past.reference)) for profile in (old, new))
        if was != becomes:
            found.shifts.setdefault((was, becomes), Tally()).add(past)
            if known := _known_otherwise(past, becomes.verdict):
                found.contradictions.setdefault((becomes.verdict, known), Tally()).add(past)


def _known_otherwise(past: Past, verdict: Verdict) -> str:
    """What became of the call's transfer, where the verdict does not fit that."""
    if verdict is Verdict.PAID:
        return "was never paid" if past.outcome == Outcome.UNPAID else ""
    is_last_word = past.sends <= 1 if verdict is Verdict.REFUSED else not later(past.last_sent_at, past.call.began_at)
    says_unpaid = verdict in (Verdict.FAILED, Verdict.RETURNED, Verdict.REFUSED, Verdict.NOT_FOUND)
    return "was paid" if says_unpaid and is_last_word and past.outcome == Outcome.PAID else ""


def _fates(ids: list[str], profile: Profile, context: PolicyContext) -> dict[Fate, int]:
    """The policy decides as it will when the rule is in force, and nothing is written."""
    fates, now = Counter[Fate](), clock.now()
    for row, calls in _as_many_as_are_quick(profile.slug, ids):
        if (payout := store.snapshot_of(row)).reason is Reason.PARKED:
            continue
        fact = rereads_of(payout, calls, profile, now)
        change = decide(payout, [fact], context, now)
        is_outweighed = bool(fact.replies) and not any(isinstance(each, CallRow) for each in change.rows)
        fates[Fate(payout.state, change.payout.state, change.payout.error_code, is_outweighed)] += 1
    return dict(fates.most_common())


def _as_many_as_are_quick(partner: str, ids: list[str]) -> list[tuple[store.Row, list[Call]]]:
    loaded: list[tuple[store.Row, list[Call]]] = []
    for start in range(0, len(ids), WAITING_PER_STEP):
        if sum(len(calls) for _, calls in loaded) < CALLS_OF_WAITING:
            loaded += with_calls(partner, ids[start : start + WAITING_PER_STEP])
    return loaded


def _meaning(reading: Reading) -> Meaning:
    return Meaning(reading.verdict, reading.code)
