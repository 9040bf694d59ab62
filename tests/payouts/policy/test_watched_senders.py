"""Another sender's word is timed by our clock, and checked."""

import pytest

from payouts.policy.facts import ClaimResend, MakeCurrent, Retry, Stop
from payouts.policy.states import State
from tests.payouts.policy.test_watched import watched

HOUR = 3600


def test_a_slow_clock_shortens_no_wait():
    story = watched(not_found_final_seconds=900).observe("send", "unknown", "timeout", slow_by=HOUR)
    assert story.check("not_found").payout.resend_with is None
    assert story.wait(301).check("not_found").payout.resend_with == "same_reference"
    assert story.wait(600).check("not_found").payout.resend_with == "new_reference"


def test_a_fast_clock_does_not_stretch_the_vendors_memory():
    story = watched(refuses_duplicates_seconds=HOUR).observe("send", "unknown", "timeout", slow_by=-HOUR)
    assert story.wait(HOUR + 400).check("not_found").payout.resend_with is None


def test_by_a_slow_clock_a_new_send_does_not_hide_behind_the_last_ones_failure():
    story = watched().observe("send", "accepted", slow_by=HOUR).check("failed", "transient")
    assert story.payout.resend_with == "new_reference"
    assert story.observe("send", "accepted", slow_by=HOUR).payout.resend_with is None
    assert (story.check("accepted").state, story.payout.resend_with) == ("unsure", None)


@pytest.mark.parametrize("kind", ["send", "check", "callback"])
@pytest.mark.parametrize(
    ("answer", "state"), [(("failed", "declined"), "failed"), (("paid",), "paid"), (("accepted",), "unsure")]
)
def test_nobody_is_told_to_refund_on_the_senders_own_failure(kind, answer, state):
    story = watched().observe("send", "accepted").observe(kind, "failed", "declined")
    assert (story.state, story.payout.check_at <= story.now) == ("unsure", True)
    assert story.observe("check", "failed", "declined").check("unknown", "timeout").state == "unsure"
    assert story.check(*answer).state == state


def test_nor_on_its_own_refusal():
    story = watched().observe("send", "refused", "declined", at=40)
    assert story.state == "queued"
    assert story.observe("send", "unknown", "timeout", at=0).check("paid").told == ["queued", "unsure", "paid"]


def test_its_failure_is_neither_failed_nor_resent_before_our_own_check():
    story = watched().observe("send", "accepted").observe("check", "failed", "recipient_limit")
    assert (story.state, bool(story.refusal(Stop(State.FAILED, "one")))) == ("dead_letter", True)
    assert story.tell(Retry("one")).payout.resend_with is None
    assert story.check("failed", "recipient_limit").payout.resend_with == "new_reference"
    assert story.observe("callback", "failed", "recipient_limit").payout.resend_with == "new_reference"


def test_a_partner_that_never_had_it_bears_its_failure_out_after_the_wait():
    story = watched().observe("send", "failed", "declined")
    assert story.check("not_found").state == "unsure"
    assert story.wait(301).check("not_found").state == "failed"


@pytest.mark.parametrize("first", [("send", "unknown", "timeout"), ("check", "accepted")])
def test_but_not_after_doubt_or_once_it_was_seen_alive(first):
    story = watched().observe(*first).observe("callback", "failed", "declined").wait(10 * HOUR).check("not_found")
    assert (story.state, story.payout.overdue) == ("unsure", True)


def test_two_people_settle_a_failure_that_no_check_will_bear_out():
    story = watched().observe("check", "accepted").observe("callback", "failed", "recipient_limit").check("not_found")
    assert (
        story.decide("not_paid", written_word=True).check("not_found").tell(Stop(State.FAILED, "one")).state == "failed"
    )


@pytest.mark.parametrize(
    ("answer", "state"), [(("returned",), "returned"), (("failed",), "returned"), (("paid",), "paid")]
)
def test_its_own_return_is_checked(answer, state):
    story = watched().observe("send", "paid").observe("callback", "returned")
    assert story.state == "paid"
    assert (story.check(*answer).state, story.open_discrepancies) == (state, ["returned"])


def test_where_nobody_can_be_asked_it_is_believed():
    assert watched(can_check=False).observe("send", "failed", "declined").told == ["failed"]


def test_a_sender_that_goes_on_after_its_own_failure_pages_only_if_it_was_wrong():
    story = watched().observe("send", "unknown", "timeout").observe("check", "failed", "transient")
    assert story.observe("send", "accepted", transfer="t2").alerts == []
    assert story.check("accepted").alerts == ["second_transfer"]


def safe():
    return watched().observe("send", "refused", "transient").check("not_found")


def test_one_worker_claims_a_resend():
    story = safe().tell(ClaimResend("key", "mine"))
    assert (story.state, story.payout.resend_with) == ("sending", None)
    assert story.tell(ClaimResend("key", "mine")).change.is_empty
    assert all(story.refusal(fact) for fact in (ClaimResend("key", "theirs"), ClaimResend("key")))
    assert story.refusal(Stop(State.CANCELLED, "key"))
    assert (story.observe("send", "accepted", transfer="t2").state, story.alerts) == ("pending", [])


def test_what_is_not_safe_cannot_be_claimed():
    story = watched(check_after_seconds=(301, 10**6)).observe("send", "unknown", "timeout")
    assert story.refusal(ClaimResend("key"))
    assert not story.check("not_found").refusal(ClaimResend("key"))
    story.now = story.now.replace(day=3)  # the vendor has forgotten the reference, and no timer has run yet
    assert story.refusal(ClaimResend("key"))


def test_a_claim_that_is_never_reported_is_doubt_until_two_people_decide():
    story = safe().tell(ClaimResend("key", "mine"))
    story.wait(story.seconds_until(story.payout.check_at))
    assert (story.state, story.payout.reason, story.payout.resend_with) == ("unsure", "claimed", None)
    assert story.refusal(ClaimResend("key", "mine"))
    assert story.wait(10 * HOUR).payout.overdue
    assert story.decide("not_paid").tell(Retry("one")).payout.resend_with == "new_reference"


def test_only_a_later_send_ends_a_claim():
    story = safe().wait(60).tell(ClaimResend("key"))
    assert story.observe("send", "never_sent", "transient", transfer="t0", at=-60).state == "sending"
    assert story.observe("send", "never_sent", "transient", transfer="t2").payout.resend_with == "new_reference"


@pytest.mark.parametrize("said", [("never_sent", "transient"), ("failed", "transient"), ("unknown", "timeout")])
def test_imported_history_is_never_safe_to_resend(said):
    story = watched(not_found_final_seconds=900, refuses_duplicates_seconds=99 * HOUR)
    story.observe("send", *said, imported=True, slow_by=25 * HOUR)
    if said[0] == "unknown":
        story.check("not_found")
    assert (story.state, story.payout.resend_with, bool(story.refusal(ClaimResend("key")))) == ("queued", None, True)
    assert all(event.payload["imported"] and event.payload["payout"]["imported"] for event in story.events)


def old_dead_letter():
    return watched().observe("send", "failed", "recipient_limit", imported=True, slow_by=1000 * HOUR)


def test_tidying_imported_history_away_tells_nobody_to_act():
    story = old_dead_letter()
    assert (story.payout.check_at, "make it current" in story.refusal(Retry("one"))) == (None, True)
    assert (story.tell(Stop(State.FAILED, "one")).told[-1], story.events[-1].payload["imported"]) == ("closed", True)
    assert watched().observe("send", "failed", "declined", imported=True).told == ["closed"]


def test_a_person_can_make_it_current_and_its_failure_is_then_checked():
    story = old_dead_letter().tell(MakeCurrent("one"))
    assert story.refusal(Stop(State.FAILED, "one"))
    story.check("failed", "recipient_limit").tell(Stop(State.FAILED, "one"))
    assert (story.told[-1], "imported" in story.events[-1].payload) == ("failed", False)


def test_only_a_new_send_of_its_own_lets_the_sender_make_it_current():
    story = watched().observe("send", "accepted", imported=True, slow_by=HOUR)
    assert story.observe("callback", "failed", "declined").told[-1] == "closed"
    assert not old_dead_letter().observe("send", "accepted", transfer="t2").payout.public()["imported"]
