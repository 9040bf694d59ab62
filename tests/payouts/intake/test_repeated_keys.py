"""JSON that names a key twice is never read as its last value."""

import json

import pytest

from partners.adapters.base import Wallet
from partners.client import read_balance
from partners.errors import PartnerError
from partners.partners_file import PartnersFileError, load_partners
from partners.readings import CallKind, Verdict
from partners.rules import Response, Rule, RuleTable
from payouts import models
from payouts.intake.observation_files import import_observations
from payouts.store.registry import load_registry
from project.devtools.harness import payout
from tests.support.desk import observation

TWICE = "Is given twice. Give each key of a JSON object once."


@pytest.fixture
def vendor(desk):
    return desk.partner()


def doubled(document, key="amount", first="1.00"):
    return json.dumps(document).replace(f'"{key}":', f'"{key}": "{first}", "{key}":', 1)


def post(desk, path, text):
    return desk.client.post(f"/api/v1{path}", text, "application/json")


@pytest.mark.parametrize(("key", "field"), [("amount", "amount"), ("account", "recipient.account")])
def test_an_order_is_refused(desk, vendor, key, field):
    response = post(desk, "/payouts", doubled(payout(1), key))
    assert response.status_code == 422
    assert field in response.text
    assert TWICE in response.text
    assert not models.Payout.objects.exists()


def test_in_bulk_only_the_item_is_refused_unless_the_list_itself_is_repeated(desk, vendor):
    one, two = json.dumps(payout(1)), json.dumps(payout(2))
    assert post(desk, "/payouts/bulk", f'{{"payouts": [{one}], "payouts": [{two}]}}').status_code == 422
    results = post(desk, "/payouts/bulk", f'{{"payouts": [{doubled(payout(1))}, {two}]}}').json()["results"]
    assert [each["status"] for each in results] == [422, 201]
    assert [each.reference for each in models.Payout.objects.all()] == ["order-2"]


def test_an_observation_and_a_line_of_history_are_refused(desk, vendor):
    line = doubled(observation())
    (result,) = post(desk, "/observations", f'{{"observations": [{line}]}}').json()["results"]
    assert result["status"] == 422
    assert "payout.amount" in str(result)
    assert TWICE in str(import_observations([json.dumps(observation(number=2)), line]))
    assert not models.Payout.objects.exists()


@pytest.mark.parametrize("kind", CallKind)
def test_a_reply_that_gives_a_field_two_values_is_no_answer(kind):
    table = RuleTable(kind, {"amount": "amount", "state": "state"}, [Rule(Verdict.PAID, when={"state": "DONE"})])

    def verdict(body):
        return table.read(Response(200, body)).verdict

    assert verdict('{"state": "DONE", "amount": 5, "amount": 5}') is Verdict.PAID
    assert verdict('{"state": "DONE", "amount": 5, "amount": 500}') is Verdict.UNKNOWN
    assert verdict('{"state": "FAILED", "st\\u0061te": "DONE"}') is Verdict.UNKNOWN


def test_a_reported_reply_with_two_statuses_leaves_the_payout_unsure(desk, vendor):
    body = '{"status": "ACCEPTED", "status": "REJECTED", "failureReason": {"failureCode": "INVALID_PHONE_NUMBER"}}'
    (payout_id,) = desk.watch({"status": 200, "body": body})
    assert desk.payout(payout_id)["state"] == "unsure"


def test_a_balance_with_two_values_is_not_believed(vendor):
    profile, wallet = load_registry().profiles["main"], Wallet(currency="ZMW", country="ZM")
    body = json.dumps({"balances": [{"country": "ZMB", "currency": "ZMW", "balance": "900"}]})
    assert read_balance(profile, Response(200, body), wallet) == 900
    with pytest.raises(PartnerError, match="no ZMW balance"):
        read_balance(profile, Response(200, doubled(json.loads(body), "balance")), wallet)


def test_the_partners_file_is_refused(vendor):
    with pytest.raises(PartnersFileError, match="Not valid TOML"):
        load_partners('[[partner]]\nslug = "a"\nadapter = "none"\nmax_attempts = 1\nmax_attempts = 9')
    with pytest.raises(PartnersFileError, match="Give a table"):
        vendor.configure(rule=[{"kind": "check", "equals": '{"state": "NO", "state": "OK"}', "verdict": "paid"}])
