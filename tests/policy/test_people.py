import pytest

from payouts.policy.facts import Approve, NotAllowedError, Propose, Reject, Retry, Stop
from payouts.policy.snapshot import OpenDecision
from payouts.policy.states import DecisionKind, State
from tests.support.story import Story

NOT_PAID = Propose(OpenDecision(id="d", kind=DecisionKind.NOT_PAID, proposed_by="one"))
CANCEL = Stop(State.CANCELLED, "one")


def unsure(**terms):
    return Story(**terms).send("unknown", "timeout")


def test_not_paid_takes_a_not_found_as_for_a_resend():
    story = unsure().decide("not_paid").check("not_found")
    assert story.state == "unsure"
    story.wait(300).check("not_found")
    assert (story.state, story.decision.state, story.will_send) == ("dead_letter", "applied", False)
    assert story.tell(Retry("one")).send("accepted").partners == ["a", "a"]


@pytest.mark.parametrize(("answer", "state"), [("paid", "paid"), ("accepted", "pending")])
def test_the_fresh_check_vetoes_not_paid_even_with_the_partners_written_word(answer, state):
    story = unsure().wait(301).decide("not_paid", written_word=True).check(answer)
    assert (story.state, story.decision.state) == (state, "lapsed")


def test_a_check_begun_before_the_approval_is_not_fresh():
    story = unsure().wait(301)
    check = story.lease("check")
    assert story.decide("not_paid").reply(check, "not_found").decision.state == "approved"


def never_ended():
    story = Story()
    story.lease("send")
    return story


@pytest.mark.parametrize(
    ("start", "answer"),
    [
        (unsure, ("unknown", "timeout")),
        (never_ended, ("not_found",)),
        (lambda: Story().send("accepted"), ("not_found",)),
    ],
)
@pytest.mark.parametrize(("written_word", "state"), [(False, "unsure"), (True, "dead_letter")])
def test_where_no_check_can_tell_it_takes_the_partners_written_word(start, answer, written_word, state):
    assert start().wait(400).decide("not_paid", written_word=written_word).check(*answer).state == state


def test_a_frozen_send_that_lands_after_the_decision_reopens_the_question():
    story = Story()
    send = story.lease("send")
    story.wait(400).decide("not_paid", written_word=True).check("not_found")
    assert (story.reply(send, "unknown", "timeout").state, story.alerts) == ("unsure", ["revived"])


def test_marking_paid_keeps_the_partners_reference():
    story = unsure().decide("paid", partner_reference="R1").check("unknown", "timeout")
    assert (story.state, story.payout.transfer(1).partner_reference) == ("paid", "R1")


def test_a_payout_that_people_believe_paid_is_not_sent_again_when_the_partner_disagrees():
    story = unsure().decide("paid").check("failed", "transient")
    assert (story.state, story.decision.state, story.will_send) == ("dead_letter", "lapsed", False)


def test_nothing_is_sent_while_a_decision_is_open():
    story = unsure().tell(NOT_PAID).wait(301).check("not_found")
    assert not story.will_send
    assert story.tell(Reject("d", "two")).will_send


def test_nobody_approves_their_own():
    with pytest.raises(NotAllowedError, match="their own"):
        unsure().tell(NOT_PAID).tell(Approve("d", "one"))


@pytest.mark.parametrize("fact", [CANCEL, Stop(State.FAILED, "one"), Retry("one")])
@pytest.mark.parametrize("start", [unsure, never_ended, lambda: Story().send("accepted"), lambda: Story().send("paid")])
def test_one_person_can_do_nothing_where_the_money_may_have_moved(start, fact):
    with pytest.raises(NotAllowedError):
        start().tell(fact)


def test_a_hint_that_the_partner_has_it_holds_up_a_cancellation():
    story = Story().send("refused", "invalid_account").callback("paid", authenticated=False)
    with pytest.raises(NotAllowedError, match="yet to answer"):
        story.tell(CANCEL)
    assert story.check("not_found").tell(CANCEL).state == "cancelled"


def test_a_retry_from_a_stale_page_is_refused():
    story = Story().send("refused", "invalid_account")
    press = Retry("one", seen=story.payout.sighting)
    story.tell(press).check("not_found").send("refused", "invalid_account")
    with pytest.raises(NotAllowedError, match="has changed"):
        story.tell(press)


def test_a_forgotten_proposal_calls_a_person():
    story = Story().send("refused", "transient").tell(NOT_PAID)
    assert story.wait(story.seconds_until(story.payout.check_at)).alerts == ["overdue"]
