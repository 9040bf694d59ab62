"""A statement is evidence, not a verdict."""

from datetime import timedelta
from decimal import Decimal

import pytest

from payouts.policy.change import AlertRow, DiscrepancyRow
from payouts.policy.facts import CheckNow, NeverSend, Retry, Stop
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
        (unsure, ["payment", "return"], "unsure", [], "waiting waiting"),
        (unsure, ["payment", "payment"], "paid", ["paid_twice"], "matched differs"),
        (unsure, [("payment", amount("25.05"))], "unsure", ["amount_mismatch"], "differs"),
        (unsure, [("payment", {"currency": "USD"})], "unsure", ["currency_mismatch"], "differs"),
        (unsure, [("payment", {"is_other_account": True})], "unsure", ["account_mismatch"], "differs"),
        (unsure, [("payment", amount("1")), "payment"], "paid", ["paid_twice"], "differs matched"),
        (paid, ["reserved"], "paid", [], "matched"),
        (paid, ["failed"], "paid", [], "differs"),
        (paid, ["return"], "paid", ["returned"], "differs"),
        (paid, ["reserved", "refund"], "paid", ["returned"], "matched differs"),
        (paid, ["payment", "return", "payment"], "paid", [], "matched matched matched"),
        (paid, ["payment", "payment", ("return", amount("200"))], "paid", ["returned"], "matched matched matched"),
        (paid, ["payment", ("return", amount("5"))], "paid", ["amount_mismatch"], "matched differs"),
        (paid, [("payment", amount("300"))], "paid", ["amount_mismatch"], "differs"),
        (dead_letter, ["payment"], "dead_letter", ["paid_but_not_recorded"], "differs"),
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
    story.statements(("payment", sent), ("return", {"currency": "USD", **amount("8")})).check("returned")
    assert (story.state, story.payout.returned_amount) == ("returned", Decimal("250.50"))


@pytest.mark.parametrize(
    ("answer", "state"),
    [(("paid",), "paid"), (("not_found",), "paid"), (("returned",), "returned"), (("failed", "declined"), "returned")],
)
def test_a_return_of_a_paid_payout_is_believed_only_when_the_check_agrees(answer, state):
    story = paid().statements("return")
    assert (story.told[-1], story.payout.check_at <= story.now) == ("paid", True)
    assert (story.check(*answer).statements("return").state, story.open_discrepancies) == (state, ["returned"])


def test_a_wrong_return_leaves_nothing_behind_once_it_is_withdrawn():
    story = paid().statements("return").check("paid").statements()
    assert (story.told[-2:], story.open_discrepancies, story.payout.check_at) == (["pending", "paid"], [], None)


def test_two_people_confirm_a_return_that_the_partners_check_does_not_know_of():
    story = paid().statements("payment", "return").check("paid").decide("not_paid").check("paid")
    assert (story.told[-1], story.events[-1].payload.get("corrects")) == ("returned", None)


def test_where_nobody_can_be_asked_a_statements_return_is_the_partners_written_word():
    story = Story(can_check=False).send("accepted").statements("payment").statements("payment", "return")
    assert story.state == "paid"
    assert story.decide("not_paid").state == "returned"


def test_a_return_of_an_open_transfer_that_no_check_will_settle_calls_a_person():
    story = Story(can_check=False).send("accepted").statements("payment", "return")
    assert (story.state, story.discrepancies) == ("pending", ["returned"])


@pytest.mark.parametrize(
    "confirm", [lambda story: story.check("returned"), lambda s: s.decide("not_paid").check("paid")]
)
def test_the_caller_is_told_how_much_came_back(confirm):
    story = confirm(paid().statements("payment", ("return", amount("130"))))
    assert (story.told[-1], story.events[-1].payload["payout"]["returned_amount"]) == ("returned", 130)


@pytest.mark.parametrize("lines", [[], ["payment", ("return", amount("130")), ("return", amount("120.50"))]])
def test_the_caller_is_told_when_more_turns_out_to_have_come_back(lines):
    story = paid().statements("payment", ("return", amount("130"))).check("returned").statements(*lines)
    last = story.events[-1].payload
    assert (story.told[-2:], last["corrects"]) == (["returned", "closed"], True)
    assert (last["payout"]["returned_amount"], last["payout"]["refunded"]) == (Decimal("250.50"), True)
    assert story.statements(*lines).change.is_empty


def test_the_caller_is_told_how_much_the_partner_says_came_back():
    assert paid().callback("returned", amount=Decimal(130)).payout.public()["returned_amount"] == 130
    assert paid().payout.public()["returned_amount"] is None


def test_a_payment_of_a_failed_payout_is_believed_only_when_the_check_agrees():
    story = dead_letter().tell(Stop(State.FAILED, "one")).statements("payment")
    assert (story.state, story.discrepancies, story.alerts) == ("failed", ["paid_but_not_recorded"], ["paid_late"])
    assert (story.check("failed", "invalid_account").state, story.payout.check_at) == ("failed", None)
    story.tell(CheckNow("one")).check("paid").statements("payment")
    assert (story.told[-1], story.events[-1].payload["corrects"]) == ("paid", True)
    assert (story.open_discrepancies, story.statuses) == (["paid_but_not_recorded"], ["differs"])


def test_two_people_and_the_statement_overrule_a_partner_that_repeats_its_failure():
    story = (
        dead_letter().statements("payment").decide("paid", partner_reference="R1").check("failed", "invalid_account")
    )
    assert story.state == "paid"
    assert story.callback("failed", "invalid_account").check("failed", "invalid_account").state == "paid"


def vanished():
    story = unsure(not_found_final_seconds=900).statements("reserved")
    return story.wait(1000).check("not_found")


def debited_after_it_was_gone():
    story = unsure(not_found_final_seconds=900, max_attempts=1).wait(1000).check("not_found")
    assert story.state == "dead_letter"
    return story.statements("reserved").check("not_found")


def never_refunded():
    return dead_letter().statements(("reserved", {"is_past_refund": True})).check("failed", "invalid_account")


def about_to_fall_back():
    story = Story(partners=("a", "b")).send("accepted").check("failed", "transient")
    assert story.will_send
    return story.statements("payment").check("failed", "transient")


def listed_as_paid():
    return dead_letter().statements("payment").check("failed", "invalid_account")


DISPUTES = [vanished, debited_after_it_was_gone, never_refunded, about_to_fall_back, listed_as_paid]


@pytest.mark.parametrize("dispute", DISPUTES)
def test_nothing_is_sent_failed_or_cancelled_while_a_debit_is_unexplained(dispute):
    story = dispute().wait(100_000)
    assert not story.will_send
    assert all(story.refusal(fact) for fact in (Retry("one"), Stop(State.FAILED, "one"), Stop(State.CANCELLED, "key")))
    assert not {"failed", "cancelled", "paid"} & set(story.tell(NeverSend("one")).told)
    assert "revived" not in story.alerts


@pytest.mark.parametrize("dispute", [vanished, debited_after_it_was_gone])
def test_the_partners_failure_or_refund_explains_a_debit(dispute):
    assert (dispute().state, dispute().payout.reason) == ("unsure", "disputed")
    assert dispute().check("failed", "invalid_account").state == "dead_letter"
    refunded = dispute().statements("reserved", "refund")
    assert (refunded.state, refunded.will_send) == ("dead_letter", False)


def test_money_that_the_partner_has_taken_is_not_resent_on_its_not_found():
    story = unsure().wait(400).statements("reserved")
    assert story.payout.check_at <= story.now
    assert (story.check("not_found").payout.reason, story.will_send) == ("disputed", False)


def test_two_people_overrule_a_debit_and_it_stays_as_money_that_we_are_owed():
    story = listed_as_paid().decide("not_paid").check("failed", "invalid_account").statements("payment")
    assert (story.state, story.open_discrepancies) == ("dead_letter", ["paid_but_not_recorded"])
    assert story.tell(Retry("one")).send("paid").statements("payment").open_discrepancies == ["paid_twice"]


def test_not_found_overrules_a_debit_only_with_the_partners_written_word():
    assert "written word" in vanished().decide("not_paid").check("not_found").decision.outcome
    assert vanished().decide("not_paid", written_word=True).check("not_found").state == "dead_letter"


def test_a_decision_does_not_cover_a_debit_that_its_people_never_saw():
    story = unsure().wait(400).decide("not_paid", written_word=True).statements("reserved")
    assert (story.decision.state, story.state) == ("lapsed", "unsure")


def test_a_second_transfer_that_a_statement_shows_paid_is_paid_twice():
    story = Story().send("accepted").check("failed", "transient").send("accepted").check("paid")
    assert (story.statements("payment").discrepancies, story.alerts) == (["paid_twice"], ["paid_twice"])


def test_a_reversal_that_the_partner_tells_of_after_its_statement_is_believed():
    story = unsure().statements("payment").callback("failed", "declined")
    assert story.check("failed", "declined").state == "returned"


def test_a_payment_does_not_undo_a_return_that_no_statement_has_had_yet():
    story = paid().callback("returned").statements("payment")
    assert (story.state, story.statuses, story.payout.check_at) == ("returned", ["matched"], None)


@pytest.mark.parametrize(("answer", "state"), [("paid", "paid"), ("returned", "returned")])
def test_a_payment_after_a_return_is_believed_only_when_the_check_agrees(answer, state):
    story = paid().statements("payment", "return").check("returned").statements("payment", "return", "payment")
    assert (story.state, story.discrepancies[-1]) == ("returned", "paid_but_not_recorded")
    assert story.check(answer).state == state


def test_an_old_return_says_nothing_of_a_watched_senders_later_send():
    story = Story(watched=True).observe("send", "accepted", at=0).observe("check", "failed", "transient", at=5)
    old = {"latest": story.now + timedelta(seconds=1)}
    story.observe("send", "accepted", at=60).statements(("payment", old), ("return", old))
    assert (story.state, story.check("paid").discrepancies) == ("unsure", [])


def test_the_difference_of_a_return_that_was_known_is_recorded():
    story = paid().callback("returned").statements("payment", ("return", amount("230.50")))
    assert [row.amount for row in story.rows if isinstance(row, DiscrepancyRow)] == [Decimal("250.50"), 20]


def test_a_partner_that_repeats_its_failure_does_not_undo_a_payment_of_another_amount():
    story = dead_letter().statements(("payment", amount("250.00"))).check("failed", "invalid_account")
    assert (story.state, bool(story.refusal(Retry("one")))) == ("unsure", True)
