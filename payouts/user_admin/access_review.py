"""Who holds which role and key, as a page and as a file to keep."""

from collections.abc import Iterator
from typing import NamedTuple

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.text import capfirst

from payouts import roles
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import ApiKey, GroupMapping
from payouts.tables.writing import csv_response
from payouts.ui.access import needs, user_of
from payouts.user_admin.summaries import AccessSummary, with_access

HEADINGS = ["Kind", "Name", "Whose", "Roles or scopes", "Signs in with", "Status", "Added (UTC)", "Last used (UTC)"]


class HeldRole(NamedTuple):
    name: str
    description: str
    holders: list[str]
    groups: list[str]  # of the identity provider


@needs("view_audit")
def page(request: HttpRequest) -> HttpResponse:
    people = _people()
    held = _roles(people)
    context = {"people": people, "roles": held, "keys": _keys(), "has_groups": any(each.groups for each in held)}
    return render(request, "user_admin/access_review.html", context | {"now": clock.now()})


@needs("view_audit")
def export(request: HttpRequest) -> HttpResponseBase:
    audit.record(user_of(request), "export.made", "Access review")
    return csv_response(f"access-review-{clock.now():%Y-%m-%d}.csv", HEADINGS, list(_rows()))


def _rows() -> Iterator[list[object]]:
    people = _people()
    for each in people:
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
    for key, warning in _keys():
        whose = f"Seen by {key.made_by}" if key.made_by else "Made by a command"
        status = "Waits to be confirmed" if key.suspended_at else "Active"
        yield [
            "API key",
            key.name,
            whose,
            ", ".join(key.scopes),
            f"{key.prefix}…",
            ". ".join(filter(None, [status, warning])),
            key.created_at,
            key.last_used_at,
        ]
    for role in _roles(people):
        yield ["Role", role.name, ", ".join(role.holders), role.description, "", "Active", None, None]
        for group in role.groups:
            yield ["Group", group, "", role.name, "Single sign-on", "Active", None, None]


def _people() -> list[AccessSummary]:
    return [AccessSummary(user) for user in with_access(User.objects.filter(is_active=True).order_by("username"))]


def _roles(people: list[AccessSummary]) -> list[HeldRole]:
    mappings = list(GroupMapping.objects.order_by("group"))
    return [
        HeldRole(
            capfirst(role.name),
            roles.describe(role),
            [each.user.username for each in people if role in each.user.groups.all()],
            [each.group for each in mappings if each.role_id == role.pk],
        )
        for role in roles.every_role()
    ]


def _keys() -> list[tuple[ApiKey, str]]:
    """Each with a warning, if whoever has seen it may have left."""
    keys = ApiKey.objects.filter(revoked_at=None).select_related("made_by__identity").order_by("name")
    return [(key, _warning_about(key.made_by) if key.made_by else "") for key in keys]


def _warning_about(user: User) -> str:
    if not user.is_active:
        return "Deactivated: replace the key"
    is_signed_out = hasattr(user, "identity") and not user.identity.checked_at
    return "Signed out: replace the key if they have left" if is_signed_out else ""
