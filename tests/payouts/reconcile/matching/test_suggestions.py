"""A line with no reference of ours is never matched unless a person says so."""

import pytest

from payouts import models, store
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import LineKind
from payouts.reconcile import jobs, manual_match
from tests.support.desk import TIMEOUT, observation
from tests.support.statements import days_ago, found, import_file, moved, mpesa, open_discrepancies

PHONE = "254712345678"


def kenyan(desk, number, reply=TIMEOUT, ago=10, phone=PHONE):
    observed = observation(reply=reply, number=number, at=days_ago(ago))
    observed["payout"] |= {"currency": "KES", "amount": "500"}
    observed["payout"]["recipient"] |= {"country": "KE", "account": f"+{phone}"}
    return desk.observe(observed)[0]["payout"]["id"]


@pytest.fixture(autouse=True)
def _partner(desk):
    desk.uncheckable()


@pytest.mark.parametrize("shown", [PHONE, "2547****678"])
def test_account_amount_and_time_are_a_suggestion_that_a_person_accepts(desk, shown):
    payout_id, _, _ = kenyan(desk, 1), kenyan(desk, 2, ago=11), kenyan(desk, 3, phone="254712345600")
    statement = import_file(mpesa(("TAB1234567", 4, "-500.00", shown)))
    assert (found(statement), desk.count("unsure")) == ((1, 0, {"unknown_line": 1}), 3)
    suggestion = models.MatchSuggestion.objects.get()
    assert (str(suggestion.payout_id), suggestion.is_only) == (payout_id, True)

    jobs.sweep()
    assert manual_match.accept([suggestion], actor="finance") == 1
    assert (found(statement), desk.states(payout_id), moved()) == ((1, 1, {}), ["unsure", "paid"], "-500.00")
    assert store.get(payout_id).transfers[0].partner_reference == "TAB1234567"
    assert models.AuditEntry.objects.get(action="discrepancy.matched").actor == "finance"

    import_file(mpesa(("TAC7654321", 60, "500.00", shown, "Reversal", "TAB1234567")))
    assert str(models.Discrepancy.objects.get(kind="returned").payout_id) == payout_id


def test_two_lines_cannot_both_be_accepted_for_one_transfer(desk):
    kenyan(desk, 1)
    import_file(mpesa(("TAB1234567", 4, "-500.00", PHONE), ("TAB1234568", 9, "-500.00", PHONE)))
    first, second = models.MatchSuggestion.objects.order_by("pk")
    assert (first.is_only, second.is_only) == (False, False)
    assert manual_match.accept([first, second], actor="finance") == 1
    with pytest.raises(NotAllowedError, match="has changed"):
        manual_match.accept([second], actor="finance")
    assert open_discrepancies() == ["unknown_line"]


def test_a_fee_that_shares_its_payments_receipt_is_not_a_second_payment(desk):
    payout_id = kenyan(desk, 1, {"verdict": "paid"})
    models.Transfer.objects.filter(payout=payout_id).update(partner_reference="TAB1234567")
    rows = [("TAB1234567", 4, "-500.00", PHONE), ("TAB1234567", 4, "-5.00", PHONE, "Business Payment Charge")]
    assert (found(import_file(mpesa(*rows))), moved()) == ((2, 1, {}), "-505.00")


def test_a_paid_payout_is_not_missing_while_a_line_is_suggested_for_it(desk):
    kenyan(desk, 1, {"verdict": "paid"})
    import_file(mpesa(("TAB1234567", 4, "-500.00", PHONE)), first=days_ago(11).date(), last=days_ago(9).date())
    assert open_discrepancies() == ["unknown_line"]

    discrepancy = models.Discrepancy.objects.get()
    with pytest.raises(NotAllowedError, match="went out"):
        manual_match.record_as(discrepancy, LineKind.TOP_UP, actor="finance", reason="")
    manual_match.record_as(discrepancy, LineKind.SWEEP, actor="finance", reason="To our bank.")
    jobs.sweep()
    assert (open_discrepancies(), models.StatementLine.objects.get().kind, moved()) == (
        ["missing_at_partner"],
        "sweep",
        "-500.00",
    )
