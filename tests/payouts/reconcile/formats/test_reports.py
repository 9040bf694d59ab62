from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from payouts.reconcile.formats.contents import IsReportError
from payouts.reconcile.formats.reading import read_statement
from payouts.reconcile.formats.reports.reading import read_report
from payouts.tables.errors import NeedsMappingError, UnreadableFileError
from tests.support.reports import pain002, reasons, transaction
from tests.support.tables import workbook

ZONE, AT = ZoneInfo("Europe/Berlin"), "2026-03-02T10:00:00"
REJECTED = "<GrpSts>RJCT</GrpSts>"


def read(data):
    with pytest.raises(IsReportError):
        read_statement(data, ZONE)
    return read_report(data, ZONE)


def meanings(data):
    return [" ".join(filter(None, each)) for each in read(data).statuses.select("verdict", "code").rows()]


@pytest.mark.parametrize("version", ["03", "14"])
def test_what_each_status_means(version):
    cases = {
        ("ACCC",): "paid",
        **{(status,): "accepted" for status in ("ACSC", "ACSP", "ACCP", "ACTC", "ACWC", "PDNG", "RCVD")},
        **{(status,): "unknown" for status in ("", "BLCK", "PART", "DONE")},
        ("RJCT", "AC04"): "failed invalid_account",
        ("RJCT", "NARR", "AM04"): "failed insufficient_funds",
        ("RJCT", "ZZ99"): "failed unrecognised",
        ("RJCT",): "failed unrecognised",
        ("CANC",): "failed declined",
        ("CANC", "DUPL"): "unknown duplicate",
        ("RJCT", "AC04", "AM05"): "unknown duplicate",
        ("RJCT", "AB05"): "unknown timeout",
    }
    in_words = transaction("A", "RJCT", "NARR", text="Possible duplicate payment")
    data = pain002(*(transaction("A", *case) for case in cases), in_words, at=AT, version=version)
    assert meanings(data) == [*cases.values(), "unknown duplicate"]


def test_a_transaction_takes_what_it_lacks_from_its_batch_or_file():
    bare, faulty = transaction("A", ""), transaction("B", "RJCT", "AC01")
    for levels, expected in [
        ({"group": "<GrpSts>PART</GrpSts>"}, ["unknown", "failed invalid_account"]),
        ({"group": "<GrpSts>ACSP</GrpSts>"}, ["accepted", "failed invalid_account"]),
        ({"group": REJECTED + reasons("FF01")}, ["failed invalid_request", "failed invalid_account"]),
        ({"group": REJECTED, "batch": "<PmtInfSts>PART</PmtInfSts>"}, ["unknown", "failed invalid_account"]),
        ({"group": REJECTED + reasons("DU01")}, ["unknown duplicate"] * 2),
        (
            {"group": REJECTED + reasons("DU01"), "batch": "<PmtInfSts>PART</PmtInfSts>"},
            ["unknown", "unknown duplicate"],
        ),
    ]:
        assert meanings(pain002(bare, faulty, at=AT, **levels)) == expected


def test_a_whole_rejection_is_a_question_unless_it_names_every_transfer():
    counted = "<OrgnlNbOfTxs>2</OrgnlNbOfTxs><OrgnlCtrlSum>501.000000</OrgnlCtrlSum>"

    def asked(*transactions, **levels):
        return [each[:4] for each in read(pain002(*transactions, at=AT, **levels)).rejections]

    one = transaction("A", "RJCT")
    assert asked(group=REJECTED) == [("M1", "RJCT", None, None)]
    assert asked(one, group=counted + REJECTED + reasons("FF01")) == [("M1", "RJCT FF01", 2, Decimal(501))]
    assert asked(group="<GrpSts>PART</GrpSts>", batch=f"{counted}<PmtInfSts>RJCT</PmtInfSts>")[0][0] == "B1"
    assert asked(one, transaction("B", "RJCT"), group=counted + REJECTED) == []
    assert asked(group=REJECTED + reasons("DU01")) == asked(group="<GrpSts>PART</GrpSts>") == []


def test_tables_are_told_from_statements():
    assert meanings(b"Ref;Status\nA;Rejected\nB;Accepted\nC;Completed\nD;Paid\nE;cancelled\nTotal: 5;\n") == [
        *("failed unrecognised", "accepted", "accepted", "paid", "failed declined")
    ]
    assert meanings(b"Reference,Status\n") == []
    dated = b"reference,amount,currency,date,status\nA,-10.50,EUR,2026-03-02,%s\n"
    (status,) = read(dated % b"ACSC").statuses.select("amount", "currency", "earliest", "latest").rows()
    assert status == (Decimal("10.5"), "EUR", *(datetime(2026, 3, day, 23, tzinfo=UTC) for day in (1, 2)))
    assert read_statement(dated % b"rejected", ZONE).format == "Plain statement"


def test_a_plain_statement_stays_one_whatever_codes_it_has():
    def table(*rows):
        lines = (f"R{number},10.50,EUR,2026-03-02,{row}\n" for number, row in enumerate(rows))
        return f"reference,amount,currency,date,status,reason_code\n{''.join(lines)}".encode()

    for rows in (["failed,AC04"] * 120 + ["paid,"], ["RJCT,", "Completed,"], ["failed,E51", "pending,"]):
        assert read_statement(table(*rows), ZONE).format == "Plain statement"
    assert meanings(table(*["accepted,"] * 120, "rejected,AC04"))[-1] == "failed invalid_account"
    with pytest.raises(NeedsMappingError):
        read_statement(b"Payment ref,Amount,Date,Status,Error code\nA,10.50,2026-03-02,Success,00\n", ZONE)


def test_the_plainest_table_needs_no_mapping():
    cases = {
        ("rejected", "ac04"): "failed invalid_account",
        ("Failure", "CNOR: Unknown bank"): "failed invalid_account",
        ("failed", "Closed"): "failed unrecognised",
        ("failed", "Timed out at the recipient's bank"): "unknown timeout",
        ("Success", ""): "accepted",
        ("paid", ""): "paid",
        ("done", ""): "unknown",
    }
    rows = [("reference", "status", "reason"), *(("A", *case) for case in cases)]
    for data in ("\n".join(map(",".join, rows)).encode(), workbook(rows)):
        assert meanings(data) == list(cases.values())
    assert "“Success” is read as accepted" in read(data).remarks[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pain002(transaction("A", "RJCT"), at=AT)[:-40], "ends before its XML does"),
        (pain002(transaction("A", "RJCT"), at="soon"), "CreDtTm"),
        (pain002(group=REJECTED, at=AT, answers="camt.055.001.01"), "no file of payouts"),
        (b"reference,status,amount\nA,RJCT,lots\n", "is not an amount"),
    ],
    ids=["cut short", "time", "cancellation", "amount"],
)
def test_a_damaged_report_is_refused(data, cause):
    with pytest.raises(UnreadableFileError, match=cause):
        read(data)
