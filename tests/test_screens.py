import pytest
from django.db import IntegrityError
from django.test import Client

from benchmarks.product import payout, wait_for
from payouts import clock, models
from payouts.review.actions import ACTIONS
from tests.support.desk import observation

LISTS = ["/", "/payouts/", "/unsure/", "/dead-letters/", "/approvals/", "/alerts/"]
MARKUP = "<script>alert(1)</script>"


def shown(client, path, **query):
    return [each.reference for each in client.get(path, query).context["payouts"]]


def press(client, payout_id, action, **fields):
    """Returns what the page then says."""
    seen = models.Payout.objects.get(id=payout_id).event_count
    response = client.post(f"/payouts/{payout_id}/{action}/", {"seen_events": seen, **fields}, follow=True)
    return " ".join(str(message) for message in response.context["messages"])


@pytest.mark.parametrize(
    ("role", "sla", "actions"),
    [
        ("viewer", 403, set()),
        ("manager", 200, set()),
        ("administrator", 200, set()),
        ("operator", 403, set(ACTIONS) - {"approve"}),
        ("approver", 403, set(ACTIONS)),
    ],
)
def test_who_may_see_and_do_what(desk, signed_in, role, sla, actions):
    desk.partner()
    page, client = f"/payouts/{desk.order()}/", signed_in(role)
    assert {client.get(path).status_code for path in [*LISTS, page]} == {200}
    assert client.get("/sla/").status_code == sla
    assert {action for action in ACTIONS if client.post(f"{page}{action}/").status_code != 403} == actions
    assert (client.post("/alerts/1/clear/").status_code != 403) == bool(actions)


def test_a_stranger_is_sent_to_sign_in(desk):
    desk.partner()
    page = f"/payouts/{desk.order()}/"
    responses = [Client().get(path) for path in [*LISTS, page, "/sla/", "/admin/"]] + [Client().post(f"{page}cancel/")]
    assert all("login/" in response.url for response in responses)


def test_a_viewer_sees_no_account_number(desk, signed_in):
    desk.partner()
    payout_id = desk.observe(observation(reply={"status": 502, "body": "260760000001"}))[0]["payout"]["id"]
    for path in ("/payouts/", "/unsure/", f"/payouts/{payout_id}/"):
        assert "760000001" in signed_in("operator").get(path).text
        assert "760000001" not in signed_in("viewer").get(path).text


def test_text_from_callers_and_partners_stays_text(desk, signed_in):
    desk.partner(name=MARKUP)
    theirs = payout(1) | {"reference": MARKUP, "narration": MARKUP}
    theirs["recipient"]["name"] = MARKUP
    reported = observation(reply={"status": 502, "body": MARKUP}, payout=theirs, transfer=MARKUP)
    payout_id, manager = desk.observe(reported)[0]["payout"]["id"], signed_in("manager")
    for path in ("/payouts/", f"/payouts/{payout_id}/", "/sla/"):
        response = manager.get(path)
        assert MARKUP not in response.text
        assert "&lt;script&gt;" in response.text
        assert "default-src 'self'" in response["Content-Security-Policy"]
    assert response.context["figure"]["layout"]["yaxis"]["ticktext"] == ["&lt;script&gt;alert(1)&lt;/script&gt;"]


def test_filters_and_pages(desk, signed_in, django_assert_max_num_queries):
    desk.partner()
    desk.order_many(60)
    reported = observation(reply={"verdict": "refused", "code": "invalid_account"})
    desk.observe(reported)
    client, today = signed_in("operator"), f"{clock.now():%F}"
    with django_assert_max_num_queries(14):
        first = client.get("/payouts/").context
    assert shown(client, "/payouts/", after=first["next_after"]) == [f"order-{n}" for n in range(11, 0, -1)]
    for query in [{"state": "dead_letter"}, {"error_code": "invalid_account"}, {"reference": reported["transfer"]}]:
        assert shown(client, "/payouts/", **query) == ["theirs-1"]
    assert shown(client, "/dead-letters/", watched="True", partner="main", since="2020-01-01", until=today) == [
        "theirs-1"
    ]
    assert shown(client, "/payouts/", reference="order-7") == ["order-7"]
    for query in [{"state": "lost"}, {"reference": "\0"}, {"until": "2001-01-01"}, {"since": "9999-12-31"}]:
        assert shown(client, "/payouts/", **query) == []


def test_pressing_retry_twice_sends_once(desk, signed_in):
    vendor, operator = desk.partner(), signed_in("operator")
    vendor.next_sends("recipient_limit", "recipient_limit")
    payout_id = desk.order()
    desk.start()
    seen = len(desk.wait(payout_id, "dead_letter")["history"])
    assert press(operator, payout_id, "retry") == "Queued again."
    assert "has changed" in press(operator, payout_id, "retry", seen_events=seen)
    desk.wait(payout_id, "dead_letter")
    assert "has changed" in press(operator, payout_id, "retry", seen_events=seen)
    assert len(vendor.requests("send")) == 2
    assert "Reason" in press(operator, payout_id, "fail")
    press(operator, payout_id, "fail", note="Refunded")
    assert desk.payout(payout_id)["history"][-1].items() >= {"type": "payout.failed", "actor": "operator"}.items()


@pytest.mark.parametrize(
    ("fault", "state", "outcome"), [("lose_request", "dead_letter", "applied"), ("drop_reply", "paid", "lapsed")]
)
def test_not_paid_takes_a_second_person_and_a_fresh_check(desk, signed_in, fault, state, outcome):
    desk.partner(check_after_seconds=[3600]).next_sends(fault)
    payout_id, first = desk.order(), signed_in("approver", "first", is_superuser=True)
    desk.start()
    desk.wait(payout_id, "unsure")
    assert first.get(f"/payouts/{payout_id}/").context["offered"] == {"check", "mark_paid", "mark_not_paid"}
    press(first, payout_id, "mark_not_paid", evidence="Not on their portal")
    assert "still open" in press(first, payout_id, "mark_not_paid", evidence="Twice")
    decision = models.Decision.objects.get()
    assert "their own" in press(first, payout_id, "approve", decision=decision.id)
    with pytest.raises(IntegrityError):
        models.Decision.objects.update(approved_by=decision.proposed_by)

    press(signed_in("approver"), payout_id, "approve", decision=decision.id)
    desk.wait(payout_id, state)
    assert models.Decision.objects.values_list("state", "approved_by__username").get() == (outcome, "approver")


def test_an_alert_is_one_for_each_incident_and_can_be_cleared(desk, signed_in):
    desk.partner().always("not_permitted", "sends")
    desk.order_many(5)
    desk.start()
    wait_for(lambda: models.Call.objects.count() == 5)
    operator = signed_in("operator")
    page = operator.get("/alerts/")
    (alert,) = page.context["alerts"]
    assert "main is paused" in page.text
    operator.post(f"/alerts/{alert.id}/clear/")
    assert desk.alerts() == []
