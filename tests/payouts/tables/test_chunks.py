"""The column-wise reader serves a table that is no statement."""

from contextlib import suppress
from datetime import date
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from payouts.tables import amounts, dates, grids
from payouts.tables.amount_grammar import possible_amounts
from payouts.tables.cells import identifier_of, text_of
from payouts.tables.chunks import as_written, read_chunks
from payouts.tables.errors import CellError, NeedsMappingError, TableError
from payouts.tables.headers import find_table, recognised
from payouts.tables.mappings import Column, DateOrder, DecimalMark, TableMapping
from payouts.tables.non_data_rows import drop_non_data_rows

ZONE = ZoneInfo("Africa/Lusaka")
COLUMNS = [Column(name, name, required=True) for name in ("reference", "amount", "currency", "date")]


def read_chunk(chunk):
    drop_non_data_rows(chunk, date="date", amounts=["amount"], reference="reference")
    chunk.check_dates("date")
    chunk.check_amounts("amount")
    found = chunk.amounts("amount")
    return chunk.dates("date").with_columns(
        amounts.open_mark(found).alias("amount open"),
        row=chunk.frame["row"],
        reference=chunk.references("reference"),
        amount=found["value"],
        currency=chunk.currencies("currency", ["amount"]),
    )


def read(text, *mappings):
    table, mapping = find_table(grids.grids_of(text.encode()), COLUMNS, mappings)
    rows, hints, _ = read_chunks(table, mapping, read_chunk)
    rows = amounts.with_settled_amounts(rows, "amount", mapping, amounts.settle_mark(rows, mapping, hints))
    rows = dates.with_days_and_times(rows, dates.settle_order(rows, "date", mapping, hints, ZONE), ZONE)
    return rows.select("reference", "amount", "currency", "day").rows()


def test_a_later_chunk_settles_the_notation_of_an_earlier_one(monkeypatch):
    monkeypatch.setattr(grids, "CHUNK_CHARACTERS", 1)
    text = "Acme\nReference;Amount;Currency;Date\n007;1.500;zmw;03/04/2026\n8;2,50;ZMW;13/04/2026\nTotal;1.502,50"
    assert read(text) == [("007", 1500, "ZMW", date(2026, 4, 3)), ("8", Decimal("2.5"), "ZMW", date(2026, 4, 13))]


def test_a_mapping_gives_the_headings_and_the_notation():
    text, columns = "Id;Sum;When\na;1.500;03/04/2026", {"reference": "ID", "amount": "Sum", "date": "When"}
    notation = {"decimal_mark": DecimalMark.COMMA, "date_order": DateOrder.MDY}
    mapping = TableMapping("Ours", columns, currency="KES", is_saved=True, **notation)
    assert read(text, TableMapping.from_settings(mapping.settings())) == [("a", 1500, "KES", date(2026, 3, 4))]
    with pytest.raises(NeedsMappingError, match="decimals or thousands"):
        read(text, TableMapping("Ours", columns, currency="KES"))


def test_a_bad_cell_is_named_as_it_is_written():
    with pytest.raises(TableError, match="Row 2, column “date”: “N/A”"):
        read("reference,amount,currency,date\na,5,ZMW,N/A")


@pytest.mark.parametrize("header", ["Id,Amount,When", "Reference,Amount,Amount,Currency,Date"])
def test_with_a_field_missing_or_twice_the_header_is_only_guessed(header):
    table, mapping = find_table(grids.grids_of(f"Date,Monday\n{header}\na,5,2026-03-04".encode()), COLUMNS)
    assert (table.header_row, mapping, recognised(table, COLUMNS)["amount"]) == (2, None, "Amount")


@settings(max_examples=30)
@given(st.lists(st.text(st.sampled_from("'=\" \t\0\u00a0\u202f\u200b\uff15\u0301e1"), max_size=5), min_size=1))
def test_a_column_is_cleaned_as_each_of_its_cells_would_be(cells):
    assert as_written(pl.Series(cells)).to_list() == [text_of(cell) or None for cell in cells]


def written_amounts(marks=(".", ",")):
    """With one of those decimal marks, and with or without separators and a currency."""

    def write(amount, mark, separator, around):
        separator = {".": ",", ",": "."}[mark] if separator == "other" else separator
        return around.format(f"{amount:,}".replace(",", "_").replace(".", mark).replace("_", separator))

    figures = st.one_of(st.decimals(1, most, places=places) for places in range(4) for most in (999, 99_999, 10**8))
    separators, around = ["", "other", " ", "'"], ["{}", "{}", "KWD {}", "{} KWD"]
    return st.builds(write, figures, *map(st.sampled_from, (marks, separators, around)))


@settings(max_examples=30)
@given(st.lists(written_amounts() | st.text(st.sampled_from("0123.,' "), max_size=8).map(str.strip), min_size=20))
def test_an_amount_in_a_column_has_the_readings_that_it_has_alone(cells):
    for cell, found in zip(cells, amounts.read_amounts(pl.Series(cells)).iter_rows(named=True), strict=True):
        if found["value"] is not None:  # a lone one is only compared with a known amount, so more spellings pass
            assert possible_amounts(cell) == {found["value"], found["value"] * (1000 if found["is_open"] else 1)}, cell


@settings(max_examples=40)
@given(
    st.one_of(st.lists(written_amounts(marks), min_size=1, max_size=4) for marks in (".", ",", ".,")),
    st.sampled_from([None, *DecimalMark]),
)
def test_a_payout_file_pays_the_amounts_that_a_statement_would_show(cells, mark):
    text = "\n".join(["Reference;Amount;Currency;Date", *(f"a;{cell};KWD;2026-03-04" for cell in cells)])
    mapping = TableMapping("Ours", {each.name: each.name for each in COLUMNS}, decimal_mark=mark, is_saved=True)
    reader, paid, shown = amounts.CellAmounts(cells, mark or ""), None, None
    with suppress(CellError):
        paid = [Decimal(reader.read(cell, "KWD")) for cell in cells]
    with suppress(TableError):
        shown = [amount for _, amount, *_ in read(text, mapping)]
    assert paid == shown


@settings(max_examples=20)
@given(st.from_regex(r"[1-9]([.,][0-9]{1,5})?[Ee]\+[0-9]{1,2}|[0-9]{1,18}", fullmatch=True))
def test_a_reference_that_is_rounded_in_a_column_is_rounded_alone(cell):
    try:
        ((reference, *_),) = read(f"Reference;Amount;Currency;Date\n{cell};5;ZMW;2026-03-04")
    except TableError:
        with pytest.raises(CellError, match="rounded"):
            identifier_of(cell)
    else:
        assert Decimal(reference) == Decimal(cell.replace(",", "."))
