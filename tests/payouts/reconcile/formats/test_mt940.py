from datetime import date

import pytest

from tests.support.banks import HEX, OUR_IBAN, SHORT, THEIR_IBAN, UUID, covers, lines, mt940_file, read, refusal, ties

DEBIT = ":61:2603020302D10,00NTRFNONREF"
ONE_DAY = "03-02 00:00 to 03-03 00:00"


def wrapped(text, width=65):
    return ":86:" + "\n".join(text[start : start + width] for start in range(0, len(text), width))


def german(code, purpose, more=""):
    subfields = [f"?{20 + start // 27}{purpose[start : start + 27]}" for start in range(0, len(purpose), 27)]
    return wrapped(f"{code}?00BUCHUNG?109310{''.join(subfields)}{more}")


@pytest.mark.parametrize(
    ("written", "amount", "kind"),
    [
        ("D12,50NTRF", "-12.5", "payment"),
        ("C12,50NTRF", "12.5", "credit"),
        ("RC12,50NTRF", "-12.5", "other"),
        ("RD12,50NTRF", "12.5", "return"),
        ("DR12,50NTRF", "-12.5", "payment"),
        ("CR12,50NTRF", "12.5", "credit"),
        ("RDR12,5N068", "12.5", "return"),
        ("d12,ntrf", "-12", "payment"),
        ("D12NTRF", "-12", "payment"),
        ("D12.50FMSC", "-12.5", "payment"),
        ("D000000000012,50S   ", "-12.5", "payment"),
        ("D12,50MCI0", "-12.5", "payment"),
        ("D12,50", "-12.5", "payment"),
        ("DR\n12,50NTRF", "-12.5", "payment"),
        ("C0,00NDEF", "0", "other"),
        ("D1,NCHG", "-1", "fee"),
        ("RD1,NCOM", "1", "fee"),
        ("C1,NRTI", "1", "return"),
        ("C1,NINT", "1", "other"),
        ("D1,NCMS", "-1", "sweep"),
        ("C1,NCMZ", "1", "top_up"),
    ],
)
def test_marks_amounts_and_types(written, amount, kind):
    file = mt940_file(f":61:260302{written}")
    assert lines(file, "amount", "kind", "currency") == [(amount, kind, "EUR")]
    assert read(file).entries == 1


@pytest.mark.parametrize(
    ("dates", "day"),
    [
        ("2601011230", date(2025, 12, 30)),
        ("2512310102", date(2026, 1, 2)),
        ("2602151220", date(2025, 12, 20)),
        ("2312310229", date(2024, 2, 29)),
        ("260302    ", date(2026, 3, 2)),
        ("260230", date(2026, 2, 28)),
        ("2402300230", date(2024, 2, 29)),
    ],
)
def test_the_booking_date_is_the_one_nearest_the_value_date(dates, day):
    assert lines(mt940_file(f":61:{dates}D1,NTRFNONREF"), "day") == [day]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (f"{SHORT}//B-1", (SHORT, "B-1", None)),
        (f"{UUID}//{HEX}", (UUID, HEX, None)),
        ("NONREF//NONREF", (None, None, None)),
        ("A/1//\nfurther\nlines", ("A/1", None, "further lines")),
        ("KREF+//B-1", (None, "B-1", None)),
    ],
)
def test_references_of_a_movement(written, expected):
    assert lines(mt940_file(f":61:260302D1,NTRF{written}"), "reference", "partner_reference", "text") == [expected]


def test_dutch_text():
    rabobank = [":61:260302D1,N102EREF            ", THEIR_IBAN, wrapped(f"/BENM//NAME/{'J' * 30}/EREF/{HEX}/REMI/A/1")]
    ing = [f"{DEBIT[:-6]}RUN-7", wrapped(f"/EREF/A/1//CNTP/{THEIR_IBAN}/ABNANL2A/J Jansen///REMI/USTD//March/")]
    assert lines(mt940_file(*rabobank, *ing), "reference", "other_reference", "account") == [
        (HEX, None, THEIR_IBAN),
        ("A/1", "RUN-7", THEIR_IBAN),
    ]


def test_german_text():
    text = german(116, f"EREF+{HEX}KREF+RUN-7SVWZ+Miete März", f"?30ABNANL2A?31{THEIR_IBAN}?32Zoë Mül?33ler")
    ((*references, account, whole),) = lines(mt940_file(DEBIT, text), "reference", "other_reference", "account", "text")
    assert (references, account) == ([HEX, "RUN-7"], THEIR_IBAN)
    assert whole.startswith("BUCHUNG Zoë Müller EREF+")


@pytest.mark.parametrize("reference", [UUID, HEX, SHORT])
@pytest.mark.parametrize(
    "write",
    [
        wrapped,
        lambda text: wrapped(text, 35),
        lambda text: wrapped(text, 64).replace("\n", "   \n"),
        lambda text: wrapped(f"/REMI/{text}"),
        lambda text: german(116, f"SVWZ+{text}"),
        lambda text: german(116, f"SVWZ+{text}").replace(" \n", " \0").replace("\n", "  \n").replace("\0", "\n"),
    ],
)
def test_a_reference_is_whole_wherever_the_text_wraps(reference, write):
    fields = [field for shift in range(70) for field in (DEBIT, write(f"Paid {'.' * shift} ref {reference} thanks"))]
    assert [reference in text.split() for text in lines(mt940_file(*fields), "text")] == [True] * 70


def test_a_reference_at_the_end_of_a_full_line_stays_apart_from_the_next():
    assert lines(mt940_file(DEBIT, f":86:{'.' * 48} {SHORT}", "THANKS"), "text") == [f"{'.' * 48} {SHORT} THANKS"]


def test_short_lines_of_words_stay_apart():
    assert lines(mt940_file(DEBIT, ":86:Terugboeking", ":86:NIET AKKOORD"), "text") == ["Terugboeking NIET AKKOORD"]


def test_a_reference_survives_the_cutting_of_long_text():
    (text,) = lines(mt940_file(DEBIT, wrapped(f"{'word ' * 300}{UUID} and more")), "text")
    assert (len(text), text.split()[-1]) == (500, UUID)


@pytest.mark.parametrize(
    ("mark", "text", "kind", "references"),
    [
        ("C", german(159, f"EREF+{HEX}", "?34901"), "return", (HEX, None)),
        ("C", f":86:051?00RETOURE?20EREF+{SHORT}?21MTLG:IBAN ungueltig", "return", (SHORT, None)),
        ("C", f":86:/RTRN/AC04//EREF/{SHORT}/", "return", (SHORT, None)),
        ("C", german(166, "SVWZ+Retoure Ihrer Ware"), "credit", (None, None)),
        ("D", german(159, f"EREF+{HEX}"), "other", (HEX, None)),
        ("D", german(191, "KREF+RUN-7"), "batch", (None, "RUN-7")),
        ("D", german(191, f"EREF+{HEX}"), "payment", (HEX, None)),
        ("D", ":86:/TRTP/SEPA BATCH/PREF/RUN-7/NRTX/12", "batch", (None, "RUN-7")),
        ("D", ":86:/PREF/RUN-7/NRTX/001", "payment", (None, "RUN-7")),
        ("D", german(808, "Entgelt"), "fee", (None, None)),
        ("D", german(116, "EREF+NOTPROVIDED"), "payment", (None, None)),
        ("D", ":86:Transfer fee for a friend", "payment", (None, None)),
    ],
)
def test_kinds_in_the_text(mark, text, kind, references):
    file = mt940_file(f":61:260302{mark}1,NTRFNONREF", text)
    assert lines(file, "kind", "reference", "other_reference") == [(kind, *references)]


def test_original_amounts_and_charges():
    fields = [":61:260302D1526,NTRF", ":86:/OCMT/EUR1500,//CHGS/EUR26,/", ":61:260302D92,NTRF", "/OCMT/USD100,50/"]
    assert lines(mt940_file(*fields), "amount", "fee", "sent_amount", "sent_currency") == [
        ("-1500", "26", None, None),
        ("-92", "0", "100.5", "USD"),
    ]


def test_which_text_belongs_to_a_movement():
    fields = [
        ":NS:22Our name",
        DEBIT,
        ":86:at 14",
        ":20:05 sharp",
        ":86:again",
        DEBIT,
        f":NS:01{SHORT}",
        "15Zoë",
        DEBIT,
    ]
    file = mt940_file(*fields, closing="F:C260302EUR70,\n:64:C260302EUR5,\n:86:for the whole statement")
    assert lines(file, "text") == ["at 14 :20:05 sharp again", f"{SHORT} Zoë", None]
    assert ties(read(file)) == [True]


def test_envelopes_and_headers_change_nothing():
    plain = mt940_file(DEBIT, ":86:March", closing="F:C260302EUR90,")
    body = plain.removesuffix("-\n")
    for file in (
        f"\x01{{1:F01BANKDEFFAXXX0}}{{2:I940X}}{{4:\n{body}-}}{{5:{{CHK:1}}}}\x03",
        f"{{1:F01BANKDEFFAXXX0}}{{2:I940X}}{{4:{body.strip()}-}}",
        f"ABNANL2A\n940\nABNANL2A\n{body}-XXX\n",
        f":940:\n{body}".replace(":28C:", ":28:"),
        plain.replace("\n", "@@"),
        plain.replace("EUR90,", "90,"),
        plain.replace(":60F:", ":34F:EUR0,\n:60F:"),
    ):
        assert read(file).lines.equals(read(plain).lines)
        assert read(file).sections == read(plain).sections


def test_pages_make_one_section():
    first = mt940_file(DEBIT, closing="M:C260302EUR90,")
    last = mt940_file(DEBIT, opening="M:C260302EUR90,", closing="F:C260302EUR80,")
    assert [(each.account, each.opening, each.closing) for each in read(first + last).sections] == [(OUR_IBAN, 100, 80)]
    assert (covers(first + last), read(first + last).remarks) == ([ONE_DAY], ())
    for page in (first, last):
        assert covers(page) == [None]
        assert "pages are absent" in read(page).remarks[0]


def test_each_statement_is_a_section_in_its_own_currency():
    file = mt940_file(DEBIT) + mt940_file(DEBIT, opening="F:D260301USD5,", closing="F:D260302USD15,")
    assert lines(file, "row", "section", "currency") == [(1, 0, "EUR"), (2, 1, "USD")]
    assert (ties(read(file)), covers(file)) == ([False, True], [None, ONE_DAY])


def test_what_a_statement_covers():
    assert covers(mt940_file()) == [ONE_DAY]
    assert covers(mt940_file(":61:260301D1,NTRF", closing="F:C260302EUR99,")) == ["03-01 00:00 to 03-03 00:00"]
    assert covers(mt940_file(opening="F:C000000EUR100,")) == [None]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("D10,00", "D1O,00", "Line 5: “2603020302D1O,00NTRFNONREF” is not a movement"),
        ("D10,00", "D10,O0", "Line 5: “2603020302D10,O0NTRFNONREF” is not a movement"),
        ("D10,00", "D1.010,00", "Line 5: “2603020302D1.010,00NTRFNONREF” is not a movement"),
        ("D10,00", "D1,010,00", "Line 5: “1.010.00” is not an amount"),
        ("D10,00", "D000000000010,009", "Line 5: “2603020302D000000000010,009NTRFNONREF” is not a movement"),
        ("2603020302", "2613020302", "Line 5: the value date 261302 is not a date"),
        ("2603020302", "2603023103", "Line 5: the booking date 3103 is not a date"),
        (":61:", "61:", "Line 5: “61:2603020302D10,00NTRFNONREF” has a movement that does not begin"),
        ("\n:61:", ":61:", "Line 4: "),
        ("260302EUR100,00", "260302EUR1 00,00", "Line 6: “C260302EUR1 00,00” is not a balance"),
        ("260302EUR", "260302USD", "Line 6: the statement opens in EUR and closes in USD"),
        (":62F:C260302EUR100,00\n-", "", "The statement that begins on line 1 has no closing balance"),
        (":62F:C260302EUR100,00\n-", ":86:a\n-\nb", "The statement that begins on line 1 has no closing balance"),
        (":62F:", ":60F:", "Line 6: the statement that begins on line 1 has no closing balance"),
        (":60F:C260301EUR100,00", "", "Line 5: no opening balance (:60F:) comes before this :61: field"),
        (":60F:C260301EUR100,00", ":34F:EUR0,", "This is an MT942 interim report"),
        ("NONREF", "\0\0\0REF", "Line 5: the file is damaged"),
        ("NONREF", "\n:86:" + "x" * 100_000, "Line 6: a field has more than 100,000 characters"),
        ("NONREF", "x" * 100_000, "Line 5: a field has more than 100,000 characters"),
    ],
    ids=lambda each: repr(each[:20]),
)
def test_damage_is_refused_with_its_place(right, wrong, message):
    assert refusal(mt940_file(DEBIT).replace(right, wrong)).startswith(message)


@pytest.mark.parametrize("end", ["-\n", "-}{5:}\n{1:F01BANK}{2:O940}{4:\n", "-}{1:F01BANK}{4:"])
def test_a_message_that_ends_with_no_closing_balance_is_remarked_and_covers_nothing(end):
    whole = mt940_file(DEBIT, ":86:a\n-\nb", closing="F:C260302EUR90,00")
    unclosed = whole.partition(":62F:")[0] + end
    file = unclosed + whole + unclosed
    assert (lines(file, "amount", "text"), covers(file)) == ([("-10", "a b")] * 3, [None, ONE_DAY, None])
    assert "and 1 more: there is no closing balance (:62F:)" in read(file).remarks[0]


def test_a_file_needs_no_reference_field():
    day = ":25:4455\n:28C:7/1\n:60F:C260301EUR50,00\n" + DEBIT + "\n:86:/EREF/A1\n"
    closed = day + ":62F:C260302EUR40,00\n-\n"
    contents = read(f"OURBANK\n940\n{closed}{day}-\n{closed}")
    assert (contents.format, contents.lines["reference"].to_list()) == ("MT940", ["A1"] * 3)
    assert [each.closing for each in contents.sections] == [40, None, 40]
    assert "no closing balance" in refusal(day)
