"""What holds for camt, MT940 and BAI2 alike."""

import csv
import random
from contextlib import suppress
from decimal import Decimal

import pytest

from payouts.reconcile.formats import bai2, bank, camt, mt940, reading
from payouts.tables.errors import UnreadableFileError
from tests.support.banks import (
    HEX,
    SAMPLES,
    ZONE,
    bai2_file,
    balance,
    camt_file,
    entry,
    lines,
    mt940_file,
    payment,
    read,
    refusal,
    ties,
    xml,
)

TEXT = "Zoë Müller & <b>, März"
FILES = {
    camt: camt_file(
        balance("OPBD", "100", "03-02"),
        balance("CLBD", "80", "03-02"),
        *[entry("-10", payment("10", xml("RmtInf/Ustrd", f"<![CDATA[{TEXT}]]>"), reference=HEX))] * 2,
    ),
    mt940: mt940_file(*[f":61:260302D10,NTRF{HEX}\n:86:{TEXT}"] * 2, closing="F:C260302EUR80,"),
    bai2: bai2_file(*[f"16,495,1000,,,{HEX},{TEXT}/"] * 2, account="03,1,EUR,010,10000,,,015,8000,,/", total=20000),
}
each_format = pytest.mark.parametrize("reader", FILES, ids=lambda each: each.__name__.rpartition(".")[2])


def samples():
    """Our own files, and other projects' public ones where a folder of them is beside the checkout."""
    ours = {"entries": "2", "currency": "EUR", "debit_total": "20", "credit_total": "0", "balances_tie": "yes"}
    for name, file in zip(("camt053", "mt940", "bai2"), FILES.values(), strict=True):
        yield pytest.param(file, ours | {"format": name}, id=name)
    if SAMPLES.exists():
        for row in csv.DictReader((SAMPLES / "expected.csv").read_text().splitlines()):
            yield pytest.param((SAMPLES / row["file"]).read_bytes(), row, id=row["file"])


@pytest.mark.parametrize(("file", "expected"), list(samples()))
def test_a_sample_gives_its_known_totals(file, expected):
    contents = read(file)
    totals = zip(*(expected[name].split(";") for name in ("currency", "debit_total", "credit_total")), strict=True)
    assert contents.format.lower().replace(".", "") == expected["format"]
    assert contents.entries == int(expected["entries"])
    assert contents.totals == {code: (Decimal(debit), Decimal(credit)) for code, debit, credit in totals if code}
    for currency, (debit, credit) in contents.totals.items():
        booked = contents.lines.filter(currency=currency)
        assert (booked["amount"] - booked["fee"]).sum() == credit - debit
    is_remarked = any("do not tie" in each for each in contents.remarks)
    assert ("no" if is_remarked else "yes" if ties(contents) else "") == expected["balances_tie"]
    assert is_remarked or all(ties(contents))


@each_format
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"\ufeff{text}".encode("utf-16-be"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "  \n\n"),
        lambda text: text.strip(),
        lambda text: f"\n\nYour statement, as requested\n{text}\nEnd of report\n\x1a",
        lambda text: f"\x01{text}\x03" + "\0" * 200,
    ],
)
def test_files_as_people_save_them(reader, save):
    saved = save(FILES[reader])
    assert lines(saved, "amount", "reference", "text") == [("-10", HEX, TEXT)] * 2
    assert (read(saved).sections, read(saved).remarks) == (read(FILES[reader]).sections, ())


@each_format
def test_a_lone_symbol_in_utf_8_is_not_taken_for_letters(reader):
    for text in ("5 €", "£5", "½", "n°5", "Ọlá"):
        assert lines(FILES[reader].replace(TEXT, text), "text") == [text] * 2


@each_format
def test_bytes_of_another_code_page_spoil_only_the_text(reader):
    assert lines(FILES[reader].encode("cp852"), "amount", "reference") == [("-10", HEX)] * 2


@each_format
def test_a_file_cut_anywhere_is_refused_or_read_whole(reader):
    data = FILES[reader].encode()
    whole, accepted = read(data), []
    for length in range(len(data)):
        with suppress(UnreadableFileError):
            contents = reader.read(data[:length], ZONE)
            assert contents.lines.equals(whole.lines)
            assert contents.sections == whole.sections
            accepted.append(length)
    assert len(data) - min(accepted) < 15


@each_format
def test_any_damage_ends_in_a_result_or_a_message(reader):
    chance, refused = random.Random(1), 0
    for _ in range(300):
        data = bytearray(FILES[reader].encode())
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(len(data))
            data[place : place + chance.randint(0, 6)] = chance.choices(
                b"0199,,./:<\n -CD\0\xff", k=chance.randint(0, 4)
            )
        try:
            contents = reader.read(bytes(data), ZONE)
        except UnreadableFileError:
            refused += 1
        else:
            assert contents.lines["amount"].null_count() == contents.lines["day"].null_count() == 0
    assert refused > 100


@each_format
def test_other_files_are_not_recognised(reader):
    in_a_cell = f'reference,amount,currency,date,note\nA,1,EUR,2026-03-02,"\n{FILES[reader]}"'
    for other in ("", "%PDF-1.7", "<html></html>", "01,Ann,Lee,25,EUR\n", in_a_cell):
        assert not reader.recognises(other.encode())
    with pytest.raises(UnreadableFileError):
        reader.read(b"Dear customer", ZONE)


@each_format
@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (bank, "MAX_TEXT_LINES", "more than 1 lines of text"),
        (bank, "MAX_LINES", "more than 1 lines"),
        (bank, "MAX_SECTIONS", "more than 1 statements"),
    ],
)
def test_limits(reader, module, limit, message, monkeypatch):
    monkeypatch.setattr(module, limit, 1)
    assert message in refusal(FILES[reader] * 2)


@each_format
def test_a_file_that_is_too_large_is_refused(reader, monkeypatch):
    monkeypatch.setattr(reading, "MAX_STATEMENT_BYTES", 1)
    with pytest.raises(UnreadableFileError, match="larger than"):
        reading.read_statement(FILES[reader].encode(), ZONE)


@each_format
def test_a_long_file_keeps_its_order(reader, monkeypatch):
    monkeypatch.setattr(bank, "ROWS_AT_ONCE", 50)
    assert lines(FILES[reader] * 100, "row", "section") == [(row + 1, row // 2) for row in range(200)]
