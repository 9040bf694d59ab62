"""The shared clock, on simulated machines whose wall clock steps."""

from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partners.clock import DRIFT, SLOWDOWN
from payouts.base import timekeeping
from payouts.base.timekeeping import ClockRecord, ClockState

START = 1_800_000_000
HOUR = 3600
YEAR = 365 * 24 * HOUR


def moment(seconds):
    return seconds and datetime.fromtimestamp(seconds, UTC)


class Site:
    """Machines that share a database. `true` is the real time, which none of them knows."""

    def __init__(self):
        self.true, self.error, self.record = START, 0, ClockRecord(START, START)
        self._boots = count()
        self.machines = [self.boot(), self.boot()]
        self.work(1)

    def boot(self):
        return f"boot {next(self._boots)}", self.true - 100

    def read(self, machine):
        name, booted_at = machine
        monotonic, wall = self.true - booted_at, self.true + self.error
        if (at := timekeeping.read(self.record, name, monotonic, wall)) is None:
            self.record = timekeeping.restart(self.record, wall)
            at = self.record.at
        self.record = timekeeping.beat(self.record, name, monotonic, wall, at)
        return at

    def work(self, seconds, every=2):
        for _ in range(max(seconds // every, 1)):
            self.true += min(every, seconds)
            readings = [self.read(machine) for machine in self.machines]
            assert max(readings) - min(readings) < 0.25
        return self.record.at

    def reboot(self, seconds):
        self.true += seconds
        self.machines = [self.boot(), self.boot()]
        return self.work(1)

    @property
    def state(self):
        record = self.record
        gaps = tuple((moment(start), moment(end)) for start, end in record.gaps)
        behind = timedelta(seconds=record.wall - record.at)
        return ClockState(gaps, behind, moment(record.slowed_until), moment(record.lost_at))

    def has_waited(self, since, seconds):
        return self.state.surely_after(moment(since), timedelta(seconds=seconds)) <= moment(self.record.at)


@pytest.mark.parametrize("step", [20 * 60, -HOUR, 10 * YEAR, -50 * YEAR])
def test_a_step_that_is_put_right_leaves_no_trace(step):
    site = Site()
    site.error = step
    assert site.work(8) == pytest.approx(site.true, abs=0.5)
    site.error = 0
    assert site.work(60) == pytest.approx(site.true, abs=0.1)
    assert not site.record.gaps


def test_a_step_forward_that_lasts_is_followed_and_shortens_no_wait():
    site = Site()
    site.error = 20 * 60
    sent_at = site.work(590)
    assert site.work(60) == pytest.approx(site.true + site.error, abs=0.1)
    site.work(830)
    assert not site.has_waited(sent_at, 900)
    site.work(20)
    assert site.has_waited(sent_at, 900)


def test_a_step_back_that_lasts_is_made_up_without_going_back_or_stopping():
    site = Site()
    site.error = -120
    before = site.work(10)
    assert site.work(100) - before == pytest.approx(100 * (1 - SLOWDOWN), abs=1)
    assert site.work(1400) == pytest.approx(site.true + site.error, abs=0.1)


def test_a_step_while_no_process_runs_is_not_believed():
    site = Site()
    site.true, site.error = site.true + 60, 20 * 60
    assert site.work(1) == pytest.approx(site.true, abs=0.1)


def test_the_time_that_every_machine_was_off_counts_toward_no_wait():
    site = Site()
    sent_at = site.record.at
    site.error = 20 * 60
    assert site.reboot(30) == pytest.approx(site.true + site.error)
    assert not site.has_waited(sent_at, 300)


def test_a_machine_that_wakes_in_the_far_future_does_not_take_the_clock_there():
    site = Site()
    site.error = 40 * YEAR
    assert site.reboot(30) < site.true
    site.error = 0
    assert site.work(700) == pytest.approx(site.true, abs=0.1)


def test_a_machine_that_always_boots_hours_fast_gets_no_further_ahead():
    """As when its hardware clock keeps local time, until the network puts that right."""
    site = Site()
    for _ in range(3):
        site.error = 3 * HOUR
        site.reboot(14 * HOUR)
        site.error = 0
        assert site.work(10) - site.true < 3 * HOUR + 1


def test_a_clock_that_was_ahead_is_right_after_a_night_off_and_stretches_no_deadline():
    site = Site()
    site.error = -HOUR
    sent_at = site.work(10)
    assert site.reboot(14 * HOUR) == pytest.approx(site.true + site.error, abs=0.1)
    assert site.state.most_passed(moment(sent_at), moment(site.record.at)) >= timedelta(hours=14)


def test_a_year_in_a_cupboard_is_caught_up_with_in_minutes():
    site = Site()
    site.reboot(YEAR)
    assert site.work(620) == pytest.approx(site.true, abs=0.1)


HAPPENINGS = st.one_of(
    st.tuples(st.just("work"), st.sampled_from([2, 10, 620])),
    st.tuples(st.just("step"), st.sampled_from([0, 5, -5, 1200, -HOUR, YEAR])),
    st.tuples(st.sampled_from(["idle", "reboot"]), st.sampled_from([30, HOUR])),
    st.tuples(st.just("join"), st.just(0)),
)


@settings(max_examples=60)
@given(st.lists(HAPPENINGS, max_size=8))
def test_whatever_happens_it_never_goes_back_and_no_wait_is_cut_short(happenings):
    site = Site()
    readings = [(site.true, site.record.at)]
    for what, amount in happenings:
        match what:
            case "work":
                site.work(amount)
            case "step":
                site.error = amount
            case "idle":
                site.true += amount
            case "reboot":
                site.reboot(amount)
            case "join":
                site.machines = [site.machines[-1], site.boot()]
        assert site.work(1) > readings[-1][1]
        for true, at in readings:
            assert not site.has_waited(at, (site.true - true) * (1 + 2 * DRIFT) + timekeeping.FRESH_SECONDS)
        readings.append((site.true, site.record.at))
