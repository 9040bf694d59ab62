"""Old records come back, noticed or not, while people cancel and approve, and one partner denies what it has."""

from random import Random

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from msgspec.structs import replace

from partners.readings import CallKind
from payouts.policy import restore_search, start_checks
from payouts.policy.change import LostTransferRow
from payouts.policy.context import DatabaseStart, Recovery, WrittenWord
from payouts.policy.facts import HoldForApproval, NotAllowedError, Reevaluate, Release, Retry, Stop
from payouts.policy.states import LostEnding, Reason, State
from tests.support.simulation import FINAL_SECONDS, SPANS, Simulation
from tests.support.story import Story

BOTH = ("a", "b")
REFUNDS = {"payout.failed", "payout.cancelled"}


class Restores(Simulation):
    """Partner b's "not found" is never final. Either it is sometimes wrong, or some restores go unnoticed."""

    def __init__(self, random):
        super().__init__(random)
        hold = random.choice([None, HoldForApproval(Reason.OVER_CEILING)])
        story = self.story = Story(partners=BOTH, first=hold, not_found_final_seconds=FINAL_SECONDS)
        settings = story.context.settings | {"b": replace(story.context.settings["b"], not_found_final_seconds=None)}
        story.context = replace(
            story.context, settings=settings, database_start=DatabaseStart(1, lambda corridor: BOTH)
        )
        self.b_denies = random.random() < 0.5
        self.is_answered = not hold
        self.is_refunded = self.is_stopping = False
        self.back_up()

    def back_up(self):
        self.backup = self.story.payout, self.story.context.recovery, self.is_answered, self.is_stopping

    def restore(self):
        story, control = self.story, self.story.payout.control
        ended = control.stopped or (control.stop_request and control.stop_request.state)
        story.payout, was_recovery, self.is_answered, was_stopping = self.backup
        # Nothing but the replaced records can tell of a cancellation, or of a request that is still on its way.
        is_traceable = not (self.b_denies or self.is_stopping or self.is_on_its_way or was_recovery)
        self.is_stopping, story.rows = was_stopping, []
        story.context = replace(
            story.context, database_start=replace(story.context.database_start, id=story.context.database_start.id + 1)
        )
        if is_traceable and self.random.random() < 0.7:
            story.context = replace(story.context, recovery=None)
            story.unavailable(self.random.choice(BOTH))
        else:
            self.is_stopping |= bool(ended)
            self.recover({story.payout.reference: LostEnding(ended)} if ended else {})

    def recover(self, endings):
        story = self.story
        story.context = replace(
            story.context, recovery=Recovery(story.now, None, lambda corridor: BOTH, endings=endings)
        )
        story.tell(Reevaluate())

    @property
    def is_on_its_way(self):
        return any(deadline for deadline, _ in self.waiting)

    def unless_restored(self, happening):
        start = self.story.context.database_start
        self.later(lambda: self.story.context.database_start is start and happening())

    def make(self, lease):
        address = self.story.address_of(lease)
        if lease.kind is CallKind.CHECK and self.b_denies and address[0] == "b" and self.bad_luck(0.7):
            self.unless_restored(lambda: self.story.reply(lease, "not_found"))
        elif lease.kind is CallKind.CHECK and self.story.payout.control.start_check:
            said = self.books.get(address, ("not_found",))
            self.unless_restored(lambda: self.story.reply(lease, *said))
        else:
            super().make(lease)

    def make_calls(self):
        """Whole ones, since a search takes many."""
        for _ in range(self.random.choice([1, 3, 20])):
            before = len(self.waiting)
            self.work()
            for _ in range(2):
                if len(self.waiting) > before:
                    self.waiting.pop()[1]()
            self.judge()

    def give_word(self):
        story = self.story
        if story.context.recovery and not (self.is_on_its_way or story.context.recovery.words):
            word = WrittenWord(story.now, frozenset(reference for partner, reference in self.books if partner == "b"))
            story.context = replace(story.context, recovery=replace(story.context.recovery, words={"b": word}))
            story.tell(Reevaluate())

    def meddle(self):
        """Nobody retries a payout that they have refunded."""
        fact = self.random.choices([Release("two"), Retry("one"), Stop(State.CANCELLED, "one")], [4, 3, 1])[0]
        try:
            if not (self.is_refunded and isinstance(fact, Retry)):
                self.story.tell(fact)
                self.is_answered |= not isinstance(fact, Retry)
                self.is_stopping |= isinstance(fact, Stop)
        except NotAllowedError:
            self.story.unavailable(*self.random.sample(BOTH, self.random.randint(0, 1)))

    def judge(self):
        story = self.story
        if any(isinstance(row, LostTransferRow) for row in story.rows):
            story.rows = [row for row in story.rows if not isinstance(row, LostTransferRow)]
            self.recover({})
        moved = sum(said[0] in ("paid", "accepted") for said in self.books.values())
        self.is_refunded |= bool(REFUNDS & {event.type for event in story.events})
        assert moved <= 1, "It is paid twice."
        assert not (moved and self.is_refunded), "It is paid, and refunded."
        assert sum(not each.closed for each in story.payout.transfers) <= 1

    def calm_down(self):
        self.calm = True
        self.story.unavailable()
        for _ in range(25):
            self.pass_time(3600)
            self.make_calls()
            while self.waiting:
                self.deliver()
                self.judge()
            self.give_word()
        payout = self.story.payout
        if payout.state is State.UNSURE and payout.overdue and not payout.control.in_restore_search:
            return payout.state  # a person has been called
        assert restore_search.allows_sending(payout), "It still waits for a search, or to be stopped."
        assert payout.state is not State.HELD or not self.is_answered, "It is held, and nobody will approve it."
        assert not self.is_stopping or payout.state in (State.CANCELLED, State.FAILED, State.PAID)
        if self.story.context.recovery:  # or else a payout that waits for a person has yet to be asked about
            assert (payout.state is State.PAID) == (("paid",) in self.books.values())
        return payout.state

    def run(self):
        steps = {self.make_calls: 10, self.deliver: 6, self.meddle: 4, self.give_word: 1}
        steps |= {lambda: self.pass_time(self.random.choice(SPANS)): 5, self.back_up: 0.3, self.restore: 1.5}
        for step in self.random.choices(list(steps), list(steps.values()), k=70):
            step()
            self.judge()
        return self.calm_down()


class RestoredPayout(RuleBasedStateMachine):
    context = None

    @initialize(random=st.randoms(use_true_random=True))
    def order(self, random):
        self.context = Restores(random)

    @rule()
    def a_worker_makes_some_calls(self):
        self.context.make_calls()

    @rule()
    def a_worker_leases_what_is_due(self):
        self.context.work()

    @rule()
    def something_on_its_way_arrives(self):
        self.context.deliver()

    @rule(seconds=st.sampled_from(SPANS))
    def time_passes(self, seconds):
        self.context.pass_time(seconds)

    @rule()
    def a_person_acts(self):
        self.context.meddle()

    @rule()
    def a_backup_is_taken(self):
        self.context.back_up()

    @rule()
    def the_backup_is_restored(self):
        self.context.restore()

    @rule()
    def two_people_enter_the_partners_word(self):
        self.context.give_word()

    @invariant()
    def nobody_is_paid_twice_or_paid_and_refunded(self):
        self.context.judge()

    def teardown(self):
        if self.context:
            self.context.calm_down()


def test_no_restore_does_damage():
    search = settings(max_examples=40, stateful_step_count=50, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(RestoredPayout, settings=search)


def test_long_seeded_stories_of_restores_settle():
    endings = {Restores(Random(seed)).run() for seed in range(100)}
    assert {State.PAID, State.FAILED, State.CANCELLED, State.DEAD_LETTER} <= endings


@pytest.mark.parametrize(
    ("module", "name", "instead"),
    [
        (start_checks, "begin", lambda change, **_: False),
        (restore_search, "_needs_written_word", lambda *_: False),
        (restore_search, "_apply_lost_ending", lambda *_: None),
    ],
)
def test_they_find_the_damage_without_a_safeguard(monkeypatch, module, name, instead):
    monkeypatch.setattr(module, name, instead)
    with pytest.raises(AssertionError, match="It is paid"):
        [Restores(Random(seed)).run() for seed in range(300)]
