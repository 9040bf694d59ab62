"""Statements as a kind of table on the mapping screen: their fields and words, a first guess, and the preview."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl
from django import forms
from django.http import HttpRequest
from msgspec.structs import replace

from partners.codes import in_decimals
from payouts.mappings.forms import Choices, MappingForm, guess_by_headings
from payouts.mappings.samples import column_of_our_references, our_references, sample_of
from payouts.models import Statement
from payouts.reconcile.formats.reading import unpacked
from payouts.reconcile.formats.table import layouts, unread
from payouts.reconcile.formats.table.layouts import MONEY, MOVED, WORD_HEADINGS, Fees, LineField, Signs, StatementLayout
from payouts.reconcile.formats.table.line_kinds import type_in_id
from payouts.reconcile.formats.table.reader import find_layout, read_table
from payouts.tables.amounts import proven_mark, read_amounts
from payouts.tables.dates import are_dates, proven_order
from payouts.tables.grids import Pieces, grids_of
from payouts.tables.headers import Table
from payouts.tables.mappings import Column, word_in

FIRST_LINES_SHOWN = 6
REFERENCES_TRIED = 100

_WORDS: dict[LineField, tuple[Choices, dict[str, str]]] = {
    LineField.STATUS: (layouts.StatusMeaning.choices, layouts.STATUSES),
    LineField.TYPE: (layouts.TypeMeaning.choices, layouts.TYPES),
    LineField.DIRECTION: (layouts.DirectionMeaning.choices, layouts.DIRECTIONS),
}
_WHEN_UNREAD = [("", "Stop if it may matter"), ("ignore", "Ignore it")]
# Patterns for headings, in the order in which they are tried. A heading goes to the first field that it suits.
_HINTS = (
    *WORD_HEADINGS.items(),
    (LineField.DATE, ".*(book|complet|post|buchung).*"),
    (LineField.DATE, ".*(date|datum|fecha).*"),
    (LineField.DATE, ".*"),
    (LineField.TIME, "(transaction)?time|uhrzeit|heure"),
    (LineField.BALANCE, "(?!.*before).*(balance|saldo|solde).*"),
    (LineField.FEE, ".*(fee|charge|commission|gebühr|frais).*"),
    (LineField.PAID_OUT, "(debit|débit|withdraw|paidout|moneyout|soll).*"),
    (LineField.PAID_IN, "(credit|crédit|deposit|paidin|moneyin|haben).*"),
    (LineField.AMOUNT, "amount|betrag|montant"),
    (LineField.AMOUNT, ".*(amount|betrag|montant|importe|valor|value|sum).*"),
    (LineField.CURRENCY, ".*(currency|ccy|währung|devise|moneda).*"),
    (LineField.REFERENCE, "(our|your|client|customer|merchant|external|endtoend).*(ref|id).*"),
    (
        LineField.PARTNER_REFERENCE,
        "(partner|bank|provider).*(ref|id).*|receipt.*|utr|(transaction|transfer|txn)?(id|code)",
    ),
    (LineField.REFERENCE, ".*(ref|réf).*"),
    (LineField.ACCOUNT, "(?!.*name).*(account|msisdn|phone|mobile|iban).*"),
    (LineField.TEXT, ".*(descr|narrat|detail|particular|remark|memo|reason|zweck|libell).*"),
)


class StatementPreview(NamedTuple):
    lines: list[dict[str, Any]]  # the first few, and the first of each kind
    totals: list[tuple[str, Decimal, Decimal]]  # out and in, by currency, if the sample is the whole file
    remarks: tuple[str, ...]
    references: int  # that were looked up
    ours: int


def _column(field: LineField) -> Column:
    """It has no pattern: presets recognise a statement's headings."""
    choices, usual = _WORDS.get(field, ((), {}))
    return Column(field, "", field is LineField.DATE, label=str(field.label), choices=choices, usual_meanings=usual)


class StatementMappingForm(MappingForm[StatementLayout]):
    columns = [_column(field) for field in LineField if field not in layouts.OF_REPORTS]
    main_fields = (
        *("date", "currency", "reference", "partner_reference", "amount", "fee"),
        *("paid_out", "paid_in", "status", "type", "account", "text"),
    )
    notation = ("signs", "fees", "date_order", "decimal_mark", "zone", "units", "currency", "fee_phrases")
    preview_template = "reconcile/mappings/preview.html"

    name = forms.CharField(label="Name of the mapping", max_length=80)
    signs = forms.TypedChoiceField(label="Sign of the amount", choices=Signs.choices, coerce=Signs)
    fees = forms.TypedChoiceField(label="The fee is", choices=Fees.choices, coerce=Fees)
    fee_phrases = forms.CharField(
        label="Descriptions that mark a fee",
        max_length=300,
        required=False,
        widget=forms.TextInput({"placeholder": "Payment charge; Excise duty"}),
    )

    def __init__(self, request: HttpRequest, statement: Statement, saved: Sequence[StatementLayout]) -> None:
        """`saved` are the layouts to start from, the most wanted first. They also decide which row has the headings."""
        self.partner = statement.partner
        own = [StatementLayout.from_settings(statement.mapping)] if statement.mapping else []
        self.saved = [each for each in (*saved, *own) if not each.is_report]
        super().__init__(request, sample_of(statement.file, _find_table, *(each.json() for each in self.saved)))
        self.unread = self._ask_about_unread_columns()

    def guess(self) -> StatementLayout:
        """The one that came nearest to reading the file, if any did. Of its notation, only what the file proves."""
        _, layout = find_layout([self.sample.table.grid], self.saved)
        if not layout:
            columns = self._guess_columns()
            currencies = set(self.partner.routes.values_list("currency", flat=True))
            currency = currencies.pop() if len(currencies) == 1 and LineField.CURRENCY not in columns else ""
            layout = StatementLayout(f"{self.partner} statement", columns, currency=currency)
        layout = unread.with_word_columns(self.sample.table, layout)
        cells = {field: self.sample.column(heading) for field, heading in layout.columns.items()}
        signs = layout.signs
        if signs is Signs.WORDS and LineField.AMOUNT in cells:  # most rows of a payer's statement are money out
            amounts = read_amounts(cells[LineField.AMOUNT])["value"]
            negative, positive = (amounts < 0).sum(), (amounts > 0).sum()
            signs = signs if not negative else Signs.NEGATIVE_OUT if negative >= positive else Signs.POSITIVE_OUT
        mark = proven_mark(*(read_amounts(cells[field]) for field in MONEY if field in cells))
        order = proven_order(cells[LineField.DATE]) if LineField.DATE in cells else None
        return replace(
            layout, signs=signs, decimal_mark=mark or layout.decimal_mark, date_order=order or layout.date_order
        )

    def try_mapping(self, mapping: StatementLayout) -> StatementPreview:
        zone, is_whole = self.partner.statement_zone, self.sample.is_whole
        contents = read_table(self.sample.table, mapping, zone, is_whole=is_whole)
        is_shown = (pl.int_range(pl.len()) < FIRST_LINES_SHOWN) | pl.col("kind").is_first_distinct()
        time = pl.col("at").dt.convert_time_zone(zone.key).dt.strftime("%H:%M")
        lines = [
            line | {name: in_decimals(line[name], line["currency"]) for name in ("amount", "fee")}
            for line in contents.lines.filter(is_shown).with_columns(time=time).to_dicts()
        ]
        totals = [
            (currency, in_decimals(total.debit, currency), in_decimals(total.credit, currency))
            for currency, total in contents.totals.items()
            if is_whole
        ]
        references = contents.lines["reference"].drop_nulls().unique(maintain_order=True).head(REFERENCES_TRIED)
        ours = our_references(self.partner, references)
        return StatementPreview(lines, totals, contents.remarks, len(references), len(ours))

    def initial_settings(self) -> dict[str, Any]:
        return super().initial_settings() | {"fee_phrases": "; ".join(self.guessed.fee_phrases)}

    def words_in(self, column: Column) -> Iterable[str]:
        """With the empty cells, but only in rows that have a date: the others are titles and totals."""
        heading = self.chosen[column.name]
        cells = self.sample.column(heading)
        if dates := self.chosen.get(LineField.DATE):
            cells = self.sample.cells(heading, keeps_placeholders=column.name == LineField.STATUS)
            cells = cells.filter(are_dates(self.sample.cells(dates))).fill_null("")
        if column.name == LineField.TYPE and heading == self.chosen.get(LineField.PARTNER_REFERENCE):
            cells = type_in_id(cells)
        return cells.unique(maintain_order=True)

    def usual_meaning(self, column: Column, word: str) -> str | None:
        if column.name == LineField.TYPE:
            return layouts.usual_type(word, is_money_in=False)
        return super().usual_meaning(column, word)

    def clean_fee_phrases(self) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, self.cleaned_data["fee_phrases"].split(";"))))

    def clean(self) -> None:
        super().clean()
        moved = [field for field in MOVED if field in self.chosen]
        if not moved or (LineField.AMOUNT in moved and len(moved) > 1):
            raise forms.ValidationError("Choose either a column for the amount, or columns for money out and money in.")

    def mapping(self) -> StatementLayout:
        ignored = (
            *(heading for heading in self.guessed.ignored if heading not in (*self.unread, *self.chosen.values())),
            *(heading for heading, name in self.unread.items() if self.cleaned_data[name]),
        )
        return replace(super().mapping(), ignored=ignored, preset=self._preset(), remarks=())

    def unread_columns(self) -> list[forms.BoundField]:
        return [self[name] for name in self.unread.values()]

    def _guess_columns(self) -> dict[LineField, str]:
        cells, ours = self.sample.first_cells(), column_of_our_references(self.sample, self.partner)
        columns = {LineField.REFERENCE: ours} if ours else {}
        for heading, column in cells.items():
            if len(column) and all(text.casefold() in layouts.DIRECTIONS for text in column):
                columns.setdefault(LineField.DIRECTION, heading)
        guess_by_headings(columns, _HINTS, cells, lambda field, heading: _suits(field, cells[heading]))
        has_sides = LineField.PAID_OUT in columns and (LineField.PAID_IN in columns or LineField.AMOUNT not in columns)
        unused = (LineField.AMOUNT,) if has_sides else (LineField.PAID_OUT, LineField.PAID_IN)
        return {field: heading for field, heading in columns.items() if field not in unused}

    def _ask_about_unread_columns(self) -> dict[str, str]:
        """Those that may be a status or a type. Returns the name of each one's choice, by its heading."""
        table, layout = self.sample.table, replace(self.guessed, columns=self.chosen, preset=self._preset())
        suspects = unread.suspect_columns(table, layout).keys() | {
            column.heading
            for column in unread.unread_columns(table, layout)
            if unread.should_ask_about(column, self.sample.column(column.heading), layout)
        }
        names = {heading: f"unread-{place}" for place, heading in enumerate(table.headings) if heading in suspects}
        for heading, name in names.items():
            initial = "ignore" if heading in self.guessed.ignored else ""
            self.add_live_choice(name, self.with_example(heading), _WHEN_UNREAD, initial)
        return names

    def _preset(self) -> str:
        return self.guessed.preset if self.chosen == self.guessed.columns else ""


def _find_table(pieces: Pieces, *saved: bytes) -> Table:
    data = b"".join(pieces())
    return find_layout(grids_of(unpacked(data)), [StatementLayout.from_json(each) for each in saved])[0]


def _suits(field: LineField, cells: pl.Series) -> bool:
    # A column of "Successful" and "Failed" is the status, even under "Remarks" or "Code".
    if field in (LineField.TEXT, LineField.REFERENCE, LineField.PARTNER_REFERENCE):
        return not len(cells) or not all(word_in(cell) in layouts.STATUSES for cell in cells)
    if field is LineField.DATE:
        return 2 * are_dates(cells).sum() > len(cells)
    return field not in MONEY or 2 * read_amounts(cells)["value"].null_count() <= len(cells)
