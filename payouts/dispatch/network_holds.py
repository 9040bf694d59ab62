"""While a network is down behind a partner, its payouts there wait, and the partner's other networks go on.

`payouts.health.outages` renews and lifts these holds, and chooses the payouts that are tried meanwhile.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from partners.readings import CallKind, Verdict
from payouts.base import clock
from payouts.base.networks import PartnerNetwork, network_sql
from payouts.dispatch.floats import holds
from payouts.dispatch.throttle import BAD_SENDS_TO_OPEN, BadSend
from payouts.models import NetworkOutage, Outage
from payouts.store import db

HOLD_FOR = timedelta(minutes=2)  # unless it is renewed, so that no hold outlives the job that would lift it
IN_USE_WITHIN = timedelta(days=1)
LOOKED_THROUGH = 5000  # attempts, and as many waiting payouts, for another network. The throttle is locked meanwhile.
LONG_BACKLOG = 500  # held payouts. Fewer are read past at every lease.
BOOKMARK_FOR, BOOKMARK_TIMES = timedelta(seconds=1), 20  # the longer of this, and so many times what the reading took
COMMITTED_WITHIN = timedelta(seconds=2)  # a new payout is seen a little after the time that it is due

# Of `payouts_payout AS p`.
PROVIDER = network_sql("p.recipient ->> 'provider'")
_KEY = f"p.partner, p.recipient ->> 'country', p.currency, p.recipient ->> 'method', {PROVIDER}"
_COLUMNS = ", ".join(PartnerNetwork._fields)

# A condition on `payouts_payout AS p`, where $2 is the time. A trial is one send: its retry is due after `tried_at`.
NOT_HELD = f"""NOT EXISTS (
    SELECT FROM payouts_networkoutage AS o
    WHERE is_open AND hold_until > $2 AND (o.partner, o.country, o.currency, o.method, o.provider) = ({_KEY})
        AND NOT (o.trying ? p.id::text AND p.send_at <= o.tried_at))"""

# Of `partners_partner AS p`, where $1 is the time: what the registry takes from its holds. Null if it has none.
HOLDS = """(
    SELECT string_agg(concat(id, wants_trial, trying), '' ORDER BY id) FROM payouts_networkoutage
    WHERE partner = p.slug AND is_open AND hold_until > $1)"""

_IN_USE = f"""
    (SELECT {_COLUMNS} FROM payouts_countedattempt WHERE partner = $1 AND at > $2 ORDER BY at DESC LIMIT $3)
    UNION (SELECT {_KEY} FROM payouts_payout AS p WHERE partner = $1 AND send_at IS NOT NULL ORDER BY send_at LIMIT $3)
"""
# Those that have been tried least go first, so that trials use up no one payout's tries.
_TO_TRY = f"""
    SELECT id::text FROM payouts_payout AS p
    WHERE partner = $1 AND ({_KEY}) = ($1, $2, $3, $4, $5) AND send_at <= $6 AND {holds.NOT_HELD}
    ORDER BY state <> 'queued', tries, id LIMIT $7
"""
# Those that have been sent on trial, or still may be. Any other has moved, been stopped, or been put off unsent.
_STILL_ON_TRIAL = f"""
    SELECT id::text FROM payouts_payout AS p
    WHERE id = ANY($2::uuid[]) AND (
        partner = $1 AND coalesce(send_at <= $3, course ?| '{{lease,start_check}}') OR EXISTS (
            SELECT FROM payouts_call AS c WHERE payout_id = p.id AND c.partner = $1 AND kind = '{CallKind.SEND}'
                AND began_at >= $3 AND (verdict <> '{Verdict.NEVER_SENT}' OR code IS NOT NULL)))
"""


class Bookmark(NamedTuple):
    """Where a worker takes up a partner's send lane, so that not every lease reads past a long backlog that is held.

    A payout that joins the lane ahead of it, as an old one does when it is retried, is found once it has run out.
    """

    holds: str  # as `HOLDS` gave them
    until: datetime
    send_at: datetime

    def moved_to(self, send_at: datetime, now: datetime) -> Self:
        return self._replace(send_at=min(send_at, now - COMMITTED_WITHIN))


def bookmark(partner: str, held: str, reached: datetime, since: datetime) -> Bookmark | None:
    """After a reading of the lane from its head, which began at `since`. None if little lay before `reached`."""
    ahead = "SELECT 1 FROM payouts_payout WHERE partner = $1 AND send_at < $2 ORDER BY send_at OFFSET $3 LIMIT 1"
    if not db.execute(ahead, [partner, reached, LONG_BACKLOG]):
        return None
    now = clock.now()
    return Bookmark(held, now + max(BOOKMARK_FOR, BOOKMARK_TIMES * (now - since)), reached)


def confine_to_network(partner: str, bad_sends: Sequence[BadSend], on_trial: bool, now: datetime) -> bool:
    """For a breaker that is about to open. Returns whether it need not, since only one more network is failing."""
    failing = {each.network for each in bad_sends if each.network}
    if not bad_sends or not all(each.network for each in bad_sends):
        return False
    # Sends that get no reply blame a network only if the partner had just answered a probe when the last one left.
    if all(each.unanswered_since for each in bad_sends):
        opened = Outage.objects.filter(partner=partner, by_breaker=True).order_by("-began_at")
        if not (on_trial and opened.filter(id__in=opened[:1], began_at__lt=bad_sends[-1].unanswered_since).exists()):
            return False
    down = {each.key for each in NetworkOutage.objects.filter(partner=partner, is_open=True, mended_at=None)}
    if len(failing - down) > 1:
        return False
    in_use = {PartnerNetwork(*row) for row in db.execute(_IN_USE, [partner, now - IN_USE_WITHIN, LOOKED_THROUGH])}
    if in_use <= failing | down:
        return False
    for key in failing:
        if len({each.payout_id for each in bad_sends if each.network == key}) >= BAD_SENDS_TO_OPEN:
            note_down(key, now, now)
            NetworkOutage.objects.filter(**key._asdict(), is_open=True).update(hold_until=now + HOLD_FOR)
    return True


def note_down(key: PartnerNetwork, began_at: datetime, now: datetime) -> None:
    """Opens an outage, or brings back one that had just mended."""
    anew = {"down_at": now, "judged_until": now, "last_attempt_at": now, "tried_at": now, "hold_until": now}
    mended = NetworkOutage.objects.filter(**key._asdict(), is_open=True).exclude(mended_at=None)
    if not mended.update(mended_at=None, **anew):
        where = dict(zip(("partner_id", *key._fields[1:]), key, strict=True))
        NetworkOutage.objects.bulk_create([NetworkOutage(**where, began_at=began_at, **anew)], ignore_conflicts=True)


def payouts_to_try(key: PartnerNetwork, count: int, now: datetime) -> list[str]:
    return [payout_id for (payout_id,) in db.execute(_TO_TRY, [*key, now, count])]


def still_on_trial(outage: NetworkOutage) -> list[str]:
    found = {
        payout_id for (payout_id,) in db.execute(_STILL_ON_TRIAL, [outage.partner_id, outage.trying, outage.tried_at])
    }
    return [each for each in outage.trying if each in found]


def is_held_back(payout_id: str, now: datetime) -> bool:
    return not db.execute(f"SELECT 1 FROM payouts_payout AS p WHERE id = $1 AND {NOT_HELD}", [payout_id, now])
