"""Whatever takes two people takes them in the same way, and one person cannot get round that."""

import io
import json
import re
from typing import NamedTuple

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.core.management import call_command
from django.db import IntegrityError, transaction
from django.test import Client

from partners import credentials
from partners.models import OwnRule, Partner
from payouts import models
from payouts.api.keys import create_key
from payouts.approvals import proposals
from payouts.approvals.people import APPROVAL_RULES, password_digest
from payouts.models import ApprovalKind
from payouts.recovery import actions as recovery
from payouts.store import db
from project.devtools.harness import payout
from project.signin import two_step
from tests.support import batches, discrepancies
from tests.support.admin import SettingsPage, approve_what_waits
from tests.support.cluster import migrated_product
from tests.support.desk import NO_ACCOUNT, TIMEOUT, observation
from tests.support.person import GROUNDS, Person
from tests.support.users import PASSWORD, USERS, add_user, edit_user, link_on, role, use_link


class Asked(NamedTuple):
    is_done: object
    approve: object = approve_what_waits


def installation():
    return models.Installation.objects.get()


def fresh(user):
    return User.objects.get(pk=user.pk)


def new_key(admin):
    page = admin.post("/admin/payouts/apikey/add/", {"name": "shop", "scopes": ["order", "read"]})
    return Client(headers={"Authorization": f"Bearer {re.search('pd_[0-9a-f]{48}', page.text)[0]}"})


def imported(folder, number):
    (file := folder / "wages.csv").write_bytes(batches.as_csv(batches.line(number)))
    call_command("importbatch", file, stdout=io.StringIO())
    return models.Batch.objects.latest("id").get_absolute_url()


def a_decision(desk, asker):
    desk.uncheckable()
    (payout_id,) = desk.watch(TIMEOUT)
    asker.press(payout_id, "mark_paid", partner_reference="R1", **GROUNDS)
    return Asked(lambda: desk.count("paid"), lambda person: person.press(payout_id, "approve"))


def a_bulk_action(desk, asker):
    desk.uncheckable()
    desk.watch(NO_ACCOUNT)
    asker.go_on(bulk := asker.preview("/dead-letters/bulk/", action="fail"), "confirm", reason="Refunded")
    return Asked(lambda: desk.count("failed"), lambda person: person.go_on(bulk, "approve"))


def a_payout_file(desk, asker):
    desk.partner()
    batch = batches.held_file(asker, batches.line())
    return Asked(lambda: desk.count("queued"), lambda person: batches.go_on(person, batch, "approve"))


def a_payout_ordered_with_ones_own_key(desk, asker):
    desk.partner()
    models.Ceiling.objects.create(currency="ZMW", amount=1)
    caller = new_key(asker)
    approve_what_waits(Person(User.objects.get(username="second")))
    payout_id = caller.post("/api/v1/payouts", json.dumps(payout(1)), "application/json").json()["id"]
    assert "made the API key that ordered it" in asker.get(f"/payouts/{payout_id}/").text
    return Asked(lambda: desk.count("queued"), lambda person: person.press(payout_id, "release"))


def _outcome(desk, asker, kind, **given):
    desk.uncheckable()
    it = discrepancies.discrepancy(kind, *desk.watch({"verdict": "paid"}))
    discrepancies.step(asker, it, "outcome", reason="ok", **given)
    return Asked(lambda: it.closed_at, lambda person: discrepancies.step(person, it, "approve"))


def a_write_off(desk, asker):
    return _outcome(desk, asker, "paid_twice", outcome="written_off", amount="250.50")


def explaining_what_was_paid_but_not_recorded(desk, asker):
    return _outcome(desk, asker, "paid_but_not_recorded", outcome="explained")


def a_partners_address(desk, asker):
    address = f"{desk.partner().url}/other"
    SettingsPage(asker).save(base_url=address)
    return Asked(lambda: Partner.objects.get().base_url == address)


def a_partners_token(desk, asker):
    desk.partner()
    SettingsPage(asker).save({"credentials.token": "another"})
    return Asked(lambda: credentials.decrypt(Partner.objects.get().encrypted_credentials)["token"] == "another")


def a_rule_that_hides_reversals(desk, asker):
    desk.partner(adapter="paystack")
    asker.submit(
        "/partners/rules/new/?partner=main&kind=callback", text="transfer", verdict="accepted", reason="Noise", save=""
    )
    return Asked(OwnRule.objects.exists)


def ruling_a_partner_out(desk, asker):
    desk.partner()
    recovery.start_recovery("", "Restored")
    asker.post("/recovery/main/rule-out/", {"reason": "Closed"})
    return Asked(lambda: installation().ruled_out)


def ending_recovery(desk, asker):
    recovery.start_recovery("", "Restored")
    asker.post("/recovery/end/", {"reason": "All is back"})
    return Asked(lambda: not installation().is_recovering)


def raising_a_ceiling(desk, asker):
    ceiling = models.Ceiling.objects.create(currency="ZMW", amount=1000)
    asker.post(f"/admin/payouts/ceiling/{ceiling.pk}/change/", {"amount": "1000.01"})
    return Asked(lambda: str(models.Ceiling.objects.get()) == "1,000.01 ZMW")


def deleting_a_daily_total(desk, asker):
    create_key("shop")
    total = models.DailyTotal.objects.create(key=models.ApiKey.objects.get(name="shop"), currency="ZMW", amount=0)
    asker.post(f"/admin/payouts/dailytotal/{total.pk}/delete/", {"post": "yes"})
    return Asked(lambda: not models.DailyTotal.objects.exists())


def making_a_key(desk, asker):
    caller = new_key(asker)
    return Asked(lambda: caller.get("/api/v1/payouts").status_code == 200)


def making_an_approver(desk, asker):
    user = add_user(asker, "puppet", "approver")
    return Asked(lambda: fresh(user).has_perm("payouts.approve"))


def reactivating_an_approver(desk, asker):
    user = User.objects.create(username="former", is_active=False)
    edit_user(asker, user, groups=role("approver"))  # which gives nothing yet
    edit_user(asker, user, is_active="on")
    return Asked(lambda: fresh(user).has_perm("payouts.approve"))


def widening_a_role(desk, asker):
    group = Group.objects.create(name=f"helpers of {asker.user.pk}")
    approve = Permission.objects.get(codename="approve")
    asker.post(f"/admin/auth/group/{group.pk}/change/", {"name": group.name, "permissions": approve.pk})
    return Asked(group.permissions.exists)


def making_a_sign_in_link(desk, asker):
    user = User.objects.create(username="forgetful")
    link = link_on(asker.post(f"{USERS}{user.pk}/link/"))
    return Asked(lambda: use_link(link) is not None)


def resetting_two_step_sign_in(desk, asker):
    two_step.switch_on(user := User.objects.create(username="phoneless"), two_step.new_secret(), 0)
    asker.post(f"/admin/security/{user.pk}/reset/")
    return Asked(lambda: not models.Authenticator.objects.exists())


def purging_replies_sooner(desk, asker):
    asker.post("/admin/security/", {"keep_replies_days": 7})
    return Asked(lambda: installation().keep_replies_days == 7)


def switching_approval_off(desk, asker):
    asker.submit("/approvals/switch-off/", reason="Quicker")
    return Asked(
        lambda: not (installation().two_people or installation().waiver),
        lambda person: person.submit("/approvals/switch-off/agree/"),
    )


# Each with the kind of approval, or of proposal, that it is.
EVERY_USE = {
    a_decision: ApprovalKind.DECISION,
    a_bulk_action: ApprovalKind.BULK_ACTION,
    a_payout_file: ApprovalKind.PAYOUT_FILE,
    a_payout_ordered_with_ones_own_key: ApprovalKind.HELD_PAYOUT,
    a_write_off: ApprovalKind.OUTCOME,
    explaining_what_was_paid_but_not_recorded: ApprovalKind.OUTCOME,
    a_partners_address: ApprovalKind.PARTNER,
    a_rule_that_hides_reversals: ApprovalKind.PARTNER,
    ruling_a_partner_out: ApprovalKind.PARTNER,
    switching_approval_off: ApprovalKind.SWITCHING_OFF,
}
LOOSENINGS = [
    *(a_partners_token, ending_recovery, raising_a_ceiling, deleting_a_daily_total, making_a_key, making_an_approver),
    *(
        reactivating_an_approver,
        widening_a_role,
        making_a_sign_in_link,
        resetting_two_step_sign_in,
        purging_replies_sooner,
    ),
]
EVERY_USE |= dict.fromkeys(LOOSENINGS, ApprovalKind.CONTROL)


@pytest.fixture
def first(signed_in, quick_passwords):
    yield signed_in("administrator", "first", is_staff=True, is_superuser=True)
    Group.objects.filter(name__startswith="helpers").delete()


@pytest.fixture
def second(signed_in):
    return signed_in("approver", "second")


def test_no_use_is_left_out():
    assert set(EVERY_USE.values()) == set(APPROVAL_RULES) == set(ApprovalKind)


@pytest.mark.parametrize("use", EVERY_USE)
def test_it_waits_for_someone_else_even_after_a_new_name_and_with_approval_switched_off(use, desk, first, second):
    asked = use(desk, first)
    approval = models.Approval.objects.get(approved_by=None)
    assert (approval.kind, approval.asked_by, approval.takes_two) == (EVERY_USE[use], first.user, True)

    User.objects.filter(username="first").update(username="renamed")
    User.objects.filter(username="second").update(username="first")
    models.Installation.objects.update(two_people=False)
    assert "Nobody approves their own" in asked.approve(first)
    assert not asked.is_done()
    asked.approve(second)
    assert asked.is_done()
    assert models.Approval.objects.get(pk=approval.pk).approved_by == second.user


def test_the_database_itself_refuses_one_person(desk, first, second):
    raising_a_ceiling(desk, first)
    approvals = models.Approval.objects.all()

    def is_refused(change):
        with pytest.raises(IntegrityError), transaction.atomic():
            change()

    is_refused(lambda: approvals.update(approved_by=first.user))
    is_refused(lambda: approvals.update(takes_two=False))
    is_refused(lambda: approvals.update(asked_by=second.user))
    is_refused(lambda: approvals.update(asked_by=None))
    is_refused(lambda: db.execute("DELETE FROM payouts_approval"))
    approve_what_waits(second)
    is_refused(lambda: approvals.update(approved_by=None))


def test_the_only_person_loosens_controls_alone(desk, first, signed_in):
    signed_in("viewer")
    for use in (*LOOSENINGS, switching_approval_off):
        assert use(desk, first).is_done(), use.__name__
        User.objects.filter(username="former").delete()  # or they would be a second person


def test_what_tightens_a_control_takes_one(desk, first, second, signed_in):
    ceiling, operator = models.Ceiling.objects.create(currency="ZMW", amount=1000), signed_in("operator").user
    first.post(f"/admin/payouts/ceiling/{ceiling.pk}/change/", {"amount": "999"})
    edit_user(first, operator, groups=role("viewer"))
    viewer = add_user(first, "auditor", "viewer")
    first.post("/admin/security/", {"requires_two_step": "on"})
    assert (models.Ceiling.objects.get().amount, installation().requires_two_step) == (999, True)
    assert [each.groups.get().name for each in (operator, viewer)] == ["viewer", "viewer"]
    assert not models.Proposal.objects.exists()


@pytest.mark.parametrize("way", ["deactivating", "demoting", "deleting", "deleting the role"])
def test_doing_away_with_the_others_leaves_nobody_alone(way, desk, first, skip_ahead):
    group = Group.objects.create(name="helpers")
    group.permissions.add(Permission.objects.get(codename="approve"))
    other = User.objects.create(username="other")
    other.groups.add(group)
    {
        "deactivating": lambda: edit_user(first, other, is_active=None),
        "demoting": lambda: first.post(f"/admin/auth/group/{group.pk}/change/", {"name": "helpers"}),
        "deleting": lambda: first.post(f"{USERS}{other.pk}/delete/", {"post": "yes"}),
        "deleting the role": lambda: first.post(f"/admin/auth/group/{group.pk}/delete/", {"post": "yes"}),
    }[way]()
    assert list(User.objects.with_perm("payouts.approve")) == [first.user]
    assert not any(use(desk, first).is_done() for use in (switching_approval_off, making_an_approver, making_a_key))
    assert "other lost access lately" in first.get("/approvals/").text

    skip_ahead(days=7, seconds=1)
    first.submit("/approvals/switch-on/")
    assert switching_approval_off(desk, first).is_done()


def test_one_person_can_bring_back_the_only_colleague_but_with_no_more_than_they_had(desk, first, signed_in):
    other = signed_in("operator").user
    edit_user(first, other, is_active=None)
    edit_user(first, other, is_active="on", groups=role("approver"))
    assert not fresh(other).is_active
    edit_user(first, other, is_active="on")
    assert fresh(other).has_perm("payouts.operate")


def test_any_colleague_stands_in_where_the_asker_is_the_only_approver(desk, first, signed_in):
    manager, viewer = signed_in("manager"), signed_in("viewer")
    asked = raising_a_ceiling(desk, first)
    address = f"{proposals.waiting().get().get_absolute_url()}approve/"
    assert viewer.post(address).status_code == 403
    approver = signed_in("approver").user
    assert manager.post(address).status_code == 403
    approver.delete()
    manager.post(address)
    assert asked.is_done()


def test_a_password_that_another_chose_opens_nothing_until_it_is_changed(desk, first):
    """The admin no longer lets one be chosen, but some may be left from when it did."""
    (amani := add_user(first, "amani", "approver")).set_password(PASSWORD)
    amani.save(update_fields=["password"])
    models.GivenPassword.objects.create(user=amani, given_by=first.user, digest=password_digest(amani))
    browser = Client()
    browser.post("/login/", {"username": "amani", "password": PASSWORD})
    raising_a_ceiling(desk, first)
    address = proposals.waiting().get().get_absolute_url()
    assert browser.post(f"{address}approve/").url == "/account/"
    page = browser.get(address, follow=True)
    assert "first chose" in page.text

    def change_to(new):
        given = {"old_password": PASSWORD, "new_password1": new, "new_password2": new}
        return browser.post(page.redirect_chain[-1][0], given)

    assert "Choose another" in change_to(PASSWORD).text
    assert change_to("known to amani alone").url == address
    browser.post(f"{address}approve/")
    assert not proposals.waiting().exists()


def test_what_was_changed_since_it_was_proposed_is_not_approved(desk, first, second):
    raised = raising_a_ceiling(desk, first)
    models.Ceiling.objects.update(amount=5)
    assert "has been changed" in approve_what_waits(second)
    assert not raised.is_done()

    group = Group.objects.create(name="helpers")
    group.permissions.add(Permission.objects.get(codename="pause"))
    edit_user(first, user := User.objects.create(username="amani"), groups=group.pk)
    group.permissions.add(Permission.objects.get(codename="approve"))
    assert "One of these roles has changed" in approve_what_waits(second)
    edit_user(first, user, groups=role("operator"))  # which takes the place of that one
    edit_user(first, user, is_active=None)
    assert "This user has been changed" in approve_what_waits(second)
    assert (proposals.waiting().count(), fresh(user).is_active, user.groups.count()) == (2, False, 0)


def test_nobody_is_slipped_into_a_role_while_its_widening_waits(desk, first, second):
    asked = widening_a_role(desk, first)
    puppet = add_user(first, "puppet", f"helpers of {first.user.pk}")  # at once, since the role allows nothing yet
    assert "Someone has been given this role" in approve_what_waits(second)
    assert not asked.is_done()
    assert not fresh(puppet).has_perm("payouts.approve")


def test_where_nobody_can_approve_the_page_gives_a_step_that_works(desk, first, signed_in):
    desk.partner()
    models.Ceiling.objects.create(currency="ZMW", amount=1)
    caller, operator = new_key(first), signed_in("operator").user
    payout_id = caller.post("/api/v1/payouts", json.dumps(payout(1)), "application/json").json()["id"]
    page = first.get(f"/payouts/{payout_id}/").text
    assert "Give a colleague" in page
    assert "switch approval off" not in page

    first.post(f"{USERS}{operator.pk}/delete/", {"post": "yes"})
    making_an_approver(desk, first)
    assert "payoutdesk createsuperuser" in first.get(proposals.waiting().get().get_absolute_url()).text


def test_a_file_from_a_command_that_names_nobody_takes_two_on_the_desk(desk, first, signed_in, tmp_path):
    desk.partner()
    batches.go_on(first, imported(tmp_path, 1), "approve")  # as the only person
    second, batch = signed_in("approver"), imported(tmp_path, 2)
    assert "Nobody has put their name" in batches.go_on(second, batch, "approve")
    batches.go_on(second, batch, "vouch")
    assert "already put their name" in batches.go_on(first, batch, "vouch")
    assert "their own file" in batches.go_on(second, batch, "approve")
    assert desk.count("queued") == 1
    batches.go_on(first, batch, "approve")
    assert desk.count("queued") == 2


def test_a_reversal_is_still_applied_while_a_rule_to_hide_it_waits(desk, signed_in):
    a_rule_that_hides_reversals(desk, signed_in("operator"))
    about = {"payout": {"reference": "theirs", "amount": "250.50", "currency": "NGN", "recipient": {}}}
    desk.observe(paid := observation("send", {"verdict": "paid"}, **about))
    body = {"event": "transfer.reversed", "data": {"reference": paid["transfer"], "status": "reversed"}}
    desk.observe(observation("callback", {"body": json.dumps(body)}, **about))
    assert models.Call.objects.get(kind="callback").verdict == "failed"


def test_the_only_approver_leaves_it_to_an_operator_to_put_their_name_to_a_file(desk, second, signed_in, tmp_path):
    desk.partner()
    operator, batch = signed_in("operator"), imported(tmp_path, 1)
    assert "You are the only approver" in batches.go_on(second, batch, "vouch")
    batches.go_on(operator, batch, "vouch")
    batches.go_on(second, batch, "approve")
    assert desk.count("queued") == 1


def test_commands_on_the_server_are_logged_without_their_arguments(tmp_path):
    product = migrated_product(tmp_path / "home", SUDO_USER="amani")
    script = "print(*AuditEntry.objects.filter(action='command.run').values_list('actor', 'detail'))  # a secret"
    logged = product.must_run("shell", "--verbosity=0", "--command", script)
    assert re.fullmatch(r"\('payoutdesk shell', 'As \S+ on \S+, through sudo by amani'\)\s*", logged)
