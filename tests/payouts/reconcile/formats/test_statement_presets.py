"""Partners' own exports, which need no mapping."""

import gzip
import json
from decimal import Decimal

import pytest
from django.core.management import CommandError, call_command

from payouts.reconcile.formats.contents import ParsedSection
from payouts.tables.errors import NeedsMappingError
from tests.support.tables import HEADER, read, refusal, seen, utc, workbook

MPESA_TITLES = """Account Holder:,Acme
Short Code:,600100
Account:,Utility Account
Time Period:,From,12-05-2025 22:40:01,To,12-05-2025 23:59:59
Operator:,amani
Opening Balance:,5000.00,Closing Balance:,5737.00
"""
MPESA_HEADER = (
    "Receipt No.,Completion Time,Initiation Time,Details,Transaction Status,Paid In,Withdrawn,Balance,"
    "Balance Confirmed,Reason Type,Other Party Info,Linked Transaction ID,A/C No.\n"
)
B2C = "Business Payment to Customer via API"
MPESA_ROWS = f"""TEC4,12-05-2025 23:30:00,,Reversal,Completed,250.00,,5737.00,true,Business Payment Reversal,,TEC0,
TEC3,12-05-2025 23:20:00,,Float,Completed,1750.00,,5487.00,true,Transfer from MMF to Utility Account,,,
TEC2,12-05-2025 23:10,,Business Payment to B,Failed,,-70.00,,TRUE,{B2C},254712***678 - B,,
TEC1,12-05-2025 23:00:05,,Business Payment to A,Completed,,"-1,250.00",3750.00,true,{B2C},254700000123 - A B,,
TEC1,12-05-2025 23:00:05,,Business Payment Charge,Completed,0.00,13.00,3737.00,true,{B2C},,,
"""


def test_mpesa():
    contents = read(MPESA_TITLES + MPESA_HEADER + MPESA_ROWS)
    assert seen(contents, "row kind amount reference partner_reference linked_reference account at") == [
        "8 return 250 - TEC4 TEC0 - 2025-05-12 20:30:00",
        "9 credit 1750 - TEC3 - - 2025-05-12 20:20:00",
        "10 failed -70 - TEC2 - 254712***678 2025-05-12 20:10:00",
        "11 payment -1250 - TEC1 - 254700000123 2025-05-12 20:00:05",
        "12 fee -13 - TEC1 - - 2025-05-12 20:00:05",
    ]
    assert contents.sections == [
        ParsedSection("", "KES", utc(2025, 5, 12, 19, 40, 1), utc(2025, 5, 12, 21), 5000, 5737)
    ]
    assert (contents.entries, contents.totals) == (4, {"KES": (1263, 2000)})
    assert "unconfirmed" in contents.remarks[0]


def test_mpesa_without_its_titles_has_the_same_lines_and_balances():
    whole, bare = read(MPESA_TITLES + MPESA_HEADER + MPESA_ROWS), read(MPESA_HEADER + MPESA_ROWS)
    assert bare.lines.drop("row").equals(whole.lines.drop("row"))
    assert bare.sections[0][-2:] == (5000, 5737)


def test_an_mpesa_charge_may_have_a_receipt_of_its_own():
    row = "TEC9,12-05-2025 23:00:05,,Business Payment Charge,Completed,,-13.00,,true,Business Payment Charge,,TEC1,"
    assert seen(read(MPESA_HEADER + row), "kind partner_reference linked_reference") == ["fee TEC9 TEC1"]


def test_mpesa_money_out_for_an_unknown_reason_is_no_payout():
    data = MPESA_HEADER + MPESA_ROWS.replace(B2C, "Agency Float Advance")
    assert "Row 5, column “Reason Type”: “Agency Float Advance”" in refusal(data, error=NeedsMappingError)


def test_an_mpesa_row_with_no_amount_is_refused_for_that():
    assert "an empty cell is not an amount" in refusal(MPESA_HEADER + MPESA_ROWS.replace(",250.00,", ",,"))


def test_the_older_mpesa_layout_swaps_the_money_columns():
    contents = read(
        "Receipt,Date,Details,Status,Withdrawn,Paid In,Balance,Balance Confirmed,Transaction Type,Other Party Info,"
        f"Transaction Party Details\nAB1,2016-02-03 10:00:00,Paid,Completed,40,,60,true,{B2C},2547****678 - A,"
    )
    assert seen(contents, "kind amount currency account at") == ["payment -40 KES 2547****678 2016-02-03 07:00:00"]


PAWAPAY = """Creation Date,MSISDN,Transaction ID,Amount,Currency,Country,MNO,Type,Balance,Reason,Metadata
2026-03-04 23:00:00,,t0,500,ZMW,ZMB,,Top up,500,,
2026-03-04 23:01:00,260760000123,p1,-100,ZMW,ZMB,MTN,Payout,400,,"{""order"": ""1,2""}"
2026-03-04 23:01:00,260760000123,p1,-1,ZMW,ZMB,MTN,pawaPay payout fee,399,,
2026-03-04 23:01:00,260760000123,p1,-0.5,ZMW,ZMB,MTN,Payout pass-through fee,398.5,,
2026-03-04 23:02:00,260760000123,p1,100,ZMW,ZMB,MTN,Failed payout refund,498.5,Not found,
2026-03-04 23:03:00,260760000124,d1,30,ZMW,ZMB,MTN,Deposit,528.5,,
2026-03-04 23:04:00,260760000124,r1,-30,ZMW,ZMB,MTN,Refund,498.5,,
2026-03-04 23:05:00,,w1,-400,ZMW,ZMB,,Withdrawal,98.5,,
"""
SHOUTED = PAWAPAY.replace("Creation Date", "CREATION_DATE (UTC)").replace("Failed payout ", "FAILED_PAYOUT_")


@pytest.mark.parametrize(
    "data", [PAWAPAY, PAWAPAY.replace(",-", ","), SHOUTED, gzip.compress(PAWAPAY.encode())], ids=len
)
def test_a_pawapay_payout_is_only_reserved_whatever_its_sign(data):
    contents = read(data)
    assert seen(contents, "kind amount reference") == [
        *("top_up 500 t0", "reserved -100 p1", "fee -1 p1", "fee -0.5 p1", "refund 100 p1"),
        *("other 30 d1", "other -30 r1", "sweep -400 w1"),
    ]
    assert seen(contents, "day at account")[1] == "2026-03-05 2026-03-04 23:01:00 260760000123"
    assert contents.sections[0][-2:] == (0, Decimal("98.5"))


US, THEM = "FRI:250780000001/MSISDN", "FRI:250780000123/MSISDN"
MTN = f"""Id,Date,Status,Type,From,From Name,To,To Name,Amount,Fee,Balance
1,2026-03-14 10:00:00,Successful,Transfer,{US},Acme,{THEM},A,"-1,000",20,8980
2,2026-03-14 10:01:00,Failed,Batch transfer,{US},Acme,{THEM},A,-500,0,8980
3,2026-03-14 10:02:00,Successful,Reversal,{THEM},A,{US},Acme,1000,0,9980
4,2026-03-14 10:03:00,Successful,Deposit,{THEM},A,{US},Acme,20,0,10000
5,2026-03-14 10:04:00,Successful,EXTERNAL_PAYMENT,{US},Acme,{THEM},A,-5,0,9995
"""


@pytest.mark.parametrize(
    "data",
    [
        *(MTN.replace("2026-03-14", day) for day in ("2026-03-14", "14/03/2026", "03/14/2026")),
        MTN.replace(" Name", " Handler Name"),
        workbook([row.split(",") for row in MTN.replace('"-1,000"', "-1000").splitlines()]),
    ],
    ids=range(5),
)
def test_mtn(data):
    contents = read(data)
    assert seen(contents, "kind amount fee") == [
        *("payment -1000 20", "failed -500 0", "return 1000 0", "credit 20 0", "payment -5 0")
    ]
    assert set(seen(contents, "day account currency")) == {"2026-03-14 250780000123 RWF"}
    assert contents.sections[0][-2:] == (10000, 9995)
    assert "read as RWF" in contents.remarks[1]


def test_mtn_may_have_our_reference_and_leaves_the_rest_to_a_mapping():
    data = MTN.replace("From Name", "External Transaction Id")
    assert seen(read(data), "reference partner_reference")[0] == "Acme 1"
    assert "could be" in refusal(MTN.replace("2026-03-14", "03/04/2026"), error=NeedsMappingError)
    assert "decimals or thousands" in refusal(MTN.replace("1,000", "1.000"), error=NeedsMappingError)
    assert "no currency" in refusal(MTN.replace("FRI:250", "FRI:231"), error=NeedsMappingError)


WISE_HEADER = (
    '"TransferWise ID",Date,Amount,Currency,Description,"Payment Reference","Running Balance","Exchange From",'
    '"Exchange To","Exchange Rate","Payer Name","Payee Name","Payee Account Number",Merchant,"Card Last Four Digits",'
    '"Card Holder Full Name",Attachment,Note,"Total fees"'
)


def wise(*rows):
    return "\n".join([WISE_HEADER, *("{},04-03-2026,{},EUR,{},ours,,,,,,,,,,,,,{}".format(*row) for row in rows)])


def test_a_wise_amount_is_the_whole_movement():
    contents = read(
        wise(("TRANSFER-1", "101.50", "Back", "0"), ("TRANSFER-1", "-101.50", "Sent", "1.50"), ("CARD-2", -9, "", 0))
    )
    assert seen(contents, "day kind amount fee reference partner_reference") == [
        "2026-03-04 credit 101.5 0 ours TRANSFER-1",
        "2026-03-04 payment -100 1.5 ours TRANSFER-1",
        "2026-03-04 other -9 0 ours CARD-2",
    ]
    assert (contents.totals, contents.remarks) == ({"EUR": (Decimal("110.50"), Decimal("101.50"))}, ())


@pytest.mark.parametrize(
    ("fee_row", "stated"),
    [
        (("TRANSFER-1", -3, "Wise Charges for: TRANSFER-1", 0), 3),
        (("TRANSFER-1", -3, "Wise-Gebühren", 0), 3),
        (("TRANSFER-1", -3, "Wise-Gebühren", 3), 0),
        (("TRANSFER-1", -1, "Wise-Gebühren", 0), 0),
        (("FEE-TRANSFER-1", -3, "Wise-Gebühren", 0), 3),
    ],
)
def test_a_wise_fee_on_a_second_row_is_counted_once_in_any_language(fee_row, stated):
    contents = read(wise(fee_row, ("TRANSFER-1", -2, "Gesendet", stated)))
    assert seen(contents, "kind amount fee") == [f"fee {fee_row[1]} 0", "payment -2 0"]


def test_a_newer_wise_statement_has_times_and_what_the_recipient_was_sent():
    header = (
        WISE_HEADER.replace("Date,", 'Date,"Date Time",')
        + ",Exchange To Amount,Transaction Type,Transaction Details Type"
    )
    row = "TRANSFER-{0},04-03-2026,04-03-2026 1{0}:00:00.250,-51,EUR,Sent,ours,{1},EUR,KES,150,,A,KE12,,,,,,1,7500"
    row += ",DEBIT,TRANSFER"
    contents = read("\n".join([header, row.format(2, 898), row.format(1, 949)]))
    assert (
        seen(contents, "at amount sent_amount sent_currency account")[0]
        == "2026-03-04 10:00:00.250000 -50 7500 KES KE12"
    )
    assert contents.sections[0][-2:] == (1000, 898)


HISTORY_HEADER = (
    'ID,Status,Direction,"Created on","Finished on","Source fee amount","Source fee currency","Target fee amount",'
    '"Target fee currency","Source name","Source amount (after fees)","Source currency","Target name",'
    '"Target amount (after fees)","Target currency","Exchange rate",Reference,Batch'
)
HISTORY_ROWS = """
TRANSFER-1,COMPLETED,OUT,2026-03-04 10:00:00,2026-03-05 10:00:00,1.50,EUR,,,Acme,100.0,EUR,A,15000,KES,150,r1,
TRANSFER-2,REFUNDED,OUT,2026-03-04 11:00:00,2026-03-06 10:00:00,1.00,EUR,,,Acme,20.0,EUR,B,20.0,EUR,1,r2,
TRANSFER-3,CANCELLED,OUT,2026-03-04 12:00:00,,0.50,EUR,,,Acme,30.0,EUR,C,30.0,EUR,1,r3,
TRANSFER-4,COMPLETED,IN,2026-03-04 13:00:00,2026-03-04 13:00:00,2,USD,,,Bank,550,USD,Acme,500,EUR,0.9,,
BALANCE_TRANSACTION-5,COMPLETED,NEUTRAL,2026-03-04 14:00:00,,0,EUR,,,Acme,10,EUR,Acme,11,USD,1.1,,
"""
GERMAN = ",".join(["ID", "Status", "Richtung", "Erstellt am", *(f"Spalte {letter}" for letter in "efghijklmnopqr")])


@pytest.mark.parametrize("header", [HISTORY_HEADER, f'{HISTORY_HEADER},"Created by",Category,Note', GERMAN], ids=len)
def test_wise_history(header):
    contents = read(header + HISTORY_ROWS)
    assert seen(contents, "row kind amount fee currency sent_amount sent_currency reference") == [
        "2 payment -100 1.5 EUR 15000 KES r1",
        "3 payment -20 1 EUR - - r2",
        "3 return 20 -1 EUR - - r2",
        "4 failed -30 0 EUR - - r3",
        "5 credit 500 0 EUR - - -",
        "6 sweep -10 0 EUR 11 USD -",
    ]
    assert (contents.format, contents.entries) == ("Wise transaction history", 4)


@pytest.mark.parametrize("newest", [1, -1], ids=["last", "first"])
def test_a_failed_rows_fee_stands_only_if_the_balance_shows_it(newest):
    rows = ["paid,89", "failed,89", "failed,88", "failed,", "paid,77"]
    lines = [f"r{day},10,EUR,2026-03-0{day},1,{row}" for day, row in enumerate(rows, 1)][::newest]
    contents = read("\n".join([f"{HEADER},fee,status,balance", *lines]))
    assert sorted(seen(contents, "reference kind amount fee")) == [
        *("r1 payment -10 1", "r2 failed -10 0"),
        *("r3 failed -10 0", "r3 fee -1 0"),
        *("r4 failed -10 0", "r5 payment -10 1"),
    ]


def test_readstatement(tmp_path, capsys):
    file = tmp_path / "march.csv"
    file.write_text(f"{HEADER},fee\na,10.5,EUR,2026-03-04T10:00:00Z,0.125\nb,500,UGX,2026-03-04T11:00:00Z,")
    call_command("readstatement", file, "--json")
    printed = json.loads(capsys.readouterr().out)
    assert printed["entries"] == 2
    assert printed["totals"] == {"EUR": {"debit": "10.50", "credit": "0.00"}, "UGX": {"debit": "500", "credit": "0"}}
    assert [(line["amount"], line["fee"], line["at"]) for line in printed["lines"]] == [
        ("-10.50", "0.125", "2026-03-04T10:00:00Z"),
        ("-500", "0", "2026-03-04T11:00:00Z"),
    ]
    call_command("readstatement", file)
    assert "EUR: 10.50 out, 0.00 in" in capsys.readouterr().out
    with pytest.raises(CommandError, match="--zone: Lusaka is not a time zone"):
        call_command("readstatement", file, "--zone=Lusaka")
    with pytest.raises(CommandError, match="Cannot read"):
        call_command("readstatement", tmp_path / "absent.csv")
    file.write_text("%PDF-1.7")
    with pytest.raises(CommandError, match=r"march\.csv: This is a PDF"):
        call_command("readstatement", file)


def test_an_mpesa_row_needs_no_reason_type():
    contents = read(
        "Receipt No.,Completion Time,Details,Transaction Status,Paid In,Withdrawn,Reason Type\n"
        "R1,04-03-2026 10:00:00,Business Payment to 254712345678,Completed,,-1500.00,\n"
        "R1,04-03-2026 10:00:00,Business Payment Charge,Completed,,-26.00,\n"
        "R2,04-03-2026 11:00:00,Funds Transfer,Completed,4000.00,,\n"
    )
    assert seen(contents, "kind") == ["payment", "fee", "credit"]


@pytest.mark.parametrize(("sign", "first"), [(1, "Payout"), (-1, "Payout"), (-1, "pawaPay payout fee")])
def test_a_pawapay_fee_with_the_opposite_sign_is_given_back(sign, first):
    moves = [(100, first), (2, "pawaPay payout fee"), (-2, "pawaPay payout fee")]
    rows = [f"2026-03-04T10:00:00Z,260760000123,u1,{sign * amount},ZMW,{kind}" for amount, kind in moves]
    contents = read("\n".join(["Creation Date,MSISDN,Transaction ID,Amount,Currency,Type", *rows]))
    assert (seen(contents, "amount"), contents.totals) == (["-100", "-2", "2"], {"ZMW": (102, 2)})
