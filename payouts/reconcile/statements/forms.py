"""The form that takes a statement, in the browser, through the API and from the command."""

from django import forms

from partners.models import Partner
from payouts.base import clock
from payouts.base.file_limits import MAX_STATEMENT_BYTES
from payouts.imports.periods import StatedPeriodForm
from payouts.models import Statement
from payouts.reconcile import uploads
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
    file = UploadField(help_text="CSV, XLSX, XLS, camt, MT940 or BAI2.", max_bytes=MAX_STATEMENT_BYTES)

    def unsaved(self) -> Statement:
        """For a dry run. No stored statement has its id."""
        given = self.cleaned_data
        period = {"covers_from": given["since"], "covers_to": given["until"], "is_partial": given["partial"]}
        return Statement(pk=0, partner=given["partner"], name=given["file"].name, uploaded_at=clock.now(), **period)

    def receive(self, actor: str, *, asks_first: bool = False) -> uploads.Received:
        partner, file = self.cleaned_data["partner"], self.cleaned_data["file"]
        return uploads.receive(partner, file.name, file.chunks(), self.period, actor=actor, asks_first=asks_first)
