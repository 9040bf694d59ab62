"""Payout files as a kind of table on the mapping screen, for a file whose headings are not recognised."""

from collections import Counter
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest

from payouts.batches import copies
from payouts.batches.columns import columns_for
from payouts.batches.entries import BatchEntry
from payouts.batches.reading import read_payout_file
from payouts.mappings.forms import OneFileMappingForm, guess_by_headings
from payouts.mappings.screen import OneFileMapping
from payouts.models import Batch, BatchRowStatus, BatchState
from payouts.models.batches import MAX_ROWS, UNSUBMITTED
from payouts.store import files
from payouts.store.registry import load_registry
from payouts.tables.cells import text_of
from payouts.tables.errors import TableError, printable
from payouts.tables.rows import TableRow, read_rows

ROWS_SHOWN = 6
BAD_ROWS_SHOWN = 3
ROW_NUMBERS = ["1", "2", "3"]

# A staff number is never guessed as the reference: next month's file would seem to be paid already.
_HINTS = (
    ("amount", "net(pay|salary|amount|wages?).*"),
    ("amount", "(?!.*(gross|ytd|tax|fee)).*(amount|montant|betrag|importe|valor|value|sum).*"),
    ("currency", ".*(currency|ccy|devise|wahrung|währung|moneda|moeda).*"),
    ("reference", ".*(ref|réf).*|(payment|payout|invoice|voucher)(id|no|number)"),
    ("country", ".*country.*|pays|land|pa[ií]s"),
    ("method", ".*(method|channel|mode|moyen).*|paidby|payby"),
    ("provider", ".*(network|operator|opérateur|provider|réseau|reseau).*|mno|telco|bankname"),
    ("name", ".*name.*|nom|nome|nombre|employee|supplier|bénéficiaire"),
    ("account", ".*(account|msisdn|phone|mobile|wallet|iban|compte|téléphone).*"),
)


class PayoutFilePreview(NamedTuple):
    entries: list[BatchEntry]  # the first few
    bad: list[BatchEntry]  # likewise
    warned: BatchEntry | None  # the first
    tried: int
    new: int
    known: int


class PayoutFileMappingForm(OneFileMappingForm):
    main_fields = ("reference", "amount", "currency", "name", "country", "method", "account", "provider")
    notation = ("decimal_mark",)
    preview_template = "batches/mapping_preview.html"
    no_meaning = "Do not pay these rows"

    def __init__(self, request: HttpRequest, batch: Batch) -> None:
        self.batch = batch
        self.columns = columns_for(load_registry().context)
        super().__init__(request, batch.file)

    def earlier_mapping(self) -> dict[str, Any] | None:
        unproven = (*UNSUBMITTED, BatchState.READING, BatchState.REJECTING, BatchState.REJECTED)
        submitted = Batch.objects.filter(mapping__headings=self.sample.table.headings).exclude(state__in=unproven)
        return self.batch.mapping or submitted.order_by("-pk").values_list("mapping", flat=True).first()

    def guess_columns(self, columns: dict[str, str]) -> None:
        guess_by_headings(columns, _HINTS, self.sample.table.headings)

    def initial_settings(self) -> dict[str, Any]:
        """The mark that an earlier file had says nothing of this one."""
        return {"decimal_mark": self.batch.decimal_mark}

    def clean(self) -> None:
        super().clean()
        if list(self.sample.column(heading := self.chosen["reference"]).head(len(ROW_NUMBERS))) == ROW_NUMBERS:
            raise forms.ValidationError(
                f"“{heading}” numbers the rows. A row that is added to a copy would renumber the others, and someone "
                "would be paid twice. Choose or add a column that names each payment."
            )

    def try_mapping(self, mapping: OneFileMapping) -> PayoutFilePreview:
        entries = read_payout_file(files.content_of(self.file), mapping=mapping, first_rows=self.rows_tried).entries
        if refusal := other_references_refusal(self.batch, mapping.settings(), self.rows_tried):
            raise TableError(refusal)
        counts = Counter(each.status for each in entries)
        return PayoutFilePreview(
            entries[:ROWS_SHOWN],
            bad=[each for each in entries if each.status == BatchRowStatus.BAD][:BAD_ROWS_SHOWN],
            warned=next((each for each in entries if each.warning), None),
            tried=len(entries),
            new=counts[BatchRowStatus.NEW],
            known=counts[BatchRowStatus.KNOWN] + counts[BatchRowStatus.DIFFERS],
        )


def other_references_refusal(batch: Batch, mapping: dict[str, Any] | None, first_rows: int | None = None) -> str:
    """Only references keep a file from being paid twice, so no mapping may give a copy of it other ones."""
    rows = _rows_by_reference(batch, mapping, first_rows)
    other_cells = {text for reference, row in rows.items() for text in _headings_by_text(row) if text != reference}
    for other in copies.files_that_may_have_ordered(other_cells).exclude(pk=batch.pk):
        suspects = copies.ordered_by(other) & other_cells if mapping or other.mapping else set()
        for reference, theirs in _rows_by_reference(other, other.mapping).items() if suspects else ():
            if reference in suspects and (row := _same_payment(reference, theirs, rows)):
                return printable(
                    f"Row {row.number} was ordered by {str(other).lower()}, with the reference that is in "
                    f"“{_headings_by_text(row)[reference]}”. Another reference would pay it twice. "
                    "Take the references from that column, or reject that file first."
                )
    return ""


def _same_payment(reference: str, theirs: TableRow, rows: dict[str, TableRow]) -> TableRow | None:
    """Two rows for one recipient are one payment if each holds the other's reference.

    One is not enough: where a staff number was once taken for the reference, next month's row holds that too.
    """
    recipient = set(map(text_of, theirs.cells("name") + theirs.cells("account")))
    for row in (rows[text] for text in _headings_by_text(theirs) if text in rows and text != reference):
        if reference in (cells := _headings_by_text(row)) and not recipient.isdisjoint(cells):
            return row
    return None


def _rows_by_reference(
    batch: Batch, settings: dict[str, Any] | None, first_rows: int | None = None
) -> dict[str, TableRow]:
    mapping = OneFileMapping.from_settings(settings) if settings else None
    data, columns = files.content_of(batch.file), columns_for(load_registry().context)
    try:
        rows = read_rows(data, columns, mapping, max_rows=MAX_ROWS, first_rows=first_rows)
    except TableError:  # an earlier release accepted it, and only the warning about lookalikes is left
        return {}
    return {text_of(cells[0]): row for row in reversed(rows) if (cells := row.cells("reference"))}


def _headings_by_text(row: TableRow) -> dict[str, str]:
    return dict(zip(map(text_of, row.values), row.header.headings, strict=False))
