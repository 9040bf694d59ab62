"""The period and the corridor that a page's address asks for. The reconciliation overview shares the period's form."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from django import forms
from django.http import QueryDict

from partners.codes import country_name
from partners.models import Partner
from payouts.base import periods
from payouts.base.calendar import DAY, TimeUnit, next_month, previous_month
from payouts.base.networks import network_key, network_name
from payouts.base.periods import Period
from payouts.models.fields import label
from payouts.sla import measures
from payouts.sla.reading import CorridorFilter, Scope, SumsReader
from payouts.store import db

FIRST_PERIOD_DAY, LAST_PERIOD_DAY = date(2000, 1, 1), date(2099, 12, 31)
MONTHS_OFFERED = 13

_TRAFFIC = """
    SELECT partner, country, currency, method, provider, sum(total) FROM payouts_sum
    WHERE measure = $1 AND span = $2 AND partner = ANY($3::text[]) AND start > $4 AND start < $5
    GROUP BY 1, 2, 3, 4, 5 HAVING sum(total) > 0
"""


def _day_field(name: str) -> forms.DateField:
    return forms.DateField(label=name, required=False, widget=forms.DateInput({"type": "date"}))


def open_choice_field(pattern: str) -> forms.RegexField:
    """It takes more than it offers, since a period may have nothing of what was chosen."""
    return forms.RegexField(rf"\A({pattern})\Z", required=False, widget=forms.Select)


def period_field(presets: Iterable[str]) -> forms.RegexField:
    pattern = "|".join([*presets, periods.MONTH.pattern])
    return forms.RegexField(rf"\A({pattern})\Z", required=False, widget=forms.HiddenInput)


class PeriodForm(forms.Form):
    default_period = periods.DEFAULT
    max_days, max_in_words = 5 * 366, "five years"
    folded_names: tuple[str, ...] = ()  # of the filters that are a click away, so that the others fit on one line

    period = period_field(periods.PRESETS)
    since = _day_field("From")
    until = _day_field("To")

    def __init__(self, query: QueryDict, reader: SumsReader) -> None:
        super().__init__(query)
        self.reader = reader
        self.given = given = self.cleaned_data if self.is_valid() else {}
        self.preset = "" if given.get("since") else given.get("period") or self.default_period
        if self.preset:
            self.shown_period = Period.named(self.preset, reader.calendar, reader.now)
        else:
            self.shown_period = Period.of_days(given["since"], given["until"], reader.calendar)

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors or not (data["since"] or data["until"]):
            return data
        data["until"] = data["until"] or self.reader.calendar.day_of(self.reader.now)
        if not data["since"]:
            self.add_error("since", "Give the first day too.")
        elif data["since"] > data["until"]:
            self.add_error("since", "Must not be after the last day.")
        elif data["since"] < FIRST_PERIOD_DAY or data["until"] > LAST_PERIOD_DAY:
            self.add_error("since", f"Give days from {FIRST_PERIOD_DAY.year} to {LAST_PERIOD_DAY.year}.")
        elif (data["until"] - data["since"]).days >= self.max_days:
            self.add_error("since", f"A period may be up to {self.max_in_words} long.")
        return data

    def query(self, names: Iterable[str]) -> dict[str, str]:
        """What the address gave for these fields, to be carried into links."""
        return {name: value for name in names if (value := self.data.get(name))}

    @property
    def months(self) -> list[date]:
        months = [self.reader.calendar.day_of(self.reader.now).replace(day=1)]
        while len(months) < MONTHS_OFFERED:
            months.append(previous_month(months[-1]))
        return months

    @property
    def folded(self) -> list[forms.BoundField]:
        return [self[name] for name in self.folded_names]


class SlaForm(PeriodForm):
    country = open_choice_field("[A-Z]{2}")
    currency = open_choice_field("[A-Z]{3}")
    method = open_choice_field("mobile_money|bank")
    provider = forms.CharField(label="Network", required=False, widget=forms.Select)

    def __init__(self, query: QueryDict, reader: SumsReader, partners: list[Partner]) -> None:
        self.partners = partners
        super().__init__(query, reader)
        self.corridor = CorridorFilter(*(self.given.get(name, "") for name in CorridorFilter._fields))
        self.traffic = self._traffic()
        for name, words in zip(CorridorFilter._fields, (country_name, str, label, network_name), strict=True):
            values = {getattr(corridor, name) for corridor in (self.corridor, *self.traffic)} - {""}
            self.fields[name].widget.choices = [("", "Any"), *((value, words(value)) for value in sorted(values))]

    def clean_provider(self) -> str:
        return network_key(self.cleaned_data["provider"])

    @property
    def is_whole(self) -> bool:
        """False for one network's figures, while an upgrade has yet to find some of its payouts."""
        return not (self.corridor.provider and self.reader.is_finding_networks)

    @property
    def closed_month(self) -> date | None:
        """Its first day, if the period is one whole month that is over, and on all corridors and networks."""
        period, calendar = self.shown_period, self.reader.calendar
        first = calendar.day_of(period.since).replace(day=1)
        is_a_month = (period.since, period.until) == (calendar.start_of(first), calendar.start_of(next_month(first)))
        return first if is_a_month and period.until <= self.reader.now and not any(self.corridor) else None

    def scope(self, partner: Partner) -> Scope:
        return Scope(partner, self.shown_period.since, self.shown_period.until, self.corridor)

    def previous_scope(self, partner: Partner) -> Scope:
        return Scope(partner, *self.shown_period.previous, self.corridor)

    def step_scopes(self, partner: Partner) -> list[Scope]:
        return [Scope(partner, *step, self.corridor) for step in self.shown_period.steps(self.reader.now)]

    def _traffic(self) -> dict[CorridorFilter, dict[str, int]]:
        """About how many transfers each partner had on each corridor and network."""
        slugs, traffic = [partner.slug for partner in self.partners], dict[CorridorFilter, dict[str, int]]()
        days = [self.shown_period.since - DAY, self.shown_period.until]
        for slug, *corridor, count in db.execute(_TRAFFIC, [measures.TRANSFERS.name, TimeUnit.DAY.value, slugs, *days]):
            traffic.setdefault(CorridorFilter(*corridor), {})[slug] = int(count)
        return traffic
