"""The filters of the list of alerts."""

from datetime import date

import django_filters
from django.db.models import QuerySet

from partners.models import Partner
from payouts.base.calendar import end_of, start_of
from payouts.models import Alert
from payouts.policy.states import AlertKind, Severity
from payouts.roles import people_who_may
from payouts.ui.lists import choice_filter, day_filter, model_filter

Alerts = QuerySet[Alert]

# Finance tops up a float and an administrator mends credentials, so they work on alerts as operators do.
WORKING_ON_ALERTS = ("operate", "reconcile", "pause")
KIND_CHOICES = sorted(((kind.value, kind.traits.in_words) for kind in AlertKind), key=lambda choice: choice[1])


def _owner_choices() -> list[tuple[str, str]]:
    return list(people_who_may(*WORKING_ON_ALERTS).values_list("username", "username"))


class AlertFilter(django_filters.FilterSet):  # type: ignore[misc]
    in_view = ("kind", "partner", "severity", "acknowledged", "owner")

    kind = choice_filter("Kind", KIND_CHOICES)
    partner = model_filter("Partner", Partner)
    severity = choice_filter("Urgency", [(each.value, each.in_words) for each in Severity])
    acknowledged = choice_filter("Acknowledged", [("no", "No"), ("yes", "Yes")], method="by_acknowledgement")
    owner = choice_filter("Owner", _owner_choices, field_name="owner__username", null_label="Nobody")
    since = day_filter("Opened from", method="from_day")
    until = day_filter("Opened to", method="to_day")

    def by_acknowledgement(self, alerts: Alerts, name: str, answer: str) -> Alerts:
        return alerts.filter(acknowledged_at__isnull=answer == "no")

    def from_day(self, alerts: Alerts, name: str, day: date) -> Alerts:
        return alerts.filter(opened_at__gte=start_of(day))

    def to_day(self, alerts: Alerts, name: str, day: date) -> Alerts:
        return alerts.filter(opened_at__lt=end_of(day))
