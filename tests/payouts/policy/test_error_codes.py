"""What each code leads to, once the money is known not to have moved."""

import pytest

from payouts.policy.change import FloatHoldRow, PauseRow
from payouts.policy.facts import Retry
from tests.support.story import Story


def test_insufficient_funds_is_a_dead_letter():
    assert Story().send("refused", "insufficient_funds").state == "dead_letter"


def test_insufficient_funds_notifies_and_holds_the_wallet():
    story = Story().send("refused", "insufficient_funds")
    assert story.alerts == ["insufficient_funds"]
    assert [(row.country, row.currency) for row in story.rows if isinstance(row, FloatHoldRow)] == [("ZM", "ZMW")]
    assert not story.will_send


@pytest.mark.parametrize(
    ("code", "state"),
    [
        ("transient", "queued"),
        ("partner_outage", "queued"),
        ("rate_limit", "queued"),
        ("auth", "queued"),
        ("insufficient_funds", "dead_letter"),
        ("invalid_account", "dead_letter"),
        ("recipient_limit", "dead_letter"),
        ("invalid_request", "dead_letter"),
        ("fatal", "dead_letter"),
        ("declined", "failed"),
    ],
)
def test_a_code_leads_to_the_same_step_whether_refused_or_failed(code, state):
    for story in (Story().send("refused", code), Story().send("accepted").check("failed", code)):
        assert (story.state, story.payout.error_code) == (state, code)


@pytest.mark.parametrize("code", ["timeout", "unrecognised", "partner_outage", "declined", "fatal", "auth"])
def test_unknown_is_unsure_whatever_the_code(code):
    story = Story().send("unknown", code)
    assert (story.state, story.will_send) == ("unsure", False)


def test_a_failure_for_an_unknown_cause_is_read_twice_and_then_waits_for_a_person():
    story = Story().send("accepted").check("failed", "unrecognised")
    assert story.state == "unsure"
    assert story.check("failed", "unrecognised").state == "dead_letter"


def test_a_weak_refusal_is_checked_once():
    story = Story().send("refused", "invalid_account", confirm=True)
    assert story.state == "dead_letter"
    assert story.check("not_found").payout.check_at is None


def test_transient_backs_off_from_one_second_to_thirty():
    story, waits = Story(), []
    for _ in range(7):
        waits.append(story.send("never_sent", "transient").seconds_until(story.payout.send_at))
    for wait, step in zip(waits, [1, 2, 4, 8, 16, 30, 30], strict=True):
        assert 0.79 * step < wait <= step
    assert waits[-1] != waits[-2]


def test_an_outage_backs_off_harder():
    story = Story().send("never_sent", "partner_outage")
    assert story.seconds_until(story.payout.send_at) > 2


@pytest.mark.parametrize(("retry_after", "wait"), [(42, 42), (None, 10)])
def test_a_rate_limit_waits_as_long_as_it_is_told(retry_after, wait):
    story = Story().send("refused", "rate_limit", retry_after)
    assert story.seconds_until(story.payout.send_at) == pytest.approx(wait, abs=0.01)


def test_auth_pages_and_pauses():
    story = Story().send("refused", "auth")
    assert story.alerts == ["auth"]
    assert [row.partner for row in story.rows if isinstance(row, PauseRow)] == ["a"]


def test_three_failed_transfers_make_a_dead_letter_and_a_retry_starts_the_count_again():
    story = Story()
    for _ in range(3):
        story.send("accepted").check("failed", "transient")
    assert (story.state, story.payout.reason) == ("dead_letter", "failed_repeatedly")
    assert story.tell(Retry("one")).send("accepted").check("failed", "transient").state == "queued"
    assert len({transfer.reference for transfer in story.payout.transfers}) == 4


@pytest.mark.parametrize("code", ["auth", "partner_outage"])
def test_failures_of_a_partner_that_is_merely_unavailable_never_make_a_dead_letter(code):
    story = Story()
    for _ in range(5):
        story.send("accepted").check("failed", code)
    assert story.state == "queued"


@pytest.mark.parametrize(("code", "state"), [("invalid_account", "dead_letter"), ("declined", "failed")])
def test_a_check_that_names_no_cause_confirms_a_failure_and_leaves_its_cause(code, state):
    story = Story().send("accepted").callback("failed", code, confirm=True).check("failed", "transient")
    assert (story.state, story.payout.error_code) == (state, code)
