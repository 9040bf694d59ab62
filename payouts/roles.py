"""Roles are Django groups. They start with these permissions, and a superuser's edits of them are kept."""

import re
from functools import reduce
from operator import or_

from django.contrib.auth.models import AnonymousUser, Group, Permission, User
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
        "erase",
        "waive_approval",
        "change_ledgersettings",
        "view_apikey",
        "add_apikey",
        "change_apikey",
        "view_group",
    ],
}
DESCRIPTIONS = {
    "viewer": "Looks up payouts and what is owed, and changes nothing. Account numbers are masked.",
    "operator": "Works on payouts, alerts and discrepancies, uploads files, and proposes decisions.",
    "approver": "Does all that an operator does, approves what others propose, and signs off months.",
    "finance": "Imports statements and ledgers, works on discrepancies and claims, and signs off months.",
    "manager": "Reads the SLA and the audit log, approves outcomes of discrepancies, and signs off months.",
    "administrator": "Manages partners, limits, keys and users, and approves changes to them. Does not act on payouts.",
}
_IN_THE_ADMIN = re.compile(
    r"\w+\.(view|add|change|delete)_(partner|ceiling|dailytotal|apikey|endpoint|channel|user|group)"
)


def describe(role: Group) -> str:
    """A role whose permissions were edited is described by them, so that the words are never out of date."""
    if hasattr(role, "written"):
        return role.written.text
    held = role.permissions.all()
    if role.name in ROLES and {each.codename for each in held} == set(ROLES[role.name]):
        return DESCRIPTIONS[role.name]
    return "".join(f"{each.name}. " for each in held).strip() or "Allows nothing yet."


def every_role() -> list[Group]:
    """Ready to be described. Ours come first, from the least access to the most."""
    order = {name: place for place, name in enumerate(ROLES)}
    found = Group.objects.select_related("written").prefetch_related("permissions")
    return sorted(found, key=lambda role: (order.get(role.name, len(order)), role.name))


def uses_the_admin(user: User | AnonymousUser) -> bool:
    """Any permission for one of its screens opens it. Django's staff status plays no part."""
    return user.is_active and (user.is_superuser or any(map(_IN_THE_ADMIN.fullmatch, user.get_all_permissions())))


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
