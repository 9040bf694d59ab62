from django.contrib.auth.models import Permission, User

from payouts import models
from payouts.api.keys import create_key
from payouts.base import clock
from payouts.roles import DESCRIPTIONS
from tests.support.admin import words


def test_it_lists_who_holds_which_role_and_key_and_nothing_that_has_ended(signed_in):
    manager, root = signed_in("manager"), signed_in("approver", "root", is_superuser=True, first_name="=Ada")
    manager.user.user_permissions.add(Permission.objects.get(codename="pause"))
    leaver = User.objects.create(username="leaver", is_active=False)
    secrets = [create_key(name) for name in ("shop", "old")]
    models.ApiKey.objects.filter(name="shop").update(made_by=leaver, scopes=["order"])
    models.ApiKey.objects.filter(name="old").update(revoked_at=clock.now())
    models.GroupMapping.objects.create(role=root.user.groups.get(), group="treasury")

    rows = manager.table("/audit/access/export.csv")
    assert [(row["Name"], row["Whose"], row["Roles or scopes"]) for row in rows if row["Kind"] != "Role"] == [
        ("manager", "", "Manager, Can pause and resume sending"),
        ("root", "'=Ada", "Superuser, Approver"),
        ("shop", "Seen by leaver", "order"),
        ("treasury", "", "Approver"),
    ]
    by_name = {row["Name"]: row for row in rows}
    assert by_name["shop"]["Status"] == "Active. Deactivated: replace the key"
    assert (by_name["Approver"]["Whose"], by_name["Approver"]["Roles or scopes"]) == ("root", DESCRIPTIONS["approver"])
    page = words(manager.get("/audit/access/"))
    assert "leaver Deactivated: replace the key" in page
    assert not any(str(secret) in page + str(rows) for secret in secrets)
    assert models.AuditEntry.objects.filter(actor="manager", subject="Access review").count() == 1
