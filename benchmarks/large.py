"""Fills a database to the size of a busy company's: some payouts are really imported, and then copied back in time."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import product
from random import Random
from typing import Any
from uuid import UUID

import psycopg

ORIGINALS = 10_000
PARTNERS = [f"partner-{number:02}" for number in range(1, 13)]
CORRIDORS = [("ZM", "ZMW", "+26076"), ("UG", "UGX", "+25677"), ("KE", "KES", "+25470")]
AUDIT_ENTRIES_PER_PAYOUT = 0.3

_SYLLABLES = ["ba", "chi", "da", "ka", "lu", "mu", "na", "se", "to", "wa"]
NAMES = ["".join(parts).title() for parts in product(_SYLLABLES, repeat=3)]

_ACCEPTED, _PAID = {"verdict": "accepted"}, {"verdict": "paid"}
_TIMEOUT, _BAD_GATEWAY = {"verdict": "unknown", "code": "timeout"}, {"status": 502, "body": "<html>Bad gateway</html>"}
# The replies to a send and two checks, with their shares in percent.
_STORIES: list[tuple[list[dict[str, Any]], float]] = [
    ([_ACCEPTED, _ACCEPTED, _PAID], 94),
    ([_TIMEOUT, _ACCEPTED, _PAID], 2),
    ([_ACCEPTED, _ACCEPTED, {"verdict": "failed", "code": "declined"}], 1),
    ([_ACCEPTED, _ACCEPTED, {"verdict": "failed", "code": "invalid_account"}], 1),
    ([_TIMEOUT, _TIMEOUT, _TIMEOUT], 1),
    ([_BAD_GATEWAY, _BAD_GATEWAY, _BAD_GATEWAY], 1),
]

# `n` is the copy's number. Each copy is three days older than the one before.
_AGO = "n * interval '3 days'"
_ID = "(lpad(to_hex(('x' || left(replace({0}::text, '-', ''), 12))::bit(48)::bigint - n * 259200000::bigint), 12, '0')"
_ID += " || right(replace({0}::text, '-', ''), 20))::uuid"
_PAYOUT_ID = _ID.format("payout_id")
_ACCOUNT = "left({0}, -7) || lpad(n::text, 3, '0') || right({0}, 4)"
_COPIES = {
    "payouts_payout": {
        "id": _ID.format("id"),
        "reference": "reference || '-' || n",
        "created_at": f"created_at - {_AGO}",
        "recipient": f"""recipient || jsonb_build_object('account', {_ACCOUNT.format("recipient ->> 'account'")})""",
        "watched": "partner < 'partner-05'",
    },
    "payouts_transfer": {
        "payout_id": _PAYOUT_ID,
        "reference": "md5(reference || n)::uuid::text",
        "short_reference": "upper(left(md5(n || reference), 16))",
        "partner_reference": "CASE WHEN evidence ? 'paid_at' THEN hashtextextended(reference, n)::text ELSE '' END",
        "account": _ACCOUNT.format("account"),
    },
    "payouts_call": {"payout_id": _PAYOUT_ID, "began_at": f"began_at - {_AGO}", "observation_id": "NULL"},
    "payouts_event": {"payout_id": _PAYOUT_ID, "at": f"at - {_AGO}"},
    "payouts_searchterm": {
        "payout_id": _PAYOUT_ID,
        "term": f"CASE WHEN term LIKE 'a:%' THEN {_ACCOUNT.format('term')} ELSE term END",
    },
}
_AUDIT_ENTRIES = f"""
    INSERT INTO payouts_auditentry (at, actor, action, subject, detail, payout_id)
    SELECT created_at, 'operator', 'decision.applied', reference, 'Mark paid. Ticket ' || left(md5(reference), 6), id
    FROM payouts_payout WHERE random() < {AUDIT_ENTRIES_PER_PAYOUT} ORDER BY id
"""


def history_lines() -> Iterator[str]:
    random, now = Random(1), datetime.now(UTC)
    stories, shares = zip(*_STORIES, strict=True)
    for number in range(ORIGINALS):
        # A few partners, names and senders have most of the payouts.
        place = min(int(random.expovariate(0.3)), len(PARTNERS) - 1)
        first, last, sender = (NAMES[int(len(NAMES) * random.random() ** 4)] for _ in range(3))
        country, currency, prefix = CORRIDORS[place % len(CORRIDORS)]
        account = f"{prefix}{number:07}"
        payout = {
            "reference": f"order-{number}",
            "amount": str(random.randint(10, 5000)),
            "currency": currency,
            "recipient": {"name": f"{first} {last}", "country": country, "method": "mobile_money", "account": account},
            "sender": {"id": f"customer-{sender}"},
        }
        at, transfer = now - timedelta(days=3 * random.random(), minutes=5), str(UUID(int=random.getrandbits(128)))
        for step, reply in enumerate(random.choices(stories, shares)[0]):
            where = {"partner": PARTNERS[place], "transfer": transfer, "kind": "check" if step else "send"}
            when = (at + timedelta(seconds=60 * step)).isoformat()
            yield json.dumps({"id": f"{number}/{step}", "payout": payout, **where, "at": when, "reply": reply})


def multiply(database: psycopg.Connection[Any], payouts: int) -> None:
    for table, changes in _COPIES.items():
        described = database.execute(f"SELECT * FROM {table} LIMIT 0".encode()).description or []
        values = ", ".join(changes.get(column.name, column.name) for column in described)
        copies = f"generate_series({payouts // ORIGINALS - 1}, 1, -1) AS n"
        database.execute(f"INSERT INTO {table} SELECT {values} FROM {copies}, {table} ORDER BY n DESC".encode())
    database.execute(_AUDIT_ENTRIES.encode())
    database.execute("VACUUM ANALYZE")
