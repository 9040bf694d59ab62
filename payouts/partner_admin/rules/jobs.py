"""After a partner's own rules change, however that came about, settles or takes back what rested on them."""

import time
from datetime import datetime, timedelta
from uuid import UUID

from msgspec.structs import replace

from partners.own_rules.stored import rules_of
from partners.own_rules.written import DECIDING, OWN
from partners.profiles import Profile
from payouts import store
from payouts.base import clock
from payouts.jobs.queues import CHORES_QUEUE, request_job, wake_dispatchers
from payouts.jobs.scheduler import REREAD
from payouts.models import Call, Rereading
from payouts.partner_admin.rules.rereading import rereads_of, with_calls
from payouts.partner_admin.rules.withdrawals import Grounds, grounds_of, withdrawn_of
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.context import PolicyContext
from payouts.reconcile.apply_lines import unheard_of
from payouts.store import db
from payouts.store.registry import load_registry

TURN_SECONDS = 1  # then callbacks and the other chores have their turn
PAYOUTS_PER_TURN = 2000
BATCH = 100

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
                ORDER BY 1 DESC LIMIT {PAYOUTS_PER_TURN})
            UNION ALL (SELECT DISTINCT payout_id, true FROM payouts_call
                WHERE partner = $1 AND rule LIKE '{OWN}:%' AND payout_id < $2
                    AND verdict = ANY($4::text[]) AND kind || ' ' || verdict || ' ' || rule <> ALL($3::text[])
                ORDER BY 1 DESC LIMIT {PAYOUTS_PER_TURN})) AS either
        GROUP BY 1 ORDER BY 1 DESC LIMIT {PAYOUTS_PER_TURN}) AS page
    ORDER BY page.id DESC"""
_ABOVE_ALL = UUID(int=2**128 - 1)


def reread() -> None:
    _notice_changes()
    if due := list(Rereading.objects.filter(due_at__lte=clock.now())):
        profiles, context = load_registry()
        for progress in due:
            _take_turn(progress, profiles[progress.partner_id], context)
        wake_dispatchers()


def _notice_changes() -> None:
    """A rule is never changed in place, so the ids in their order tell one set of rules from another."""
    known = dict(Rereading.objects.values_list("partner", "rules"))
    for slug, ids in db.execute(_RULES):
        if known.get(slug, []) != ids:
            now = clock.now()
            Rereading.objects.update_or_create({"rules": ids, "since": now, "due_at": now, "after": None}, pk=slug)


def _take_turn(progress: Rereading, profile: Profile, context: PolicyContext) -> None:
    """Progress is noted after the writes, so a crash only repeats some, and a repeat changes nothing."""
    noted = Rereading.objects.filter(partner=profile.slug, since=progress.since)
    in_force = [f"{each.kind} {each.verdict} {each.compiled().name}" for each in rules_of(profile.slug)]
    page = db.execute(_NEXT_PAYOUTS, [profile.slug, progress.after or _ABOVE_ALL, in_force, list(map(str, DECIDING))])
    until = time.monotonic() + TURN_SECONDS
    for start in range(0, len(page), BATCH):
        batch = page[start : start + BATCH]
        _settle([id_ for id_, is_wanted in batch if is_wanted], profile, context, progress.since)
        noted.update(after=batch[-1][0])
        if start + len(batch) == PAYOUTS_PER_TURN or time.monotonic() > until:
            request_job(CHORES_QUEUE, REREAD)
            return
    # A call that was in flight when the rules changed is read with the old ones, so a second pass follows those.
    again_at = progress.since + timedelta(seconds=profile.settings.lease_seconds)
    noted.update(after=None, due_at=again_at if progress.due_at == progress.since else None)


def _settle(ids: list[str], profile: Profile, context: PolicyContext, since: datetime) -> None:
    while ids:
        loaded = with_calls(profile.slug, ids)
        grounds = grounds_of(profile.slug, ids)
        changes = [_change(row, calls, grounds[row[0]], profile, context, since) for row, calls in loaded]
        wanted = [change for change in changes if change and not change.is_empty]
        written = store.write(wanted)
        ids = [change.payout.id for change in wanted if change.payout.id not in written]


def _change(
    row: store.Row, calls: list[Call], grounds: Grounds, profile: Profile, context: PolicyContext, since: datetime
) -> Change | None:
    try:
        payout = store.snapshot_of(row)
        withdrawn, unfounded = withdrawn_of(payout, grounds, profile)
        fact = replace(rereads_of(payout, calls, profile, since), withdrawn=withdrawn, unfounded=unfounded)
        shown = unheard_of(profile.slug, payout) if any(unfounded.values()) else []
        return decide(payout, [*shown, fact], context, clock.now()) if fact.replies or withdrawn else None
    except Exception as error:
        store.park(row[0], error)
        return None
