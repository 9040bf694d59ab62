import pytest

from payouts.policy.facts import CheckNow, MoveToPartner, NeverSend, NotAllowedError, Retry, Stop
from payouts.policy.states import State
from tests.payouts.policy.test_decisions import dead_letter, never_ended, unsure
from tests.support.story import Story

CANCEL = Stop(State.CANCELLED, "one")


@pytest.mark.parametrize("fact", [CANCEL, Stop(State.FAILED, "one"), Retry("one"), MoveToPartner("one", "b")])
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
    press = Retry("one", seen=story.payout.version_token)
    story.tell(press).check("not_found").send("refused", "invalid_account")
    with pytest.raises(NotAllowedError, match="has changed"):
        story.tell(press)


def test_asking_for_a_check_does_not_outdate_what_others_are_looking_at():
    story = dead_letter()
    press = Retry("one", seen=story.payout.version_token)
    assert story.tell(CheckNow("two")).check("failed", "invalid_account").tell(press).state == "queued"


def test_a_dead_letter_goes_through_another_partner_and_stays_there():
    story = dead_letter(partners="ab").tell(Retry("one", "b")).unavailable("b")
    assert story.payout.partner == "b"
    assert story.unavailable().send("accepted").partners == ["a", "b"]


def test_moving_a_refused_payout_waits_for_a_not_found():
    story = Story(partners="ab").send("refused", "transient").tell(MoveToPartner("one", "b"))
    assert not story.check("unknown", "timeout").will_send
    assert story.check("not_found").send("accepted").partners == ["a", "b"]


@pytest.mark.parametrize(("partner", "refusal"), [("a", "already"), ("nobody", "no route"), ("", "no route")])
def test_a_payout_moves_only_to_another_partner_with_a_route(partner, refusal):
    with pytest.raises(NotAllowedError, match=refusal):
        Story(partners="ab").tell(MoveToPartner("one", partner))


def test_a_refunded_payout_is_checked_and_never_sent_again():
    story = unsure().tell(NeverSend("one")).wait(301).check("not_found").check("not_found")
    assert (story.state, story.will_send, story.events[-1].type) == ("unsure", False, "payout.decided")
    ended = story.check("failed", "transient").events[-1]
    assert (ended.type, ended.payload["payout"]["refunded"]) == ("payout.closed", True)


def test_a_refund_counts_though_the_payout_has_been_queued_again_meanwhile():
    assert unsure().check("failed", "transient").tell(NeverSend("one")).state == "failed"


def test_a_refunded_payout_fails_once_a_hint_has_been_checked():
    story = unsure().tell(NeverSend("one"))
    check = story.lease("check")
    story.callback("paid", authenticated=False).reply(check, "failed", "transient")
    assert (story.state, story.check("failed", "transient").state) == ("dead_letter", "failed")


def test_a_refunded_payout_that_turns_out_paid_pages():
    story = unsure().tell(NeverSend("one")).check("paid")
    assert (story.state, story.alerts) == ("paid", ["paid_late"])


def test_a_watched_sender_is_told_never_to_send_again():
    story = Story(watched=True).observe("send", "unknown", "timeout").wait(301).check("not_found")
    assert story.payout.resend_with == "same_reference"
    told = story.tell(NeverSend("one")).events[-1].payload
    assert (told["decision"].kind, told["payout"]["safe_to_resend"]) == ("never_send", False)
    assert story.observe("send", "accepted").alerts == ["second_transfer"]
