"""The form that takes a statement, in the browser, through the API and from the command."""

from typing import Any

from django import forms

from partners.models import Partner
from payouts.base import clock
from payouts.base.file_limits import MAX_STATEMENT_BYTES
from payouts.imports.periods import StatedPeriodForm
from payouts.models import Statement
from payouts.reconcile.formats.archives import ArchiveError, Unpacked, unpack
from payouts.reconcile.receiving import ReceivedFile, receive_file
from payouts.ui.forms import UploadField


class PeriodCorrectionForm(StatedPeriodForm):
    reason = forms.CharField(max_length=300)


class StatementForm(StatedPeriodForm):
    field_order = ["partner", "file"]

    partner = forms.ModelChoiceField(
        Partner.objects.all(),
        empty_label="Choose the partner",
        error_messages={"invalid_choice": "No partner has this slug."},
    )
    file = UploadField(
        help_text="CSV, XLSX, XLS, camt, MT940 or BAI2, a status report such as pain.002, or a ZIP archive of them.",
        max_bytes=MAX_STATEMENT_BYTES,
    )

    unpacked: Unpacked  # once the file is found valid

    def clean_file(self) -> Any:
        file = self.cleaned_data["file"]
        try:
            self.unpacked = unpack(file.name, file)
        except ArchiveError as error:
            raise forms.ValidationError(str(error)) from None
        return file

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if not self.errors and given["since"] and len(self.unpacked.members) > 1:
            self.add_error("since", "Each statement in a ZIP archive covers its own days. Leave the days out.")
        return given

    def unsaved(self, name: str) -> Statement:
        """For a dry run. No stored statement has its id."""
        given = self.cleaned_data
        period = {"covers_from": given["since"], "covers_to": given["until"], "is_partial": given["partial"]}
        return Statement(pk=0, partner=given["partner"], name=name, uploaded_at=clock.now(), **period)

    def receive(self, actor: str, *, asks_first: bool = False) -> ReceivedFile:
        partner, file = self.cleaned_data["partner"], self.cleaned_data["file"]
        return receive_file(partner, file.name, file, self.period, actor=actor, asks_first=asks_first)
