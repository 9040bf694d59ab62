"""Files that depart from their format, and can still be read in only one way."""

from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from payouts.reconcile.formats.contents import Contents, NeedsMappingError, StatementError
from payouts.reconcile.formats.reading import read_statement


def read(text: str) -> Contents:
    return read_statement(text.encode(), ZoneInfo("UTC"))


def plain(currency: str, *amounts: str) -> Contents:
    return read("reference;amount;currency;date\n" + "".join(f"r;{each};{currency};2026-03-04\n" for each in amounts))


def bai2(total: int) -> Contents:
    return read(
        "01,BANK,US,260305,0600,1,,,2/\n02,US,BANK,1,260304,,EUR,2/\n03,123,EUR,010,50000,,,015,43000,,/\n"
        f"16,495,10000,,B1,r1,/\n16,195,3000,,B2,,/\n49,{total},4/\n98,{total},1,6/\n99,{total},1,8/\n"
    )


@pytest.mark.parametrize("amounts", [("50,000", "1,250", "900"), ("50.000", "1.250", "900")])
def test_a_currency_with_no_decimals_shows_the_thousands_separator(amounts: tuple[str, ...]) -> None:
    assert plain("UGX", *amounts).totals["UGX"].debit == 52_150


@pytest.mark.parametrize("cells", [("UGX", "50,000"), ("UGX", "1,250", "1.250"), ("ZMW", "1,250"), ("KWD", "1.234")])
def test_an_amount_that_could_be_two_still_asks(cells: tuple[str, ...]) -> None:
    with pytest.raises(NeedsMappingError, match="decimals or thousands"):
        plain(*cells)


def test_an_mpesa_row_needs_no_reason_type() -> None:
    contents = read(
        "Receipt No.,Completion Time,Details,Transaction Status,Paid In,Withdrawn,Reason Type\n"
        "R1,04-03-2026 10:00:00,Business Payment to 254712345678,Completed,,-1500.00,\n"
        "R1,04-03-2026 10:00:00,Business Payment Charge,Completed,,-26.00,\n"
        "R2,04-03-2026 11:00:00,Funds Transfer,Completed,4000.00,,\n"
    )
    assert contents.lines["kind"].to_list() == ["payment", "fee", "credit"]


@pytest.mark.parametrize("total", [106_000, 13_000, 7_000, -7_000, 86_000])
def test_a_bai2_total_may_leave_out_balances_or_net_movements(total: int) -> None:
    contents = bai2(total)
    assert contents.totals["EUR"].debit == Decimal("100.00")
    assert not contents.remarks


def test_a_bai2_total_that_shows_a_lost_record_is_refused() -> None:
    with pytest.raises(StatementError, match="Records were lost"):
        bai2(14_000)
