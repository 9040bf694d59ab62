import re

import pytest
from cryptography.fernet import Fernet
from django.core.management import CommandError, call_command

from partners.adapters.registry import ADAPTERS
from partners.models import Partner, Route
from partners.partners_file import PartnersFileError, load_partners
from partners.profiles import profile_of
from project.devtools.harness import CHECKOUT
from tests.support.desk import observation

pytestmark = pytest.mark.django_db(transaction=True)

PARTNER = """
[[partner]]
slug = "zm"
adapter = "pawapay"
base_url = "https://api.example.com/"
credentials = { token = "very-secret" }
"""
ROUTE = """
[[partner.route]]
country = "zm"
currency = "zmw"
method = "mobile_money"
"""


def test_what_is_left_out_takes_the_adapters_default_and_credentials_are_encrypted():
    load_partners(PARTNER + "max_in_flight = 5" + ROUTE)
    profile = profile_of(Partner.objects.get())
    assert (profile.settings.max_in_flight, profile.settings.not_found_final_seconds) == (5, 900)
    assert (profile.base_url, profile.credentials) == ("https://api.example.com", {"token": "very-secret"})
    assert "very-secret" not in str(Partner.objects.values().get())
    assert str(Route.objects.get()) == "ZM ZMW mobile_money"


def test_loading_again_replaces_settings_and_routes_but_keeps_a_pause():
    load_partners(PARTNER + "paused = true\nmax_in_flight = 5" + ROUTE)
    load_partners(PARTNER)
    assert (*Partner.objects.values_list("paused", "max_in_flight").get(), Route.objects.count()) == (True, None, 0)
    load_partners(PARTNER + "paused = false")
    assert not Partner.objects.get().paused


def test_a_credential_can_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("THE_TOKEN", "from-outside\n")
    load_partners(PARTNER.replace("very-secret", "env:THE_TOKEN"))
    assert profile_of(Partner.objects.get()).credentials == {"token": "from-outside"}


def test_the_examples_in_the_docs_load():
    pages = "".join(page.read_text() for page in [*CHECKOUT.glob("docs/**/*.md"), CHECKOUT / "README.md"])
    for example in re.findall(r"```toml\n(.*?)```", pages, re.S):
        if not example.startswith("[project"):
            load_partners(example if "[[partner]]" in example else PARTNER + example)
    assert {partner.adapter for partner in Partner.objects.all()} == set(ADAPTERS)


MISTAKES = [
    (PARTNER + "timeout_seconds = \n", "Not valid TOML.*line"),
    ("", r"\[\[partner\]\]"),
    (PARTNER.replace("[[partner]]", "[partner]"), r"\[\[partner\]\]"),
    (PARTNER.replace("[[partner]]", "[[partners]]"), "partners: Unknown"),
    (PARTNER + PARTNER, "slug: Given twice"),
    (PARTNER.replace('"zm"', '"z m"'), "slug: "),
    (PARTNER.replace('"zm"', '"z\\u0000"'), "slug: "),
    (PARTNER.replace("pawapay", "paypal"), "adapter: "),
    (PARTNER.replace('adapter = "pawapay"', ""), "adapter: "),
    (PARTNER.replace("https", "http"), "base_url: "),
    (PARTNER.replace("https://api.example.com/", "http://127.0.0.1.example.com"), "base_url: "),
    (PARTNER.replace("https://", "https://user:password@"), "base_url: "),
    (PARTNER.replace("https://api.example.com/", ""), "base_url: "),
    (PARTNER.replace("token", "key"), "credentials: key: Unknown"),
    (PARTNER.replace('"very-secret"', '""'), "credentials: token: This is required"),
    (PARTNER.replace('"very-secret"', "5"), "credentials: "),
    (PARTNER.replace("very-secret", "env:DATABASE_URL"), "credentials: token: DATABASE_URL is kept"),
    (PARTNER.replace("very-secret", "env:very-secret"), "credentials: token: After env:"),
    (PARTNER + "options = { colour = 1 }", "options: colour: .*no such option"),
    (PARTNER + "options = { colour = 1.5 }", "options: colour: Give text"),
    (PARTNER + "options = 1", "options: Give a table"),
    (PARTNER + ROUTE + 'requires = ["sender"]', "route 1, requires: "),
    (PARTNER + ROUTE + "requires = [1]", "route 1, requires: "),
    (PARTNER + "check_after_seconds = [true]", "check_after_seconds: "),
    (PARTNER + "check_after_seconds = [nan]", "check_after_seconds: "),
    (PARTNER + "timeout = 3", "timeout: Unknown setting"),
    (PARTNER + "timeout_seconds = -1", "timeout_seconds: "),
    (PARTNER + "timeout_seconds = nan", "timeout_seconds: "),
    (PARTNER + "max_in_flight = 0", "max_in_flight: "),
    (PARTNER + "max_in_flight = true", "max_in_flight: "),
    (PARTNER + 'paused = "no"', "paused: Give true or false"),
    (PARTNER + "check_after_seconds = []", "check_after_seconds: "),
    (PARTNER + "check_after_seconds = [5, -1]", "check_after_seconds: "),
    (PARTNER + "check_after_seconds = 5", "check_after_seconds: "),
    (PARTNER + ROUTE.replace('"zmw"', '"ZZZ"'), "route 1, currency: "),
    (PARTNER + ROUTE.replace('"zm"', '"XX"'), "route 1, country: "),
    (PARTNER + ROUTE.replace("mobile_money", "bank"), "route 1, method: "),
    (PARTNER + ROUTE + ROUTE, "route 2: The same corridor"),
    (PARTNER + PARTNER.replace('"zm"', '"ZM"'), "slug: It differs only in letter case from zm"),
    ('[[partner]]\nslug = "x"\nadapter = "none"' + ROUTE, "route 1, method: "),
]


def test_a_mistake_is_named_and_nothing_is_stored():
    for text, problem in MISTAKES:
        with pytest.raises(PartnersFileError, match=problem) as raised:
            load_partners(text)
        assert "very-secret" not in str(raised.value)
    assert not Partner.objects.exists()


def test_the_command_reads_a_file_as_windows_saves_it_and_names_one_that_it_cannot(tmp_path, capsys):
    file = tmp_path / "partners.toml"
    file.write_bytes(PARTNER.replace("\n", "\r\n").encode("utf-8-sig"))
    call_command("loadpartners", file)
    assert capsys.readouterr().out == "Created zm\n"
    file.write_bytes(PARTNER.encode("utf-16"))
    with pytest.raises(CommandError, match="not UTF-8"):
        call_command("loadpartners", file)


def test_a_partner_with_live_transfers_is_not_pointed_elsewhere_unawares(desk):
    vendor = desk.partner(adapter="mtn_momo")
    desk.observe(observation())
    vendor.configure(credentials=vendor.settings["credentials"] | {"api_key": "rotated"})
    with pytest.raises(PartnersFileError, match=r"credentials: .*may still be paid"):
        vendor.configure(credentials=vendor.settings["credentials"] | {"target_environment": "mtnghana"})
    with pytest.raises(PartnersFileError, match=r"base_url: .*may still be paid"):
        vendor.configure(base_url="https://elsewhere.example.com")
    vendor.configure(same_account=True)
    assert Partner.objects.get().base_url == "https://elsewhere.example.com"


def test_options_and_requirements_are_stored_as_text_and_replaced(desk):
    vendor = desk.partner(adapter="http")
    options, route = vendor.settings["options"], vendor.route
    given = options | {"refuses_duplicates_hours": 48, "message_at": True}
    vendor.configure(options=given, route=[route | {"requires": ["purpose", "sender.name"]}])
    stored = Partner.objects.get().options
    assert (stored["refuses_duplicates_hours"], stored["message_at"]) == ("48", "true")
    assert Route.objects.get().requires == ["purpose", "sender.name"]
    vendor.configure(options=given | {"message_at": ""}, route=[route])
    assert ("message_at" in Partner.objects.get().options, Route.objects.get().requires) == (False, [])


def test_a_command_with_another_encryption_key_replaces_no_credentials_unasked(settings, tmp_path):
    load_partners(PARTNER)
    (tmp_path / "partners.toml").write_text(PARTNER)
    settings.ENCRYPTION_KEY = Fernet.generate_key()
    with pytest.raises(CommandError, match="another PAYOUTDESK_ENCRYPTION_KEY"):
        call_command("loadpartners", tmp_path / "partners.toml")
    call_command("loadpartners", tmp_path / "partners.toml", "--new-key")
    assert profile_of(Partner.objects.get()).credentials == {"token": "very-secret"}
