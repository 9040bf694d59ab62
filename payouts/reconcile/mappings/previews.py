"""What a statement would be under the mapping on the screen."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from partners.codes import in_decimals
from partners.models import Partner
from payouts.models import Statement
from payouts.reconcile.formats.contents import StatementContents
from payouts.reconcile.formats.table.layouts import StatementLayout
from payouts.reconcile.formats.table.reader import read_table
from payouts.reconcile.mappings.forms import MappingForm
from payouts.reconcile.mappings.guesses import first_layout, our_references
from payouts.reconcile.mappings.samples import Sample, sample_of
from payouts.reconcile.mappings.saving import saved_layouts
from payouts.tables.errors import UnreadableFileError

RAW_ROWS_SHOWN = 5
FIRST_LINES_SHOWN = 6
REFERENCES_TRIED = 100


class Preview(NamedTuple):
    form: MappingForm
    sample: Sample
    problem: str = ""
    lines: list[dict[str, Any]] = []
    totals: list[tuple[str, Any, Any]] = []
    remarks: tuple[str, ...] = ()
    references: int = 0  # that were looked up
    ours: int = 0

    @property
    def raw_rows(self) -> list[list[str]]:
        width = len(self.sample.table.headings)
        rows = [row for row in self.sample.table.first_rows if any(row)][:RAW_ROWS_SHOWN]
        return [(row + [""] * width)[:width] for row in rows]


def preview_of(statement: Statement, posted: Mapping[str, str], edited: StatementLayout | None = None) -> Preview:
    partner = statement.partner
    saved = [edited] if edited else list(saved_layouts(partner).values())
    saved += [StatementLayout.from_settings(statement.mapping)] if statement.mapping else []
    sample = sample_of(statement.file, tuple(layout.json() for layout in saved))
    form = MappingForm(posted, sample, first_layout(sample, partner, saved))
    if not form.is_valid():
        name, errors = next(iter(form.errors.items()))
        return Preview(form, sample, f"{form[name].label}: {errors[0]}" if name in form.fields else str(errors[0]))
    try:
        contents = read_table(sample.table, form.layout(), partner.statement_zone, is_whole=sample.is_whole)
    except UnreadableFileError as error:
        return Preview(form, sample, str(error))
    references = contents.lines["reference"].drop_nulls().unique(maintain_order=True).head(REFERENCES_TRIED)
    totals = [
        (currency, in_decimals(total.debit, currency), in_decimals(total.credit, currency))
        for currency, total in contents.totals.items()
        if sample.is_whole
    ]
    ours = len(our_references(partner, references))
    return Preview(form, sample, "", _shown(contents, partner), totals, contents.remarks, len(references), ours)


def _shown(contents: StatementContents, partner: Partner) -> list[dict[str, Any]]:
    """The first lines, and the first of each kind."""
    is_shown = (pl.int_range(pl.len()) < FIRST_LINES_SHOWN) | pl.col("kind").is_first_distinct()
    time = pl.col("at").dt.convert_time_zone(partner.statement_zone.key).dt.strftime("%H:%M")
    return [
        line | {name: in_decimals(line[name], line["currency"]) for name in ("amount", "fee")}
        for line in contents.lines.filter(is_shown).with_columns(time=time).to_dicts()
    ]
