from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from payouts import models
from payouts.base import clock
from payouts.ui import lists
from project.devtools.harness import payout
from tests.support.desk import BAD_GATEWAY, NO_ACCOUNT, TIMEOUT, observation
from tests.support.person import GROUNDS

MARKUP = "<script>alert(1)</script>"


def groups(client, path):
    sections = client.get(path).context["sections"]
    return [(status, group) for status, groups in sections.items() for group in groups]


def test_a_queue_opens_on_groups_and_each_leads_to_exactly_its_payouts(desk, signed_in):
    desk.partner()
    desk.uncheckable("bank")
    desk.watch(BAD_GATEWAY, [1, 2, 3])
    desk.watch({"status": 503, "body": ""}, [4])
    desk.watch(TIMEOUT, [5], payout=payout(5, "theirs") | {"currency": "USD"})
    desk.watch(TIMEOUT, [6])
    desk.watch(TIMEOUT, [7], partner="bank")
    desk.watch({"verdict": "accepted"}, [8])
    desk.watch({"verdict": "not_found"}, [8], kind="check")
    client = signed_in("viewer")
    found = groups(client, "/unsure/")
    assert [
        (status, each["partner"], each["error_code"], each["reply"], each["total"].count) for status, each in found
    ] == [
        ("person", "bank", "timeout", "No raw reply", 1),
        ("checks", "main", "partner_outage", "HTTP 502, HTML or XML", 3),
        ("checks", "main", "timeout", "No raw reply", 2),
        ("checks", "main", "partner_outage", "HTTP 503, empty", 1),
        ("checks", "main", None, None, 1),
    ]
    assert found[2][1]["total"].amounts == {"USD": Decimal("250.50"), "ZMW": Decimal("250.50")}
    rows = [client.get(f"/unsure/{each['link']}").context["page"].rows for _, each in found]
    assert ["".join(each.reference[-1] for each in group) for group in rows] == ["7", "123", "56", "4", "8"]


def test_home_keeps_the_overdue_apart_from_what_checks_are_settling(desk, signed_in):
    desk.partner()
    desk.watch(TIMEOUT, [1, 2])
    desk.watch(TIMEOUT, [3], at=clock.now() - timedelta(days=2))
    decided, asked = desk.watch(TIMEOUT, [4, 5], at=clock.now() - timedelta(hours=2))
    client = signed_in("operator")
    client.press(decided, "mark_not_paid", **GROUNDS)
    client.press(asked, "wait", ticket="T-1", chase_on=f"{clock.now() + timedelta(days=2):%F}")
    sections = client.get("/").context["sections"]
    by_age = {status: [cell and cell.count for cell in lines[0][3]] for status, lines in sections.items()}
    assert by_age == {
        "person": [None, None, 1, None],
        "decision": [None, 1, None, None],
        "partner": [None, 1, None, None],
        "checks": [2, None, None, None],
    }


def test_waiting_on_the_partner_ends_on_the_day_to_chase(desk, signed_in, skip_ahead):
    desk.partner()
    (payout_id,), client = desk.watch(TIMEOUT), signed_in("operator")
    assert "from today" in client.press(payout_id, "wait", ticket="T-1", chase_on="2020-01-01")
    client.press(payout_id, "wait", ticket="T-1", chase_on=f"{clock.now() + timedelta(days=2):%F}")
    assert client.listed("/unsure/", waits_for="partner", ticket="T-1") == ["theirs-1"]
    skip_ahead(days=2)
    assert client.listed("/unsure/", waits_for="person") == ["theirs-1"]
    assert "Chase now" in client.get("/").text


def test_an_old_ticket_does_not_set_aside_a_payout_that_fails_again(desk, signed_in):
    desk.uncheckable()
    (payout_id,), client = desk.watch(NO_ACCOUNT), signed_in("operator")
    client.press(payout_id, "wait", ticket="T-1", chase_on=f"{clock.now() + timedelta(days=2):%F}")
    client.press(payout_id, "retry")
    desk.watch(NO_ACCOUNT, transfer="another")
    assert client.listed("/dead-letters/", waits_for="person") == ["theirs-1"]


def test_filters(desk, signed_in, django_assert_max_num_queries):
    desk.partner()
    desk.order_many(60)
    (dead,), client = desk.watch(NO_ACCOUNT), signed_in("operator")
    client.press(dead, "claim")
    with django_assert_max_num_queries(26):
        client.get("/payouts/")
    for query in [{"state": "dead_letter"}, {"error_code": "invalid_account"}, {"watched": "True", "partner": "main"}]:
        assert client.listed("/payouts/", **query) == ["theirs-1"]
    assert client.listed("/dead-letters/", assignee="operator", since="0001-01-01", until="9999-12-31") == ["theirs-1"]
    assert client.listed("/dead-letters/", assignee="null") == []
    for query in [{"state": "lost"}, {"q": "\0"}, {"until": "2001-01-01"}, {"since": "9999-12-31"}, {"partner": "\0"}]:
        assert client.listed("/payouts/", **query) == []


def test_a_day_is_the_viewers_own(desk, signed_in):
    desk.partner()
    desk.watch(TIMEOUT, at=datetime(2026, 6, 1, 18, 45, tzinfo=UTC))
    client = signed_in("viewer")
    for zone, day in [("Asia/Kolkata", "2026-06-02"), ("Africa/Lusaka", "2026-06-01"), ("../nowhere", "2026-06-01")]:
        client.cookies["zone"] = zone
        assert client.listed("/payouts/", since=day, until=day) == ["theirs-1"]


@pytest.mark.parametrize(
    ("sort", "key"),
    [
        ("oldest", lambda number: number),
        ("newest", lambda number: -number),
        ("largest", lambda number: (number % 2, -(number % 5), number)),
        ("smallest", lambda number: (number % 2, number % 5, number)),
        ("reference", str),
    ],
)
def test_pages_and_exports_hold_each_row_once_in_order(desk, signed_in, monkeypatch, sort, key):
    monkeypatch.setattr(lists, "PAGE_SIZE", 4)
    monkeypatch.setattr(lists, "EXPORT_PAGE_SIZE", 4)
    desk.partner()
    for number in range(14):
        money = {"amount": str(8 + number % 5), "currency": ["USD", "ZMW"][number % 2]}
        desk.watch(TIMEOUT, [number], payout=payout(number, "theirs") | money)
    client, pages, cursor = signed_in("viewer"), [], {}
    while not pages or pages[-1].after:
        pages.append(client.get("/unsure/", {"view": "payouts", "sort": sort, **cursor}).context["page"])
        cursor = {"after": pages[-1].after}
    expected = [f"theirs-{number}" for number in sorted(range(14), key=key)]
    assert [each.reference for page in pages for each in page.rows] == expected
    assert client.listed("/unsure/", sort=sort, before=pages[2].before) == expected[4:8]
    assert client.listed("/unsure/", sort=sort, after="junk") == expected[:4]
    assert [row["Reference"] for row in client.table("/unsure/export.csv", sort=sort)] == expected


def test_text_from_callers_and_partners_stays_text(desk, signed_in):
    desk.partner(name=MARKUP)
    theirs = payout(1) | {"reference": MARKUP, "narration": MARKUP, "sender": {"name": MARKUP}}
    theirs["recipient"]["name"] = "=1+1"
    reported = observation(reply={"status": 502, "body": MARKUP}, payout=theirs, transfer=MARKUP)
    payout_id, client = desk.observe(reported)[0]["payout"]["id"], signed_in("manager", is_superuser=True)
    client.press(payout_id, "note", reason=MARKUP)
    bulk = client.preview("/unsure/bulk/", action="check")
    for path in ("/", "/unsure/", f"/payouts/?q={MARKUP}", f"/payouts/{payout_id}/", bulk, "/audit/", "/sla/"):
        response = client.get(path)
        assert MARKUP not in response.text
        assert "&lt;script&gt;" in response.text
        assert "default-src 'self'" in response["Content-Security-Policy"]
    (row,) = client.table("/unsure/export.csv")
    assert (row["Name"], row["Account"], row["Amount"]) == ("'=1+1", "'+260760000001", "250.50")


def test_an_alert_is_one_for_each_incident_and_can_be_cleared(desk, signed_in):
    desk.partner().always("not_permitted", "sends")
    desk.order_many(5)
    desk.until(lambda: models.Call.objects.count() == 5)
    operator = signed_in("operator")
    page = operator.get("/alerts/")
    ((alert, _, extent),) = page.context["alerts"]
    assert "main is paused" in page.text
    operator.post(f"/alerts/{alert.id}/clear/", {"seen": extent})
    assert desk.alerts() == []


def test_the_menu_stops_counting_a_long_queue(desk, signed_in, monkeypatch):
    desk.uncheckable()
    desk.watch(TIMEOUT, range(1, 5))
    monkeypatch.setattr("payouts.pages.navigation.MOST_COUNTED", 3)
    assert ">3+<" in signed_in("viewer").get("/payouts/").text
