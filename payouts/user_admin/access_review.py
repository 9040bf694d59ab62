"""Who holds which role and key, as a page and as a file to keep."""

from collections.abc import Iterator

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render

from payouts import roles
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import ApiKey, GroupMapping
from payouts.tables.writing import csv_response
from payouts.ui.access import needs, user_of
from payouts.user_admin.summaries import AccessSummary, with_access

HEADINGS = ["Kind", "Name", "Whose", "Roles or scopes", "Signs in with", "Status", "Added (UTC)", "Last used (UTC)"]


@needs("view_audit")
def page(request: HttpRequest) -> HttpResponse:
    people, mappings = _people(), list(GroupMapping.objects.order_by("group"))
    held_roles = [
        {
            "name": role.name,
            "description": roles.describe(role),
            "holders": [each.user.username for each in people if role in each.user.groups.all()],
            "groups": [each.group for each in mappings if each.role_id == role.pk],
        }
        for role in roles.every_role()
    ]
    context = {"people": people, "roles": held_roles, "keys": _keys(), "has_groups": bool(mappings)}
    return render(request, "user_admin/access_review.html", context | {"now": clock.now()})


@needs("view_audit")
def export(request: HttpRequest) -> HttpResponseBase:
    audit.record(user_of(request), "export.made", "Access review")
    return csv_response(f"access-review-{clock.now():%Y-%m-%d}.csv", HEADINGS, list(_rows()))


def _rows() -> Iterator[list[object]]:
    for each in _people():
        user = each.user
        yield [
            "User",
            user.username,
            each.person,
            each.roles,
            each.signs_in_with,
            each.status,
            user.date_joined,
            user.last_login,
        ]
    for key in _keys():
        whose = f"Seen by {key.made_by}" if key.made_by else "Made by a command"
        status = "Waits to be confirmed" if key.suspended_at else "Active"
        yield [
            "API key",
            key.name,
            whose,
            ", ".join(key.scopes),
            f"{key.prefix}…",
            status,
            key.created_at,
            key.last_used_at,
        ]
    for mapping in GroupMapping.objects.select_related("role").order_by("group"):
        yield ["Group", mapping.group, "", mapping.role.name.capitalize(), "Single sign-on", "Active", None, None]


def _people() -> list[AccessSummary]:
    return [AccessSummary(user) for user in with_access(User.objects.filter(is_active=True).order_by("username"))]


def _keys() -> QuerySet[ApiKey]:
    return ApiKey.objects.filter(revoked_at=None).select_related("made_by").order_by("name")
