from datetime import date
from decimal import Decimal

import pytest

from tests.support.banks import HEX, SHORT, UUID, bai2_file, covers, lines, read, refusal, ties

WIRE = f"16,495,1250,Z,B-1,{SHORT},Wire/"
BALANCES = "03,4411,USD,010,2000,,,015,750,,/"
ONE_DAY = "03-02 00:00 to 03-03 00:00"


def test_a_movement():
    assert lines(bai2_file(WIRE), "day", "amount", "partner_reference", "reference", "text") == [
        (date(2026, 3, 2), "-12.5", "B-1", SHORT, "Wire")
    ]


@pytest.mark.parametrize(
    ("codes", "kind", "amount"),
    [
        ("447 451 455 466 469 495 699 960", "payment", "-1"),
        ("252 257 261 266", "return", "1"),
        ("142 195 399 920", "credit", "1"),
        ("698", "fee", "-1"),
        ("398", "fee", "1"),
        ("275", "top_up", "1"),
        ("575", "sweep", "-1"),
        ("354", "other", "1"),
        ("557", "other", "-1"),
    ],
)
def test_type_codes(codes, kind, amount):
    file = bai2_file(*(f"16,{code},100,,,,Returned fee R02/" for code in codes.split()))
    assert set(lines(file, "kind", "amount", "text")) == {(kind, amount, "Returned fee R02")}


def test_a_note_is_no_entry():
    assert read(bai2_file("16,890,,,,,Closed on Monday/", WIRE)).entries == 1


@pytest.mark.parametrize("funds", ["", "0", "Z", "V,260309,", "V,260309,1200", "S,,1000,250", "D,2,0,1000,1,250"])
def test_the_funds_type_moves_the_later_fields(funds):
    file = bai2_file(f"16,495,1250,{funds},B-1,A-1,Wire/", account=f"03,4411,,400,1250,1,{funds},015,7,,/", total=2507)
    assert lines(file, "day", "partner_reference", "reference", "text") == [(date(2026, 3, 2), "B-1", "A-1", "Wire")]
    assert read(file).sections[0].closing == Decimal("0.07")


@pytest.mark.parametrize(
    ("of_group", "of_account", "expected"),
    [("GBP", "JPY", ("-1250", "JPY")), ("KWD", "", ("-1.25", "KWD")), ("", "", ("-12.5", "USD"))],
)
def test_amounts_are_in_the_minor_unit_of_the_nearest_currency(of_group, of_account, expected):
    file = bai2_file(WIRE, group=f"02,US,BANK,1,260302,,{of_group},2/", account=f"03,4411,{of_account}/")
    assert lines(file, "amount", "currency") == [expected]


def test_a_continuation_may_split_any_group_of_fields():
    account = ["4411", "USD", "010", "+2000", "", "", "400", "1250", "1", "S", "1", "2", "3", "015", "750", "", ""]
    movement = ["495", "1250", "V", "260302", "", "B/1", "A/1", "Wire"]
    for cut in range(1, len(account)):
        split = [
            f"{','.join(each[: cut % len(each) or 1])}/\n88,{','.join(each[cut % len(each) or 1 :])}/"
            for each in (account, movement)
        ]
        file = bai2_file(f"16,{split[1]}", account=f"03,{split[0]}", total=5250)
        assert lines(file, "partner_reference", "reference", "text") == [("B/1", "A/1", "Wire")]
        assert ties(read(file)) == [True]


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("Paid 12/03, inv 1/16,2/88,3/49, a/b/", "Paid 12/03, inv 1/16,2/88,3/49, a/b"),
        ("No closing slash", "No closing slash"),
        ("Padded      /     ", "Padded"),
        ("/\n88,All, in the\n88:continuation", "All, in the continuation"),
        (f"Ref {UUID[:11]}    /\n88,{UUID[11:]} thanks/", f"Ref {UUID} thanks"),
        (f"Ref {HEX}\nwith no 88", f"Ref {HEX} with no 88"),
    ],
)
def test_text_is_read_whole(written, text):
    assert lines(bai2_file(f"16,495,1250,,,,{written}", total=1250), "reference", "text") == [(None, text)]


@pytest.mark.parametrize("between", ["", "   "])
def test_records_may_share_a_line(between):
    plain = bai2_file(WIRE, "88,more/", WIRE, account=BALANCES, total=5250)
    assert read(plain.replace("\n", between)).lines.equals(read(plain).lines)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"account": BALANCES}, ONE_DAY),
        ({"account": "03,4411,USD,100,0,,,400,1250,1,/"}, ONE_DAY),
        ({"account": BALANCES, "created": "260302,1830"}, "03-02 00:00 to 03-02 18:30"),
        ({"account": BALANCES, "created": "260302,2400"}, ONE_DAY),
        ({"account": BALANCES, "group": "02,US,BANK,1,260302,1100,,3/"}, None),
        ({"account": "03,4411,USD,010,2000,,,015,1,,/"}, None),
        ({"account": "03,4411,USD,400,9999,5,/"}, None),
        ({"account": "03,4411,USD,040,2000,,,045,750,,/"}, None),
    ],
)
def test_a_day_is_covered_only_if_the_figures_show_that_nothing_is_left_out(settings, expected):
    assert covers(bai2_file(WIRE, **settings)) == [expected]


def test_a_day_with_no_movements_is_covered():
    assert covers(bai2_file(account="03,4411,USD,010,-5,,,015,-5,,/", total=-10)) == [ONE_DAY]


def test_totals_add_debits_to_credits():
    assert read(bai2_file(WIRE, "16,195,50,,,,/", total=1300)).totals == {"USD": (Decimal("12.5"), Decimal("0.5"))}


@pytest.mark.parametrize("total", [4100, 1300, 1200, -1200, 1600])
def test_a_total_may_leave_out_balances_or_net_movements(total):
    file = bai2_file(WIRE, "16,195,50,,,,/", account="03,4411,USD,010,2000,,,015,800,,/", total=total)
    assert (covers(file), read(file).remarks) == ([ONE_DAY], ())


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("B1,", ("T-i3", "text")),
        ("B1,/", (None, "T-i3,text")),
        ("B1,,", (None, "T-i3,text")),
        ("B1,r,a,", ("r", "a, T-i3,text")),
    ],
)
def test_a_comma_that_ends_a_line_is_no_empty_field(ending, expected):
    assert lines(bai2_file(f"16,495,10000,0,{ending}", "88,T-i3,text/"), "reference", "text") == [expected]


@pytest.mark.parametrize("others", [4000, 7])
def test_totals_that_do_not_add_up_are_remarked_and_cover_nothing(others):
    file = bai2_file(WIRE, account=BALANCES, total=others).replace("49,4000", "49,7")
    assert (lines(file, "amount"), covers(file)) == (["-12.5"], [None])
    assert read(file).remarks[0].startswith("Line 5 gives a total of 7")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("49,1250,9/\n", "", "Line 5: there is a record 98 where 16 or 49 should be"),
        ("495,1250", "495,12.50", "Line 4: the amount “12.50” is not a whole number"),
        ("495,1250", "495,", "Line 4: a movement needs an amount"),
        ("495,1250", "495,-1250", "Line 4: a movement needs an amount, without a minus sign"),
        ("495,1250", f"495,{'9' * 25}", "Line 4: “99999999999999999999999.99” is not an amount"),
        ("495,", "721,", "Line 4: type 721 does not say whether money came in or went out"),
        (",Z,", ",Q,", "Line 4: “Q” is not a funds type"),
        ("USD", "XYZ", "Line 3: “XYZ” is not an ISO 4217 currency"),
        ("260302", "261302", "Line 2: “261302” is not a date"),
        ("BANK,1,", "BANK,4,", "Line 2: the bank marks this group as a test"),
        ("BANK,1,", "BANK,2,", "Line 2: the bank marks this group as deleted"),
        ("03,4411,USD/\n", "", "Line 3: there is a record 16 where 03 or 98 should be"),
        ("03,4411", "O3,4411", "Line 3: “O3,4411,USD/” is not a BAI2 record"),
        ("99,1250,1,9/", "", "Line 6: the file ends before its trailer (99)"),
        ("Wire", "x" * 100_000, "Line 4: a record has more than 100,000 characters"),
    ],
    ids=lambda each: repr(each[:20]),
)
def test_damage_is_refused_with_its_place(right, wrong, message):
    assert refusal(bai2_file(WIRE, total=1250).replace(right, wrong)).startswith(message)


def test_a_file_with_no_account_is_refused_by_name():
    assert refusal("01,BANK,US,260303,0500,1,,,2/\n99,0,0,2/") == "This BAI2 file has no account in it."
