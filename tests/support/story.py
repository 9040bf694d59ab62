"""Tells the policy a story, with no database and no HTTP."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

from msgspec.structs import replace

from partners.errors import ErrorCode, PartnerError
from partners.readings import CallKind, Reading, Verdict
from partners.settings import DAY_SECONDS, PartnerSettings
from payouts.policy import decide
from payouts.policy.change import AlertRow, ClearedRow, DecisionRow, DiscrepancyRow, EventRow
from payouts.policy.context import PolicyContext, Recovery, Route
from payouts.policy.facts import (
    Approve,
    CallSlot,
    MatchedLine,
    NotAllowedError,
    Propose,
    Reevaluate,
    Reply,
    StatementLines,
)
from payouts.policy.snapshot import OpenDecision, Payout, Recipient
from payouts.policy.statements import line_statuses
from payouts.policy.states import DecisionKind, LineKind
from payouts.policy.transfer_status import MISSES_TO_GIVE_UP

START = datetime(2027, 1, 1, tzinfo=UTC)
CORRIDOR = ("ZM", "ZMW", "bank")
TERMS = PartnerSettings(refuses_duplicates_seconds=DAY_SECONDS)


def reading(verdict, code=None, retry_after=None, **more):
    return Reading(Verdict(verdict), PartnerError(ErrorCode(code), retry_after=retry_after) if code else None, **more)


class Story:
    """One payout. Each step waits until its call is due, and fails if the policy would not make that call."""

    def __init__(self, *, partners=("a",), watched=False, expires_in=None, pinned="", first=None, **settings):
        routes = [Route(slug, priority=number) for number, slug in enumerate(partners)]
        self.context = PolicyContext("here", dict.fromkeys(partners, replace(TERMS, **settings)), {CORRIDOR: routes})
        self.now, self.rows = START, []
        self.payout = self._as_ordered = Payout(
            id="1",
            reference="order-1",
            amount=Decimal("250.50"),
            currency="ZMW",
            recipient=Recipient("Amani Mfano", "ZM", "bank", "0012"),
            created_at=START,
            watched=watched,
            pinned_partner=pinned,
            expires_at=expires_in and START + timedelta(seconds=expires_in),
        )
        if not watched:
            self.tell(first or Reevaluate())

    def tell(self, *facts):
        self.now += timedelta(milliseconds=1)
        self.change = decide(self.payout, facts, self.context, self.now)
        self.payout = self.change.payout
        self.rows += self.change.rows
        return self

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self.tell(Reevaluate())

    def unavailable(self, *partners):
        self.context = replace(self.context, unavailable=frozenset(partners))
        return self.tell(Reevaluate())

    def lease(self, kind):
        """Starts the next call, which must be of this kind."""
        for _ in range(5):  # a timer may come first
            payout = self.payout
            if payout.send_at and payout.partner not in self.context.unavailable:
                self.now = max(self.now, payout.send_at)
                self.tell(CallSlot(CallKind.SEND, payout.partner))
            else:
                assert payout.check_at, "Nothing is due."
                self.now = max(self.now, payout.check_at)
                self.tell(CallSlot(CallKind.CHECK, payout.check_partner))
            if self.change.started:
                break
        assert self.change.started.kind == kind
        return self.change.started

    def reply(self, lease, *said, **more):
        return self.receive(lease.kind, self.address_of(lease), lease.began_at, reading(*said, **more))

    def address_of(self, lease):
        """The partner and the reference that a call is about."""
        return (lease.partner, lease.reference) if lease.reference else self._address(lease.transfer)

    def send(self, *said, **more):
        return self.reply(self.lease("send"), *said, **more)

    def check(self, *said, **more):
        return self.reply(self.lease("check"), *said, **more)

    def callback(self, *said, transfer=1, authenticated=True, **more):
        read = reading(*said, **more)
        return self.receive(CallKind.CALLBACK, self._address(transfer), self.now, read, authenticated=authenticated)

    def observe(self, kind, *said, transfer="t1", at=None, imported=False, slow_by=0, authenticated=True, **more):
        at = START + timedelta(seconds=at) if at is not None else self.now
        self.now = max(self.now, at)
        at -= timedelta(seconds=slow_by)
        reply = Reply(
            id="1",
            partner="a",
            transfer=transfer,
            kind=CallKind(kind),
            began_at=at,
            ended_at=at,
            reading=reading(*said, **more),
            observation_id=uuid4().hex,
            imported=imported,
            authenticated=authenticated,
        )
        return self.tell(reply)

    def statements(self, *lines, transfer=1):
        """Each line is a kind, or a kind with what is odd about it."""
        usual = {"amount": self.payout.amount, "currency": "ZMW", "day": self.now.date(), "latest": self.now}
        described = [(line, {}) if isinstance(line, str) else line for line in lines]
        fact = StatementLines(
            transfer,
            tuple(MatchedLine(kind=LineKind(kind), where="0012.csv, row 2", **usual | odd) for kind, odd in described),
        )
        self.statuses = line_statuses(self.tell(fact).change, fact)
        return self

    def decide(self, kind, **more):
        decision = OpenDecision(id="d", kind=DecisionKind(kind), proposed_by="one", **more)
        return self.tell(Propose(decision)).tell(Approve("d", "two"))

    def failed_checks(self):
        """As many as it takes for a partner to count as beyond asking."""
        for _ in range(MISSES_TO_GIVE_UP):
            self.check("unknown", "timeout")
        return self

    def restore(self, backup, *, priorities):
        """With `backup` None our records lack the payout, and it is ordered again."""
        routes = [Route(slug, priority=number) for number, slug in enumerate(priorities)]
        recovery = Recovery(self.now, None, lambda corridor: list(self.context.settings))
        self.context = replace(self.context, routes={CORRIDOR: routes}, recovery=recovery)
        self.payout, self.rows = backup or replace(self._as_ordered, created_at=self.now), []
        return self.tell(Reevaluate())

    def _address(self, number):
        transfer = self.payout.transfer(number)
        return transfer.partner, transfer.reference

    def receive(self, kind, address, began_at, said, **more):
        self.now += timedelta(milliseconds=1)
        return self.tell(
            Reply(
                id=str(self.now),
                partner=address[0],
                transfer=address[1],
                kind=kind,
                began_at=began_at,
                ended_at=self.now,
                reading=said,
                **more,
            )
        )

    def _rows(self, kind):
        return [row for row in self.rows if isinstance(row, kind)]

    state = property(lambda self: self.payout.state)
    will_send = property(lambda self: self.payout.send_at is not None)
    partners = property(lambda self: [transfer.partner for transfer in self.payout.transfers])
    alerts = property(lambda self: [row.kind for row in self._rows(AlertRow)])
    discrepancies = property(lambda self: [row.kind for row in self._rows(DiscrepancyRow)])
    events = property(lambda self: [row for row in self._rows(EventRow) if row.payload])
    decision = property(lambda self: self._rows(DecisionRow)[-1])

    told = property(lambda self: [event.type.removeprefix("payout.") for event in self.events])

    @property
    def open_discrepancies(self):
        """As the database keeps them: one of a kind at a time."""
        found = {}
        for row in self._rows(DiscrepancyRow | ClearedRow):
            key = (row.transfer_number, row.kind, row.occurrence)
            if isinstance(row, ClearedRow):
                found.pop(key, None)
            else:
                found[key] = row.kind
        return list(found.values())

    def refusal(self, fact):
        """Why the policy does not allow it. Nothing is changed."""
        try:
            decide(self.payout, [fact], self.context, self.now)
        except NotAllowedError as error:
            return str(error)
        return ""

    def seconds_until(self, moment):
        return (moment - self.now).total_seconds()
