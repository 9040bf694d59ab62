"""The filters and orders of the lists of payouts."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from decimal import Decimal
from typing import Any

import django_filters
from django import forms
from django.core.exceptions import ValidationError
from django.db.models import F
from django.http import QueryDict
from django.urls import reverse
from django.utils import timezone

from partners.errors import ErrorCode
from partners.models import Partner
from payouts.alerts.incidents import payouts_of
from payouts.models import Alert, Call, Payout
from payouts.models.fields import choices
from payouts.policy.states import NOT_OVER, Reason, State
from payouts.review.queues import Payouts, Queue, WaitsFor, waits_for
from payouts.review.search import search
from payouts.roles import operator_choices
from payouts.sla.drilldown import Drilldown
from payouts.ui.lists import NONE, CreatedBetween, Selection, choice_filter, day_filter, model_filter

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


class PayoutFilter(CreatedBetween):
    """A hidden field is set by a link or the search box, and shown as something to remove."""

    q = django_filters.CharFilter(method="by_search", label="Search", max_length=300, widget=forms.HiddenInput)
    state = choice_filter("State", choices(State))
    partner = model_filter("Partner", Partner)
    error_code = choice_filter("Error code", choices(ErrorCode))
    watched = choice_filter("Kind", [("False", "Ordered"), ("True", "Watched")])
    since = day_filter("From", method="from_day")
    until = day_filter("To", method="to_day")
    overdue = choice_filter("Overdue", [("True", "Yes")], widget=forms.HiddenInput)
    alert = model_filter("Alert", Alert, method="by_alert", widget=forms.HiddenInput)
    behind = DrilldownFilter(label="Behind", widget=forms.HiddenInput)
    unrecognised = django_filters.NumberFilter(
        method="by_reply_group",
        label="Waiting on replies of group",
        decimal_places=0,
        max_digits=19,
        widget=forms.HiddenInput,
    )

    def filter_queryset(self, queryset: Payouts) -> Payouts:
        """Behind a figure, a day is the SLA's, and an error code is a counted attempt's and not the payout's latest."""
        given = self.form.cleaned_data
        behind: Drilldown | None = given.get("behind")
        if behind and behind.counts_attempts and given.get("error_code"):
            given |= {"behind": replace(behind, code=given["error_code"]), "error_code": ""}
        with timezone.override(behind.calendar.zone) if behind else nullcontext():
            payouts: Payouts = super().filter_queryset(queryset)
        return payouts

    def by_reply_group(self, payouts: Payouts, name: str, key: Decimal) -> Payouts:
        calls = Call.objects.filter(
            partner__in=list(Partner.objects.values_list("slug", flat=True)), reply_group=int(key)
        )
        return payouts.filter(state__in=NOT_OVER, id__in=calls.values("payout"))

    def by_alert(self, payouts: Payouts, name: str, alert: Alert) -> Payouts:
        return payouts.filter(id__in=payouts_of(alert).values("payout"))

    def by_search(self, payouts: Payouts, name: str, text: str) -> Payouts:
        return search(payouts, text)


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

    def by_waits_for(self, payouts: Payouts, name: str, status: str) -> Payouts:
        return payouts.alias(status=waits_for()).filter(status=status)

    def by_reply(self, payouts: Payouts, name: str, reply: str) -> Payouts:
        return payouts.filter(reply=None if reply == NONE else reply)

    def by_ticket(self, payouts: Payouts, name: str, ticket: str) -> Payouts:
        return payouts.filter(case__ticket=ticket, case__asked_in=F("state"))


def select_payouts(queue: Queue, query: QueryDict, ticked: Sequence[str] = ()) -> Selection[Payout]:
    return Selection(
        Payout.objects.filter(queue.condition),
        QueueFilter if queue.has_groups else PayoutFilter,
        query,
        title=queue.title,
        path=reverse("queue", args=[queue.name]),
        orders=ORDERS if queue.has_groups else ORDERS_BY_TIME,
        ticked=ticked,
        ticked_title=f"those ticked in {queue.title}",
    )
