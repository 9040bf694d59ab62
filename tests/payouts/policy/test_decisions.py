from decimal import Decimal

import pytest
from msgspec.structs import replace

from payouts.policy.facts import Approve, CheckNow, NotAllowedError, Propose, Reject, Retry, Stop
from payouts.policy.snapshot import OpenDecision, Recipient
from payouts.policy.states import DecisionKind, State
from tests.support.story import Story

NOT_PAID = Propose(OpenDecision(id="d", kind=DecisionKind.NOT_PAID, proposed_by="one"))
CORRECTED = Recipient("Amani Mfano", "ZM", "bank", "0099")


def unsure(**settings):
    return Story(**settings).send("unknown", "timeout")


def dead_letter(**settings):
    return Story(**settings).send("accepted").check("failed", "invalid_account")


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
        (unsure, None),
        (never_ended, "not_found"),
        (lambda: Story().send("accepted"), "not_found"),
    ],
)
@pytest.mark.parametrize(("written_word", "state"), [(False, "unsure"), (True, "dead_letter")])
def test_where_no_check_can_tell_it_takes_the_partners_written_word(start, answer, written_word, state):
    story = start().wait(400).decide("not_paid", written_word=written_word)
    assert (story.check(answer) if answer else story.failed_checks()).state == state


def test_a_frozen_send_that_lands_after_the_decision_reopens_the_question():
    story = Story()
    send = story.lease("send")
    story.wait(400).decide("not_paid", written_word=True).check("not_found")
    assert (story.reply(send, "unknown", "timeout").state, story.alerts) == ("unsure", ["revived"])


def test_marking_paid_keeps_the_partners_reference():
    story = unsure().decide("paid", partner_reference="R1").failed_checks()
    assert (story.state, story.payout.transfer(1).partner_reference) == ("paid", "R1")


def test_a_payout_that_people_believe_paid_is_not_sent_again_when_the_partner_disagrees():
    story = unsure().decide("paid").check("failed", "transient")
    assert (story.state, story.decision.state, story.will_send) == ("dead_letter", "lapsed", False)


def test_nothing_is_sent_while_a_decision_is_open():
    story = unsure().tell(NOT_PAID).wait(301).check("not_found")
    assert not story.will_send
    assert story.tell(Reject("d", "two")).will_send


def test_a_forgotten_proposal_calls_a_person():
    story = Story().send("refused", "transient").tell(NOT_PAID)
    assert story.wait(story.seconds_until(story.payout.check_at)).alerts == ["overdue"]


@pytest.mark.parametrize("kind", ["paid", "not_paid"])
@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ({"verdict": "accepted"}, "now pending"),
        ({"verdict": "paid", "amount": Decimal(1)}, "now unsure (payment differs)"),
    ],
)
def test_a_proposal_lapses_when_the_payout_changes(kind, answer, outcome):
    story = unsure().tell(proposal(kind)).check("not_found")
    assert story.payout.control.decision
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


def test_not_paid_of_an_old_transfer_decides_nothing_of_the_next():
    story = dead_letter().tell(Retry("one")).send("unknown", "timeout")
    with pytest.raises(NotAllowedError, match="another is in question"):
        story.tell(replace(NOT_PAID, transfer=1))
    assert story.tell(replace(NOT_PAID, transfer=2)).payout.control.decision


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


def test_a_resend_outdates_what_was_shown_though_the_state_stays():
    story = unsure()
    stale = replace(NOT_PAID, seen=story.payout.version_token)
    story.wait(301).check("not_found").send("unknown", "timeout")
    with pytest.raises(NotAllowedError, match="has changed"):
        story.tell(stale)


def test_a_rate_limit_or_one_failure_is_not_a_fresh_check():
    story = unsure().wait(301).decide("not_paid", written_word=True).check("unknown", "timeout")
    for _ in range(5):
        assert story.check("refused", "rate_limit").state == "unsure"
    assert story.check("paid").decision.state == "lapsed"


def test_a_transfer_closed_on_word_alone_is_still_checked_and_first_of_all_before_a_retry():
    def closed():
        return unsure().wait(301).decide("not_paid", written_word=True).failed_checks()

    assert closed().check("paid").alerts == ["paid_late"]
    assert closed().check("not_found").payout.check_at is None
    assert closed().tell(Retry("one")).check("unknown", "timeout").check("paid").partners == ["a"]
    assert closed().tell(Retry("one")).failed_checks().send("accepted").partners == ["a", "a"]


def test_paid_outside_still_stops_sending_after_its_decision_lapses():
    story = Story(watched=True).observe("send", "refused", "insufficient_funds").tell(proposal("paid_outside"))
    story.observe("send", "never_sent", "partner_outage", transfer="t2")
    assert (story.decision.state, story.state, story.payout.resend_with) == ("lapsed", "dead_letter", None)
    with pytest.raises(NotAllowedError, match="paid another way"):
        story.tell(Retry("one"))
    assert story.observe("send", "accepted", transfer="t3").check("paid").discrepancies == ["paid_twice"]


def test_rejecting_paid_outside_frees_the_payout():
    assert dead_letter().tell(proposal("paid_outside"), Reject("d", "two"), Retry("one")).will_send


def test_the_partners_word_that_a_closed_transfer_paid_stops_a_retry_and_pages():
    story = Story(watched=True, can_check=False).observe("send", "refused", "invalid_account")
    story.tell(replace(proposal("paid", written_word=True), transfer=1))
    for fact in Retry("one"), Stop(State.FAILED, "one"):
        with pytest.raises(NotAllowedError, match="still open"):
            story.tell(fact)
    assert (story.tell(Approve("d", "two")).state, story.alerts) == ("paid", ["paid_late"])


def test_a_decision_stays_with_the_transfers_that_it_was_proposed_on():
    def in_doubt():
        return Story(watched=True).observe("send", "unknown", "timeout")

    paid = in_doubt().observe("send", "unknown", "timeout", transfer="t2").decide("paid", partner_reference="R2")
    assert (paid.observe("check", "failed", "transient", transfer="t2").state, paid.decision.state) == (
        "unsure",
        "lapsed",
    )
    assert in_doubt().tell(NOT_PAID).observe("callback", "accepted", transfer="t2").decision.state == "lapsed"


@pytest.mark.parametrize(
    ("grounds", "state"), [({}, "unsure"), ({"partner_reference": "R1"}, "paid"), ({"written_word": True}, "paid")]
)
def test_paid_against_not_found_takes_a_receipt_or_the_partners_word(grounds, state):
    assert unsure().decide("paid", **grounds).check("not_found").state == state


@pytest.mark.parametrize(("kind", "state"), [("paid", "paid"), ("not_paid", "returned")])
def test_people_settle_failed_after_paid_where_no_check_can(kind, state):
    story = Story(watched=True, can_check=False).observe("send", "paid").observe("callback", "failed", "transient")
    with pytest.raises(NotAllowedError, match="own page"):
        story.tell(replace(proposal(kind, written_word=True), in_bulk=True))
    story.wait(4000).decide(kind, written_word=True)
    assert (story.state, story.payout.overdue) == (state, False)


def test_a_watched_sender_hears_when_a_proposal_makes_a_resend_unsafe():
    story = Story(watched=True).observe("send", "unknown", "timeout").wait(301).check("not_found")
    assert story.tell(proposal("paid")).events[-1].type == "payout.not_safe_to_resend"
    assert story.tell(Reject("d", "two")).events[-1].type == "payout.safe_to_resend"


@pytest.mark.parametrize(
    ("second", "state", "alert"),
    [(["paid"], "paid", "paid_twice"), (["failed", "declined"], "dead_letter", "paid_late")],
)
def test_word_that_an_old_transfer_paid_outlasts_news_of_the_next(second, state, alert):
    story = unsure(not_found_final_seconds=1).check("not_found").send("accepted")
    story.tell(replace(proposal("paid", written_word=True), transfer=1))
    assert story.check(*second).state == state
    assert story.tell(Approve("d", "two")).check("not_found").alerts == [alert]


def test_a_final_not_found_does_not_drop_a_proposed_paid():
    story = unsure(not_found_final_seconds=1).tell(proposal("paid", written_word=True)).check("not_found")
    assert (story.state, story.will_send) == ("dead_letter", False)
    assert story.tell(Approve("d", "two")).check("not_found").state == "paid"


def test_the_partners_paid_undoes_peoples_word_that_a_payment_came_back():
    story = Story().send("paid").callback("failed", "transient").decide("not_paid", written_word=True).failed_checks()
    assert story.callback("accepted").state == "returned"
    assert (story.check("paid").state, story.alerts) == ("paid", ["returned", "paid_late"])


def test_a_not_found_that_came_too_early_does_not_end_the_checks():
    story = unsure().decide("not_paid", written_word=True).check("not_found")
    while story.state == "unsure":
        story.check("unknown", "timeout")
    assert story.tell(Retry("one")).check("paid").partners == ["a"]


def test_not_paid_does_not_cut_short_a_failure_that_is_read_twice():
    assert (
        Story().send("accepted").decide("not_paid").check("failed", "unrecognised").check("accepted").state == "unsure"
    )


def test_checks_slow_down_again_once_the_partner_is_beyond_asking():
    story = unsure().wait(301).decide("not_paid", written_word=True).failed_checks()
    story.tell(CheckNow("one")).tell(Retry("one")).failed_checks()
    assert story.seconds_until(min(story.payout.send_at, story.payout.check_at)) > 60


def test_a_return_does_not_refund_what_was_paid_outside():
    assert dead_letter().tell(proposal("paid_outside")).callback("paid").callback("returned").state == "dead_letter"


def test_one_person_cannot_take_back_a_paid_outside_that_lapsed():
    story = dead_letter().decide("paid_outside").check("accepted")
    with pytest.raises(NotAllowedError, match="paid another way"):
        story.tell(proposal("paid_outside"), Reject("d", "one", is_own=True)).tell(Retry("one"))
    assert story.tell(proposal("paid_outside"), Reject("d", "two")).tell(Retry("one")).state == "queued"
