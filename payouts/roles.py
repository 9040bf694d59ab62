"""Roles are Django groups. Their permissions are set here, after every migration."""

from django.contrib.auth.models import Group, Permission

_VIEWER = ["view_payout"]
_STAFF = [*_VIEWER, "view_account"]
_SETTINGS = [
    f"{action}_{model}" for action in ("view", "add", "change", "delete") for model in ("partner", "route", "user")
]

ROLES = {
    "viewer": _VIEWER,
    "operator": [*_STAFF, "operate"],
    "approver": [*_STAFF, "operate", "approve"],
    "manager": [*_STAFF, "view_sla"],
    "administrator": [*_STAFF, "view_sla", *_SETTINGS, "view_apikey", "delete_apikey"],
}


def create_roles(**_: object) -> None:
    for name, codenames in ROLES.items():
        group, _created = Group.objects.get_or_create(name=name)
        group.permissions.set(Permission.objects.filter(codename__in=codenames))
