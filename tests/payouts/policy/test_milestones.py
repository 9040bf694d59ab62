from itertools import permutations

import pytest

from tests.support.story import START, Story


def marks(story):
    """With times as seconds from the start."""
    found = story.payout.transfers[-1].milestones
    times = (found.began_at, found.final_at, found.unsure_at, found.sure_at)
    return found.outcome, found.is_owed, *(at and round((at - START).total_seconds()) for at in times)


def watched():
    return Story(watched=True)


def test_a_transfer_is_unsure_from_its_lost_reply_until_the_partner_answers():
    story = watched().observe("send", "unknown", "timeout", at=10)
    assert marks(story) == ("open", True, 10, None, 10, None)
    story.observe("check", "accepted", at=40).observe("callback", "paid", at=100)
    assert marks(story) == ("paid", True, 10, 100, 10, 40)


@pytest.mark.parametrize(
    ("news", "unsure"),
    [
        ([(10, "send", "unknown", "timeout"), (15, "check", "accepted"), (99, "callback", "paid")], (10, 15)),
        (
            [(10, "send", "accepted"), (50, "check", "not_found"), (60, "check", "not_found"), (99, "check", "paid")],
            (50, 99),
        ),
        (
            [
                (10, "send", "unknown", "timeout"),
                (20, "check", "not_found"),
                (30, "send", "accepted"),
                (99, "check", "paid"),
            ],
            (10, 30),
        ),
        ([(10, "send", "accepted"), (20, "send", "unknown", "timeout"), (99, "check", "paid")], (None, None)),
    ],
)
def test_the_order_of_the_news_makes_no_difference(news, unsure):
    for order in permutations(news):
        story = watched()
        for at, *said in order:
            story.observe(*said, at=at)
        assert marks(story) == ("paid", True, 10, 99, *unsure), order


def test_a_failed_check_that_is_reported_before_its_send_is_no_doubt():
    story = watched().observe("check", "unknown", "timeout", at=20).observe("send", "accepted", at=10)
    assert marks(story) == ("open", True, 10, None, None, None)


def test_a_transfer_that_vanishes_is_unsure():
    story = watched().observe("send", "accepted", at=10).observe("check", "not_found", at=50)
    assert marks(story) == ("open", True, 10, None, 50, None)


def test_the_partners_clock_runs_through_its_outage_and_not_through_our_fault():
    for code, began in [("partner_outage", 0), ("auth", 900)]:
        story = watched().observe("send", "never_sent", code, at=0).observe("send", "paid", at=900)
        assert marks(story)[:4] == ("paid", True, began, 900)


def test_a_failure_is_owed_only_where_it_is_the_partners_fault():
    for code, is_owed in [("transient", True), ("declined", False), ("insufficient_funds", False), (None, False)]:
        story = watched().observe("send", "accepted", at=0).observe("check", "failed", code, at=30)
        story.check("failed", code)
        assert marks(story)[:4] == ("unpaid", is_owed, 0, 30)


def test_a_transfer_that_waits_to_be_sent_again_is_open():
    assert marks(Story().send("never_sent", "partner_outage"))[:2] == ("open", True)


def test_a_send_that_we_withheld_waits_a_moment_and_is_not_owed():
    story = Story().send("never_sent")
    assert (marks(story)[:2], round(story.seconds_until(story.payout.send_at))) == (("open", False), 1)


def test_the_clock_starts_again_after_our_own_fault():
    story = watched().observe("send", "never_sent", "partner_outage", at=0).observe("send", "refused", "auth", at=5)
    assert marks(story.observe("send", "paid", at=7200))[:4] == ("paid", True, 7200, 7200)


def test_a_send_whose_worker_died_is_not_owed():
    story = Story()
    story.lease("send")
    assert marks(story.wait(61))[:2] == ("open", False)


def test_our_own_fault_does_not_stop_the_clock_once_the_partner_has_the_transfer():
    story = watched().observe("send", "unknown", "timeout", at=0).observe("check", "accepted", at=60)
    story.observe("send", "refused", "auth", at=120).observe("check", "paid", at=9000)
    assert marks(story) == ("paid", True, 0, 9000, 0, 60)


def test_a_reference_that_is_used_again_is_timed_afresh():
    story = watched().observe("send", "accepted", at=0).observe("check", "failed", "insufficient_funds", at=60)
    story.observe("send", "unknown", "timeout", at=7200).observe("check", "paid", at=7260)
    assert marks(story) == ("paid", True, 7200, 7260, 7200, 7260)
