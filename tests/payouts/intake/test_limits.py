"""Ceilings and daily totals."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.test import Client

from payouts import models
from payouts.api.keys import create_key
from payouts.base import clock
from payouts.intake import orders
from project.devtools.harness import payout
from tests.support.desk import ROUTE, in_thread
from tests.support.wording import Saying


@pytest.fixture
def key(desk):
    desk.partner(route=[ROUTE, ROUTE | {"currency": "USD"}])
    return models.ApiKey.objects.get()


def order(desk, *amounts, start=1, key=None, **changes):
    """For each, why it is held, or else its state or status."""
    client = Client(headers={"Authorization": f"Bearer {key or desk.key}"})
    body = {"payouts": [payout(number) | {"amount": str(each)} | changes for number, each in enumerate(amounts, start)]}
    results = client.post("/api/v1/payouts/bulk", body, "application/json").json()["results"]
    return [
        each["payout"]["reason"] or each["payout"]["state"] if "payout" in each else each["status"] for each in results
    ]


def test_a_payout_over_its_currencys_ceiling_is_held_and_an_approver_answers(desk, key, signed_in):
    models.Ceiling.objects.create(currency="ZMW", amount=100)
    assert order(desk, 100, "100.01", 500, 600, 700, 800) == ["queued", *["over_ceiling"] * 5]
    assert order(desk, 500, start=9, currency="USD") == ["queued"]
    first, second, *others, last = map(
        str, models.Payout.objects.filter(state="held").order_by("id").values_list("id", flat=True)
    )
    operator, approver = signed_in("operator"), signed_in("approver")
    assert b"Over the ceiling: 5 payouts" in operator.get("/approvals/").content
    assert operator.post(f"/payouts/{first}/release/").status_code == 403
    assert operator.post("/held/bulk/", {"action": "release"}).status_code == 403

    assert approver.press(first, "release").startswith("Approved")
    assert operator.press(second, "turn_down", reason="A slip").startswith("Rejected")
    bulk = approver.preview("/held/bulk/", action="release", only=others)
    approver.go_on(bulk, "confirm")
    bulk = operator.preview("/held/bulk/", action="turn_down")
    assert order(desk, 900, start=20) == ["over_ceiling"]  # after the preview
    operator.go_on(bulk, "confirm", reason="Too much")
    assert [desk.states(each) for each in (first, second, *others, last)] == [
        ["held", state] for state in ("queued", "cancelled", "queued", "queued", "cancelled")
    ]
    assert operator.listed("/held/") == ["order-20"]
    assert models.AuditEntry.objects.filter(action="payout.released", actor="approver").count() == 3


def test_a_daily_total_counts_each_new_payout_of_its_key_and_currency_once(desk, key, skip_ahead):
    models.DailyTotal.objects.create(key=key, currency="ZMW", amount=100)
    assert order(desk, 60, 50, "x", 30) == ["queued", "over_daily_total", 422, "queued"]
    assert order(desk, 60, 5, 10, 30) == ["queued", 409, "queued", "queued"]  # only the third is new
    assert desk.post("/payouts", payout(5) | {"amount": "0.01"}).json()["state"] == "held"
    assert order(desk, 500, start=6, currency="USD") == order(desk, 500, start=7, key=create_key("other")) == ["queued"]
    skip_ahead(days=1)
    assert order(desk, 100, 1, start=8) == ["queued", "over_daily_total"]
    skip_ahead(days=-1)  # as for a request that began before midnight
    assert order(desk, 1, start=10) == ["over_daily_total"]


def test_a_new_daily_total_counts_what_its_key_ordered_earlier_that_day(desk, key, signed_in, skip_ahead):
    assert order(desk, 500) == ["queued"]
    skip_ahead(days=1)
    assert order(desk, 60, 20, start=2) == ["queued"] * 2
    assert order(desk, 500, start=4, currency="USD") == order(desk, 500, start=5, key=create_key("other")) == ["queued"]
    models.Ceiling.objects.create(currency="ZMW", amount=900)
    assert order(desk, 901, start=6) == ["over_ceiling"]

    total = models.DailyTotal.objects.create(key=key, currency="ZMW", amount=100)
    assert b"80.00 ZMW" in signed_in("administrator", is_staff=True).get("/admin/payouts/dailytotal/").content
    assert order(desk, 21, 15, start=7) == ["over_daily_total", "queued"]
    total.delete()  # and putting it back does not start the day again
    models.DailyTotal.objects.create(key=key, currency="ZMW", amount=100)
    assert order(desk, 6, 5, start=9) == ["over_daily_total", "queued"]


def test_a_daily_total_cannot_be_put_on_a_revoked_key_of_the_same_name(desk, key, signed_in):
    admin, path = signed_in("administrator", is_staff=True), "/admin/payouts/dailytotal/add/"
    models.ApiKey.objects.update(revoked_at=clock.now())
    create_key(key.name)
    live = models.ApiKey.objects.get(revoked_at=None)
    page = admin.get(path).text
    assert live.prefix in page
    assert key.prefix not in page
    assert "That key is revoked" in admin.post(path, {"key": key.pk, "currency": "ZMW", "amount": 5}).text
    assert admin.post(path, {"key": live.pk, "currency": "ZMW", "amount": 5}).status_code == 302
    assert models.DailyTotal.objects.get().key == live


def test_concurrent_requests_and_their_repeats_fill_the_total_exactly(desk, key):
    for currency in ("ZMW", "USD"):
        models.DailyTotal.objects.create(key=key, currency=currency, amount=70)

    def request(turn):
        return order(desk, 10, 10, start=turn // 2 * 2 + 1, currency=("ZMW", "USD")[turn // 2 % 2])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(in_thread(request), range(24)))
    assert (desk.count("queued"), desk.count("held")) == (14, 10)
    assert [each.amount for each in models.DailyTotalUsage.objects.all()] == [70, 70]


def test_limits_are_set_in_the_admin_audited_and_not_looked_for_where_there_is_none(desk, key, signed_in, monkeypatch):
    admin = signed_in("administrator", is_staff=True)

    def save(path, **fields):
        response = admin.post(f"/admin/payouts/{path}/", fields)
        return response.status_code == 302 or response.context["errors"][0][0]

    assert "ISO 4217" in save("ceiling/add", currency="zzz", amount=5)
    assert "UGX has 0 decimal" in save("ceiling/add", currency="UGX", amount="1.500")
    assert save("ceiling/add", currency="zmw", amount=100) is True
    assert "already exists" in save("ceiling/add", currency="ZMW", amount=5)
    assert save("dailytotal/add", key=key.pk, currency="ZMW", amount=900) is True
    assert "already exists" in save("dailytotal/add", key=key.pk, currency="zmw", amount=5)
    ceiling, daily = models.Ceiling.objects.get().pk, models.DailyTotal.objects.get().pk
    assert save(f"ceiling/{ceiling}/change", currency="USD", amount=200) is True
    assert order(desk, 200, 201) == ["queued", "over_ceiling"]
    assert b"200.00 ZMW" in admin.get("/admin/payouts/dailytotal/").content
    assert save(f"ceiling/{ceiling}/delete", post="yes") is True
    assert order(desk, 701, start=3) == ["over_daily_total"]
    assert save(f"dailytotal/{daily}/delete", post="yes") is True
    logged = admin.get("/audit/", {"kind": "limits"}).context["page"].rows[::-1]
    assert {each.actor for each in logged} == {"administrator"}
    assert [(each.action, each.subject) for each in logged[2:]] == [
        ("ceiling.changed", "ZMW"),
        ("ceiling.removed", "ZMW"),
        ("daily_total.removed", "tests ZMW"),
    ]
    assert logged[2].detail == "amount: 100.00 → 200.00"

    monkeypatch.setattr(orders, "store_within_limits", None)
    assert order(desk, 5000, start=4) == ["queued"]
    assert desk.count("held") == 2  # removing a limit releases nothing


def test_an_approval_that_was_begun_before_the_key_was_revoked_sends_nothing(desk, key, signed_in):
    models.Ceiling.objects.create(currency="ZMW", amount=1000)
    order(desk, 2000)
    approver = signed_in("approver")
    bulk = approver.preview("/held/bulk/", action="release")
    models.ApiKey.objects.update(revoked_at=clock.now())
    approver.go_on(bulk, "confirm")
    assert (approver.results(bulk), desk.count("held")) == ([("skipped", Saying("revoked"))], 1)
    approver.go_on(approver.preview("/held/bulk/", action="release"), "confirm")
    assert desk.count("held") == 0


def test_the_approver_is_told_the_limit_as_it_was_and_the_key_even_once_revoked(desk, key, signed_in, skip_ahead):
    models.Ceiling.objects.create(currency="ZMW", amount=1000)
    models.DailyTotal.objects.create(key=key, currency="ZMW", amount=300)
    order(desk, 2000, expires_at=(clock.now() + timedelta(seconds=60)).isoformat())
    order(desk, 400, start=2)
    expired, other = models.Payout.objects.order_by("id")
    models.Ceiling.objects.update(amount=5)
    models.ApiKey.objects.update(name="Old shop", revoked_at=clock.now())
    skip_ahead(seconds=61)
    approver = signed_in("approver")
    for payout_held, limit in ((expired, "ceiling of 1,000.00 ZMW"), (other, "daily total of 300.00 ZMW")):
        for page in (approver.get(payout_held.get_absolute_url()).text, approver.get("/held/?view=payouts").text):
            assert (limit in page, "Old shop" in page, "revoked" in page.lower()) == (True, True, True)
    assert "release" not in approver.get(expired.get_absolute_url()).context["offered"]
    assert "It has expired" in approver.press(str(expired.id), "release")
    approver.preview("/held/bulk/", action="release")
    rows = models.BulkRow.objects.order_by("reference")
    assert (
        "expired" in rows[0].why,
        "“Old shop”. The API key that ordered it has been revoked" in rows[1].warning,
    ) == (True, True)
