"""The `http` adapter: what it refuses to save, what it puts on the wire, and what it believes."""

import asyncio
import hmac
import json
import re
import time
import tomllib
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import parse_qs, unquote

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from django.core.management import call_command
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from partners.adapters.base import Callback, Corridor, Demands, Instruction, OptionsError, Wallet
from partners.adapters.registry import ADAPTERS
from partners.errors import PartnerError
from partners.http import exchange, open_session
from partners.readings import CallKind, Verdict
from partners.rules import Response, Rule
from partners.sandbox.twins.http import OPTIONS
from payouts.models import Call
from project.devtools.harness import CHECKOUT

REFERENCE = "3f2b8c1e-7a4d-4e6f-9b0a-5c1d2e3f4a5b"
HEX = REFERENCE.replace("-", "")
TOLD = Instruction(
    reference=REFERENCE,
    short_reference="K4ZQ7M2XW6TB3PNA",
    amount=Decimal("250.50"),
    currency="GHS",
    country="GH",
    method="mobile_money",
    name="Amani Mfano",
    account="+233240000123",
    provider_code="MTN",
)
BODY = '{"ref": "{{reference}}", "amount": {{amount}}, "to": "{{account}}"}'
LEAST = {"send_path": "/pay", "send_body": BODY, "check_path": "/pay/{{reference}}", "reference_at": "ref"}
SIGNED = {"signature": "hmac", "signature_header": "X-Sig"}
BALANCE = {"balance_method": "GET", "balance_path": "/balance", "balance_at": "available"}
PAGE = CHECKOUT / "docs/vendors/http.md"


def configured(**options):
    return ADAPTERS["http"].configured(LEAST | options)


def with_field(field):
    return f"{BODY[:-1]}, {field}}}"


@pytest.mark.parametrize(
    ("name", "value", "words", "others"),
    [
        ("auth", "none", "Give one of", {}),
        ("auth_header", "", "required", {"auth": "header"}),
        ("auth_header", "Host", "cannot be set", {"auth": "header"}),
        ("token_path", "https://login.example/token", "what follows the base URL", {"auth": "oauth2"}),
        ("token_path", "/{{credentials.secret_1}}", "takes none", {"auth": "oauth2"}),
        *(
            ("send_path", path, "what follows the base URL", {})
            for path in (
                *("pay", "@other.example/", ".other.example/", ":8/pay", "//other.example", "/a//b", "?a=1", "/a#b"),
                *(
                    "/../pay",
                    "/a/%2e%2E/b",
                    "/a/..%2fb",
                    "/a/..;/b",
                    "/a\\b",
                    "/a b",
                    "/a\nb",
                    "/%2{{name}}",
                    "{{name}}",
                ),
            )
        ),
        ("send_headers", "Host: other.example", "cannot be set", {}),
        ("send_headers", "authorization: Bearer abc", "set already", {}),
        ("send_headers", "X-A: 1", "set already", {"headers": "x-a: 2"}),
        ("send_headers", "X-A: 1\nX-B", "Line 2", {}),
        ("send_headers", "{{name}}: 1", "only in a value", {}),
        ("send_headers", "X-A: é", "ASCII", {}),
        ("headers", "X-A: {{reference}}", "not a placeholder here", {}),
        ("headers", "Content-Type: text/plain", "format", {}),
        ("send_body", with_field('"a": "{{ammount}}"'), "Use {{amount}}.", {}),
        ("send_body", with_field('"a": "{{credentials.token}}"'), "not a placeholder", {}),
        ("send_body", with_field('"a": "{name}"'), "not a whole placeholder", {}),
        ("send_body", with_field('"a": "{{name"'), "not a whole placeholder", {}),
        ("send_body", with_field('"a": {{name}}'), "double quotes", {}),
        ("send_body", with_field('"{{name}}": 1'), "only in a value", {}),
        ("send_body", with_field('"a": 1{{amount}}'), "not JSON", {}),
        ("send_body", with_field('"a": "\\{{name}}"'), "not JSON", {}),
        ("send_body", with_field('"a": NaN'), "JSON", {}),
        ("send_body", with_field("\n"), "line 2, column 1", {}),
        ("send_body", with_field('"a": "\0"'), "control character", {}),
        pytest.param("send_body", "[" * 9000, "too deeply", {}, id="deep"),
        pytest.param("send_body", "1" * 10_001, "at most", {}, id="long"),
        ("send_body", "a={{reference}}&b={{amount}}&c={{account}}", "line of its own", {"send_format": "form"}),
        ("send_body", BODY.replace("{{ref", "{{short_ref"), "asks by: {{reference}}.", {}),
        ("send_body", BODY, "asks by: {{reference_hex}}.", {"check_path": "/{{reference_hex}}"}),
        ("send_body", BODY.replace("{{amount}}", "100"), "the amount", {}),
        ("send_body", BODY.replace("{{account}}", "0240000123"), "the account", {}),
        ("check_path", "/pay/latest", "must carry", {}),
        ("check_path", "/pay", "must carry", {"check_body": '["{{reference}}"]'}),  # a GET has no body
        ("check_path", "/{{reference}}/{{reference_hex}}", "either", {}),
        ("check_path", "/pay/{{short_reference}}", "not a placeholder here", {}),
        ("check_body", BODY, "{{amount}} is not a placeholder here", {"check_method": "POST"}),
        *(("refuses_duplicates_hours", hours, "number of hours", {}) for hours in ("0", "-1", "nan", "a day", "9999")),
        ("reference_at", "", "about our transfer", {}),
        ("reference_at", "", "a callback", {**SIGNED, "check_fields": "reference = ref"}),
        ("reference_at", "$.data.ref", "not a JMESPath", {}),
        ("amount_at", "first(amounts)", "Unknown function", {}),
        ("currency_at", "", "minor units", {"amount_at": "cents", "amount_units": "minor"}),
        ("check_fields", "state = a", "not a field", {}),
        ("status_at", "", "required", {"rule_set": "nip"}),
        ("signed_text", "{{timestamp}}", "{{body}}", SIGNED),
        ("timestamp_header", "", "which header", SIGNED | {"signed_text": "{{timestamp}}{{body}}"}),
        ("signed_text", "{{body}}", "where the timestamp", SIGNED | {"timestamp_header": "X-Time"}),
        ("callback_reply", "OK", "Give JSON", {}),
        ("balance_currency_at", "", "names no", BALANCE),
    ],
)
def test_a_bad_option_is_refused_by_name(name, value, words, others):
    with pytest.raises(OptionsError) as raised:
        configured(**{name: value}, **others)
    assert list(raised.value.problems) == [name]
    assert words in raised.value.problems[name]


def test_the_page_names_every_setting_and_its_examples_are_sound():
    text, adapter = PAGE.read_text(), ADAPTERS["http"]
    for_all = (PAGE.parents[1] / "partners.md").read_text().partition("## Certificates and proxies")[2]
    assert [
        each.name
        for each in (*adapter.options, *adapter.credentials)
        if not re.search(rf"\b{each.name}\b", text + for_all)
    ] == []
    for example in re.findall("```toml(.*?)```", text, re.DOTALL):
        assert adapter.configured(tomllib.loads(example)["partner"][0]["options"]).defaults.can_check


def test_the_options_decide_the_credentials_the_demands_and_the_terms():
    plain = configured(auth_header="left over", balance_path="left over")
    assert [each.name for each in plain.credentials if each.required] == ["token"]
    assert (plain.defaults.refuses_duplicates_seconds, plain.defaults.not_found_final_seconds) == (None, None)
    assert (plain.needs_provider, plain.balance_request(Wallet("GH", "GHS"), {}, "")) == (False, None)
    assert configured(auth_header="left over").tables is plain.tables  # compiled once

    full = configured(
        auth="basic",
        methods="bank",
        amounts="whole",
        refuses_duplicates_hours="1.5",
        send_path="/{{provider_code}}?why={{purpose}}&pin={{credentials.secret_2}}",
        send_body=with_field('"a": "{{sender.name}} {{recipient.details.ifsc}} {{sender.name}}"'),
    )
    assert [each.name for each in full.credentials if each.required] == ["username", "secret_2"]
    assert full.demands(Corridor("IN", "INR", "bank")) == Demands(
        ("purpose", "sender.name", "recipient.details.ifsc"), 0
    )
    assert (full.methods, full.needs_provider, full.defaults.refuses_duplicates_seconds) == (("bank",), True, 5400)
    with pytest.raises(PartnerError, match="whole amounts"):
        full.send(TOLD, {}, "")


@pytest.mark.parametrize(
    ("written", "changes", "sent"),
    [
        (
            '[{{amount}}, {{ amount_fixed }}, {{amount_minor}}, "{{amount}}", 1.10]',
            {},
            '[250.5, 250.50, 25050, "250.5", 1.10]',
        ),
        (
            "[{{amount}}, {{amount_fixed}}, {{amount_minor}}]",
            {"amount": Decimal("5E+3"), "currency": "UGX"},
            "[5000, 5000, 5000]",
        ),
        (
            "[{{amount_fixed}}, {{amount_minor}}]",
            {"amount": Decimal("999999999999.99"), "currency": "KWD"},
            "[999999999999.990, 999999999999990]",
        ),
        ('"{{account}} {{account_digits}} {{account_national}}"', {}, '"+233240000123 233240000123 0240000123"'),
        ('"{{account_digits}} {{account_national}}"', {"account": "0012345678"}, '"0012345678 0012345678"'),
        ('"{{reference_hex}} {{narration}}"', {}, f'"{HEX} K4ZQ7M2XW6TB3PNA"'),
        (
            '"{{sender.address.zip}} {{recipient.details.n}}"',
            {"sender": {"address": {"zip": "007"}}, "details": {"n": 7}},
            '"007 7"',
        ),
        ('"{{name}}"', {"name": "{{credentials.secret_1}}"}, '"{{credentials.secret_1}}"'),
    ],
)
def test_placeholders(written, changes, sent):
    request = configured(send_body=with_field(f'"a": {written}')).send(replace(TOLD, **changes), {}, "")
    assert request.body.decode().endswith(f'"a": {sent}}}')


@pytest.mark.parametrize("sender", [{}, {"id": None}, {"id": True}, {"id": {"a": 1}}])
def test_a_detail_that_is_not_text_is_not_sent(sender):
    with pytest.raises(PartnerError, match=r"invalid_request: The partner needs sender\.id"):
        configured(send_headers="X-Id: {{sender.id}}").send(replace(TOLD, sender=sender), {}, "")


@given(st.text())
def test_any_text_stays_one_value_in_a_body(text):
    told = replace(TOLD, name=text)
    as_json = configured(send_body=with_field('"a": "{{name}}"')).send(told, {}, "")
    assert json.loads(as_json.body) == {"ref": REFERENCE, "amount": 250.5, "to": TOLD.account, "a": text}
    form = configured(send_format="form", send_body="r = {{reference}}\r\n\r\nto[a] = {{account}} {{amount}} {{name}}")
    assert parse_qs(form.send(told, {}, "").body.decode()) == {
        "r": [REFERENCE],
        "to[a]": [f"{TOLD.account} 250.5 {text}"],
    }


def test_a_value_arrives_as_one_segment_one_parameter_and_one_header():
    adapter = configured(send_path="/to/{{name}}/pay?n={{name}}&z=1", send_headers="X-Name: {{name}}")
    names = ["a/b", "//a", "@a", "a?z=2#b", "a&z=2+3", "%2e%2e", "...", "a\\b", "a\r\nX-More: 1", "Zoë 学"]

    async def echo(request):
        segments = [unquote(each) for each in request.raw_path.partition("?")[0].split("/")]
        return web.json_response([segments, list(request.query.items()), request.headers["X-Name"]])

    async def send_all():
        async with RawTestServer(echo) as server, open_session() as session:
            requests = [adapter.send(replace(TOLD, name=name), {}, "") for name in names]
            return [await exchange(session, str(server.make_url("/v1")), request, 5) for request in requests]

    for name, reply in zip(names, asyncio.run(send_all()), strict=True):
        segments, query, header = json.loads(reply.body)
        assert (segments, query) == (["", "v1", "to", name, "pay"], [["n", name], ["z", "1"]])
        assert name in (header, unquote(header))


@pytest.mark.parametrize("reference", ["", ".", "..", "../balance", "a/../b", "..\\a", "..;a"])
def test_a_value_that_would_change_the_path_is_not_sent(reference):
    with pytest.raises(PartnerError, match="another path"):
        configured().check(reference, {}, "")


def test_each_authentication():
    given = {
        "token": "t",
        "username": "u",
        "api_key": "Key k",
        "client_id": "u",
        "client_secret": "a&b",
        "secret_1": "s",
    }
    assert configured().headers(given, "") == {"Authorization": "Bearer t"}
    assert configured(auth="basic").headers(given, "") == {"Authorization": "Basic dTo="}
    assert configured(auth="header", auth_header="X-Key").headers(given, "") == {"X-Key": "Key k"}
    assert configured().token_request(given) is None

    oauth = {"auth": "oauth2", "token_path": "/token", "token_scope": "a b", "headers": "X-A: {{credentials.secret_1}}"}
    assert configured(**oauth).headers(given, "got") == {"X-A": "s", "Authorization": "Bearer got"}
    basic, form, as_json = (
        configured(**oauth, token_client_auth=way).token_request(given) for way in ("basic", "form", "json")
    )
    assert (basic.headers["Authorization"], basic.headers["X-A"]) == ("Basic dTphJmI=", "s")
    assert basic.body == b"grant_type=client_credentials&scope=a%20b"
    assert (form.body, "Authorization" in form.headers) == (basic.body + b"&client_id=u&client_secret=a%26b", False)
    assert as_json.json == {
        "grant_type": "client_credentials",
        "scope": "a b",
        "client_id": "u",
        "client_secret": "a&b",
    }


def read(kind, document, **options):
    paid = [Rule(Verdict.PAID, when={"@.state": "done"})]
    adapter = configured(**options).with_rules(dict.fromkeys(CallKind, paid))
    return adapter.read(CallKind(kind), Response(200, json.dumps(document | {"state": "done"})), REFERENCE)


def test_a_check_or_callback_settles_only_the_transfer_that_it_names():
    for kind in ("check", "callback"):
        assert [read(kind, each).verdict for each in ({"ref": REFERENCE}, {"ref": "other"}, {})] == [
            "paid",
            "unknown",
            "unknown",
        ]
    assert "does not hold our reference" in read("check", {}).error.message
    assert read("send", {}).verdict == "paid"
    assert read("check", {}, unnamed_replies="believe", reference_at="").verdict == "paid"
    assert read("check", {"ref": "other"}, unnamed_replies="believe").verdict == "unknown"


def test_fields_may_sit_elsewhere_in_each_kind_of_reply():
    options = {"amount_at": "sum", "amount_units": "minor", "currency_at": "'GHS'", "send_fields": "amount ="}
    options["callback_fields"] = "reference = event.ref\namount = event.cents"
    document = {"ref": REFERENCE, "sum": 25050, "event": {"ref": REFERENCE, "cents": "7"}}
    assert [read(kind, document, **options).amount for kind in CallKind] == [None, Decimal("250.50"), Decimal("0.07")]


def test_with_no_rules_nothing_is_read_into_any_reply(tmp_path, capsys):
    for status in range(100, 600):
        reading = configured().read(CallKind.SEND, Response(status, '{"status": "SUCCESS"}'))
        assert reading.verdict == "unknown"
        assert (reading.code == "unrecognised") == (status < 500 and status not in (408, 429))
    assert configured(http_429="refused").read(CallKind.SEND, Response(429)).verdict == "refused"
    (reply := tmp_path / "reply").write_text('{"status": "COMPLETED"}')
    call_command("explainreply", "http", "--to=check", "--status=200", str(reply))
    assert json.loads(capsys.readouterr().out) == {"verdict": "unknown", "code": "unrecognised", "rule": None}


def test_a_signed_timestamp_must_be_recent():
    adapter = configured(
        **SIGNED, signed_text="{{timestamp}}.{{body}}", timestamp_header="X-Time", signature_prefix="v1="
    )

    def is_signed(signed_time, given_time=None, secret="s"):
        mac = hmac.new(secret.encode(), f"{signed_time}.{{}}".encode(), "sha256").hexdigest()
        headers = {"x-sig": f"v1={mac}", "x-time": str(given_time or signed_time)}
        return adapter.is_signed(Callback("POST", "", "", headers, b"{}"), {"callback_secret": "s"})

    now = int(time.time())
    assert all(map(is_signed, [now, now * 1000, datetime.now(UTC).isoformat()]))
    assert not any(map(is_signed, [now - 900, now + 900, "", "soon", "0001-01-01T00:00:00+23:00", "2027-01-01"]))
    assert not is_signed(now - 900, now)
    assert not is_signed(now, secret="other")
    assert not configured().is_signed(Callback("POST", "", "", {}, b"{}"), {"callback_secret": "s"})


@pytest.mark.parametrize(
    ("body", "options", "balance"),
    [
        ('{"available": 99999999999999.99, "in": "ghs"}', {"balance_currency_at": "in"}, Decimal("99999999999999.99")),
        ('{"available": "-5"}', {"balance_path": "/{{currency}}", "amount_units": "minor"}, Decimal("-0.05")),
        ('{"available": [1, 2], "in": ["KES", "GHS"]}', {"balance_currency_at": "in"}, 2),
        ('{"available": [1, 2], "in": ["GHS", "GHS"]}', {"balance_currency_at": "in"}, None),
        ('{"available": 1}', {"balance_currency_at": "'KES'"}, None),
        ('{"available": "1,000"}', {"balance_currency_at": "'GHS'"}, None),
        ("[]", {"balance_currency_at": "'GHS'"}, None),
    ],
)
def test_a_balance_is_of_the_currency_that_was_asked_for(body, options, balance):
    assert configured(**BALANCE | options).read_balance(Response(200, body), Wallet("GH", "GHS"), {}) == balance


def test_with_no_rules_a_payout_is_sent_once_and_stays_unsure(desk):
    vendor = desk.partner(adapter="http", rule=[], options=OPTIONS | {"http_429": ""})
    vendor.next_sends("none", "lose_request", "rate_limit")
    payouts = desk.order_many(3, **vendor.payout)
    for each in payouts:
        desk.wait(each, "unsure")
        assert desk.wait_for_checks(each, 1)["state"] == "unsure"
    assert (len(vendor.requests("send")), len(vendor.payments)) == (3, 1)
    assert set(Call.objects.values_list("verdict", flat=True)) == {"unknown"}


def test_a_signed_callback_with_the_reference_in_hex_settles_a_payout(desk, public_address):
    vendor = desk.partner(adapter="http", check_after_seconds=[3600])
    options = vendor.settings["options"]
    vendor.configure(options=options | {"send_body": options["send_body"].replace("notify = {{callback_url}}", "")})
    vendor.behave(callback_url=f"{public_address}/callbacks/main/")
    payout_id = desk.order(**vendor.payout)
    desk.wait(payout_id, "paid")
    assert vendor.requests("check") == []
