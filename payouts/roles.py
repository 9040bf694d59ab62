"""Roles are Django groups. They start with these permissions, and a superuser's edits of them are kept."""

from functools import reduce
from operator import or_

from django.contrib.auth.models import Group, Permission, User
from django.db import transaction
from django.db.models import QuerySet

from payouts.models import RoleDefaults

_VIEWER = ["view_payout"]
_STAFF = [*_VIEWER, "view_account"]
_OPERATOR = [*_STAFF, "operate", "pause", "reconcile", "test_connection", "write_rules"]
_MANAGER = [*_STAFF, "view_sla", "view_audit"]
_SETTINGS = [
    f"{action}_{model}"
    for action in ("view", "add", "change", "delete")
    for model in ("partner", "route", "maintenancewindow", "channel", "endpoint", "user")
]
_LIMITS = [f"{action}_{model}" for action in ("view", "add", "change", "delete") for model in ("ceiling", "dailytotal")]

ROLES = {
    "viewer": _VIEWER,
    "operator": _OPERATOR,
    "approver": [*_OPERATOR, "approve", "sign_off"],
    "finance": [*_STAFF, "reconcile", "sign_off"],
    "manager": [*_MANAGER, "sign_off"],
    "administrator": [
        *_MANAGER,
        *_SETTINGS,
        *_LIMITS,
        "pause",
        "test_connection",
        "write_rules",
        "recover",
        "waive_approval",
        "change_ledgersettings",
        "view_apikey",
        "add_apikey",
        "change_apikey",
    ],
}


def people_who_may(*permissions: str) -> QuerySet[User]:
    """Those with any of them."""
    return reduce(or_, (User.objects.with_perm(f"payouts.{each}") for each in permissions)).order_by("username")


def operator_choices() -> list[tuple[str, str]]:
    return list(people_who_may("operate").values_list("username", "username"))


@transaction.atomic
def create_roles() -> None:
    """Runs after every migration, and applies only what has changed in `ROLES` since the last."""
    for name, codenames in ROLES.items():
        group, is_new = Group.objects.get_or_create(name=name)
        defaults, _ = RoleDefaults.objects.get_or_create(role=name)
        before = [] if is_new else defaults.permissions
        wanted = Permission.objects.filter(codename__in=codenames)
        group.permissions.add(*wanted.exclude(codename__in=before))
        group.permissions.remove(*Permission.objects.filter(codename__in=before).exclude(codename__in=codenames))
        defaults.permissions = [each.codename for each in wanted]
        defaults.save()
