"""Moves the payouts that wait for a partner, or for their network there, to another, where the rules allow.

A payout that no route will take stays where it is. It is offered again only when it changes or another route opens,
so a long queue that is waiting costs next to nothing.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from django.db import transaction

from partners.codes import Corridor
from payouts import store
from payouts.base.calendar import EARLIEST
from payouts.base.ids import first_id
from payouts.dispatch.network_holds import PROVIDER
from payouts.jobs.queues import wake_dispatchers
from payouts.jobs.scheduler import Job
from payouts.policy.context import PolicyContext, Route
from payouts.policy.facts import Reevaluate
from payouts.store import db
from payouts.store.registry import load_registry
from payouts.store.sql import HORIZON

BATCH = 500  # at each partner in one turn, after which callbacks have theirs
LOOKED_AT_A_SECOND = 5000  # so 50,000 waiting payouts are looked through for changes every ten seconds
REMEMBERED_SECONDS = 900  # then all are offered again, in case something else has freed one

_LANE = "partner = $1 AND send_at IS NOT NULL"
# $4 has the ways out by corridor, and $5 is the earliest position that any of them has been offered up to.
_OFFERED = f"""
    WHERE {_LANE} AND (send_at, p.id) > ($2, $3) AND p.feed_position >= $5 AND state = 'queued' AND pinned_partner = ''
        AND EXISTS (
            SELECT FROM jsonb_to_recordset(
                $4::jsonb -> concat_ws(' ', p.recipient ->> 'country', p.currency, p.recipient ->> 'method')
            ) AS way (takes text, network text, also_down text[], since bigint)
            WHERE p.feed_position >= since AND lower(takes) IN ('', lower(p.recipient ->> 'provider'))
                AND network IN ('', {PROVIDER}) AND {PROVIDER} <> ALL(also_down))
    ORDER BY send_at, p.id LIMIT $6
"""


class _WayOut(NamedTuple):
    """An open route, for the payouts that wait at another partner."""

    corridor: Corridor
    route: Route
    network: str  # the one that is down where they wait, or empty if the whole partner is unavailable
    also_down: tuple[str, ...]  # the networks that are down behind the route


@dataclass
class _Pass:
    ways: set[_WayOut]
    horizon: int  # a payout that changes from now on has at least this position in the feed
    after: tuple[object, object] = (EARLIEST, first_id(EARLIEST))


@dataclass
class _Waiting:
    """What this process has offered to the payouts at one partner. Forgetting it costs only time."""

    partner: str
    forget_at: float
    offered: dict[_WayOut, int] = field(default_factory=dict)  # to every payout before this position in the feed
    rests_until: float = 0
    unfinished: _Pass | None = None

    def take_turn(self, ways: set[_WayOut], context: PolicyContext) -> None:
        if self.unfinished is None:
            if time.monotonic() < self.rests_until and ways <= self.offered.keys():
                return
            ((horizon,),) = db.execute(f"SELECT {HORIZON}")
            self.unfinished = _Pass(ways, horizon)
        this = self.unfinished
        this.ways &= ways
        rows = self._next_rows(this)
        if store.apply_to_all(rows, Reevaluate(), context):
            wake_dispatchers()
        if len(rows) == BATCH:
            this.after = store.snapshot_of(rows[-1]).send_at, rows[-1][0]
            Job.REROUTE.request()
            return
        ((count,),) = db.execute(f"SELECT count(*) FROM payouts_payout WHERE {_LANE}", [self.partner])
        self.offered |= dict.fromkeys(this.ways, this.horizon)
        self.rests_until, self.unfinished = time.monotonic() + count // LOOKED_AT_A_SECOND, None

    @transaction.atomic
    def _next_rows(self, this: _Pass) -> list[store.PayoutJson]:
        since = {way: self.offered.get(way, 0) for way in this.ways}
        by_corridor = defaultdict[str, list[object]](list)
        for way in this.ways:
            by_corridor[" ".join(way.corridor)].append(
                {"takes": way.route.provider, "network": way.network, "also_down": way.also_down, "since": since[way]}
            )
        ways, earliest = msgspec.json.encode(by_corridor).decode(), min(since.values(), default=0)
        db.execute("SET LOCAL enable_sort = off")  # or stale statistics have it sort the whole queue for each batch
        return store.select(_OFFERED, [self.partner, *this.after, ways, earliest, BATCH])


_waiting: dict[str, _Waiting] = {}


def reroute() -> None:
    context, now = load_registry().context, time.monotonic()
    for partner, ways in _ways_out(context).items():
        if partner not in _waiting or now >= _waiting[partner].forget_at:
            _waiting[partner] = _Waiting(partner, now + REMEMBERED_SECONDS)
        _waiting[partner].take_turn(ways, context)


def forget_offers() -> None:
    _waiting.clear()


def _ways_out(context: PolicyContext) -> dict[str, set[_WayOut]]:
    """By the partner at which payouts may be waiting."""
    ways = defaultdict[str, set[_WayOut]](set)
    for corridor, routes in context.routes.items():
        down = [(key.partner, key.provider) for key in context.down_networks if key[1:-1] == corridor]
        waiting = [*((partner, "") for partner in context.unavailable), *down]
        for route in routes:
            if route.partner not in context.unavailable:
                also_down = tuple(sorted(network for partner, network in down if partner == route.partner))
                for partner, network in waiting:
                    if partner != route.partner and network not in also_down:
                        ways[partner].add(_WayOut(corridor, route, network, also_down))
    return ways
