from itertools import permutations

import pytest

from payouts.policy.change import PauseRow
from payouts.policy.facts import NotAllowedError, Retry, Stop
from payouts.policy.states import State
from tests.support.story import START, Story


def watched(**settings):
    return Story(watched=True, **settings)


def test_where_we_would_resend_we_say_so_and_do_not_send():
    story = watched().observe("send", "unknown", "timeout")
    assert story.payout.resend_with is None
    story.wait(301).check("not_found")
    assert (story.state, story.payout.resend_with, story.will_send) == ("unsure", "same_reference", False)
    assert story.events[-1].type == "payout.safe_to_resend"
    assert story.observe("send", "unknown", "timeout").payout.resend_with is None


def test_a_closed_transfer_allows_a_new_reference():
    story = watched(not_found_final_seconds=900).observe("send", "unknown", "timeout").wait(901).check("not_found")
    assert (story.state, story.payout.resend_with, story.will_send) == ("queued", "new_reference", False)
    assert story.observe("send", "accepted", transfer="t2").alerts == []


def test_safe_to_resend_ends_when_the_vendor_forgets_the_reference():
    story = watched(check_after_seconds=(301, 10**6)).observe("send", "unknown", "timeout").check("not_found")
    story.wait(3600)
    assert story.payout.resend_with == "same_reference"
    assert story.wait(story.seconds_until(story.payout.check_at)).payout.resend_with is None


def test_a_dead_letter_is_safe_to_resend_only_after_a_person_retries_it():
    story = watched().observe("send", "accepted").check("failed", "recipient_limit")
    assert (story.state, story.payout.resend_with) == ("dead_letter", None)
    assert story.tell(Retry("one")).payout.resend_with == "new_reference"


def test_a_second_transfer_while_the_first_may_be_live_pages_and_both_are_checked():
    story = watched().observe("send", "unknown", "timeout").observe("send", "accepted", transfer="t2")
    assert (story.state, story.alerts) == ("unsure", ["second_transfer"])
    assert story.check("paid").check("paid").discrepancies == ["paid_twice"]


def test_a_sender_that_sends_a_cancelled_payout_is_followed_and_pages():
    story = watched().observe("send", "never_sent", "transient").tell(Stop(State.CANCELLED, "one")).wait(1)
    assert (story.observe("send", "accepted").state, story.alerts) == ("pending", ["second_transfer"])
    assert story.check("paid").events[-1].payload["corrects"]


def test_a_payout_that_the_caller_may_have_refunded_is_never_safe_to_resend_again():
    story = watched(not_found_final_seconds=900).observe("send", "refused", "transient", at=100).check("not_found")
    story.tell(Stop(State.CANCELLED, "one")).observe("send", "unknown", "timeout", at=0)
    assert (story.state, story.alerts) == ("unsure", ["second_transfer"])
    assert story.wait(400).check("not_found").payout.resend_with is None
    assert story.wait(900).check("not_found").state == "dead_letter"
    with pytest.raises(NotAllowedError, match="refunded"):
        story.tell(Retry("one"))


def test_news_from_before_a_decision_that_arrives_after_it_still_counts():
    story = watched().observe("send", "unknown", "timeout").wait(600).decide("not_paid").check("not_found")
    assert story.state == "dead_letter"
    assert (story.observe("callback", "accepted", at=590).state, story.alerts) == ("unsure", ["revived"])


def test_a_send_dated_ahead_of_our_clock_is_not_checked_until_then():
    story = watched().observe("send", "refused", at=120)
    story.now = START
    assert story.wait(0).seconds_until(story.payout.check_at) == pytest.approx(120, abs=0.1)


def test_each_risky_transfer_pages():
    story = watched()
    for transfer in ("t1", "t2", "t2", "t3"):
        story.observe("send", "unknown", "timeout", transfer=transfer)
    assert story.alerts == ["second_transfer"] * 2


def test_a_payout_that_is_never_resent_calls_a_person():
    story = watched().observe("send", "never_sent", "transient")
    assert story.wait(story.seconds_until(story.payout.check_at)).alerts == ["overdue"]


def test_not_found_proves_nothing_before_the_send_is_reported():
    story = watched(not_found_final_seconds=0).observe("check", "not_found")
    assert (story.state, story.payout.resend_with) == ("unsure", None)


def test_the_senders_bad_credentials_page_but_pause_nothing_of_ours():
    story = watched().observe("send", "refused", "auth")
    assert story.alerts == ["auth"]
    assert not any(isinstance(row, PauseRow) for row in story.rows)


@pytest.mark.parametrize(
    ("log", "state", "resend_with"),
    [
        (
            [("send", "unknown", "timeout"), ("check", "not_found"), ("send", "accepted"), ("check", "paid")],
            "paid",
            None,
        ),
        ([("send", "unknown", "timeout"), ("check", "not_found"), ("send", "refused", "declined")], "unsure", None),
        ([("send", "accepted"), ("callback", "paid"), ("check", "failed", "transient")], "paid", None),
        ([("send", "accepted"), ("check", "failed", "declined"), ("callback", "paid")], "paid", None),
        ([("send", "accepted"), ("check", "accepted"), ("check", "not_found")], "unsure", None),
        ([("send", "unknown", "timeout"), ("check", "not_found"), ("check", "accepted")], "pending", None),
        ([("send", "refused", "transient"), ("check", "not_found")], "queued", "new_reference"),
        ([("check", "failed", "transient"), ("send", "accepted")], "unsure", None),
        ([("check", "not_found"), ("send", "unknown", "timeout")], "unsure", None),
        ([("send", "accepted"), ("check", "failed", "transient"), ("send", "accepted")], "unsure", None),
    ],
)
def test_observations_give_the_same_result_in_any_order(log, state, resend_with):
    for order in permutations(enumerate(log)):
        story = watched()
        for position, entry in order:
            story.observe(*entry, at=400 * position)
        assert (story.state, story.payout.resend_with) == (state, resend_with), order


def test_the_sender_hears_when_a_resend_stops_being_safe():
    story = Story(watched=True).observe("send", "unknown", "timeout").wait(301).check("not_found")
    assert [event.type for event in story.wait(86_400).events[-2:]] == [
        "payout.safe_to_resend",
        "payout.not_safe_to_resend",
    ]


def test_a_payment_after_a_return_pages_since_the_caller_has_refunded():
    story = Story(watched=True).observe("send", "paid").observe("callback", "returned").check("returned")
    assert story.observe("send", "paid", transfer="t2").alerts == ["returned", "paid_late"]
