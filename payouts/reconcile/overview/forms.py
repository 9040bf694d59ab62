from datetime import date

from django.core.exceptions import ValidationError
from django.http import QueryDict

from partners.models import Partner
from payouts.base import periods
from payouts.base.calendar import DAY
from payouts.reconcile.coverage import days_from
from payouts.sla.forms import PeriodQuestion, offering_field, period_field
from payouts.sla.reading import Reader

PRESETS = {name: words for name, words in periods.PRESETS.items() if name.endswith("d")}


class OverviewQuestion(PeriodQuestion):
    default_period = "30d"
    max_days, max_in_words = 92, "92 days"  # the longest quarter

    period = period_field(PRESETS)
    partner = offering_field(r"[-\w]+")
    currency = offering_field("[A-Z]{3}")

    def __init__(self, query: QueryDict, reader: Reader) -> None:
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
        day_of = self.reader.calendar.day_of
        first, last = day_of(self.span.since), day_of(self.span.until) - DAY
        return days_from(first, max(first, min(last, day_of(self.reader.now))))
