"""Only references keep a file from being paid twice, so no mapping and no label may give a copy of it other ones."""

from typing import Any

from payouts.base import clock
from payouts.batches import copies
from payouts.batches.given import Given
from payouts.batches.reading import rows_in
from payouts.mappings.screen import OneFileMapping
from payouts.models import Batch, BatchRow, BatchRowStatus
from payouts.policy.erased import ERASED
from payouts.policy.states import State
from payouts.store import files
from payouts.store.duplicates import LOOKS_BACK
from payouts.tables.cells import text_of
from payouts.tables.errors import TableError, printable
from payouts.tables.rows import TableRow


def other_references_refusal(
    batch: Batch, mapping: dict[str, Any] | None, given: Given, first_rows: int | None = None
) -> str:
    """Why the file cannot be read in this way, if it cannot."""
    for twin in Batch.objects.filter(sha256=batch.sha256, approval__isnull=False).exclude(pk=batch.pk):
        if bool(twin.label) != bool(given.label) and copies.ordered_by(twin):
            how = f"the label {twin.label}" if twin.label else "the references that are in it"
            return f"{twin} is this very file, and was ordered with {how}. Use the same, or it is paid twice."
    if given.label:
        return _refusal_of_label(_rows(batch, mapping, given, first_rows))
    rows = _by_reference(_rows(batch, mapping, given, first_rows))
    other_cells = {text for reference, row in rows.items() for text in _headings_by_text(row) if text != reference}
    for other in copies.files_that_may_have_ordered(other_cells).exclude(pk=batch.pk):
        suspects = copies.ordered_by(other) & other_cells if mapping or other.mapping else set()
        for reference, theirs in (
            _by_reference(_rows(other, other.mapping, Given.of(other))).items() if suspects else ()
        ):
            if reference in suspects and (row := _same_payment(reference, theirs, rows)):
                return _was_ordered(row, reference, other)
    return _refusal_of_ids(rows)


def _refusal_of_ids(rows: dict[str, TableRow]) -> str:
    """What it takes for references may be the ids by which a label paid the same people."""
    labelled = Batch.objects.exclude(label="").filter(approval__isnull=False, uploaded_at__gt=clock.now() - LOOKS_BACK)
    ordered = BatchRow.objects.filter(batch__in=list(labelled), status=BatchRowStatus.NEW, payee_id__in=list(rows))
    ordered = ordered.exclude(payout__state=State.CANCELLED)
    for number, label, given_id, name in ordered.values_list("batch", "batch__label", "payee_id", "name"):
        if name in (ERASED, *(headings := _headings_by_text(row := rows[given_id]))):
            return printable(
                f"Payout file {number} ordered row {row.number} under the label {label}, with “{headings[given_id]}” "
                "as its ID. As a reference, that would pay it twice. Choose it as the ID, and give a label."
            )
    return ""


def _refusal_of_label(rows: list[TableRow]) -> str:
    """A column that it does not read may hold the references by which the same people were paid."""
    unread = {text: row for row in rows for text in _unread_cells(row)}
    for other in copies.files_that_may_have_ordered(unread):
        if suspects := copies.ordered_by(other).intersection(unread):
            for reference, name in other.rows.filter(reference__in=suspects).values_list("reference", "name"):
                if name in (ERASED, *_headings_by_text(row := unread[reference])):  # an erased one may be anyone
                    return _was_ordered(row, reference, other)
    return ""


def _unread_cells(row: TableRow) -> set[str]:
    read = {place for places in row.header.places.values() for place in places}
    return {text_of(cell) for place, cell in enumerate(row.values) if place not in read} - {""}


def _was_ordered(row: TableRow, reference: str, other: Batch) -> str:
    return printable(
        f"Row {row.number} was ordered by {str(other).lower()}, with the reference that is in "
        f"“{_headings_by_text(row)[reference]}”. Another reference would pay it twice. "
        "Take the references from that column, or reject that file first."
    )


def _same_payment(reference: str, theirs: TableRow, rows: dict[str, TableRow]) -> TableRow | None:
    """Two rows for one recipient are one payment if each holds the other's reference.

    One is not enough: where a staff number was once taken for the reference, next month's row holds that too.
    """
    recipient = set(map(text_of, theirs.cells("name") + theirs.cells("account")))
    for row in (rows[text] for text in _headings_by_text(theirs) if text in rows and text != reference):
        if reference in (cells := _headings_by_text(row)) and not recipient.isdisjoint(cells):
            return row
    return None


def _rows(batch: Batch, settings: dict[str, Any] | None, given: Given, first_rows: int | None = None) -> list[TableRow]:
    mapping = OneFileMapping.from_settings(settings) if settings else None
    try:
        return rows_in(files.content_of(batch.file), mapping, given, first_rows)
    except TableError:  # an earlier release accepted it, and only the warning about lookalikes is left
        return []


def _by_reference(rows: list[TableRow]) -> dict[str, TableRow]:
    return {text_of(cells[0]): row for row in reversed(rows) if (cells := row.cells("reference"))}


def _headings_by_text(row: TableRow) -> dict[str, str]:
    return dict(zip(map(text_of, row.values), row.header.headings, strict=False))
