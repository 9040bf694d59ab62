"""Status reports as a kind of table on the mapping screen."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
from django import forms
from django.http import HttpRequest
from msgspec.structs import replace

from payouts.mappings.forms import Choices, MappingForm, guess_by_headings
from payouts.mappings.samples import column_of_our_references, our_references, sample_of
from payouts.models import Statement
from payouts.reconcile.formats.reading import unpacked
from payouts.reconcile.formats.reports.table import read_table
from payouts.reconcile.formats.table.layouts import LineField, StatementLayout
from payouts.reconcile.formats.table.reader import tables_in
from payouts.reconcile.formats.table.report_layouts import (
    FIXED_WORDS,
    USUAL_REPORT,
    USUAL_WORDS,
    ReportMeaning,
    find_report,
)
from payouts.reconcile.mapping import FIRST_LINES_SHOWN, REFERENCES_TRIED
from payouts.tables.errors import TableError
from payouts.tables.grids import Pieces, grids_of
from payouts.tables.headers import Table, likeliest_table
from payouts.tables.mappings import Column

_HINTS = (
    (LineField.STATUS, ".*(status|statut|estado|état|state|result|outcome).*"),
    (LineField.REASON, ".*(code|código).*"),
    (LineField.TEXT, ".*(reason|motif|motivo|grund|descr|remark|message|text).*"),
    (LineField.REFERENCE, ".*(ref|réf|endtoend).*"),
    (LineField.AMOUNT, "amount|betrag|montant|importe"),
    (LineField.CURRENCY, "currency|ccy|währung|devise|moneda"),
)
_LABELS = {LineField.TEXT: "Reason, in words", LineField.DATE: "Date of the status"}


class ReportPreview(NamedTuple):
    statuses: list[dict[str, Any]]  # the first few, and the first of each kind
    remarks: tuple[str, ...]
    references: int  # that were looked up
    ours: int


def _column(field: LineField) -> Column:
    choices = ReportMeaning.choices if field is LineField.STATUS else ()
    return Column(field, "", field in USUAL_REPORT.layout.columns, _LABELS.get(field, str(field.label)), choices)


class ReportMappingForm(MappingForm[StatementLayout]):
    columns = [_column(field) for field in (*USUAL_REPORT.layout.columns, *USUAL_REPORT.optional)]
    main_fields = ("reference", "status", "reason", "text", "amount", "date")
    notation = ("date_order", "decimal_mark", "zone")
    preview_template = "reconcile/reports/mapping_preview.html"
    no_meaning = "Not known"
    about_words = (
        "Choose “Rejected” only for a word that means that the partner will never pay, since the customer may then be "
        "refunded. Choose “Paid” only if the money has reached the recipient."
    )

    name = forms.CharField(label="Name of the mapping", max_length=80)

    def __init__(self, request: HttpRequest, statement: Statement, saved: Sequence[StatementLayout]) -> None:
        self.partner = statement.partner
        own = [StatementLayout.from_settings(statement.mapping)] if statement.mapping else []
        self.saved = [each for each in (*saved, *own) if each.is_report]
        super().__init__(request, sample_of(statement.file, _find_table, *(each.json() for each in self.saved)))

    def guess(self) -> StatementLayout:
        table = self.sample.table
        if found := find_report([table], self.saved):
            return found[1]
        usual = USUAL_REPORT.fitted(table.headings, [])
        columns = dict(usual.columns) if usual else {}
        if not usual and (ours := column_of_our_references(self.sample, self.partner)):
            columns[LineField.REFERENCE] = ours
        guess_by_headings(columns, _HINTS, table.headings)
        return StatementLayout(f"{self.partner} status report", columns, is_report=True)

    def usual_meaning(self, column: Column, word: str) -> str | None:
        return USUAL_WORDS.get(word)

    def possible_meanings(self, column: Column, word: str) -> Choices:
        return () if word in FIXED_WORDS else column.choices

    def mapping(self) -> StatementLayout:
        return replace(super().mapping(), preset="")

    def try_mapping(self, mapping: StatementLayout) -> ReportPreview:
        contents = read_table(self.sample.table, mapping, self.partner.statement_zone)
        is_shown = (pl.int_range(pl.len()) < FIRST_LINES_SHOWN) | pl.col("status").is_first_distinct()
        references = contents.statuses["reference"].drop_nulls().unique(maintain_order=True).head(REFERENCES_TRIED)
        ours = our_references(self.partner, references)
        return ReportPreview(
            contents.statuses.filter(is_shown).to_dicts(), contents.remarks, len(references), len(ours)
        )


def _find_table(pieces: Pieces, *saved: bytes) -> Table:
    if not (tables := tables_in(grids_of(unpacked(b"".join(pieces()))))):
        raise TableError("It needs a row of two or more headings above its rows.")
    found = find_report(tables, [StatementLayout.from_json(each) for each in saved])
    return found[0] if found else likeliest_table(tables)
