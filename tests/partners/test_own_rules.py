"""A partner's own rules: which are refused, how they read, and how the partners file gives them."""

import json

import pytest

from partners.models import OwnRule, Partner
from partners.partners_file import PartnersFileError, load_partners
from partners.profiles import adapter_of
from partners.readings import CallKind
from partners.rule_form import RuleForm
from partners.rules import Response
from payouts.models import AuditEntry
from payouts.store.registry import load_registry
from project.devtools.harness import toml

SETTLED = {"kind": "check", "statuses": 200, "equals": {"data.state": "SETTLED"}, "verdict": "paid"}
BUSY = {"kind": "send", "text": "try later", "verdict": "unknown", "code": "rate_limit", "delay_seconds": 40}
GONE = {"kind": "check", "statuses": 404, "verdict": "not_found", "equals": {}}


def load(*rules, **settings):
    load_partners(f"partner = {toml([{'slug': 'main', 'adapter': 'none', 'rule': list(rules), **settings}])}")


def read(kind, status, body):
    body = body if isinstance(body, str) else json.dumps(body)
    return adapter_of(Partner.objects.get()).read(CallKind(kind), Response(status, body))


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"verdict": "never_sent"}, "verdict", "left us"),
        ({"verdict": "refused", "code": "auth"}, "verdict", "A check cannot"),
        ({"kind": "send", "verdict": "not_found"}, "verdict", "A send cannot"),
        ({"code": "duplicate"}, "code", "its verdict is accepted"),
        ({"equals": {"code": "DUPLICATE_REFERENCE"}}, "verdict", "speaks of a duplicate"),
        ({"kind": "send", "verdict": "refused", "code": "auth", "equals": {"e": "AlreadyExists"}}, "verdict", "dupl"),
        ({"code": "transient"}, "code", "takes no code"),
        ({"verdict": "failed"}, "code", "what went wrong"),
        ({"verdict": "failed", "code": "timeout"}, "code", "A timeout"),
        ({"verdict": "unknown", "code": "unrecognised"}, "code", "what went wrong"),
        ({"verdict": "unknown", "code": "fatal"}, "code", "bugs of our own"),
        ({"read_twice": True}, "read_twice", "Only a failure"),
        ({"delay_seconds": 5}, "delay_seconds", "went wrong"),
        ({"kind": "callback"}, "statuses", "no HTTP status"),
        ({"statuses": ""}, "statuses", "must name"),
        ({"statuses": "200-599"}, "statuses", "Only a successful"),
        ({"statuses": "20O"}, "statuses", "from 100 to 599"),
        ({"statuses": "", "equals": {}, "verdict": "accepted"}, "equals", "every reply"),
        ({"equals": {}}, "equals", "A proxy"),
        ({"equals": {"error": ""}}, "equals", "A proxy"),
        ({"equals": {"type(@)": "object"}}, "equals", "A proxy"),
        ({"equals": {}, "text": "success"}, "equals", "a narration could hold"),
        ({"equals": {}, "contains": {"message": "success"}}, "equals", "a narration could hold"),
        ({"equals": {"data.narration": "PAID"}}, "equals", "the caller wrote"),
        ({"contains": {"payee.accountName": "ok"}}, "equals", "the caller wrote"),
        ({"text": "<h1>OK"}, "text", "any proxy"),
        ({"equals": {"a..b": "x"}}, "equals", "not a JMESPath"),
        ({"contains": {"message": " "}}, "contains", "Give the words"),
        (GONE, "equals", "A wrong address"),
        (GONE | {"equals": {"message": "Not Found", "status": 404}}, "equals", "A wrong address"),
        (GONE | {"text": "no such transfer"}, "equals", "A wrong address"),
    ],
)
def test_an_impossible_or_reckless_rule_is_refused(changes, field, words):
    assert words in RuleForm(SETTLED | changes).errors[field][0]


@pytest.mark.parametrize(
    "rule",
    [
        SETTLED,
        BUSY,
        GONE | {"contains": {"message": "No transfer with"}},
        {"kind": "send", "statuses": "202", "verdict": "accepted"},
        {"kind": "callback", "equals": {"[0].code": 51}, "verdict": "failed", "code": "declined", "read_twice": True},
    ],
)
def test_a_sound_rule_is_taken(rule):
    assert RuleForm(rule).errors == {}


@pytest.mark.django_db
def test_own_rules_come_first_and_only_unknown_ones_read_a_page():
    load(SETTLED, BUSY, {"kind": "send", "statuses": [200, "201-202"], "verdict": "accepted"})

    assert read("check", 200, {"data": {"state": "SETTLED"}}).verdict == "paid"
    assert read("send", 201, {}).verdict == "accepted"
    assert read("send", 200, "<html>Sign in</html>").code == "unrecognised"
    busy = read("send", 503, "<html>Try LATER</html>")
    assert (busy.code, busy.error.retry_after, busy.rule) == ("rate_limit", 40, "own rule: @~=try later")
    assert read("send", 503, "<html>Down</html>").code == "partner_outage"


@pytest.mark.django_db
def test_rules_cost_the_registry_no_query_until_they_change(django_assert_num_queries):
    load(SETTLED)
    load_registry()
    with django_assert_num_queries(3):
        load_registry()

    load()
    assert read("check", 200, {"data": {"state": "SETTLED"}}).verdict == "unknown"


@pytest.mark.django_db
def test_a_file_that_names_no_rules_keeps_them_and_only_changes_are_logged():
    load(SETTLED, BUSY)
    load_partners('[[partner]]\nslug = "main"\nadapter = "none"')
    assert OwnRule.objects.count() == 2

    load(SETTLED)
    logged = AuditEntry.objects.filter(action__startswith="rule.").order_by("id").values_list("action", "subject")
    assert list(logged) == [
        ("rule.added", "main check paid"),
        ("rule.added", "main send unknown"),
        ("rule.removed", "main send unknown"),
    ]


@pytest.mark.django_db
def test_a_bad_rule_in_the_file_is_named_and_nothing_is_loaded():
    with pytest.raises(PartnersFileError) as raised:
        load(SETTLED, SETTLED | {"read_twice": "no", "http": 200}, GONE)

    assert [line.partition(": ")[0] for line in str(raised.value).splitlines()] == [
        "partner 'main', rule 2, read_twice",
        "partner 'main', rule 2, http",
        "partner 'main', rule 3, equals",
    ]
    assert not Partner.objects.exists()
