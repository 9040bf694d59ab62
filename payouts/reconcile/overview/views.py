"""The overview's page and its filters."""

from datetime import date
from urllib.parse import urlencode

from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponseBase, QueryDict
from django.shortcuts import render

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base import periods
from payouts.base.calendar import DAY, days_from
from payouts.models import Statement
from payouts.reconcile.overview import panels
from payouts.reconcile.overview.days import Overview, overview_of
from payouts.sla.forms import PeriodForm, open_choice_field, period_field
from payouts.sla.reading import SumsReader, read_sums
from payouts.tables.writing import csv_response
from payouts.ui.access import needs, user_of

PRESETS = {name: words for name, words in periods.PRESETS.items() if name.endswith("d")}

DEFINITIONS = {
    "Matched": "Payments on statements that agree with our records, without their fees.",
    "Waiting": "Payments of ours on statements, which a check or a later statement has yet to settle.",
    "Open": "What is still open of each discrepancy, on the day when the money moved or should have.",
    "No statement": "Days that statements do not wholly cover, once the partner's lag has passed.",
}

_PANELS = {"partners": panels.partners_panel, "days": panels.days_panel, "sides": panels.sides_panel}


class OverviewForm(PeriodForm):
    default_period = "30d"
    max_days, max_in_words = 92, "92 days"  # the longest quarter

    period = period_field(PRESETS)
    partner = open_choice_field(r"[-\w]+")
    currency = open_choice_field("[A-Z]{3}")

    def __init__(self, query: QueryDict, reader: SumsReader) -> None:
        self._all_partners = {partner.slug: partner for partner in Partner.objects.all()}
        super().__init__(query, reader)
        self.fields["partner"].widget.choices = [("", "Any"), *self._all_partners.items()]
        self.offer_currencies(set())

    def clean_partner(self) -> Partner | None:
        slug = self.cleaned_data["partner"]
        if slug and slug not in self._all_partners:
            raise ValidationError("No partner has this slug.")
        return self._all_partners.get(slug)

    def offer_currencies(self, currencies: set[str]) -> None:
        offered = sorted({*currencies, self.given.get("currency", "")} - {""})
        self.fields["currency"].widget.choices = [("", "Any"), *((each, each) for each in offered)]

    @property
    def partners(self) -> list[Partner]:
        return [chosen] if (chosen := self.given.get("partner")) else list(self._all_partners.values())

    @property
    def days(self) -> list[date]:
        """Those that have begun, or else the first."""
        calendar = self.reader.calendar
        first, last = calendar.day_of(self.shown_period.since), calendar.day_of(self.shown_period.until) - DAY
        return days_from(first, max(first, min(last, calendar.day_of(self.reader.now))))


@needs("view_account")
def overview(request: HttpRequest) -> HttpResponseBase:
    # A large import leaves many payouts to be counted again, and this page must not wait for that.
    with read_sums(catches_up=False) as reader:
        form = OverviewForm(request.GET, reader)
        shown = Overview({}, [], {})
        if form.is_valid():
            shown = overview_of(reader, form.partners, form.days, is_all=not form.given.get("partner"))
    form.offer_currencies(shown.currencies)
    if currency := form.given.get("currency"):
        shown = shown.in_currency(currency)
    query = form.query(form.fields)

    if form.is_valid() and (wanted := request.GET.get("csv")):
        if wanted not in _PANELS:
            raise Http404
        panel, name = _PANELS[wanted](shown, query), f"reconciliation-{wanted}-{form.days[0]}.csv"
        audit.record(user_of(request), "export.made", f"Reconciliation: {wanted}", urlencode(query))
        return csv_response(name, panel.headings, panel.values)

    context = {
        "form": form,
        "presets": PRESETS,
        "query": urlencode(query),
        "panels": [make(shown, query) for make in _PANELS.values()] if shown.currencies else [],
        "definitions": DEFINITIONS,
        "has_statements": Statement.objects.filter(counts=True, is_report=False).exists(),
    }
    return render(request, "reconcile/overview.html", context)
