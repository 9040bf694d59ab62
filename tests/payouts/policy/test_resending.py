"""Doubt sticks to a transfer, and a resend takes a fresh "not found"."""

import pytest

from partners.settings import DAY_SECONDS
from tests.support.story import Story


def in_doubt(**settings):
    return Story(**settings).send("unknown", "timeout")


def test_a_send_that_never_left_goes_again_without_a_check_under_the_same_reference():
    assert Story().send("never_sent", "transient").send("accepted").partners == ["a"]


def test_a_refused_send_is_checked_before_it_goes_again():
    assert Story().send("refused", "transient").check("not_found").send("accepted").partners == ["a"]


def test_not_found_counts_only_after_the_wait():
    story = in_doubt(check_after_seconds=(5, 3600)).check("not_found")
    assert not story.will_send
    assert story.seconds_until(story.payout.check_at) == pytest.approx(295, abs=0.1)
    assert story.check("not_found").send("accepted").partners == ["a"]


def test_a_check_is_dated_from_when_it_began():
    story = in_doubt(check_after_seconds=(290,))
    check = story.lease("check")
    assert not story.wait(20).reply(check, "not_found").will_send


def test_an_old_not_found_is_asked_for_again():
    story = in_doubt(check_after_seconds=(301, DAY_SECONDS)).check("not_found")
    assert story.wait(3600).check("not_found").send("accepted").state == "pending"


@pytest.mark.parametrize("later", [("refused", "invalid_account"), ("never_sent", "transient"), ("failed", "declined")])
def test_a_later_send_does_not_clear_the_doubt(later):
    assert in_doubt().wait(301).check("not_found").send(*later).state == "unsure"


def test_a_resend_refused_for_lack_of_funds_is_not_sent_again():
    story = in_doubt(not_found_final_seconds=900).wait(301).check("not_found").send("refused", "insufficient_funds")
    assert not story.check("not_found").will_send
    assert story.wait(900).check("not_found").state == "dead_letter"


def test_nothing_in_doubt_is_resent_to_a_vendor_that_takes_duplicates():
    assert not in_doubt(refuses_duplicates_seconds=None).wait(301).check("not_found").will_send


def test_nothing_in_doubt_is_resent_once_the_vendor_may_have_forgotten_it():
    assert not in_doubt().wait(DAY_SECONDS - 30).check("not_found").will_send


def test_resends_stop_after_three_in_doubt():
    story = in_doubt()
    for _ in range(3):
        story.wait(301).check("not_found").send("unknown", "timeout")
    assert (story.wait(301).check("not_found").state, story.will_send) == ("unsure", False)


@pytest.mark.parametrize("acknowledgement", [("accepted",), ("accepted", "duplicate")])
def test_an_acknowledged_transfer_is_never_resent_or_closed_by_not_found(acknowledgement):
    story = Story(not_found_final_seconds=900).send(*acknowledgement).wait(3000).check("not_found")
    assert (story.state, story.payout.reason, story.will_send) == ("unsure", "vanished", False)
    assert story.check("accepted").state == "pending"


def test_a_lost_lease_is_doubt_and_its_late_reply_is_evidence():
    story = Story()
    send = story.lease("send")
    assert story.wait(59).state == "sending"
    assert story.wait(2).state == "unsure"
    assert story.reply(send, "never_sent", "transient").state == "queued"


@pytest.mark.parametrize(
    "answer", [("unknown", "partner_outage"), ("never_sent", "transient"), ("refused", "declined")]
)
def test_a_check_that_fails_changes_nothing(answer):
    story = Story().send("accepted").check(*answer)
    assert (story.state, story.payout.error_code) == ("pending", None)


def test_checks_follow_the_schedule_and_its_last_step_repeats():
    story = Story(check_after_seconds=(0, 30, 120)).send("accepted")
    waits = [round(story.check("accepted").seconds_until(story.payout.check_at)) for _ in range(4)]
    assert waits == [30, 120, 120, 120]


def test_an_answer_by_callback_is_dated_from_the_asking():
    story = in_doubt(check_after_seconds=(200,))
    check = story.lease("check")
    assert not story.reply(check, "asked").wait(200).reply(check, "not_found").will_send


def test_a_check_whose_answer_never_comes_is_made_again():
    story = in_doubt().check("asked")
    assert story.seconds_until(story.payout.check_at) == pytest.approx(300, abs=0.1)
    assert story.check("paid").state == "paid"
