"""Single sign-on, against oidc-provider-mock."""

import io
import runpy
import socket

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.test import Client

from payouts import models
from payouts.api.keys import create_key
from payouts.approvals import people, proposals
from payouts.user_admin import identities, oidc
from project.signin import two_step
from tests.support.admin import approve_what_waits, form_on
from tests.support.person import Person
from tests.support.users import PASSWORD, USERS, edit_user, invite, link_on, role, use_link

pytestmark = pytest.mark.usefixtures("quick_passwords")


def roles_of(name):
    return {each.name for each in User.objects.get(username=name).groups.all()}


def is_signed_in(browser):
    return browser.get("/account/").status_code == 200


def with_password(person):
    person.user.set_password(PASSWORD)
    person.user.save()
    return Person(person.user)


def connect(sso, person, subject):
    return sso.sign_in(subject, person, person.post("/account/connect/", {"password": PASSWORD}))


def ask_to_raise_a_ceiling(admin):
    ceiling = models.Ceiling.objects.create(currency="ZMW", amount=1)
    admin.post(f"/admin/payouts/ceiling/{ceiling.pk}/change/", {"amount": "2"})
    return f"{proposals.waiting().get().get_absolute_url()}approve/"


def map_groups(admin, **groups):
    fields = {f"role_{role(name)}": text for name, text in groups.items()}
    return admin.submit("/admin/sso/", **form_on(admin, "/admin/sso/") | fields)


def test_a_new_user_only_looks_until_two_people_confirm_them_and_then_follows_their_groups(sso, signed_in):
    admin, approver = signed_in("administrator"), signed_in("approver")
    sso.put("7f3a", "viewers", "approvers", "others", preferred_username="Amani Mfano", email="amani@example.com")
    amani = sso.sign_in("7f3a").client
    assert roles_of("Amani.Mfano") == {"viewer"}
    assert "Waits to be confirmed" in admin.get(USERS).text
    admin.post(f"/admin/sso/{User.objects.get(email='amani@example.com').pk}/confirm/")
    assert "Nobody approves their own" in approve_what_waits(admin)
    assert roles_of("Amani.Mfano") == {"viewer"}
    approve_what_waits(approver)
    assert roles_of("Amani.Mfano") == {"viewer", "approver"}

    sso.put("7f3a", "managers", preferred_username="renamed")
    assert sso.sign_in("7f3a", amani).url == "/"
    edit_user(admin, User.objects.get(username="Amani.Mfano"), groups=role("viewer"))  # which the page does not offer
    assert roles_of("Amani.Mfano") == {"manager"}


def test_nobody_approves_their_own_request_with_a_second_account_at_the_provider(sso, signed_in):
    admin, _ = signed_in("administrator"), signed_in("approver")
    approve = ask_to_raise_a_ceiling(admin)
    sso.put("other-name", "approvers")
    assert sso.sign_in("other-name").client.post(approve).status_code == 403


@pytest.mark.parametrize("claims", [{"preferred_username": "AMANI"}, {"email": "Amani@example.com"}])
def test_a_name_or_an_address_takes_over_no_user(sso, claims):
    User.objects.create(username="amani", email="amani@example.com", is_superuser=True)
    sso.put("stranger", "viewers", email_verified=True, **claims)
    answer = sso.sign_in("stranger")
    assert "already has your name or e-mail address" in answer.text
    assert (is_signed_in(answer.client), User.objects.count(), models.Identity.objects.count()) == (False, 1, 0)


def test_someone_with_no_mapped_group_or_who_is_deactivated_here_stays_out(sso):
    for groups in (["<b>sales"], None, {"viewers": True}, [["viewers"], 7]):
        sso.put("amani", groups=groups)
        assert "none of your groups has a role" in (page := sso.sign_in("amani").text)
        assert "<b>sales" not in page
    assert not User.objects.exists()
    sso.colleague("amani", "operators")
    User.objects.update(is_active=False)
    assert "deactivated" in sso.sign_in("amani").text


@pytest.mark.parametrize("removal", ["remove", "put"], ids=["disabled", "taken out of every group"])
def test_someone_removed_there_cannot_approve_and_is_soon_signed_out(sso, signed_in, skip_ahead, removal):
    approver, reader = sso.colleague("ada", "approvers"), sso.colleague("ben", "viewers")
    second_session = sso.sign_in("ada").client
    User.objects.filter(username="ben").update(is_superuser=True)
    approve = ask_to_raise_a_ceiling(admin := signed_in("administrator"))
    for subject in ("ada", "ben"):
        getattr(sso, removal)(subject)
    assert approver.post(approve).url == "/login/"
    assert proposals.waiting().exists()
    skip_ahead(minutes=2)
    assert not is_signed_in(reader)
    assert people.has_second_person(admin.user)  # or the provider's administrator could leave someone to act alone

    sso.put("ada", "approvers")
    sso.sign_in("ada", approver)
    approver.post(approve)
    assert (proposals.waiting().exists(), is_signed_in(second_session)) == (False, False)


def test_a_role_that_is_lost_there_is_gone_before_the_next_approval_and_from_those_who_are_away(
    sso, signed_in, skip_ahead
):
    approver, _ = sso.colleague("ada", "approvers"), sso.colleague("ben", "approvers")
    approve = ask_to_raise_a_ceiling(signed_in("administrator"))
    for subject in ("ada", "ben"):
        sso.put(subject, "viewers")
    assert approver.post(approve).status_code == 403
    skip_ahead(minutes=16)
    identities.check_idle_identities()
    assert roles_of("ben") == {"viewer"}


def test_groups_may_come_only_in_id_tokens_and_a_refresh_token_may_work_only_once(sso, settings, monkeypatch):
    mock, groups = sso.internals, ["managers"]
    answer = mock.RefreshTokenGrant.create_token_response

    def with_an_id_token(grant):
        reply = answer(grant)
        mock.storage.remove_refresh_token(grant.request.refresh_token.token)
        reply.body["id_token"] = sso.id_token(sub="ada", aud=settings.OIDC_CLIENT_ID, groups=groups)
        return reply

    monkeypatch.setattr(mock.RefreshTokenGrant, "INCLUDE_NEW_REFRESH_TOKEN", True)
    monkeypatch.setattr(mock.RefreshTokenGrant, "create_token_response", with_an_id_token)
    ada = sso.colleague("ada", "approvers")
    for name in ("manager", "operator"):
        groups[:] = [f"{name}s"]
        identities.check(ada.user)
        assert roles_of("ada") == {name}


def test_nobody_gives_up_their_password_for_a_provider_that_names_the_groups_only_once(sso, signed_in, monkeypatch):
    admin = with_password(signed_in("administrator"))
    sso.put("7f3a", "administrators")
    monkeypatch.setattr(oidc, "_user_info", lambda *_: {"sub": "7f3a"})
    assert "no way to read the groups again" in connect(sso, admin, "7f3a").text
    assert User.objects.get().check_password(PASSWORD)


def test_a_400_for_the_providers_own_settings_refuses_nobody(sso, monkeypatch):
    ada = sso.colleague("ada", "operators")
    oidc._client.cache_clear()
    monkeypatch.setattr(sso.internals.flask, "jsonify", lambda *_: ("No such tenant", 400))
    assert [each.status_code for each in (Client().get("/login/sso/"), ada.post("/account/"))] == [503, 503]
    assert is_signed_in(ada)


@pytest.mark.parametrize(("status", "is_signed_out"), [(400, True), (403, False), (500, False)])
def test_a_bare_400_refuses_the_person_and_another_bare_error_says_nothing(sso, monkeypatch, status, is_signed_out):
    ada = sso.colleague("ada", "operators")
    monkeypatch.setattr(sso.internals.RefreshTokenGrant, "create_token_response", lambda _: (status, "", []))
    assert ada.post("/account/").status_code == (302 if is_signed_out else 503)
    assert is_signed_in(ada) != is_signed_out


def test_while_the_provider_is_silent_one_can_only_pause_and_pages_last_five_minutes(
    sso, signed_in, skip_ahead, monkeypatch
):
    approver = sso.colleague("ada", "approvers")
    approve = ask_to_raise_a_ceiling(signed_in("administrator"))
    with socket.create_server(("127.0.0.1", 0)) as silent, monkeypatch.context() as patch, oidc._calling() as client:
        patch.setitem(client.server_metadata, "token_endpoint", f"http://127.0.0.1:{silent.getsockname()[1]}/")
        patch.setitem(client.client_kwargs, "default_timeout", 0.05)
        patch.setattr(oidc, "_silent_since", {})
        assert approver.post(approve).status_code == 503
        skip_ahead(minutes=3)
        assert is_signed_in(approver)
        skip_ahead(minutes=2)
        page = approver.get("/").text
        assert "We cannot check who you are" in page
        assert 'action="/sending/pause/"' in page
        assert "All sending is paused" in approver.post("/sending/pause/", {"reason": "Twice"}, follow=True).text
        assert approver.post("/sending/resume/", {"reason": "Mended"}).status_code == 503
        models.Installation.objects.update(paused=False)
        two_step.switch_on(approver.user, two_step.new_secret(), 0)
        assert approver.post("/sending/pause/", {"reason": "No code was given"}).url == "/login/code/"
        two_step.switch_off(approver.user, actor=approver.user)
    approver.post(approve)
    assert not proposals.waiting().exists()


def test_a_way_back_works_once_and_only_in_the_browser_that_left(sso):
    sso.put("amani", "viewers")
    browser, other = Client(), Client()
    back = sso.way_back(browser.get("/login/sso/?next=//elsewhere.example/"), "amani")
    other.get("/login/sso/")
    assert all("Start again" in each.get(back).text for each in (other, Client()))
    other.cookies["single_sign_on"] = browser.cookies["single_sign_on"].value
    assert browser.get(back).url == "/"
    assert "Start again" in other.get(back).text


@pytest.mark.parametrize("fault", ["nonce", "issuer", "secret"])
def test_a_wrong_id_token_or_secret_signs_nobody_in(sso, settings, monkeypatch, fault):
    sso.put("amani", "viewers")
    mock = sso.internals
    config = mock.OpenIDCode.get_jwt_config
    if fault == "nonce":
        monkeypatch.setattr(mock.AuthorizationCode, "get_nonce", lambda _: "another")
    elif fault == "issuer":
        monkeypatch.setattr(mock.OpenIDCode, "get_jwt_config", lambda *given: config(*given) | {"iss": "another"})
    else:
        settings.OIDC_CLIENT_SECRET = "mistyped"
    answer = sso.sign_in("amani")
    assert (answer.status_code, User.objects.exists()) == (503, False)
    assert {"nonce": "nonce", "issuer": "iss", "secret": "invalid_client"}[fault] in answer.context["reason"]


def test_an_existing_user_connects_with_their_password_which_then_stops_working(sso, signed_in):
    amani = with_password(signed_in("operator", "amani"))
    sso.put("7f3a", "approvers", preferred_username="a.mfano")
    sso.sign_in("7f3a")  # too soon, which makes a second user
    assert "not your password" in amani.post("/account/connect/", {"password": "wrong"}).text
    connect(sso, amani, "7f3a")
    assert sso.sign_in("7f3a").wsgi_request.user == User.objects.get(is_active=True) == amani.user
    assert roles_of("amani") == {"approver"}
    assert "do not match" in Client().post("/login/", {"username": "amani", "password": PASSWORD}).text
    assert "already signs in here as amani" in connect(sso, with_password(signed_in("approver")), "7f3a").text


def test_connecting_a_viewer_whom_one_person_added_confirms_nobody(sso, signed_in):
    sso.put("puppet", "approvers")
    connect(sso, with_password(signed_in("viewer")), "puppet")
    assert (roles_of("viewer"), models.Identity.objects.get().is_confirmed) == (set(), False)


def test_one_person_cannot_bring_back_an_old_account_for_its_groups_to_fill(sso, signed_in):
    admin, old = signed_in("administrator"), sso.colleague("ada", "viewers")
    edit_user(admin, old.user, is_active=None)
    edit_user(admin, old.user, is_active="on")
    sso.put("ada", "approvers")
    assert sso.sign_in("ada").url == "/account/"
    assert roles_of("ada") == set()


def test_a_code_is_still_asked_for_and_can_be_set_up_with_no_password(sso):
    ada = sso.colleague("ada", "operators")
    assert list(ada.get("/account/two-step/").context["form"].fields) == ["code"]
    two_step.switch_on(ada.user, two_step.new_secret(), 0)
    assert sso.sign_in("ada").client.get("/").url.startswith("/login/code/")


def test_giving_a_group_a_role_takes_a_second_person_and_taking_it_away_does_not(sso, signed_in):
    admin, approver = sso.colleague("ada", "administrators", "CN=Desk,OU=Groups"), signed_in("approver")
    assert "second person" in map_groups(admin, approver=" CN=Desk,OU=Groups\r\n\r\napprovers")
    assert roles_of("ada") == {"administrator"}
    approve_what_waits(approver)
    assert roles_of("ada") == {"administrator", "approver"}
    assert "Saved" in map_groups(admin, approver="", viewer="everyone")
    assert "no administrator could sign in" in map_groups(admin, administrator="")
    assert roles_of("ada") == {"administrator"}


def test_passwords_are_switched_off_by_someone_who_needs_none_and_the_shell_is_the_way_back(sso, signed_in, settings):
    local = with_password(signed_in("administrator", "local"))
    assert "you could not sign in afterwards" in local.submit("/admin/security/", requires_sso="on")
    admin = sso.colleague("ada", "administrators")
    admin.post("/admin/security/", {"requires_sso": "on"})
    assert not is_signed_in(local)
    assert Client().post("/login/", {"username": "local", "password": PASSWORD}).status_code == 200
    assert "no administrator could sign in" in admin.submit(f"{USERS}{admin.user.pk}/deactivate/")
    assert "second person" in admin.submit("/admin/security/", keep_replies_days="")

    with pytest.raises(CommandError, match="no user named nobody"):
        call_command("resetsignin", password="nobody")
    call_command("resetsignin", password="ada", stdout=(printed := io.StringIO()))
    assert not admin.get("/login/link/").context["user"].is_authenticated
    sso.remove("ada")
    assert use_link(printed.getvalue().splitlines()[1]).post("/admin/security/lift/").url == "/admin/security/"


def test_a_link_connects_its_user_and_gives_no_password_to_one_who_is_connected(sso, signed_in):
    root = signed_in("administrator", is_superuser=True)
    secret = invite(root, "amani", "operator").partition("#")[2]
    sso.put("7f3a", "operators")
    answers = [
        sso.sign_in("7f3a", each, each.post("/login/link/", {"token": secret, "sso": ""}))
        for each in (Client(), Client())
    ]
    assert [is_signed_in(each.client) for each in answers] == [True, False]
    assert roles_of("amani") == {"operator"}
    link = link_on(root.post(f"{USERS}{User.objects.get(username='amani').pk}/link/"))
    approve_what_waits(Person(User.objects.get(username="amani")))
    assert (models.SignInLink.objects.count(), use_link(link)) == (1, None)


def test_an_administrator_who_is_removed_there_keeps_no_way_in_by_a_link_or_an_unmarked_key(sso, signed_in):
    leaver = sso.colleague("ada", "administrators")
    link = invite(leaver, "amani", "approver")
    create_key("shop")
    models.ApiKey.objects.update(made_by=leaver.user)
    sso.remove("ada")
    identities.check(leaver.user)
    assert use_link(link) is None
    assert "replace the key if they have left" in signed_in("manager").get("/audit/access/").text


def test_roles_that_were_proposed_before_someone_connected_are_not_said_to_be_given(sso, signed_in):
    admin, approver = signed_in("administrator"), signed_in("approver")
    secret, browser = invite(admin, "amani", "approver").partition("#")[2], Client()
    sso.put("7f3a", "approvers")
    sso.sign_in("7f3a", browser, browser.post("/login/link/", {"token": secret, "sso": ""}))
    assert "follow their groups" in approve_what_waits(approver)
    assert roles_of("amani") == set()


def test_another_issuer_is_sent_no_token_and_its_subjects_are_other_people(sso, settings):
    ada = sso.colleague("ada", "operators")
    settings.OIDC_ISSUER = sso.issuer.replace("localhost", "127.0.0.1")
    assert not is_signed_in(ada)
    assert "already has your name" in sso.sign_in("ada").text


@pytest.mark.parametrize(
    ("issuer", "secret", "named"),
    [
        ("https://id.example/realms/a/", "s", None),
        ("http://127.0.0.1:9400", "s", None),
        ("https://id.example", "", "CLIENT_SECRET"),
        ("http://id.example", "s", "ISSUER"),
        ("http://localhost.example", "s", "ISSUER"),
        ("https://id.example/.well-known/openid-configuration", "s", "ISSUER"),
    ],
)
def test_the_settings_are_checked_at_the_start(monkeypatch, issuer, secret, named):
    for name, value in {"ISSUER": issuer, "CLIENT_ID": "desk", "CLIENT_SECRET": secret}.items():
        monkeypatch.setenv(f"PAYOUTDESK_OIDC_{name}", value)
    if named:
        with pytest.raises(SystemExit, match=f"PAYOUTDESK_OIDC_{named}:"):
            runpy.run_path("project/settings.py")
    else:
        assert runpy.run_path("project/settings.py")["OIDC_ISSUER"] == issuer.rstrip("/")
