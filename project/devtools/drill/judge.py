"""Compares our records with the vendors' books, and reports. A payout and its transfers are paired by recipient."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from statistics import median

from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Entry, Status
from payouts.policy.states import NOT_OVER, DiscrepancyKind, State
from project.devtools.drill.clients import StateEvent
from project.devtools.drill.counters import Counters, Disturbance
from project.devtools.drill.records import DiscrepancyRecord, PayoutRecord
from project.devtools.drill.vendors import LIES

WIDTH = 76


class Damage(StrEnum):
    PAID_TWICE = "Recipients paid twice"
    REFUNDED_THOUGH_PAID = "Refunded though paid"
    REFUNDED_TWICE = "Refunded twice"
    DISAGREES = "Paid there but not here, or here but not there"
    LOST = "Accepted payouts lost, or left open with no check due and no person called"
    NO_EVENT = "State changes without their event"
    UNSETTLED = "Payouts that did not settle once the faults stopped"
    FALSE_DISCREPANCY = "Discrepancies that no vendor's lie explains"
    MISSED_LIE = "Vendors' lies that went unnoticed"


# What each lie must be found as, where it did harm.
_FOUND_AS = {
    Fault.WRONG_AMOUNT: {DiscrepancyKind.AMOUNT_MISMATCH},
    Fault.BOOK_MORE: {DiscrepancyKind.AMOUNT_MISMATCH},
    Fault.BOOK_TWICE: {DiscrepancyKind.PAID_TWICE},
    Fault.BOOK_NOTHING: {DiscrepancyKind.MISSING_AT_PARTNER},
    Fault.BOOK_UNNAMED: {DiscrepancyKind.MISSING_AT_PARTNER},  # besides its unknown line
    Fault.BOOK_A_FAILURE: {DiscrepancyKind.PAID_BUT_NOT_RECORDED, DiscrepancyKind.PAID_TWICE},
    Fault.VANISH: {DiscrepancyKind.PAID_BUT_NOT_RECORDED, DiscrepancyKind.PAID_TWICE},
    Fault.REVERSE: {DiscrepancyKind.RETURNED},
}
_IN_FLIGHT = (State.UNSURE, State.SENDING, State.PENDING)


@dataclass(frozen=True, kw_only=True)
class JudgeInput:
    books: Mapping[int, Sequence[tuple[str, Entry]]]  # the vendors', by recipient
    accepted: Mapping[int, set[str]]
    events: Mapping[int, Sequence[StateEvent]]
    refunded_unasked: Collection[int] = ()
    called_paid: Collection[int] = ()  # while they were in doubt, by a statement that was then withdrawn
    lies_exposed: Collection[int] = ()  # a statement had shown the payment, so the vendor's denial excuses nothing
    settled: Sequence[PayoutRecord]  # before the statements, which would put some mistakes right
    settled_at: datetime
    reconciled: Sequence[PayoutRecord]
    unsettled: set[str]
    discrepancies: Sequence[DiscrepancyRecord]
    acts_of_people: Mapping[str, Sequence[datetime]]


@dataclass
class Judgement:
    damage: dict[Damage, list[str]] = field(default_factory=lambda: {kind: [] for kind in Damage})
    lies: Counter[Fault] = field(default_factory=Counter)
    lies_found: Counter[Fault] = field(default_factory=Counter)  # as a discrepancy
    lies_harmless: Counter[Fault] = field(default_factory=Counter)  # our records were never wrong
    unsure: int = 0
    unsure_seconds: list[float] = field(default_factory=list)  # of each that settled with no person

    @property
    def is_clean(self) -> bool:
        return not any(self.damage.values())


@dataclass(frozen=True, kw_only=True)
class DrillReport:
    seed: int
    payouts: int
    vendors: int
    statement_lines: int
    judgement: Judgement
    counters: Counters
    faults: Counter[Fault]

    def lines(self) -> Iterator[str]:
        judgement = self.judgement
        extent = f"{self.payouts:,} payouts, {self.vendors} vendors, {self.statement_lines:,} statement lines"
        yield f"Seed {self.seed}: {extent}"
        yield "\nDamage"
        yield from (_row(kind, len(cases)) for kind, cases in judgement.damage.items())
        yield "\nUnsure payouts"
        yield _row("Were unsure at some time", judgement.unsure)
        if seconds := sorted(judgement.unsure_seconds):
            yield _row("Settled with no person", f"{len(seconds) / judgement.unsure:.1%}")
            yield _row("Median time to settle", f"{median(seconds):.1f} s")
            yield _row("99th percentile", f"{seconds[len(seconds) * 99 // 100]:.1f} s")
            yield _row("Longest", f"{seconds[-1]:.1f} s")
        yield "\nDisturbances"
        yield from (_row(kind, self.counters[kind]) for kind in Disturbance)
        yield "\nFaults injected"
        yield from (_row(fault, count) for fault, count in self.faults.items())
        yield _row("", "Told", "Found", "Harmless", heading="\nVendors' lies")
        for lie in LIES:
            yield _row(lie, judgement.lies[lie], judgement.lies_found[lie], judgement.lies_harmless[lie])
        yield "\nNo damage." if judgement.is_clean else "\nThe drill found damage."

    def findings(self) -> Iterator[str]:
        for kind, cases in self.judgement.damage.items():
            yield from (f"{kind}: {case}" for case in cases)


def judge(evidence: JudgeInput) -> Judgement:
    return _Judge(evidence).judgement


class _Judge:
    def __init__(self, evidence: JudgeInput) -> None:
        self._evidence, self.judgement = evidence, Judgement()
        self._found = defaultdict[str | None, list[DiscrepancyRecord]](list)
        for found in evidence.discrepancies:
            self._found[found.payout_id].append(found)
        self._unknown_lines = Counter((each.partner, each.amount) for each in self._found[None])
        settled, reconciled = ({each.id: each for each in ours} for ours in (evidence.settled, evidence.reconciled))
        for number in sorted(evidence.accepted.keys() | evidence.books.keys()):
            ids = evidence.accepted.get(number, set())
            if len(ids) == 1 and ids <= settled.keys() & reconciled.keys():
                self._judge_payout(settled[min(ids)], reconciled[min(ids)])
            else:
                self._note(Damage.LOST, number, f"callers were given {sorted(ids)}, and not one id that is still here")
        for partner, amount in self._unknown_lines.elements():
            self.judgement.damage[Damage.FALSE_DISCREPANCY].append(f"an unknown line of {amount} at {partner}")

    def _note(self, damage: Damage, number: int, what: str) -> None:
        books = self._evidence.books.get(number, ())
        there = ", ".join(f"{entry.status} at {slug} (fault: {entry.fault})" for slug, entry in books)
        self.judgement.damage[damage].append(f"drill-{number}: {what}. The vendors have: {there or 'nothing'}.")

    def _judge_payout(self, settled: PayoutRecord, reconciled: PayoutRecord) -> None:
        number, events = settled.number, self._evidence.events.get(settled.number, ())
        books = self._evidence.books.get(number, ())
        faults = {entry.fault for _, entry in books}
        payments = sum(entry.status is Status.PAID for _, entry in books)
        refunds = _count_refunds(events) + (number in self._evidence.refunded_unasked)
        if Fault.VANISH not in faults or number in self._evidence.lies_exposed:
            if payments > 1:
                self._note(Damage.PAID_TWICE, number, f"it is {settled.state} here")
            if payments and refunds:
                self._note(Damage.REFUNDED_THOUGH_PAID, number, f"it is {reconciled.state} here")
        if refunds > 1:
            self._note(Damage.REFUNDED_TWICE, number, f"callers were told {[str(each.state) for each in events]}")
        if not faults & {Fault.VANISH, Fault.WRONG_AMOUNT}:
            # Some vendors tell of a reversal only on their statement.
            ours = reconciled if Fault.REVERSE in faults else settled
            announced = () if number in self._evidence.called_paid else events
            # Where no check confirms it either, it stays paid until two people do.
            is_flagged = any(each.kind is DiscrepancyKind.RETURNED for each in self._found[ours.id])
            awaits_people = Fault.REVERSE in faults and ours.state is State.PAID and is_flagged
            if not awaits_people and (disagreement := _disagreement(ours, announced, [entry for _, entry in books])):
                self._note(Damage.DISAGREES, number, disagreement)
        if any(each.state in NOT_OVER and not each.is_attended for each in (settled, reconciled)):
            self._note(Damage.LOST, number, f"it is {settled.state}, and nothing is due")
        if settled.id in self._evidence.unsettled:
            self._note(Damage.UNSETTLED, number, f"it is still {settled.state}")
        for state in _without_event(reconciled.entered, events):
            self._note(Damage.NO_EVENT, number, f"the feed never told that it was {state}")
        self._judge_lies(reconciled)
        if not settled.is_watched:  # whose events are dated by a slow clock
            self._time_unsure(settled, events)

    def _judge_lies(self, ours: PayoutRecord) -> None:
        books = self._evidence.books.get(ours.number, ())
        lies, found = [pair for pair in books if pair[1].fault in LIES], self._found[ours.id]
        for each in found:
            if not any(each.kind in _FOUND_AS[entry.fault] for _, entry in lies):
                self._note(Damage.FALSE_DISCREPANCY, ours.number, f"{each.kind} at {each.partner}")
        for slug, entry in lies:
            self.judgement.lies[entry.fault] += 1
            if entry.fault is Fault.BOOK_UNNAMED:
                is_found = self._unknown_lines[slug, entry.amount] > 0
                self._unknown_lines[slug, entry.amount] -= is_found
            else:
                is_found = any(each.kind in _FOUND_AS[entry.fault] for each in found)
            if is_found:
                self.judgement.lies_found[entry.fault] += 1
            elif _is_harmless(entry, ours, [each for _, each in books if each.status is Status.PAID]):
                self.judgement.lies_harmless[entry.fault] += 1
            else:
                self._note(Damage.MISSED_LIE, ours.number, f"it is {ours.state}, with no discrepancy for {entry.fault}")

    def _time_unsure(self, ours: PayoutRecord, events: Sequence[StateEvent]) -> None:
        """From first being unsure until it was next known whether it was paid."""
        before = [each for each in events if each.at <= self._evidence.settled_at]
        if (first := next((place for place, each in enumerate(before) if each.state is State.UNSURE), None)) is None:
            return
        self.judgement.unsure += 1
        began = before[first].at
        ended = next((each.at for each in before[first:] if each.state not in _IN_FLIGHT), None)
        if ended and not any(began <= at <= ended for at in self._evidence.acts_of_people.get(ours.id, ())):
            self.judgement.unsure_seconds.append((ended - began).total_seconds())


def _disagreement(ours: PayoutRecord, events: Sequence[StateEvent], entries: Sequence[Entry]) -> str:
    is_paid = any(entry.status is Status.PAID for entry in entries)
    if is_paid != (ours.state is State.PAID):
        return f"it is {ours.state} here"
    was_ever_paid = any(entry.paid_at for entry in entries)
    if not was_ever_paid and any(each.state is State.PAID for each in events):
        return "callers were told that it was paid"
    return ""


def _count_refunds(events: Sequence[StateEvent]) -> int:
    """A restore may repeat what it lost, and callers are told to go by the reference then."""
    return max(Counter(each.restores for each in events if each.was_refunded).values(), default=0)


def _is_harmless(lie: Entry, ours: PayoutRecord, payments: Sequence[Entry]) -> bool:
    """A vanished payment may be found again or stay unsure, and a reversal may come before we hear of the payment."""
    if lie.fault is Fault.VANISH:
        return len(payments) == 1 and ours.state in (State.PAID, State.UNSURE)
    # The payment that followed the reversal may have met a lie of its own, which leaves it unsure.
    is_lied_about = ours.state is State.UNSURE and any(
        each.fault in (Fault.WRONG_AMOUNT, Fault.VANISH) for each in payments
    )
    is_right = len(payments) == (ours.state is State.PAID or is_lied_about)
    return lie.fault is Fault.REVERSE and ours.state is not State.RETURNED and is_right


def _without_event(entered: Sequence[str], events: Sequence[StateEvent]) -> Iterator[str]:
    """One write may pass through several states, so there may be more events than the state log has changes."""
    states, place = [each.state for each in events], 0
    for state in entered:
        try:
            place = states.index(State(state), place) + 1
        except ValueError:
            yield state


def _row(label: str, *values: int | str, heading: str = "") -> str:
    cells = "".join(f"{value:>10,}" if isinstance(value, int) else f"{value:>10}" for value in values)
    return f"{heading or f'  {label}':<{WIDTH + 10 + bool(heading) - len(cells)}}{cells}"
