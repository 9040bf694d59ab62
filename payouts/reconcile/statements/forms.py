"""The form that takes a statement, in the browser, through the API and from the command."""

from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator

from partners.models import Partner
from payouts.base import clock
from payouts.base.calendar import FIRST_DAY, LAST_DAY
from payouts.base.file_limits import MAX_STATEMENT_BYTES
from payouts.models import Statement
from payouts.reconcile import uploads
from payouts.ui.forms import UploadField


def _day(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date"}),
        validators=[MinValueValidator(FIRST_DAY), MaxValueValidator(LAST_DAY)],
    )


class StatedPeriodForm(forms.Form):
    since = _day("First day that it covers")
    until = _day("Last day that it covers")
    partial = forms.BooleanField(
        required=False,
        label="It lists only some of the payments",
        help_text="Such as a filtered export. No payout is then called missing for not being in it.",
    )

    def clean(self) -> dict[str, Any]:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if not self.errors and bool(since) != bool(until):
            self.add_error("until" if since else "since", "Give both days, or neither.")
        elif since and until and since > until:
            self.add_error("until", "Must not be before the first day.")
        return self.cleaned_data

    @property
    def period(self) -> uploads.StatedPeriod:
        return uploads.StatedPeriod(*(self.cleaned_data[name] for name in ("since", "until", "partial")))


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
