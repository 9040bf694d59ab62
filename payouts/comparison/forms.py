"""The corridor and the partners that an address asks for."""

from django import forms
from django.http import QueryDict

from partners.models import Partner
from payouts.comparison.carriers import read_carriers
from payouts.comparison.pairs import PartnerPair, ranked_pairs
from payouts.sla.corridors import shared_corridors
from payouts.sla.forms import SlaForm
from payouts.sla.reading import CorridorFilter, SumsReader


class ComparisonForm(SlaForm):
    folded_names = ("since", "until")

    first = forms.ChoiceField(label="Partner", required=False)
    second = forms.ChoiceField(label="Beside", required=False)

    def __init__(self, query: QueryDict, reader: SumsReader, partners: list[Partner]) -> None:
        super().__init__(query, reader, partners)
        self.chosen = [slug for name in ("first", "second") if (slug := self.given.get(name))]

    def full_clean(self) -> None:
        choices = [("", "The best"), *((partner.slug, str(partner)) for partner in self.partners)]
        for field in self.fields.values():
            if isinstance(field, forms.ChoiceField):
                field.choices = choices
        super().full_clean()
        if self.cleaned_data.get("first") and self.cleaned_data["first"] == self.cleaned_data.get("second"):
            self.add_error("second", "Choose another partner than the first.")

    @property
    def names_a_corridor(self) -> bool:
        return all([self.corridor.country, self.corridor.currency, self.corridor.method])

    def busiest_corridor(self) -> CorridorFilter | None:
        """Of the shared ones that fit what was asked."""
        return next(iter(self._fitting()), None)

    def pairs(self) -> list[PartnerPair]:
        """Every two of the corridor's partners, the best two first."""
        if not (self.is_valid() and self.names_a_corridor and (fitting := self._fitting())):
            return []
        (partners,) = fitting.values()
        partners.sort(key=lambda each: self.chosen.index(each.slug) if each.slug in self.chosen else len(self.chosen))
        return ranked_pairs(read_carriers([self.scope(each) for each in partners], self.reader))

    def is_chosen(self, pair: PartnerPair) -> bool:
        return {each.scope.partner.slug for each in pair.both} >= set(self.chosen)

    def _fitting(self) -> dict[CorridorFilter, list[Partner]]:
        return {
            corridor: partners
            for corridor, partners in shared_corridors(self, self.corridor).items()
            if {each.slug for each in partners} >= set(self.chosen)
        }
