from datetime import date
from functools import reduce
from operator import or_

import django_filters
from django import forms
from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse

from payouts.audit.log import record
from payouts.base.calendar import end_of, start_of
from payouts.models import AuditEntry
from payouts.models.approvals import SEARCHED_TEXT
from payouts.tables.writing import csv_response
from payouts.ui.access import needs, shown_text, user_of
from payouts.ui.lists import day_filter, every_row, page_of

Entries = QuerySet[AuditEntry]

NEWEST_FIRST = ["-at", "-id"]
EXPORTED = {"id": "ID", "at": "Time (UTC)", "actor": "Who", "action": "What", "subject": "Subject", "detail": "Detail"}
# Each with the starts of its actions.
KINDS = {
    "decisions": ("decision.", "bulk.", "batch."),
    "payouts": ("payout.", "check.", "alert."),
    "sending": ("sending.", "recovery."),
    "reconciliation": ("statement.", "mapping.", "discrepancy.", "month."),
    "settings": ("partner.", "route.", "maintenance.", "channel.", "api_key.", "two_people.", "proposal.", "rule."),
    "limits": ("ceiling.", "daily_total."),
    "webhooks": ("endpoint.", "webhook."),
    "security": ("sign_in.", "two_step.", "security.", "encryption_key.", "command."),
    "roles": ("user.", "role.", "permission.", "group"),
    "exports": ("export.", "report."),
}


class AuditFilter(django_filters.FilterSet):  # type: ignore[misc]
    text = django_filters.CharFilter(
        method="by_text",
        label="Containing",
        max_length=300,
        widget=forms.SearchInput({"placeholder": "Any words"}),
    )
    kind = django_filters.ChoiceFilter(
        method="by_kind", label="Kind", choices=[(kind, kind.capitalize()) for kind in KINDS], empty_label="Any"
    )
    since = day_filter("From", "from_day")
    until = day_filter("To", "to_day")

    def by_text(self, entries: Entries, name: str, text: str) -> Entries:
        words = (Q(text__contains=Lower(Value(word))) for word in text.split())
        return entries.alias(text=SEARCHED_TEXT).filter(*words)

    def by_kind(self, entries: Entries, name: str, kind: str) -> Entries:
        return entries.filter(reduce(or_, (Q(action__startswith=start) for start in KINDS[kind])))

    def from_day(self, entries: Entries, name: str, day: date) -> Entries:
        return entries.filter(at__gte=start_of(day))

    def to_day(self, entries: Entries, name: str, day: date) -> Entries:
        return entries.filter(at__lte=end_of(day))


@needs("view_audit")
def log(request: HttpRequest) -> HttpResponse:
    filters = AuditFilter(request.GET, AuditEntry.objects.all())
    page = page_of(filters.qs if filters.is_valid() else AuditEntry.objects.none(), request.GET, NEWEST_FIRST)
    return render(request, "audit/log.html", {"form": filters.form, "page": page})


@needs("view_audit")
def export(request: HttpRequest) -> HttpResponseBase:
    filters = AuditFilter(request.GET, AuditEntry.objects.all())
    if not filters.is_valid():
        return redirect(f"{reverse('audit')}?{request.GET.urlencode()}")
    record(user_of(request), "export.made", "Audit log", request.GET.urlencode())
    shown = (
        row | {"detail": shown_text(request, row["detail"])} for row in every_row(filters.qs, NEWEST_FIRST, *EXPORTED)
    )
    rows = ([row[name] for name in EXPORTED] for row in shown)
    return csv_response("audit-log.csv", list(EXPORTED.values()), rows)
