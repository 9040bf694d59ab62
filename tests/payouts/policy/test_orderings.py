"""The policy function under orderings that the drill rarely meets."""

from random import Random

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from payouts.policy import statements, transfer_status, watched_senders
from payouts.policy.states import State
from tests.support.simulation import SPANS, Simulation
from tests.support.watched_simulation import WatchedSimulation

SEARCH = settings(max_examples=120, stateful_step_count=60, suppress_health_check=list(HealthCheck))


class OnePayout(RuleBasedStateMachine):
    """Hypothesis chooses what happens next, and shrinks a story that does damage."""

    context = None

    @initialize(random=st.randoms(use_true_random=True), kind=st.sampled_from([Simulation, WatchedSimulation]))
    def order(self, random, kind):
        self.context = kind(random)

    @rule()
    def a_worker_leases_what_is_due(self):
        self.context.work()

    @rule()
    def a_worker_makes_a_whole_call(self):
        before = len(self.context.waiting)
        self.context.work()
        for _ in range(2):
            if len(self.context.waiting) > before:
                self.context.waiting.pop()[1]()

    @precondition(lambda self: self.context.waiting)
    @rule(place=st.integers(0, 20))
    def something_on_its_way_arrives(self, place):
        self.context.waiting.pop(place % len(self.context.waiting))[1]()

    @rule(seconds=st.sampled_from(SPANS))
    def time_passes(self, seconds):
        self.context.pass_time(seconds)

    @rule()
    def a_person_acts(self):
        self.context.meddle()

    @rule()
    def a_statement_is_issued(self):
        self.context.import_statement()

    @rule()
    def a_wrong_statement_is_imported_or_withdrawn(self):
        self.context.import_wrong_statement()

    @invariant()
    def nobody_is_paid_twice_and_the_state_has_its_evidence(self):
        self.context.judge()

    def teardown(self):
        if self.context:
            self.context.calm_down()


def test_no_ordering_does_damage():
    run_state_machine_as_test(OnePayout, settings=SEARCH)


def test_the_machine_finds_the_damage_when_doubt_does_not_stick(monkeypatch):
    monkeypatch.setattr(transfer_status, "NOT_TAKEN", (*transfer_status.NOT_TAKEN, "unknown"))
    with pytest.raises(AssertionError, match="paid"):
        run_state_machine_as_test(
            OnePayout, settings=settings(SEARCH, phases=[Phase.generate], report_multiple_bugs=False)
        )


@pytest.mark.parametrize("kind", [Simulation, WatchedSimulation])
def test_long_seeded_stories_settle_or_call_a_person(kind):
    endings = {kind(Random(seed)).run() for seed in range(400)}
    assert {State.PAID, State.FAILED, State.CANCELLED, State.DEAD_LETTER} <= endings


@pytest.mark.parametrize(
    ("kind", "module", "name", "broken"),
    [
        (Simulation, statements, "take_back_payment", lambda change, transfer: None),
        (WatchedSimulation, watched_senders, "reported_at", lambda send, now: None),
        (WatchedSimulation, watched_senders, "discount_report", lambda change, transfer, report: report),
        (WatchedSimulation, watched_senders, "claim_resend", lambda change, fact: None),
    ],
)
def test_the_stories_find_the_damage_when_a_rule_is_taken_out(monkeypatch, kind, module, name, broken):
    monkeypatch.setattr(module, name, broken)
    with pytest.raises(AssertionError, match="paid"):
        all(kind(Random(seed)).run() for seed in range(400))
