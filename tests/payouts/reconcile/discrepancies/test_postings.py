"""Recovering and writing off part of a finding, money that comes back by itself, and putting a posting right."""

from decimal import Decimal

import pytest
from django.db import IntegrityError

from payouts.imports import uploads as imports
from payouts.imports.jobs import process_imports
from payouts.models import Discrepancy, Import, Posting, Proposal
from payouts.policy.facts import NotAllowedError
from payouts.reconcile.discrepancies.queries import written_off_in_vain
from payouts.reconcile.jobs import catch_up
from tests.support.desk import observation
from tests.support.discrepancies import discrepancy, step
from tests.support.history import load, past
from tests.support.ledger import book, charge, import_ledger, refund
from tests.support.owed import figures, post
from tests.support.statements import PAID, days_ago, import_rows, row, sent, withdraw
from tests.support.wording import Saying

TWICE = ("partner", "paid_twice")
BACK = {"status": "returned", "ago": 5}


@pytest.fixture
def main(desk):
    desk.uncheckable()
    return desk


def paid_twice(desk, numbers=(1,)):
    sent(desk, PAID, numbers)
    statement = import_rows(*(row(number) for number in numbers for _ in range(2)))
    return statement, *Discrepancy.objects.order_by("payout__reference")


def test_writing_off_a_part_leaves_the_rest_open_everywhere(main, signed_in):
    finance, manager = signed_in("finance"), signed_in("manager")
    it = discrepancy("paid_twice", amount="150000", currency="UGX")
    step(finance, it, "outcome", outcome="written_off", amount="100,000", reason="Agreed")
    assert figures() == {TWICE: ("150000", "0", "0")}
    step(manager, it, "approve")
    assert figures() == {TWICE: ("50000", "0", "100000")}
    assert finance.get("/discrepancies/").context["total"].amounts == {"UGX": 50000}
    (exported,), (listed,) = finance.table("/discrepancies/export.csv"), main.get("/discrepancies")["results"]
    columns = ("At stake", "Still open", "Written off", "Status")
    assert [exported[name] for name in columns] == ["150000", "50000", "100000", "open"]
    assert [listed[name] for name in ("amount", "open", "written_off", "outcome")] == [
        "150000",
        "50000",
        "100000",
        None,
    ]

    rest = {"outcome": "recovered", "reason": "Paid back", "amount": "50000", "day": "2026-04-02"}
    assert "at most the 50,000 UGX" in step(finance, it, "outcome", **rest | {"amount": "50001"})
    assert "Give a day from 14 Mar 2026" in step(finance, it, "outcome", **rest | {"day": "2026-03-13"})
    step(finance, it, "outcome", **rest)
    assert step(manager, it, "approve") == "Approved, and closed."
    assert (figures(), str(it.postings.last().day)) == ({TWICE: ("0", "50000", "100000")}, "2026-04-02")
    assert main.get("/owed") == {"results": []}


def test_two_people_reverse_a_posting_and_record_money_back_after_a_write_off(main, signed_in):
    finance, manager = signed_in("finance"), signed_in("manager")
    _, it = paid_twice(main)
    post(it, "written_off", "250.50")
    assert "came back after all" in finance.get(it.get_absolute_url()).text

    def approve_last(person=manager):
        return person.submit(f"{Proposal.objects.latest('id').get_absolute_url()}approve/")

    late = {"amount": "100", "reason": "On our bank statement"}
    assert "since this page" in step(finance, it, "came-back", **late, seen=0)
    step(finance, it, "came-back", **late, seen=1)
    assert ("their own" in approve_last(finance), figures()) == (True, {TWICE: ("0", "0", "250.5")})
    approve_last()
    assert figures() == {TWICE: ("0", "100", "150.5")}

    write_off = it.postings.earliest("id")
    step(finance, it, "reverse", seen=write_off.pk, reason="The wrong line")
    approve_last()
    assert figures() == {TWICE: ("150.5", "100", "0")}
    assert it.postings.values_list("amount", "posted_by", "approved_by").last() == (
        Decimal("-150.5"),
        "finance",
        "manager",
    )
    assert "reversed already" in step(finance, it, "reverse", seen=write_off.pk, reason="Again")

    step(finance, it, "reverse", seen=it.postings.get(kind="recovered").pk, reason="Not ours")
    post(it, "recovered", "0.50")
    assert approve_last() == Saying("Nothing was done", "since this was proposed")
    with pytest.raises(NotAllowedError, match=r"at most the 150\.00 ZMW"):
        post(it, "written_off", "150.01")
    with pytest.raises(IntegrityError):
        Posting.objects.update(amount=1)


def test_a_returned_second_payment_is_recovered_once_whatever_people_had_posted(main):
    _, *found = paid_twice(main, range(1, 6))
    post(found[1], "recovered", "250.50")
    post(found[2], "recovered", "100")
    post(found[3], "written_off", "250.50")
    post(found[4], "written_off", "100")
    returns = import_rows(*(row(number, **BACK) for number in range(1, 6)))
    catch_up()
    assert figures() == {TWICE: ("0", "1252.5", "0")}
    assert found[0].postings.values_list("day", "statement", "posted_by").get() == (days_ago(5).date(), returns.pk, "")

    withdraw(returns)  # what people recovered or wrote off is as it was
    assert figures() == {TWICE: ("551.5", "350.5", "350.5")}
    assert Discrepancy.objects.filter(closed_at=None).count() == 3
    import_rows(*(row(number, **BACK) for number in range(1, 6)))
    assert figures() == {TWICE: ("0", "1252.5", "0")}


def test_importing_a_return_again_keeps_what_people_posted_after_it(main):
    _, topped_up, reversed_ = paid_twice(main, [1, 2])
    post(reversed_, "written_off", "240")
    rows = [row(number, amount="20.00", **BACK) for number in (1, 2)]
    returns = import_rows(*rows)
    post(topped_up, "recovered", "70")
    post(reversed_, "written_off", "-230.50", reverses=reversed_.postings.earliest("id"))
    assert figures() == {TWICE: ("391", "110", "0")}
    withdraw(returns)
    import_rows(*rows)
    assert figures() == {TWICE: ("391", "110", "0")}


def test_the_partners_word_recovers_no_more_than_the_statements_show(main):
    load(past(1, "returned", sent_at=days_ago(10)))
    payment = import_rows(row(1, amount="270.50"))
    import_rows(row(1, amount="5.50", **BACK), name="later.csv")
    assert (before := figures())["partner", "amount_mismatch"] == ("14.5", "5.5", "0")
    withdraw(payment)
    import_rows(row(1, amount="270.50"))
    assert figures() == before


def test_each_part_that_comes_back_is_posted_to_its_own_line_in_any_order(main):
    _, it = paid_twice(main)
    import_rows(row(1, amount="5.50", status="returned", ago=2))
    earlier = import_rows(row(1, amount="20.00", **BACK), name="earlier.csv")
    assert it.postings.get(statement=earlier).amount == 20
    withdraw(earlier)
    assert figures()[TWICE] == ("245", "5.5", "0")


def test_what_is_written_off_of_the_larger_of_two_payments_is_not_owed_again(main):
    sent(main, PAID, [1, 2])
    import_rows(*(row(number, amount="270.50") for number in (1, 2, 2)), row(1))
    for each in Discrepancy.objects.filter(kind="paid_twice"):
        post(each, "written_off", "100")
    import_rows(row(1, **BACK), row(2, **BACK))
    # The second lost 40: its return was 20 short, and the payment that stays is 20 too much.
    assert figures() == {TWICE: ("0", "501", "40"), ("partner", "amount_mismatch"): ("20", "0", "0")}


def test_what_comes_back_short_or_in_parts(main):
    sent(main, PAID, [1, 2, 3])
    import_rows(row(1), row(1), row(2, amount="270.50"), row(3), row(3, amount="200.00", **BACK))
    import_rows(
        row(1, amount="245.00", **BACK),
        row(2, amount="20.00", **BACK),
        row(3, amount="30.00", status="returned", ago=4),
    )
    assert figures() == {
        TWICE: ("0", "245", "0"),
        ("partner", "returned"): ("26", "30", "0"),  # 5.50 of the first, and 20.50 of the third
        ("partner", "amount_mismatch"): ("0", "20", "0"),
    }


def test_either_of_two_transfers_may_come_back(main):
    sent(main, PAID, [1, 2])
    for number in (1, 2):
        main.observe(observation(reply=PAID, number=number, transfer=row(90 + number)["reference"], at=days_ago(10)))
    import_rows(row(1), row(91), row(1, **BACK), row(2))
    main.observe(observation("check", {"verdict": "returned"}, number=2, transfer=row(92)["reference"]))
    catch_up()
    assert figures() == {TWICE: ("0", "501", "0")}


def test_withdrawing_and_importing_again_keeps_every_write_off(main):
    sent(main, PAID, [1, 2])
    rows = (row(1), row(1), row(2), row(2), row(8), row(9))
    statement = import_rows(*rows)
    found = list(Discrepancy.objects.order_by("kind", "id"))
    for each, amount in zip(found, ("250.50", "100", "250.50", "100"), strict=True):
        post(each, "written_off", amount)
    before = {TWICE: ("150.5", "0", "350.5"), ("disputed", "unknown_line"): ("150.5", "0", "350.5")}
    assert figures() == before
    withdraw(statement)
    assert not Discrepancy.objects.filter(closed_at=None)
    import_rows(row(7), *reversed(rows))
    assert figures() == before | {("disputed", "unknown_line"): ("401", "0", "350.5")}
    assert set(Discrepancy.objects.filter(closed_at=None, posted__gt=0)) == {found[1], found[3]}


def test_a_reversal_does_not_reopen_what_no_longer_holds(main, signed_in):
    statement, it = paid_twice(main)
    post(it, "written_off", "250.50")
    withdraw(statement)
    assert "no longer show that it was owed" in signed_in("viewer").get("/owed/").text
    post(it, "written_off", "-250.50", reverses=it.postings.get())
    assert (it.outcome, figures()) == ("cleared", {})

    fees = discrepancy("fee_overcharged", amount="5")
    post(fees, "written_off", "5")
    Discrepancy.objects.filter(id=fees.id).update(amount=0)  # as when its tariff is corrected
    post(fees, "written_off", "-5", reverses=fees.postings.get())
    assert fees.outcome == "cleared"


def test_a_ledger_finding_keeps_its_write_off_when_it_grows_or_is_found_again(main, tmp_path):
    sent(main, PAID)
    book(main, charge(1, "200.00"))
    it, short = Discrepancy.objects.get(), ("customer", "ledger_mismatch")
    post(it, "written_off", "50.50")
    book(main, charge(1, "-10.00", ago=9))
    assert figures() == {short: ("10", "0", "50.5")}
    post(it, "written_off", "10")
    import_ledger(tmp_path, refund(1, "190.00", ago=8))
    assert figures() == {short: ("0", "0", "60.5"), ("customer", "refunded_but_paid"): ("190", "0", "0")}
    assert list(written_off_in_vain(Discrepancy.objects.all())) == [it]
    post(it, "written_off", "-10", reverses=it.postings.last())
    imports.withdraw(Import.objects.get(), actor="finance", reason="A mistake.")
    process_imports()
    assert (figures(), Discrepancy.objects.get(closed_at=None)) == ({short: ("10", "0", "50.5")}, it)


def test_what_a_short_return_leaves_of_a_write_off_is_not_owed_again(main):
    _, it = paid_twice(main)
    post(it, "written_off", "100")
    import_rows(row(1, amount="245.00", **BACK))
    assert figures() == {TWICE: ("0", "245", "5.5")}
    assert not written_off_in_vain(Discrepancy.objects.all())


def test_the_rest_of_what_an_earlier_version_closed_in_part_opens_again(main):
    _, it = paid_twice(main)
    post(it, "written_off", "100")
    Discrepancy.objects.update(outcome="written_off", closed_at=it.opened_at)
    catch_up()
    assert figures() == {TWICE: ("150.5", "0", "100")}
    assert it.notes.latest("id").text == "150.50 ZMW was neither recovered nor written off."
