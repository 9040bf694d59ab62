from django.contrib.auth.models import Group, Permission, User

from payouts import roles
from tests.support.admin import approve_what_waits
from tests.support.person import Person

USERS = "/admin/auth/user/"
PASSWORDS = {"password1": "a long new password", "password2": "a long new password"}


def test_an_administrator_cannot_become_a_superuser_or_a_colleague(signed_in):
    admin, colleague = signed_in("administrator", is_staff=True), signed_in("operator").user
    root = User.objects.create(username="root", is_superuser=True, is_staff=True)
    for path in (f"{root.pk}/change/", f"{root.pk}/delete/", f"{root.pk}/password/", f"{colleague.pk}/password/"):
        assert admin.post(USERS + path, PASSWORDS | {"post": "yes"}).status_code == 403
    admin.post(USERS, {"action": "delete_selected", "_selected_action": root.pk, "post": "yes"})
    assert User.objects.contains(root)

    grants = {"is_active": "on", "is_staff": "on", "is_superuser": "on", "username": "someone"}
    grants |= {"user_permissions": Permission.objects.first().pk, "groups": Group.objects.get(name="approver").pk}
    for user, role in ((admin.user, "administrator"), (colleague, "approver")):
        assert admin.post(f"{USERS}{user.pk}/change/", grants).status_code == 302
        approve_what_waits(signed_in("approver"))
        now = User.objects.get(username=user.username)
        assert (now.is_superuser, now.user_permissions.count(), now.groups.get().name) == (False, 0, role)

    admin.post(f"{USERS}add/", PASSWORDS | {"username": "new", "is_superuser": "on"})
    new = User.objects.get(username="new")
    assert (new.is_superuser, new.has_usable_password()) == (False, True)


def test_a_superuser_sets_a_forgotten_password(signed_in):
    root, colleague = signed_in("administrator", is_staff=True, is_superuser=True), signed_in("operator").user
    root.post(f"{USERS}{colleague.pk}/password/", PASSWORDS)
    approve_what_waits(signed_in("approver"))
    assert User.objects.get(pk=colleague.pk).has_usable_password()
    assert User.objects.get(pk=colleague.pk).password != colleague.password


def test_reactivating_a_user_revives_none_of_their_sessions(signed_in):
    old = signed_in("operator")
    for _ in range(2):
        assert old.get("/").status_code == 200
        for is_active in (False, True):
            User.objects.update(is_active=is_active)
        assert old.get("/").url.startswith("/login/")
        old = Person(old.user)


def test_a_roles_edits_outlast_a_restart_and_a_new_version_still_changes_it(db, monkeypatch):
    roles.create_roles()
    held = Group.objects.get(name="finance").permissions
    held.remove(Permission.objects.get(codename="sign_off"))
    held.add(Permission.objects.get(codename="view_sla"))
    roles.create_roles()
    assert {each.codename for each in held.all()} & {"sign_off", "view_sla"} == {"view_sla"}
    monkeypatch.setitem(roles.ROLES, "finance", ["view_payout", "sign_off", "view_audit"])
    roles.create_roles()
    assert {each.codename for each in held.all()} == {"view_payout", "view_sla", "view_audit"}
