"""Admin pages that were left open, or are sent twice."""

import pytest
from django.contrib import admin as django_admin
from django.contrib.auth.models import Group, User

from partners.models import Partner
from payouts import models
from payouts.ui.stale_forms import GuardedAdmin
from tests.support.admin import form_on, words


@pytest.fixture
def admin(signed_in):
    return signed_in("administrator", is_staff=True, is_superuser=True)


def test_every_admin_page_is_guarded():
    pages = django_admin.site._registry
    assert [model for model, page in pages.items() if not isinstance(page, GuardedAdmin)] == [Partner]  # has its own


def test_a_stale_form_saves_only_what_was_edited_on_it(admin, signed_in):
    user = signed_in("operator").user
    page = f"/admin/auth/user/{user.pk}/change/"
    stale = form_on(admin, page)
    User.objects.filter(pk=user.pk).update(is_active=False)
    user.groups.set([Group.objects.get(name="viewer")])
    assert admin.post(page, stale | {"email": "amani@example.com"}).status_code == 302
    user.refresh_from_db()
    assert (user.email, user.is_active, user.groups.get().name) == ("amani@example.com", False, "viewer")


def test_two_edits_of_one_field_clash_and_nothing_else_that_was_typed_is_lost(admin):
    page = f"/admin/auth/user/{admin.user.pk}/change/"
    stale = form_on(admin, page)
    admin.post(page, form_on(admin, page) | {"first_name": "First"})
    response = admin.post(page, stale | {"first_name": "Second", "last_name": "Mfano"})
    assert "Someone changed" in words(response)
    form = response.context["adminform"].form
    assert (form["first_name"].value(), form["last_name"].value()) == ("First", "Mfano")
    assert User.objects.values_list("first_name", "last_name").get() == ("First", "")


def test_stale_limits_and_security_settings_undo_nothing(admin):
    ceiling = f"/admin/payouts/ceiling/{models.Ceiling.objects.create(currency='ZMW', amount=900).pk}/change/"
    stale = {page: form_on(admin, page) for page in (ceiling, "/admin/security/")}
    models.Ceiling.objects.update(amount=100)
    models.Installation.objects.update(keep_replies_days=None)
    assert [admin.post(page, fields).status_code for page, fields in stale.items()] == [302, 302]
    assert (models.Ceiling.objects.get().amount, models.Installation.objects.get().keep_replies_days) == (100, None)


def test_a_form_that_is_sent_again_makes_no_second_secret(admin):
    def send_twice(page, **fields):
        fields = form_on(admin, page) | fields
        first, again = (admin.post(page, fields, follow=True) for _ in range(2))
        assert "already sent that form" in again.text
        assert "already sent that form" not in first.text

    blank = form_on(admin, "/admin/payouts/apikey/add/")
    assert all("Tick at least one" in admin.post("/admin/payouts/apikey/add/", blank).text for _ in range(2))
    send_twice("/admin/payouts/apikey/add/", name="Prometheus", scopes="metrics")
    send_twice("/admin/payouts/endpoint/add/", name="Ledger", url="http://127.0.0.1:9/")
    send_twice(f"/admin/payouts/endpoint/{models.Endpoint.objects.get().pk}/change/", _rotate="1")
    assert models.ApiKey.objects.count() == models.AuditEntry.objects.filter(action="endpoint.changed").count() == 1
