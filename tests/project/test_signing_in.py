"""The first administrator, throttling, and two-step sign-in."""

from base64 import b32decode

import pytest
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.test import Client
from django_otp.oath import TOTP

from payouts import models
from payouts.base import clock
from project.signin import first_start, throttling

PASSWORD = "a long and odd password"
pytestmark = pytest.mark.usefixtures("transactional_db")


def user(name="amani", role="operator", **flags):
    made = User.objects.create_user(name, password=PASSWORD, **flags)
    made.groups.add(Group.objects.get(name=role))
    return made


def problem(response):
    return "" if response.status_code == 302 else " ".join(*response.context["form"].errors.values())


def sign_in(browser=None, password=PASSWORD, name="amani", source="", path="/login/"):
    fields = {"username": name, "password": password}
    return problem((browser or Client()).post(path, fields, headers={"X-Forwarded-For": source}))


def code_for(secret):
    totp = TOTP(b32decode(secret))
    totp.time = clock.now().timestamp()
    return f"{totp.token():06}"


def enrol(browser):
    secret = browser.get("/account/two-step/").context["secret"].replace(" ", "")
    assert problem(browser.post("/account/two-step/", {"code": code_for(secret), "password": PASSWORD})) == ""
    return secret


def create_administrator(token, name="first"):
    fields = {"token": token, "username": name, "password1": PASSWORD, "password2": PASSWORD}
    return Client().post("/login/first/", fields)


def test_the_first_link_works_once_and_only_with_its_secret():
    token = first_start.link().partition("#")[2]
    assert b"This link is not valid" in create_administrator(token[:-2]).content
    assert not User.objects.exists()
    assert create_administrator(token).url == "/admin/first-steps/"
    assert (first_start.link(), create_administrator(token, "second").status_code) == (None, 410)
    User.objects.update(is_active=False)
    assert b"This link is not valid" in create_administrator(token, "second").content


def test_the_first_link_lasts_a_day(monkeypatch):
    token = first_start.link().partition("#")[2]
    tomorrow = clock.now().timestamp() + 25 * 3600
    monkeypatch.setattr("time.time", lambda: tomorrow)
    assert b"This link is not valid" in create_administrator(token).content


def test_wrong_passwords_close_a_name_for_a_while_but_not_its_owners_browser(skip_ahead):
    user()
    assert sign_in(known := Client()) == ""
    for _ in range(throttling.PER_NAME_AND_SOURCE):
        assert "do not match" in sign_in(password="wrong")
    assert "Too many wrong tries" in sign_in()
    assert models.AuditEntry.objects.filter(action="sign_in.throttled", subject="amani").count() == 1
    assert sign_in(known) == ""
    skip_ahead(minutes=16)
    assert sign_in() == ""


def test_a_name_that_does_not_exist_is_throttled_alike_and_is_not_stored():
    said = [sign_in(name="my secret password") for _ in range(throttling.PER_NAME_AND_SOURCE + 1)]
    assert "Too many wrong tries" in said[-1]
    assert "secret" not in str(list(models.LoginAttempt.objects.values()))


@pytest.mark.parametrize("proxies", [0, 1])
def test_a_forged_address_buys_no_more_tries(settings, proxies):
    settings.PROXIES = proxies
    user()
    for number in range(throttling.PER_NAME_AND_SOURCE):
        sign_in(password="wrong", source=f"198.51.100.{number}, 203.0.113.1")
    assert "Too many" in sign_in(source="198.51.100.99, 203.0.113.1")
    assert ("Too many" in sign_in(source="203.0.113.2")) == (proxies == 0)


def test_guesses_from_many_addresses_are_limited_too_until_that_is_lifted(settings):
    settings.PROXIES = 1
    user()
    for number in range(throttling.PER_NAME):
        sign_in(password="wrong", source=f"203.0.113.{number}")
    assert "Too many" in sign_in(source="203.0.113.99")
    call_command("resetsignin")
    assert sign_in(source="203.0.113.99") == ""


def test_the_admin_has_no_way_in_of_its_own():
    user(is_staff=True)
    response = (browser := Client()).post("/admin/login/", {"username": "amani", "password": PASSWORD})
    assert response.url.startswith("/login/")
    assert browser.get("/").status_code == 302


def test_a_code_is_needed_for_every_page_and_works_once(skip_ahead):
    user(is_staff=True)
    sign_in(first := Client())
    secret = enrol(first)
    sign_in(browser := Client())
    assert {browser.get(path).url.partition("?")[0] for path in ("/", "/admin/", "/account/")} == {"/login/code/"}
    assert browser.post("/sending/pause/", {"reason": "Why"}).url == "/login/code/"
    skip_ahead(seconds=30)
    code = code_for(secret)
    assert browser.post("/login/code/?next=//elsewhere.example", {"code": code}).url == "/"
    assert browser.get("/").status_code == 200
    sign_in(thief := Client())
    assert "has been used" in problem(thief.post("/login/code/", {"code": code}))
    assert secret not in models.Authenticator.objects.get().sealed_secret


def test_codes_cannot_be_guessed_by_signing_in_again(skip_ahead):
    user()
    sign_in(browser := Client())
    secret = enrol(browser)
    skip_ahead(seconds=30)
    for _ in range(throttling.PER_NAME_AND_SOURCE):
        sign_in(browser)
        browser.post("/login/code/", {"code": "12345"})
    assert "Too many" in problem(browser.post("/login/code/", {"code": code_for(secret)}))


def test_an_administrator_requires_two_steps_of_open_sessions_too_and_resets_a_lost_phone(signed_in):
    amani, administrator = user(), Client()
    sign_in(browser := Client())
    user("boss", "administrator", is_staff=True)
    sign_in(administrator, name="boss")
    enrol(administrator)
    assert signed_in("manager", is_staff=True).post("/admin/security/").status_code == 403
    administrator.post("/admin/security/", {"requires_two_step": "on", "keep_replies_days": 400})
    assert browser.get("/unsure/").url == "/account/two-step/?next=%2Funsure%2F"
    enrol(browser)
    assert browser.get("/unsure/").status_code == 200
    administrator.post(f"/admin/security/{amani.pk}/reset/")
    assert browser.get("/unsure/").status_code == 200
    browser.post(f"{models.Proposal.objects.get().get_absolute_url()}approve/")  # as the only colleague
    assert browser.get("/unsure/").url.startswith("/login/?")
    logged = models.AuditEntry.objects.filter(actor="boss").values_list("action", flat=True)
    assert {"security.changed", "two_step.reset"} <= set(logged)


def test_changing_a_password_needs_the_old_one_and_ends_other_sessions():
    user()
    sign_in(browser := Client())
    sign_in(other := Client())
    new = {"new_password1": "another long password", "new_password2": "another long password"}
    assert browser.post("/account/", new | {"old_password": "wrong"}).status_code == 200
    assert browser.post("/account/", new | {"old_password": PASSWORD}).status_code == 302
    assert (browser.get("/").status_code, other.get("/").status_code) == (200, 302)
