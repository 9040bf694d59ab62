"""Unrecognised replies, in groups of those that are alike, and what a change of a partner's rules would do.

A preview tries the change on some past replies and waiting payouts, and writes nothing.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from partners.errors import ErrorCode
from partners.models import Partner, rules_of
from partners.own_rules import is_own_rule, with_own_rules
from partners.profiles import Profile, stock_adapter_of
from partners.readings import Verdict
from partners.reply_fields import FieldRole, ReplyField, fields_of
from partners.rules import Response
from partners.xml_trees import indented
from payouts import store
from payouts.base import clock
from payouts.models import Call
from payouts.partner_admin import rereading
from payouts.partner_admin.rereading import CALL_COLUMNS, is_readable, select_calls
from payouts.partner_admin.rule_edits import RuleEdit
from payouts.policy import decide
from payouts.policy.change import CallRow
from payouts.policy.context import PolicyContext
from payouts.policy.states import NOT_OVER, Reason, State, TransferOutcome
from payouts.policy.transfer_status import later
from payouts.store import db
from payouts.store.registry import load_registry

MAX_GROUPS = 100
MAX_KEY_FIELDS = 5
# However many calls there are, only so many are looked at.
GROUPS_PER_PARTNER = 500
REPLIES_COUNTED = 20_000  # each group has an equal share, for its newest payouts
WAITING_NAMED = 50

# What a preview is tried on.
LATEST_PAYOUTS = 200
UNPAID_PAYOUTS = 40  # the latest in each state that is rare among the latest of all
UNPAID_OF_ANY_PARTNER = 2000  # among which those are looked for
PAYOUTS_PER_GROUP = 40
GROUPS_TRIED = 5
CALLS_PER_PAYOUT = 3
WAITING_PER_STEP = 10
CALLS_OF_WAITING = 1000  # a payout that has waited long may have hundreds
EXAMPLES = 3

_NOT_OVER = ", ".join(repr(state.value) for state in NOT_OVER)
_GROUPS = f"""
    WITH RECURSIVE walk AS (
        SELECT slug, 1 AS place, (SELECT min(reply_group) FROM payouts_call WHERE partner = slug) AS key
        FROM partners_partner WHERE slug = coalesce($1, slug)
        UNION ALL
        SELECT slug, place + 1, (SELECT min(reply_group) FROM payouts_call WHERE partner = slug AND reply_group > key)
        FROM walk WHERE key IS NOT NULL AND place < {GROUPS_PER_PARTNER}),
    found AS (
        SELECT slug, key, greatest($2 / count(*) OVER (), 2) AS share FROM walk WHERE key IS NOT NULL)
    SELECT slug, key, replies, replies = share, waiting, coalesce(ids[:{WAITING_NAMED}], '{{}}'), last_at,
        latest, count(*) OVER ()
    FROM found, LATERAL (
        SELECT sum(replies)::int AS replies, count(p.id) AS waiting, max(last_at) AS last_at,
            (array_agg(payout_id ORDER BY last_at DESC))[1] AS latest,
            array_agg(p.id::text ORDER BY p.id DESC) FILTER (WHERE p.id IS NOT NULL) AS ids
        FROM (
            SELECT payout_id, count(*) AS replies, max(began_at) AS last_at FROM (
                SELECT payout_id, began_at FROM payouts_call WHERE partner = slug AND reply_group = key
                ORDER BY payout_id DESC LIMIT share) AS newest
            GROUP BY 1) AS c
        LEFT JOIN LATERAL (
            SELECT id FROM payouts_payout WHERE id = c.payout_id AND state IN ({_NOT_OVER}) LIMIT 1) AS p ON true
    ) AS counted
    ORDER BY waiting DESC, last_at DESC LIMIT {MAX_GROUPS}"""
_SAMPLES = f"""
    SELECT {CALL_COLUMNS}, t.reference
    FROM unnest($1::text[], $2::bigint[], $3::uuid[]) AS g(slug, key, latest), LATERAL (
        (SELECT * FROM payouts_call WHERE payout_id = latest AND reply_group = key ORDER BY began_at DESC LIMIT 1)
        UNION ALL
        (SELECT * FROM payouts_call WHERE partner = slug AND reply_group = key ORDER BY payout_id LIMIT 1)) AS c
    JOIN payouts_transfer AS t ON (t.payout_id, t.number) = (c.payout_id, c.transfer_number)
    ORDER BY c.began_at DESC"""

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


class ReplySample(NamedTuple):
    call: Call
    reference: str

    @property
    def key_fields(self) -> list[ReplyField]:
        fields = [each for each in fields_of(self.call.body) if each.value and each.role is not FieldRole.PARTICULAR]
        return sorted(fields, key=lambda each: each.role is not FieldRole.CODE)[:MAX_KEY_FIELDS]

    @property
    def shown_body(self) -> str:
        return indented(self.call.body)

    @property
    def is_cut_short(self) -> bool:
        return not is_readable(self.call)

    def is_recognised(self, profile: Profile) -> bool:
        return _meaning(profile, *self).code is not ErrorCode.UNRECOGNISED


class ReplyGroup(NamedTuple):
    partner: str
    key: int
    replies: int
    has_more: bool  # than were counted
    waiting: int  # payouts that are not over
    newest_waiting: list[str]  # their ids
    last_at: datetime
    latest: UUID  # the payout that had it then
    samples: list[ReplySample]  # that reply, and one of its oldest payout


class ReplyGroups(NamedTuple):
    groups: list[ReplyGroup]
    left_out: int


class StoredCall(NamedTuple):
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


class PayoutEffect(NamedTuple):
    was: State
    becomes: State
    code: ErrorCode | None
    is_superseded: bool  # by a later reply


@dataclass
class CallCount:
    count: int = 0
    examples: dict[object, str] = field(default_factory=dict)  # payouts' references, by id

    def add(self, past: StoredCall) -> None:
        self.count += 1
        if len(self.examples) < EXAMPLES:
            self.examples[past.call.payout_id] = past.payout_reference


@dataclass
class RulePreview:
    why_two_people: str
    tried: int = 0
    shifts: dict[tuple[Meaning, Meaning], CallCount] = field(default_factory=dict)
    contradictions: dict[tuple[Verdict, str], CallCount] = field(default_factory=dict)
    unrecognised: int = 0  # replies in the groups that it covers, at least
    waiting: int = 0  # payouts, at least
    effects: dict[PayoutEffect, int] = field(default_factory=dict)
    misses_sample: bool = False

    @property
    def waiting_tried(self) -> int:
        return sum(self.effects.values())


def reply_groups(partner: str | None) -> ReplyGroups:
    """Those with the most payouts waiting come first, and then the latest."""
    rows = db.execute(_GROUPS, [partner, REPLIES_COUNTED])
    groups = {row[1]: ReplyGroup._make([*row[:-1], []]) for row in rows}
    columns = [[getattr(each, name) for each in groups.values()] for name in ("partner", "key", "latest")]
    for call, (reference,) in select_calls(_SAMPLES, columns):
        groups[call.reply_group].samples.append(ReplySample(call, reference))
    return ReplyGroups(list(groups.values()), rows[0][-1] - len(rows) if rows else 0)


def still_unrecognised(
    groups: list[ReplyGroup], profiles: Mapping[str, Profile]
) -> list[tuple[ReplyGroup, ReplySample]]:
    """Each with a sample that today's rules do not recognise either."""
    found = []
    for group in groups:
        unread = (each for each in group.samples if not each.is_recognised(profiles[group.partner]))
        if sample := next(unread, None):
            found.append((group, sample))
    return found


def preview_rule_edit(partner: Partner, edit: RuleEdit, sample: ReplySample | None = None) -> RulePreview:
    """Raises `NotAllowedError` where the edit does not fit the rules."""
    rules, stock, (profiles, context) = rules_of(partner.slug), stock_adapter_of(partner), load_registry()
    old = profiles[partner.slug]
    new = replace(old, adapter=with_own_rules(stock, edit.applied_to(rules)))

    def is_changed(sample: ReplySample) -> bool:
        return sample.call.kind == edit.kind and _meaning(old, *sample) != _meaning(new, *sample)

    covered = [each for each in reply_groups(partner.slug).groups if any(map(is_changed, each.samples))]
    found = RulePreview(edit.why_two_people(rules, stock), misses_sample=bool(sample and not is_changed(sample)))
    found.unrecognised = sum(each.replies for each in covered)
    _try_past_calls(found, edit, old, new, [each.key for each in covered[:GROUPS_TRIED]])
    ids = sorted({id_ for each in covered for id_ in each.newest_waiting}, reverse=True)
    found.waiting = max([len(ids), *(each.waiting for each in covered)])
    found.effects = _payout_effects(ids[:WAITING_NAMED], new, context)
    return found


def _try_past_calls(found: RulePreview, edit: RuleEdit, old: Profile, new: Profile, keys: list[int]) -> None:
    touched = new.adapter.tables[edit.kind].with_only([each.compiled() for each in edit.touched])
    for call, more in select_calls(_PAST_CALLS, [old.slug, edit.kind.value, keys]):
        if not is_readable(call):
            continue
        found.tried += 1
        if not is_own_rule(touched.read(Response(call.status or 0, call.body)).rule):
            continue
        past = StoredCall(call, *more)
        was, becomes = (_meaning(profile, call, past.reference) for profile in (old, new))
        if was != becomes:
            found.shifts.setdefault((was, becomes), CallCount()).add(past)
            if known := _contradicting_outcome(past, becomes.verdict):
                found.contradictions.setdefault((becomes.verdict, known), CallCount()).add(past)


def _contradicting_outcome(past: StoredCall, verdict: Verdict) -> str:
    """What became of the call's transfer, where the verdict does not fit that."""
    if verdict is Verdict.PAID:
        return "was never paid" if past.outcome == TransferOutcome.UNPAID else ""
    is_last_word = past.sends <= 1 if verdict is Verdict.REFUSED else not later(past.last_sent_at, past.call.began_at)
    says_unpaid = verdict in (Verdict.FAILED, Verdict.RETURNED, Verdict.REFUSED, Verdict.NOT_FOUND)
    return "was paid" if says_unpaid and is_last_word and past.outcome == TransferOutcome.PAID else ""


def _payout_effects(ids: list[str], profile: Profile, context: PolicyContext) -> dict[PayoutEffect, int]:
    """The policy decides as it will when the rule is in force, and nothing is written."""
    effects, now = Counter[PayoutEffect](), clock.now()
    for row, calls in _load_within_call_limit(profile.slug, ids):
        if (payout := store.snapshot_of(row)).reason is Reason.PARKED:
            continue
        fact = rereading.rereads_of(payout, calls, profile, now)
        change = decide(payout, [fact], context, now)
        is_superseded = bool(fact.replies) and not any(isinstance(each, CallRow) for each in change.rows)
        effects[PayoutEffect(payout.state, change.payout.state, change.payout.error_code, is_superseded)] += 1
    return dict(effects.most_common())


def _load_within_call_limit(partner: str, ids: list[str]) -> list[tuple[store.PayoutJson, list[Call]]]:
    loaded: list[tuple[store.PayoutJson, list[Call]]] = []
    for start in range(0, len(ids), WAITING_PER_STEP):
        if sum(len(calls) for _, calls in loaded) < CALLS_OF_WAITING:
            loaded += rereading.load_with_calls(partner, ids[start : start + WAITING_PER_STEP])
    return loaded


def _meaning(profile: Profile, call: Call, reference: str) -> Meaning:
    reading = rereading.reread_call(profile, call, reference)
    return Meaning(reading.verdict, reading.code)
