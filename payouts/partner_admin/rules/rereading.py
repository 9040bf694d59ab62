"""Reads a payout's stored unrecognised replies again, and asks the policy what follows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import Q

from partners.errors import ErrorCode
from partners.own_rules.written import is_own
from partners.profiles import MAX_STORED_REPLY_CHARACTERS, Profile
from partners.readings import SENDERS_OWN, CallKind, Reading, Verdict
from partners.rules import Response
from payouts import store
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.models import Call
from payouts.policy.facts import Reply, Rereads
from payouts.policy.snapshot import NO_TRANSFER, Payout
from payouts.store import db

CALL_COLUMNS = ", ".join(f"c.{field.column}" for field in Call._meta.concrete_fields)


def select_calls(sql: str, parameters: Sequence[object]) -> list[tuple[Call, tuple[Any, ...]]]:
    """Each with what is selected after `CALL_COLUMNS`. Django's `raw` does not take a composite key."""
    names = [field.attname for field in Call._meta.concrete_fields]
    width = len(names)
    return [(Call.from_db(connection.alias, names, row[:width]), row[width:]) for row in db.execute(sql, parameters)]


def is_readable(call: Call) -> bool:
    """Whether we have the partner's whole reply, and it was ours to read."""
    is_whole = len(call.body) < MAX_STORED_REPLY_CHARACTERS and not call.purged
    return call.status is not None and call.verdict != Verdict.NEVER_SENT and call.rule != SENDERS_OWN and is_whole


def read(profile: Profile, call: Call, reference: str) -> Reading:
    return profile.read(CallKind(call.kind), Response(call.status or 0, call.body), reference)


def with_calls(partner: str, payout_ids: Sequence[str]) -> list[tuple[store.Row, list[Call]]]:
    """The payouts are loaded first: a call that is stored after that changes the version, so no write misses one."""
    rows, calls = store.select("WHERE id = ANY($1::uuid[]) ORDER BY p.id", [payout_ids]), defaultdict(list)
    wanted = Q(code=ErrorCode.UNRECOGNISED) | Q(rereads__isnull=False)
    found = Call.objects.filter(wanted, payout__in=map(UUID, payout_ids), partner=partner).exclude(
        transfer_number=NO_TRANSFER
    )
    for call in found.order_by("began_at", "id"):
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
        reading = read(profile, call, reference) if is_readable(call) else None
        if reading and is_own(reading.rule) and (reading.verdict, reading.code) != (call.verdict, call.code):
            alike[_likeness(call, reading)].append((call, reading))
        elif call.id not in superseded and _may_be_an_answer(call):
            unread_at[reference] = call.began_at
    replies = [
        reply_of(payout, call, reading)
        for call, reading in _first_and_last(alike.values())
        if call.id not in superseded
    ]
    return Rereads(tuple(replies), since, unread_at)


def _likeness(call: Call, reading: Reading) -> object:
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


def reply_of(payout: Payout, call: Call, reading: Reading) -> Reply:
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
