import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import transaction
from django.test import Client

from payouts import models, store
from payouts.base import clock
from payouts.intake.orders import order_payouts
from payouts.policy.facts import Stop
from payouts.policy.states import State
from payouts.sla.rollup import count_changes
from payouts.store import db
from project.devtools.harness import payout
from tests.support.desk import ROUTE, in_thread, observation


@pytest.fixture
def vendor(desk):
    return desk.partner(route=[ROUTE | {"provider": "mtn"}, ROUTE | {"currency": "UGX"}])


def changed(path, value):
    item = target = payout(1)
    *parents, name = path.split(".")
    for parent in parents:
        target = target[parent]
    target[name] = value
    return item


def test_a_new_payout(desk, vendor):
    response = desk.post("/payouts", payout(1) | {"amount": "250.5", "metadata": {"batch": 4}})
    assert response.status_code == 201
    expected = {"amount": "250.50", "state": "queued", "partner": "main", "error_code": None, "metadata": {"batch": 4}}
    assert response.json().items() >= {**expected, "watched": False, "safe_to_resend": False}.items()
    assert desk.payout(response.json()["id"]).items() >= response.json().items()


@pytest.mark.parametrize(
    ("path", "value", "status"),
    [
        ("amount", "250.500", 200),
        ("currency", "zmw", 200),
        ("narration", None, 200),
        ("recipient.account", "076 000-0001", 200),
        ("recipient.account", "260760000001", 200),
        ("recipient.provider", "MTN", 200),
        ("recipient.name", " Amani Mfano ", 200),
        ("amount", "250.51", 409),
        ("recipient.account", "+260760000002", 409),
        ("recipient.provider", "unroutable", 409),
        ("metadata", {"a": 1}, 409),
    ],
)
def test_a_repeat_is_compared_by_normalised_values(desk, vendor, path, value, status):
    payout_id = desk.order()
    again = desk.post("/payouts", changed(path, value))
    assert (again.status_code, again.json().get("id", payout_id)) == (status, payout_id)
    assert models.Payout.objects.count() == models.Event.objects.count() == 1


def test_a_repeat_gets_its_payout_even_when_the_route_is_gone(desk, vendor):
    desk.order()
    vendor.configure(route=[])
    assert desk.post("/payouts", payout(1)).status_code == 200


def test_requests_that_race_make_one_payout_each(desk, vendor):
    items = [payout(number) for number in range(200)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(in_thread(order_payouts), [items, items[::-1]] * 2))
    assert sorted(result.status for reply in replies for result in reply) == [200] * 600 + [201] * 200
    assert models.Event.objects.count() == 200


BAD = [
    *(("amount", value) for value in ["-5", "0", "0.00", "1.005", "1e3", "NaN", "1,000", "٣", "", 250, 2.5, "1" * 16]),
    ("amount", "1." + "0" * 30 + "1"),
    *(("currency", value) for value in ["ZZZ", "XAU", "", None]),
    *(("reference", value) for value in ["", " ", "a\0b", "a\nb", "\ud800", "x" * 201, 7]),
    *(
        ("recipient.account", value)
        for value in ["123", "+26076000012345678", "+254700000123", "076CALLNOW", "+260760000123x5"]
    ),
    ("recipient.country", "XX"),
    ("recipient.method", "pigeon"),
    ("recipient.name", "a\0"),
    ("recipient.provider", "airtel"),
    ("recipient.surprise", 1),
    ("recipient", []),
    ("partner", "nobody"),
    ("narration", "x" * 100_000),
    *(
        ("expires_at", value)
        for value in ["2001-01-01T00:00:00Z", "2999-01-01T00:00:00", "9999-12-31T23:59:59-12:00", 5]
    ),
    *(
        ("metadata", value)
        for value in [{"a\0": 1}, {"a": ["\0"]}, {"a": "\udfff"}, {"a": float("nan")}, {"a": "x" * 5000}, []]
    ),
    ("metadata", json.loads('{"a":' * 50 + "1" + "}" * 50)),
    ("expire_at", "2999-01-01T00:00:00Z"),
]


def test_bad_input_is_refused_by_the_fields_name_and_stores_nothing(desk, vendor):
    for path, value in BAD:
        response = desk.post("/payouts", changed(path, value))
        assert (response.status_code, response["Content-Type"]) == (422, "application/problem+json"), (path, value)
        assert [error["field"] for error in response.json()["errors"]] == [path]
        assert response.json()["detail"].startswith(f"{path}: ")
    assert not models.Payout.objects.exists()


def test_amounts_follow_the_currencys_own_exponent(desk, vendor):
    refusal = desk.post("/payouts", payout(1) | {"currency": "UGX"}).json()["detail"]
    assert refusal.startswith("amount: ")
    assert "UGX has 0 decimal" in refusal
    assert desk.payout(desk.order(currency="UGX", amount="500.00"))["amount"] == "500"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"\xff", 400),
        (b"[" * 100_000, 400),
        (b"", 422),
        (b"[]", 422),
        (b"null", 422),
        (b" " * 11_000_000, 413),
    ],
    ids=range(7),
)
def test_a_body_that_is_no_json_object_gets_a_problem_document(desk, body, status):
    for path in ("/payouts", "/payouts/bulk", "/observations"):
        response = desk.client.post(f"/api/v1{path}", body, "application/json")
        assert (response.status_code, response.json()["status"]) == (status, status)


def test_bulk_answers_each_item_in_order(desk, vendor):
    items = [payout(1), changed("amount", "-1"), payout(1), changed("amount", "9"), "junk", {"\ud800": 1}, payout(2)]
    results = desk.post("/payouts/bulk", {"payouts": items}).json()["results"]
    assert [result["status"] for result in results] == [201, 422, 200, 409, 422, 422, 201]
    assert results[0]["payout"] == results[2]["payout"]
    assert models.Payout.objects.count() == 2


def test_bulk_refuses_more_than_a_thousand(desk, vendor):
    response = desk.post("/payouts/bulk", {"payouts": [payout(number) for number in range(1001)]})
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "payouts")
    assert not models.Payout.objects.exists()


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic abc"}])
def test_every_endpoint_needs_a_key(desk, vendor, headers):
    payout_id, client = desk.order(), Client(headers=headers)
    posts = [
        client.post(f"/api/v1{path}")
        for path in ("/payouts", "/payouts/bulk", "/observations", f"/payouts/{payout_id}/cancel")
    ]
    gets = [client.get(f"/api/v1{path}") for path in ("/payouts", f"/payouts/{payout_id}", "/events", "/sla")]
    assert {(each.status_code, each["Content-Type"]) for each in posts + gets} == {(401, "application/problem+json")}


def test_keys_are_stored_hashed_and_deleting_one_revokes_it(desk):
    assert desk.key[12:] not in str(list(models.ApiKey.objects.values()))
    models.ApiKey.objects.all().delete()
    assert desk.get("/payouts")["status"] == 401


def test_wrong_addresses_methods_and_parameters_get_problem_documents(desk):
    for path in ("/nothing", "/payouts/x", "/payouts/00000000-0000-0000-0000-000000000000"):
        assert desk.get(path)["status"] == 404
    assert desk.client.delete("/api/v1/payouts").json()["status"] == 405
    wrong = {
        "/payouts": {"state": "lost", "limit": 1001, "cursor": "x", "reference": "\0"},
        "/events": {"after": "x", "limit": 0},
    }
    for path, parameters in {**wrong, "/sla": {"since": "today", "partner": "nobody"}}.items():
        for name, value in parameters.items():
            assert desk.get(path, **{name: value})["errors"][0]["field"] == name


def test_listing_filters_and_pages(desk, vendor):
    ids = desk.order_many(5)
    desk.post(f"/payouts/{ids[1]}/cancel")

    def listed(**query):
        return [each["id"] for each in desk.get("/payouts", **query)["results"]]

    assert listed(state="", partner="", reference="", limit="", cursor="") == ids[::-1]
    assert listed(state="cancelled", partner="main") == listed(reference="order-2") == [ids[1]]
    assert listed(partner="other") == []
    first = desk.get("/payouts", limit=3)
    assert listed(limit=3, cursor=first["next"]) == [ids[1], ids[0]]
    assert desk.get("/payouts", limit=5)["next"] is None


def test_cancelling_may_be_repeated_and_is_refused_where_the_money_may_have_moved(desk, vendor):
    cancelled, sent = desk.order(), desk.order()
    assert [desk.post(f"/payouts/{cancelled}/cancel").json()["state"] for _ in range(2)] == ["cancelled"] * 2
    vendor.next_sends("stall")
    desk.wait(sent, "pending")
    assert desk.post(f"/payouts/{sent}/cancel").status_code == 409
    assert (desk.states(cancelled), len(vendor.requests("send"))) == (["queued", "cancelled"], 1)


def test_cancelling_while_workers_send_never_cancels_a_payment(desk, vendor):
    vendor.configure(max_in_flight=3)
    ids = desk.order_many(60)
    desk.start(workers=2)
    desk.until(lambda: vendor.requests("send"))
    cancelled = sum(desk.post(f"/payouts/{payout_id}/cancel").status_code == 200 for payout_id in ids)
    desk.until(lambda: desk.count("paid") == 60 - cancelled)
    assert len(vendor.payments) == 60 - cancelled


def read_feed(desk, count, after=""):
    desk.until(lambda: len(desk.get("/events", after=after)["results"]) == count)
    return desk.get("/events", after=after)


def test_the_feed_pages_and_its_cursor_is_never_null(desk, vendor):
    start = desk.get("/events")["next"]
    desk.order_many(3)
    events = read_feed(desk, 3, start)["results"]
    page = desk.get("/events", after=desk.get("/events", limit=2)["next"])
    assert page["results"] == events[2:]
    assert desk.get("/events", after=page["next"]) == {"results": [], "next": page["next"]}


def test_the_feed_waits_for_a_transaction_that_commits_late_and_keeps_each_payouts_order(desk, vendor):
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        order_payouts([payout(1)])
        (quick,) = pool.submit(in_thread(order_payouts), [payout(2)]).result()
        store.apply(quick.payout.id, Stop(State.CANCELLED, "an older transaction"))
        assert pool.submit(in_thread(desk.get), "/events").result()["results"] == []
    events = [(event["payout"]["reference"], event["type"]) for event in read_feed(desk, 3)["results"]]
    assert events == [("order-1", "payout.queued"), ("order-2", "payout.queued"), ("order-2", "payout.cancelled")]


def test_sla_counts_finished_sends_by_the_code_they_ended_with(desk, vendor):
    desk.partner("quiet")
    sent_at, later = clock.now() - timedelta(days=2), clock.now() - timedelta(days=1)
    desk.observe(
        observation(number=1, at=sent_at),
        observation("check", {"verdict": "unknown", "code": "partner_outage"}, number=1, at=later),
        observation(number=2, at=sent_at),
        observation("check", {"verdict": "failed", "code": "invalid_account"}, number=2, at=later),
        observation(reply={"verdict": "unknown", "code": "timeout"}, number=3, at=sent_at),
        observation("check", {"verdict": "paid"}, number=3, at=later),
        observation(reply={"status": 502, "body": "<html>"}, number=4, at=sent_at),
        observation(number=5, at=clock.now() - timedelta(days=8)),
    )
    count_changes()
    quarter = {"count": 1, "rate": 0.25}
    errors = {"partner_outage": quarter, "timeout": quarter, "invalid_account": quarter}
    main = {"partner": "main", "attempts": 4, "errors": errors}
    assert desk.get("/sla")["results"] == [main, {"partner": "quiet", "attempts": 0, "errors": {}}]
    assert desk.get("/sla", partner="main", since=sent_at.isoformat(), until=later.isoformat())["results"] == [main]
    assert desk.get("/sla", partner="main", until=sent_at.isoformat().replace("+", " "))["results"][0]["attempts"] == 1
    assert [desk.get("/sla", country=code)["results"][0]["attempts"] for code in ("zm", "UG")] == [4, 0]


def test_healthz_needs_no_key_and_fails_on_a_read_only_database(desk):
    assert Client().get("/healthz").status_code == 200
    db.execute("SET default_transaction_read_only = on")
    try:
        assert Client().get("/healthz").status_code == 503
    finally:
        db.execute("RESET default_transaction_read_only")
