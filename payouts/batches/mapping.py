"""Payout files as a kind of table on the mapping screen, for a file whose headings are not recognised."""

from collections import Counter
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest

from payouts.batches.columns import columns_for
from payouts.batches.copies import other_references_refusal
from payouts.batches.entries import BatchEntry
from payouts.batches.reading import read_payout_file
from payouts.mappings.forms import OneFileMappingForm, guess_by_headings
from payouts.mappings.samples import FIRST_ROWS, likeliest_table_in, sample_of
from payouts.mappings.screen import OneFileMapping
from payouts.models import Batch, BatchRowStatus
from payouts.models.batches import UNSUBMITTED
from payouts.store import files
from payouts.store.registry import load_registry
from payouts.tables.headers import Table

ROWS_SHOWN = 6
BAD_ROWS_SHOWN = 3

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
        super().__init__(request, sample_of(batch.file, _find_table))

    def earlier_mapping(self) -> dict[str, Any] | None:
        submitted = Batch.objects.filter(mapping__headings=self.sample.table.headings).exclude(state__in=UNSUBMITTED)
        return self.batch.mapping or submitted.order_by("-pk").values_list("mapping", flat=True).first()

    def guess_columns(self, columns: dict[str, str]) -> None:
        guess_by_headings(columns, _HINTS, self.sample.table.headings)

    def initial_settings(self) -> dict[str, Any]:
        """The mark that an earlier file had says nothing of this one."""
        return {"decimal_mark": self.batch.decimal_mark}

    def clean(self) -> None:
        super().clean()
        if refusal := other_references_refusal(self.batch, self.chosen["reference"]):
            raise forms.ValidationError(refusal)

    def try_mapping(self, mapping: OneFileMapping) -> PayoutFilePreview:
        data = files.content_of(self.batch.file)
        entries = read_payout_file(
            data, mapping=mapping, first_rows=None if self.sample.is_whole else FIRST_ROWS
        ).entries
        counts = Counter(each.status for each in entries)
        return PayoutFilePreview(
            entries[:ROWS_SHOWN],
            bad=[each for each in entries if each.status == BatchRowStatus.BAD][:BAD_ROWS_SHOWN],
            warned=next((each for each in entries if each.warning), None),
            tried=len(entries),
            new=counts[BatchRowStatus.NEW],
            known=counts[BatchRowStatus.KNOWN] + counts[BatchRowStatus.DIFFERS],
        )


def _find_table(data: bytes) -> Table:
    return likeliest_table_in(data, columns_for(load_registry().context))
