"""No row is read as paid, or as returned, unless the file says so."""

import pytest

from payouts.tables.errors import NeedsMappingError
from tests.support.statements import camt, detail, entry
from tests.support.tables import HEADER, mapping, read, refusal, seen, workbook


def table(headings, *rows, amount="5"):
    lines = (f"r{number},{amount},ZMW,2026-03-04,{row}" for number, row in enumerate(rows, 2))
    return "\n".join([f"{HEADER},{headings}", *lines])


def kinds(data, *mappings):
    return seen(read(data, *mappings), "kind")


def question(data, *mappings):
    return refusal(data, *mappings, error=NeedsMappingError)


WITH_STATUS = {name: name for name in f"{HEADER},status".split(",")}


@pytest.mark.parametrize("status", ["N/A", "", " ", "-", "null", "?", "Unknown", "On hold"])
def test_a_missing_or_unknown_status_says_nothing_wherever_its_row_is(status):
    file = table("status", status, "paid", status)
    for data in (file, workbook([line.split(",") for line in file.splitlines()])):
        contents = read(data)
        assert seen(contents, "kind") == ["no_status", "payment", "no_status"]
        assert (contents.entries, contents.totals["ZMW"].debit) == (1, 5)
        assert "2 rows have no status that we know" in contents.remarks[0]


def test_a_file_in_which_no_row_says_paid_asks_what_its_statuses_mean():
    for statuses in (["", "failed"], [""], ["N/A"], ["Done", "failed"]):
        assert "Row 2, column “status”" in question(table("status", *statuses))


def test_a_mapping_may_call_an_empty_status_paid_but_not_beside_rows_that_say_so():
    told = mapping(WITH_STATUS, meanings={"status": {"": "paid"}})
    assert kinds(table("status", "", "failed", "N/A"), told) == ["payment", "failed", "no_status"]
    assert kinds(table("status", "", "paid"), told) == ["no_status", "payment"]


@pytest.mark.parametrize("status", ["", "<Sts>HELD</Sts>"])
def test_a_camt_entry_without_a_known_status_says_nothing(status):
    odd = entry("250.50", detail(1)).replace("<Sts>BOOK</Sts>", status)
    contents = read(camt(odd, entry("250.50", detail(2)), balances=("9000", "8749.50")))
    assert seen(contents, "kind") == ["no_status", "payment"]
    assert "no status that we know" in contents.remarks[0]


def test_a_camt_with_no_booked_entry_needs_statuses_that_we_know_or_none():
    one = camt(entry("250.50", detail(1)))
    assert kinds(one.replace(b"<Sts>BOOK</Sts>", b"")) == ["payment"]
    assert "its status (Sts) is “HELD”" in refusal(one.replace(b"BOOK", b"HELD"))


def test_a_status_or_type_column_is_known_by_its_values():
    assert kinds(table("Response", "Successful", "Failed")) == ["payment", "failed"]
    assert kinds(table("Antwort", "FAILED", "FAILED")) == ["failed", "failed"]
    assert kinds(table("Kind", "Payout", "Reversal", "Fee")) == ["payment", "return", "fee"]
    assert kinds(table("Country,Name", "IN,Success Phiri", "IN,Amani", "IN,Grace", "IN,Joy")) == ["payment"] * 4


@pytest.mark.parametrize(
    ("headings", "rows"),
    [
        ("Response", ["Successful", "Failed"]),
        ("Error", ["", "Subscriber barred"]),
        ("Note", ["", "Rejected by the network"]),
        ("Kind", ["Payout", "Reversal"]),
    ],
)
def test_a_column_that_is_not_read_and_contradicts_a_row_stops_the_file_until_it_is_ignored(headings, rows):
    file = table(headings, *rows)
    assert f"Row 3, column “{headings}”" in question(file, mapping())
    assert (kinds(file, told := mapping(ignored=[headings])), read(file, told).remarks) == (["payment"] * 2, ())


def test_a_second_status_column_cannot_be_overruled_by_the_first():
    assert "Row 3, column “Network”" in question(table("status,Network", "completed,Successful", "completed,Failed"))


def test_a_failure_far_down_a_column_that_is_not_read_is_found():
    assert "Row 3002" in question(table("Note", *[""] * 3000, "Failed"))


def test_a_column_that_looks_like_a_status_and_contradicts_nothing_is_only_remarked_on():
    contents = read(table("Response", "Successful"), mapping())
    assert contents.remarks == ("The column “Response” looks like a status, but it is not read as one.",)


def test_the_running_balance_tells_whose_account_a_credit_is_to():
    def credits(*balances):
        rows = (f"r{day},5,ZMW,2026-03-0{day},Credit,Successful,{each}" for day, each in enumerate(balances, 1))
        return read("\n".join([f"{HEADER},type,status,balance", *rows]))

    assert seen(credits(95, 90, 85), "kind amount") == ["payment -5"] * 3
    assert seen(credits(85, 90, 95), "kind amount") == ["credit 5"] * 3
    assert read(table("Type,Status", "Credit,Successful")).may_be_reversed


@pytest.mark.parametrize("sign", [1, -1])
def test_the_running_balance_tells_which_sign_is_money_out(sign):
    rows = [(5, 95), (-100, 195), (7, 188)]
    lines = [f"r{day},{sign * amount},ZMW,2026-03-0{day},{left}" for day, (amount, left) in enumerate(rows, 1)]
    file = "\n".join([f"{HEADER},balance", *lines])
    assert seen(read(file), "kind amount") == ["payment -5", "credit 100", "payment -7"]
    assert "which sign is money out" in question(file.replace("balance", "other"))
