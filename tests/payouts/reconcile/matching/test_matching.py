"""Which transfer a line is about, and what is made of it."""

import pytest

from payouts import models, store
from payouts.base import clock
from payouts.reconcile import jobs
from payouts.reconcile.matching import transfers as matching_transfers
from tests.support.desk import NO_ACCOUNT, TIMEOUT
from tests.support.statements import (
    MONEY_IN,
    camt,
    detail,
    entry,
    found,
    import_file,
    import_rows,
    moved,
    open_discrepancies,
    paid_to,
    pawapay,
    row,
    sent,
)


@pytest.mark.parametrize("scan_from", [1, 5000])
def test_each_kind_of_discrepancy_is_found_in_one_statement(desk, monkeypatch, scan_from):
    monkeypatch.setattr(matching_transfers, "SCAN_FROM", scan_from)
    desk.uncheckable()
    sent(desk, numbers=range(1, 7))
    (unsure,), (dead,) = sent(desk, TIMEOUT, [7]), sent(desk, NO_ACCOUNT, [8])
    sent(desk, numbers=[9], ago=200)
    statement = import_rows(
        *(row(1), row(2), row(2), row(3, amount="205.50"), row(4, currency="USD")),
        *(row(5), row(5, status="returned"), row(7), row(8), row(9), row(99)),
    )
    assert found(statement) == (
        11,
        5,
        {
            "paid_twice": 1,
            "paid_but_not_recorded": 1,
            "missing_at_partner": 1,
            "unknown_line": 1,
            "amount_mismatch": 1,
            "currency_mismatch": 1,
            "returned": 1,
        },
    )
    assert desk.states(unsure) == ["unsure", "paid"]
    assert desk.states(dead) == ["dead_letter"]
    assert ("paid_twice", "page") in desk.alerts()
    assert models.Discrepancy.objects.get(kind="amount_mismatch").amount == 45
    assert moved() == "-2209.50"


def test_an_ordered_payout_is_found_by_each_form_of_its_reference(desk):
    vendor = desk.partner()
    transfers = [desk.wait(each, "paid")["transfers"][0] for each in desk.order_many(7)]
    long, short = ([each[name] for each in transfers] for name in ("reference", "short_reference"))
    references = [long[0].upper(), long[1].replace("-", ""), short[2], short[3].lower()]
    texts = [f"Salary/{short[4]}/March", f"id={long[5]}."]
    details = [detail(0, reference=each) for each in references]
    details += [detail(0, reference="NOTPROVIDED", more=f"<RmtInf><Ustrd>{each}</Ustrd></RmtInf>") for each in texts]
    entries = [entry("250.50", each) for each in details] + [entry("250.50", bank=transfers[6]["partner_reference"])]
    assert found(import_file(camt(*entries, ago=0))) == (7, 7, {})
    assert len(vendor.payments) == 7


def test_a_line_that_names_two_transfers_matches_neither(desk):
    desk.uncheckable()
    sent(desk, TIMEOUT, [1, 2])
    text = f"<RmtInf><Ustrd>{row(1)['reference']} {row(2)['reference']}</Ustrd></RmtInf>"
    statement = import_file(camt(entry("250.50", detail(0, reference="NOTPROVIDED", more=text))))
    assert (found(statement), desk.count("unsure")) == ((1, 0, {"unknown_line": 1}), 2)


@pytest.mark.parametrize("spelling", ["ABCDEF00-0000-4000-8000-00000000000A", "abcdef0000004000800000000000000a"])
def test_a_watched_senders_uuid_is_found_however_either_side_spells_it(desk, spelling):
    desk.uncheckable()
    sent(desk, transfer=spelling)
    assert found(import_rows(row(reference="abcdef00-0000-4000-8000-00000000000a"))) == (1, 1, {})


def test_a_charge_inside_an_entry_is_a_fee_and_no_mismatch(desk):
    desk.uncheckable()
    sent(desk)
    charge = "<Chrgs><Rcrd><Amt Ccy='ZMW'>26.00</Amt><CdtDbtInd>DBIT</CdtDbtInd></Rcrd></Chrgs>"
    assert found(import_file(camt(entry("276.50", detail(1, more=charge))))) == (1, 1, {})
    assert (models.StatementLine.objects.get().fee, moved()) == (26, "-276.50")


def test_fees_and_top_ups_are_recorded_as_what_they_are(desk):
    desk.uncheckable()
    sent(desk)
    statement = import_file(pawapay(("Top up", 0, "900"), ("Payout", 1, "-250.50"), ("pawaPay payout fee", 1, "-2.00")))
    assert found(statement) == (3, 1, {})
    assert sorted(models.StatementLine.objects.values_list("kind", "status")) == [
        ("fee", "recorded"),
        ("reserved", "matched"),
        ("top_up", "recorded"),
    ]


@pytest.mark.parametrize(("back", "difference"), [("230.50", "20.00 less"), ("252.50", "2.00 more")])
def test_a_return_is_matched_once_two_people_confirm_it(desk, signed_in, back, difference):
    desk.uncheckable()
    (payout_id,) = sent(desk)
    import_file(camt(entry("250.50", detail(1))))
    statement = import_file(camt(entry(back, detail(1, back), way="CRDT", code="ICDT/RRTN"), ago=8))
    assert (found(statement), desk.states(payout_id)) == ((1, 0, {"returned": 1}), ["paid"])
    assert difference in models.Discrepancy.objects.get().detail
    assert "There is no proof" in signed_in("operator").get(f"/payouts/{payout_id}/proof/", follow=True).text

    signed_in("operator").press(payout_id, "mark_not_paid", reason="It came back", evidence="The statement")
    signed_in("approver").press(payout_id, "approve")
    jobs.follow_waiting_lines()
    assert (found(statement), desk.states(payout_id)) == ((1, 1, {"returned": 1}), ["paid", "returned"])
    assert desk.events(payout_id)[-1]["payout"]["returned_amount"] == min(back, "250.50")


def test_plain_money_in_under_a_senders_own_reference_is_only_suggested_as_a_return(desk):
    desk.uncheckable()
    sent(desk, transfer="INV-1001"), sent(desk, numbers=[2])
    credits = [detail(0, reference="INV-1001"), detail(2)]
    statement = import_file(
        camt(*(entry("250.50", each, way="CRDT", code="RCDT/DMCT") for each in credits), kind="054")
    )
    jobs.sweep()
    assert found(statement) == (2, 0, {"unknown_line": 1, "returned": 1})
    assert desk.count("paid") == 2
    assert models.MatchSuggestion.objects.get().payout.reference == "theirs-1"


@pytest.mark.parametrize(
    ("account", "state"),
    [("0760000001", "paid"), ("ZM12 3456 0760000001", "paid"), ("2607****001", "paid"), ("260769999999", "unsure")],
)
def test_only_an_account_that_is_clearly_another_is_a_mismatch(desk, account, state):
    desk.uncheckable()
    (payout_id,) = sent(desk, TIMEOUT)
    import_file(camt(entry("250.50", detail(1, more=paid_to(account)))))
    assert (desk.payout(payout_id)["state"], open_discrepancies()) == (state, ["account_mismatch"] * (state != "paid"))


def test_a_pawapay_debit_only_prompts_a_check_and_is_matched_once_that_says_paid(desk):
    vendor = desk.partner(check_after_seconds=[3600])
    vendor.next_sends("drop_reply")
    reference = desk.wait(payout_id := desk.order(), "unsure")["transfers"][0]["reference"]
    statement = import_file(
        pawapay(("Payout", 1, "-250.50"), ago=0).replace(row(1)["reference"].encode(), reference.encode())
    )
    assert (found(statement), store.get(payout_id).state) == ((1, 0, {}), "unsure")
    desk.wait(payout_id, "paid")
    jobs.follow_waiting_lines()
    assert (found(statement), moved()) == ((1, 1, {}), "-250.50")


def test_a_debit_of_a_failed_payout_is_a_discrepancy_only_once_its_refund_is_overdue(desk):
    desk.uncheckable()
    sent(desk, {"verdict": "failed", "code": "invalid_account"}, [1, 2, 3])
    first = import_file(pawapay(*(("Payout", n, "-250.50") for n in (1, 2, 3)), ("Failed payout refund", 1, "250.50")))
    assert found(first) == (4, 2, {})
    import_file(pawapay(("Top up", 0, "5"), ("Failed payout refund", 2, "250.50", 9), ("Top up", 0, "5", 2)))
    assert (found(first), desk.count("dead_letter")) == ((4, 3, {"paid_but_not_recorded": 1}), 3)


def test_an_unknown_line_is_matched_once_its_payout_is_reported(desk):
    desk.uncheckable()
    statement = import_rows(row(1), row(2))
    assert found(statement) == (2, 0, {"unknown_line": 2})
    (payout_id,) = sent(desk, TIMEOUT)
    jobs.sweep()
    assert (found(statement), desk.states(payout_id)) == ((2, 1, {"unknown_line": 1}), ["unsure", "paid"])
    assert moved() == "-501.00"


def test_a_top_up_under_a_banks_daily_count_does_not_return_a_payout(desk):
    desk.uncheckable()
    (payout_id,) = sent(desk, TIMEOUT)
    import_file(camt(entry("250.50", detail(1), bank="1")))
    import_file(camt(entry("400.00", bank="1", **MONEY_IN), ago=9))
    assert desk.states(payout_id) == ["unsure", "paid"]


@pytest.mark.parametrize("shown", ["2607****002", "2607****607"])
def test_a_mask_that_ends_otherwise_is_another_account(desk, shown):
    desk.uncheckable()
    (payout_id,) = sent(desk, TIMEOUT)  # to 260760000001
    import_file(camt(entry("250.50", detail(1, more=paid_to(shown)))))
    assert (desk.states(payout_id), open_discrepancies()) == (["unsure"], ["account_mismatch"])


def test_money_back_is_a_return_though_its_payout_was_reported_late(desk):
    desk.uncheckable()
    import_file(camt(entry("250.50", detail(1)), entry("250.50", detail(1), **MONEY_IN)))
    (payout_id,) = sent(desk, TIMEOUT)
    jobs.sweep()
    assert (desk.payout(payout_id)["state"], open_discrepancies()) == ("unsure", ["returned"])


def test_a_debit_under_our_uuid_is_a_mismatch_whatever_the_banks_code(desk):
    desk.uncheckable()
    sent(desk, TIMEOUT)
    import_file(camt(entry("255.50", detail(1, "255.50"), code="ICDT/ICCT")))
    assert open_discrepancies() == ["amount_mismatch"]


@pytest.mark.parametrize("again", ["205.50", "2505.00"])
def test_a_return_undoes_the_payment_that_it_gives_back_and_not_a_later_wrong_one(desk, again):
    desk.uncheckable()
    sent(desk)
    import_rows(row(1), row(1, ago=9, status="returned"), row(1, ago=8, amount=again))
    assert "amount_mismatch" in open_discrepancies()


def test_a_further_double_payment_is_queued_after_the_first_was_recovered(desk):
    desk.uncheckable()
    sent(desk)
    import_rows(row(1), row(1))
    models.Discrepancy.objects.update(outcome="recovered", outcome_amount="250.50", closed_at=clock.now())
    import_rows(row(1, ago=9, status="returned"))
    import_rows(row(1, ago=8))
    assert open_discrepancies() == ["paid_twice"]


def test_a_row_that_a_later_export_marks_failed_calls_a_person(desk):
    desk.uncheckable()
    sent(desk, TIMEOUT)
    import_rows(row(1, partner_reference="R1"))
    import_rows(row(1, partner_reference="R1", status="failed"))
    assert open_discrepancies() == ["missing_at_partner"]


def test_giving_back_the_excess_of_an_overpayment_is_no_return(desk):
    desk.uncheckable()
    (payout_id,) = sent(desk)
    import_rows(row(1, amount="2505.00"), row(1, ago=9, amount="2254.50", status="returned"))
    assert desk.payout(payout_id)["state"] == "paid"


def test_a_reference_that_a_spreadsheet_or_a_bank_changed_is_found_where_only_one_transfer_fits(desk):
    desk.uncheckable()
    cut = "abcdef00-0000-4000-8000-00000000000"
    for number, reference in enumerate(["001042", "Order-A", f"{cut}a", "Twin", "twiN"], 1):
        sent(desk, TIMEOUT, [number], transfer=reference)
    statement = import_rows(*(row(reference=each) for each in ("1042", "ORDER-A", cut, "TWIN")))
    assert (found(statement), desk.count("unsure")) == ((4, 3, {"unknown_line": 1}), 2)
