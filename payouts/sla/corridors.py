"""The corridors that several partners carry, each of which leads to a comparison."""

from collections import Counter, defaultdict
from urllib.parse import urlencode

from django.urls import reverse

from partners.models import Partner
from payouts.sla.forms import PeriodForm, SlaForm
from payouts.sla.reading import CorridorFilter


def shared_corridors(form: SlaForm, within: CorridorFilter) -> dict[CorridorFilter, list[Partner]]:
    """Each with its partners, and without a network. The busiest come first, of both."""
    counts, by_slug = defaultdict[CorridorFilter, Counter[str]](Counter), {each.slug: each for each in form.partners}
    for corridor, transfers in sorted(form.traffic.items()):
        if all(wanted in ("", part) for wanted, part in zip(within, corridor, strict=True)):
            counts[corridor._replace(provider="")].update(transfers)
    return {
        corridor: [by_slug[slug] for slug in sorted(transfers, key=lambda slug: (-transfers[slug], slug))]
        for corridor, transfers in sorted(counts.items(), key=lambda each: -each[1].total())
        if len(transfers) > 1
    }


def corridor_query(corridor: CorridorFilter) -> dict[str, str]:
    return {name: value for name, value in corridor._asdict().items() if value}


def corridor_links(form: SlaForm, within: CorridorFilter) -> list[tuple[CorridorFilter, list[Partner], str]]:
    """Each with its partners, and the address of their comparison."""
    address, period = reverse("compare"), form.query(PeriodForm.base_fields)
    return [
        (corridor, partners, f"{address}?{urlencode(period | corridor_query(corridor))}")
        for corridor, partners in (shared_corridors(form, within) if form.is_valid() else {}).items()
    ]
