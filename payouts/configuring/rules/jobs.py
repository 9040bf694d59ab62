"""After a partner's own rules change, however that came about, settles the payouts that were waiting on them."""

import time
from datetime import datetime, timedelta
from uuid import UUID

from partners.profiles import Profile
from payouts import clock, store
from payouts.configuring.rules.rereading import rereads_of, with_calls
from payouts.directory import load_directory
from payouts.models import Call, Rereading
from payouts.policy import decide
from payouts.policy.change import Change
from payouts.policy.world import World
from payouts.ticker import REREAD
from payouts.wakeups import CHORES_QUEUE, request_job, wake_dispatchers

TURN_SECONDS = 1  # then callbacks and the other chores have their turn
PAYOUTS_PER_TURN = 2000
BATCH = 100

_RULES = "SELECT partner_id, array_agg(id ORDER BY position, id) FROM partners_ownrule GROUP BY 1"
# Newest first, each with whether to read it. A paid one can learn nothing from replies that came before its payment.
_NEXT_PAYOUTS = f"""
    SELECT id::text, (SELECT state FROM payouts_payout WHERE id = page.id) <> 'paid' OR (
        SELECT bool_or(c.began_at > coalesce((t.evidence ->> 'paid_at')::timestamptz, '-infinity'))
        FROM payouts_transfer AS t JOIN payouts_call AS c ON (c.payout_id, c.transfer_number) = (t.payout_id, t.number)
        WHERE t.payout_id = page.id AND c.reply_group IS NOT NULL)
    FROM (
        SELECT DISTINCT payout_id AS id FROM payouts_call
        WHERE partner = $1 AND reply_group IS NOT NULL AND payout_id < $2
        ORDER BY 1 DESC LIMIT {PAYOUTS_PER_TURN}) AS page
    ORDER BY page.id DESC"""
_ABOVE_ALL = UUID(int=2**128 - 1)


def reread() -> None:
    _notice_changes()
    if due := list(Rereading.objects.filter(due_at__lte=clock.now())):
        profiles, world = load_directory()
        for progress in due:
            _take_turn(progress, profiles[progress.partner_id], world)
        wake_dispatchers()


def _notice_changes() -> None:
    """A rule is never changed in place, so the ids in their order tell one set of rules from another."""
    known = dict(Rereading.objects.values_list("partner", "rules"))
    for slug, ids in store.execute(_RULES):
        if known.get(slug) != ids:
            now = clock.now()
            Rereading.objects.update_or_create({"rules": ids, "since": now, "due_at": now, "after": None}, pk=slug)


def _take_turn(progress: Rereading, profile: Profile, world: World) -> None:
    """Progress is noted after the writes, so a crash only repeats some, and a repeat changes nothing."""
    noted = Rereading.objects.filter(partner=profile.slug, since=progress.since)
    page = store.execute(_NEXT_PAYOUTS, [profile.slug, progress.after or _ABOVE_ALL])
    until = time.monotonic() + TURN_SECONDS
    for start in range(0, len(page), BATCH):
        batch = page[start : start + BATCH]
        _settle([id_ for id_, is_wanted in batch if is_wanted], profile, world, progress.since)
        noted.update(after=batch[-1][0])
        if start + len(batch) == PAYOUTS_PER_TURN or time.monotonic() > until:
            request_job(CHORES_QUEUE, REREAD)
            return
    # A call that was in flight when the rules changed is read with the old ones, so a second pass follows those.
    again_at = progress.since + timedelta(seconds=profile.terms.lease_seconds)
    noted.update(after=None, due_at=again_at if progress.due_at == progress.since else None)


def _settle(ids: list[str], profile: Profile, world: World, since: datetime) -> None:
    while ids:
        changes = [_change(row, calls, profile, world, since) for row, calls in with_calls(profile.slug, ids)]
        wanted = [change for change in changes if change and not change.is_empty]
        written = store.write(wanted)
        ids = [change.payout.id for change in wanted if change.payout.id not in written]


def _change(row: store.Row, calls: list[Call], profile: Profile, world: World, since: datetime) -> Change | None:
    try:
        payout = store.snapshot_of(row)
        fact = rereads_of(payout, calls, profile, since)
        return decide(payout, [fact], world, clock.now()) if fact.replies else None
    except Exception as error:
        store.park(row[0], error)
        return None
