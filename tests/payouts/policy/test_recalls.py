"""A recall asks for money back. It moves none, and what comes back is nobody's fault."""

from decimal import Decimal

import pytest

from payouts.policy.change import CallRow
from payouts.policy.facts import AskBack, NoteReplacement, WithdrawRecall
from payouts.policy.operator_actions import obstacle_to_new_start
from payouts.policy.recalls import amount_back
from tests.support.story import Story


def paid():
    return Story().send("accepted").check("paid")


def recalled():
    return paid().tell(AskBack("ann", reason="A digit was wrong"))


def replaced():
    return recalled().tell(NoteReplacement("ann", "order-2"))


def back(amount):
    return "return", {"amount": Decimal(amount)}


def in_parts(story, *amounts):
    for amount in amounts:
        story.callback("returned", amount=Decimal(amount))
    return story


def test_asking_opens_a_finding_and_makes_no_call_due():
    story = recalled()
    assert (story.state, story.open_discrepancies, story.told[-1]) == ("paid", ["recall"], "decided")
    assert (story.payout.send_at, story.payout.check_at, story.alerts) == (None, None, [])
    story.tell(WithdrawRecall("ann"))
    assert story.open_discrepancies == []
    assert story.callback("failed", "transient").check("failed", "transient").payout.error_code == "transient"


@pytest.mark.parametrize(
    ("story", "fact", "why"),
    [
        (lambda: Story().send("accepted"), AskBack("ann"), "It is pending"),
        (recalled, AskBack("ann"), "already recalled"),
        (paid, AskBack("ann", seen="0:0:"), "has changed"),
        (lambda: paid().statements("return"), AskBack("ann"), "may have come back"),
        (paid, NoteReplacement("ann", "order-2"), "not recalled"),
        (recalled, NoteReplacement("ann", "order-1"), "cannot replace itself"),
        (lambda: recalled().callback("returned"), WithdrawRecall("ann"), "It is returned"),
        (replaced, WithdrawRecall("ann"), "Take that link away first"),
    ],
)
def test_what_is_refused(story, fact, why):
    assert why in story().refusal(fact)


@pytest.mark.parametrize(
    ("reverse", "amount"),
    [
        (lambda story: story.callback("returned"), "250.50"),
        (lambda story: story.callback("returned", amount=Decimal(70)), "70"),
        (lambda story: story.callback("failed", "transient").check("failed", "transient"), "250.50"),
        (lambda story: story.statements("payment", "return").check("failed", "transient"), "250.50"),
        (lambda story: story.statements(back("70")).check("returned").statements(back("70")), "70"),
        (lambda story: story.callback("returned").statements("payment", back("70"), back("30")), "100"),
        (lambda story: in_parts(story, 70, 30, 70, 30), "70"),
        (lambda story: in_parts(story, 70, 30).statements("payment", back("70"), back("30")), "100"),
        (lambda story: in_parts(story, 200).statements("payment", back("200"), back("50.50")), "250.50"),
        (lambda story: story.statements("return").check("paid").decide("not_paid").check("paid"), "250.50"),
    ],
)
@pytest.mark.parametrize(("before", "refunds"), [(recalled, 1), (replaced, 0)])
def test_a_reversal_is_at_our_request_and_a_replaced_payout_is_not_refunded(reverse, amount, before, refunds):
    story = reverse(before()).wait(1)
    payout = story.payout
    assert (payout.state, payout.reason, payout.error_code) == ("returned", "recalled", None)
    assert (payout.returned_amount, story.open_discrepancies) == (Decimal(amount), ["recall"])
    assert amount_back(payout) == Decimal(amount)
    assert not any(row.code for row in story.rows if isinstance(row, CallRow))
    assert story.told.count("returned") == refunds
    if not refunds:
        assert payout.public().items() >= {"refunded": True, "replaced_by": "order-2"}.items()


def test_one_that_came_back_first_is_marked_as_recalled_and_is_refunded_once():
    story = paid().callback("failed", "transient").check("failed", "transient").tell(AskBack("ann"))
    assert (story.state, story.payout.reason, story.payout.error_code) == ("returned", "recalled", None)
    assert (story.open_discrepancies, story.told[-2:]) == (["recall"], ["returned", "decided"])


def test_where_one_of_two_debits_is_given_back_the_recall_has_recovered_nothing():
    story = recalled().statements("payment", "payment").callback("returned").statements("payment", "payment", "return")
    assert amount_back(story.payout) == 0


def test_a_statement_alone_leaves_it_paid_and_more_than_went_out_is_a_mismatch():
    story = recalled().statements("payment", back("70"), back("200"))
    assert (story.state, story.open_discrepancies) == ("paid", ["recall", "amount_mismatch", "returned"])


def test_one_that_was_never_paid_is_recalled_no_longer_and_stays_replaced():
    story = replaced().decide("not_paid", written_word=True).failed_checks()
    assert (story.state, story.open_discrepancies) == ("dead_letter", [])
    assert "order-2 replaced it" in obstacle_to_new_start(story.change)


def test_a_return_that_is_taken_back_leaves_only_the_recall():
    story = replaced().callback("returned").decide("paid", partner_reference="R1").check("paid")
    assert (story.state, story.open_discrepancies, story.payout.public()["refunded"]) == ("paid", ["recall"], False)
