"""Statements are evidence."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest

from partners.readings import CallKind
from payouts.policy.change import AlertRow, ClearedRow, DiscrepancyRow
from payouts.policy.facts import Due, NotAllowedError, Retry, Stop
from payouts.policy.states import State
from tests.support.story import Story


def unsure(**more):
    return Story(**more).send("unknown", "timeout")


def paid():
    return Story().send("accepted").check("paid")


def dead_letter():
    return Story().send("accepted").check("failed", "invalid_account")


def amount(text):
    return {"amount": Decimal(text)}


@pytest.mark.parametrize(
    ("before", "lines", "state", "discrepancies", "statuses"),
    [
        (unsure, ["payment"], "paid", [], "matched"),
        (unsure, ["reserved"], "unsure", [], "waiting"),
        (unsure, ["reserved", "refund"], "unsure", [], "waiting waiting"),
        (unsure, ["failed"], "unsure", [], "waiting"),
        (unsure, ["pending"], "unsure", [], "recorded"),
        (unsure, ["failed", "payment"], "paid", [], "matched matched"),
        (unsure, ["payment", "return"], "returned", ["returned"], "matched matched"),
        (unsure, ["payment", "payment"], "paid", ["paid_twice"], "matched differs"),
        (unsure, [("payment", amount("25.05"))], "unsure", ["amount_mismatch"], "differs"),
        (unsure, [("payment", {"currency": "USD"})], "unsure", ["currency_mismatch"], "differs"),
        (unsure, [("payment", {"is_other_account": True})], "unsure", ["account_mismatch"], "differs"),
        (unsure, [("payment", amount("1")), "payment"], "paid", ["paid_twice"], "differs matched"),
        (paid, ["reserved"], "paid", [], "matched"),
        (paid, ["failed"], "paid", [], "differs"),
        (paid, ["return"], "returned", ["returned"], "matched"),
        (paid, ["reserved", "refund"], "returned", ["returned"], "matched matched"),
        (paid, ["payment", "return", "payment"], "paid", [], "matched matched matched"),
        (paid, ["payment", "payment", ("return", amount("200"))], "paid", ["returned"], "matched matched matched"),
        (paid, ["payment", ("return", amount("5"))], "paid", ["amount_mismatch"], "matched differs"),
        (paid, [("payment", amount("300"))], "paid", ["amount_mismatch"], "differs"),
        (dead_letter, ["payment"], "paid", ["paid_but_not_recorded"], "differs"),
        (dead_letter, ["payment", "return"], "dead_letter", [], "matched matched"),
        (dead_letter, ["reserved"], "dead_letter", [], "waiting"),
        (dead_letter, [("reserved", {"is_past_refund": True})], "dead_letter", ["paid_but_not_recorded"], "differs"),
    ],
)
def test_what_lines_do_to_a_payout_and_that_they_do_it_once(before, lines, state, discrepancies, statuses):
    story = before().statements(*lines)
    assert (story.state, story.discrepancies, story.statuses) == (state, discrepancies, statuses.split())
    assert story.statements(*lines).change.is_empty
    assert not any("0012" in row.message for row in story.rows if isinstance(row, AlertRow))


def test_a_payment_from_a_balance_in_another_currency_is_judged_by_what_was_sent():
    sent = {"currency": "USD", "amount": Decimal("9.10"), "sent_amount": Decimal("250.50"), "sent_currency": "ZMW"}
    story = unsure().statements(("payment", sent))
    assert (story.state, story.discrepancies) == ("paid", [])
    assert story.statements(("payment", sent), ("return", {"currency": "USD", **amount("8")})).state == "returned"


def test_a_payment_after_a_failure_corrects_it_and_pages():
    story = dead_letter().tell(Stop(State.FAILED, "one")).statements("payment")
    assert (story.events[-1].type, story.events[-1].payload["corrects"]) == ("payout.paid", True)
    assert story.alerts == ["paid_late"]


def test_a_payment_stops_a_fallback_that_was_about_to_be_sent():
    story = Story(partners=("a", "b")).send("accepted").check("failed", "transient")
    assert story.will_send
    assert (story.statements("payment").state, story.will_send) == ("paid", False)


def test_a_second_transfer_that_a_statement_shows_paid_is_paid_twice():
    story = Story().send("accepted").check("failed", "transient").send("accepted").check("paid")
    assert (story.statements("payment").discrepancies, story.alerts) == (["paid_twice"], ["paid_twice"])


def test_money_that_the_partner_has_taken_is_not_sent_again_on_its_not_found():
    story = unsure(not_found_final_seconds=1).wait(400).statements("reserved")
    assert story.payout.check_at <= story.now
    assert (story.check("not_found").state, story.will_send) == ("dead_letter", False)


def test_a_partner_that_repeats_its_failure_does_not_undo_a_payment_that_its_statement_shows():
    story = dead_letter().statements("payment").callback("failed", "invalid_account")
    assert story.check("failed", "invalid_account").state == "paid"
    assert story.statements("payment", "return").state == "returned"


def test_a_reversal_that_the_partner_tells_of_after_its_statement_is_believed():
    story = unsure().statements("payment").callback("failed", "declined")
    assert story.check("failed", "declined").state == "returned"


def test_a_payment_does_not_undo_a_return_that_no_statement_has_had_yet():
    assert paid().callback("returned").statements("payment").state == "returned"


def test_a_payment_after_a_stated_return_makes_it_paid_again_and_pages():
    story = paid().statements("payment", "return").statements("payment", "return", "payment")
    assert (story.state, story.discrepancies) == ("paid", ["returned", "paid_but_not_recorded"])


def test_an_old_return_says_nothing_of_a_watched_senders_later_send():
    story = Story(watched=True).observe("send", "accepted", at=0).observe("check", "failed", "transient", at=5)
    old = {"latest": story.now + timedelta(seconds=1)}
    story.observe("send", "accepted", at=60).statements(("payment", old), ("return", old))
    assert story.state == "unsure"


def test_the_difference_of_a_return_that_was_known_is_recorded():
    story = paid().callback("returned").statements("payment", ("return", amount("230.50")))
    assert [row.amount for row in story.rows if isinstance(row, DiscrepancyRow)] == [Decimal("250.50"), 20]


def test_a_finding_is_cleared_with_the_line_that_caused_it():
    story = unsure().statements(("payment", amount("1"))).statements()
    assert [row.kind for row in story.rows if isinstance(row, ClearedRow)] == ["amount_mismatch"]
    assert (story.payout.reason, story.will_send) == ("in_doubt", False)


@pytest.mark.parametrize(("lines", "flag"), [(["payment"], "missing_at_partner"), (["payment", "return"], "returned")])
def test_what_callers_were_told_outlasts_a_withdrawal_and_calls_a_person(lines, flag):
    story = unsure().statements(*lines)
    state = story.state
    assert (story.statements().state, story.discrepancies[-1], story.alerts[-1]) == (state, flag, "mismatch")


def is_sent_on_retry(story):
    with suppress(NotAllowedError):
        story.tell(Retry("one"))
    if story.will_send and story.payout.course.lease is None:
        story.tell(Due(CallKind.SEND, "a"))
    return len(story.payout.transfers) > 1


def test_a_debit_that_was_never_refunded_is_not_sent_again_on_one_persons_retry():
    story = Story().send("accepted").check("failed", "recipient_limit")
    story.statements(("reserved", {"is_past_refund": True})).check("failed", "recipient_limit")
    assert story.discrepancies == ["paid_but_not_recorded"]
    assert not is_sent_on_retry(story)


def test_a_partner_that_repeats_its_failure_does_not_undo_a_payment_of_another_amount():
    story = Story().send("accepted").check("failed", "recipient_limit")
    story.statements(("payment", {"amount": Decimal("250.00")})).check("failed", "recipient_limit")
    assert (story.state, is_sent_on_retry(story)) == ("unsure", False)
