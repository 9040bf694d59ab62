"""Months that were worked by hand. Each amount is a power of two, so a sum tells which are in it."""

import pytest

from payouts import models
from payouts.reconcile import manual_match
from payouts.reconcile.months.exports import freeze_exports
from tests.support.months import APRIL, MARCH, balance, figures, in_ledger, line, moment, mt940, sign, stored
from tests.support.sla import ACCEPTED, DOWN, PAID, failed, report, transfer
from tests.support.statements import import_file


@pytest.fixture
def finance(desk, signed_in):
    desk.uncheckable()
    return signed_in("finance")


def sent(amount, at, *story):
    observations = transfer(moment(at), *(story or [PAID]), amount=str(amount), reference=f"order-{amount}")
    return [each | {"transfer": f"T{amount:08}"} for each in observations]


def debit(on, amount):
    return on, f"D{amount},00", f"T{amount:08}"


def sides(person, path):
    rows = person.table(f"{path}summary.csv")
    named = ("Our records", "Statements", "Ledger")
    return [(row["Section"], row["Item"], row["Count"], row["Amount"]) for row in rows if row["Section"] in named]


def test_every_difference_between_the_three_sides_is_explained(desk, finance):
    report(
        desk,
        sent(1, "02-28T23:59"),  # on March's statement
        sent(2, "03-01T12:00"),
        sent(4, "03-31T23:00"),  # on April's
        sent(8, "03-06"),  # debited twice
        sent(16, "03-07"),  # never debited, and refunded to the customer
        sent(64, "03-08"),  # from the dollar account, and the customer was charged 60
        sent(128, "03-09", PAID, (60, {"verdict": "returned"})),
        sent(256, "03-10", ACCEPTED),
    )
    import_file(mt940("0228USD10,00", "0331USD7,00", ("0308", "D3,00", "T00000064\n:86:/OCMT/ZMW64,00/")))
    march = [debit("0301", 1), debit("0301", 2), *2 * [debit("0306", 8)], debit("0307", 32), debit("0309", 128)]
    import_file(mt940("0228ZMW1000,00", "0331ZMW949,00", *march, ("0310", "RD128,00", "T00000128")))
    import_file(mt940("0331ZMW949,00", "0430ZMW945,00", debit("0401", 4)))
    assert figures(finance, MARCH).sides.ledger is None
    assert "ledger" not in finance.get(MARCH).text.partition("<article")[2].lower()

    charged = {2: "03-01", 4: "03-31", 8: "03-06", 16: "03-07", 128: "03-09", 256: "03-10"}
    in_ledger(
        *((f"order-{amount}", on, "charge", amount) for amount, on in charged.items()),
        ("order-64", "03-08", "charge", 60),
        *((f"order-{amount}", "03-11", "refund", amount) for amount in (16, 128)),
    )
    assert sides(finance, MARCH) == [
        *[("Our records", "Paid", "6", "222.00"), ("Our records", "Returned", "1", "128.00")],
        *[("Statements", "Paid", "6", "179.00"), ("Statements", "Returned", "1", "128.00")],
        *[("Ledger", "Charged", "7", "474.00"), ("Ledger", "Refunded", "2", "144.00")],
    ]
    found = figures(finance, MARCH).sides
    assert found.causes == {
        "sent_in_another_month": 1,
        "shown_in_another_month": -4,
        "paid_from_other_currency": -64,
        "unknown_lines": 32,
        "open_findings": 8 - 16,
    }
    assert found.ledger.causes == {"open_findings": -16 - 4, "not_ended": 256}
    assert figures(finance, MARCH.replace("ZMW", "USD")).sides.causes == {"paid_in_other_currency": 3}
    told = balance(finance, MARCH, "From our records to the statements")
    assert list(told.values()) == ["94.00", "1.00", "-4.00", "-64.00", "32.00", "-8.00", "51.00"]

    assert "is signed off" in sign(finance, MARCH)
    import_file(mt940("0320ZMW20,00", "0321ZMW4,00", debit("0321", 16)))
    freeze_exports()
    assert (figures(finance, MARCH).sides, balance(finance, MARCH, "From our records to the statements")) == (
        found,
        told,
    )
    assert figures(finance, APRIL).sides.causes == {"sent_in_another_month": 4, "late_lines": 16}


def test_a_line_that_is_matched_later_is_timed_by_its_transfer_in_the_partners_zone(desk, finance):
    desk.uncheckable(statement_time_zone="America/Lima")
    import_file(mt940("0331ZMW10,00", "0430ZMW8,00", ("0401", "D2,00", "NONREF")))
    report(desk, sent(2, "04-01T04:00"))
    assert figures(finance, APRIL).sides.causes == {"unknown_lines": 2}
    assert figures(finance, MARCH).sides.causes == {"no_statement": -2}

    its = {"payout": models.Payout.objects.get(), "transfer_number": 1, "is_only": True}
    manual_match.accept([models.Discrepancy.objects.get().suggestions.create(**its)], actor="finance")
    assert figures(finance, APRIL).sides.causes == {"sent_in_another_month": 2}
    assert figures(finance, MARCH).sides.causes == {"shown_in_another_month": -2}


def test_what_cannot_be_explained_or_compared_is_said_to_be_so(desk, finance):
    report(desk, sent(1, "03-05"), sent(2, "03-20"), sent(4, "04-02"))
    stored("03-01", "03-10", line("03-05", "batch", -9))
    in_ledger(("order-1", "03-05", "charge", 1), ("order-4", "04-02", "charge", "0.15", "GBP"))
    found = figures(finance, MARCH).sides
    assert found.causes == {"unexplained": 6}
    charged = next(row for row in finance.table(f"{APRIL}summary.csv") if row["Item"] == "Charged")
    assert (charged["Amount"], charged["Currency"]) == ("0.15", "GBP")
    assert figures(finance, APRIL).sides.ledger.causes is None
    assert "so its amounts are not compared" in finance.get(APRIL).text
    assert found.ledger.causes == {"no_ledger": -2}


def test_half_of_a_return_and_a_fee_that_was_kept_are_explained(desk, finance):
    back = (60, {"verdict": "returned"})
    report(desk, *(sent(amount, "03-05", PAID, back) for amount in (1, 2)), sent(64, "03-06", failed("declined")))
    models.Discrepancy.objects.filter(kind="returned").delete()  # a return in an imported history opens none
    import_file(mt940("0228ZMW10,00", "0331ZMW11,00", debit("0305", 1), ("0306", "RD2,00", "T00000002")))
    in_ledger(("order-64", "03-06", "charge", 68), ("order-64", "03-06", "refund", 64))
    found = figures(finance, MARCH).sides
    assert found.causes == {"return_not_shown": 1, "payment_not_shown": -2}
    assert found.ledger.causes == {"not_refunded": 4}


def test_the_ledger_goes_by_the_month_in_which_a_payout_was_ordered(desk, finance):
    ordered, tried_again = sent(1, "03-31T23:00", DOWN), sent(1, "04-01T01:00")
    report(desk, ordered, [each | {"payout": ordered[0]["payout"], "transfer": "T-again"} for each in tried_again])
    report(desk, sent(2, "03-25"), sent(4, "03-26", failed("declined")))
    in_ledger(("order-1", "03-31", "charge", 1), ("order-4", "03-20", "charge", 4), ("other", "04-02", "charge", 8))
    assert figures(finance, MARCH).sides.ledger.causes == {"made_in_another_month": 1, "open_findings": 4 - 2}
    assert figures(finance, APRIL).sides.ledger.causes == {"made_in_another_month": -1}

    models.LedgerSettings.objects.create(fee_percent=50)
    report(desk, sent(16, "03-10"))
    in_ledger(("order-16", "03-10", "charge", 17))
    causes = figures(finance, MARCH).sides.ledger.causes
    assert causes == {"made_in_another_month": 1, "open_findings": 4 - 2, "own_fees": 1}


def test_a_sign_off_of_an_earlier_version_opens_as_it_was(finance):
    stored("03-01", "04-01", opening=5, closing=5)
    old = {name: value for name, value in figures(finance, MARCH).as_json.items() if name not in ("sides", "postings")}
    signed = {"signed_at": moment("04-02"), "signed_by": "one", "note": "", "files": {"summary": "x"}}
    models.SignOff.objects.create(partner_id="main", currency="ZMW", month=moment("03-01"), figures=old, **signed)
    page = finance.get(MARCH).text
    assert ("Opening balance" in page, "Our records" in page, "journal.csv" in page) == (True, False, False)
    assert finance.get(f"{MARCH}journal.csv").status_code == 404
