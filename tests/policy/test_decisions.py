from decimal import Decimal

import pytest

from payouts.policy.facts import Approve, NotAllowedError, Propose, Reject, Retry, Stop
from payouts.policy.snapshot import OpenDecision, Recipient
from payouts.policy.states import DecisionKind, State
from tests.support.story import Story

NOT_PAID = Propose(OpenDecision(id="d", kind=DecisionKind.NOT_PAID, proposed_by="one"))
CORRECTED = Recipient("Amani Mfano", "ZM", "bank", "0099")


def unsure(**terms):
    return Story(**terms).send("unknown", "timeout")


def dead_letter(**terms):
    return Story(**terms).send("accepted").check("failed", "invalid_account")


def proposal(kind, **more):
    return Propose(OpenDecision(id="d", kind=DecisionKind(kind), proposed_by="one", **more))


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


def test_a_forgotten_proposal_calls_a_person():
    story = Story().send("refused", "transient").tell(NOT_PAID)
    assert story.wait(story.seconds_until(story.payout.check_at)).alerts == ["overdue"]


@pytest.mark.parametrize("kind", ["paid", "not_paid"])
@pytest.mark.parametrize(
    ("answer", "outcome"),
    [({"verdict": "accepted"}, "now pending"), ({"verdict": "paid", "amount": Decimal(1)}, "now unsure (mismatch)")],
)
def test_a_proposal_lapses_when_the_payout_changes(kind, answer, outcome):
    story = unsure().tell(proposal(kind)).check("not_found")
    assert story.payout.course.decision
    story.check(**answer)
    assert story.decision.state == "lapsed"
    assert outcome in story.decision.outcome


def test_a_fresh_check_that_shows_another_amount_stops_mark_paid():
    story = unsure().decide("paid").check("paid", amount=Decimal(1))
    assert (story.state, story.decision.state) == ("unsure", "lapsed")


def test_not_paid_at_a_partner_that_cannot_be_checked_is_refused_at_once_without_its_word():
    story = Story(watched=True, can_check=False).observe("send", "unknown", "timeout")
    with pytest.raises(NotAllowedError, match="written word"):
        story.tell(NOT_PAID)
    assert story.decide("not_paid", written_word=True).state == "dead_letter"
    assert story.events[-1].payload["decision"].kind == "not_paid"


@pytest.mark.parametrize("kind", ["paid", "not_paid"])
def test_an_answer_about_an_old_transfer_decides_nothing_of_the_next(kind):
    story = dead_letter().tell(Retry("one")).send("unknown", "timeout")
    with pytest.raises(NotAllowedError, match="another is in question"):
        story.tell(proposal(kind, transfer=1, written_word=True))
    assert story.tell(proposal(kind, transfer=2)).payout.course.decision


def test_one_operator_alone_still_waits_for_the_fresh_check():
    story = unsure().wait(301).tell(Propose(NOT_PAID.decision, alone=True))
    assert story.state == "unsure"
    assert (story.check("paid").state, story.decision.state) == ("paid", "lapsed")


def test_a_corrected_recipient_is_a_new_transfer_after_a_fresh_check():
    story = dead_letter().decide("correct_recipient", recipient=CORRECTED)
    assert (story.state, story.will_send) == ("dead_letter", False)
    first, second = story.check("failed", "invalid_account").send("accepted").payout.transfers
    assert (first.account, first.closed, second.account) == ("0012", True, "0099")
    assert first.reference != second.reference


@pytest.mark.parametrize("decision", [{"kind": "paid_outside"}, {"kind": "correct_recipient", "recipient": CORRECTED}])
@pytest.mark.parametrize("answer", ["paid", "accepted"])
def test_the_fresh_check_stops_a_decision_on_a_dead_letter(decision, answer):
    story = dead_letter().decide(**decision).check(answer)
    assert (story.decision.state, story.will_send, story.payout.recipient.account) == ("lapsed", False, "0012")
    assert ("paid_twice" in story.discrepancies) == (answer == "paid" and decision["kind"] == "paid_outside")


def test_a_payout_paid_outside_is_never_sent_and_a_late_payment_pages():
    story = dead_letter().decide("paid_outside").check("failed", "invalid_account")
    assert (story.state, story.will_send) == ("paid", False)
    assert story.callback("paid").alerts == ["paid_twice"]


@pytest.mark.parametrize("fact", [Retry("one"), Stop(State.FAILED, "one"), Stop(State.CANCELLED, "caller")])
def test_nobody_retries_or_refunds_what_someone_says_was_paid_outside(fact):
    with pytest.raises(NotAllowedError, match="still open"):
        dead_letter().tell(proposal("paid_outside")).tell(fact)


def test_a_watched_sender_is_told_the_corrected_recipient():
    story = Story(watched=True).observe("send", "refused", "invalid_account")
    told = story.decide("correct_recipient", recipient=CORRECTED).check("not_found").events[-1].payload
    assert (told["payout"]["recipient"], told["payout"]["resend_with"]) == (CORRECTED, "new_reference")
    assert told["decision"].kind == "correct_recipient"
