"""Nothing is added twice, and no double payment is hidden."""

from random import Random

import pytest

from payouts import models
from payouts.reconcile import jobs
from tests.support.desk import TIMEOUT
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
    plain,
    row,
    sent,
    withdraw,
)


@pytest.fixture(autouse=True)
def _partner(desk):
    desk.uncheckable()


def test_two_lines_that_are_alike_are_both_kept(desk):
    sent(desk)
    assert found(import_rows(row(1), row(1), row(9), row(9))) == (4, 1, {"paid_twice": 1, "unknown_line": 2})


def test_the_same_file_again_is_the_same_statement(desk):
    sent(desk)
    assert import_rows(row(1), row(1)).pk == import_rows(row(1), row(1), name="copy.csv").pk
    assert (open_discrepancies(), moved(), models.FilePart.objects.count()) == (["paid_twice"], "-501.00", 1)


def test_a_file_that_overlaps_or_was_saved_another_way_adds_only_what_is_new(desk):
    sent(desk, numbers=[1, 2]), sent(desk, numbers=[3], ago=9)
    import_rows(row(1, partner_reference="R1"), row(2), row(9))
    again = plain(row(9), row(2, partner_reference="R2"), row(1), row(3, ago=9)).replace(b",", b";").upper()
    assert found(import_file(again)) == (4, 3, {})
    assert (open_discrepancies(), moved()) == (["unknown_line"], "-1002.00")


@pytest.mark.parametrize(
    "second",
    [
        [row(1, partner_reference="R1"), row(1, partner_reference="R1")],
        [row(1, partner_reference="R2")],
        [row(1, ago=9)],
    ],
)
def test_a_second_payment_is_seen_across_statements(desk, second):
    sent(desk)
    import_rows(row(1, partner_reference="R1"))
    import_rows(*second)
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-501.00")


def test_a_statement_that_opens_where_another_closed_repeats_none_of_it(desk):
    sent(desk)
    import_file(camt(entry("250.50", detail(1)), balances=("1000.00", "749.50")))
    import_file(camt(entry("250.50", detail(1)), balances=("749.50", "499.00")))
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-501.00")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "summary",
    [
        entry("501.00", detail(1), detail(2), bank="B1"),
        entry("501.00", batch=2, bank="B1"),
        entry("501.00", bank="B2"),
    ],
)
def test_one_debit_in_a_statement_and_a_notification_is_one_payment(desk, summary, order):
    sent(desk, numbers=[1, 2])
    files = [camt(summary), camt(entry("501.00", detail(1), detail(2), bank="B1"), kind="054")][::order]
    first, second = map(import_file, files)
    assert (open_discrepancies(), moved()) == ([], "-501.00")
    assert models.StatementLine.objects.filter(status="matched").count() == 2
    withdraw(first)
    assert moved() == "-501.00"
    withdraw(second)
    assert (open_discrepancies(), moved()) == ([], "0.00")


def test_a_format_that_has_our_reference_improves_on_one_that_had_none(desk):
    sent(desk)
    import_file(camt(entry("250.50")))
    assert open_discrepancies() == ["missing_at_partner", "unknown_line"]
    assert found(import_rows(row(1))) == (1, 1, {})
    assert (open_discrepancies(), moved()) == ([], "-250.50")


@pytest.mark.parametrize("seed", range(4))
def test_any_overlapping_exports_in_any_order_come_to_the_partners_records(desk, seed):
    random, days = Random(seed), range(10, 14)
    movements = [row(random.randint(1, 9), ago=ago) for ago in days for _ in range(random.randint(2, 5))]
    sent(desk, numbers=range(1, 8), ago=20)

    def export(first, last):
        return random.sample(
            part := [each for each in movements if row(ago=last)["date"] <= each["date"] <= row(ago=first)["date"]],
            len(part),
        )

    periods = [sorted(random.choices(days, k=2)) for _ in range(4)]
    statements = {import_rows(*export(*period), name=str(period)) for period in periods}
    whole = import_rows(*export(10, 13))
    for statement in [None, *(statements - {whole})]:
        if statement:
            withdraw(statement)
        numbers = [int(each["reference"][-2:]) for each in movements]
        twice = sum(max(numbers.count(number) - 1, 0) for number in range(1, 8))
        assert open_discrepancies() == ["paid_twice"] * twice + ["unknown_line"] * sum(each > 7 for each in numbers)
        assert moved() == f"{-250.5 * len(movements):.2f}"


def test_an_account_that_is_topped_up_to_its_opening_balance_pays_nobody_twice(desk):
    sent(desk)
    payment = entry("250.50", detail(1), bank="BANK-000123")
    import_file(camt(payment, balances=("1000.00", "749.50")))  # at noon
    import_file(camt(payment, entry("250.50", **MONEY_IN), balances=("1000.00", "1000.00")))  # the whole day
    assert (open_discrepancies(), moved()) == ([], "0.00")


def test_a_second_payment_is_seen_two_statements_further_down_the_day(desk):
    sent(desk, numbers=[1, 2])
    for number, *balances in [(1, "1000.00", "749.50"), (2, "749.50", "499.00"), (1, "499.00", "248.50")]:
        import_file(camt(entry("250.50", detail(number)), balances=balances))
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-751.50")


def test_a_payment_from_each_of_two_accounts_is_two_payments(desk):
    sent(desk)
    import_file(camt(entry("250.50", detail(1))))
    import_file(camt(entry("250.50", detail(1))).replace(b"ZM001", b"ZM002"))
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-501.00")


def test_each_notification_itemises_a_debit_of_its_own(desk):
    sent(desk, numbers=[1, 2])
    import_file(camt(entry("250.50"), entry("250.50")))
    for number in (1, 2):
        import_file(camt(entry("250.50", detail(number)), kind="054"))
    assert (open_discrepancies(), moved()) == ([], "-501.00")


def test_two_payments_in_two_formats_are_not_three(desk):
    sent(desk)
    import_file(camt(entry("250.50", detail(1), bank="N1"), kind="054"))
    import_file(camt(entry("250.50", detail(1), bank="B1"), entry("250.50", detail(1), bank="B2")))
    import_file(camt(entry("250.50", detail(1), bank="N2"), kind="054"))
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-501.00")


def test_a_line_with_another_reference_is_no_repeat_for_having_the_same_amount(desk):
    sent(desk)
    import_file(camt(entry("250.50", detail(1), bank="B1"), kind="054"))
    import_rows(row(2, partner_reference="B2"), is_partial=True)
    (late,) = sent(desk, TIMEOUT, [2])
    jobs.sweep()
    assert (desk.states(late), moved()) == (["unsure", "paid"], "-501.00")


def test_a_fee_that_only_the_second_format_has_is_counted(desk):
    sent(desk)
    charge = "<Chrgs><Rcrd><Amt Ccy='ZMW'>26.00</Amt><CdtDbtInd>DBIT</CdtDbtInd></Rcrd></Chrgs>"
    import_file(camt(entry("250.50", detail(1)), kind="054"))
    import_file(camt(entry("276.50", detail(1, more=charge))))
    assert moved() == "-276.50"


def test_an_account_that_only_the_second_format_has_is_compared(desk):
    sent(desk)
    import_rows(row(1))
    import_file(camt(entry("250.50", detail(1, more=paid_to("260769999999")))))
    assert open_discrepancies() == ["account_mismatch"]


def test_proof_of_payment_is_not_dropped_as_a_repeat_of_a_refundable_debit(desk):
    (payout_id,) = sent(desk, TIMEOUT)
    import_file(pawapay(("Payout", 1, "-250.50")))
    import_rows(row(1))
    assert desk.states(payout_id) == ["unsure", "paid"]


def test_a_line_that_was_replaced_does_not_stand_for_a_second_payment(desk):
    sent(desk)
    import_rows(row(1))
    import_rows(row(1, fee="2.00"))
    assert (open_discrepancies(), moved()) == ([], "-252.50")
    import_rows(row(1), row(1))
    assert (open_discrepancies(), moved()) == (["paid_twice"], "-503.00")


def test_a_fee_is_counted_once_where_only_one_format_gives_it_a_line(desk):
    sent(desk)
    import_rows(row(1, fee="2.00"))
    import_file(pawapay(("Payout", 1, "-250.50"), ("pawaPay payout fee", 1, "-2.00")))
    assert moved() == "-252.50"
