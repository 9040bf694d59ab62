"""Reads the product's own records, to be compared with the vendors'."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple, ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection

from payouts.base import clock
from payouts.dispatch import network_holds
from payouts.jobs.database_thread import DatabaseThread
from payouts.models import (
    AuditEntry,
    Discrepancy,
    Event,
    Installation,
    Payout,
    Proposal,
    ProposalState,
    Statement,
    Transfer,
)
from payouts.models.uploads import BUSY
from payouts.policy.states import NOT_OVER, DiscrepancyKind, State
from payouts.recovery import actions
from payouts.store import db, registry
from project.devtools.drill import timing
from project.devtools.drill.fixtures import NUMBER_DIGITS, number_of

P = ParamSpec("P")
T = TypeVar("T")

# It notes every change of state whatever code makes it, for the events to be checked against.
_STATE_LOG = """
    CREATE TABLE drill_states (id bigserial, payout_id uuid, state text);
    CREATE FUNCTION drill_log_state() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO drill_states (payout_id, state) VALUES (NEW.id, NEW.state); RETURN NULL; END $$;
    CREATE TRIGGER drill_new AFTER INSERT ON payouts_payout FOR EACH ROW EXECUTE FUNCTION drill_log_state();
    CREATE TRIGGER drill_changed AFTER UPDATE ON payouts_payout FOR EACH ROW WHEN (OLD.state <> NEW.state)
        EXECUTE FUNCTION drill_log_state()
"""
_PAYOUTS = f"""
    SELECT id::text, right(recipient ->> 'account', {NUMBER_DIGITS})::int, state,
        send_at IS NOT NULL OR check_at IS NOT NULL OR overdue OR state = 'dead_letter' OR course ? 'is_history',
        string_to_array(states, ' '), watched
    FROM payouts_payout LEFT JOIN (
        SELECT payout_id, string_agg(state, ' ' ORDER BY id) AS states FROM drill_states GROUP BY 1
    ) AS logged ON payout_id = id
"""


class PayoutRecord(NamedTuple):
    id: str
    number: int
    state: State
    is_attended: bool  # a call is due, or a person is called
    entered: list[str]  # each state, by the state log
    is_watched: bool = False


class DiscrepancyRecord(NamedTuple):
    """An open discrepancy."""

    kind: DiscrepancyKind
    partner: str
    payout_id: str | None
    amount: Decimal


class TransferRecord(NamedTuple):
    """A transfer, with its payout's number and state."""

    number: int
    partner: str
    reference: str
    amount: Decimal
    currency: str
    state: State


class RecordReader:
    def __init__(self) -> None:
        self.thread = DatabaseThread()

    async def read(self, query: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Waits for a database that is down."""
        deadline = time.monotonic() + timing.PATIENCE
        while True:
            try:
                return await self.thread.run(lambda: query(*args, **kwargs))
            except (OperationalError, InterfaceError):
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(timing.POLL)


def install_state_log() -> None:
    db.execute(_STATE_LOG)


def payouts() -> list[PayoutRecord]:
    return [PayoutRecord(id_, number, State(state), *rest) for id_, number, state, *rest in db.execute(_PAYOUTS)]


def count(state: State) -> int:
    return Payout.objects.filter(state=state).count()


def has_leased_send(payout_id: str) -> bool:
    return Payout.objects.filter(id=payout_id, state=State.SENDING).exists()


def unacknowledged_transfers() -> list[TransferRecord]:
    columns = ("account", "partner", "reference", "payout__amount", "payout__currency", "payout__state")
    rows = Transfer.objects.exclude(evidence__has_key="acknowledged_at").order_by("payout").values_list(*columns)
    return [TransferRecord(number_of(row[0]), row[1], row[2], row[3], row[4], State(row[5])) for row in rows]


def step_clock(to: float) -> None:
    connection.ensure_connection()
    with connection.wrap_database_errors:
        timing.step_database_clock(connection.connection, to)


def is_recovering() -> bool:
    return Installation.objects.get().is_recovering


def has_no_search() -> bool:
    return not registry.awaiting_lookup().exists()


def has_none_held_back() -> bool:
    """By the questions that follow a start of the database, or by a network's hold."""
    held = f"SELECT 1 FROM payouts_payout AS p WHERE send_at <= $1 AND NOT {network_holds.NOT_HELD} LIMIT 1"
    is_asked_for = Payout.objects.filter(state__in=NOT_OVER, control__has_key="start_check").exists()
    return not (is_asked_for or db.execute(held, [clock.now()] * 2))


def is_statement_idle(statement_id: int) -> bool:
    return not Statement.objects.filter(id=statement_id, state__in=BUSY).exists()


def suspended_keys() -> list[int]:
    return list(actions.suspended_keys().values_list("id", flat=True))


def open_proposals() -> list[str]:
    return [each.get_absolute_url() for each in Proposal.objects.filter(state=ProposalState.PROPOSED)]


def count_lost_leases() -> int:
    return Event.objects.filter(type="lease.lost").count()


def count_acts(action: str) -> int:
    return AuditEntry.objects.filter(action=action).count()


def acts_of_people() -> dict[str, list[datetime]]:
    """By payout."""
    acts = defaultdict(list)
    for payout_id, at in AuditEntry.objects.exclude(payout=None).values_list("payout", "at"):
        acts[str(payout_id)].append(at)
    return dict(acts)


def discrepancies() -> list[DiscrepancyRecord]:
    rows = Discrepancy.objects.filter(closed_at=None).values_list("kind", "partner", "payout", "amount")
    return [
        DiscrepancyRecord(DiscrepancyKind(kind), slug, str(id_) if id_ else None, amount)
        for kind, slug, id_, amount in rows
    ]


def feed_horizon() -> tuple[int, int]:
    """The oldest transaction that is open, and the next to begin."""
    ends = "pg_snapshot_xmin(s)::text::bigint, pg_snapshot_xmax(s)::text::bigint"
    ((oldest, next_),) = db.execute(f"SELECT {ends} FROM pg_current_snapshot() AS s")
    return oldest, next_
