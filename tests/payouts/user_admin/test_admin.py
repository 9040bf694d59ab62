from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.db import connection

from payouts import models, roles
from payouts.approvals import proposals
from payouts.user_admin import access
from payouts.user_admin.administrators import administrators
from tests.support.admin import approve_what_waits, form_on, words
from tests.support.person import Person
from tests.support.users import PASSWORD, USERS, edit_user, invite, link_on, role, use_link

pytestmark = pytest.mark.usefixtures("quick_passwords")


def test_an_administrator_cannot_become_a_superuser_or_a_colleague(signed_in):
    admin, colleague = signed_in("administrator"), signed_in("operator").user
    root = User.objects.create(username="root", is_superuser=True)
    for path in (f"{root.pk}/change/", f"{root.pk}/delete/", f"{root.pk}/deactivate/", f"{root.pk}/link/"):
        assert admin.post(USERS + path, {"post": "yes"}).status_code == 403
    assert admin.post(f"{USERS}{colleague.pk}/link/").status_code == 403
    admin.post(USERS, {"action": "delete_selected", "_selected_action": root.pk, "post": "yes"})
    assert User.objects.contains(root)

    grants = {"is_active": "on", "is_superuser": "on", "username": "someone"}
    grants |= {"user_permissions": Permission.objects.first().pk, "groups": Group.objects.get(name="approver").pk}
    for user, name in ((admin.user, "administrator"), (colleague, "approver")):
        assert admin.post(f"{USERS}{user.pk}/change/", grants).status_code == 302
        approve_what_waits(signed_in("approver"))
        now = User.objects.get(username=user.username)
        assert (now.is_superuser, now.user_permissions.count(), now.groups.get().name) == (False, 0, name)

    invite(admin, "new", "viewer", is_superuser="on")
    assert not User.objects.get(username="new").is_superuser


def test_the_role_alone_opens_the_admin_and_no_page_shows_a_hash(signed_in):
    root = signed_in("administrator", "root", is_superuser=True, password="md5$salt$0123abcd")
    assert "0123" not in root.get(f"{USERS}{root.user.pk}/change/").text
    assert 'href="/admin/"' in signed_in("administrator").get("/").text
    assert signed_in("administrator").get(USERS).status_code == 200
    assert signed_in("approver", is_staff=True).get("/admin/").status_code == 403


def test_a_role_is_described_where_it_is_chosen_even_after_it_is_edited(signed_in):
    root = signed_in("administrator", is_superuser=True)
    assert all(roles.DESCRIPTIONS[name] in words(root.get(f"{USERS}add/")) for name in roles.ROLES)
    sla = Permission.objects.get(codename="view_sla")
    root.post("/admin/auth/group/add/", {"name": "<b>helpers", "permissions": sla.pk})
    try:
        assert "<b>helpers Can see the SLA." in words(root.get(f"{USERS}add/"))
        page = f"/admin/auth/group/{role('<b>helpers')}/change/"
        root.post(page, form_on(root, page) | {"description": "Reads the figures."})
        assert "<b>helpers Reads the figures." in words(root.get(f"{USERS}add/"))
    finally:
        Group.objects.filter(name="<b>helpers").delete()
    assert root.post(f"/admin/auth/group/{role('viewer')}/delete/", {"post": "yes"}).status_code == 403


def test_an_invited_colleague_chooses_their_own_password_once(signed_in):
    link = invite(signed_in("administrator"), "amani", "operator", "finance")
    assert use_link(link, "short") is None
    assert use_link(link).get("/unsure/").status_code == 200
    assert use_link(link, "someone else's password") is None
    amani = User.objects.get(username="amani")
    assert (amani.check_password(PASSWORD), amani.groups.count()) == (True, 2)
    assert link.partition("#")[2] not in str(list(models.AuditEntry.objects.values()))


def test_the_roles_of_a_new_user_wait_for_the_second_person(signed_in):
    admin, approver = signed_in("administrator"), signed_in("approver")
    amani = use_link(invite(admin, "amani", "approver"))
    assert "You have no role yet" in amani.get("/account/").text
    assert "administrator has seen its sign-in link" in str(proposals.waiting().get().changes)
    approve_what_waits(approver)
    assert amani.get("/approvals/").status_code == 200


@pytest.mark.parametrize(
    ("name", "chosen", "said"),
    [("Amani", "viewer", "already a user named amani"), ("other", "viewer", "amani has this"), ("new", "", "Tick at")],
)
def test_a_second_account_for_one_person_or_one_with_no_role_is_refused(signed_in, name, chosen, said):
    User.objects.create(username="amani", email="amani@example.com")
    fields = {"username": name, "email": "AMANI@example.com", "groups": [role(chosen)] if chosen else []}
    assert said in words(signed_in("administrator").post(f"{USERS}add/", fields))
    assert User.objects.count() == 2


def test_a_link_ends_with_time_a_newer_link_or_a_deactivation(signed_in, skip_ahead):
    admin = signed_in("administrator")
    first = invite(admin, "amani", "viewer")
    amani = User.objects.get(username="amani")

    def renewed():
        return link_on(admin.post(f"{USERS}{amani.pk}/link/"))

    second = renewed()
    assert use_link(first) is None
    skip_ahead(days=7, seconds=1)
    assert use_link(second) is None
    assert "Invitation expired" in admin.get(USERS).text
    third = renewed()
    edit_user(admin, amani, is_active=None)
    edit_user(admin, amani, is_active="on")
    assert use_link(third) is None
    assert use_link(renewed())


def test_a_link_is_no_way_back_for_an_administrator_who_has_lost_that_role(signed_in):
    leaver = signed_in("administrator", "leaver")
    link = invite(leaver, "amani", "approver")
    edit_user(signed_in("administrator"), leaver.user, groups=role("viewer"))
    assert use_link(link) is None


def test_the_second_person_is_told_who_saw_a_link_even_after_it_is_used(signed_in):
    admin, _ = signed_in("administrator"), signed_in("approver")
    use_link(invite(admin, "puppet", "viewer"))
    edit_user(admin, User.objects.get(username="puppet"), groups=role("approver"))
    assert "administrator has seen its sign-in link" in str(proposals.waiting().get().changes)


def test_a_role_is_not_mapped_to_a_group_behind_the_back_of_whoever_lets_it_do_more(signed_in):
    admin, approver = signed_in("administrator"), signed_in("approver")
    helpers = Group.objects.create(name="helpers")
    try:
        for group, said in ((None, "a group"), ("mine", "")):
            proposal = access.change_role(helpers, Permission.objects.filter(codename="approve"), actor=admin.user)
            assert ("mine" in str(proposal.changes)) == bool(group)
            models.GroupMapping.objects.get_or_create(role=helpers, group="mine")
            assert said in approve_what_waits(approver)
            assert helpers.permissions.exists() == bool(group)
    finally:
        helpers.delete()


def test_only_its_inviter_renews_an_invitation_alone(signed_in):
    inviter, other = signed_in("administrator", "inviter"), signed_in("administrator", "other")
    invite(inviter, "amani", "viewer")
    page = f"{USERS}{User.objects.get(username='amani').pk}/link/"
    assert use_link(link_on(other.post(page))) is None
    assert use_link(link_on(inviter.post(page)))
    assert "has been changed since" in approve_what_waits(inviter)


def test_a_password_that_was_proposed_before_sign_in_links_can_still_be_approved(signed_in):
    root, approver, amani = signed_in("administrator"), signed_in("approver"), signed_in("viewer").user
    payload = {"user": amani.pk, "name": amani.username, "seen": amani.password, "wanted": "md5$salt$hash"}
    proposals.propose(
        kind="password", title="", changes=[], payload=payload, user=root.user, apply=access.apply_password
    )
    approve_what_waits(approver)
    assert (User.objects.get(pk=amani.pk).password, models.GivenPassword.objects.get().user) == ("md5$salt$hash", amani)


def test_the_last_administrator_cannot_lock_everyone_out(signed_in):
    root = signed_in("administrator", is_superuser=True)
    invite(root, "invited", "administrator")  # who may never come
    for changes in ({"is_active": None}, {"is_superuser": None, "groups": role("viewer"), "first_name": "Lost"}):
        assert "no administrator could sign in" in edit_user(root, root.user, **changes)
    assert "no administrator could sign in" in root.submit(f"{USERS}{root.user.pk}/deactivate/")
    assert root.post(f"{USERS}{root.user.pk}/delete/", {"post": "yes"}).status_code == 403
    assert administrators().get().first_name == ""
    signed_in("administrator", "next")
    root.post(f"{USERS}{root.user.pk}/deactivate/")
    assert administrators().get().username == "next"


def test_nor_by_emptying_or_deleting_the_role_that_makes_them_one(signed_in):
    keepers, admin = Group.objects.create(name="keepers"), signed_in("viewer")
    try:
        keepers.permissions.set(Permission.objects.filter(content_type__app_label="auth"))
        keepers.user_set.add(admin.user)
        page = f"/admin/auth/group/{keepers.pk}/"
        assert "no administrator could sign in" in admin.submit(f"{page}change/", name="keepers")
        assert "no administrator could sign in" in admin.submit(f"{page}delete/", post="yes")
        assert administrators().get() == admin.user
    finally:
        keepers.delete()


@pytest.mark.parametrize("way", ["deactivate", "delete", "change"])
def test_two_administrators_who_remove_each_other_at_once_leave_one(signed_in, monkeypatch, way):
    pair, both_are_in = [signed_in("administrator", name) for name in ("ada", "ben")], Barrier(2)
    monkeypatch.setattr("payouts.audit.log.act_as", lambda _: both_are_in.wait(10))  # past the check of their sessions

    def remove(actor, other):
        actor.post(f"{USERS}{other.user.pk}/{way}/", {"post": "yes"})
        connection.close()

    with ThreadPoolExecutor() as threads:
        list(threads.map(remove, pair, reversed(pair)))
    assert administrators().count() == 1


def test_a_user_with_a_history_is_deactivated_from_the_page_that_cannot_delete_them(signed_in):
    admin, leaver, unused = signed_in("administrator"), signed_in("administrator", "leaver"), signed_in("viewer")
    invite(leaver, "amani", "approver")
    assert "Deactivate leaver" in words(admin.get(f"{USERS}{leaver.user.pk}/delete/"))
    assert "can no longer sign in" in admin.submit(f"{USERS}{leaver.user.pk}/deactivate/")
    assert leaver.get("/").status_code == 302
    assert "nothing more to do" in words(admin.get(f"{USERS}{leaver.user.pk}/delete/"))
    admin.post(f"{USERS}{unused.user.pk}/delete/", {"post": "yes"})
    assert not User.objects.filter(username="viewer").exists()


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


def test_a_key_that_only_a_leaver_has_seen_cannot_be_approved(signed_in):
    leaver, admin = signed_in("administrator", "leaver"), signed_in("administrator")
    add = "/admin/payouts/apikey/add/"
    leaver.post(add, form_on(leaver, add) | {"name": "shop", "scopes": "order"})
    admin.post(f"{USERS}{leaver.user.pk}/deactivate/")
    assert "leaver has seen this key" in approve_what_waits(admin)
    assert not models.ApiKey.objects.exists()
