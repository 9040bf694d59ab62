"""History and the ledger as kinds of table on the mapping screen."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple, cast

import polars as pl
from django import forms
from django.conf import settings
from django.http import HttpRequest
from msgspec.structs import replace

from partners.codes import in_decimals
from partners.models import Partner
from payouts.base.progress import StageReporter
from payouts.imports import reading
from payouts.imports.history_reader import partner_words
from payouts.imports.layouts import (
    GUESSES,
    HISTORY_COLUMNS,
    LEDGER_COLUMNS,
    LEFT_OUT,
    ChargeSide,
    ImportLayout,
    usual_meaning,
)
from payouts.imports.ledger_reader import reference_pattern
from payouts.mappings.forms import Choices, MappingForm, guess_by_headings
from payouts.mappings.samples import MAX_WORDS, sample_of
from payouts.models import Import, ImportKind, Payout
from payouts.tables.amounts import proven_mark, read_amounts
from payouts.tables.dates import are_dates, proven_order
from payouts.tables.errors import NeedsMappingError
from payouts.tables.grids import Pieces, grids_in
from payouts.tables.headers import Table
from payouts.tables.mappings import Column

FIRST_ROWS_SHOWN = 5
BAD_ROWS_SHOWN = 3
REFERENCES_TRIED = 100

_DATES = ("sent_at", "finished_at", "created_at", "date")
_AMOUNTS = ("amount", "debit", "credit")
_MAY_BE_A_REFERENCE = r"[A-Za-z]+[-_/]?[A-Za-z0-9_-]*[0-9][A-Za-z0-9]*|[0-9a-f-]{36}|[0-9]{6,}"


class ImportPreview(NamedTuple):
    rows: list[dict[str, Any]]  # the first few, and the first of each kind
    remarks: list[str]
    bad_rows: list[str]  # that no mapping would put right
    references: int  # that were looked up
    ours: int
    charges_are: ChargeSide | None  # as was chosen, or as the file shows


class ImportMappingForm(MappingForm[ImportLayout]):
    preview_template = "imports/mapping_preview.html"

    name = forms.CharField(label="Name of the mapping", max_length=80)

    def __init__(self, request: HttpRequest, upload: Import, edited: ImportLayout | None = None) -> None:
        self.upload, self.kind = upload, ImportKind(upload.kind)
        self.saved = [edited] if edited else reading.saved_layouts(self.kind)
        sample = sample_of(upload.file, _find_table, self.kind, *(each.json() for each in self.saved))
        super().__init__(request, sample)
        zone = cast(forms.ChoiceField, self.fields["zone"])
        zone.choices = [("", f"Ours: {settings.TIME_ZONE}"), *list(cast(Choices, zone.choices))[1:]]

    def tried_mapping(self) -> ImportLayout:
        """With which side the charges are on, since the next file may not show it."""
        return replace(self.mapping(), charges_are=cast(ImportPreview, self.preview).charges_are)

    @property
    def partner_id(self) -> str | None:
        """For the whole file, once the form is valid."""
        return self.cleaned_data.get("whole_partner") or None

    def guess(self) -> ImportLayout:
        """The saved one that comes nearest, if any does. Of the notation, only what the file proves."""
        table = self.sample.table
        if saved := next(filter(None, (each.fitted(table.headings) for each in self.saved)), None):
            return saved
        cells = self.sample.first_cells()
        columns = {field: each[0] for field, each in reading.recognised_columns(self.kind, table).items()}
        guess_by_headings(columns, GUESSES[self.kind], cells, lambda field, heading: _suits(field, cells[heading]))
        if "debit" in columns and "credit" in columns:
            columns.pop("amount", None)
        amounts = [columns[field] for field in _AMOUNTS if field in columns]
        dates = next((columns[field] for field in _DATES if field in columns), None)
        return ImportLayout(
            f"Our {self.kind}",
            columns,
            decimal_mark=proven_mark(*(read_amounts(self.sample.column(each)) for each in amounts)),
            date_order=proven_order(self.sample.column(dates)) if dates else None,
            in_minor_units=any(map(reading.is_in_minor_units, amounts)),
        )

    def usual_meaning(self, column: Column, word: str) -> str | None:
        return usual_meaning(column, word)

    def words_in(self, column: Column) -> Iterable[str]:
        """Not those of titles and totals, which have no date."""
        heading, dates = self.chosen[column.name], [self.chosen[field] for field in _DATES if field in self.chosen]
        cells = self.sample.cells(heading)
        if dates:
            cells = cells.filter(
                pl.select(pl.any_horizontal(are_dates(self.sample.cells(each)) for each in dates)).to_series()
            )
        return cells.drop_nulls().unique(maintain_order=True)

    def try_mapping(self, mapping: ImportLayout) -> ImportPreview:
        upload = Import(kind=self.kind, partner_id=self.partner_id)
        reader = reading.READERS[self.kind](upload, self.sample.table, mapping)
        reader.read(StageReporter(), is_whole=self.sample.is_whole)
        if reader.bad_rows.for_a_mapping:
            raise NeedsMappingError(reader.bad_rows.for_a_mapping)
        bad_rows = [message for _, message in islice(reader.bad_rows, BAD_ROWS_SHOWN)]
        if not reader.row_count:
            raise NeedsMappingError(bad_rows[0])
        rows = pl.concat(reader.chunks(StageReporter())).sort("row")
        kind = pl.struct(pl.col("^(status|type)$"), pl.col("amount") < 0)
        shown = rows.filter((pl.int_range(pl.len()) < FIRST_ROWS_SHOWN) | kind.is_first_distinct()).to_dicts()
        references = rows["reference"].unique(maintain_order=True).head(REFERENCES_TRIED)
        return ImportPreview(
            [row | {"amount": in_decimals(row["amount"], row["currency"])} for row in shown],
            reader.remarks,
            bad_rows,
            len(references),
            Payout.objects.filter(reference__in=list(references)).count(),
            reader.layout.charges_are,
        )


class HistoryMappingForm(ImportMappingForm):
    main_fields = ("reference", "status", "amount", "currency", "sent_at", "finished_at", "partner", "transfer")
    notation = ("whole_partner", "currency", "zone", "date_order", "decimal_mark", "units")

    def __init__(self, request: HttpRequest, upload: Import, edited: ImportLayout | None = None) -> None:
        partners, self._partner_words = (
            list(Partner.objects.order_by("name").values_list("slug", "name")),
            partner_words(),
        )
        choices = [*partners, (LEFT_OUT, "Leave its rows out")]
        self.columns = [each._replace(choices=choices) if each.name == "partner" else each for each in HISTORY_COLUMNS]
        super().__init__(request, upload, edited)
        # It is not saved with the mapping, since the next such file may be another partner's.
        self.fields["whole_partner"] = forms.ChoiceField(
            label="Partner, if this file names none", choices=[("", "None"), *partners], required=False
        )

    def initial_settings(self) -> dict[str, Any]:
        return super().initial_settings() | {"whole_partner": self.upload.partner_id or ""}

    def usual_meaning(self, column: Column, word: str) -> str | None:
        return self._partner_words.get(word) if column.name == "partner" else usual_meaning(column, word)

    def words_in(self, column: Column) -> Iterable[str]:
        """Errors may be in any number of wordings, and none needs a meaning. A message only matters with no code."""
        words = super().words_in(column)
        if column.name == "error_text" and "error" in self.chosen:
            return ()
        return islice(words, MAX_WORDS) if column.name.startswith("error") else words


class LedgerMappingForm(ImportMappingForm):
    columns = LEDGER_COLUMNS
    main_fields = ("reference", "date", "amount", "currency", "debit", "credit", "type", "description")
    notation = ("charges_are", "reference_examples", "currency", "zone", "date_order", "decimal_mark", "units")

    charges_are = forms.TypedChoiceField(
        label="Charges are",
        choices=[("", "As the file shows"), *ChargeSide.choices],
        coerce=ChargeSide,
        empty_value=None,
        required=False,
    )
    reference_examples = forms.CharField(
        label="A reference, if it is among other words",
        max_length=200,
        required=False,
        widget=forms.TextInput({"placeholder": "Such as PAY-0012"}),
    )

    def guess(self) -> ImportLayout:
        layout = super().guess()
        if "reference" in layout.columns or not (text := layout.columns.get("description")):
            return layout
        words = [word for cell in self.sample.first_cells()[text] for word in re.findall(_MAY_BE_A_REFERENCE, cell)]
        ours = Payout.objects.filter(reference__in=words).values_list("reference", flat=True).first()
        shapes = Counter(reference_pattern([word]) for word in set(words))
        example = ours or max(words, key=lambda word: shapes[reference_pattern([word])], default="")
        return replace(
            layout, columns=layout.columns | {"reference": text}, reference_examples=(example,) * bool(example)
        )

    def initial_settings(self) -> dict[str, Any]:
        return super().initial_settings() | {"reference_examples": "; ".join(self.guessed.reference_examples)}

    def clean_reference_examples(self) -> tuple[str, ...]:
        examples = tuple(self.cleaned_data["reference_examples"].replace(";", " ").replace(",", " ").split())
        if not all(re.search("[0-9]", each) for each in examples):
            raise forms.ValidationError("Give a whole reference with its figures, such as PAY-0012.")
        return examples

    def clean(self) -> None:
        super().clean()
        if ("amount" in self.chosen) == ("debit" in self.chosen or "credit" in self.chosen):
            raise forms.ValidationError("Choose either a column for the amount, or columns for debit and credit.")


MAPPING_FORMS: dict[str, type[ImportMappingForm]] = {
    ImportKind.HISTORY: HistoryMappingForm,
    ImportKind.LEDGER: LedgerMappingForm,
}


def _find_table(pieces: Pieces, kind: ImportKind, *saved: bytes) -> Table:
    return reading.find_layout(kind, grids_in(pieces), [ImportLayout.from_json(each) for each in saved])[0]


def _suits(field: str, cells: pl.Series) -> bool:
    if field in _DATES:
        return 2 * are_dates(cells).sum() > len(cells)
    return field not in _AMOUNTS or 2 * read_amounts(cells)["value"].null_count() <= len(cells)
