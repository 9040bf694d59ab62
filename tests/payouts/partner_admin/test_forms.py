"""The form that is fitted to an adapter."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partners import credentials
from partners.adapters.base import Demands
from partners.adapters.registry import ADAPTERS
from partners.errors import PartnerError
from partners.models import MaintenanceWindow, Partner, Route
from partners.profiles import profile_of
from partners.sandbox.twins import TWINS
from payouts.models import AuditEntry, Installation, Proposal
from payouts.partner_admin.durations import read_seconds, seconds_in_words
from tests.support.admin import LIST, SettingsPage, words

SECRET = "very-secret-value"
NEW = {"slug": "main", "base_url": "http://127.0.0.1:9/vendor", "credentials.token": SECRET}


@pytest.fixture
def admin(signed_in):
    Installation.objects.update(two_people=False)
    return signed_in("administrator", is_staff=True)


def stored_credentials():
    return credentials.decrypt(Partner.objects.get().encrypted_credentials)


def test_every_adapter_can_be_added_and_saving_it_again_changes_nothing(admin):
    choices = admin.get(f"{LIST}add/").text
    for name, adapter in ADAPTERS.items():
        assert f'href="?adapter={name}"' in choices
        page, fields = SettingsPage(admin, None, name), {"slug": name}
        assert ("tokens_from" in page.names) == getattr(adapter, "token_is_exclusive", False)
        assert ("timeout_seconds" in page.names) == ("route-TOTAL_FORMS" in page.names) == (name != "none")
        assert set(page.response.context["form"].fields) - page.names <= {"same_account", "reason"}
        if twin := TWINS.get(name):
            fields |= {f"credentials.{key}": value for key, value in twin.credentials.items()}
            fields |= {f"options.{key}": value.replace("\n", "\r\n") for key, value in twin.options.items()}
            page.add_row(country=twin.sample.country, currency=twin.sample.currency, method=twin.sample.method)
        assert "Saved. It is in force" in page.save(fields, base_url=NEW["base_url"], timeout_seconds="9"), page.errors

        profile, entries = profile_of(Partner.objects.get(slug=name)), AuditEntry.objects.count()
        assert (profile.adapter.name, profile.settings.timeout_seconds) == (name, 9 if twin else 30)
        assert profile.credentials == {key: value.strip() for key, value in (twin.credentials if twin else {}).items()}
        page = SettingsPage(admin, name)
        assert not [secret for secret in profile.secrets if secret in page.html.replace("&quot;", '"').split('"')]
        assert "Nothing was changed" in page.save()
        assert AuditEntry.objects.count() == entries
    assert all(adapter.label in words(admin.get(LIST)) for adapter in ADAPTERS.values())


def test_who_fetches_tokens_and_the_float_warning_are_set_and_kept(desk, admin):
    desk.partner(adapter="mpesa")
    SettingsPage(admin).save(tokens_from="sender", float_warning_seconds="7200")
    SettingsPage(admin).save(name="Renamed")
    assert Partner.objects.values_list("name", "tokens_from", "float_warning_seconds").get() == (
        "Renamed",
        "sender",
        7200,
    )


def test_the_form_shows_defaults_addresses_and_where_callbacks_come(admin, settings):
    page = SettingsPage(admin, None, "pawapay")
    assert 'placeholder="15 minutes"' in page.html
    assert '<option value="https://api.pawapay.io">' in page.html
    assert "No vendor can reach this address" in page.save(NEW, check_after_seconds="5, 30 0.5")
    assert (Partner.objects.get().check_after_seconds, page.fields["check_after_seconds"]) == (
        [5, 30, 0.5],
        "5 seconds, 30 seconds, 0.5 seconds",
    )
    settings.PUBLIC_URL = "https://payouts.example.com"
    page = SettingsPage(admin)
    assert 'value="https://payouts.example.com/callbacks/main/"' in page.html
    assert "No vendor can reach" not in page.said


def test_a_secret_outlasts_a_mistake_without_being_shown(admin, skip_ahead):
    page = SettingsPage(admin, None, "pawapay")
    assert "you need not type it again" in page.save(NEW, check_after_seconds="soon")
    assert list(page.errors) == ["check_after_seconds"]
    assert SECRET not in page.html
    page.save(check_after_seconds="-1")
    assert "Stored. Leave it empty" in page.save(check_after_seconds="")
    assert stored_credentials() == {"token": SECRET}
    assert SECRET not in page.html + str([*AuditEntry.objects.values(), *Proposal.objects.values()])

    page.save({"credentials.token": "another"}, max_in_flight="0")
    skip_ahead(hours=2)
    page.save(max_in_flight="")
    assert "Type it again" in page.errors["credentials.token"]
    assert stored_credentials() == {"token": SECRET}


def test_a_secret_that_was_typed_for_a_new_host_is_not_kept_for_the_old(admin):
    page = SettingsPage(admin, None, "pawapay")
    page.save(NEW)
    page.save({"credentials.token": "for-the-new-host"}, base_url="not an address")
    page.save(base_url=NEW["base_url"])
    assert "Type it again" in page.errors["credentials.token"]


def test_one_credential_is_replaced_or_cleared_alone(desk, admin):
    given = desk.partner(adapter="http").settings["credentials"]
    optional = next(each.name for each in ADAPTERS["http"].credentials if each.secret and not each.only_if)
    page = SettingsPage(admin)
    said = page.save({f"credentials.{optional}": "env:NOT_YET_SET"})
    assert "from NOT_YET_SET" in said
    assert "NOT_YET_SET is not set" in said
    assert stored_credentials() == given | {optional: "env:NOT_YET_SET"}
    page.save({f"clear.{optional}": "on"})
    assert stored_credentials() == given


def test_the_installations_own_secrets_cannot_be_named(admin, monkeypatch):
    page = SettingsPage(admin, None, "pawapay")
    for variable in (
        "PAYOUTDESK_ENCRYPTION_KEY",
        "DATABASE_URL",
        "REDIS_URL",
        "PGPASSWORD",
        "redis_url",
        "https_proxy",
    ):
        page.save(NEW | {"credentials.token": f"env:{variable}"})
        assert "kept for Payout Desk itself" in page.errors["credentials.token"]
    monkeypatch.setenv("PAYOUTDESK_ANYTHING", "ours")
    with pytest.raises(PartnerError, match="kept for Payout Desk itself"):
        credentials.resolve(credentials.encrypt({"token": "env:PAYOUTDESK_ANYTHING"}))


def test_options_are_judged_by_the_adapter_and_only_where_they_apply(desk, admin):
    desk.partner(adapter="http")
    page = SettingsPage(admin)
    page.save({"options.send_path": "", "options.amounts": "most"})
    assert set(page.errors) == {"options.send_path", "options.amounts"}

    page = SettingsPage(admin)
    page.save({"options.signature": "none", "options.signature_hash": "no such\0", "credentials.callback_secret": "x"})
    assert not [name for name in Partner.objects.get().options if name.startswith("signature")]
    assert "callback_secret" not in stored_credentials()


def test_routes_are_checked_against_the_adapter_and_show_what_it_demands(desk, admin, monkeypatch):
    def demands(self, corridor):
        if corridor.country == "KE":
            raise ValueError("It does not pay in Kenya.")
        return Demands(("sender.name",), 0)

    monkeypatch.setattr(type(ADAPTERS["pawapay"]), "demands", demands)
    desk.partner()
    page = (
        SettingsPage(admin).add_row(country="ke", currency="kes").add_row(country="ug", currency="ugx", method="bank")
    )
    assert "requires: sender.name, whole amounts." in page.said
    said = page.save({"route-0-requires": "purpose, colour"})
    assert all(each in said for each in ("does not pay in Kenya", "cannot send by bank", "“colour” is none of"))
    assert "Two routes have the same" in SettingsPage(admin).add_row(country="zm", currency="zmw").save()

    SettingsPage(admin).add_row(method="bank").save({"route-0-requires": "purpose sender.id,recipient.details.ifsc"})
    assert Route.objects.get().requires == ["purpose", "sender.id", "recipient.details.ifsc"]


def test_maintenance_windows_are_added_changed_and_removed(desk, admin):
    desk.uncheckable()
    page = SettingsPage(admin).add_row("window", day="2027-02-01", time="02:00", minutes=30)
    assert "Only a window that repeats" in page.save({"window-0-last_day": "2027-03-01"})
    page.save({"window-0-repeats": 7})
    assert "Nothing was changed" in page.save()
    page.save({"window-0-time": "03:00"})
    assert [(str(each), each.repeats) for each in MaintenanceWindow.objects.all()] == [("2027-02-01 03:00:00", 7)]
    assert "up to 720 minutes" in page.save({"window-0-repeats": 1, "window-0-minutes": 1800})
    MaintenanceWindow.objects.update(repeats=1, minutes=1800)
    assert "is not applied" in admin.get("/admin/partners/partner/main/change/").text
    SettingsPage(admin).save({"window-0-DELETE": "on"})
    assert not MaintenanceWindow.objects.exists()


def test_a_stale_form_undoes_nothing(desk, admin, signed_in):
    vendor = desk.partner()
    first, second, third = SettingsPage(admin), SettingsPage(admin), SettingsPage(admin)
    vendor.configure(max_in_flight=5, route=[], credentials={"token": "rotated"})
    signed_in("operator").submit("/sending/main/pause/", reason="Fraud")
    first.save(name="Renamed")
    partner = Partner.objects.get()
    assert (partner.name, partner.max_in_flight, partner.paused, partner.routes.count()) == ("Renamed", 5, True, 0)
    assert "changed: Calls at once." in second.save(max_in_flight=9)
    vendor.configure(base_url=f"{vendor.url}/moved")
    assert "Base URL" in third.save({"credentials.token": "for-the-old-host"})
    assert stored_credentials() == {"token": "rotated"}


def test_the_history_says_who_changed_what(desk, admin):
    desk.partner(adapter="http", name='Odd, "name": 1 → 2')
    desk.partner("main-2", name="Another")
    changes = {"options.amounts": "whole", "route-0-priority": 3, "credentials.callback_secret": SECRET}
    SettingsPage(admin).save(changes, timeout_seconds="7.5")
    said = words(admin.get(f"{LIST}main/history/"))
    for line in (
        "Partner changed by administrator Timeout5 seconds → 7.5 seconds",
        "Amounts that it takesWith the currency's decimals → Whole amounts only",
        "Priority1 → 3",
        ": replaced",
        'NameOdd, "name": 1 → 2',
    ):
        assert line in said
    assert SECRET not in said
    assert "Another" not in said


def test_only_an_administrator_reaches_these_pages(desk, signed_in):
    desk.partner()
    approver = signed_in("approver", is_staff=True)
    for path in ("", "add/", "main/change/", "main/history/", "main/delete/"):
        assert (approver.get(LIST + path).status_code, approver.post(LIST + path).status_code) == (403, 403)


def test_durations_are_typed_and_shown_in_words(admin):
    page = SettingsPage(admin, None, "pawapay")
    page.save(NEW, timeout_seconds="5 min", overdue_after_seconds="5 ms", check_after_seconds="5 s, 31 days")
    assert page.errors == {
        "timeout_seconds": "Give a time from 0.1 seconds to 2 minutes.",
        "overdue_after_seconds": "Give a number and its unit, such as 30 seconds, 5 minutes, 2 hours or 3 days.",
        "check_after_seconds": "Give a time from 0 seconds to 30 days.",
    }
    page.save(timeout_seconds="60", overdue_after_seconds="1 h 30min", check_after_seconds="5 s, 1.1 Hours, 2d")
    names = ("timeout_seconds", "overdue_after_seconds", "check_after_seconds")
    assert Partner.objects.values_list(*names).get() == (60, 5400, [5, 3960, 172_800])
    assert [page.fields[name] for name in names] == ["1 minute", "90 minutes", "5 seconds, 66 minutes, 2 days"]
    assert "Nothing was changed" in page.save()


@pytest.mark.parametrize("text", ["", "soon", "-1", "1,5 h", "1 h 30", "2 months", "1e3", "nan", "h"])
def test_what_is_no_duration_is_not_guessed_at(text):
    assert read_seconds(text) is None


@given(st.one_of(st.floats(0.001, 30 * 86_400), st.integers(0, 30 * 24 * 60).map(lambda minutes: minutes * 60.0)))
def test_a_duration_reads_back_exactly_so_that_saving_the_form_changes_none(seconds):
    assert read_seconds(seconds_in_words(seconds)) == seconds


def test_a_slug_that_is_taken_is_called_that(admin, signed_in):
    SettingsPage(admin, None, "pawapay").save(NEW, name="Acme")
    (page := SettingsPage(admin, None, "pawapay")).save(NEW)
    assert page.errors == {"slug": "The partner Acme has this slug already. Choose another."}
    Installation.objects.update(two_people=True)
    signed_in("approver")
    assert "waits for a second person" in page.save(slug="next")
    (page := SettingsPage(admin, None, "none")).save(slug="Next")
    assert page.errors == {"slug": "A new partner with this slug is waiting under Approvals. Choose another."}
