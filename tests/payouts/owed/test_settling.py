"""What a claim recovers and writes off."""

from decimal import Decimal

import pytest

from payouts import models
from payouts.owed.claims.figures import claimable
from payouts.owed.claims.settling import spread
from payouts.reconcile.claimed_money import follow_claims
from tests.support import discrepancies
from tests.support.claims import approve, figures_of, in_days, sent_claim, step
from tests.support.discrepancies import discrepancy
from tests.support.fees import ONE_PERCENT, paid, priced, with_fees
from tests.support.statements import MONEY_IN, camt, entry, import_file, import_rows, moved, row, sent, withdraw


def credit(amount, text):
    return entry(amount, f"<TxDtls><RmtInf><Ustrd>{text}</Ustrd></RmtInf></TxDtls>", **MONEY_IN)


def suggested(person, claim):
    return [(f"{line.unused:.2f}", why) for line, why in person.get(claim.get_absolute_url()).context["suggested"]]


def use(person, claim, line, amount):
    return step(person, claim, f"recovery/{line.statement_id}/{line.number}", amount=amount)


@pytest.mark.parametrize(
    ("amount", "rooms", "shares"),
    [
        ("100", "60 70 80", "60 40 0"),
        ("70", "60 70 70", "0 70 0"),
        ("0.01", "0 33.33", "0 0.01"),
        ("500", "60 70", "60 70"),
    ],
)
def test_an_amount_is_spread_exactly(amount, rooms, shares):
    assert spread(Decimal(amount), [*map(Decimal, rooms.split())]) == [*map(Decimal, shares.split())]


def test_a_credit_is_suggested_used_once_and_reversed_with_its_statement(desk, signed_in):
    desk.partner()
    findings = [discrepancy("sla_credit", amount=amount) for amount in ("100", "50", "70")]
    finance, manager = signed_in("finance"), signed_in("manager")
    claim, other = sent_claim(finance, *findings[:2]), sent_claim(finance, findings[2])
    step(finance, claim, "follow-up", ticket="ZD-4471")
    credits = [
        credit("120", f"REFUND clm {claim.pk}"),
        credit("60", "Re ticket zd 4471"),
        credit("150", "Adjustment"),
        credit("150", f"{claim.reference}9"),
        credit("9000", "Top-up ZD-44711"),
    ]
    statement = import_file(camt(*credits, ago=0))
    quoted, by_ticket, *_ = statement.lines.order_by("number")
    assert suggested(finance, claim) == [
        ("120.00", "It quotes this claim."),
        ("60.00", "It quotes ticket ZD-4471."),
        ("150.00", "It is an amount that this claim asks for."),
    ]
    assert len(finance.get(f"{claim.get_absolute_url()}recovery/", {"words": "top-UP"}).context["credits"]) == 1

    assert "at most the 120.00 ZMW" in use(finance, claim, quoted, "121")
    assert "Proposed" in use(finance, other, quoted, "70")
    waiting = models.Proposal.objects.get()
    assert "Proposed" in use(finance, claim, quoted, "120")
    approve(manager)
    assert "used already" in manager.submit(f"{waiting.get_absolute_url()}approve/")
    assert "used already" in use(finance, claim, quoted, "1")
    assert [each.postings.get().amount for each in findings[:2]] == [100, 20]
    assert (statement.lines.get(number=quoted.number).kind, moved()) == ("other", "9480.00")

    step(finance, other, "cancel", reason="So that nothing waits")
    assert "Proposed" in use(finance, claim, by_ticket, "30")
    assert "their own" in approve(finance)
    approve(manager)
    assert figures_of(claim) == "settled 150 150 0 0"
    assert figures_of(again := sent_claim(finance)) == "sent 70 0 0 70"
    assert "at most the 30.00 ZMW" in use(finance, again, by_ticket, "31")

    withdraw(statement)
    follow_claims()
    follow_claims()
    assert (figures_of(claim), suggested(finance, claim)) == ("sent 150 0 0 150", [])
    assert models.Posting.objects.count() == 6


def test_it_ends_part_recovered_and_part_written_off_and_money_may_still_come(desk, signed_in):
    desk.partner()
    for amount, currency in [("100", "ZMW"), ("50.01", "ZMW"), ("7", "USD")]:
        discrepancy("sla_credit", amount=amount, currency=currency)
    finance, manager = signed_in("finance"), signed_in("manager")
    claim = sent_claim(finance)
    by_hand = {"amount": "110", "day": in_days(0), "reason": "Credit note 118"}
    assert "Proposed" in step(finance, claim, "recovery", query="?currency=ZMW", **by_hand)
    assert "waits for approval" in step(finance, claim, "write-off", reason="They refuse")
    assert figures_of(claim) == "sent 150.01 0 0 150.01"
    approve(manager)
    assert "has changed" in step(finance, claim, "write-off", reason="They refuse", seen="earlier")
    step(finance, claim, "write-off", reason="They refuse")
    assert "7.00 USD and 40.01 ZMW written off" in manager.get("/approvals/").text
    approve(manager)
    assert (figures_of(claim), figures_of(claim, "USD")) == ("settled 150.01 110 40.01 0", "settled 7 0 7 0")
    assert set(models.Posting.objects.values_list("approved_by", flat=True)) == {manager.user.username}

    # It was taken for an unknown line.
    unknown = discrepancies.unknown(discrepancies.statement(), "40")
    models.StatementLine.objects.update(amount=40, kind="return", text=claim.reference)
    use(finance, claim, models.StatementLine.objects.get(), "40")
    approve(manager)
    assert figures_of(claim) == "settled 150.01 150 0.01 0"
    assert not models.Discrepancy.objects.filter(closed_at=None).exists()
    assert unknown.notes.get().action == "recorded"


def test_a_refund_that_names_its_payout_settles_the_claim_by_itself(desk, signed_in):
    desk.partner()
    sent(desk)
    twice = row(partner_reference="A"), row(partner_reference="B")
    statement, finance = import_rows(*twice), signed_in("finance")
    claim = sent_claim(finance)
    withdraw(statement)
    assert figures_of(claim) == "settled 250.5 0 0 0"
    import_rows(*twice, name="again.csv")
    assert (figures_of(claim), claimable().exists()) == ("sent 250.5 0 0 250.5", False)
    import_rows(row(ago=1, status="returned"), name="later.csv")
    page = finance.get(claim.get_absolute_url()).context
    assert (figures_of(claim), page["changed"], page["suggested"]) == ("settled 250.5 250.5 0 0", [], [])


def test_a_claim_for_fees_follows_a_corrected_tariff_and_takes_a_refund_of_fees(desk, signed_in):
    priced(desk, ONE_PERCENT)
    import_rows(*with_fees(paid(desk, ["1000", "2000"]), "15", "30"))
    finance = signed_in("finance")
    claim = sent_claim(finance)
    assert "charged 1.5% where the contract says 1%" in claim.letter
    priced(desk, ONE_PERCENT | {"percent": "1.2"})
    assert "It was 15.00 ZMW, and is now 9.00 ZMW" in finance.get(claim.get_absolute_url()).text

    refund = discrepancies.line(
        discrepancies.statement(), amount="0", fee=-9, kind="fee", status="recorded", day=in_days(0)
    )
    assert suggested(finance, claim) == [("9.00", "It is an amount that this claim asks for.")]
    use(finance, claim, refund, "9")
    approve(signed_in("manager"))
    assert figures_of(claim) == "settled 15 9 0 0"
    priced(desk, ONE_PERCENT)
    assert figures_of(claim) == "sent 15 9 0 6"
