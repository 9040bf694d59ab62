from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from payouts.reconcile.formats import camt, camt_xml
from payouts.tables.errors import UnreadableFileError
from tests.support.banks import (
    HEX,
    OUR_IBAN,
    SHORT,
    THEIR_IBAN,
    UUID,
    ZONE,
    balance,
    camt_file,
    code,
    covers,
    entry,
    lines,
    money,
    payment,
    read,
    refusal,
    signed,
    ties,
    xml,
)

REVERSAL = xml("RvslInd", "true")
REASON = xml("RtrInf/Rsn/Cd", "AC04")
QUIET_DAY = [balance("OPBD", "5", "03-02"), balance("CLBD", "5", "03-02")]


def batch(count):
    return xml("Btch", xml("PmtInfId", "RUN-7") + xml("NbOfTxs", str(count)))


def charge(amount, included=None, direction="DBIT"):
    said = xml("ChrgInclInd", included) if included else ""
    return xml("Chrgs/Rcrd", money("Amt", amount) + xml("CdtDbtInd", direction) + said)


def instructed(amount):
    return money("AmtDtls/InstdAmt/Amt", amount)


def period(since, until):
    return xml("FrToDt", xml("FrDtTm", f"2026-{since}") + xml("ToDtTm", f"2026-{until}"))


@pytest.mark.parametrize("message", ["052", "053", "054"])
@pytest.mark.parametrize(
    ("version", "amount", "status", "name"),
    [
        ("02", money("AmtDtls/TxAmt/Amt", "1500") + money("Chrgs/Amt", "26"), "BOOK", "Cdtr/Nm"),
        ("04", signed("-1500") + charge("26"), "BOOK", "Cdtr/Nm"),
        ("08", signed("-1500") + charge("26"), xml("Cd", "BOOK"), "Cdtr/Pty/Nm"),
        ("13", signed("-1500") + money("Chrgs/TtlChrgsAndTaxAmt", "26"), xml("Cd", "BOOK"), "Cdtr/Pty/Nm"),
    ],
)
def test_every_message_and_version_gives_the_same_line(message, version, amount, status, name):
    references = xml("Refs", xml("AcctSvcrRef", "B-9") + xml("InstrId", SHORT) + xml("EndToEndId", HEX))
    parties = xml("RltdPties", xml(name, "Zoë") + xml("CdtrAcct/Id/IBAN", THEIR_IBAN))
    detail = xml("TxDtls", references + amount + parties + xml("RmtInf/Ustrd", "March"))
    file = camt_file(entry("-1526", detail, status=status), message=message, version=version)

    assert read(file).format == f"camt.{message}"
    assert read(file).totals == {"EUR": (1526, 0)}
    assert lines(file, "day", "kind", "amount", "fee") == [(date(2026, 3, 2), "payment", "-1500", "26")]
    assert lines(file, "reference", "other_reference", "partner_reference", "account", "text") == [
        (HEX, SHORT, "B-9", THEIR_IBAN, "Zoë March")
    ]


def test_every_place_for_our_reference_is_kept():
    ids = {"PmtInfId": "RUN-7", "InstrId": SHORT, "EndToEndId": "NOTPROVIDED", "UETR": UUID, "TxId": "T-1"}
    file = camt_file(entry("-5", payment("5", xml("Refs", "".join(xml(*each) for each in ids.items())))))
    assert lines(file, "reference", "other_reference", "text") == [(None, SHORT, f"{UUID} RUN-7 T-1")]


def test_the_id_of_a_batch_is_not_given_to_each_payment_in_it():
    shared = xml("Refs/PmtInfId", HEX)
    file = camt_file(entry("-3", payment("1", shared), payment("2", shared)))
    assert lines(file, "reference", "other_reference", "text") == [(None, None, None)] * 2


def test_a_reference_split_over_remittance_lines_is_whole():
    text = xml("RmtInf", xml("Ustrd", f"Payout {UUID[:20]}") + xml("Ustrd", UUID[20:]) + xml("Ustrd", "March"))
    assert lines(camt_file(entry("-5", payment("5", text))), "text") == [f"Payout {UUID} March"]


def test_an_entry_is_split_into_its_payments():
    file = camt_file(entry("-429.56", batch(2), payment("329.56", reference="A"), payment("100.00", reference="B")))
    assert read(file).entries == 1
    assert lines(file, "row", "reference", "amount", "entry_amount", "entry_reference") == [
        (1, "A", "-329.56", "-429.56", "ENTRY-1"),
        (1, "B", "-100", "-429.56", "ENTRY-1"),
    ]


def test_two_entries_that_look_the_same_are_both_kept():
    assert lines(camt_file(entry("-4.5"), entry("-4.5")), "row", "partner_reference") == [
        (1, "ENTRY-1"),
        (2, "ENTRY-1"),
    ]


def test_a_batch_can_be_told_in_the_notification_that_itemises_it():
    statement = camt_file(entry("-30", batch(2)))
    notification = camt_file(entry("-30", batch(2), payment("10"), payment("20")), message="054")
    assert lines(statement, "kind", "amount", "entry_reference") == [("batch", "-30", "ENTRY-1")]
    assert set(lines(notification, "kind", "entry_amount", "entry_reference")) == {("payment", "-30", "ENTRY-1")}
    assert read(statement).layout != read(notification).layout


@pytest.mark.parametrize(
    "written",
    [
        entry("-30", batch(3), payment(None, xml("Purp/Cd", "SALA"))),
        entry("-30", batch(3), payment("30", reference=HEX)),
        entry("-30", xml("Btch/PmtInfId", "RUN-7")),
        entry("-30", more=xml("AddtlInfInd/MsgNmId", "camt.054.001.02")),
        entry("-30", more=xml("BkTxCd/Prtry/Cd", "NTRF+191+9310")),
        entry("-30", payment(None, reference=HEX), payment(None, reference=SHORT)),
    ],
)
def test_a_batch_without_amounts_is_one_line_that_names_no_payment(written):
    assert lines(camt_file(written), "kind", "amount", "reference", "text") == [("batch", "-30", None, None)]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (entry("-1526", payment("1526", instructed("1500"), charge("26"))), [("-1500", "26")]),
        (entry("-1526", payment("1526", charge("26", "true"))), [("-1500", "26")]),
        (entry("-1526", payment("1500", charge("20"), charge("6"))), [("-1500", "26")]),
        (entry("-1526", payment("1500", charge("26", direction="CRDT"))), [("-1500", "26")]),
        (entry("-1526", payment("1500"), more=charge("26")), [("-1500", "26")]),
        (entry("-1526", more=charge("26")), [("-1500", "26")]),
        (entry("5455", payment("5455", instructed("5500"), charge("45"))), [("5500", "45")]),
        # Booked apart, borne by the recipient, or in another currency.
        (entry("-1500", payment("1500", charge("26"))), [("-1500", "0")]),
        (entry("-1500", payment(None, charge("26", "false"))), [("-1500", "0")]),
        (entry("-1500", payment("1500", instructed("1500"), charge("26", "true"))), [("-1500", "0")]),
        (entry("-1500", payment(None, charge("26 USD", "true"))), [("-1500", "0")]),
        (entry("-26", more=code("PMNT/ICDT/CHRG") + charge("26", "true")), [("-26", "0")]),
        # Among several payments.
        (entry("-1626", payment("1500", charge("26")), payment("100")), [("-1500", "26"), ("-100", "0")]),
        (
            entry("-1626", payment("1500", charge("26", "true")), payment("100"), more=charge("26", "true")),
            [("-1500", "26"), ("-100", "0")],
        ),
        (entry("-33", payment("10"), payment("20"), more=charge("3")), [("-10", "0"), ("-20", "0"), ("-3", "0")]),
    ],
)
def test_only_a_charge_inside_the_entry_is_a_fee(written, expected):
    assert lines(camt_file(written), "amount", "fee") == expected
    assert not read(camt_file(written)).remarks


def test_a_charge_listed_as_a_payment_is_a_fee_line():
    file = camt_file(entry("-1526", payment("1500"), payment("26", code("PMNT/ICDT/CHRG"))))
    assert lines(file, "kind", "amount") == [("payment", "-1500"), ("fee", "-26")]


@pytest.mark.parametrize(
    ("details", "expected", "is_remarked"),
    [
        ([payment(None, signed("29"))], [("payment", "-30")], False),
        ([payment(None, signed("10")), payment(None, signed("20"))], [("payment", "-10"), ("payment", "-20")], False),
        ([payment(None, signed("-40")), payment(None, signed("10"))], [("payment", "-40"), ("credit", "10")], False),
        ([batch(3), payment("10")], [("payment", "-10"), ("batch", "-20")], False),
        ([payment("10"), payment("15")], [("payment", "-10"), ("payment", "-15"), ("payment", "-5")], True),
        ([payment("20"), payment("25")], [("batch", "-30")], True),
        ([payment("10 CHF"), payment("20 CHF")], [("batch", "-30")], True),
    ],
)
def test_details_that_disagree_with_their_entry(details, expected, is_remarked):
    file = camt_file(entry("-30", *details))
    assert lines(file, "kind", "amount") == expected
    assert ["do not add up" in each for each in read(file).remarks] == [True] * is_remarked


_figures = st.sampled_from(["0", "1", "2", "3", "5", "2 USD"])
_charges = st.just("") | st.builds(
    charge, _figures, st.sampled_from([None, "true", "false"]), st.sampled_from(["DBIT", "CRDT"])
)
_payments = st.builds(payment, st.none() | _figures, _charges, st.sampled_from(["", signed("-2"), signed("3"), REASON]))


@settings(max_examples=150)
@given(st.integers(-9, 9), st.lists(_payments, max_size=4), st.integers(0, 4), _charges)
def test_lines_always_add_up_to_what_the_account_moved(moved, payments, count, charges):
    frame = read(camt_file(entry(str(moved), *[batch(count)] * bool(count), *payments, more=charges))).lines
    assert (frame["amount"] - frame["fee"]).sum() == moved


def test_the_amount_sent_in_another_currency_is_kept():
    file = camt_file(entry("-500", payment("500", instructed("79255 JPY"))))
    assert lines(file, "amount", "currency", "sent_amount", "sent_currency") == [("-500", "EUR", "79255", "JPY")]


@pytest.mark.parametrize(
    ("amount", "on_entry", "on_payment", "kind"),
    [
        ("5", code("PMNT/ICDT/RRTN") + xml("RvslInd", "false"), "", "return"),
        ("5", code("PMNT/RCDT/RRTN"), "", "return"),
        ("5", "", code("PMNT/ICDT/ARET"), "return"),
        ("5", REVERSAL + xml("BkTxCd/Prtry/Cd", "ACH Credit Reject"), "", "return"),
        ("5", "", REASON, "return"),
        ("5", xml("BkTxCd/Prtry/Cd", "NTRF+159"), "", "return"),
        ("5", xml("BkTxCd/Prtry", xml("Cd", "266") + xml("Issr", "BAI")), "", "return"),
        ("5", code("PMNT/RCDT/ESCT"), xml("RmtInf/Ustrd", "Return of a fee"), "credit"),
        ("-5", code("PMNT/ICDT/ESCT"), xml("RmtInf/Ustrd", "School fee"), "payment"),
        ("-5", code("PMNT/IDDT/UPDD") + REVERSAL, REASON, "other"),
        ("-5", code("PMNT/IDDT/PRDD"), "", "other"),
        ("-5", code("PMNT/RCDT/RRTN"), "", "other"),
        ("-5", REVERSAL, "", "other"),
        ("5", code("ACMT/MCOP/INTR"), "", "other"),
        ("-5", code("PMNT/RCDT/CHRG"), code("PMNT/RCDT/DMCT"), "fee"),
        ("5", code("ACMT/MCOP/CHRG") + REVERSAL, "", "fee"),
        ("-5", code("CAMT/ACCB/SWEP"), "", "sweep"),
        ("5", code("CAMT/ACCB/TOPG"), "", "top_up"),
    ],
)
def test_codes_give_the_kind_and_never_the_direction(amount, on_entry, on_payment, kind):
    assert lines(camt_file(entry(amount, payment("5", on_payment), more=on_entry)), "kind", "amount") == [
        (kind, amount)
    ]


@pytest.mark.parametrize(("ours", "theirs"), [("Dbtr", "Cdtr"), ("Cdtr", "Dbtr")])
def test_a_return_names_the_recipient_and_the_payment(ours, theirs):
    parties = xml("RltdPties", xml(f"{ours}Acct/Id/IBAN", OUR_IBAN) + xml(f"{theirs}Acct/Id/IBAN", THEIR_IBAN))
    file = camt_file(entry("5", payment("5", xml("Refs/TxId", "PAID-1"), parties, REASON)))
    assert lines(file, "account", "linked_reference", "text") == [(THEIR_IBAN, "PAID-1", "AC04 PAID-1")]


def test_only_booked_entries_moved_money():
    summary = xml("TxsSummry/TtlNtries/NbOfNtries", "3")
    entries = [entry("-1", status="PDNG"), entry("-2", status="INFO"), entry("-4")]
    file = camt_file(balance("OPBD", "5", "03-02"), balance("CLBD", "1", "03-02"), summary, *entries)
    assert lines(file, "row", "kind") == [(1, "pending"), (3, "payment")]
    assert (read(file).entries, read(file).totals, ties(read(file))) == (1, {"EUR": (4, 0)}, [True])


@pytest.mark.parametrize(
    ("booked", "day", "at"),
    [
        ("2026-03-02+01:00", 2, None),
        ("2026-03-02T00:00:00+09:00", 2, None),
        ("2026-03-02T23:30:00Z", 3, datetime(2026, 3, 2, 23, 30, tzinfo=UTC)),
        ("2026-03-02T23:30:00.000", 2, datetime(2026, 3, 2, 22, 30, tzinfo=UTC)),
    ],
)
def test_days_are_in_the_partners_zone(booked, day, at):
    assert lines(camt_file(entry("-1", booked=booked)), "day", "at") == [(date(2026, 3, day), at)]


@pytest.mark.parametrize("opening", ["OPBD", "PRCD"])
def test_available_balances_are_left_out(opening):
    available = [balance(each, "999", "03-02") for each in ("OPAV", "CLAV", "FWAV")]
    file = camt_file(balance(opening, "-5.5", "03-01"), balance("CLBD", "2", "03-02"), *available, entry("7.5"))
    (section,) = read(file).sections
    assert (section.account, section.opening, section.closing) == (OUR_IBAN, Decimal("-5.5"), 2)


def test_each_statement_and_currency_is_a_section():
    second = "</Stmt><Stmt>" + xml("Acct/Id/Othr/Id", "0099")
    file = camt_file(entry("-1"), entry("-2 USD"), entry("-3"), second, entry("-4"))
    assert [each[:2] for each in read(file).sections] == [(OUR_IBAN, "EUR"), (OUR_IBAN, "USD"), ("0099", "EUR")]
    assert lines(file, "section") == [0, 1, 0, 2]


@pytest.mark.parametrize(
    ("opened", "closed", "stated", "expected"),
    [
        ("03-02", "03-02", "", "03-02 00:00 to 03-03 00:00"),
        ("02-27", "03-02", "", "02-28 00:00 to 03-03 00:00"),
        ("03-01", "03-31", "", "03-01 00:00 to 04-01 00:00"),
        ("03-01T20:00:00", "03-02T19:59:59", "", "03-01 20:00 to 03-02 20:00"),
        ("03-05", "03-02", "", None),
        ("03-02", "03-02", period("03-02T02:00:00", "03-02T21:00:00"), "03-02 02:00 to 03-02 21:00"),
        ("03-02", "03-02", period("03-02T00:00:00Z", "03-02T23:59:59.999Z"), "03-02 01:00 to 03-03 01:00"),
        ("03-02", "03-02", period("03-02T00:00:00", "03-02T24:00:00"), "03-02 00:00 to 03-03 00:00"),
        ("03-02", "03-02", period("03-02T00:00:00", "03-02T00:00:00"), "03-02 00:00 to 03-03 00:00"),
        ("03-01", "03-02", period("03-01T00:00:00", "03-02T00:00:00"), "03-01 00:00 to 03-03 00:00"),
        ("03-02", "03-03", period("03-02T00:00:00", "03-03T00:00:00"), "03-02 00:00 to 03-03 00:00"),
        ("03-02", "03-02", period("01-01T00:00:00", "01-31T23:59:59"), "03-02 00:00 to 03-03 00:00"),
        ("04-08", "04-30", "", "04-09 00:00 to 04-09 06:00"),  # when it was made
    ],
)
def test_what_a_statement_covers(opened, closed, stated, expected):
    assert covers(camt_file(stated, balance("OPBD", "5", opened), balance("CLBD", "4", closed), entry("-1"))) == [
        expected
    ]


def test_a_day_with_no_movements_is_covered():
    assert (read(camt_file(*QUIET_DAY)).entries, covers(camt_file(*QUIET_DAY))) == (0, ["03-02 00:00 to 03-03 00:00"])


def test_a_statement_with_no_balances_covers_the_period_that_it_states():
    parts = period("03-02T00:00:00", "03-02T23:59:59"), entry("-1")
    assert covers(camt_file(*parts)) == ["03-02 00:00 to 03-03 00:00"]
    assert covers(camt_file(*parts, header=xml("MsgPgntn/PgNb", "2"))) == [None]
    assert covers(camt_file(*parts, message="052")) == covers(camt_file(entry("-1"))) == [None]


def test_what_covers_nothing():
    whole_day = period("03-02T00:00:00", "03-02T23:59:59")
    assert covers(camt_file(whole_day, entry("-1"), message="054")) == [None]
    assert covers(camt_file(*QUIET_DAY, message="052")) == [None]
    assert covers(camt_file(whole_day, *QUIET_DAY, message="052")) == ["03-02 00:00 to 03-03 00:00"]
    assert covers(camt_file(*QUIET_DAY, entry("-1"))) == [None]
    assert "do not tie" in read(camt_file(*QUIET_DAY, entry("-1"))).remarks[0]
    for page in (xml("PgNb", "1") + xml("LastPgInd", "false"), xml("PgNb", "2") + xml("LastPgInd", "true")):
        assert covers(camt_file(*QUIET_DAY, header=xml("MsgPgntn", page))) == [None]


def test_namespaces_envelopes_and_several_documents():
    plain = camt_file(entry("-1", payment("1", reference=HEX)))
    body = plain.partition("\n")[2]
    prefixed = body.replace("</", "\0").replace("<", "<c:").replace("\0", "</c:").replace("xmlns=", "xmlns:c=")
    for file in (prefixed, xml("Envelope", xml("AppHdr/Fr", "BANK") + body), f"\n<!-- <Ntry> -->{plain}"):
        assert read(file).lines.equals(read(plain).lines)
    assert lines(plain + plain, "row", "section") == [(1, 0), (2, 1)]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (">7.50<", ">7,50<", "Entry 2: “7,50” is not an amount"),
        (">7.50<", ">7.50001<", "Entry 2: “7.50001” is not an amount"),
        (">7.50<", ">1e3<", "Entry 2: “1e3” is not an amount"),
        (">7.50<", "><", "Entry 2: it has no amount"),
        (' Ccy="EUR">7.50', ">7.50", "Entry 2: its amount has no currency"),
        ("DBIT", "D", "Entry 2: its direction (CdtDbtInd) is “D”"),
        ("2026-03-04", "04/03/2026", "Entry 2: its booking date (BookgDt) is “04/03/2026”"),
        (">88<", ">x<", "A balance of statement 1: “x” is not an amount"),
        ("PDNG</Sts>", "PDNG", "Line 6: the XML is damaged"),
        *(("PDNG", text, "Line 6: the XML has a bare “&”") for text in ("A & B", "A&B", "A & B;")),
        ("PDNG", "&secret;", "Line 6: the XML is damaged"),
        ("Stmt><Acct>", "Stmt/><Acct>", "where no camt file has it"),
    ],
)
def test_damage_is_refused_with_its_place(right, wrong, message):
    file = camt_file(balance("CLBD", "88", "03-02"), entry("1"), entry("-7.50", status="PDNG", booked="2026-03-04"))
    assert message in refusal(file.replace(right, wrong))


def test_a_file_with_nothing_to_read_is_refused_by_name():
    assert "This camt.054 has no booked or pending entry" in refusal(
        camt_file(entry("1", status="INFO"), message="054")
    )
    order = b"<Document><CstmrCdtTrfInitn/></Document>"
    assert not camt.recognises(order)
    with pytest.raises(UnreadableFileError, match="not a camt"):
        camt.read(order, ZONE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_dtd_is_refused(encoding, tmp_path):
    (tmp_path / "note").write_text("private")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for definitions in (f'<!ENTITY e0 "ha">{laughs}', f'<!ENTITY e9 SYSTEM "{(tmp_path / "note").as_uri()}">'):
        file = camt_file(entry("1", more=xml("AddtlNtryInf", "&e9;")))
        file = file.replace("<Document", f"<!DOCTYPE Document [{definitions}]><Document")
        assert refusal(file.encode(encoding)) == "The XML has a DTD or defines entities, which no statement does."


def test_limits_of_nesting_and_size(monkeypatch):
    monkeypatch.setattr(camt_xml, "MAX_ELEMENTS", 100)
    assert "nested more than 50 deep" in refusal(camt_file("<a>" * 100_000))
    assert "more than 100 elements" in refusal(camt_file(entry("1", more="<a/>" * 100)))
    assert "more than 100 elements" in refusal(camt_file(*QUIET_DAY * 20))
    assert "a name of more than" in refusal(camt_file(xml("a" * 101, "")))
    assert "a value of more than" in refusal(camt_file(xml("AddtlStmtInf", "x" * 2**21)))
    assert len(read(camt_file(entry("-200", *[payment("1")] * 200), *[entry("1")] * 200)).lines) == 400


@pytest.mark.parametrize(
    ("more", "sent"),
    [
        (charge("26"), ("1500", "EUR")),
        *((more, (None, None)) for more in (charge("26", "false"), charge("26", direction="CRDT"), charge("26 USD"))),
        (charge("26") + instructed("1526"), (None, None)),
    ],
)
def test_a_charge_that_may_be_inside_the_amount_gives_both_figures(more, sent):
    file = camt_file(entry("-1526", payment(None, signed("-1526"), more)))
    assert lines(file, "amount", "fee", "sent_amount", "sent_currency") == [("-1526", "0", *sent)]
