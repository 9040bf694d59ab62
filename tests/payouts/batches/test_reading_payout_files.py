"""What a payout file is read as, however it was typed or saved."""

import io
import json
import re
from datetime import date

import pytest
import xlsxwriter
from django.core.management import CommandError, call_command

from payouts import models
from payouts.batches import reading
from payouts.batches.reading import read_payout_file
from payouts.tables.errors import TableError
from payouts.tables.mappings import TableMapping
from project.devtools.harness import CHECKOUT
from tests.support.batches import as_csv, line
from tests.support.desk import ROUTE
from tests.support.tables import workbook

pytestmark = pytest.mark.django_db

HEADER = "reference,amount,currency,name,country,method,account,provider"


def as_xlsx(*lines):
    return workbook([list(lines[0]), *(list(each.values()) for each in lines)])


def read(data, mark="", **options):
    return read_payout_file(data.encode() if isinstance(data, str) else data, mark, needs_routes=False, **options)


def amounts(*cells, mark="", save=as_csv, currency="ZMW"):
    entries = read(save(*(line(n, amount=cell, currency=currency) for n, cell in enumerate(cells, 1))), mark).entries
    return [str(each.payout.amount) if each.payout else each.cause for each in entries]


def test_a_file_as_people_type_it():
    text = """\ufeffsep=;
Wages, March;;
Payment Ref;Amount (ZMW);CCY;Beneficiary Name;Country;Method;Phone number;Account No.;Bank code;Team
007; K1.234,50 ;zmw;"Zoë\nBanda";Zambia;Mobile Money;076 000 0001;;mtn;North
;;;;;;;;;
008;="12,5";ZMW;Chanda;ZMB;Bank transfer;;'0012 3456;058;South
Total;1.247,00;ZMW
Printed on Monday
"""
    entries, remarks, *_ = read(text)
    assert [(each.number, each.reference, str(each.payout.amount), each.name, each.account) for each in entries] == [
        (4, "007", "1234.50", "Zoë Banda", "+260760000001"),
        (6, "008", "12.50", "Chanda", "00123456"),
    ]
    assert [(each.payout.recipient.method, each.payout.recipient.provider) for each in entries][1] == ("bank", "058")
    assert "not read: “Team”" in remarks[0]
    assert "totals or notes: 7, 8" in remarks[1]


def test_a_name_and_a_reference_stay_as_they_were_written():
    name = "ชำนาญ علی\u200cرضا"  # noqa: RUF001
    (entry,) = read(as_csv(line(reference="\u200b№ 7\u00a0", name=name, amount="\uff15"))).entries
    assert (entry.reference, entry.name, str(entry.payout.amount)) == ("№ 7", name, "5.00")


def test_an_amount_that_could_be_two_is_read_only_where_the_file_or_the_uploader_tells():
    assert amounts("1,500", "250.50", "1 000", "1,00,000") == ["1500.00", "250.50", "1000.00", "100000.00"]
    assert amounts("1.25050E+03", "ZK 5", "5 zmw") == ["1250.50", "5.00", "5.00"]
    assert amounts("1.500", "250,50") == ["1500.00", "250.50"]
    assert amounts("1.500", "0.250", currency="KWD") == ["1.500", "0.250"]
    assert (amounts("1,500", mark="."), amounts("1,500", mark=",")) == (["1500.00"], ["1.50"])
    for others in ([], ["20"], ["2,50"], ["2,50", "2.50"], ["2.6E+11"]):
        assert "“1,500” could be 1.5 or 1500." in amounts("1,500", *others)[0], others
    assert "could be 50 or 50000" in amounts("50.000", currency="UGX")[0]
    assert "not written with a decimal comma" in amounts("2.50", mark=",")[0]
    assert amounts(1.5, 0.1 + 0.2, 1500, mark=",", save=as_xlsx) == ["1.50", "0.30", "1500.00"]
    assert read(as_csv(line(amount="1,500"), line(2))).remarks[0].startswith("“1,500” is read as 1500, since")


def test_an_amount_is_never_rounded_or_taken_from_another_currency():
    causes = {
        **dict.fromkeys(["-5", "(5.00)", "0"], "above zero"),
        **dict.fromkeys(["$5", "USD 5", "5 €", "R5", "5.00 DR"], "not an amount of ZMW"),
        **dict.fromkeys(["5k", "five", "1,2,3", "5%", "9" * 50 + "x"], "not an amount"),
        **dict.fromkeys(["10.1234", "10.123456789"], "2 decimal places"),
        "1.23457E+11": "has rounded",
        "#REF!": "spreadsheet's error",
        "": "Is empty",
    }
    for (cell, cause), said in zip(causes.items(), amounts(*causes), strict=True):
        assert cause in said, cell
    assert "2 decimal places" in amounts(100 / 3, save=as_xlsx)[0]
    assert "not an amount" in amounts(date(2027, 5, 1), save=as_xlsx)[0]
    (entry,) = read(as_csv(line()).replace(b"amount", b"Amount (USD)")).entries
    assert re.match("amount: .*heading says USD", entry.cause)


def test_an_account_keeps_its_zeros_or_is_refused_by_its_cause():
    bank = {"method": "bank"}
    cases = [
        (bank | {"account": "0012345678"}, "0012345678"),
        (bank | {"account": "123456 000000"}, "123456000000"),
        ({"account": 760000123}, "+260760000123"),
        ({"account": 260760000123}, "+260760000123"),
        ({"account": "2.6076E+11"}, "has rounded 2.6076E+11"),
        (bank | {"account": "2,6076E+11"}, "has rounded"),
        ({"account": 260761000000}, "looks rounded"),
        (bank | {"account": "123457000000"}, "looks rounded"),
        (bank | {"account": 12345678}, "drops leading zeros"),
        (bank | {"account": 1234567890123456789}, "has rounded"),
        (bank | {"account": "12345678.0"}, "as a number"),
        (bank | {"account": "12,345,678"}, "as a number"),
        (bank | {"account": date(2027, 1, 2)}, "made a date"),
        ({"account": 701234567, "country": "CI"}, "drops leading zeros"),
        (bank | {"account": "0012", "provider": 58}, "provider: A spreadsheet holds 58"),
        ({"account": "12"}, "account: A mobile number in Zambia has 9 digits"),
    ]
    entries = read(as_xlsx(*(line(number, **changes) for number, (changes, _) in enumerate(cases)))).entries
    for entry, (changes, wanted) in zip(entries, cases, strict=True):
        assert (
            entry.payout.recipient.account == wanted
            if wanted[-1].isdigit() and " " not in wanted
            else wanted in entry.cause
        ), changes


def test_rows_are_compared_with_each_other_and_an_incomplete_one_is_not_lost():
    lines = [line(1), line(1), line(2), line(2, amount="9"), line(1, "again"), {"reference": "x", "amount": "5"}]
    entries = read(as_csv(*lines, line(3, phone="+260760000009"))).entries
    wanted = [
        "$",
        "reference: Row 2 .*paid once",
        "reference: Row 5 .*other content",
        "reference: Row 4 .*other content",
    ]
    for entry, pattern in zip(entries, [*wanted, "Row 2 .*same account and amount"], strict=False):
        assert re.match(pattern, entry.cause or entry.warning), entry
    assert "account: Is empty." in entries[5].cause
    assert re.match("account: .*“account” and “phone” differ", entries[6].cause)


def test_what_is_no_payout_file_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(reading, "MAX_ROWS", 2)
    for data, cause in [
        ("reference,amount,currency,date\nr,5,ZMW,2027-01-02", "No column is headed “Name”"),
        (HEADER, "no rows under"),
        (f"{HEADER}\nTotal,5", "No row has a recipient"),
        (f"{HEADER}\nr,1,500.00,ZMW,A,ZM,bank,1,x", "Row 2 has more cells"),
        (b"%PDF-1.7", "not a CSV file"),
        (as_csv(line(1), line(2), line(3)), "more than 2 rows"),
    ]:
        with pytest.raises(TableError, match=cause):
            read(data)


def importbatch(tmp_path, lines, *options):
    """What it printed, and why it failed."""
    (file := tmp_path / "wages.csv").write_bytes(as_csv(*lines))
    printed, failure = io.StringIO(), ""
    try:
        call_command("importbatch", file, "--json", *options, stdout=printed)
    except CommandError as error:
        failure = str(error)
    return json.loads(printed.getvalue()), failure


def test_a_dry_run_prints_what_the_api_takes_with_the_details_that_a_route_needs(desk, tmp_path):
    desk.partner(route=[ROUTE | {"requires": ["sender.idNumber", "recipient.details.branch"]}])
    details = {"Sender ID number": "0042", "Branch": "007", "Sender name": "Acme", "metadata.costCentre": "N1"}
    lines = [line(1, **details, partner="Main"), line(2), line(3, currency="KES"), line(4, **details, partner="nobody")]
    report, failure = importbatch(tmp_path, lines, "--dry-run")
    assert (failure, models.Payout.objects.count(), models.Batch.objects.count()) == (
        "wages.csv: Bad rows: 3 of 4.",
        0,
        0,
    )
    assert [(each["row"], each["message"][:44]) for each in report["errors"]] == [
        (3, "sender.idNumber: Is needed for ZMW by mobile"),
        (4, "No partner has a route for KES by mobile_mon"),
        (5, "partner: No partner has this slug."),
    ]
    (order,) = report["payouts"]
    assert (order["sender"], order["metadata"]) == ({"idNumber": "0042", "name": "Acme"}, {"costCentre": "N1"})
    assert (order["amount"], order["recipient"]["details"], order["partner"]) == ("250.50", {"branch": "007"}, "main")
    assert desk.post("/payouts", order).status_code == 201
    assert importbatch(tmp_path, lines[:1], "--dry-run")[0]["known"] == ["wage-1"]


def test_the_command_holds_a_file_once_and_only_if_no_row_is_bad_unawares(desk, signed_in, tmp_path):
    desk.partner()
    approver, lines = signed_in("approver"), [line(1), line(2), line(3, amount="x")]
    assert "Nothing was stored" in importbatch(tmp_path, lines)[1]
    assert models.Batch.objects.count() == 0
    report, failure = importbatch(tmp_path, lines, "--skip-bad-rows", "--user=approver")
    assert (failure, desk.count("held")) == ("", 2)
    assert approver.submit(f"/payout-files/{report['batch']}/approve/") == "Nobody approves their own file."
    report, failure = importbatch(tmp_path, lines[:2])
    assert (failure, report["known"], "batch" in report) == ("", ["wage-1", "wage-2"], False)


def outcomes(data):
    return [each.cause or each.payout.recipient.account for each in read(data).entries]


def test_an_account_is_judged_even_where_no_partner_has_a_route_yet():
    lines = [line(1, account="0211 234567"), line(2, country="NG", method="bank", account="690000031"), line(3)]
    landline, short, good = outcomes(as_csv(*lines))
    assert ("landline" in landline, "has 10 digits" in short, good) == (True, True, "+260760000003")


@pytest.mark.parametrize(
    ("headings", "method", "cells", "wanted"),
    [
        ("Account number,Phone number", "bank", ",0722333444", "needs a bank account. “Phone number” is not used"),
        ("Mobile", "bank", "0722333444", "needs a bank account"),
        ("Account number,Phone number", "momo", "0110333444,", "needs a mobile number. “Account number” is not used"),
        ("Bank account", "momo", "0110333444", "needs a mobile number"),
        ("Account number,Phone number", "bank", "0110333444,0722333444", "0110333444"),
        ("Bank account,Phone number", "momo", "0110333444,0722333444", "+254722333444"),
        ("Account,Phone", "momo", "01103334445566,0722333444", "+254722333444"),
        ("Account,Phone", "momo", "+254722333444,0722333444", "+254722333444"),
        ("Account,Phone", "momo", "0733444555,0722333444", "differ"),
    ],
)
def test_a_rows_method_says_which_column_has_its_account(headings, method, cells, wanted):
    (found,) = outcomes(f"Ref,Amount,Currency,Name,Country,Method,{headings}\nr,5,KES,Akinyi,KE,{method},{cells}")
    assert found == wanted if wanted[-1].isdigit() else wanted in found


def test_a_blank_is_not_filled_from_a_column_that_means_something_else():
    for heading in ("Amount YTD", "Amount (YTD)"):
        data = as_csv(line(1, amount="", **{heading: "9000"}), line(2, **{heading: "9000"}))
        assert outcomes(data) == ["amount: Is empty.", "+260760000002"]
        assert f"not read: “{heading}”" in read(data).remarks[0]
    assert "differ" in outcomes(as_csv(line(amount="", **{"Amount due": "9000"})))[0]
    assert "differ" in outcomes(as_csv(line(1, reference="", **{"Client ref": "c-7"}), line(2)))[0]
    both = as_csv(line(provider="", Bank="zanaco")).replace(b"provider", b"Network")
    assert read(both).entries[0].payout.recipient.provider == ""


def sheets(change, *lines):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Wages")
        for number, cells in enumerate([lines[0], *(each.values() for each in lines)], 1):
            sheet.write_row(number, 1, list(cells))
        change(book, sheet)
    return content.getvalue()


@pytest.mark.parametrize("how", [{"options": {"hidden": True}}, {"height": 0}])
def test_a_hidden_row_is_not_paid_and_does_not_stop_the_row_that_replaced_it(how):
    data = sheets(lambda _, sheet: sheet.set_row(3, **how), line(1), line(2, amount="9"), line(2))
    assert outcomes(data) == ["+260760000001", reading.HIDDEN, "+260760000002"]


def test_an_old_xls_file_hides_rows_too():
    data = (CHECKOUT / "tests/files/second-row-hidden.xls").read_bytes()
    assert outcomes(data) == ["+260760000001", reading.HIDDEN]


def test_a_hidden_column_is_refused_if_it_would_be_read():
    def hiding(place):
        row = line(team="North", partner="")
        return sheets(lambda _, sheet: sheet.set_column(place, place, options={"hidden": True}), row)

    assert outcomes(hiding(9)) == outcomes(hiding(10)) == ["+260760000001"]
    with pytest.raises(TableError, match="The column “provider” is hidden"):
        read(hiding(8))


def test_no_other_sheet_or_table_is_dropped_without_a_word():
    def second(*rows, hide=False):
        def add(book, _):
            sheet = book.add_worksheet("Casuals")
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if hide:
                sheet.hide()

        return sheets(add, line())

    casuals = ["Name", "Phone", "Amount"], ["Chanda", "0760000002", 80]
    with pytest.raises(TableError, match="The sheet “Casuals” looks like a second table, but has no column headed"):
        read(second(*casuals))
    assert "hidden sheet “Casuals”" in read(second(*casuals, hide=True)).remarks[0]
    assert re.search("“Casuals” was not read.* 1 row", read(second(list(line(2).values()))).remarks[0])
    with pytest.raises(TableError, match="Row 3 begins a second table"):
        read(as_csv(line(1)) + as_csv({"amount": "5"} | line(2)))


def test_a_files_own_total_must_agree_with_its_rows():
    def total(amount, label="Total", column="reference", **more):
        return {column: label, "amount": amount, **more}

    one, two, shillings = line(1), line(2, amount="100"), line(3, amount="5000", currency="UGX")
    for data in [
        as_csv(one, two, total("350.50")),
        as_csv(one, two | {"account": ""}, total("350,5", "TOTAL:", "provider")),
        as_csv(one, total("250.50", "Subtotal"), two, total("100", "Sub-total"), total("350.50", "Grand total")),
        as_csv(one, shillings, total("250.50", currency="ZMW"), total("5000", "Total UGX"), total("5250.50", "")),
        b"Total amount:,ZMW 350.50\nTotal: 2\n" + as_csv(one, two),
        sheets(lambda _, sheet: sheet.set_row(3, 0), one, two, {"reference": "Total", "amount": 250.5}),
    ]:
        assert any("total agrees" in each for each in read(data).remarks), data
    for data in [
        as_csv(one, two, total("450.50")),
        as_csv(one, two, total("450.50", "")),
        as_csv(one, two, shillings, total("450.50", currency="UGX")),
        as_csv(one, two, total("450.50", "Summe")),
        b"Total: 450.50\n" + as_csv(one, two),
    ]:
        with pytest.raises(TableError, match=r"gives a total of 450\.50, but the rows add up to 350\.50 ZMW"):
            read(data)
    assert "the amount in row 2 cannot be read" in read(as_csv(line(amount="5k"), total("5000"))).remarks[1]
    (company,) = read(as_csv(one, {"reference": "fuel-1", "name": "Total Zambia", "amount": "5"})).entries[1:]
    assert "account: Is empty." in company.cause


def test_a_count_of_rows_or_a_spreadsheets_inexact_sum_is_no_wrong_total():
    counted = as_csv(line(1), line(2), {"reference": "Total", "amount": "501"}, {"name": "Total staff", "amount": "2"})
    wages, total = [line(n, amount=100.1) for n in range(1000)], 0.0
    for each in wages:
        total += each["amount"]
    assert f"{total:.15g}" != "100100"
    for data in counted, as_xlsx(*wages, {"reference": "Total", "amount": total}):
        assert any("total agrees" in each for each in read(data).remarks)
    with pytest.raises(TableError, match="gives a total"):
        read(as_xlsx(*wages, {"reference": "Total", "amount": total + 0.01}))


@pytest.mark.parametrize(
    "other",
    [
        [["Column", "Amount", "Account"], ["Meaning", "In kwacha", "A phone number, such as 0760000123"]],
        [list(line()), ["Your own", "In kwacha", "ZMW", "In full", "ZM", "mobile_money", "A phone number"]],
        [list(line())],
        [["Account", "0012345678", "Amount", 250.5], ["Signed"]],
    ],
)
def test_a_sheet_of_instructions_or_a_blank_form_is_no_second_table(other):
    contents = read(workbook(other, [list(line()), list(line().values())]))
    assert [each.status for each in contents.entries] == ["new"]
    assert contents.remarks[0].startswith("The sheet “Sheet1” was not read.")


def test_a_network_is_known_without_its_punctuation_where_the_routes_name_theirs(desk):
    desk.partner(route=[ROUTE | {"provider": "mpesa"}])
    entries = read_payout_file(as_csv(line(1, provider="M-Pesa"), line(2, provider="M-Paisa"))).entries
    assert entries[0].payout.recipient.provider == "mpesa"
    assert "takes the provider 'M-Paisa'" in entries[1].cause


def mapped(text, columns, **settings):
    mapping = TableMapping("Ours", {name: name for name in HEADER.split(",")[:-1]} | columns, **settings)
    entries = read(text, mapping=mapping).entries
    return [each.cause or (str(each.payout.amount), each.payout.recipient.account) for each in entries]


def test_a_mapping_gives_the_headings_the_decimal_mark_and_the_words_for_methods():
    text = "reference;Net;amount;currency;name;country;method;Tel\nr;1.500;9;ZMW;Amani;ZM;Wallet;0760000001"
    columns, words = {"amount": "Net", "account": "Tel"}, {"method": {"wallet": "mobile_money"}}
    assert mapped(text, columns, decimal_mark=",", meanings=words) == [("1500.00", "+260760000001")]
    assert "could be 1.5 or 1500" in mapped(text, columns, meanings=words)[0]
    assert "method:" in mapped(text, columns, decimal_mark=",")[0]
    with pytest.raises(TableError, match="decimal mark"):
        read(as_csv(line()), ".", mapping=TableMapping("Ours", {}, decimal_mark=","))


def test_a_mapping_does_not_make_a_wallet_of_a_bank_account():
    text = (
        "reference,amount,currency,Staff,country,method,Account no,Phone\nr,5,KES,Akinyi,KE,momo,0110333444,0722333444"
    )
    assert "differ" in mapped(text, {"name": "Staff", "account": "Account no"})[0]


def test_a_preview_of_the_first_rows_is_not_compared_with_the_total():
    data = b"Total: 751.50\n" + as_csv(line(1), line(2), line(3))
    assert [each.reference for each in read(data, first_rows=2).entries] == ["wage-1", "wage-2"]


def test_a_row_with_only_a_detail_of_its_recipient_is_refused_and_not_lost():
    assert "account: Is empty" in outcomes(as_csv(line(), {"recipient.details.branch": "007"}))[1]
