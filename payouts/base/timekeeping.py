"""How processes agree on the shared clock through one stored record. It reads no clock and no database itself.

PostgreSQL has only a wall clock. So each machine notes in the record what its monotonic clock read, and those notes
bound how far the shared clock can have moved since. Times are seconds since 1970.
"""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from partners.clock import DRIFT, SLOWDOWN, CatchUp

BEAT_SECONDS = 1  # how often a machine that is at work writes its note
FRESH_SECONDS = 3  # a record this new shows that some machine is keeping the clock
NOTICE_SECONDS = 5  # by then every process that is at work has read the record
STEP_SECONDS = 1  # a smaller step is made up as drift
KEEP_NOTES_SECONDS = 3600
# A step forward is followed once it has lasted this long, or this share of its size. A mistake is usually put right
# sooner, and the clock could not follow that back.
TRUST_AFTER_SECONDS = 600
TRUST_AFTER_SHARE = 1 / 24
LONGEST_LIKELY_STOP_SECONDS = 180 * 24 * 3600  # a machine that wakes later than this may only have a bad battery
MAX_GAPS = 20  # older ones are merged


class MachineNote(Struct, frozen=True, array_like=True):
    monotonic: float
    at: float


class ClockStep(Struct, frozen=True):
    at: float
    at_boot: bool = False


class ClockRecord(Struct, frozen=True, omit_defaults=True):
    at: float
    wall: float
    notes: dict[str, MachineNote] = {}  # by machine
    catch_up: CatchUp = CatchUp()
    step: ClockStep | None = None  # the latest
    gaps: tuple[tuple[float, float], ...] = ()  # where it moved further than any machine could vouch for
    slowed_until: float | None = None
    lost_at: float | None = None  # more time may have passed before this than the clock shows, by any amount


class ClockState(Struct, frozen=True):
    """Where the clock may have differed from real time. By default it never has.

    A wait before a resend takes the least time that can have passed. A deadline, such as a vendor's memory, takes the
    most.
    """

    gaps: tuple[tuple[datetime, datetime], ...] = ()  # it jumped over these on the wall clock's word, oldest first
    behind: timedelta = timedelta()  # the wall clock. This much may have passed unseen, as in a paused machine.
    slowed_until: datetime | None = None
    lost_at: datetime | None = None  # any amount of time may have passed unseen before this

    def surely_after(self, since: datetime, wait: timedelta) -> datetime:
        """The reading at which `wait` has passed, without counting any gap."""
        at = since + wait
        for start, end in self.gaps:
            if start < at and end > since:
                at += end - max(start, since)
        return at

    def most_passed(self, since: datetime, now: datetime) -> timedelta:
        if self.lost_at and self.lost_at > since:
            return timedelta.max
        slowed = max(min(self.slowed_until or since, now) - since, timedelta())
        return now - since + max(self.behind, timedelta()) + slowed * (SLOWDOWN / (1 - SLOWDOWN))


def read(record: ClockRecord, machine: str, monotonic: float, wall: float) -> float | None:
    """What the clock reads. None where this machine cannot tell, and no other has written just now."""
    waited = wall - record.wall
    by_wall = record.catch_up.advance(record.at, max(waited, 0), wall)
    is_fresh = -STEP_SECONDS <= waited <= FRESH_SECONDS
    if (note := record.notes.get(machine)) and monotonic >= note.monotonic:
        least, most = record.catch_up.bounds(note.at, monotonic - note.monotonic)
        if record.at <= note.at + NOTICE_SECONDS:
            return max(min(max(by_wall, least), most), record.at)
        # This machine was idle or paused while others kept the clock, so its note can only confirm.
        is_fresh = is_fresh or (waited >= 0 and abs(by_wall - note.at - (monotonic - note.monotonic)) <= FRESH_SECONDS)
    return by_wall if is_fresh else None


def is_due(record: ClockRecord, machine: str, monotonic: float) -> bool:
    note = record.notes.get(machine)
    return note is None or not 0 <= monotonic - note.monotonic < BEAT_SECONDS


def restart(record: ClockRecord, wall: float) -> ClockRecord:
    """After every machine has rebooted, only the wall clock can say how long that took, and it may have stepped."""
    waited = wall - record.wall
    soonest = record.at + FRESH_SECONDS  # and so later than any time that was issued before
    was_ahead = record.at > record.wall + STEP_SECONDS  # kept, this would add up over boots with a fast hardware clock
    record = replace(record, wall=wall, notes={}, catch_up=CatchUp())
    if waited > LONGEST_LIKELY_STOP_SECONDS:
        record = replace(record, step=ClockStep(soonest, at_boot=True))
        at = soonest
    elif waited < 0 or was_ahead:
        at = max(wall, soonest)
        record = replace(record, step=ClockStep(at), lost_at=at)
    else:
        at = max(record.at + waited, soonest)
    return replace(record, at=at, gaps=with_gap(record, record.at, at))


def with_gap(record: ClockRecord, start: float, end: float) -> tuple[tuple[float, float], ...]:
    gaps = (*record.gaps, (start, end))
    return gaps if len(gaps) <= MAX_GAPS else ((gaps[0][0], gaps[1][1]), *gaps[2:])


def beat(record: ClockRecord, machine: str, monotonic: float, wall: float, at: float) -> ClockRecord:
    """The record to store, given what `read` returned."""
    plan, passed = record.catch_up, at - record.at
    if plan.jump_at is not None and at >= plan.jump_at:
        record = replace(record, gaps=with_gap(record, plan.jump_at, plan.jump_at + plan.jump_by))
        plan, passed = CatchUp(), passed - plan.jump_by
    slack = STEP_SECONDS + passed * (DRIFT if plan.slow_from is None else 2 * SLOWDOWN)
    if abs(wall - record.wall - passed) > slack:
        record = replace(record, step=ClockStep(at))
    notes = {name: note for name, note in record.notes.items() if note.at > at - KEEP_NOTES_SECONDS}
    return replace(
        record,
        at=at,
        wall=wall,
        notes=notes | {machine: MachineNote(monotonic, at)},
        catch_up=_plan(plan, record.step, at, wall - at),
        slowed_until=record.slowed_until if plan.slow_from is None else at,
    )


def _trusted_after(step: ClockStep | None, behind: float) -> float:
    return max(TRUST_AFTER_SECONDS, 0 if step and step.at_boot else behind * TRUST_AFTER_SHARE)


def _plan(plan: CatchUp, step: ClockStep | None, at: float, behind: float) -> CatchUp:
    if plan.jump_at is not None:
        return plan
    if behind < -STEP_SECONDS or (plan.slow_from is not None and behind < -DRIFT):
        return CatchUp(slow_from=plan.slow_from or at + NOTICE_SECONDS)
    lasted = at - step.at if step else float("inf")
    if behind > STEP_SECONDS and lasted >= _trusted_after(step, behind):
        return CatchUp(jump_at=at + NOTICE_SECONDS, jump_by=behind - 2 * NOTICE_SECONDS * DRIFT)
    return CatchUp()
