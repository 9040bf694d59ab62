"""A route names the details that its corridor requires."""

import re

import pytest

from partners.adapters.base import Demands
from partners.adapters.registry import ADAPTERS
from partners.models import Partner
from payouts import store
from project.devtools.harness import payout
from tests.support.desk import ROUTE
from tests.support.person import GROUNDS

REQUIRING = ROUTE | {"requires": ["sender.name", "recipient.details.branch", "purpose"]}


def order(sender, details, purpose="rent"):
    plain = payout(1)
    return plain | {"sender": sender, "purpose": purpose, "recipient": plain["recipient"] | {"details": details}}


@pytest.mark.parametrize("nothing", [None, "", "  ", [], {"first": "A"}, False])
def test_intake_names_every_detail_that_is_missing(desk, nothing):
    desk.partner(route=[REQUIRING])
    response = desk.post("/payouts", order({"name": nothing}, {"branch": nothing}, ""))
    assert response.status_code == 422
    for name in REQUIRING["requires"]:
        assert re.search(rf"{name}: [^.]*needed[^.]*ZMW[^.]*mobile_money[^.]*ZM\b", response.json()["detail"])
    assert desk.post("/payouts", order({"name": "Imani"}, {"branch": 0})).status_code == 201


def test_a_payout_goes_only_where_its_details_and_decimals_are_enough(desk, monkeypatch):
    monkeypatch.setattr(ADAPTERS["mtn_momo"], "demands", lambda _: Demands(decimals=0))
    desk.partner("strict", route=[ROUTE, REQUIRING | {"provider": "mtn"}])
    desk.partner("whole", "mtn_momo", priority=2)
    assert desk.payout(desk.order(amount="250.00"))["partner"] == "whole"
    refused = desk.post("/payouts", payout(9) | {"partner": "whole"})
    assert "amount: Must be whole for ZMW" in refused.json()["detail"]


def test_a_wrong_detail_is_corrected_by_two_people_as_a_new_transfer(desk, signed_in):
    desk.partner(route=[REQUIRING]).next_sends("bad_request")
    payout_id = desk.post("/payouts", order({"name": "Imani"}, {"branch": "OLD1", "floor": 3})).json()["id"]
    recipient = desk.wait(payout_id, "dead_letter")["recipient"]

    def correct(branch):
        fields = {name: recipient[name] for name in ("name", "account", "provider")} | GROUNDS
        return signed_in("operator").press(
            payout_id, "correct_recipient", **fields, **{"recipient.details.branch": branch}
        )

    assert "recipient.details.branch: Is needed" in correct("")
    correct("NEW2")
    approver = signed_in("approver")
    assert b"branch NEW2" in approver.get(f"/payouts/{payout_id}/").content
    approver.press(payout_id, "approve")
    paid = desk.wait(payout_id, "paid")
    assert (paid["recipient"]["details"], len(paid["transfers"])) == ({"branch": "NEW2", "floor": 3}, 2)


def test_payouts_wait_for_an_adapter_that_is_no_longer_installed(desk):
    desk.partner()
    desk.partner("well", priority=2)
    Partner.objects.filter(slug="main").update(adapter="gone")
    waiting, other = desk.order(partner="main"), desk.order()
    desk.wait(other, "paid")
    assert (store.get(waiting).state, store.get(waiting).transfers) == ("queued", [])
