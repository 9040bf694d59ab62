"""The forms that take one of the company's files, in the browser and from the commands."""

from typing import ClassVar

from django import forms

from partners.models import Partner
from payouts.base import clock
from payouts.base.file_limits import MAX_STATEMENT_BYTES
from payouts.imports.periods import StatedPeriodForm
from payouts.models import Import, ImportKind
from payouts.ui.forms import UploadField


class ImportForm(forms.Form):
    kind: ClassVar[ImportKind]
    field_order = ["file"]

    file = UploadField(help_text="CSV, XLSX or XLS.", max_bytes=MAX_STATEMENT_BYTES)

    def unsaved(self) -> Import:
        file, partner = self.cleaned_data["file"], self.cleaned_data.get("partner")
        return Import(kind=self.kind, name=file.name, partner=partner, uploaded_at=clock.now())


class HistoryImportForm(ImportForm):
    kind = ImportKind.HISTORY

    partner = forms.ModelChoiceField(
        Partner.objects.all(),
        required=False,
        empty_label="The file names each row's partner",
        error_messages={"invalid_choice": "No partner has this slug."},
    )


class LedgerImportForm(ImportForm, StatedPeriodForm):
    kind = ImportKind.LEDGER

    partial = forms.BooleanField(
        required=False,
        label="It lists only some of the entries",
        help_text="Such as refunds alone. No payout is then called not charged for not being in it.",
    )

    def unsaved(self) -> Import:
        self.period.note_on(upload := super().unsaved())
        return upload


FORMS: dict[str, type[ImportForm]] = {each.kind: each for each in (HistoryImportForm, LedgerImportForm)}
