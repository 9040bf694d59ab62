from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

import django_filters
from django import forms
from django.core.exceptions import BadRequest, ValidationError
from django.db.models import F
from django.http import QueryDict
from django.urls import reverse

from partners.errors import ErrorCode
from partners.models import Partner
from payouts.alerts.incidents import payouts_of
from payouts.base.calendar import end_of, start_of
from payouts.base.ids import first_id
from payouts.models import Alert, Call, Payout
from payouts.models.fields import choices
from payouts.policy.states import NOT_OVER, Reason, State
from payouts.review.queues import Payouts, Queue, WaitsFor, waits_for
from payouts.review.search import search
from payouts.roles import operator_choices
from payouts.sla.drilldown import Drilldown
from payouts.ui.lists import choice_filter, day_filter

NONE = "null"  # in a URL, for a value that is missing


class BehindField(forms.CharField):
    def clean(self, value: Any) -> Drilldown | None:
        try:
            return Drilldown.read(text) if (text := super().clean(value)) else None
        except (ValueError, OverflowError):
            raise ValidationError("This is not a link that the SLA gave.") from None


class BehindFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = BehindField

    def filter(self, payouts: Payouts, behind: Drilldown | None) -> Payouts:
        return behind.narrow(payouts) if behind else payouts


class PayoutFilter(django_filters.FilterSet):  # type: ignore[misc]
    """A hidden field is set by a link or the search box, and shown as something to remove."""

    q = django_filters.CharFilter(method="by_search", label="Search", max_length=300, widget=forms.HiddenInput)
    state = choice_filter("State", choices(State))
    partner = django_filters.ModelChoiceFilter(queryset=Partner.objects.all(), label="Partner", empty_label="Any")
    error_code = choice_filter("Error code", choices(ErrorCode))
    watched = choice_filter("Kind", [("False", "Ordered"), ("True", "Watched")])
    since = day_filter("From", "from_day")
    until = day_filter("To", "to_day")
    overdue = choice_filter("Overdue", [("True", "Yes")], widget=forms.HiddenInput)
    alert = django_filters.ModelChoiceFilter(
        queryset=Alert.objects.all(), method="by_alert", label="Alert", widget=forms.HiddenInput
    )
    behind = BehindFilter(label="Behind", widget=forms.HiddenInput)
    unrecognised = django_filters.NumberFilter(
        method="by_reply_group",
        label="Waiting on replies of group",
        decimal_places=0,
        max_digits=19,
        widget=forms.HiddenInput,
    )

    def by_reply_group(self, payouts: Payouts, name: str, key: Decimal) -> Payouts:
        calls = Call.objects.filter(
            partner__in=list(Partner.objects.values_list("slug", flat=True)), reply_group=int(key)
        )
        return payouts.filter(state__in=NOT_OVER, id__in=calls.values("payout"))

    def by_alert(self, payouts: Payouts, name: str, alert: Alert) -> Payouts:
        return payouts.filter(id__in=payouts_of(alert).values("payout"))

    def by_search(self, payouts: Payouts, name: str, text: str) -> Payouts:
        return search(payouts, text)

    # Ids sort by time, so the primary key serves these.
    def from_day(self, payouts: Payouts, name: str, day: date) -> Payouts:
        return payouts.filter(id__gte=first_id(start_of(day)))

    def to_day(self, payouts: Payouts, name: str, day: date) -> Payouts:
        return payouts.filter(id__lt=first_id(end_of(day)))


class QueueFilter(PayoutFilter):
    state = choice_filter("State", choices(State), widget=forms.HiddenInput)
    error_code = choice_filter("Error code", choices(ErrorCode), null_label="None")
    waits_for = choice_filter("Status", WaitsFor.choices, method="by_waits_for")
    assignee = choice_filter(
        "Assigned to", operator_choices, field_name="case__assignee__username", null_label="Nobody"
    )
    reason = choice_filter("Cause", choices(Reason), null_label="None", widget=forms.HiddenInput)
    reply = django_filters.CharFilter(method="by_reply", label="Reply", widget=forms.HiddenInput)
    currency = django_filters.CharFilter(label="Currency", lookup_expr="iexact", widget=forms.HiddenInput)
    ticket = django_filters.CharFilter(method="by_ticket", label="Ticket", widget=forms.HiddenInput)

    def by_waits_for(self, payouts: Payouts, name: str, whom: str) -> Payouts:
        return payouts.alias(whom=waits_for()).filter(whom=whom)

    def by_reply(self, payouts: Payouts, name: str, reply: str) -> Payouts:
        return payouts.filter(reply=None if reply == NONE else reply)

    def by_ticket(self, payouts: Payouts, name: str, ticket: str) -> Payouts:
        return payouts.filter(case__ticket=ticket, case__asked_in=F("state"))


class Filtered:
    """The filters in a list's URL."""

    def __init__(self, filters: django_filters.FilterSet, query: QueryDict) -> None:
        self.form: forms.Form = filters.form
        self.is_valid: bool = filters.is_valid()
        self.query = {name: str(query[name]) for name in self.form.fields if query.get(name)}

    @property
    def hidden(self) -> list[tuple[str, str]]:
        """The filters in force that have no field on the page: each in words, and the query without it."""
        return [
            (self._in_words(name), urlencode({other: value for other, value in self.query.items() if other != name}))
            for name in self.query
            if self.form[name].is_hidden
        ]

    def _in_words(self, name: str) -> str:
        field, value = self.form.fields[name], self.query[name]
        if isinstance(chosen := self.form.cleaned_data.get(name), Drilldown | Alert):
            return f"{field.label}: {chosen}"
        labels = {str(key): text for key, text in getattr(field, "choices", ())}
        return f"{field.label}: {'None' if value == NONE else labels.get(value, value)}"


class Selection(Filtered):
    """A list with the filters in its URL. A filter that is not valid selects nothing."""

    def __init__(self, queue: Queue, query: QueryDict, ticked: Sequence[str] = ()) -> None:
        self.queue, self.ticked = queue, ticked or query.getlist("only")
        filters = (QueueFilter if queue.has_groups else PayoutFilter)(query, Payout.objects.filter(queue.condition))
        super().__init__(filters, query)
        self.payouts: Payouts = filters.qs if self.is_valid else Payout.objects.none()
        if self.ticked:
            try:
                self.payouts = self.payouts.filter(id__in=list(map(UUID, self.ticked)))
            except ValueError:
                raise BadRequest from None

    def __str__(self) -> str:
        return ", ".join(
            [
                f"those ticked in {self.queue.title}" if self.ticked else self.queue.title,
                *(self._in_words(name) for name in self.query),
            ]
        )

    @property
    def url(self) -> str:
        return f"{reverse('queue', args=[self.queue.name])}?{urlencode(self.query)}"
