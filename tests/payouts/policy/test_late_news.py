from decimal import Decimal

import pytest

from partners.readings import CallKind
from payouts.policy.change import ClearedRow
from payouts.policy.facts import CheckNow, Retry, Stop
from payouts.policy.states import State
from tests.support.story import START, Story, reading


def moved_to_fallback():
    return Story(partners=("a", "b")).send("refused", "partner_outage").check("not_found").send("accepted")


def test_paid_after_failed_corrects_it_and_pages():
    story = Story().send("accepted").check("failed", "declined").callback("paid")
    assert (story.state, story.discrepancies, story.alerts) == ("paid", ["paid_but_not_recorded"], ["paid_late"])
    assert story.events[-1].payload["corrects"] is True


@pytest.mark.parametrize(("answer", "state"), [(("failed", "invalid_account"), "returned"), (("paid",), "paid")])
def test_a_payments_callback_that_its_reversals_overtook_is_checked(answer, state):
    story = Story().send("accepted").callback("failed", "invalid_account").callback("paid")
    assert story.check(*answer).state == state
    assert story.payout.check_at is None
    cleared = {row.kind for row in story.rows if isinstance(row, ClearedRow)}
    assert ("paid_but_not_recorded" in cleared) == (state == "returned")


@pytest.mark.parametrize(
    ("answer", "state"), [(("not_found",), "failed"), (("failed", "declined"), "failed"), (("paid",), "paid")]
)
def test_nobody_is_refunded_on_a_weak_refusal_until_a_check_confirms_it(answer, state):
    story = Story().send("refused", "declined", confirm=True).check("unknown", "timeout")
    assert (story.state, story.will_send) == ("queued", False)
    assert story.check(*answer).state == state


def test_a_stale_payment_that_proves_reversed_leaves_the_fallback_paid_once():
    story = Story(partners=("a", "b")).send("accepted").check("failed", "transient").send("accepted")
    story.callback("paid").callback("paid", transfer=2).check("failed", "transient")
    assert (story.state, story.discrepancies) == ("paid", ["paid_but_not_recorded", "paid_twice", "returned"])
    cleared = {(row.transfer_number, row.kind) for row in story.rows if isinstance(row, ClearedRow)}
    assert cleared >= {(1, "paid_but_not_recorded"), (2, "paid_twice")}


def test_an_ordinary_payment_corrects_nothing():
    assert "corrects" not in Story().send("accepted").check("paid").events[-1].payload


def test_paid_on_a_closed_transfer_leaves_the_open_one_checked():
    story = moved_to_fallback().callback("paid")
    assert (story.state, story.payout.check_partner) == ("paid", "b")
    assert story.check("paid").discrepancies == ["paid_but_not_recorded", "paid_twice"]


def test_accepted_on_a_closed_transfer_stops_sending_and_calls_a_person():
    story = moved_to_fallback().callback("accepted")
    assert (story.state, story.alerts) == ("unsure", ["revived"])
    story.callback("failed", "transient", transfer=2).callback("failed", "transient")
    assert (story.state, story.will_send) == ("dead_letter", False)


def test_a_cancelled_payout_that_turns_out_live_is_checked_and_not_cancelled_twice():
    story = Story().send("refused", "transient").tell(Stop(State.CANCELLED, "one")).callback("accepted")
    assert story.alerts == ["revived"]
    story.check("failed", "transient")
    assert [event.type for event in story.events].count("payout.cancelled") == 1
    assert (story.state, story.will_send) == ("cancelled", False)


def test_pending_after_the_partners_failure_is_ignored():
    story = Story().send("accepted").check("failed", "invalid_account").callback("accepted")
    assert (story.state, story.alerts, story.payout.check_at) == ("dead_letter", [], None)


def test_failed_after_paid_changes_nothing_if_the_check_says_paid():
    story = Story().send("accepted").check("paid").callback("failed", "transient").check("paid")
    assert (story.state, story.payout.check_at, story.payout.transfer(1).failure_code) == ("paid", None, None)


def test_a_slow_failed_from_before_the_payment_is_checked_again():
    story = Story().send("accepted")
    check = story.lease("check")
    assert story.callback("paid").reply(check, "failed", "transient").state == "paid"
    assert story.check("paid").payout.check_at is None


def test_a_repeated_paid_callback_does_not_undo_a_return():
    story = Story().send("accepted").callback("paid").callback("failed", "transient").check("failed", "transient")
    assert story.callback("paid").state == "returned"
    assert (story.check("failed", "transient").state, story.will_send) == ("returned", False)


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ({"amount": Decimal("250.51")}, "amount_mismatch"),
        ({"amount": Decimal("250.5"), "currency": "UGX"}, "currency_mismatch"),
        ({"account": "0013"}, "account_mismatch"),
    ],
)
def test_paid_for_something_else_is_unsure_with_one_discrepancy(said, kind):
    story = Story().send("accepted").check("paid", **said).check("paid", **said)
    assert (story.state, story.discrepancies, story.will_send) == ("unsure", [kind], False)


def test_amounts_compare_as_numbers():
    assert Story().send("accepted").check("paid", amount=Decimal("250.5"), currency="ZMW").state == "paid"


def test_an_unauthenticated_callback_only_prompts_a_check():
    story = Story(check_after_seconds=(3600,)).send("accepted").callback("paid", authenticated=False)
    assert story.state == "pending"
    assert story.payout.check_at <= story.now


def test_a_callback_during_a_check_prompts_another():
    story = Story(check_after_seconds=(3600,)).send("accepted")
    check = story.lease("check")
    story.wait(1).callback("paid", authenticated=False).reply(check, "accepted")
    assert story.payout.check_at <= story.now


def test_a_failure_by_callback_gives_way_to_a_check_that_finds_the_transfer_alive():
    story = Story().send("accepted").callback("failed", "transient").check("accepted")
    assert (story.state, story.will_send) == ("unsure", False)
    assert story.check("failed", "transient").will_send


def test_no_new_transfer_follows_while_the_latest_check_finds_the_failed_one_alive():
    story = Story().send("accepted").check("failed", "recipient_limit").tell(CheckNow("one")).check("accepted")
    assert story.state == "dead_letter"
    assert story.tell(Retry("one")).check("accepted").check("failed", "recipient_limit").send("paid").state == "paid"


def test_a_payment_for_another_amount_that_then_fails_is_not_sent_again_by_itself():
    assert Story().send("accepted").check("paid", amount=Decimal(1)).check("failed", "transient").state == "dead_letter"


def test_a_weak_failure_is_read_twice_before_a_payment_is_called_returned():
    story = Story().send("paid").tell(CheckNow("one")).check("failed", "transient", confirm=True)
    assert story.state == "paid"
    assert story.check("failed", "transient", confirm=True).state == "returned"


def test_a_second_reading_with_a_sharper_cause_is_acted_on():
    assert Story().send("accepted").check("failed", "unrecognised").check("failed", "auth").alerts[-1] == "auth"


def test_no_answer_is_awaited_to_a_question_that_was_asked_before_the_transfer_began():
    story = Story(check_after_seconds=(5,)).wait(9).send("accepted")
    transfer = story.payout.transfer(1)
    story.receive(CallKind.CHECK, (transfer.partner, transfer.reference), START, reading("asked"))
    assert story.seconds_until(story.payout.check_at) <= 5
