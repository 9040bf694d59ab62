"""Which findings an address asks for. The figures and their lines both start here, so they agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import django_filters
from django import forms
from django.db.models import (
    Case,
    Count,
    Expression,
    ExpressionWrapper,
    F,
    Field,
    Func,
    IntegerField,
    JSONField,
    Q,
    QuerySet,
    Sum,
    TextField,
    Value,
    When,
)
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Coalesce, Greatest, Least
from django.http import QueryDict
from django.urls import reverse
from django.utils import timezone

from partners.models import Partner
from payouts.base import clock
from payouts.models import FeeLine, PostingKind
from payouts.models.fields import AmountField, labelled
from payouts.owed.wording import DEBTOR_WORDS
from payouts.policy.states import DiscrepancyKind
from payouts.reconcile.discrepancies.debts import DEBTORS, OWED_BY, Debts
from payouts.reconcile.discrepancies.queries import OPEN, OPEN_AMOUNT, posted_as, visible
from payouts.ui.lists import Selection, choice_filter, day_filter, model_filter

ANYONE = "anyone"
FIGURES = {"open": "Still open", PostingKind.RECOVERED: "Recovered", PostingKind.WRITTEN_OFF: "Written off"}
ORDERS = {
    "largest": ["currency", "-figure", "id"],
    "smallest": ["currency", "figure", "id"],
    "oldest": ["day", "id"],
    "newest": ["-day", "-id"],
}
_IS_OF_FEES = Q(kind=DiscrepancyKind.FEE_OVERCHARGED)


@dataclass(frozen=True)
class Age:
    """In days since the money moved."""

    words: str
    least: int | None
    most: int | None

    def fits(self, today: date) -> Q:
        old_enough = Q(day__lte=today - timedelta(days=self.least)) if self.least else Q()
        return old_enough & (Q(day__gte=today - timedelta(days=self.most)) if self.most else Q())


AGES = {
    "0-30": Age("0-30 days", None, 30),
    "31-60": Age("31-60 days", 31, 60),
    "61-90": Age("61-90 days", 61, 90),
    "91-": Age("Over 90 days", 91, None),
}


def today() -> date:
    return timezone.localdate(clock.now())


def fee_lines_between(since: date | None, until: date | None) -> QuerySet[FeeLine]:
    return FeeLine.objects.filter(excess__gt=0, day__range=(since or date.min, until or date.max))


class OwedPeriodForm(forms.Form):
    def clean(self) -> dict[str, Any]:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since > until:
            self.add_error("until", "The last day cannot be before the first.")
        return self.cleaned_data


class OwedFilter(django_filters.FilterSet):  # type: ignore[misc]
    """Adds `owed_by`, `still_open`, `payouts` and each `PostingKind`. A wrong rate counts only the period's fees."""

    partner = model_filter("Partner", Partner, null_label="No partner")
    since = day_filter("From", method="in_period")
    until = day_filter("To", method="in_period")

    class Meta:
        form = OwedPeriodForm

    def in_period(self, found: Debts, name: str, day: date) -> Debts:
        return found  # `filter_queryset` needs both ends at once

    def filter_queryset(self, found: Debts) -> Debts:
        since, until = self.form.cleaned_data.get("since"), self.form.cleaned_data.get("until")
        figures: dict[str, Any] = {"still_open": OPEN_AMOUNT, "payouts": F("payout_count")}
        figures |= {kind.value: posted_as(kind) for kind in PostingKind}
        if since or until:
            # Summed beforehand, since the query would sum a wrong rate's many lines again for every figure.
            fees = fee_lines_between(since, until).values_list("finding")
            rows = fees.annotate(Sum("excess"), Count("payout", distinct=True))
            sums, counts = {id_: total for id_, total, _ in rows}, {id_: count for id_, _, count in rows}
            in_period = Q(day__range=(since or date.min, until or date.max))
            found = found.filter((~_IS_OF_FEES & in_period) | (_IS_OF_FEES & Q(id__in=sums)))
            figures = {
                name: Case(When(_IS_OF_FEES, then=part), default=figures[name])
                for name, part in _figures_of_fees(sums, counts, since).items()
            }
        posted = {kind.value: figures.pop(kind) for kind in PostingKind}
        return super().filter_queryset(found.annotate(owed_by=OWED_BY, **figures).alias(**posted))  # type: ignore[no-any-return]


def _figures_of_fees(sums: dict[int, Decimal], counts: dict[int, int], since: date | None) -> dict[str, Any]:
    """What was recovered is set against the oldest fees, and what was written off against the next."""
    before = FeeLine.objects.filter(finding__in=sums, finding__posted__gt=0, day__lt=since or date.min)
    older = _by_finding(dict(before.values_list("finding").annotate(Sum("excess"))), AmountField())
    whole = _by_finding(sums, AmountField())

    def reaching(posted: Combinable) -> Expression:
        return Greatest(Least(posted - older, whole), Value(0), output_field=AmountField())

    posted, recovered = reaching(F("posted")), reaching(posted_as(PostingKind.RECOVERED))
    return {
        "still_open": Case(When(OPEN, then=whole - posted), default=Value(0), output_field=AmountField()),
        "payouts": _by_finding(counts, IntegerField()),
        PostingKind.RECOVERED.value: recovered,
        PostingKind.WRITTEN_OFF.value: ExpressionWrapper(posted - recovered, AmountField()),
    }


def _by_finding(numbers: Mapping[int, Decimal | int], kind: "Field[Any, Any]") -> Expression:
    """Each finding's own number, or 0."""
    table = Value({id_: str(number) for id_, number in numbers.items()}, JSONField())
    own = Func(table, Cast("id", TextField()), function="jsonb_extract_path_text", output_field=TextField())
    return Cast(Coalesce(own, Value("0", TextField())), kind)


class OwedLineFilter(OwedFilter):
    """Adds `figure` too, which is each finding's part of the figure that was opened."""

    in_view = ("partner", "owed_by", "figure", "kind", "age")

    owed_by = django_filters.ChoiceFilter(
        choices=[(ANYONE, "Anyone"), *((who.value, words.name) for who, words in DEBTOR_WORDS.items())],
        method="by_debtor",
        label="Owed by",
        empty_label=None,
    )
    figure = django_filters.ChoiceFilter(choices=FIGURES, method="by_figure", label="Show", empty_label=None)
    kind = choice_filter("Kind", labelled(DiscrepancyKind))
    age = choice_filter("Age", [(name, age.words) for name, age in AGES.items()], method="by_age")
    currency = django_filters.CharFilter(lookup_expr="iexact", label="Currency", widget=forms.HiddenInput)

    def by_debtor(self, found: Debts, name: str, who: str) -> Debts:
        return found.filter(owed_by__in=DEBTORS if who == ANYONE else [who])

    def by_figure(self, found: Debts, name: str, figure: str) -> Debts:
        may_have, part = (OPEN, F("still_open")) if figure == "open" else (Q(posted__gt=0), F(figure))
        found = found.filter(may_have).annotate(figure=part)
        return found.filter(figure__gt=0)

    def by_age(self, found: Debts, name: str, age: str) -> Debts:
        return found.filter(AGES[age].fits(today()))


def select_owed(query: QueryDict) -> Selection[Any]:
    """Closed findings too, for what was recovered and written off."""
    return Selection(visible(), OwedFilter, query, title="Money owed", path=reverse("owed"), orders=ORDERS)


def select_lines(query: QueryDict) -> Selection[Any]:
    return Selection(
        visible(),
        OwedLineFilter,
        query,
        title="Money owed",
        path=reverse("owed_lines"),
        orders=ORDERS,
        defaults={"owed_by": ANYONE, "figure": "open"},
    )
