from datetime import UTC, date, datetime, time

import django_filters
from django import forms
from django.db.models import Q, QuerySet

from partners.errors import ErrorCode
from partners.models import Partner
from payouts.ids import first_id
from payouts.models import Payout, Transfer
from payouts.models.fields import choices
from payouts.policy.states import State

Payouts = QuerySet[Payout]

# A payout can be overdue in any state, as when a cancelled one turns out to be live.
IN_QUESTION = Q(state=State.UNSURE) | Q(overdue=True)


class QueueFilter(django_filters.FilterSet):  # type: ignore[misc]
    reference = django_filters.CharFilter(
        method="by_reference", label="Reference", widget=forms.SearchInput({"placeholder": "Payout or transfer"})
    )
    partner = django_filters.ModelChoiceFilter(queryset=Partner.objects.all(), label="Partner", empty_label="Any")
    error_code = django_filters.ChoiceFilter(choices=choices(ErrorCode), label="Error code", empty_label="Any")
    watched = django_filters.ChoiceFilter(
        choices=[("False", "Ordered"), ("True", "Watched")], label="Kind", empty_label="Any"
    )
    since = django_filters.DateFilter(method="from_day", label="From", widget=forms.DateInput({"type": "date"}))
    until = django_filters.DateFilter(method="to_day", label="To", widget=forms.DateInput({"type": "date"}))

    def by_reference(self, payouts: Payouts, name: str, reference: str) -> Payouts:
        ids = Payout.objects.filter(reference=reference).values_list("id")
        return payouts.filter(id__in=ids.union(Transfer.objects.filter(reference=reference).values_list("payout")))

    # Ids sort by time, so the primary key serves these.
    def from_day(self, payouts: Payouts, name: str, day: date) -> Payouts:
        return payouts.filter(id__gte=first_id(datetime.combine(day, time(), UTC)))

    def to_day(self, payouts: Payouts, name: str, day: date) -> Payouts:
        return payouts.filter(id__lt=first_id(datetime.combine(day, time.max, UTC)))


class PayoutFilter(QueueFilter):
    state = django_filters.ChoiceFilter(choices=choices(State), label="State", empty_label="Any")
