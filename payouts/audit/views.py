"""The audit log's page and its export."""

from datetime import date
from functools import reduce
from operator import or_
from typing import NamedTuple

import django_filters
from django import forms
from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse

from payouts.audit.changes import changes_in_words
from payouts.audit.log import record
from payouts.base.calendar import end_of, start_of
from payouts.models import AuditEntry
from payouts.models.approvals import SEARCHED_TEXT
from payouts.ui.access import needs, shown_text, user_of
from payouts.ui.lists import Selection, choice_filter, csv_export, day_filter, every_row

Entries = QuerySet[AuditEntry]

NEWEST_FIRST = ["-at", "-id"]
EXPORTED = {"id": "ID", "at": "Time (UTC)", "actor": "Who", "action": "What", "subject": "Subject", "detail": "Detail"}
OTHER = "other"  # what no kind names, so that a filter can reach every entry


class Kind(NamedTuple):
    label: str
    topics: tuple[str, ...]  # an action's topic is what comes before its dot


KINDS = {
    "decisions": Kind("Decisions and payout files", ("decision", "bulk", "batch")),
    "payouts": Kind("Payouts", ("payout", "check")),
    "alerts": Kind("Alerts", ("alert",)),
    "sending": Kind("Pauses and recovery", ("sending", "recovery")),
    "reconciliation": Kind(
        "Reconciliation",
        ("statement", "rejected_file", "import", "ledger", "mapping", "source", "discrepancy", "month"),
    ),
    "claims": Kind("Claims", ("claim", "company")),
    "proposals": Kind("Proposed changes", ("proposal",)),
    "rules": Kind("Rules", ("rule",)),
    "settings": Kind("Settings", ("partner", "route", "maintenance", "channel", "api_key", "two_people")),
    "tariffs": Kind("Tariffs and credits", ("tariff", "credit")),
    "limits": Kind("Limits", ("ceiling", "daily_total")),
    "webhooks": Kind("Webhooks", ("endpoint", "webhook")),
    "security": Kind("Security", ("sign_in", "two_step", "security", "encryption_key", "command")),
    "roles": Kind("Users and roles", ("user", "role", "permission", "group", "group_permission")),
    "personal_data": Kind("Personal data", ("personal_data",)),
    "exports": Kind("Exports and reports", ("export", "report")),
}


class AuditFilter(django_filters.FilterSet):  # type: ignore[misc]
    text = django_filters.CharFilter(
        method="by_text",
        label="Containing",
        max_length=300,
        widget=forms.SearchInput({"placeholder": "Any words"}),
    )
    kind = choice_filter(
        "Kind", [*((name, kind.label) for name, kind in KINDS.items()), (OTHER, "Anything else")], method="by_kind"
    )
    since = day_filter("From", method="from_day")
    until = day_filter("To", method="to_day")

    def by_text(self, entries: Entries, name: str, text: str) -> Entries:
        words = (Q(text__contains=Lower(Value(word))) for word in text.split())
        return entries.alias(text=SEARCHED_TEXT).filter(*words)

    def by_kind(self, entries: Entries, name: str, kind: str) -> Entries:
        return entries.exclude(_of(*KINDS.values())) if kind == OTHER else entries.filter(_of(KINDS[kind]))

    def from_day(self, entries: Entries, name: str, day: date) -> Entries:
        return entries.filter(at__gte=start_of(day))

    def to_day(self, entries: Entries, name: str, day: date) -> Entries:
        return entries.filter(at__lte=end_of(day))


@needs("view_audit")
def log(request: HttpRequest) -> HttpResponse:
    selection = _select(request)
    page = selection.page()
    entries = [(each, changes_in_words(each)) for each in page.rows]
    return render(request, "audit/log.html", {"selection": selection, "page": page, "entries": entries})


@needs("view_audit")
def export(request: HttpRequest) -> HttpResponseBase:
    selection = _select(request)
    if not selection.is_valid:
        return redirect(selection.url)
    record(user_of(request), "export.made", "Audit log", request.GET.urlencode())
    rows = every_row(selection.rows, selection.order, *EXPORTED)
    return csv_export("audit-log.csv", EXPORTED, (row | {"detail": shown_text(request, row["detail"])} for row in rows))


def _of(*kinds: Kind) -> Q:
    return reduce(or_, (Q(action__startswith=f"{topic}.") for kind in kinds for topic in kind.topics))


def _select(request: HttpRequest) -> Selection[AuditEntry]:
    entries, orders = AuditEntry.objects.all(), {"newest": NEWEST_FIRST}
    return Selection(entries, AuditFilter, request.GET, title="Audit log", path=reverse("audit"), orders=orders)
