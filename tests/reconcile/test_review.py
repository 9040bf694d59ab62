"""Findings of a review of the statement import. Each fails until its cause is fixed."""

import json
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from django.db import OperationalError

from partners.readings import CallKind
from payouts import clock, models, store
from payouts.policy.facts import Due, NotAllowedError, Retry
from payouts.reconcile import importing, jobs
from payouts.reconcile.matching import suggesting
from payouts.reconcile.matching.books import OURS, Books
from payouts.reconcile.matching.stored import STORED
from tests.reconcile.test_importing import fail_once, receive
from tests.support.desk import TIMEOUT, observation
from tests.support.statements import (
    camt,
    days_ago,
    detail,
    entry,
    import_file,
    import_rows,
    moved,
    open_discrepancies,
    pawapay,
    row,
    sent,
    withdraw,
)
from tests.support.story import Story

MONEY_IN = {"way": "CRDT", "code": "RCDT/DMCT"}


@pytest.fixture
def main(desk):
    desk.uncheckable()
    return desk


def paid_to(account):
    return f"<RltdPties><CdtrAcct><Id><Othr><Id>{account}</Id></Othr></Id></CdtrAcct></RltdPties>"


def test_a_top_up_under_a_banks_daily_count_does_not_return_a_payout(main):
    (payout_id,) = sent(main, TIMEOUT)
    import_file(camt(entry("250.50", detail(1), bank="1")))
    import_file(camt(entry("400.00", bank="1", **MONEY_IN), ago=9))
    assert main.states(payout_id) == ["unsure", "paid"]


def test_an_account_that_is_topped_up_to_its_opening_balance_pays_nobody_twice(main):
    sent(main)
    payment = entry("250.50", detail(1), bank="BANK-000123")
    import_file(camt(payment, balances=("1000.00", "749.50")))  # at noon
    import_file(camt(payment, entry("250.50", **MONEY_IN), balances=("1000.00", "1000.00")))  # the whole day
    assert (open_discrepancies(), moved()) == ([], "0.00")


def test_a_second_payment_is_seen_two_statements_further_down_the_day(main):
    sent(main, numbers=[1, 2])
    for number, *balances in [(1, "1000.00", "749.50"), (2, "749.50", "499.00"), (1, "499.00", "248.50")]:
        import_file(camt(entry("250.50", detail(number)), balances=balances))
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-751.50")


def test_a_payment_from_each_of_two_accounts_is_two_payments(main):
    sent(main)
    import_file(camt(entry("250.50", detail(1))))
    import_file(camt(entry("250.50", detail(1))).replace(b"ZM001", b"ZM002"))
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-501.00")


@pytest.mark.parametrize("again", ["205.50", "2505.00"])
def test_a_return_undoes_the_payment_that_it_gives_back_and_not_a_later_wrong_one(main, again):
    sent(main)
    import_rows(row(1), row(1, ago=9, status="returned"), row(1, ago=8, amount=again))
    assert "amount_mismatch" in open_discrepancies()


def test_a_further_double_payment_is_queued_after_the_first_was_recovered(main):
    sent(main)
    import_rows(row(1), row(1))
    models.Discrepancy.objects.update(outcome="recovered", outcome_amount="250.50", closed_at=clock.now())
    import_rows(row(1, ago=9, status="returned"))
    import_rows(row(1, ago=8))
    assert open_discrepancies() == ["paid_twice"]


def test_each_notification_itemises_a_debit_of_its_own(main):
    sent(main, numbers=[1, 2])
    import_file(camt(entry("250.50"), entry("250.50")))
    for number in (1, 2):
        import_file(camt(entry("250.50", detail(number)), kind="054"))
    assert (open_discrepancies(), moved()) == ([], "-501.00")


def test_two_payments_in_two_formats_are_not_three(main):
    sent(main)
    import_file(camt(entry("250.50", detail(1), bank="N1"), kind="054"))
    import_file(camt(entry("250.50", detail(1), bank="B1"), entry("250.50", detail(1), bank="B2")))
    import_file(camt(entry("250.50", detail(1), bank="N2"), kind="054"))
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-501.00")


def test_a_line_with_another_reference_is_no_repeat_for_having_the_same_amount(main):
    sent(main)
    import_file(camt(entry("250.50", detail(1), bank="B1"), kind="054"))
    import_rows(row(2, partner_reference="B2"), is_partial=True)
    (late,) = sent(main, TIMEOUT, [2])
    jobs.sweep()
    assert (main.states(late), moved()) == (["unsure", "paid"], "-501.00")


def test_a_fee_that_only_the_second_format_has_is_counted(main):
    sent(main)
    charge = "<Chrgs><Rcrd><Amt Ccy='ZMW'>26.00</Amt><CdtDbtInd>DBIT</CdtDbtInd></Rcrd></Chrgs>"
    import_file(camt(entry("250.50", detail(1)), kind="054"))
    import_file(camt(entry("276.50", detail(1, more=charge))))
    assert moved() == "-276.50"


def test_an_account_that_only_the_second_format_has_is_compared(main):
    sent(main)
    import_rows(row(1))
    import_file(camt(entry("250.50", detail(1, more=paid_to("260769999999")))))
    assert open_discrepancies() == ["account_mismatch"]


def test_proof_of_payment_is_not_dropped_as_a_repeat_of_a_refundable_debit(main):
    (payout_id,) = sent(main, TIMEOUT)
    import_file(pawapay(("Payout", 1, "-250.50")))
    import_rows(row(1))
    assert main.states(payout_id) == ["unsure", "paid"]


@pytest.mark.parametrize("shown", ["2607****002", "2607****607"])
def test_a_mask_that_ends_otherwise_is_another_account(main, shown):
    (payout_id,) = sent(main, TIMEOUT)  # to 260760000001
    import_file(camt(entry("250.50", detail(1, more=paid_to(shown)))))
    assert (main.states(payout_id), open_discrepancies()) == (["unsure"], ["account_mismatch"])


def test_money_back_is_a_return_though_its_payout_was_reported_late(main):
    import_file(camt(entry("250.50", detail(1)), entry("250.50", detail(1), **MONEY_IN)))
    (payout_id,) = sent(main, TIMEOUT)
    jobs.sweep()
    assert main.payout(payout_id)["state"] == "returned"


def test_a_row_that_a_later_export_marks_failed_calls_a_person(main):
    sent(main, TIMEOUT)
    import_rows(row(1, partner_reference="R1"))
    import_rows(row(1, partner_reference="R1", status="failed"))
    assert open_discrepancies() != []


def test_a_payout_returned_by_a_withdrawn_statement_stays_returned(main):
    (payout_id,) = sent(main)
    import_rows(row(1))
    withdraw(import_rows(row(1, ago=8, status="returned")))
    assert main.states(payout_id) == ["paid", "returned"]


def test_a_line_that_was_written_off_is_not_opened_again_by_a_withdrawal(main):
    sent(main)
    first = import_rows(row(9), is_partial=True)
    models.Discrepancy.objects.update(outcome="written_off", outcome_amount="250.50", closed_at=clock.now())
    import_rows(row(9), row(1))
    withdraw(first)
    assert open_discrepancies() == []


def test_the_work_of_suggesting_grows_with_the_lines_and_not_with_their_square(monkeypatch):
    """A programme that pays everyone the same amount, by M-Pesa."""
    real, joined, at = pl.DataFrame.join, [], days_ago(10)
    monkeypatch.setattr(pl.DataFrame, "join", lambda *a, **k: joined.append(len(found := real(*a, **k))) or found)

    def rows_joined(count):
        phones, amount = [f"2547{number:08}" for number in range(count)], Decimal(500)
        lines = [
            {"statement_id": 1, "number": n, "account": phone, "at": at, "day": at.date()}
            | {"kind": "payment", "amount": -amount, "currency": "KES"}
            for n, phone in enumerate(phones)
        ]
        ours = [
            {"payout_id": phone, "transfer_number": 1, "our_amount": amount, "our_currency": "KES"}
            | {"their_account": phone, "outcome": "paid", "seen": False}
            for phone in phones
        ]
        transfers = pl.DataFrame(ours, schema=OURS).with_columns(began_at=at)
        monkeypatch.setattr(Books, "of_amounts", lambda *given: transfers)
        joined.clear()
        suggesting.suggestions(pl.DataFrame(lines, schema=STORED), "main", ZoneInfo("UTC"), timedelta(days=1))
        return max(joined, default=0)

    assert rows_joined(8_000) <= 5 * rows_joined(2_000)


def test_withdrawing_does_not_clear_a_mismatch_that_the_partners_api_reported(desk):
    desk.partner()
    said = {"payoutId": observation()["transfer"], "status": "COMPLETED", "amount": "205.50", "currency": "ZMW"}
    sent(desk, {"status": 200, "body": json.dumps({"status": "FOUND", "data": said})}, kind="check")
    assert open_discrepancies() == ["amount_mismatch"]
    withdraw(import_rows(row(1, amount="205.50")))
    assert open_discrepancies() == ["amount_mismatch"]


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


def test_giving_back_the_excess_of_an_overpayment_is_no_return(main):
    (payout_id,) = sent(main)
    import_rows(row(1, amount="2505.00"), row(1, ago=9, amount="2254.50", status="returned"))
    assert main.payout(payout_id)["state"] == "paid"


def test_no_resend_is_called_safe_while_a_statement_that_counts_shows_it_paid(desk, monkeypatch):
    desk.partner()
    (payout_id,) = sent(desk, TIMEOUT, ago=1)
    fail_once(monkeypatch, importing, "hear_new", OperationalError())  # or it has not got that far yet
    receive(row(1, ago=1))
    with pytest.raises(OperationalError):
        jobs.tend_statements()
    assert moved() == "-250.50"
    desk.watch({"verdict": "failed", "code": "transient"}, kind="check")
    assert store.get(payout_id).resend_with is None


def test_a_statement_of_the_fallback_partner_changes_nothing_at_the_first(main):
    main.uncheckable("other")
    sent(main, {"verdict": "failed", "code": "transient"}, transfer="INV-1001")
    sent(main, transfer="INV-1001", partner="other")
    sent(main, numbers=[2], partner="other")
    statement = import_rows(row(reference="INV-1001"), row(2))
    assert (open_discrepancies(), statement.state) == ([], "held")


def test_a_batch_does_not_stand_for_more_than_its_amount(main):
    sent(main, numbers=range(1, 11))
    import_file(camt(entry("501.00", batch=2)))
    jobs.sweep()
    assert open_discrepancies() != []


def test_a_payout_is_not_missing_while_only_one_of_two_paying_accounts_covers_its_day(main):
    sent(main, ago=12), sent(main, numbers=[2, 3])
    import_file(camt(entry("250.50", detail(1)), ago=12).replace(b"ZM001", b"ZM002"))
    import_file(camt(entry("250.50", detail(2))))  # that of ZM002, with the third payout, is still to come
    assert open_discrepancies() == []


def test_a_debit_under_our_uuid_is_a_mismatch_whatever_the_banks_code(main):
    sent(main, TIMEOUT)
    import_file(camt(entry("255.50", detail(1, "255.50"), code="ICDT/ICCT")))
    assert open_discrepancies() == ["amount_mismatch"]
