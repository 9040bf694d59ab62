"""A partner's figures by network, and the list behind them."""

from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from payouts import models
from payouts.base.calendar import DAY, MINUTE
from payouts.base.networks import network_name
from payouts.sla import rollup
from project.devtools.harness import payout
from tests.support.desk import TIMEOUT, observation
from tests.support.person import GROUNDS
from tests.support.sla import DOWN, PAID, column, many, panel, report

MONDAY = datetime(2026, 6, 8, tzinfo=UTC)
JUNE, MAIN = {"period": "2026-06"}, "/sla/partners/main/"


def on(provider):
    return {"recipient": payout(1)["recipient"] | {"provider": provider}}


def test_a_failing_network_is_told_from_the_partner(desk, signed_in):
    desk.uncheckable(sla_target_percent=99)
    retried = [
        observation("send", reply, number=0, at=MONDAY + at * MINUTE, payout=payout(0, "theirs") | on("Télé, Cell"))
        for at, reply in enumerate([DOWN, TIMEOUT, TIMEOUT, PAID], 20)
    ]
    report(
        desk,
        many(3, MONDAY, PAID, apart=3 * MINUTE, **on("mtn")),
        many(2, MONDAY, PAID, **on("MTN")),
        many(6, MONDAY + MINUTE, DOWN, apart=2 * MINUTE, **on("TÉLÉ, CELL")),
        many(1, MONDAY, PAID, **on("")),
        retried,
    )
    manager = signed_in("manager")
    rows = panel(manager, MAIN, "networks", **JUNE).rows
    assert [[cell.text for cell in row[:5]] for row in rows] == [
        ["Télé, Cell", "10", "10.00%", "9", "100.00%"],
        ["MTN", "5", "100.00%", "0", "0%"],
        ["No network given", "1", "100.00%", "0", "0%"],
    ]
    alone = [column(manager, MAIN, "numbers", **dict(parse_qsl(row[0].link[1:]))) for row in rows]
    assert [(each["Attempts"], each["Minutes down"]) for each in alone] == [("10", "21"), ("5", "0"), ("1", "0")]
    assert desk.get("/sla", since=MONDAY.isoformat(), provider="Mtn")["results"][0]["attempts"] == 5
    assert {row["Network"] for row in manager.table(MAIN, **JUNE, csv="faults")} == {"Télé, Cell"}
    download = manager.get(MAIN, JUNE | {"csv": "numbers", "provider": "télé, cell"})
    assert "main-numbers-2026-06-01-tele-cell.csv" in download["Content-Disposition"]

    frozen = manager.get(manager.post(f"{MAIN}report/freeze/?period=2026-06&provider=MTN").url).context["report"]
    assert (frozen.title, frozen.month) == ("June 2026, MTN", None)  # so it earns no service credit
    assert "Only MTN." in frozen.html
    assert "Of 5 attempts" in frozen.html

    behind = dict(parse_qsl(urlsplit(rows[0][3].link).query))
    manager.cookies["zone"] = "Asia/Tokyo"
    listed = manager.get("/payouts/", behind).text
    assert "counts 9 attempts, made for 7 payouts" in listed
    assert "8 Jun 2026, 00:20" in listed
    exported = manager.table("/payouts/export.csv", **behind)
    assert sum(int(row["Attempts counted"]) for row in exported) == 9
    assert {row["Error codes counted"] for row in exported} == {"partner_outage", "partner_outage (1), timeout (2)"}
    (paid,) = manager.table("/payouts/export.csv", **behind, error_code="timeout")
    assert (paid["State"], paid["Attempts counted"], paid["Error codes counted"]) == ("paid", "2", "timeout")


def test_a_partner_that_was_down_is_not_the_worst_on_a_network_that_it_does_not_carry(desk, signed_in):
    desk.uncheckable()
    desk.uncheckable("other")
    report(desk, many(1, MONDAY, PAID, **on("mtn")), many(1, MONDAY - 20 * DAY, PAID, partner="other", **on("airtel")))
    models.Outage.objects.create(partner_id="other", by_breaker=True, began_at=MONDAY, ended_at=MONDAY + DAY)
    manager = signed_in("manager")
    worst = [panel(manager, "/sla/", "scorecard", **JUNE, provider=each).rows[0][0] for each in ("", "airtel", "mtn")]
    assert [cell.text for cell in worst] == ["other", "other", "main"]


def test_a_transfer_stays_with_its_network_when_the_recipient_is_corrected(desk, signed_in):
    def networks():
        rollup.rebuild()
        return list(models.CountedTransfer.objects.order_by("number").values_list("provider", "outcome"))

    desk.partner().next_sends("no_such_account")
    payout_id = desk.order(**on("Airtel"))
    desk.wait(payout_id, "dead_letter")
    corrected = {"name": "Grace Tembo", "account": "0760000999", "provider": "mtn"}
    signed_in("operator").press(payout_id, "correct_recipient", **corrected, **GROUNDS)
    signed_in("approver").press(payout_id, "approve")
    desk.wait(payout_id, "paid")
    assert networks() == [("airtel", "unpaid"), ("mtn", "paid")]
    models.Transfer.objects.update(provider=None)  # as an earlier release stored them
    assert networks() == [("airtel", "unpaid"), ("mtn", "paid")]


def test_a_network_is_shown_by_its_proper_name():
    names = {"mpesa": "M-Pesa", "M-PESA": "M-Pesa", "gtbank": "GTBank", "mtn_momo": "MTN MoMo", "airtel": "Airtel"}
    assert {each: network_name(each) for each in names} == names
