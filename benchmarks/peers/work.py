"""What every peer does: commit the intent, make the call, and commit the result with an event."""

import os
import sys
from collections.abc import Callable
from typing import Any

SCHEMA = """
    CREATE TABLE payout (id bigint PRIMARY KEY, reference uuid NOT NULL, account text NOT NULL, state text NOT NULL);
    CREATE TABLE event (
        id bigserial PRIMARY KEY, payout_id bigint, state text, reply text, at timestamptz DEFAULT now()
    )
"""
FILL = """
    INSERT INTO payout SELECT id, gen_random_uuid(), '26076' || lpad(id::text, 7, '0'), %s
    FROM generate_series(%s::bigint, %s::bigint) AS id
"""
INTEND = "UPDATE payout SET state = $2 WHERE id = $1 RETURNING reference::text, account"
SETTLE = """
    WITH settled AS (UPDATE payout SET state = $2 WHERE id = $1 RETURNING id)
    INSERT INTO event (payout_id, state, reply) SELECT id, $2, $3 FROM settled
"""
HEADERS = {"Authorization": "Bearer sandbox-pawapay-token", "Content-Type": "application/json"}
STATES = {"ACCEPTED": "pending", "COMPLETED": "paid"}

# The benchmark sets these for each worker.
DATABASE, REDIS, PARTNER = (os.environ.get(f"PEER_{name}", "") for name in ("DATABASE", "REDIS", "PARTNER"))


def send_body(reference: str, account: str) -> dict[str, Any]:
    recipient = {"type": "MMO", "accountDetails": {"phoneNumber": account, "provider": "MTN_MOMO_ZMB"}}
    return {"payoutId": reference, "amount": "250.5", "currency": "ZMW", "recipient": recipient}


def run(enqueue: Callable[[range], object], work: Callable[[], object]) -> None:
    """As `enqueue COUNT`, or as `work`, which says that it has loaded and then waits for its input to close."""
    if sys.argv[1] == "enqueue":
        enqueue(range(int(sys.argv[2])))
    else:
        print(flush=True)
        sys.stdin.read()
        work()
