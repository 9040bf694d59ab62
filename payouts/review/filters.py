"""The filters and orders of the lists of payouts."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from decimal import Decimal
from typing import Any

import django_filters
from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from partners.codes import currency_code, named_country
from partners.errors import ErrorCode
from partners.models import Partner
from payouts.alerts.incidents import payouts_of
from payouts.base.calendar import end_of, start_of
from payouts.models import Alert, Call, Payout
from payouts.models.fields import labelled
from payouts.policy.states import NOT_OVER, Reason, State
from payouts.review.facets import MetadataPair
from payouts.review.queues import IS_ASKED, Payouts, Queue, WaitsFor, waits_for
from payouts.review.search import MAX_SEARCH_CHARACTERS, Lookup, Seeker, find_payouts
from payouts.review.typed_amounts import read_typed_amount
from payouts.roles import operator_choices
from payouts.sla.drilldown import Drilldown
from payouts.ui.access import may
from payouts.ui.lists import NONE, Selection, choice_filter, day_filter, model_filter

ORDERS_BY_TIME = {"newest": ["-id"], "oldest": ["id"]}
ORDERS = {
    "oldest": ["id"],
    "newest": ["-id"],
    "largest": ["currency", "-amount", "id"],
    "smallest": ["currency", "amount", "id"],
    "partner": ["partner_id", "id"],
    "reference": ["reference", "id"],
}


class DrilldownField(forms.CharField):
    def clean(self, value: Any) -> Drilldown | None:
        try:
            return Drilldown.read(text) if (text := super().clean(value)) else None
        except (ValueError, OverflowError):
            raise ValidationError("This is not a link that the SLA gave.") from None


class DrilldownFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = DrilldownField

    def filter(self, payouts: Payouts, drilldown: Drilldown | None) -> Payouts:
        return drilldown.narrow(payouts) if drilldown else payouts


class LookupField(forms.CharField):
    """Text, which `read` turns into a part of a `Lookup`."""

    def __init__(self, *, read: Callable[[str], object], **options: Any) -> None:
        super().__init__(max_length=MAX_SEARCH_CHARACTERS, **options)
        self.read = read

    def clean(self, value: Any) -> object:
        try:
            return self.read(text) if (text := super().clean(value)) else None
        except ValueError as error:
            raise ValidationError(str(error)) from None


class LookupFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = LookupField


def _lookup_filter(label: str, example: str, read: Callable[[str], object] = str) -> LookupFilter:
    return LookupFilter(label=label, read=read, widget=forms.TextInput({"placeholder": f"Such as {example}"}))


def _amount(text: str) -> Decimal:
    if not (typed := read_typed_amount(text)):
        raise ValueError("Give a number, such as 2,500.50.")
    if typed.currency:
        raise ValueError(f"Give only the number here, and put {typed.currency} under Currency.")
    return typed.readings[0]


def _lookup_of(given: dict[str, Any]) -> Lookup:
    parts: dict[str, Any] = given | {
        "partner": given["partner"] and given["partner"].slug,
        "watched": given["watched"] == "True" if given["watched"] else None,
        "since": given["since"] and start_of(given["since"]),
        "until": given["until"] and end_of(given["until"]),
    }
    return Lookup(**{name: value for name, value in parts.items() if value is not None})


class PayoutFilter(django_filters.FilterSet):  # type: ignore[misc]
    """A hidden field is set by a link or the search box, and shown as something to remove.

    The filters in `looked_up` are applied all together, by `find_payouts`.
    """

    in_view: tuple[str, ...] = ("state", "partner", "since", "until")
    looked_up = frozenset(each.name for each in fields(Lookup))

    q = LookupFilter(label="Search", read=str, widget=forms.HiddenInput)
    state = choice_filter("State", labelled(State))
    partner = model_filter("Partner", Partner)
    amount = _lookup_filter("Amount", "2,500.50", _amount)
    min_amount = _lookup_filter("Amount at least", "1,000", _amount)
    max_amount = _lookup_filter("Amount at most", "5,000", _amount)
    currency = _lookup_filter("Currency", "ZMW", lambda text: currency_code(text, may_be_withdrawn=True))
    country = _lookup_filter("Country", "Zambia", named_country)
    provider = _lookup_filter("Network", "MTN")
    metadata = _lookup_filter("Metadata", "employer=Acme", MetadataPair.read)
    error_code = choice_filter("Error code", labelled(ErrorCode))
    watched = choice_filter("Kind", [("False", "Sent by Payout Desk"), ("True", "Watched")])
    since = day_filter("From")
    until = day_filter("To")
    overdue = choice_filter("Overdue", [("True", "Yes")], widget=forms.HiddenInput)
    alert = model_filter("Alert", Alert, method="by_alert", widget=forms.HiddenInput)
    behind = DrilldownFilter(label="Behind", widget=forms.HiddenInput)
    unrecognised = django_filters.NumberFilter(
        method="by_reply_group",
        label="Waiting on unrecognised reply",
        decimal_places=0,
        max_digits=19,
        widget=forms.HiddenInput,
    )
    following = django_filters.UUIDFilter(
        field_name="id", lookup_expr="gt", label="Created after the payout", widget=forms.HiddenInput
    )

    def filter_queryset(self, queryset: Payouts) -> Payouts:
        """Behind a figure, a day is the SLA's, and an error code is a counted attempt's and not the payout's latest."""
        if self.errors:
            return queryset.none()
        given = self.form.cleaned_data
        behind: Drilldown | None = given.get("behind")
        if behind and behind.counts_attempts and given.get("error_code"):
            given |= {"behind": replace(behind, code=given["error_code"]), "error_code": ""}
        with timezone.override(behind.calendar.zone) if behind else nullcontext():
            lookup = _lookup_of({name: given[name] for name in self.looked_up})
            for name in (each for each in given if each not in self.looked_up):
                queryset = self.filters[name].filter(queryset, given[name])
        return find_payouts(queryset, lookup, Seeker(str(self.request.user), may(self.request, "view_account")))

    def by_reply_group(self, payouts: Payouts, name: str, key: Decimal) -> Payouts:
        calls = Call.objects.filter(
            partner__in=list(Partner.objects.values_list("slug", flat=True)), reply_group=int(key)
        )
        return payouts.filter(state__in=NOT_OVER, id__in=calls.values("payout"))

    def by_alert(self, payouts: Payouts, name: str, alert: Alert) -> Payouts:
        return payouts.filter(id__in=payouts_of(alert).values("payout"))


class QueueFilter(PayoutFilter):
    in_view = ("partner", "error_code", "waits_for", "assignee")
    looked_up = PayoutFilter.looked_up - {"currency"}  # the queues' own index has it

    state = choice_filter("State", labelled(State), widget=forms.HiddenInput)
    error_code = choice_filter("Error code", labelled(ErrorCode), null_label="None")
    waits_for = choice_filter("Status", WaitsFor.choices, method="by_waits_for")
    assignee = choice_filter(
        "Assigned to", operator_choices, field_name="case__assignee__username", null_label="Nobody"
    )
    reason = choice_filter(
        "Cause", [(each.value, each.in_words) for each in Reason], null_label="None", widget=forms.HiddenInput
    )
    reply = django_filters.CharFilter(method="by_reply", label="Reply", widget=forms.HiddenInput)
    ticket = django_filters.CharFilter(method="by_ticket", label="Ticket", widget=forms.HiddenInput)

    def by_waits_for(self, payouts: Payouts, name: str, status: str) -> Payouts:
        return payouts.alias(status=waits_for()).filter(status=status)

    def by_reply(self, payouts: Payouts, name: str, reply: str) -> Payouts:
        return payouts.filter(reply=None if reply == NONE else reply)

    def by_ticket(self, payouts: Payouts, name: str, ticket: str) -> Payouts:
        return payouts.filter(IS_ASKED, case__ticket=ticket)


def select_payouts(queue: Queue, request: HttpRequest, ticked: Sequence[str] = ()) -> Selection[Payout]:
    return Selection(
        Payout.objects.filter(queue.condition),
        QueueFilter if queue.has_groups else PayoutFilter,
        request.GET,
        request=request,
        title=queue.title,
        path=reverse("queue", args=[queue.name]),
        orders=ORDERS if queue.has_groups else ORDERS_BY_TIME,
        ticked=ticked,
        ticked_title=f"those ticked in {queue.title}",
    )
