from django.contrib.auth.models import Group, Permission, User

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
        now = User.objects.get(username=user.username)
        assert (now.is_superuser, now.user_permissions.count(), now.groups.get().name) == (False, 0, role)

    admin.post(f"{USERS}add/", PASSWORDS | {"username": "new", "is_superuser": "on"})
    new = User.objects.get(username="new")
    assert (new.is_superuser, new.has_usable_password()) == (False, True)


def test_a_superuser_sets_a_forgotten_password(signed_in):
    root, colleague = signed_in("administrator", is_staff=True, is_superuser=True), signed_in("operator").user
    root.post(f"{USERS}{colleague.pk}/password/", PASSWORDS)
    assert User.objects.get(pk=colleague.pk).has_usable_password()
    assert User.objects.get(pk=colleague.pk).password != colleague.password
