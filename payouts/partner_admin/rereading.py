"""After a partner's own rules change, however that came about, settles or takes back what rested on them.

Stored replies are read again, and the policy is asked what follows: those that no rule knew, and those that a rule
which is now gone had read as deciding.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection
from django.db.models import Q, QuerySet
from msgspec.structs import replace

from partners.errors import ErrorCode
from partners.models import rules_of
from partners.own_rules import DECIDING_VERDICTS, OWN_RULE_LABEL, is_own_rule
from partners.profiles import MAX_STORED_REPLY_CHARACTERS, Profile
from partners.readings import SENDERS_OWN, CallKind, Reading, Verdict
from partners.rules import Response
from payouts import store
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.jobs.queues import wake_dispatchers
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import take_turn
from payouts.models import Call, Decision, Rereading
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.policy.facts import Reply, Rereads
from payouts.policy.snapshot import NO_TRANSFER, Payout
from payouts.policy.states import DecisionKind, DecisionState
from payouts.reconcile.apply_lines import unapplied_line_facts
from payouts.store import db
from payouts.store.registry import load_registry

log = logging.getLogger(__name__)

PAYOUTS_PER_PAGE = 2000
BATCH = 100

CALL_COLUMNS = ", ".join(f"c.{field.column}" for field in Call._meta.concrete_fields)

_RULES = """
    SELECT p.slug, ARRAY(SELECT id FROM partners_ownrule WHERE partner_id = p.slug ORDER BY position, id)
    FROM partners_partner AS p"""
# Newest first, each with whether to read it. A paid one can learn nothing from replies that came before its payment,
# unless it has a reply that was read by a rule which is no longer among those in $3.
_NEXT_PAYOUTS = f"""
    SELECT id::text, lost_rule OR (SELECT state FROM payouts_payout WHERE id = page.id) <> 'paid' OR (
        SELECT bool_or(c.began_at > coalesce((t.evidence ->> 'paid_at')::timestamptz, '-infinity'))
        FROM payouts_transfer AS t JOIN payouts_call AS c ON (c.payout_id, c.transfer_number) = (t.payout_id, t.number)
        WHERE t.payout_id = page.id AND c.reply_group IS NOT NULL)
    FROM (
        SELECT id, bool_or(lost_rule) AS lost_rule FROM (
            (SELECT DISTINCT payout_id AS id, false AS lost_rule FROM payouts_call
                WHERE partner = $1 AND reply_group IS NOT NULL AND payout_id < $2
                ORDER BY 1 DESC LIMIT {PAYOUTS_PER_PAGE})
            UNION ALL (SELECT DISTINCT payout_id, true FROM payouts_call
                WHERE partner = $1 AND rule LIKE '{OWN_RULE_LABEL}:%' AND payout_id < $2
                    AND verdict = ANY($4::text[]) AND kind || ' ' || verdict || ' ' || rule <> ALL($3::text[])
                ORDER BY 1 DESC LIMIT {PAYOUTS_PER_PAGE})) AS either
        GROUP BY 1 ORDER BY 1 DESC LIMIT {PAYOUTS_PER_PAGE}) AS page
    ORDER BY page.id DESC"""
_MAX_UUID = UUID(int=2**128 - 1)
_VERDICT_OF_DECISION = {DecisionKind.PAID: Verdict.PAID, DecisionKind.NOT_PAID: Verdict.RETURNED}


class DecidingEvidence(NamedTuple):
    """All that has decided anything about one payout at one partner."""

    calls: list[Call]
    by_people: set[Verdict]


def reread() -> None:
    """The job. Partners take a batch each in rotation."""
    _schedule_changed_partners()
    if not (due := list(Rereading.objects.filter(due_at__lte=clock.now()))):
        return
    profiles, context = load_registry()
    passes = {each.partner_id: _reread_batches(each, profiles[each.partner_id], context) for each in due}

    def step_each() -> bool:
        for slug, batches in list(passes.items()):
            if not _try_next_batch(slug, batches):
                del passes[slug]
        return bool(passes)

    take_turn(Job.REREAD, step_each)
    wake_dispatchers()


def select_calls(sql: str, parameters: Sequence[object]) -> list[tuple[Call, tuple[Any, ...]]]:
    """Each with what is selected after `CALL_COLUMNS`. Django's `raw` does not take a composite key."""
    names = [field.attname for field in Call._meta.concrete_fields]
    width = len(names)
    return [(Call.from_db(connection.alias, names, row[:width]), row[width:]) for row in db.execute(sql, parameters)]


def is_readable(call: Call) -> bool:
    """Whether we have the partner's whole reply, and it was ours to read."""
    is_whole = len(call.body) < MAX_STORED_REPLY_CHARACTERS and not call.purged
    return call.status is not None and call.verdict != Verdict.NEVER_SENT and call.rule != SENDERS_OWN and is_whole


def reread_call(profile: Profile, call: Call, reference: str) -> Reading:
    return profile.read(CallKind(call.kind), Response(call.status or 0, call.body), reference)


def load_with_calls(partner: str, payout_ids: Sequence[str]) -> list[tuple[store.PayoutJson, list[Call]]]:
    """The payouts are loaded first: a call that is stored after that changes the version, so no write misses one."""
    rows, calls = store.select("WHERE id = ANY($1::uuid[]) ORDER BY p.id", [payout_ids]), defaultdict(list)
    for call in _calls_of(partner, payout_ids, Q(code=ErrorCode.UNRECOGNISED)):
        calls[str(call.payout_id)].append(call)
    return [(row, calls[row[0]]) for row in rows]


def rereads_of(payout: Payout, calls: Sequence[Call], profile: Profile, since: datetime) -> Rereads:
    """`calls` are its unrecognised ones at this partner and their new readings, oldest first."""
    superseded = {call.rereads for call in calls}
    alike, unread_at = defaultdict[object, list[tuple[Call, Reading]]](list), {}
    for call in calls:
        if call.code != ErrorCode.UNRECOGNISED:
            continue
        reference = payout.transfer(call.transfer_number).reference
        reading = reread_call(profile, call, reference) if is_readable(call) else None
        if reading and is_own_rule(reading.rule) and (reading.verdict, reading.code) != (call.verdict, call.code):
            alike[_similarity_key(call, reading)].append((call, reading))
        elif call.id not in superseded and _may_be_an_answer(call):
            unread_at[reference] = call.began_at
    replies = [
        _reply_of(payout, call, reading)
        for call, reading in _first_and_last(alike.values())
        if call.id not in superseded
    ]
    return Rereads(tuple(replies), since, unread_at)


def _calls_of(partner: str, payout_ids: Sequence[str], wanted: Q) -> QuerySet[Call]:
    """Those that are wanted and all new readings, oldest first."""
    calls = Call.objects.filter(wanted | Q(rereads__isnull=False), payout__in=map(UUID, payout_ids), partner=partner)
    return calls.exclude(transfer_number=NO_TRANSFER).order_by("began_at", "id")


def _schedule_changed_partners() -> None:
    """A rule is never changed in place, so the ids in their order tell one set of rules from another."""
    known = dict(Rereading.objects.values_list("partner", "rules"))
    for slug, ids in db.execute(_RULES):
        if known.get(slug, []) != ids:
            now = clock.now()
            Rereading.objects.update_or_create({"rules": ids, "since": now, "due_at": now, "after": None}, pk=slug)


def _try_next_batch(slug: str, batches: Iterator[bool]) -> bool:
    """A partner that raises holds up no other, and is tried again on the next turn. An outage ends the turn."""
    try:
        return next(batches, False)
    except Exception as error:
        if db.is_outage(error):
            raise
        log.exception("Re-reading raised", extra={"partner": slug})
        return False


def _reread_batches(progress: Rereading, profile: Profile, context: PolicyContext) -> Iterator[bool]:
    """Yields after each. Progress is noted after the writes, so a crash only repeats some, which changes nothing."""
    stored = Rereading.objects.filter(partner=profile.slug, since=progress.since)
    in_force = [f"{each.kind} {each.verdict} {each.compiled().name}" for each in rules_of(profile.slug)]
    after, deciding = progress.after or _MAX_UUID, list(map(str, DECIDING_VERDICTS))
    while page := db.execute(_NEXT_PAYOUTS, [profile.slug, after, in_force, deciding]):
        for start in range(0, len(page), BATCH):
            batch = page[start : start + BATCH]
            _reread_payouts([id_ for id_, is_wanted in batch if is_wanted], profile, context, progress.since)
            after = UUID(batch[-1][0])
            stored.update(after=after)
            yield True
    # A call that was in flight when the rules changed is read with the old ones, so a second pass follows those.
    again_at = progress.since + timedelta(seconds=profile.settings.lease_seconds)
    stored.update(after=None, due_at=again_at if progress.due_at == progress.since else None)


def _reread_payouts(ids: list[str], profile: Profile, context: PolicyContext, since: datetime) -> None:
    while ids:
        loaded = load_with_calls(profile.slug, ids)
        evidence = _deciding_evidence(profile.slug, ids)
        changes = [_decide_change(row, calls, evidence[row[0]], profile, context, since) for row, calls in loaded]
        wanted = [change for change in changes if change and not change.is_empty]
        written = store.write(wanted)
        ids = [change.payout.id for change in wanted if change.payout.id not in written]


def _decide_change(
    row: store.PayoutJson,
    calls: list[Call],
    evidence: DecidingEvidence,
    profile: Profile,
    context: PolicyContext,
    since: datetime,
) -> Change | None:
    try:
        payout = store.snapshot_of(row)
        withdrawn, unfounded = _withdrawn_readings(payout, evidence, profile)
        fact = replace(rereads_of(payout, calls, profile, since), withdrawn=withdrawn, unfounded=unfounded)
        shown = unapplied_line_facts(profile.slug, payout) if any(unfounded.values()) else []
        return decide(payout, [*shown, fact], context, clock.now()) if fact.replies or withdrawn else None
    except Exception as error:
        store.park(row[0], error)
        return None


def _similarity_key(call: Call, reading: Reading) -> object:
    """Each send has a doubt of its own to replace."""
    if call.kind == CallKind.SEND:
        return call.id
    said = (reading.rule, reading.amount, reading.currency, reading.account)
    return call.transfer_number, call.kind, call.authenticated, call.rereads, said


def _first_and_last(runs: Iterable[list[tuple[Call, Reading]]]) -> list[tuple[Call, Reading]]:
    """The checks in between, of which there may be thousands, add nothing."""
    return [each for run in runs for each in (run if len(run) <= 2 else (run[0], run[-1]))]


def _may_be_an_answer(call: Call) -> bool:
    return call.verdict == Verdict.UNKNOWN and call.authenticated and 200 <= (call.status or 0) < 300


def _reply_of(payout: Payout, call: Call, reading: Reading) -> Reply:
    return Reply(
        id=new_id(clock.now()),
        partner=call.partner_id,
        transfer=payout.transfer(call.transfer_number).reference,
        kind=CallKind(call.kind),
        began_at=call.began_at,
        ended_at=call.ended_at,
        reading=reading,
        authenticated=call.authenticated,
        imported=call.imported,
        timed=call.timed,
        rereads=str(call.id),
    )


def _deciding_evidence(partner: str, payout_ids: Sequence[str]) -> defaultdict[str, DecidingEvidence]:
    """Load the payouts first: whatever is stored after that changes their versions."""
    evidence, ids = defaultdict[str, DecidingEvidence](lambda: DecidingEvidence([], set())), list(map(UUID, payout_ids))
    for call in _calls_of(partner, payout_ids, Q(verdict__in=DECIDING_VERDICTS)):
        evidence[str(call.payout_id)].calls.append(call)
    decided = Decision.objects.filter(payout__in=ids, state=DecisionState.APPLIED, kind__in=list(_VERDICT_OF_DECISION))
    for payout_id, kind in decided.values_list("payout", "kind"):
        evidence[str(payout_id)].by_people.add(_VERDICT_OF_DECISION[DecisionKind(kind)])
    return evidence


def _withdrawn_readings(
    payout: Payout, evidence: DecidingEvidence, profile: Profile
) -> tuple[tuple[Reply, ...], dict[str, tuple[Verdict, ...]]]:
    """The new readings and, by transfer, the verdicts that nothing else bears out."""
    superseded = {call.rereads for call in evidence.calls}
    replies, lost, kept = [], defaultdict[str, set[Verdict]](set), defaultdict[str, set[Verdict]](set)
    for call in evidence.calls:
        reference, verdict = payout.transfer(call.transfer_number).reference, Verdict(call.verdict)
        if call.id in superseded or verdict not in DECIDING_VERDICTS or not call.authenticated:
            continue
        reading = reread_call(profile, call, reference) if is_own_rule(call.rule) and is_readable(call) else None
        if reading and reading.verdict is not verdict:
            replies.append(_reply_of(payout, call, reading))
            lost[reference].add(verdict)
        elif _still_supports(call, profile):
            kept[reference].add(verdict)
    return tuple(replies), {
        reference: tuple(sorted(verdicts - kept[reference] - evidence.by_people))
        for reference, verdicts in lost.items()
    }


def _still_supports(call: Call, profile: Profile) -> bool:
    """A refusal is about its own send alone, and a watched sender's "unpaid" is itself believed only on our check."""
    is_unchecked = (
        call.observation_id and profile.settings.can_check and call.verdict in (Verdict.FAILED, Verdict.RETURNED)
    )
    return call.verdict != Verdict.REFUSED and not is_unchecked
