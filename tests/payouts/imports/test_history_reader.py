import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from payouts.base.progress import StageReporter
from payouts.imports import reader as readers
from payouts.imports.frames import HISTORY_ROWS
from payouts.intake.schemas import PayoutIn
from payouts.tables import grids
from payouts.tables.errors import NeedsMappingError
from tests.support.imports import HISTORY, history, reader_of, rows_of
from tests.support.tables import workbook

pytestmark = pytest.mark.usefixtures("partners")
TEN = datetime(2026, 3, 2, 10, tzinfo=UTC)


def read(content, *columns, **options):
    rows = rows_of(reader_of("history", content, **options))
    return rows[columns[0]].to_list() if len(columns) == 1 else rows.select(columns).rows()


def causes(content, **options):
    return dict(reader_of("history", content, **options).bad_rows)


def test_a_database_export_is_read_as_it_is():
    content = (
        "\ufeffid,payout_ref,amount,ccy,gateway,state,created_at,sent_at,completed_at,gateway_ref,error_code,"
        "error_message,recipient_name,msisdn,country,method,network,sender.name,metadata.Order,metadata\n"
        "1,P-1,250.5000,zmw,MTN Zambia,SUCCESS,2026-03-01 09:00:00+00,2026-03-02 12:00:00.123456+02,"
        '2026-03-02T10:00:05Z,R1,NULL,\\N,"Mary\nBanda",+260971234567,ZMB,momo,mtn,Jo,"7 ""a""","{""n"": 1}"\n'
        "2,P-2,9000,SLL,other,Declined,2026-03-02 11:00:00+00,NULL,0000-00-00 00:00:00,,E17,Payee not found,"
        ",0971234567,NA,bank,,NULL,,plain\n"
    )
    rows = rows_of(reader_of("history", content))
    assert rows.schema == HISTORY_ROWS
    paid, failed = rows.to_dicts()
    assert json.loads(paid.pop("metadata")) == {"Order": '7 "a"', "n": 1}
    assert list(paid.values()) == [
        *(2, "P-1", Decimal("250.5"), "ZMW", "main", "P-1", "paid", TEN.replace(microsecond=123456)),
        *(TEN.replace(second=5), True, "R1", None, None, "Mary Banda", "ZM", "mobile_money", "+260971234567", "mtn"),
        '{"name":"Jo"}',
    ]
    assert list(failed.values()) == [
        *(3, "P-2", 9000, "SLL", "other", "P-2", "failed", TEN.replace(hour=11), None, False, None),
        *("invalid_account", "E17: Payee not found", None, "NA", "bank", "0971234567", None, None, '{"note":"plain"}'),
    ]


def test_a_withdrawn_currency_cannot_be_ordered():
    with pytest.raises(ValueError, match=r"currency\n.*Not an ISO 4217"):
        PayoutIn(reference="P-1", amount="5", currency="SLL", recipient={})


def test_times_are_read_however_a_database_writes_them():
    seconds = int(TEN.timestamp())
    times = [seconds, f"{seconds}.0", seconds * 10**3, seconds * 10**6, seconds * 10**9, "2026-03-02T05:30:00-04:30"]
    times += ["2026-03-02 10:00:00 UTC", "2026-03-02 13:00:00.000 +0300", "2026-03-02 12:00:00"]
    content = history(*(f"P-{number},5,ZMW,main,paid,{time}" for number, time in enumerate(times)))
    assert read(content, "sent_at", zone="Africa/Lusaka") == [TEN] * len(times)


def test_a_zero_time_is_no_time():
    zeros = ["0001-01-01T00:00:00Z", "1970-01-01 00:00:00", "NaT", "0"]
    content = history(*(f"P-{zero},5,ZMW,main,pending,2026-03-02,{zero}" for zero in zeros), more=",finished_at")
    assert read(content, "finished_at") == [None] * len(zeros)


def test_a_statement_with_statuses_does_not_pass_as_history():
    content = "reference,amount,currency,status,date{}\nP-1,5,ZMW,paid,2026-03-02"
    with pytest.raises(NeedsMappingError, match="looks like a partner's statement"):
        reader_of("history", content.format(""), "main")
    assert read(content.format(",transfer"), "status", partner="main") == ["paid"]


def test_a_day_with_no_time_is_its_start_and_nothing_finishes_before_it_is_sent():
    rows = ("P-1,5,ZMW,main,paid,2026-03-02,", "P-2,5,ZMW,main,paid,2026-03-02 12:00,2026-03-02")
    found = read(history(*rows, more=",finished_at"), "sent_at", "finished_at", zone="Africa/Lusaka")
    assert found == [(datetime(2026, 3, 1, 22, tzinfo=UTC), None), (TEN, TEN)]


def test_a_spreadsheet_is_read_without_its_title_and_total():
    rows = [["March payouts"], HISTORY.split(","), [1001, 5.5, "ZMW", "main", "paid", TEN.replace(tzinfo=None)]]
    assert read(workbook([*rows, ["Total", 5.5]]), "row", "reference", "amount", "sent_at") == [(3, "1001", 5.5, TEN)]


def test_usual_words_are_known_and_any_other_is_asked_about():
    words = {"COMPLETED": "paid", "reversed": "returned", "IN_PROGRESS": "pending", "Timed out": "unknown"}
    words |= {"PAYOUT_COMPLETED": "paid", "transfer.failed": "failed", "bounced_back": "returned"}
    content = history(*(f"P-{word},5,ZMW,main,{word},2026-03-02" for word in words))
    assert read(content, "status") == list(words.values())
    assert read(content, "error") == [None, None, None, "timeout", None, None, None]

    content = history("P-1,5,ZMW,main,sent,2026-03-02", "P-2,5,ZMW,main,draft,", "P-3,5,ZMW,Zamtel,paid,2026-03-02")
    reader = reader_of("history", content)
    assert reader.bad_rows.for_a_mapping
    assert "“sent” is not a status that we know" in dict(reader.bad_rows)[2]
    assert "“Zamtel” is not one of our partners" in dict(reader.bad_rows)[4]
    meanings = {"status": {"sent": "pending", "draft": "left_out"}, "partner": {"zamtel": "other"}}
    assert read(content, "status", "partner", meanings=meanings) == [("pending", "main"), ("paid", "other")]


def test_error_words_become_our_codes():
    codes = {
        "rate_limit": "rate_limit",
        "NOT_ENOUGH_FUNDS": "insufficient_funds",
        "InvalidMSISDN": "invalid_account",
        "Recipient wallet limit exceeded": "recipient_limit",
        "503": "partner_outage",
        "0": None,
        "E99": "unrecognised",
        "E42": "declined",
    }
    content = history(*(f"P-{word},5,ZMW,main,failed,2026-03-02,{word}" for word in codes), more=",error")
    reader = reader_of("history", content, meanings={"error": {"e42": "declined"}})
    assert rows_of(reader)["error"].to_list() == list(codes.values())
    assert "such as “E99” in row 8" in reader.remarks[-1]


def test_a_partner_and_a_currency_can_be_given_once_and_amounts_in_minor_units():
    content = "reference,amount,status,sent_at\nP-1,1050,paid,03/04/2026"
    with pytest.raises(NeedsMappingError, match="--partner"):
        reader_of("history", content)
    with pytest.raises(NeedsMappingError, match="4 March 2026 or 3 April 2026"):
        reader_of("history", content, "other", currency="ZMK")
    options = {"partner": "other", "currency": "ZMK", "in_minor_units": True, "date_order": "mdy"}
    assert read(content, "partner", "currency", "amount", "sent_at", **options) == [
        ("other", "ZMK", Decimal("10.50"), datetime(2026, 3, 4, tzinfo=UTC))
    ]


def test_every_bad_row_is_named_with_its_cause():
    rows = {
        "P-1,5,ZMW,main,paid,2026-03-02 10:00,T-1,": "",
        ",5,ZMW,main,paid,2026-03-02,,": "“reference”: an empty cell gives no reference",
        "P-3,five,ZMW,main,paid,2026-03-02,,": "“five” is not an amount",
        "P-4,-5,ZMW,main,paid,2026-03-02,,": "“-5” is not above zero",
        "P-5,5.5,UGX,main,paid,2026-03-02,,": "5.5 has more decimals than UGX has",
        "P-6,5,ZZZ,main,paid,2026-03-02,,": "“ZZZ” is not an ISO 4217 currency",
        "P-7,5,ZMW,,paid,2026-03-02,,": "names no partner",
        "P-8,5,ZMW,main,,2026-03-02,,": "gives no status",
        "P-9,5,ZMW,main,paid,2026-02-30,,": "“2026-02-30” is not a date",
        "P-10,5,ZMW,main,paid,2096-03-02,,": "in the future",
        "P-11,5,ZMW,main,paid,2026-03-02,,2026-03-01": "finished before it was sent",
        "P-1,6,ZMW,main,paid,2026-03-03,T-2,": "row 2 has the same reference, with another amount",
        "P-13,5,ZMW,main,paid,2026-03-02,T-1,": "row 2 has the same transfer, for another payout",
        "1.23457E+17,5,ZMW,main,paid,2026-03-02,,": "rounded by a spreadsheet",
        "P-15,1,250,ZMW,main,paid,2026-03-02,,x": "more cells than the header",
        f"{'P' * 201},5,ZMW,main,paid,2026-03-02,,": "too long",
    }
    found = causes(history(*rows, more=",transfer,finished_at"))
    assert list(found) == list(range(3, len(rows) + 2))
    for (row, message), cause in zip(found.items(), list(rows.values())[1:], strict=True):
        assert message.startswith(f"Row {row}")
        assert cause in message


def test_a_row_with_only_an_amount_is_bad_unless_it_is_the_total():
    rows = ("P-1,5,ZMW,main,paid,2026-03-02", "P-2,6,ZMW,main,paid,2026-03-02")
    assert causes(history(*rows, ",11,,,,")) == {}
    assert causes(history(*rows, ",12,,,,")) == {4: "Row 4 has only an amount."}


def test_chunks_hold_whole_payouts_in_order_of_time_wherever_their_rows_are(monkeypatch):
    monkeypatch.setattr(readers, "ROWS_IN_A_CHUNK", 40)
    monkeypatch.setattr(grids, "CHUNK_CHARACTERS", 3000)
    rows = [
        f"P-{number},5,ZMW,main,{status},2026-03-{number % 20 + later:02} 10:00,T-{number}-{status}"
        for number in range(100)
        for later, status in ((1, "failed"), (5, "paid"))
    ]
    random.Random(1).shuffle(rows)
    reader = reader_of("history", history(*rows, rows[0], more=",transfer"))
    chunks = list(reader.chunks(StageReporter()))
    assert reader.totals() == [("failed", 100, "500.00", "ZMW"), ("paid", 100, "500.00", "ZMW")]
    assert (min(reader.days).day, max(reader.days).day) == (1, 24)
    assert len(chunks) > 4
    assert sum(chunk["reference"].n_unique() for chunk in chunks) == 100
    assert [status for chunk in chunks for status in chunk["status"]] == ["failed", "paid"] * 100
    firsts = [time for chunk in chunks for time in chunk["sent_at"][::2]]
    assert firsts == sorted(firsts)


def test_a_column_that_is_no_reference_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(readers, "MAX_ROWS_OF_A_REFERENCE", 2)
    assert reader_of("history", history(*["March,5,ZMW,main,paid,2026-03-02"] * 2)).row_count == 1
    with pytest.raises(NeedsMappingError, match="same reference as row 2"):
        reader_of("history", history(*["March,5,ZMW,main,paid,2026-03-02"] * 3))
