from datetime import date

import polars as pl
import pytest

from payouts.imports.frames import LEDGER_ROWS
from payouts.imports.ledger_reader import reference_pattern
from payouts.reconcile.ledger.requests import take_entries
from payouts.tables.errors import NeedsMappingError, TableError
from tests.support.imports import history, ledger, reader_of, rows_of
from tests.support.ledger import entry

pytestmark = pytest.mark.usefixtures("db")


def table(headings, rows):
    """Each row is on a later day than the last."""
    lines = (f"{row},ZMW,2026-03-{day:02}" for day, row in enumerate(rows.split("; "), 1))
    return "\n".join([f"{headings},currency,date", *lines])


def entries(content, **mapping):
    rows = rows_of(reader_of("ledger", content, **mapping)).sort("row")
    assert rows.schema == LEDGER_ROWS
    return "; ".join(
        f"{name} {type_} {amount:.0f}" for name, type_, amount in rows.select("reference", "type", "amount").rows()
    )


# One story, as each kind of export tells it: A is refunded, B's charge is undone, and so is A's refund.
STORY = "A charge 5; B charge 7; C charge 9; A refund 5; B charge -7; A refund -5; D charge 1"
EXPORTS = {
    "a minus reverses": (
        "reference,amount,type",
        "A,5,charge; B,7,Charge; C,9,charge; A,5,refund; B,-7,charge; A,(5),refund; D,1,charge",
    ),
    "words reverse": (
        "reference,amount,type",
        "A,5,charge; B,7,charge; C,9,charge; A,5,REFUND; B,7,Reversal of charge; A,-5,refund_reversal; D,1,charge",
    ),
    "descriptions reverse": (
        "reference,amount,type,description",
        "A,5,charge,; B,7,charge,; C,9,charge,School fees; A,5,refund,; B,7,charge,Reversal of charge 12; "
        "A,5,refund,Refund reversed; D,1,charge,",
    ),
    "the customer's account": (
        "reference,debit,credit,description",
        "A,5,,; B,7,0.00,; C,9,,Refund to a supplier; A,,5,Refund: payout reversed; B,,7,Reversal; A,5,,Refund voided; "
        "D,1,,",
    ),
    "the account of payouts owed": (
        "reference,debit,credit,type",
        "A,,5,charge; B,,7,charge; C,,9,charge; A,5,,refund; B,7,,charge; A,,5,reversal; D,,1,charge",
    ),
    "a minus on its own side": ("reference,debit,credit", "A,5,; B,7,; C,9,; A,,5; B,-7,; A,,-5; D,1,"),
    "every debit has a minus": (
        "reference,debit,credit,description",
        "A,-5,,; B,-7,,; C,-9,,; A,,5,; B,,7,Void; A,-5,,Reversal; D,-1,,",
    ),
    "DR and CR": (
        "reference,amount,description",
        "A,5 DR,; B,7 DR,; C,9DR,; A,5 CR,; B,7 CR,Reversal; A,5 DR,Reversal; D,1 Dr,",
    ),
    "only CR is marked": ("reference,amount,description", "A,5,; B,7,; C,9,; A,5 CR,; B,7 CR,Storno; A,5,Storno; D,1,"),
    "only CR is marked, with types": (
        "reference,amount,type",
        "A,5,charge; B,7,charge; C,9,charge; A,5 CR,refund; B,7 CR,charge; A,5,refund; D,1,charge",
    ),
    "a column of sides": ("reference,amount,side", "A,5,C; B,7,C; C,9,C; A,5,D; B,-7,C; A,-5,D; D,1,C"),
    "sides as types": (
        "reference,amount,type",
        "A,5,debit; B,7,debit; C,9,debit; A,5,credit; B,-7,debit; A,-5,credit; D,1,debit",
    ),
    "signed, with types": (
        "reference,amount,type",
        "A,-5,charge; B,-7,charge; C,-9,charge; A,5,refund; B,7,charge; A,-5,refund; D,-1,charge",
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_kind_of_export_tells_the_same_story(name):
    assert entries(table(*EXPORTS[name])) == STORY


def test_signed_amounts_with_no_types_take_a_mapping_since_a_statement_looks_the_same():
    content = table("reference,amount,description", "A,-5,; B,-7,; C,-9,; A,5,; B,7,Reversal; A,-5,Reversal; D,-1,")
    with pytest.raises(NeedsMappingError, match="looks like a partner's statement"):
        reader_of("ledger", content)
    assert entries(content, name="Signed") == STORY


def test_a_negative_refund_is_a_refund_only_where_it_has_nothing_to_reverse():
    assert entries(table("reference,amount,type", "A,5,charge; A,-5,refund")) == "A charge 5; A refund 5"
    for type_ in ("refund", "charge"):
        content = table("reference,amount,type", f"A,-5,{type_}")
        with pytest.raises(NeedsMappingError, match="have a minus"):
            reader_of("ledger", content)
        take_entries([entry(type_, "A", "5")])
        assert entries(content) == f"A {type_} -5"


def test_a_day_of_mostly_refunds_is_not_read_as_charges():
    content = table("reference,debit,credit", "A,,5; B,,7; C,9,; C,,9").replace("03-04", "03-03")
    with pytest.raises(NeedsMappingError, match="which entries are charges"):
        reader_of("ledger", content)


@pytest.mark.parametrize(
    ("headings", "rows", "question", "side", "answered"),
    [
        ("reference,debit,credit", "A,5,; B,7,", "which entries are charges", "credit", "A refund 5; B refund 7"),
        (
            "reference,debit,credit,type",
            "A,5,,charge; B,7,,charge; A,5,,refund",
            "which entries",
            "type",
            "A charge 5; B charge 7; A refund 5",
        ),
        ("reference,debit,credit", "A,,5; A,5,; B,7,", "which entries", "debit", "A refund 5; A charge 5; B charge 7"),
        (
            *("reference,amount,type", "A,-5,charge; B,-7,charge; C,-9,charge", "Most charges have a minus"),
            *("type", "A charge -5; B charge -7; C charge -9"),
        ),
    ],
)
def test_what_the_file_leaves_in_doubt_is_asked(headings, rows, question, side, answered):
    with pytest.raises(NeedsMappingError, match=question):
        reader_of("ledger", table(headings, rows))
    assert entries(table(headings, rows), charges_are=side) == answered


def test_a_journal_with_both_sides_is_read_by_one_account():
    rows = "; ".join(f"{name},5,,Wallets; {name},,5,Payable" for name in "ABC")
    content = table("reference,debit,credit,book", rows)
    with pytest.raises(NeedsMappingError, match="both sides of each entry"):
        reader_of("ledger", content)
    meanings = {"book": {"wallets": "counts", "payable": "left_out"}}
    assert entries(content, charges_are="debit", meanings=meanings) == "A charge 5; B charge 5; C charge 5"


def test_rows_about_no_payout_are_left_out_and_the_title_gives_the_period():
    content = "Customer wallets\nPeriod: 1 March 2026 to 31 March 2026\n" + table(
        "reference,debit,credit,description",
        ",,900,Opening balance; A,5,,Payout; A,1,,Transfer fee; ,20,,Rent; B,0,,; C,2,,; A,,5,Refund; Total,28,5,",
    )
    reader = reader_of("ledger", content)
    assert entries(content) == "A charge 5; C charge 2; A refund 5"
    assert reader.remarks == [
        "Row 6 was left out: the description is that of a fee.",
        "Row 7 was left out: there is no payout's reference.",
        "Row 8 was left out: the amount is zero.",
        "Debits were read as charges, as the file's own entries show.",
    ]
    upload = reader.upload
    assert [each.day for each in (upload.covers_from, upload.first_day, upload.last_day, upload.covers_to)] == [
        1,
        2,
        7,
        31,
    ]
    assert upload.covers_to == date(2026, 3, 31)


def test_a_reference_is_found_among_other_words():
    content = table("text,amount,type", "To Mary (PAY-0012) 260971,5,charge; INV-0013,6,charge; pay PAY-9F.,7,refund")
    columns = {"reference": "text"} | {each: each for each in ("amount", "type", "currency", "date")}
    assert entries(content, columns=columns, reference_examples=["PAY-1"]) == "PAY-0012 charge 5; PAY-9F refund 7"
    two = reader_of("ledger", content.replace("INV", "PAY-7 PAY"), columns=columns, reference_examples=["PAY-1"])
    assert "names several payouts" in dict(two.bad_rows)[3]

    uuid = "0b9c1a52-7c1e-4d6a-9f55-3e2a7c9d1b00"
    text = pl.Series([f"TX77 TXN1 12345 1234567 a.b+3 axb+3 {uuid}"])
    for example, found in {"TX001": "TX77", "99999": "12345", "a.b+1": "a.b+3", uuid.replace("0", "a"): uuid}.items():
        assert text.str.extract_all(reference_pattern([example]))[0].to_list() == [found]


def test_every_bad_row_is_named_with_its_cause():
    rows = {
        ",5,ZMW,2026-03-02,charge": "gives no reference",
        "B,,ZMW,2026-03-02,charge": "gives no amount",
        "C,5,ZMW,soon,charge": "is not a date",
        "D,5,ZMW,2026-03-02,hold": "“hold” is not a type that we know",
        "E,5,ZMW,2026-03-02,": "gives no type",
        "F,5,ZMW,2062-03-02,charge": "far in the future",
        "G,5,ZMW,2026-03-02,reversal": "whether it undoes a charge or a refund",
    }
    found = dict(reader_of("ledger", ledger("A,5,ZMW,2026-03-02,charge", *rows)).bad_rows)
    assert list(found) == list(range(3, len(rows) + 3))
    assert all(cause in message for message, cause in zip(found.values(), rows.values(), strict=True))
    both = reader_of("ledger", table("reference,debit,credit", "A,5,5; B,5,"), charges_are="debit")
    assert "has a credit too" in dict(both.bad_rows)[2]


PAYOUT_FILE = "reference,amount,currency,name,country,method,account\nP-1,5,ZMW,Mary,ZM,mobile_money,260971234567"
STATEMENT = "reference,amount,currency,date\nP-1,5,ZMW,2026-03-02"
MT940 = ":20:1\n:25:ACC\n:28C:1\n:60F:C260301ZMW5,00\n:62F:C260301ZMW5,00\n-"


@pytest.mark.parametrize(
    ("kind", "content", "name"),
    [
        *((kind, PAYOUT_FILE, "This is a payout file") for kind in ("history", "ledger")),
        *((kind, STATEMENT, "looks like a partner's statement") for kind in ("history", "ledger")),
        ("ledger", table("reference,debit,credit,Cheque no", "A,5,,; B,7,,; A,,5,"), "a partner's statement"),
        ("ledger", "Bank statement\n" + table("reference,debit,credit", "A,5,; B,7,; A,,5"), "a partner's statement"),
        ("ledger", MT940, r"a partner's statement \(MT940\)"),
        ("ledger", ledger("P-1,5,ZMW,2026-03-02,payout", "P-1,5,ZMW,2026-03-02,fee"), "a partner's statement"),
        ("ledger", history("P-1,5,ZMW,main,paid,2026-03-02"), "This is history"),
        ("history", ledger("P-1,5,ZMW,2026-03-02,charge"), "This is a ledger"),
        ("ledger", "%PDF-1.4", "not a CSV file"),
        ("ledger", "", "empty"),
        ("ledger", ledger(), "No row under its headings"),
        ("ledger", ledger("A,5,ZMW,2026-03-02,charge,6", more=",amount"), "Both “amount” and “amount \\(2\\)”"),
    ],
)
def test_the_wrong_file_is_refused_by_name(kind, content, name):
    with pytest.raises(TableError, match=name):
        reader_of(kind, content)
