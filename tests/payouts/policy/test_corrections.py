"""Whatever was wrong can be put right."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from partners.readings import Verdict
from payouts.policy.facts import CheckNow, NeverSend, Propose, Reply, Rereads, Retry, Stop
from payouts.policy.snapshot import OpenDecision, StatementEvidence
from payouts.policy.states import DecisionKind, State
from tests.payouts.policy.test_statements import dead_letter, listed_as_paid, paid, unsure, vanished
from tests.support.story import Story, reading


def corrects(story):
    return story.told[-1], story.events[-1].payload.get("corrects", False)


def withdrawn(**settings):
    return unsure(**settings).statements("payment").statements()


def test_withdrawing_a_statement_takes_back_the_payment_that_rested_on_it_alone():
    story = unsure().statements(("payment", {"partner_reference": "RECEIPT1"})).statements()
    assert corrects(story) == ("unsure", True)
    assert (story.open_discrepancies, story.payout.transfer(1).partner_reference) == ([], "")
    assert story.statements().change.is_empty
    assert story.check("paid").state == "paid"


def test_a_statement_that_is_read_again_as_a_failure_takes_its_payment_back():
    assert corrects(unsure().statements("payment").statements("failed")) == ("unsure", True)


def test_the_right_statement_settles_it_again():
    assert corrects(withdrawn().statements("payment")) == ("paid", False)


@pytest.mark.parametrize(
    "confirm", [lambda story: story.callback("paid"), lambda story: story.tell(CheckNow("one")).check("paid")]
)
def test_a_payment_that_the_partner_has_confirmed_outlasts_its_statement(confirm):
    story = confirm(unsure().statements("payment")).statements()
    assert (story.told[-2:], story.open_discrepancies) == (["unsure", "paid"], [])


def test_withdrawing_a_wrong_payment_leaves_a_failure_as_it_was():
    story = listed_as_paid().statements()
    assert (story.told[-2:], story.open_discrepancies) == (["pending", "dead_letter"], [])
    assert story.tell(Retry("one")).will_send


def test_a_finding_is_cleared_with_the_line_that_caused_it():
    story = unsure().statements(("payment", {"amount": Decimal(1)})).statements()
    assert (story.open_discrepancies, story.payout.reason, story.will_send) == ([], "in_doubt", False)


@pytest.mark.parametrize("story", [lambda: vanished().statements(), lambda: withdrawn(not_found_final_seconds=900)])
def test_one_person_cannot_clear_the_way_by_withdrawing_a_debit(story):
    story = story().wait(2000).check("not_found")
    assert (story.state, story.payout.reason, story.will_send) == ("unsure", "disputed", False)
    assert story.decide("not_paid").check("not_found").state == "dead_letter"


def test_a_payout_that_was_once_called_paid_is_sent_again_only_by_two_people():
    story = withdrawn().check("failed", "transient")
    assert (story.state, story.payout.reason, story.will_send) == ("dead_letter", "payment_withdrawn", False)
    assert "two people" in story.refusal(Retry("one"))
    assert story.decide("send_again").check("failed", "transient").send("paid").state == "paid"


def test_sending_again_is_no_way_round_anything_else():
    propose = Propose(OpenDecision(id="d", kind=DecisionKind.SEND_AGAIN, proposed_by="one"))
    assert "one person can retry" in dead_letter().refusal(propose)
    assert "debit" in withdrawn().check("failed", "transient").statements("payment").refusal(propose)


def test_two_people_correct_a_payment_that_never_was():
    story = unsure().statements("payment").wait(400).decide("not_paid", written_word=True).check("not_found")
    assert corrects(story) == ("dead_letter", True)
    assert (story.statements("payment").state, story.open_discrepancies) == ("dead_letter", ["paid_but_not_recorded"])
    assert story.refusal(Retry("one"))
    assert story.tell(Stop(State.FAILED, "one")).told[-1] == "failed"


@pytest.mark.parametrize(("answer", "state"), [(("paid",), "paid"), (("failed", "transient"), "returned")])
def test_the_fresh_check_has_the_last_word_on_a_correction(answer, state):
    story = paid().decide("not_paid", written_word=True).check(*answer)
    assert (story.state, story.decision.state) == (state, "lapsed" if state == "paid" else "applied")


def test_two_people_correct_a_payment_outside_the_desk():
    story = dead_letter().decide("paid_outside").check("failed", "invalid_account")
    assert corrects(story.decide("not_paid")) == ("dead_letter", True)
    assert story.payout.reason == "payment_withdrawn"


@pytest.mark.parametrize(("answer", "state"), [("paid", "paid"), ("returned", "returned")])
def test_two_people_correct_a_return(answer, state):
    story = paid().callback("returned").decide("paid", partner_reference="R1").check(answer)
    assert corrects(story) == (state, state == "paid")
    assert story.open_discrepancies == ["paid_but_not_recorded" if state == "paid" else "returned"]


def test_corrections_are_not_made_in_bulk():
    decision = OpenDecision(id="d", kind=DecisionKind.NOT_PAID, proposed_by="one", written_word=True)
    assert "own page" in paid().refusal(Propose(decision, in_bulk=True))


def test_a_return_that_the_first_release_took_from_a_statement_goes_with_that_statement():
    story = paid().callback("returned")
    story.payout.transfer(1).evidence.statements = StatementEvidence(lines=1, returned=True, told_of_return=True)
    assert corrects(story.statements()) == ("paid", True)


def test_nobody_is_told_to_refund_twice():
    story = dead_letter().tell(Stop(State.FAILED, "one")).callback("paid").check("paid").callback("returned")
    assert story.told[-3:] == ["failed", "paid", "closed"]
    assert [story.events[-1].payload["payout"][name] for name in ("state", "refunded")] == ["returned", True]


def test_failing_a_payout_that_was_refunded_asks_for_no_refund():
    story = dead_letter().tell(NeverSend("one"))
    assert (story.state, story.told[-1]) == ("failed", "closed")


def test_a_refunded_payout_whose_late_payment_is_taken_back_is_failed_again():
    story = Story(can_check=False).send("failed", "declined").callback("paid").decide("not_paid", written_word=True)
    assert (story.state, corrects(story)) == ("failed", ("closed", True))


def lose_rule(story, verdict):
    transfer = story.payout.transfer(1)
    address = {"partner": transfer.partner, "transfer": transfer.reference, "kind": "check", "rereads": "old"}
    reply = Reply(
        id="new", began_at=story.now, ended_at=story.now, reading=reading("unknown", "unrecognised"), **address
    )
    return story.tell(Rereads((), story.now, withdrawn=(reply,), unfounded={transfer.reference: (Verdict(verdict),)}))


@pytest.mark.parametrize(
    ("story", "verdict", "state"),
    [
        (paid, "paid", "pending"),
        (lambda: paid().callback("returned"), "returned", "paid"),
        (lambda: paid().callback("failed", "declined").check("failed", "declined"), "failed", "paid"),
        (dead_letter, "failed", "unsure"),
        (lambda: Story().send("refused", "invalid_account"), "refused", "unsure"),
        (lambda: unsure(not_found_final_seconds=1, max_attempts=1).wait(9).check("not_found"), "not_found", "unsure"),
    ],
)
def test_what_only_a_lost_rule_had_read_is_taken_back_unless_a_check_repeats_it(story, verdict, state):
    was, asked = story().state, lose_rule(story(), verdict)
    assert (asked.state, asked.will_send, bool(asked.refusal(Stop(State.FAILED, "one")))) == (was, False, True)
    assert asked.check("unknown", "timeout").state == was
    assert asked.check("unknown", "unrecognised").state == state
    if verdict != "refused":
        assert lose_rule(story(), verdict).check(verdict).state == was


def test_where_nobody_can_be_asked_it_is_taken_back_at_once():
    story = paid()
    story.context = replace(story.context, settings={"a": replace(story.context.settings["a"], can_check=False)})
    assert corrects(lose_rule(story, "paid")) == ("pending", True)
