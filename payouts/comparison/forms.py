"""The corridor and the two partners that an address asks for."""

from django import forms
from django.http import QueryDict

from partners.models import Partner
from payouts.sla import charts, tables
from payouts.sla.forms import SlaForm
from payouts.sla.numbers import SlaNumbers
from payouts.sla.reading import CorridorFilter, SumsReader
from payouts.ui.panels import Panel


class ComparisonForm(SlaForm):
    first = forms.ChoiceField(label="Partner", required=False)
    second = forms.ChoiceField(label="Beside", required=False)
    field_order = ["first", "second"]

    def __init__(self, query: QueryDict, reader: SumsReader, partners: list[Partner]) -> None:
        super().__init__(query, reader, partners)
        by_slug = {partner.slug: partner for partner in partners}
        slugs = [self.cleaned_data.get(name, "") for name in ("first", "second")]
        self.pair = [by_slug[slug] for slug in slugs] if all(slugs) and self.is_valid() else []

    def full_clean(self) -> None:
        choices = [("", "Choose"), *((partner.slug, str(partner)) for partner in self.partners)]
        for field in self.fields.values():
            if isinstance(field, forms.ChoiceField):
                field.choices = choices
        super().full_clean()
        if self.cleaned_data.get("first") and self.cleaned_data["first"] == self.cleaned_data.get("second"):
            self.add_error("second", "Choose another partner than the first.")

    def shared_corridors(self) -> list[tuple[CorridorFilter, list[str]]]:
        """The busiest first, each with its two busiest partners of those that may be meant."""
        chosen = [slug for name in ("first", "second") if (slug := self.cleaned_data.get(name))]
        shared = []
        for corridor, counts in sorted(self.traffic.items(), key=lambda pair: (-sum(pair[1].values()), pair[0])):
            slugs = [*chosen, *sorted(counts.keys() - chosen, key=lambda slug: (-counts[slug], slug))][:2]
            fits = all(wanted in ("", part) for wanted, part in zip(self.corridor, corridor, strict=True))
            if (fits or len(chosen) == 2) and len(slugs) == 2 and counts.keys() >= set(slugs):
                shared.append((corridor, slugs))
        return shared

    def panels(self) -> list[Panel]:
        if not self.pair:
            return []
        pair = SlaNumbers.of([self.scope(partner) for partner in self.pair], self.reader)
        first, second = (SlaNumbers.of(self.step_scopes(partner), self.reader) for partner in self.pair)
        columns = [(str(numbers.scope.partner), numbers) for numbers in pair]
        return [
            charts.OverTime(self.shown_period, first).faults_side_by_side(second),
            charts.codes_side_by_side(pair),
            tables.targets_panel(columns),
            tables.numbers_panel(columns),
            tables.volume_panel(columns),
        ]
