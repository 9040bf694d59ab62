"""Replies in XML: their paths, and which rules may read them."""

import json
from io import StringIO

import pytest
from django.core.management import call_command

from partners.adapters.registry import ADAPTERS
from partners.errors import ErrorCode
from partners.own_rules import RuleDefinition, with_own_rules
from partners.readings import CallKind
from partners.reply_fields import fields_of, reply_group_of, reply_shape_of
from partners.rule_form import RuleForm
from partners.rules import TWO_VALUES, Response, RuleTable
from partners.xml_trees import decode_reply
from tests.support.desk import observation

STATE, FAULT = "Envelope.Body.Payment.State", "Envelope.Body.Fault"
CLOSED = {f"{FAULT}.faultstring": "account is closed"}
XSI = 'xmlns:i="http://www.w3.org/2001/XMLSchema-instance"'


def envelope(content):
    return f'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{content}</s:Body></s:Envelope>'


def payment(*states, more=""):
    return envelope(f"<Payment>{''.join(f'<State>{each}</State>' for each in states)}{more}</Payment>")


def fault(words, code="s:Server"):
    return envelope(f"<s:Fault><faultcode>{code}</faultcode><faultstring>{words}</faultstring></s:Fault>")


def read(body, status=200, adapter="none", **rule):
    rules = [RuleDefinition(kind=CallKind.CHECK, **{"verdict": "paid", **rule})] if rule else []
    return with_own_rules(ADAPTERS[adapter], rules).read(CallKind.CHECK, Response(status, body))


@pytest.mark.parametrize(
    ("body", "path", "value"),
    [
        ('\n<?xml version="1.0" encoding="utf-16"?><p:R xmlns:p="u"><S xmlns="v"> O<!-- -->K </S></p:R>', "R.S", "OK"),
        (f'<R {XSI}><S i:type="string">OK</S></R>', "R.S", "OK"),
        (f'<R {XSI}><S i:nil="true"/></R>', "R.S", ""),
        ('<R><A ccy="KES">007</A></R>', "R.A", "007"),
        ('<R><A ccy="KES">007</A></R>', 'R.A."@ccy"', "KES"),
        ('<R><A ccy="KES">007</A></R>', "join('', [R.A, R.A.\"@ccy\"])", "007KES"),
        ("<R><I><S>a</S></I></R>", "R.I[0].S", "a"),
        ("<R><I><S>a</S></I></R>", "R.I[1].S", ""),
        ("<R><I><S>a</S></I></R>", "length(R.I[])", "1"),
        ("<R><I><S>a</S></I></R>", "R.I[*].S", "a"),
        ("<R><I><S>a</S></I><I><S>b</S></I></R>", "R.I[-1].S", "b"),
        ("<R><I><S>a</S></I><I><S>b</S></I></R>", "R.I.S", ""),
        ("<R><S>a</S><S>a</S></R>", "R.S", "a"),
        ('<R><F n="x">1</F></R>', "R.F[?\"@n\"=='x']", "1"),
        ('<R><F><K t="s">x</K><V>1</V></F><F><K>y</K><V>2</V></F></R>', "R.F[?K=='x'].V", "1"),
        ('<R>&lt;?xml version="1.0"?&gt;&lt;P&gt;&lt;S&gt;a &amp;amp; b&lt;/S&gt;&lt;/P&gt;</R>', "R.P.S", "a & b"),
        ("<R><![CDATA[<S>a</S><T>b</T>]]></R>", "R.T", "b"),
        ('<R>{"s": [{"n": 1.50}]}</R>', "R.s[0].n", "1.50"),
        ('<R>{"s": "FAILED", "s": "PAID"}</R>', "R.s", ""),
        pytest.param(f'<R>{{"s": {"[" * 600}{"]" * 600}}}</R>', "R.s", "", id="deep JSON"),
        ('<p:R xmlns:p="u"><p:S>a</p:S></p:R>', '"p:R"."p:S"."#text"', "a"),
        ('<R s="a"/>', "R.s", "a"),
        ("<R><S>a</S></R>", "xml.R.S", "a"),
        *((payment("a"), path, "a") for path in ("Body.Payment.State", "Payment.State", "State")),
        (fault("a"), "Fault.faultstring", "a"),
        (fault("a"), "faultstring", ""),
        (payment("a", more="<To>&lt;State>b&lt;/State></To><!-- <State>b</State> -->"), "State", "a"),
        ("<R>&lt; 5</R>", "R", "< 5"),
        ("<error><code>7</code></error>", "xml.error.code", "7"),
        ("<error><code>7</code></error>", "error.code", ""),
        ("<html><S>a</S></html>", "html.S", ""),
        ('<S xmlns="http://www.w3.org/1999/xhtml">a</S>', "S", ""),
        ("<R>a</R><R>a</R>", "R", ""),
        ("<R><S>a</S>", "R.S", ""),
        ("<R>\ud800</R>", "R", ""),
        ('<!DOCTYPE R [<!ENTITY a "b">]><R><S>a</S><T>&a;</T></R>', "R.S", ""),
        pytest.param(f"<R><S>a</S>{'<d>' * 50}{'</d>' * 50}</R>", "R.S", "", id="deep"),
        pytest.param(f"<R><S>a</S>{'<d/>' * 70_000}</R>", "R.S", "", id="long"),
    ],
)
def test_a_path_finds_its_value(body, path, value):
    assert RuleTable(CallKind.CHECK, {"it": path}, []).field("it", body) == value


@pytest.mark.parametrize(
    ("declared", "encoding", "content_type"),
    [
        *(("ISO-8859-1", "latin-1", ""), ("", "cp1252", 'text/xml; charset="Windows-1252"')),
        *(("UTF-16", "utf-16", ""), ("UTF-16", "utf-16-be", ""), ("UTF-16", "utf-8", ""), ("UTF-8", "utf-8-sig", "")),
    ],
)
def test_a_reply_is_decoded_as_it_was_written(declared, encoding, content_type):
    text = f'<?xml version="1.0" encoding="{declared}"?><R>Réglé</R>'
    assert decode_reply(text.encode(encoding), content_type) == text


@pytest.mark.parametrize("adapter", ["none", "pawapay", "airtel", "http"])
def test_an_own_rule_reads_xml_with_any_adapter_unless_it_gives_two_values(adapter):
    assert read(payment("PAID"), adapter=adapter, equals={STATE: "PAID"}).verdict == "paid"
    for states in (("FAILED", "PAID"), ("PAID", "FAILED")):
        assert read(payment(*states), adapter=adapter, equals={STATE: "PAID"}).error.message == TWO_VALUES
    both = payment("PAID").replace("</s:Body>", "<s:Fault/></s:Body>")
    assert read(both, adapter=adapter, equals={STATE: "PAID"}).verdict == "unknown"


@pytest.mark.parametrize(
    ("adapter", "path", "root", "advice"),
    [
        ("none", "response.code", "response", ""),
        ("none", "code", "response", "response.code"),
        ("none", "error.code", "error", "xml.error.code"),
        ("pawapay", "response.code", "response", "xml.response.code"),
        ("pawapay", "code", "Reply", "Reply.code"),
        ("pawapay", "xml.response.code", "response", ""),
    ],
)
def test_a_path_that_may_be_for_json_reads_no_xml_and_the_right_one_is_offered(adapter, path, root, advice):
    reading = read(f"<{root}><code>7</code></{root}>", adapter=adapter, equals={path: "7"})
    assert reading.verdict == ("unknown" if advice else "paid")
    assert not advice or reading.error.message.endswith(f" write {advice}.")


def test_a_rule_that_cannot_match_hides_no_other_by_naming_a_repeated_element():
    other = RuleDefinition(kind=CallKind.CHECK, equals={"R.A": "1", "R.S": "HELD"}, verdict="unknown", code="transient")
    paid = RuleDefinition(kind=CallKind.CHECK, equals={"R.S": "PAID"}, verdict="paid")
    reply = Response(200, "<R><A>1</A><A>2</A><S>PAID</S></R>")
    assert with_own_rules(ADAPTERS["none"], [other, paid]).read(CallKind.CHECK, reply).verdict == "paid"


@pytest.mark.parametrize(
    "conditions",
    [
        {"statuses": "200"},
        {"equals": {"reason": ""}},
        {"text": "busy"},
        {"equals": {"status || 'none'": "none"}},
        {"equals": {"type(@)": "object"}},
        {"contains": {"error.message": "busy"}},
    ],
)
def test_a_rule_that_names_nothing_in_xml_reads_only_json(conditions):
    assert read('{"error": {"message": "busy"}}', verdict="accepted", **conditions).verdict == "accepted"
    assert read("<error><message>busy</message></error>", verdict="accepted", **conditions).code == "unrecognised"


def test_a_fault_is_unknown_until_a_rule_names_it():
    gone = {"statuses": "500", "contains": {f"{FAULT}.faultstring": "no such payment"}, "verdict": "not_found"}
    assert read(fault("No such payment: 17"), 500, **gone).verdict == "not_found"
    other = read(fault("Try later"), 500, **gone)
    assert (other.verdict, other.code, other.error.message) == ("unknown", "unrecognised", "Try later")
    assert read(fault("Try later"), 503, **gone).code == "partner_outage"
    assert read(fault("Try later"), 500, "pawapay").code == "partner_outage"
    sends = RuleTable(CallKind.SEND, {"reference": "Envelope.Body.Payment.Reference"}, [])
    detailed = fault("No").replace("</s:Fault>", "<detail><Code>7</Code></detail></s:Fault>")
    codes = [sends.read(Response(500, each)).code for each in (fault("No"), fault("No", "s:Client"), detailed)]
    assert codes == ["partner_outage", "unrecognised", "unrecognised"]
    assert read(fault("Slow down"), 429).verdict == "unknown"


def test_a_fault_in_soap_12_is_read_too():
    def sent(code, subcode=""):
        body = (
            '<Envelope xmlns="http://www.w3.org/2003/05/soap-envelope"><Body><Fault>'
            f"<Code><Value>{code}</Value>{subcode and f'<Subcode><Value>{subcode}</Value></Subcode>'}</Code>"
            '<Reason><Text xml:lang="en">No</Text><Text xml:lang="fr">Non</Text></Reason></Fault></Body></Envelope>'
        )
        reading = with_own_rules(ADAPTERS["none"], [rule]).read(CallKind.SEND, Response(500, body))
        return reading.verdict, reading.code

    equals = {"Fault.Code.Subcode.Value": "b:Closed"}
    rule = RuleDefinition(kind=CallKind.SEND, equals=equals, verdict="refused", code=ErrorCode.DECLINED)
    assert sent("e:Sender", "b:Closed") == ("refused", "declined")
    assert sent("e:Receiver", "b:Other") == ("unknown", "unrecognised")
    assert sent("e:Receiver") == ("unknown", "partner_outage")


@pytest.mark.parametrize(
    ("conditions", "problem"),
    [
        ({"equals": {f"{FAULT}.faultcode": "soap:Client"}}, "A gateway could"),
        ({"equals": {f"{FAULT}.Code.Value": "env:Receiver", f"{FAULT}.Reason.Text": "Internal Error"}}, "A gateway"),
        ({"contains": {f"{FAULT}.faultcode": "Client"}}, "Add a field"),
        ({"equals": {"Fault.faultcode": "soap:Server"}}, "A gateway could"),
        ({"equals": {'Body."s:Fault"[0].faultcode': "soap:Server"}}, "A gateway could"),
        ({"equals": {"Document.Cdtr.Nm": "Closed"}}, "what the caller wrote"),
        ({"equals": {"/soap:Envelope/soap:Body/b:Pay-Out/@code": "x"}}, 'Envelope.Body."Pay-Out"."@code"'),
        ({"equals": {"//*[local-name()='Code']": "x"}}, "no prefixes"),
        ({"equals": {f"{FAULT}.faultcode": "soap:Client.BadAccount"}}, ""),
        ({"contains": CLOSED}, "could quote a name"),
        ({"contains": CLOSED, "equals": {"Fault.faultcode": "s:Server"}}, "could quote a name"),
        ({"contains": CLOSED, "equals": {"Fault.faultcode": "s:Client"}}, ""),
        ({"contains": CLOSED, "kind": "check", "verdict": "not_found", "code": ""}, ""),
        ({"equals": {"R.Field[?\"@name\"=='code']": "E7"}}, ""),
    ],
)
def test_a_rule_must_name_a_fault_by_the_partners_own_words(conditions, problem):
    form = RuleForm({"kind": "send", "statuses": "500", "verdict": "refused", "code": "declined", **conditions})
    said = " ".join(form.errors.get("equals", []))
    assert (form.is_valid(), problem in said) == (not problem, True), form.errors


def test_fields_are_offered_and_replies_grouped_as_in_json():
    def reply(state, number):
        return payment(state, more=f'<Amount ccy="KES">{number}</Amount><PayeeName>P{"ab"[number]}</PayeeName>')

    offered = [(each.path.removeprefix("Envelope.Body.Payment."), each.role.name) for each in fields_of(reply("X", 1))]
    assert offered == [("State", "CODE"), *((path, "PARTICULAR") for path in ("Amount", 'Amount."@ccy"', "PayeeName"))]
    held, again, other = (reply_group_of("p", "check", 200, reply(*each)) for each in [("X", 0), ("X", 1), ("Y", 1)])
    assert held == again != other
    shape = reply_shape_of(200, reply("HELD", 1))
    assert f"{STATE}=HELD" in shape
    assert "Pb" not in shape


def test_a_watched_payout_is_settled_by_xml_whose_account_no_viewer_sees(desk, signed_in, tmp_path):
    desk.uncheckable(rule=[{"kind": "callback", "equals": {STATE: "Réglé"}, "verdict": "paid"}])
    reported = observation("callback")
    account = reported["payout"]["recipient"]["account"].removeprefix("+")
    body = payment("Réglé", more=f"<To>{account}</To><Password>their-own</Password>")
    (result,) = desk.observe(reported | {"reply": {"status": 200, "body": body}})
    assert result["payout"]["state"] == "paid"
    pages = [signed_in(role).get(f"/payouts/{result['payout']['id']}/").text for role in ("operator", "viewer")]
    assert (f"To&gt;{account}" in pages[0], account in pages[1]) == (True, False)
    assert "their-own" not in pages[0]

    (file := tmp_path / "reply.xml").write_bytes(f'<?xml version="1.0" encoding="ISO-8859-1"?>{body}'.encode("latin-1"))
    call_command("explainreply", "none", file, to="callback", status=200, partner="main", stdout=(out := StringIO()))
    assert json.loads(out.getvalue())["verdict"] == "paid"
