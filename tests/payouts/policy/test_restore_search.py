"""After a restore, a payout is looked for before it is sent."""

from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest
from msgspec.structs import replace

from payouts.policy import restore_search
from payouts.policy.context import DatabaseStart, Recovery, WrittenWord
from payouts.policy.facts import ClaimResend, HoldForApproval, NotAllowedError, Reevaluate, Release, Retry, Stop
from payouts.policy.operator_actions import takes_two_to_send
from payouts.policy.snapshot import MAX_UNTRACED, derive_references
from payouts.policy.states import Reason, State
from tests.support.simulation import SPANS, Simulation
from tests.support.story import START, Story, reading

BOTH = ("a", "b")


def search(story, **has):
    """Answers each of its checks: `a={1: ("paid",)}` is what partner a says of the first transfer."""
    asked = []
    while story.payout.control.in_restore_search and not story.payout.control.restore_search.awaits_word:
        lease = story.lease("check")
        partner, _ = story.address_of(lease)
        asked.append((partner, lease.transfer))
        story.reply(lease, *has.get(partner, {}).get(lease.transfer, ("not_found",)))
    return asked


def restored():
    return Story(partners=BOTH, not_found_final_seconds=900).restore(None, priorities="ba")


def test_it_is_sent_only_once_every_number_has_been_asked_for_at_every_partner():
    story = restored()
    assert sorted(search(story)) == [(each, number + 1) for each in BOTH for number in range(MAX_UNTRACED)]
    assert story.send("accepted").partners == ["b"]


def test_a_payment_under_a_later_number_at_another_partner_is_adopted():
    story = restored()
    search(story, a={3: ("paid",)})
    assert (story.state, story.will_send, story.discrepancies) == ("paid", False, [])
    assert [each.reference for each in story.payout.transfers] == [derive_references("here", "order-1", 3)[0]]


def test_an_answer_by_callback_moves_the_search_on_though_an_earlier_one_has_told_of_that_transfer():
    story = Story().restore(None, priorities="a")
    check = story.lease("check")
    story.reply(check, "asked")
    story.receive(check.kind, story.address_of(check), START + timedelta(seconds=1), reading("failed", "transient"))
    assert story.reply(check, "failed", "transient").payout.check_at <= story.now


def test_nobody_is_asked_while_an_old_request_may_be_on_its_way():
    story = Story(not_found_final_seconds=900).restore(None, priorities="a")
    assert (story.lease("check").began_at - START).total_seconds() > 900


def test_a_partner_that_does_not_answer_holds_it_up_and_calls_a_person():
    story = Story().restore(None, priorities="a").failed_checks()
    assert (story.will_send, "stuck_search" in story.alerts) == (False, True)
    assert story.tell(Stop(State.CANCELLED, "one")).state == "queued"


def test_a_failure_is_not_final_until_no_other_partner_has_paid():
    story = restored()
    search(story, a={1: ("failed", "declined")}, b={MAX_UNTRACED + 1: ("paid",)})
    assert [event.type for event in story.events if event.type in ("payout.failed", "payout.paid")] == ["payout.paid"]


def test_one_that_failed_since_the_backup_may_have_been_refunded_so_two_people_decide():
    story = restored()
    search(story, a={1: ("failed", "transient")})
    assert (story.state, story.payout.reason) == ("dead_letter", "failed_unseen")
    assert "two people" in story.refusal(Retry("one"))
    assert story.decide("send_again").check("failed", "transient").send("accepted").payout.transfers[-1].number == 2


def test_so_is_one_whose_failure_was_heard_before_the_snapshot_was_noticed():
    story = Story(partners=BOTH, not_found_final_seconds=900).send("accepted").wait(60)
    story.context = replace(
        story.context, database_start=DatabaseStart(int(story.now.timestamp() * 1000), lambda corridor: BOTH, None)
    )
    assert story.wait(1).check("failed", "transient").state == "queued"
    search(story.wait(1).restore(story.payout, priorities="ab"), a={1: ("failed", "transient")})
    assert (story.state, story.payout.reason) == ("dead_letter", "failed_unseen")


def held(why):
    return Story(partners=BOTH, first=HoldForApproval(why), not_found_final_seconds=900)


@pytest.mark.parametrize("why", [Reason.IN_FILE, Reason.OVER_CEILING])
@pytest.mark.parametrize(("code", "state"), [("declined", "failed"), ("transient", "dead_letter")])
@pytest.mark.parametrize("is_approved_first", [True, False])
def test_approving_a_held_payout_that_has_failed_since_does_not_send_it(why, code, state, is_approved_first):
    story = held(why)
    story.restore(story.payout, priorities="ab")
    if is_approved_first:
        story.tell(Release("two"))
    search(story, a={1: ("failed", code)})
    with suppress(NotAllowedError):
        story.tell(Release("two"))
    assert (story.state, story.will_send) == (state, False)


@pytest.mark.parametrize(("code", "state"), [("declined", "failed"), ("transient", "dead_letter")])
@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize("has_ended", [True, False])
def test_a_second_recovery_remembers_the_failure_that_the_first_found(code, state, is_held, has_ended):
    story = held(Reason.IN_FILE) if is_held else Story(partners=BOTH, not_found_final_seconds=900)
    story.restore(story.payout, priorities="ab").check("failed", code)
    if has_ended:
        search(story, a={1: ("failed", code)})
    story.wait(60).restore(story.payout, priorities="ab")
    search(story, a={1: ("failed", code)})
    with suppress(NotAllowedError):
        story.tell(Release("two"))
    assert (story.state, story.will_send) == (state, False)


def test_an_approval_outlasts_a_transfer_that_the_search_found_pending():
    story = held(Reason.IN_FILE)
    story.restore(story.payout, priorities="ab")
    search(story, a={1: ("accepted",)})
    assert story.tell(Release("two")).state == "pending"
    story.check("failed", "transient")
    assert (story.state, story.will_send) == ("queued", True)


@pytest.mark.parametrize(
    ("has", "state"), [({}, "cancelled"), ({1: ("failed", "transient")}, "cancelled"), ({1: ("paid",)}, "paid")]
)
def test_a_cancellation_during_the_search_is_carried_out_unless_it_was_paid(has, state):
    story = restored().tell(Stop(State.CANCELLED, "one")).tell(Stop(State.CANCELLED, "one"))
    assert story.state == "queued"
    search(story, a=has)
    assert (story.state, story.will_send, story.payout.control.stop_request) == (state, False, None)
    assert [event.type for event in story.events].count("payout.cancelled") == (state == "cancelled")


def test_a_stored_rejection_wins_over_a_later_approval():
    story = held(Reason.OVER_CEILING)
    story.restore(story.payout, priorities="ab").tell(Stop(State.CANCELLED, "one"))
    with pytest.raises(NotAllowedError, match="already to be cancelled"):
        story.tell(Release("two"))


def give_word(story, partner, *numbers):
    word = WrittenWord(story.now, frozenset(derive_references("here", "order-1", number)[0] for number in numbers))
    recovery = story.context.recovery
    story.context = replace(story.context, recovery=replace(recovery, words={**recovery.words, partner: word}))
    return story.tell(Reevaluate())


def test_a_not_found_that_is_never_final_needs_the_partners_word_and_a_fresh_round():
    story = Story().restore(None, priorities="a")
    search(story)
    assert (story.will_send, story.alerts) == (False, ["stuck_search"])
    assert len(search(give_word(story, "a"))) == MAX_UNTRACED
    assert story.will_send


def test_it_is_asked_for_again_while_it_waits_for_that_word():
    story = Story().restore(None, priorities="a")
    search(story)
    assert story.check("paid").state == "paid"


def test_a_transfer_in_the_partners_word_is_never_sent_whatever_its_checks_say():
    story = Story().restore(None, priorities="a")
    search(story)
    search(give_word(story, "a", 2))
    assert (story.state, story.payout.reason, story.will_send) == ("unsure", "vanished", False)


def end_recovery(story):
    story.context = replace(story.context, recovery=replace(story.context.recovery, ended_at=story.now))
    return story.tell(Reevaluate())


def test_a_watched_payout_from_the_backup_is_not_safe_to_resend_until_two_people_say_so():
    story = Story(watched=True).observe("send", "never_sent", "transient")
    assert story.payout.resend_with
    assert story.restore(story.payout, priorities="a").payout.resend_with is None
    assert (end_recovery(story).state, story.payout.reason) == ("dead_letter", "maybe_resent")
    assert "not safe to resend" in story.refusal(ClaimResend("sender", ""))
    assert "two people" in story.refusal(Retry("one"))
    assert story.decide("send_again", reason="Its sender has sent nothing since").payout.resend_with


def test_one_that_is_first_reported_after_the_recovery_is_new_however_slow_its_senders_clock():
    story = Story(watched=True)
    story.context = replace(
        story.context, recovery=Recovery(START + timedelta(minutes=1), START + timedelta(minutes=2), list)
    )
    assert story.observe("send", "never_sent", "transient", at=180, slow_by=3600).payout.resend_with == "new_reference"


def test_nor_is_one_that_was_pending_in_the_backup_and_is_found_to_have_failed():
    story = Story(watched=True).observe("send", "accepted")
    end_recovery(story.restore(story.payout, priorities="a")).check("failed", "transient")
    assert (story.state, story.payout.resend_with) == ("dead_letter", None)
    assert story.observe("send", "paid", transfer="t2").state == "paid"


def test_nor_is_one_that_was_in_doubt_under_its_own_reference():
    story = Story(watched=True).observe("send", "unknown", "timeout").wait(600).check("not_found")
    assert story.payout.resend_with == "same_reference"
    end_recovery(story.restore(story.payout, priorities="a")).check("not_found")
    assert (story.state, story.payout.resend_with) == ("unsure", None)


def test_a_watched_payout_that_is_new_since_the_restore_is_safe_to_resend_once_recovery_has_ended():
    story = Story(watched=True).observe("send", "never_sent", "transient")
    story.restore(replace(story.payout, created_at=story.now + timedelta(seconds=1)), priorities="a")
    assert end_recovery(story).events[-1].type == "payout.safe_to_resend"


def test_a_payout_never_has_more_untraced_transfers_than_a_search_looks_for():
    story = Story(partners=BOTH)
    for _ in range(60):
        story.send("never_sent", "partner_outage").unavailable(story.payout.transfers[-1].partner).unavailable()
    assert story.state == "queued"
    assert 2 < len(story.payout.transfers) <= MAX_UNTRACED


class Restoring(Simulation):
    """The records go back to an earlier moment, or lose the payout, and the other partner comes first."""

    def play(self, steps):
        acts = [self.work, self.deliver, lambda: self.pass_time(self.random.choice(SPANS)), self.retry]
        for _ in range(steps):
            self.random.choices(acts, [8, 8, 3, 1])[0]()
            assert sum(said[0] in ("paid", "accepted") for said in self.books.values()) <= 1, "It is paid twice."
            assert sum(not each.closed for each in self.story.payout.transfers) <= 1

    def retry(self):
        self.story.unavailable(*self.random.sample(BOTH, self.random.randint(0, 1)))
        if (
            self.story.state is State.DEAD_LETTER
            and not self.story.payout.control.decision
            and self.random.random() < 0.5
        ):
            self.story.decide("send_again") if takes_two_to_send(self.story.payout) else self.story.tell(Retry("one"))

    def run(self):
        self.play(self.random.randint(0, 15))
        backup = self.random.choice([None, self.story.payout])
        for _ in range(self.random.randint(1, 2)):
            self.play(self.random.randint(5, 60))
            self.story.restore(backup, priorities=self.random.sample(BOTH, 2))
        self.play(150)
        self.calm = True
        self.story.unavailable()
        for _ in range(80):
            self.pass_time(400)
            self.work()
            while self.waiting:
                self.deliver()
        assert not self.story.payout.control.in_restore_search
        assert (self.story.state is State.PAID) == (list(self.books.values()).count(("paid",)) == 1)
        return self.story.state


def restoring(seed):
    simulation = Restoring(Random(seed))
    story = simulation.story  # the vendors keep to the deadline that they document
    story.context = replace(
        story.context,
        settings={slug: replace(each, not_found_final_seconds=900) for slug, each in story.context.settings.items()},
    )
    return simulation.run()


def test_nobody_is_paid_twice_whenever_the_backup_was_taken():
    assert {restoring(seed) for seed in range(300)} >= {State.PAID, State.DEAD_LETTER, State.FAILED}


def test_without_the_search_someone_is(monkeypatch):
    monkeypatch.setattr(restore_search, "process_lookups", lambda change: None)
    with pytest.raises(AssertionError, match="paid twice"):
        list(map(restoring, range(300)))
