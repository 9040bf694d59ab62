"""A payout to the wrong number is asked for, and followed until it is back."""

from payouts import models, store
from payouts.reconcile.claimed_money import follow_claims
from payouts.reconcile.discrepancies import debts
from payouts.reconcile.jobs import catch_up
from payouts.reconcile.ledger.matching import match_ledger
from payouts.sla import rollup
from project.devtools.harness import payout
from tests.support.claims import approve, figures_of, give_company, in_days, recall, step
from tests.support.desk import observation
from tests.support.fees import ONE_PERCENT, at_stake, priced
from tests.support.ledger import book, charge, open_findings, refund
from tests.support.sla import column
from tests.support.statements import import_rows, row, sent, withdraw


def test_a_reversal_is_recovered_once_is_nobodys_fault_and_refunds_no_replaced_payout(desk, signed_in):
    vendor, operator = desk.partner(), signed_in("operator")
    wrong = desk.order()
    desk.wait(wrong, "paid")
    (right,) = sent(desk, numbers=[7])
    reference, account = store.get(right).reference, store.get(wrong).recipient.account
    assert 'id="recall"' in operator.get(f"/payouts/{wrong}/").text
    assert "the account that was paid" in recall(operator, wrong, right_account=f"+{account}")
    assert "No payout has the reference" in recall(operator, wrong, replacement="slip")
    assert "another amount" in recall(
        operator,
        wrong,
        replacement=store.get(sent(desk, numbers=[8], payout=payout(8, "theirs") | {"amount": "9"})[0]).reference,
    )
    assert (store.get(wrong).control.recalled, models.Discrepancy.objects.count()) == (0, 0)

    claim = recall(operator, wrong, right_account="260761112222", replacement=reference)
    assert "already recalled" in recall(operator, wrong)
    assert "before that is approved" in operator.get(claim.get_absolute_url()).text
    assert store.get(wrong).control.replaced_by == ""
    approve(signed_in("approver"))
    assert list(operator.get("/").context["claims"]) == [claim]
    assert f"/payouts/{right}/" in operator.get(f"/payouts/{wrong}/").text
    assert f"/payouts/{wrong}/" in operator.get(f"/payouts/{right}/").text
    assert "There is no proof" in operator.get(f"/payouts/{wrong}/proof/", follow=True).text
    assert str(claim) in operator.get(claim.recall.finding.get_absolute_url()).text
    give_company()
    assert "Tuma Pesa Ltd" in operator.get(f"/payouts/{right}/proof/").text
    step(operator, claim, "send")
    assert all(words in claim.letter for words in (account, "260761112222", "Two digits were swapped", "MERCHANT-77"))
    assert (desk.dispatch(), len(vendor.requests("send"))) == (0, 1)

    vendor.conclude("failed", store.get(wrong).transfers[0].reference)
    operator.press(wrong, "check")
    desk.wait(wrong, "returned")
    follow_claims()
    import_rows(row(reference=store.get(wrong).transfers[0].reference, ago=0, status="returned"))
    follow_claims()
    assert (figures_of(claim), models.Posting.objects.count()) == ("settled 250.5 250.5 0 0", 1)
    assert not models.Discrepancy.objects.filter(closed_at=None).exists()
    page = operator.get(f"/payouts/{wrong}/").text
    assert ("recalled at our request" in page, "temporary fault" in page) == (True, False)
    event = desk.events(wrong)[-1]
    assert (event["type"], event["payout"]["reason"], event["payout"]["error_code"]) == (
        "payout.closed",
        "recalled",
        None,
    )

    rollup.count_changes()
    assert set(models.CountedAttempt.objects.values_list("code", flat=True)) == {""}
    assert models.CountedTransfer.objects.get(payout_id=wrong).outcome == "returned"
    assert float(column(signed_in("manager"), "/sla/partners/main/", "numbers")["Returned"].rstrip("%")) == 0


def test_a_statement_shows_a_part_and_the_rest_is_written_off(desk, signed_in):
    desk.partner()
    (wrong,), operator = sent(desk), signed_in("operator")
    claim = recall(operator, wrong)
    give_company()
    step(operator, claim, "send")
    step(operator, claim, "recovery", amount="50", day=in_days(0), reason="They told us")
    approve(approver := signed_in("approver"))
    statement = import_rows(row(), row(ago=1, status="returned", amount="70"))
    follow_claims()
    assert (figures_of(claim), store.get(wrong).state) == ("sent 250.5 70 0 180.5", "paid")
    withdraw(statement)
    follow_claims()
    assert figures_of(claim) == "sent 250.5 50 0 200.5"

    step(operator, claim, "write-off", reason="It was spent")
    approve(approver)
    import_rows(row(), row(ago=1, status="returned", amount="200"), name="later.csv")
    follow_claims()
    assert figures_of(claim) == "settled 250.5 200 50.5 0"


def test_only_a_slip_is_withdrawn_by_one_person_and_a_replacement_takes_over_the_ledgers_entries(desk, signed_in):
    desk.partner()
    first, second, third = sent(desk, numbers=[1, 2, 3])
    operator, approver, reference = signed_in("operator"), signed_in("approver"), store.get(third).reference
    claim, other = recall(operator, first, replacement=reference), recall(operator, second)
    assert "recalled too" in step(operator, other, "replacement", replacement=store.get(first).reference)
    assert "recalled no longer" in step(operator, claim, "cancel", reason="The wrong payout")
    assert "This recall is over" in approve(approver)
    assert (store.get(first).control.recalled, store.get(first).control.replaced_by) == (0, "")
    book(desk, charge(1, ago=11), charge(2, ago=9), charge(9, ago=10), refund(9, ago=10))
    assert list(open_findings()) == [reference]
    assert "Proposed" in step(operator, other, "replacement", replacement=reference)
    approve(approver)
    match_ledger()
    assert open_findings() == {}
    book(desk, refund(2, ago=8))
    assert [(each, "refunded_but_paid" in found) for each, found in open_findings().items()] == [(reference, True)]

    assert "stays in Money owed" in step(operator, other, "cancel", reason="Not worth it")
    step(operator, other, "again")
    assert "another claim already" in step(operator, other, "again")
    assert figures_of(models.Claim.objects.latest("id")) == "draft 250.5 0 0 250.5"
    claim = recall(operator, first)
    assert figures_of(claim) == "draft 250.5 0 0 250.5"
    assert "already replaces" in step(operator, claim, "replacement", replacement=reference)

    models.Discrepancy.objects.filter(recall=claim.recall).update(outcome="explained", closed_at=claim.created_at)
    follow_claims()
    assert "There is no proof" not in operator.get(f"/payouts/{first}/proof/", follow=True).text


def test_what_comes_back_early_or_was_paid_twice_is_counted_once(desk, signed_in):
    priced(desk, ONE_PERCENT)
    early, twice, waiting, right = sent(desk, numbers=[1, 2, 3, 4])
    operator, approver, reference = signed_in("operator"), signed_in("approver"), store.get(right).reference

    def report(number, verdict, **more):
        kind = "send" if verdict == "paid" else "callback"
        desk.observe(observation(kind=kind, reply={"verdict": verdict}, number=number, **more))
        catch_up()

    report(1, "returned")
    import_rows(row(fee="2.51"), row(ago=1, status="returned"))
    assert at_stake() == [(1, "2.51")]  # until it is recalled, which earns the partner its fee
    assert "Mark as recalled" in operator.get(f"/payouts/{early}/").text
    claim = recall(operator, early)
    assert figures_of(claim) == "settled 250.5 250.5 0 0"
    assert "Charge them for it" in step(operator, claim, "replacement", replacement=reference)
    assert "Proposed" in step(operator, claim, "replacement", replacement=reference, was_not_refunded="on")

    recall(operator, waiting, replacement=reference)
    report(3, "returned")
    assert "the money has come back" in approve(approver)

    report(2, "paid", transfer="another", id="again")
    recall(operator, twice)
    report(2, "returned")
    assert list(debts.owed().values_list("kind", "still_open")) == [("paid_twice", 250.5)]
