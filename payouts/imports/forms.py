"""The forms that take one of the company's files, in the browser and from the commands."""

from typing import Any, ClassVar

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
        return Import(kind=self.kind, name=self.cleaned_data["file"].name, uploaded_at=clock.now(), **self.stated())

    def stated(self) -> dict[str, Any]:
        """What its uploader says of the file, as fields of an `Import`."""
        raise NotImplementedError


class HistoryImportForm(ImportForm):
    kind = ImportKind.HISTORY

    partner = forms.ModelChoiceField(
        Partner.objects.all(),
        required=False,
        empty_label="The file names each row's partner",
        error_messages={"invalid_choice": "No partner has this slug."},
    )

    def stated(self) -> dict[str, Any]:
        return {"partner": self.cleaned_data["partner"]}


class LedgerImportForm(ImportForm, StatedPeriodForm):
    kind = ImportKind.LEDGER

    partial = forms.BooleanField(
        required=False,
        label="It lists only some of the entries",
        help_text="Such as refunds alone. No payout is then called not charged for not being in it.",
    )

    def stated(self) -> dict[str, Any]:
        return dict(zip(("covers_from", "covers_to", "is_partial"), self.period, strict=True))


FORMS: dict[str, type[ImportForm]] = {each.kind: each for each in (HistoryImportForm, LedgerImportForm)}
