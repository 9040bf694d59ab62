"""Where statements, rules, people and a watched sender all speak of one payout."""

from decimal import Decimal

import pytest

from payouts.policy.change import ClearedRow, DiscrepancyRow
from payouts.policy.facts import CheckNow, NeverSend, Retry, Stop
from payouts.policy.states import State
from tests.payouts.policy.test_corrections import lose_rule
from tests.payouts.policy.test_statements import dead_letter, paid, unsure
from tests.payouts.policy.test_watched import watched
from tests.payouts.policy.test_watched_senders import HOUR

FAILED = ("failed", "invalid_account")


@pytest.mark.parametrize(("first", "ending"), [(("failed", "declined"), "failed"), (("returned",), "returned")])
def test_one_transfer_asks_for_no_refund_while_anothers_failure_is_unchecked(first, ending):
    def story():
        both = watched().observe("send", "accepted").observe("callback", *first)
        both.observe("send", "accepted", transfer="t2").observe("callback", "failed", "transient", transfer="t2")
        return both.check(*first)

    assert (story().state, ending in story().told) == ("unsure", False)
    assert story().check("paid").state == "paid"
    assert story().check("failed", "transient").told[-1] == ending


def test_nor_while_anothers_failure_rests_on_a_rule_that_is_gone():
    story = watched().observe("send", "accepted").check("failed", "transient")
    story.observe("send", "accepted", transfer="t2")
    lose_rule(story, "failed").check("unknown", "timeout").check("failed", "declined")
    assert (story.state, story.check("paid").told[-2:]) == ("unsure", ["unsure", "paid"])


@pytest.mark.parametrize(
    "first", [[("send", "accepted")], [("send", "refused", "transient"), ("callback", "accepted")]]
)
def test_not_found_bears_out_no_failure_of_a_transfer_that_the_partner_had_accepted(first):
    story = watched()
    for said in first:
        story.observe(*said)
    assert story.observe("callback", "failed", "declined").wait(HOUR).check("not_found").state == "unsure"


def test_a_failure_may_be_a_misread_timeout_so_not_found_waits_for_the_vendors_deadline():
    story = watched(not_found_final_seconds=900).observe("send", "failed", "declined")
    assert story.wait(301).check("not_found").state == "unsure"
    assert story.wait(600).check("not_found").state == "failed"


@pytest.mark.parametrize("said", [("send", "refused", "declined"), ("callback", "paid")])
def test_a_slow_clock_does_not_hide_a_report_behind_our_last_check(said):
    story = watched().observe("send", "refused", "transient", slow_by=HOUR).check("not_found")
    story.observe(*said, slow_by=HOUR, authenticated=said[0] == "send")
    assert (story.state, story.payout.resend_with, story.payout.check_at <= story.now) == ("queued", None, True)


@pytest.mark.parametrize(("code", "state"), [("declined", "failed"), ("invalid_account", "dead_letter")])
def test_a_slow_clock_does_not_hide_a_failure_behind_the_retry(code, state):
    story = watched().observe("send", "accepted", slow_by=HOUR).check(*FAILED).tell(Retry("one"))
    story.observe("send", "accepted", transfer="t2", slow_by=HOUR).check("failed", code)
    assert (story.state, story.payout.resend_with) == (state, None)


def test_a_return_that_only_the_sender_tells_of_keeps_its_amount():
    story = watched().observe("send", "paid").observe("callback", "returned", amount=Decimal(130))
    assert story.check("returned").payout.returned_amount == 130


@pytest.mark.parametrize("line", ["payment", ("reserved", {"is_past_refund": True}), ("payment", {"amount": 250})])
@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_two_peoples_paid_outlasts_its_statement_and_a_repeated_failure(line, is_withdrawn):
    story = dead_letter().statements(line).decide("paid", partner_reference="R1").check(*FAILED)
    story.tell(CheckNow("one")).check(*FAILED).statements(*[] if is_withdrawn else [line])
    assert (story.state, "returned" in story.told) == ("paid", False)
    assert story.statements(*[] if is_withdrawn else [line]).change.is_empty
    assert story.decide("not_paid").check(*FAILED).state != "paid"


def test_a_payment_to_another_account_does_not_confirm_a_statement():
    story = unsure().statements("payment").callback("paid", account="9999").statements()
    assert (story.state, story.payout.reason) == ("unsure", "mismatch")


def test_a_callback_that_comes_after_a_rule_has_gone_bears_its_reading_out():
    story = lose_rule(paid(), "paid").callback("paid").check("unknown", "unrecognised")
    assert story.told[-2:] == ["pending", "paid"]


@pytest.mark.parametrize("is_refunded", [False, True])
def test_it_is_paid_twice_no_longer_once_either_payment_is_taken_back(is_refunded):
    story = watched().observe("send", "unknown", "timeout")
    if is_refunded:
        story.tell(NeverSend("one"))
    assert "paid_twice" in story.statements("payment").observe("send", "paid", transfer="t2").open_discrepancies
    assert story.statements().open_discrepancies == ["paid_but_not_recorded"] * is_refunded


def test_a_debit_is_listed_again_when_the_payment_that_explained_it_is_taken_back():
    story = dead_letter().statements("payment").check("paid")
    lose_rule(story, "paid").check(*FAILED).statements("payment")
    assert (story.open_discrepancies, bool(story.refusal(Stop(State.FAILED, "one")))) == (
        ["paid_but_not_recorded"],
        True,
    )


def test_one_change_does_not_both_open_and_clear_a_discrepancy():
    """One statement writes them, and neither would see the other."""

    def rows(story):
        written = [row for row in story.change.rows if isinstance(row, ClearedRow | DiscrepancyRow)]
        return [type(row) for row in written if row.kind == "returned"]

    story = unsure().statements("payment").callback(*FAILED).decide("paid", partner_reference="R1").check(*FAILED)
    assert (story.state, rows(story)) == ("paid", [ClearedRow])
    story = lose_rule(paid().callback(*FAILED).check(*FAILED), "failed").check("returned")
    assert (story.state, ClearedRow in rows(story)) == ("returned", False)
