"""Fills a database to the size of a busy company's: some payouts are really imported, and then copied back in time."""

import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import product
from random import Random
from typing import Any, NamedTuple
from uuid import UUID

import psycopg

from project.devtools.harness import Product

Database = psycopg.Connection[Any]

ORIGINALS = 10_000
PARTNERS = [f"partner-{number:02}" for number in range(1, 13)]
CORRIDORS = [("ZM", "ZMW", "+26076"), ("UG", "UGX", "+25677"), ("KE", "KES", "+25470")]
AUDIT_ENTRIES_PER_PAYOUT = 0.3
PASSWORD = "only for this benchmark"
ZONE = "Asia/Kolkata"


class Size(NamedTuple):
    payouts: int
    days: int  # that the copies are spread over
    partners: int = len(PARTNERS)


BUSY = Size(1_040_000, 300)  # of which a million are finished

_PARTNER = """
    [[partner]]
    slug = "{}"
    adapter = "none"
    sla_target_percent = 97
    sla_paid_percent = 95
    sla_paid_within_minutes = 10
"""
_MAINTENANCE = """
    INSERT INTO partners_maintenancewindow (partner_id, day, time, minutes, repeats, note)
    SELECT slug, '2026-01-04', '02:15', 90, 7, '' FROM partners_partner
"""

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

# `n` is the copy's number, and `ms` how much older it is than the original.
_AGO = "ms * interval '1 millisecond'"
_ID = "(lpad(to_hex(('x' || left(replace({0}::text, '-', ''), 12))::bit(48)::bigint - ms), 12, '0')"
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
        "milestones": f"""(
            SELECT jsonb_object_agg(key, CASE
                WHEN key LIKE '%_at' THEN to_jsonb((value #>> '{{}}')::timestamptz - {_AGO}) ELSE value END)
            FROM jsonb_each(milestones))""",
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


def history_lines(partners: int) -> Iterator[str]:
    random, now = Random(1), datetime.now(UTC)
    stories, shares = zip(*_STORIES, strict=True)
    for number in range(ORIGINALS):
        # A few partners, names and senders have most of the payouts.
        place = min(int(random.expovariate(0.3)), partners - 1)
        first, last, sender = (NAMES[int(len(NAMES) * random.random() ** 4)] for _ in range(3))
        country, currency, prefix = CORRIDORS[place % len(CORRIDORS)]
        account = f"{prefix}{number:07}"
        recipient = {"name": f"{first} {last}", "country": country, "method": "mobile_money", "account": account}
        payout = {
            "reference": f"order-{number}",
            "amount": str(random.randint(10, 5000)),
            "currency": currency,
            "recipient": recipient | {"provider": "Airtel" if number % 3 == 0 else "MTN"},
            "sender": {"id": f"customer-{sender}"},
            "metadata": {"employer": sender} if number % 4 == 0 else {},
        }
        at, transfer = now - timedelta(days=3 * random.random(), minutes=55), str(UUID(int=random.getrandbits(128)))
        wait = timedelta(seconds=min(5 + random.lognormvariate(3, 1.2), 1500))
        for step, reply in enumerate(random.choices(stories, shares)[0]):
            where = {"partner": PARTNERS[place], "transfer": transfer, "kind": "check" if step else "send"}
            when = {"at": (at + step * wait).isoformat(), "duration_ms": round(random.lognormvariate(6, 0.8))}
            yield json.dumps({"id": f"{number}/{step}", "payout": payout, **where, **when, "reply": reply})


def multiply(database: Database, payouts: int, apart: timedelta) -> None:
    for table, changes in _COPIES.items():
        described = database.execute(f"SELECT * FROM {table} LIMIT 0".encode()).description or []
        values = ", ".join(changes.get(column.name, column.name) for column in described)
        copies = f"""(
            SELECT n, n * {apart // timedelta(milliseconds=1)}::bigint AS ms
            FROM generate_series({payouts // ORIGINALS - 1}, 1, -1) AS n) AS copies"""
        database.execute(f"INSERT INTO {table} SELECT {values} FROM {copies}, {table} ORDER BY n DESC".encode())
    database.execute(_AUDIT_ENTRIES.encode())
    database.execute("VACUUM ANALYZE")


def fill(product: Product, database: Database, size: Size) -> None:
    print(f"Filling a database with {size.payouts:,} payouts.", flush=True)
    product.load_partners("".join(_PARTNER.format(slug) for slug in [*PARTNERS, "idle"]))
    database.execute(_MAINTENANCE.encode())
    database.execute("UPDATE payouts_sumsstate SET zone = %s", [ZONE])  # or serve would sum everything again
    for name in ("first", "second"):
        product.must_run("createsuperuser", "--noinput", f"--username={name}", "--email=")
    (history := product.home / "history.jsonl").write_text("\n".join(history_lines(size.partners)))
    product.must_run("importobservations", str(history))
    multiply(database, size.payouts, timedelta(days=size.days) / (size.payouts // ORIGINALS))
    began = time.perf_counter()
    print(product.must_run("rebuildsla").strip(), f"It took {time.perf_counter() - began:.0f} s.")
    database.execute("VACUUM ANALYZE")
