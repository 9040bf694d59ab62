"""When "not found" proves nothing: other credentials, a transfer that may be forgotten, and a clock that jumped."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from partners.settings import DAY_SECONDS
from payouts.base.timekeeping import ClockState
from payouts.policy.canaries import CanaryHistory, CanaryOutcome, CanaryRow
from payouts.policy.facts import Retry
from tests.support.story import Story

TIMEOUT = ("unknown", "timeout")


def know(story, **changes):
    history = replace(story.context.canaries.get("a") or CanaryHistory(), **changes)
    story.context = replace(story.context, canaries={"a": history})
    return story


def use(story, credentials):
    used = dict(getattr(story.context.canaries.get("a"), "credentials", ()))
    used.setdefault(credentials, story.now)
    return know(story, credentials=tuple(used.items()), in_use=credentials).wait(1)


def asked_for(story):
    return [row for row in story.rows if isinstance(row, CanaryRow)]


def answer_canary(story, outcome):
    return know(story, outcomes={asked_for(story)[-1].key: CanaryOutcome(outcome)})


def clock(story, **state):
    story.context = replace(story.context, clock=lambda: ClockState(**state))
    return story


def in_doubt(**settings):
    return use(Story(**settings), "old").send(*TIMEOUT)


def test_new_credentials_are_believed_once_they_find_a_transfer_that_the_old_ones_sent():
    story = use(in_doubt(not_found_final_seconds=900), "new").wait(1000).check("not_found")
    assert (story.state, story.will_send, story.payout.control.unproven_not_found.why) == (
        "unsure",
        False,
        "credentials",
    )
    assert [(row.credentials, row.sent_with) for row in asked_for(story)] == [("new", "old")]
    assert story.seconds_until(story.payout.check_at) < 5

    answer_canary(story, "found").check("not_found")
    assert (story.state, story.will_send, story.payout.control.unproven_not_found, story.alerts) == (
        "queued",
        True,
        None,
        [],
    )


@pytest.mark.parametrize(
    ("outcome", "alerts"), [("missing", ["other_account"]), ("none_known", []), ("unanswered", [])]
)
def test_without_that_it_waits_until_the_old_ones_are_back(outcome, alerts):
    story = use(in_doubt(), "new").wait(400).check("not_found")
    answer_canary(story, outcome).check("not_found").check("not_found")
    assert (story.will_send, story.alerts) == (False, alerts)
    assert use(story, "old").check("not_found").will_send


def test_a_send_with_the_new_credentials_needs_no_canary():
    story = use(use(Story(), "old"), "new").send(*TIMEOUT).wait(400).check("not_found")
    assert (story.will_send, asked_for(story)) == (True, [])


def test_the_old_credentials_know_nothing_of_a_send_with_the_wrong_ones():
    story = use(use(Story(), "old"), "wrong").send(*TIMEOUT)
    assert not use(story, "old").wait(400).check("not_found").will_send


def test_a_send_from_before_credentials_were_on_record_counts_as_the_first_ones():
    story = use(Story().send(*TIMEOUT), "old")
    assert not use(story, "new").wait(400).check("not_found").will_send
    assert use(story, "old").check("not_found").will_send


def test_a_resend_does_not_follow_the_old_accounts_answer_to_the_new_account():
    story = in_doubt().wait(400).check("not_found")
    assert story.will_send
    use(story, "new").check("not_found").check("not_found")
    assert len(story.payout.transfers[0].evidence.sends) == 1


def test_correcting_refused_credentials_holds_nothing_up():
    story = use(use(Story(), "typo").send("refused", "auth"), "right")
    assert story.check("not_found").send("paid").state == "paid"


def test_a_refusal_is_confirmed_without_a_canary_only_where_none_is_known():
    story = use(use(Story(), "old").send("refused", "transient"), "new").check("not_found")
    answer_canary(story, "missing").check("not_found")
    assert answer_canary(story, "none_known").check("not_found").send("paid").state == "paid"


def test_a_pending_payout_does_not_vanish():
    story = use(use(Story(), "old").send("accepted"), "new").check("not_found")
    assert story.state == "pending"


def test_an_answer_by_callback_counts_for_the_credentials_that_asked():
    story = use(in_doubt(), "new").wait(400)
    lease = story.lease("check")
    use(story.reply(lease, "asked"), "old").reply(lease, "not_found")
    assert not story.will_send

    lease = story.lease("check")
    assert story.reply(lease, "asked").reply(lease, "not_found").will_send


def test_two_people_wait_for_the_canary_and_without_it_need_the_written_word():
    story = use(in_doubt(), "new").wait(400).decide("not_paid")
    for _ in range(5):
        story.check("not_found")
    assert story.decision.state == "approved"

    answer_canary(story, "missing").check("not_found").check("not_found")
    assert (story.state, story.decision.state) == ("unsure", "lapsed")
    assert "credentials for it" in story.decision.outcome

    story.decide("not_paid", written_word=True)
    for _ in range(3):
        story.check("not_found")
    assert story.state == "dead_letter"
    assert story.check("not_found").payout.control.unproven_not_found is None
    story.tell(Retry("one"))
    for _ in range(3):
        story.check("not_found")
    assert story.send("paid").state == "paid"


def test_a_watched_payout_waits_for_one_of_its_senders_transfers():
    story = use(Story(watched=True), "old").observe("send", *TIMEOUT)
    use(story, "new").wait(400).check("not_found")
    assert (story.payout.resend_with, asked_for(story)[-1].watched) == (None, True)
    assert answer_canary(story, "none_known").check("not_found").payout.resend_with is None
    assert answer_canary(story, "found").check("not_found").payout.resend_with == "same_reference"


@pytest.mark.parametrize("is_on_record", [True, False])  # 0.1.0 kept no record of credentials
def test_a_search_after_a_restore_waits_for_a_canary(is_on_record):
    story = Story(not_found_final_seconds=900)
    story = use(story, "old") if is_on_record else story
    use(story.restore(story.payout, priorities=["a"]), "new")
    for _ in range(20):
        story.check("not_found")
    assert (story.payout.control.in_restore_search, story.will_send) == (True, False)

    answer_canary(story, "found")
    while story.payout.control.in_restore_search:
        story.check("not_found")
    assert story.will_send


def test_a_late_answer_counts_only_if_the_partner_remembers_as_far_back():
    story = know(in_doubt(not_found_final_seconds=900), remembers_days=0).wait(2.5 * DAY_SECONDS).check("not_found")
    assert (story.state, asked_for(story)[-1].age_days) == ("unsure", 3)
    assert answer_canary(story, "missing").check("not_found").state == "unsure"
    assert know(story, remembers_days=3).check("not_found").state == "queued"


@pytest.mark.parametrize(("days", "state"), [(3, "queued"), (8, "unsure")])
def test_with_no_older_transfer_a_partner_is_taken_to_remember_a_week(days, state):
    story = in_doubt(not_found_final_seconds=900).wait(days * DAY_SECONDS).check("not_found")
    assert answer_canary(story, "none_known").check("not_found").state == state


def test_a_wait_does_not_count_a_jump_of_the_clock():
    story = in_doubt(not_found_final_seconds=900, refuses_duplicates_seconds=None).wait(8)
    clock(story, gaps=((story.now, story.now + timedelta(minutes=20)),)).wait(20 * 60).check("not_found")
    assert (story.state, story.payout.control.unproven_not_found.why) == ("unsure", "clock")

    jumped_at = story.now
    while story.state == "unsure":
        story.check("not_found")
    assert -story.seconds_until(jumped_at) == pytest.approx(900 - 8, abs=1)


def test_a_wait_that_was_over_before_the_jump_is_not_begun_again():
    story = in_doubt().wait(400)
    assert clock(story, gaps=((story.now, story.now + timedelta(hours=1)),)).wait(3600).check("not_found").will_send


@pytest.mark.parametrize("unseen", ["behind", "lost_at"])
def test_no_resend_where_the_vendor_may_have_forgotten_in_time_that_we_did_not_see(unseen):
    story = know(in_doubt(), remembers_days=30).wait(400)
    clock(story, **{unseen: timedelta(days=1) if unseen == "behind" else story.now})
    assert not story.check("not_found").will_send


@pytest.mark.parametrize("sent", [TIMEOUT, ("failed", "declined")])
def test_a_jump_does_not_bear_out_a_watched_senders_failure(sent):
    story = Story(watched=True, not_found_final_seconds=900).observe("send", *sent)
    (story.observe("callback", "failed", "declined") if sent == TIMEOUT else story).check("not_found")
    clock(story, gaps=((story.now, story.now + timedelta(minutes=20)),)).wait(20 * 60).check("not_found")

    jumped_at = story.now
    while story.state == "unsure" and story.now < jumped_at + timedelta(hours=1):
        story.check("not_found")
    assert (story.state, -story.seconds_until(jumped_at)) == ("failed", pytest.approx(900, abs=10))


def test_a_reboot_during_a_search_lengthens_its_wait_and_does_not_blame_the_partner():
    story = Story(not_found_final_seconds=900)
    story.restore(story.payout, priorities=["a"]).wait(60)
    booted_at = clock(story, gaps=((story.now, story.now + timedelta(hours=1)),)).wait(3600).now
    while story.payout.control.in_restore_search:
        story.check("not_found")
    assert -story.seconds_until(booted_at) > 900 - 60
    assert (story.will_send, story.alerts) == (True, ["overdue"])


def test_a_payout_that_expired_while_the_machine_was_paused_is_not_sent():
    story = clock(Story(expires_in=3600), behind=timedelta(days=1)).wait(1)
    assert (story.state, story.payout.reason, story.will_send) == ("dead_letter", "expired", False)
    assert "expire" in story.refusal(Retry("one"))
