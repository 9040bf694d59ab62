"""Fee findings from statements: how they open, grow, freeze and follow corrections."""

import io
import json
from decimal import Decimal

import pytest
from django.core.management import call_command

from partners.models import Partner
from payouts.base import clock
from payouts.base.periods import days_in_words
from payouts.models import Claim, Discrepancy, FeeSum, Posting, RateChange, Transfer
from payouts.reconcile import jobs
from payouts.reconcile.discrepancies import postings
from payouts.reconcile.discrepancies.queries import open_count
from payouts.reconcile.fees import charges, findings
from payouts.reconcile.months.journal import posting_entries
from tests.support import history
from tests.support.admin import words
from tests.support.banks import bai2_file, mt940_file
from tests.support.fees import ONE_PERCENT, at_stake, paid, priced, standing, with_fees
from tests.support.statements import (
    camt,
    days_ago,
    detail,
    entry,
    import_file,
    import_rows,
    mpesa,
    pawapay,
    plain,
    row,
    sent,
    withdraw,
)

AMOUNTS = ["1000.00", "2000.00", "250.50"]
TOO_MUCH = ("15.00", "30.00", "3.76")  # by 5.00, 10.00 and 1.25


def claim(finding):
    Claim.objects.create(partner_id="main", created_at=clock.now()).items.create(finding=finding)


def typed(*rows, ago=9):
    """Each row is a reference, a type and an amount, and may have a partner's reference and a description."""
    lines = (",".join([str(days_ago(ago).date()), "ZMW", *each, "", ""][:7]) for each in rows)
    return "\n".join(["date,currency,reference,type,amount,partner_reference,description", *lines]).encode()


def reference(number):
    return row(number)["reference"]


def test_one_wrong_rate_is_one_finding_that_grows_and_is_shown_everywhere(desk, signed_in, tmp_path):
    priced(desk, ONE_PERCENT)
    first = with_fees(paid(desk, [*AMOUNTS, "100.00", "300.00"]), *TOO_MUCH, "1.00", "1.00")
    (file := tmp_path / "december.csv").write_bytes(plain(*first))
    call_command("reconcile", "main", file, "--dry-run", stdout=(out := io.StringIO()), stderr=io.StringIO())
    assert "Shows a fee above the tariff on 3 payouts." in out.getvalue()
    call_command("reconcile", "main", file, stdout=(out := io.StringIO()), stderr=io.StringIO())
    assert "Overcharged by 16.25 ZMW on this statement. main charged 1.5% where" in out.getvalue()
    call_command("reconcile", "main", file, "--json", stdout=(out := io.StringIO()), stderr=io.StringIO())
    result, finding = json.loads(out.getvalue()), standing().get()
    assert (result["matched"], result["discrepancies"]) == (5, {"fee_overcharged": 1})
    assert sorted((each["kind"], each["count"], each["amount"]) for each in result["fees"]) == [
        ("fee_overcharged", 3, "16.25"),
        ("fee_undercharged", 1, "2.00"),
    ]
    assert open_count() == 1

    later = paid(desk, ["400.00", *AMOUNTS], first=6, ago=8)
    statement = import_rows(*with_fees(later, "6.00", "20.00", "40.00", "5.01"))
    assert at_stake() == [(4, "18.25"), (3, "32.50")]
    days = days_in_words(days_ago(10).date(), days_ago(8).date())
    sentence, finance = f"main charged 1.5% where the contract says 1%, on 4 payouts {days}", signed_in("finance")
    for page in (finding.get_absolute_url(), f"{finding.get_absolute_url()}fees/", statement.get_absolute_url()):
        assert sentence in words(finance.get(page))
    assert words(finance.get("/reconciliation/statements/")).count("Fees overcharged") == 2
    assert "main charged 2% where" in words(finance.get("/reconciliation/fees/"))
    assert "claimed from nobody" in words(finance.get(standing("fee_undercharged").get().get_absolute_url()))
    assert "where the contract says 4.00 ZMW" in words(
        finance.get(finding.fee_lines.latest("day").payout.get_absolute_url())
    )
    (exported,) = finance.table(f"{finding.get_absolute_url()}fees.csv", statement=statement.pk)
    columns = ("Payout", "Reference sent", "Fee charged", "Fee in the contract", "Difference")
    assert [exported[each] for each in columns] == ["theirs-6", reference(6), "6.00", "4.00", "2.00"]


def test_the_past_follows_its_tariffs_and_statements(desk, monkeypatch):
    monkeypatch.setattr(charges, "LINES_AT_ONCE", 3)
    priced(desk)
    rows = with_fees(paid(desk, AMOUNTS), *TOO_MUCH)
    first = import_rows(rows[0])
    assert not FeeSum.objects.exists()  # with no tariff, an import leaves its fees to the job
    priced(desk, ONE_PERCENT)
    finding = standing().get()
    assert finding.detail.startswith("main charged 5.00 ZMW more than the contract's price of 1%, on 1 payout on")
    second = import_rows(*rows, *with_fees(paid(desk, ["400.00"], first=4), "6.00"))
    assert (at_stake(), standing().get()) == ([(4, "18.25")], finding)
    withdraw(first)
    assert at_stake() == [(4, "18.25")]
    priced(desk, ONE_PERCENT | {"percent": "1.25"})
    assert (at_stake(), standing().get()) == ([(4, "9.12")], finding)
    priced(desk, ONE_PERCENT, ONE_PERCENT | {"since": str(days_ago(10).date()), "percent": "1.5"})
    assert at_stake() == []
    priced(desk, ONE_PERCENT)
    assert at_stake() == [(4, "18.25")]
    withdraw(second)
    assert (at_stake(), FeeSum.objects.exists()) == ([], False)


def test_a_claimed_finding_takes_no_more_and_no_line_is_counted_twice(desk):
    priced(desk, ONE_PERCENT)
    rows = with_fees(paid(desk, AMOUNTS), *TOO_MUCH)
    statement = import_rows(*rows)
    claim(claimed := standing().get())
    import_rows(*with_fees(paid(desk, ["400.00"], first=4, ago=8), "6.00"))
    assert at_stake() == [(3, "16.25"), (1, "2.00")]

    withdraw(statement)
    assert at_stake() == [(1, "2.00")]
    import_rows(*rows, name="again.csv")
    assert (at_stake(), standing().first().closed_at) == ([(3, "16.25"), (1, "2.00")], None)

    priced(desk, ONE_PERCENT | {"percent": "0.5"})  # 32.50 of the first three is too much, and 4.00 of the last
    assert at_stake() == [(3, "16.25"), (4, "20.25")]
    postings.add([Posting(finding=claimed, kind="recovered", amount=Decimal(10), day=claimed.day)], by="finance")
    priced(desk, ONE_PERCENT | {"percent": "1.25"})
    claimed.refresh_from_db()
    assert (at_stake(), claimed.outcome) == ([(3, "8.12"), (1, "1.00")], "recovered")
    assert claimed.notes.filter(text__startswith="From 16.25 ZMW to 8.12 ZMW").exists()
    priced(desk, ONE_PERCENT)
    assert standing().first().open_amount == Decimal("6.25")


def test_a_finding_that_is_claimed_during_a_check_does_not_grow(desk, monkeypatch):
    priced(desk, ONE_PERCENT)
    import_rows(*with_fees(paid(desk, AMOUNTS), *TOO_MUCH))
    write = findings._write

    def claim_first(*given):
        monkeypatch.undo()
        claim(standing().get())
        write(*given)

    monkeypatch.setattr(findings, "_write", claim_first)
    import_rows(*with_fees(paid(desk, ["400.00"], first=4, ago=8), "6.00"))
    assert at_stake() == [(3, "16.25"), (1, "2.00")]


def test_a_fee_that_is_given_back_lowers_a_finding_or_recovers_a_claimed_one(desk):
    priced(desk, ONE_PERCENT)
    import_rows(*with_fees(paid(desk, AMOUNTS), *TOO_MUCH))
    import_file(typed((reference(1), "Fee refund", "5.00")))
    assert at_stake() == [(2, "11.25")]
    claim(standing().get())
    refund = import_file(typed((reference(2), "Charge reversal", "10.00"), ago=7))
    assert (at_stake(), standing().get().open_amount) == ([(2, "11.25")], Decimal("1.25"))
    assert Posting.objects.get().day == days_ago(7).date()
    withdraw(refund)
    assert standing().get().open_amount == Decimal("11.25")

    by_hand = Posting(finding=standing().get(), kind="recovered", amount=Decimal(10), day=days_ago(8).date())
    postings.add([by_hand], by="finance")
    import_file(typed((reference(2), "Charge reversal", "10.00"), ago=6))
    assert standing().get().open_amount == Decimal("1.25")
    entries = posting_entries(Posting.objects.all())
    assert sum(each.amount for each in entries if each.debit.startswith("Float")) == 0  # the day's fees have it


def test_fee_rows_find_their_payouts_however_they_name_them_and_whenever_those_are_known(desk):
    priced(desk, ONE_PERCENT)
    first = typed(
        *((reference(number), "payout", "1000.00", f"RCPT000{number}") for number in range(1, 5)),
        (reference(1), "fee", "10.00"),
        (reference(1), "tax", "1.00"),
        ("", "fee", "12.00", "FEE-RCPT0002"),
        ("", "fee", "13.00", "", "Charge for RCPT0003."),
        ("", "fee", "500.00", "", "Monthly charge 202612"),
    )
    import_file(first)
    import_file(typed(("", "fee", "14.00", "RCPT0004"), ago=8))
    assert at_stake() == []
    paid(desk, ["1000.00"] * 4)
    jobs.catch_up()
    assert sorted(standing().get().fee_lines.values_list("excess", flat=True)) == [1, 2, 3, 4]
    assert list(FeeSum.objects.filter(status="no_payout").values_list("count", "amount")) == [(1, 500)]


def test_fees_are_found_in_each_format(desk):
    """Each payout is of 250.50, whose fee is 2.51."""
    priced(desk, ONE_PERCENT, ONE_PERCENT | {"currency": "KES"})
    sent(desk, numbers=[1, 2, 3, 4])
    sent(desk, {"verdict": "failed", "code": "invalid_account"}, [5, 6])
    charge = "<Chrgs><Rcrd><Amt Ccy='ZMW'>4.51</Amt></Rcrd></Chrgs>"
    entries = (
        entry("250.50", detail(1)),
        entry("3.51", detail(1, "3.51"), code="ICDT/CHRG"),
        entry("255.01", detail(2, "255.01", more=charge)),
    )
    import_file(camt(*entries, kind="054"))
    import_file(pawapay(("Payout", 3, "-250.50"), ("Payout fee", 3, "-5.51"), ("Payout fee", 5, "-4.00")))
    import_rows(row(6, fee="2.51"), row(6, status="returned", fee="-2.51"), row(4, fee="2.51"))
    for number in (8, 9):
        sent(desk, numbers=[number], transfer=f"WIRE00000{number}")
    day = f"{days_ago(10):%y%m%d}"
    moved = (f":61:{day}D{each}WIRE000008" for each in ("250,50NTRF", "8,51NCHG"))
    import_file(mt940_file(*moved, opening=f"F:C{day}ZMW259,01", closing=f"F:C{day}ZMW0,00").encode())
    records = (f"16,{each},Z,,WIRE000009/" for each in ("495,25050", "698,951"))
    import_file(bai2_file(*records, total=26001, account="03,4411,ZMW/", group=f"02,US,BANK,1,{day},,,2/").encode())
    kenyan = {
        "reference": "k",
        "amount": "100.00",
        "currency": "KES",
        "recipient": {"country": "KE", "method": "mobile_money", "account": "+254700000001"},
    }
    sent(desk, numbers=[7], payout=kenyan)
    Transfer.objects.filter(payout__reference="k").update(partner_reference="SLK0000001")
    import_file(
        mpesa(
            ("SLK0000001", 1, "-100.00", "254700000001"),
            ("SLK0000002", 1, "-6.00", "", "Business Payment Charge", "SLK0000001"),
        )
    )
    lines = Discrepancy.objects.filter(kind="fee_overcharged").values_list(
        "fee_lines__payout__reference", "fee_lines__excess"
    )
    assert dict(lines) == {"k": 5} | {f"theirs-{n}": by for n, by in {1: 1, 2: 2, 3: 3, 5: 4, 8: 6, 9: 7}.items()}
    assert (
        "charged a fee where the contract has none, on 1 payout that failed or was returned"
        in standing().get(fees__cause="failure").detail
    )


def test_with_no_tariff_the_day_on_which_the_price_changed_is_shown(desk, signed_in):
    priced(desk)
    before, after = paid(desk, ["1000.00"] * 5), paid(desk, ["1000.00"] * 5, first=6, ago=9)
    import_rows(*with_fees(before, *["10.00"] * 5), *with_fees(after, *["15.00"] * 5))
    jobs.check_fees()
    assert RateChange.objects.get().day == days_ago(9).date()
    said = words(signed_in("finance").get("/reconciliation/fees/"))
    assert "A payout of 1,000.00 ZMW cost 15.00 ZMW (1.5%). Before, one of 1,000.00 ZMW cost 10.00 ZMW (1%)." in said
    assert "125.00 ZMW Not checked. No tariff covers the payout." in said
    call_command("owed", stdout=io.StringIO(), stderr=(remarks := io.StringIO()))
    for said in (remarks.getvalue(), words(signed_in("finance").get("/owed/"))):
        assert "Fees of 125.00 ZMW were not checked" in said
        assert "main changed its price on" in said
    priced(desk, ONE_PERCENT)
    assert not Partner.objects.get().rate_changes.exists()


def test_a_check_that_is_cut_short_is_finished_by_the_next(desk, monkeypatch):
    priced(desk)
    import_rows(*with_fees(paid(desk, AMOUNTS), *TOO_MUCH))
    for name in ("copy_into", "restating.restate_findings"):
        with monkeypatch.context() as patch:
            patch.setattr(f"payouts.reconcile.fees.findings.{name}", lambda *given: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                priced(desk, ONE_PERCENT)
    jobs.check_fees()
    assert at_stake() == [(3, "16.25")]


def test_fees_follow_history_that_is_loaded_after_the_statement_and_then_withdrawn(desk):
    priced(desk, ONE_PERCENT)
    rows = [history.past(number, amount=Decimal(1000)) for number in (1, 2, 3)]
    both = (("payout", "1000.00"), ("fee", "12.00"))
    import_file(typed(*((each["transfer"], *what) for each in rows for what in both)))
    first, _ = history.load(rows[0]), history.load(*rows[1:])
    assert at_stake() == [(3, "6.00")]
    history.withdraw(first)
    assert at_stake() == [(2, "4.00")]
