"""The `http` adapter with a vendor that speaks XML or SOAP."""

import asyncio
import html
import json
import re
import tomllib
from datetime import UTC, datetime
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from lxml import etree
from msgspec.structs import replace

from partners import credentials
from partners.adapters.base import Destination, OptionsError, Wallet
from partners.client import Client
from partners.errors import ErrorCode, PartnerError
from partners.http import open_session
from partners.models import Partner, Source
from partners.own_rules import RuleDefinition, with_own_rules
from partners.profiles import Profile
from partners.readings import CallKind, Verdict
from partners.rules import Response
from partners.sandbox.soap_bank import Heron
from partners.tokens import fetch_unshared
from payouts.models import Call, Statement, Transfer
from project.devtools.harness import http
from tests.partners.adapters.test_http import PAGE, REFERENCE, TOLD, configured
from tests.support import tls
from tests.support.admin import SettingsPage, approve_what_waits
from tests.support.sandbox import sandbox_of
from tests.support.sources import fetch
from tests.support.statements import found, plain, row

SOAP_11, SOAP_12 = "http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope"


def order(more=""):
    return '<Pay ref="{{reference}}" amount="{{amount}}" to="{{account}}">' + more + "</Pay>"


def enveloped(namespace):
    return f'<e:Envelope xmlns:e="{namespace}"><e:Body>{order()}</e:Body></e:Envelope>'


def in_xml(body, **options):
    return configured(send_format="xml", send_body=body, **options)


def profile(adapter, address="", **given):
    return Profile("bank", adapter, address, credentials.encrypt(given), adapter.defaults, False, datetime.now(UTC))


@pytest.mark.parametrize(
    "name", ['O\'Neil & "Sons" 学', "</N><N>x", "]]><N/>", "a]]", ">", "a\r\n\tb", "&amp; {{0}} \\"]
)
def test_a_value_arrives_as_it_was_wherever_it_stands(name):
    places = (
        "<A n=\"{{name}}\" m='{{name}}'>{{name}}</A><B><![CDATA[x]]{{name}}>]]></B>"
        '<C><![CDATA[<N n="{{name}}">{{name}}</N>]]></C>'
        '<D>&lt;N>&lt;![CDATA[x{{name}}]]&gt;&lt;/N></D><E>{"n": "{{name}}"}</E><F>["{{name}}"]</F>'
        "<G><![CDATA[<N><![CDATA[x{{name}}]]]]><![CDATA[></N>]]></G>"
    )
    a, b, c, d, e, f, g = etree.fromstring(in_xml(order(places)).send(replace(TOLD, name=name), {}, "").body)
    inner = etree.fromstring(c.text)
    assert [a.get("n"), a.get("m"), a.text, inner.get("n"), inner.text, json.loads(e.text)["n"]] == [name] * 6
    assert (b.text, etree.fromstring(d.text).text) == (f"x]]{name}>", f"x{name}")
    assert (json.loads(f.text), etree.fromstring(g.text).text) == ([name], f"x{name}")

    document, told = order("{{name}}"), replace(TOLD, name=name)
    form = configured(send_format="form", send_body=f"to = {{{{name}}}}\nxml = {document}").send(told, {}, "").body
    in_json = configured(send_body=json.dumps({"to": "{{name}}", "xml": document})).send(told, {}, "").body
    for fields in (dict(parse_qsl(form.decode())), json.loads(in_json)):
        assert (fields["to"], etree.fromstring(fields["xml"]).text) == (name, name)


@pytest.mark.parametrize("place", ["{{name}}", "<![CDATA[{{name}}]]>"])
def test_a_character_that_xml_cannot_carry_is_not_sent(place):
    with pytest.raises(PartnerError, match=r"U\+000B") as raised:
        in_xml(order(place)).send(replace(TOLD, name="a\vb"), {}, "")
    assert raised.value.code == "invalid_request"


@pytest.mark.parametrize(
    ("body", "options", "problem"),
    [
        (order("\n<A>"), {}, "not well-formed XML: at line 2"),
        (order("A & B"), {}, "not well-formed"),
        (order("<p:A/>"), {}, "prefix p"),
        (order("<{{name}}/>"), {}, "not well-formed"),
        (order() * 2, {}, "one element around"),
        (order("<!-- {{name}} -->"), {}, "only in an element's text"),
        (order("<![CDATA[<A>{{name}}]]>"), {}, "Inside Pay"),
        ("<!DOCTYPE Pay>" + order(), {}, "DOCTYPE"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>' + order(), {}, "UTF-8"),
        (enveloped(SOAP_11.rstrip("/")), {}, "namespace is exactly"),
        (enveloped(SOAP_11), {"send_action": "a b"}, "as the WSDL has it"),
        (order(), {"send_action": "Pay"}, "not a SOAP envelope"),
        (order("{{credentials.password}}"), {}, "not a placeholder here"),
        (order("{{token}}"), {"auth": "body"}, "not a placeholder here"),
    ],
)
def test_a_mistake_is_refused_when_it_is_saved(body, options, problem):
    with pytest.raises(OptionsError, match=problem):
        in_xml(body, **options)


@pytest.mark.parametrize(
    ("body", "options", "headers"),
    [
        (order(), {}, {"Content-Type": "application/xml; charset=utf-8"}),
        (enveloped(SOAP_11), {}, {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": '""'}),
        (
            enveloped(SOAP_11),
            {"send_headers": "soapaction: Pay"},
            {"Content-Type": "text/xml; charset=utf-8", "soapaction": "Pay"},
        ),
        (
            enveloped(SOAP_12),
            {"send_action": "u:Pay"},
            {"Content-Type": 'application/soap+xml; charset=utf-8; action="u:Pay"'},
        ),
    ],
)
def test_the_envelope_decides_the_headers(body, options, headers):
    assert in_xml(body, **options).send(TOLD, {}, "").headers == headers


def test_a_currency_that_is_written_out_limits_the_routes_and_a_prefix_does_not():
    to = Destination("GH", "GHS", "bank")
    assert "written for KES" in in_xml(order('<Sum Ccy="KES">{{amount}}</Sum>')).objection(to, [to])
    assert in_xml(order('<cad:A xmlns:cad="urn:cad"/>')).objection(to, [to]) == ""


def test_a_password_is_not_stored_however_a_reply_escapes_it():
    password = "s3cret<&>'\"é"
    forms = [escape(password), html.escape(password), re.sub("[^a-z0-9]", lambda it: f"&#{ord(it[0])};", password)]
    bank = profile(in_xml(order("{{credentials.password}}"), auth="body"), password=password)
    assert {bank.storable(f"<R>{each}</R>") for form in forms for each in (form, escape(form))} == {"<R>[secret]</R>"}
    element = '<w:Password Type="a/b#Text">{}</w:Password>'
    for written in (str, escape, html.escape):
        assert bank.storable(written(element.format("1&amp;3"))) == written(element.format("[secret]"))
    assert bank.storable(element.format("<![CDATA[1<3]]>")) == element.format("[secret]")
    for name in ("<R><N><![CDATA[<pin>]]></N><S>PAID</S></R>", '{"n": "<pin>", "s": "PAID", "m": "</pin>"}'):
        assert bank.storable(name) == name


def test_the_root_may_be_left_out_where_the_requests_are_xml_unless_it_speaks_of_trouble():
    def verdict(adapter, root):
        return adapter.read(CallKind.SEND, Response(200, f"<{root}><code>07</code></{root}>"), REFERENCE).verdict

    adapter = in_xml(order(), rule_set="nip", status_at="code")
    assert [verdict(adapter, root) for root in ("reply", "Error", "html")] == ["failed", "unknown", "unknown"]
    assert verdict(configured(rule_set="nip", status_at="reply.code"), "reply") == "unknown"


def test_a_set_of_bank_codes_reads_xml_and_a_callback_is_answered_in_it():
    adapter = configured(rule_set="nip", status_at="R.Code", reference_at="R.Ref", callback_reply="<Ack/>")

    def verdict(*references):
        body = f"<R><Code>00</Code>{''.join(f'<Ref>{each}</Ref>' for each in references)}</R>"
        return adapter.read(CallKind.CHECK, Response(200, body), REFERENCE).verdict

    assert verdict(REFERENCE) == "paid"
    assert {verdict(), verdict("another"), verdict(REFERENCE, "another")} == {"unknown"}
    assert adapter.callback_reply_type == "application/xml; charset=utf-8"


def test_it_logs_in_and_does_so_again_when_a_fault_says_that_the_session_is_over():
    login = {
        "token_path": "/in",
        "token_format": "xml",
        "token_body": "<In>{{credentials.password}}</In>",
        "token_at": "Session",
    }
    balance = {"balance_method": "GET", "balance_path": "/{{currency}}/{{token}}", "balance_at": "Held"}
    over = RuleDefinition(kind=CallKind.SEND, equals={"Fault": "Over"}, verdict=Verdict.REFUSED, code=ErrorCode.AUTH)
    adapter = with_own_rules(in_xml(order("{{token}}"), auth="login", **login, **balance), [over])
    replies = [(500, "<Fault>Over</Fault>"), (200, "<Session>first&amp;1</Session>"), (500, "<Fault>Over</Fault>")]
    replies += [(200, "<Session>second-2</Session>"), (200, "<Held>12.50</Held>")]
    received = []

    async def serve(request):
        assert "Authorization" not in request.headers
        received.append(re.sub("<.*?>", "", await request.text()) or request.path)
        status, body = replies.pop(0)
        return web.Response(status=status, text=body)

    async def call():
        async with RawTestServer(serve) as server, open_session() as session:
            client = Client(profile(adapter, str(server.make_url("")), password="open"), session, fetch_unshared)
            sends = [await client.send(TOLD, "", lambda: True) for _ in range(2)]
            return [(each.verdict, each.code) for each in sends], await client.balance(Wallet("GH", "GHS"), "")

    assert asyncio.run(call()) == ([("never_sent", "auth"), ("refused", "auth")], 12.5)
    assert received == ["open", "open", "first&amp;1", "open", "/GHS/second-2"]


def test_the_bank_in_the_docs_is_added_in_the_admin_behind_a_certificate_pays_once_and_is_reconciled(
    desk, signed_in, tmp_path
):
    author, approver = (signed_in("administrator", name, is_staff=True) for name in ("ada", "ben"))
    (bank,) = tomllib.loads(re.search(r'\[\[partner]]\nslug = "heron"[^`]*', PAGE.read_text())[0])["partner"]
    with sandbox_of([Heron]) as sandbox, tls.tls_front(books := f"{sandbox}/soap/ours") as (address, authority):
        given = {"options": bank["options"], "credentials": bank["credentials"] | tls.client_credentials(authority)}
        fields = {
            f"{table}.{name}": value.replace("\n", "\r\n") for table in given for name, value in given[table].items()
        }
        page = SettingsPage(author, None, "http").add_row(**bank["route"][0])
        page.save(fields, slug="heron", base_url=address, check_after_seconds="0.05", reason="Kenya")
        assert not Partner.objects.exists()
        approve_what_waits(approver)
        for rule in bank["rule"]:
            ((path, value),) = rule["equals"].items()
            typed = rule | {"equals": "", "path-0": path, "value-0": value, "reason": "Its guide", "save": ""}
            author.post(f"/partners/rules/new/?partner=heron&kind={rule['kind']}", typed)
            approve_what_waits(approver)
        assert Partner.objects.get().rules.count() == len(bank["rule"])

        http("PATCH", f"{books}/control", {"sends": {"next": ["drop_reply"]}})
        recipient = {"name": "O'Neil & Sons", "country": "KE", "method": "bank", "account": Heron.sample.account}
        desk.wait(desk.order(amount="1250.50", currency="KES", recipient=recipient), "paid")
        held = http("GET", f"{books}/control").body
    calls = Call.objects.order_by("began_at").values_list("kind", "verdict")
    assert list(calls) == [("send", "unknown"), ("check", "paid")]
    assert [(entry["status"], entry["amount"]) for entry in held["entries"]] == [("paid", "1250.50")]
    assert [request["kind"] for request in held["requests"]] == ["send", "check"]

    line = row(ago=0, reference=Transfer.objects.get().reference, amount="1250.50", currency="KES")
    (tmp_path / "today.csv").write_bytes(plain(line))
    assert fetch(Source.objects.create(partner_id="heron", url=f"file://{tmp_path}/*.csv")) == ["today.csv"]
    assert found(Statement.objects.get())[:2] == (1, 1)
