"""Which changes of a partner wait for a second person, and what keeps a partner from being moved or deleted."""

import pytest

from partners import credentials
from partners.models import Partner, Route
from payouts.approvals import proposals
from payouts.partner_admin.settings_changes import _changes_needing_approval
from payouts.partner_admin.settings_values import route_key
from tests.support.admin import LIST, SettingsPage, words
from tests.support.desk import CREDENTIALS, TIMEOUT

ROUTE = {"country": "ZM", "currency": "ZMW", "method": "mobile_money", "provider": "", "provider_code": ""}
ROUTE |= {"priority": 2, "requires": ["purpose"]}
BEFORE = {"slug": "main", "adapter": "pawapay", "resend_after_seconds": 600, route_key(ROUTE): ROUTE}


def route(**changes):
    return {route_key(ROUTE | changes): ROUTE | changes}


@pytest.fixture
def admin(signed_in):
    return signed_in("administrator", is_staff=True)


@pytest.fixture
def approve(signed_in):
    return lambda: signed_in("approver").submit(f"{proposals.waiting().first().get_absolute_url()}approve/")


def stored(slug="main"):
    partner = Partner.objects.get(slug=slug)
    return partner.base_url, credentials.decrypt(partner.encrypted_credentials)


def test_what_takes_two_people():
    for changes in (
        {"base_url": "https://elsewhere.example.com", "credentials.token": "new"},
        {"adapter": "none", "max_in_flight": None, route_key(ROUTE): None},
        {"options.anything": "1"},
        {"credentials.callback_public_key": "key"},
        {"credentials.token": "env:CLOUD_SECRET"},
        {"credentials.token": "rotated"},
        {"overdue_after_seconds": 3601, "statement_lag_seconds": 9_999_999},
        {"not_found_final_seconds": 899},
        {"resend_after_seconds": 599},
        {"resend_after_seconds": None},
        *(route(country="KE"), route(priority=1), route(priority=3), route(requires=[]), route(provider_code="X")),
        route(currency="USD") | {route_key(ROUTE): None},
    ):
        assert _changes_needing_approval(BEFORE, changes | {"paused": True}) == changes
    for changes in ({"credentials.api_user": "new", "credentials.api_key": "new"}, {"not_found_final_seconds": 99_999}):
        assert _changes_needing_approval(BEFORE | {"adapter": "mtn_momo"}, changes) == changes


def test_what_takes_one():
    for changes in (
        {"paused": True, "name": "New", "max_in_flight": 1, "sla_target_percent": 99},
        {"overdue_after_seconds": 60, "statement_lag_seconds": 60},
        {"not_found_final_seconds": 900, "resend_after_seconds": 601},
        {route_key(ROUTE): None},
        route(requires=["purpose", "narration"]),
        route(provider="mtn") | {route_key(ROUTE): None},
    ):
        assert _changes_needing_approval(BEFORE, changes) == {}
    assert _changes_needing_approval({}, {"slug": "watched", "adapter": "none"}) == {}


def test_a_new_partner_and_a_new_route_reach_running_workers_once_approved(desk, admin, approve):
    vendor = desk.partner("other")
    vendor.configure(route=[])
    desk.start()
    page = SettingsPage(admin, None, "pawapay").add_row(**vendor.route)
    fields = {"slug": "main", "base_url": vendor.url, "check_after_seconds": "0.05", "reason": "Contract signed"}
    said = page.save(fields | {"credentials.token": CREDENTIALS["pawapay"]["token"]})
    assert all(each in said for each in ("waits for a second person", "Contract signed", "as MTN_MOMO_ZMB, priority 1"))
    assert CREDENTIALS["pawapay"]["token"] not in page.html
    assert "Add the partner main" in words(admin.get(LIST))
    assert Partner.objects.count() == 1
    assert "their own" in admin.submit(f"{proposals.waiting().get().get_absolute_url()}approve/")
    approve()
    desk.wait(desk.order(), "paid")

    SettingsPage(admin, "other").add_row(**vendor.route | {"priority": 0}).save()
    assert "Waiting for a second person" in SettingsPage(admin, "other").said
    for step in (approve, lambda: SettingsPage(admin).save({"route-0-DELETE": "on"})):
        before = set(Partner.objects.values_list("changed_at"))
        step()
        assert set(Partner.objects.values_list("changed_at")) != before
    assert desk.wait(desk.order(), "paid")["partner"] == "other"


def test_a_new_host_waits_with_its_credentials_while_the_harmless_is_saved(desk, admin, approve):
    vendor = desk.partner()
    before, host = stored(), f"{vendor.url}/new"
    said = SettingsPage(admin).save({"credentials.token": "for-the-new-host"}, base_url=host, paused="on")
    assert "in force now: Paused." in said
    assert "Replaced (not shown)" in said
    assert (stored(), Partner.objects.get().paused) == (before, True)

    assert "already has a change" in SettingsPage(admin).save({"credentials.token": "for-which-host"})
    SettingsPage(admin).save(max_in_flight=3)
    approve()
    assert stored() == (host, {"token": "for-the-new-host"})
    assert Partner.objects.values_list("paused", "max_in_flight").get() == (True, 3)
    assert "used with the new settings: API token" in SettingsPage(admin).save(base_url=vendor.url)


def test_another_adapter_is_given_none_of_the_old_credentials(desk, admin, approve):
    desk.partner()
    page = SettingsPage(admin, adapter="http")
    page.save(base_url="http://127.0.0.1:9")
    assert "required" in page.errors["credentials.token"]
    SettingsPage(admin, adapter="none").save()
    approve()
    assert (stored(), Route.objects.count()) == (("", {}), 0)


def test_a_stale_proposal_undoes_nothing(desk, admin, approve):
    vendor = desk.partner()
    SettingsPage(admin).save({"route-0-priority": 5})
    assert "same setting waiting" in SettingsPage(admin).save({"route-0-priority": 6})
    SettingsPage(admin).save({"route-0-DELETE": "on"})
    assert "changed: Route ZM ZMW mobile money." in approve()
    assert not Route.objects.exists()

    proposals.waiting().delete()
    SettingsPage(admin).save(base_url=f"{vendor.url}/new")
    vendor.configure(credentials={"token": "rotated-for-the-old-host"})
    assert "changed: API token." in approve()

    proposals.waiting().delete()
    SettingsPage(admin, None, "pawapay").save({"credentials.token": "new"}, slug="late", base_url=vendor.url)
    desk.uncheckable("late")
    assert "which was added" in approve()


def test_open_transfers_are_not_left_behind_unawares(desk, admin, approve):
    vendor = desk.partner()
    assert "same_account" not in SettingsPage(admin).names
    SettingsPage(admin).save(base_url=f"{vendor.url}/new")
    desk.watch(TIMEOUT)
    assert "may still be paid (1)" in approve()

    proposals.waiting().delete()
    page = SettingsPage(admin)
    assert "same_account" not in page.names
    assert "may still be paid (1)" in page.save({"credentials.token": "new"}, base_url=f"{vendor.url}/new")
    assert "still the same account" in page.save(same_account="on")
    approve()
    assert stored() == (f"{vendor.url}/new", {"token": "new"})


def test_options_that_change_the_check_count_as_another_account(desk, admin):
    desk.partner(adapter="http")
    desk.watch(TIMEOUT)
    check = SettingsPage(admin).fields["options.check_method"]
    for option, value in {"headers": "X-Merchant: 2", "check_method": "GET" if check == "POST" else "POST"}.items():
        path = {"options.check_path": "/elsewhere/{{reference_hex}}"} if option == "check_method" else {}
        page = SettingsPage(admin)
        assert "may still be paid" in page.save({f"options.{option}": value} | path)
    assert "waits for a second person" in SettingsPage(admin).save({"options.message_at": "why"})


def test_only_a_partner_that_was_never_used_can_be_deleted(desk, signed_in):
    admin = signed_in("administrator", is_staff=True, is_superuser=True)
    desk.partner("queued"), desk.partner("unused", priority=2), desk.uncheckable("open"), desk.uncheckable("past")
    desk.order()
    desk.watch(TIMEOUT, partner="open")
    desk.watch({"verdict": "paid"}, [2], partner="past")
    admin.post(LIST, {"action": "delete_selected", "_selected_action": ["open", "unused"], "post": "yes"})
    for slug, why in {"queued": "queued", "open": "open transfers (1)", "past": "part of the history"}.items():
        for response in admin.get(f"{LIST}{slug}/delete/"), admin.post(f"{LIST}{slug}/delete/"):
            assert f"{slug} cannot be deleted" in words(response)
            assert why in words(response).partition("cannot be deleted")[2]
    assert "Delete unused?" in words(admin.get(f"{LIST}unused/delete/"))
    assert "unused was deleted" in words(admin.post(f"{LIST}unused/delete/", follow=True))
    assert [each.slug for each in Partner.objects.all()] == ["open", "past", "queued"]
