"""What a manager reads, for traffic whose numbers were worked out by hand."""

from datetime import UTC, date, datetime, time, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.db import IntegrityError
from plotly.graph_objects import Figure

from partners.client import Client
from partners.models import MaintenanceWindow, Partner, Repeat
from partners.partners_file import PartnersFileError
from payouts import models
from payouts.base import clock
from payouts.base.calendar import DAY, HOUR
from payouts.dispatch.leasing import Leaser
from payouts.dispatch.throttle import BreakerSignal, ThrottleReport
from payouts.sla import rollup
from payouts.store import db
from tests.support.desk import TIMEOUT, observation
from tests.support.sla import ACCEPTED, DOWN, PAID, UGANDA, column, failed, many, panel, report, transfer

MONDAY = datetime(2026, 6, 8, tzinfo=UTC)
WEEK = {"since": "2026-06-08", "until": "2026-06-14"}
MAIN = "/sla/partners/main/"
MINUTE = timedelta(minutes=1)
MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def manager(signed_in):
    return signed_in("manager")


@pytest.fixture
def week(desk):
    """100 attempts with 4 of the partner's faults, after a week with 1 in 50."""
    desk.uncheckable(sla_target_percent=95, sla_paid_percent=90, sla_paid_within_minutes=10)
    desk.uncheckable("other", sla_target_percent=99.5)
    desk.uncheckable("quiet", sla_target_percent=99)
    report(
        desk,
        many(49, MONDAY - DAY, ACCEPTED, (5, PAID)),
        transfer(MONDAY - timedelta(microseconds=1), DOWN),
        many(70, MONDAY, ACCEPTED, (5, PAID), ms=101),
        many(20, MONDAY + DAY, ACCEPTED, (600, PAID), ms=2000, **UGANDA),
        many(2, MONDAY + 2 * DAY, TIMEOUT, (601, PAID), ms=30_000),
        transfer(MONDAY + 3 * DAY, TIMEOUT, (60, TIMEOUT), ms=30_000),
        transfer(MONDAY + 4 * DAY, ACCEPTED, (20, failed("partner_outage"))),
        many(3, MONDAY + 5 * DAY, ACCEPTED, (20, failed("declined"))),
        transfer(MONDAY + 6 * DAY, {"verdict": "refused", "code": "insufficient_funds"}),
        transfer(MONDAY + 6 * DAY, {"status": 200, "body": "?"}, (9, PAID), ms=None),
        transfer(MONDAY + 7 * DAY - MINUTE, ACCEPTED, (5, PAID), (90_000, {"verdict": "returned"})),
        many(9, MONDAY, PAID, partner="other", **UGANDA),
        transfer(MONDAY + HOUR, TIMEOUT, partner="other", **UGANDA),
    )


def test_the_numbers_of_a_week(week, manager):
    assert column(manager, MAIN, "numbers", **WEEK) == {
        "Attempts": "100",
        "The partner's faults": "4.00%",
        "Recipients' faults": "3.00%",
        "Our faults": "1.00%",
        "Fault not known": "1.00%",
        "Nobody's fault": "0%",
        "Reply time, p50": "110 ms",
        "Reply time, p95": "2 s",
        "Reply time, p99": "30 s",
        "Minutes down": "0",
        "Transfers": "100",
        "Time to final state, p50": "5 s",
        "Time to final state, p95": "10 min",
        "Time to final state, p99": "11 min",
        "Still open": "1",
        "Went unsure": "4.00%",
        "Time unsure, p50": "9 min 40 s",
        "Time unsure, p95": "9 min 40 s",
        "Time unsure, p99": "9 min 40 s",
        "Still unsure": "1",
        "Returned": "1.06%",
        "Checks": "100",
        "Checks with an error": "5.00%",
    }
    assert column(manager, MAIN, "targets", **WEEK) == {
        "Fault-free": "96.00%",
        "Faults": "4",
        "In maintenance": "0",
        "Fault-free: target": "95%",
        "Faults: allowed": "5",
        "Paid in time": "95.83%",
        "Late or unpaid": "4",
        "Paid in time: target": "90%",
        "Late or unpaid: allowed": "9",
    }
    assert column(manager, MAIN, "codes", "Previous rate", **WEEK)["Partner outage"] == "2.00%"
    assert column(manager, MAIN, "volume", "Value paid", **WEEK) == {"UGX": "100,000 UGX", "ZMW": "18,286.50 ZMW"}
    assert "".join(column(manager, MAIN, "burn-down", "Faults so far", **WEEK).values()) == "0023444"
    for corridor in ({"country": "UG"}, {"currency": "UGX"}, {"method": "bank"}):
        assert column(manager, MAIN, "numbers", **WEEK, **corridor)["Attempts"] == "20"


def test_the_scorecard_puts_the_worst_first_and_no_traffic_is_no_data(week, manager):
    rows = [[cell.text for cell in [*row[:4], *row[5:7]]] for row in panel(manager, "/sla/", "scorecard", **WEEK).rows]
    assert rows == [
        ["other", "10", "90.00%", "No data", "1 fault; the target allows 0", "Timeout"],
        ["main", "100", "96.00%", "▼ 2.00", "4 faults; the target allows 5", "Timeout"],
        ["quiet", "0", "No data", "No data", "No data", ""],
    ]
    quiet = manager.get("/sla/partners/quiet/").context
    shown = {cell.text for each in quiet["panels"] for row in each.rows for cell in row if "number" in cell.look}
    assert shown == {"No data", "0", "99%"}
    assert [each.figure for each in quiet["panels"] if each.figure] == []


def test_every_link_opens_as_many_as_it_shows(week, manager):
    MaintenanceWindow.objects.create(partner_id="main", day=date(2026, 6, 11), time=time(0), minutes=1)
    pages = [manager.get(path, WEEK, follow=True) for path in ("/sla/", MAIN, "/sla/compare/")]
    cells = {cell for page in pages for each in page.context["panels"] for row in each.rows for cell in row}
    counted = {
        cell.link: cell.text if cell.text.isdigit() else cell.note.split()[0]
        for cell in cells
        if cell.link and (cell.text.isdigit() or " of " in cell.note)
    }
    assert len(counted) > 40
    for link, count in counted.items():
        assert len(manager.table("/payouts/export.csv", **dict(parse_qsl(urlsplit(link).query)))) == int(count), link


def test_each_chart_is_valid_plotly_and_is_also_a_csv(week, manager):
    drawn = []
    for path in ("/sla/", MAIN, "/sla/compare/"):
        page = manager.get(path, WEEK, follow=True)
        for each in page.context["panels"]:
            rows = manager.table(path, **page.wsgi_request.GET.dict(), csv=each.name)
            is_as_shown = each.name != "faults" and path != "/sla/compare/"
            assert not is_as_shown or [list(row) for row in rows] == [list(each.headings)] * len(list(each.values))
            drawn += [Figure(each.figure)] if each.figure else []
    assert len(drawn) == 8
    other = manager.table("/sla/", **WEEK, csv="scorecard")[0]
    assert (other["Fault-free"], other["Faults"], other["Change"]) == ("0.900000", "1", "")


@pytest.mark.parametrize(("faults", "shown", "note"), [(1, "99.50%", ""), (2, "99.00%", "Below target")])
def test_a_target_that_is_just_met_is_met(desk, manager, faults, shown, note):
    desk.uncheckable(sla_target_percent=99.5)
    report(desk, many(200 - faults, MONDAY, PAID), many(faults, MONDAY, DOWN))
    cell = panel(manager, "/sla/", "scorecard", **WEEK).rows[0][2]
    assert (cell.text, cell.note) == (shown, note)


def test_a_file_keeps_the_targets_that_it_leaves_out_and_refuses_unclear_ones(desk):
    targets = {"sla_target_percent": 99.5, "sla_paid_percent": 95, "sla_paid_within_minutes": 10}
    desk.uncheckable(**targets)
    desk.uncheckable()
    assert Partner.objects.values(*targets).get() == targets
    for wrong, said in [({"sla_target_percent": 0.995}, "not 0.995"), ({"sla_paid_percent": 95}, "needs both")]:
        with pytest.raises(PartnersFileError, match=said):
            desk.uncheckable("other", **wrong)


def test_a_transfer_that_still_has_time_is_not_judged(desk, manager):
    desk.uncheckable(sla_paid_percent=95, sla_paid_within_minutes=10)
    now = clock.now()
    report(desk, many(3, now - 9 * MINUTE, ACCEPTED), transfer(now - 11 * MINUTE, ACCEPTED), transfer(now - HOUR, PAID))
    assert column(manager, MAIN, "targets")["Paid in time"] == "50.00%"


def test_maintenance_follows_the_clocks_and_spends_no_budget(desk, manager):
    desk.uncheckable(sla_target_percent=90)
    rollup.set_sums_zone("Europe/London")
    window = {"day": date(2026, 10, 4), "time": time(3), "minutes": 60, "last_day": date(2026, 10, 30)}
    MaintenanceWindow.objects.create(partner_id="main", repeats=Repeat.WEEKLY, **window)
    summer, winter, over = (datetime(2026, *at, tzinfo=UTC) for at in [(10, 18, 2), (10, 25, 3), (11, 1, 3)])
    report(desk, *(many(7, at, DOWN, apart=10 * MINUTE) for at in (summer, winter + 20 * MINUTE, over)))
    days = {"since": "2026-10-12", "until": "2026-11-01"}
    targets = column(manager, MAIN, "targets", **days)
    assert (targets["Faults"], targets["In maintenance"]) == ("11", "10")
    numbers = column(manager, MAIN, "numbers", **days)
    assert (numbers["Attempts"], numbers["Minutes down"]) == ("21", "80")
    MaintenanceWindow.objects.create(partner_id="main", repeats=Repeat.DAILY, **window | {"minutes": 1800})
    assert column(manager, MAIN, "targets", **days) == targets
    assert "1 d 6 h from 4 Oct 2026, 03:00 is not applied" in manager.get(MAIN, days).text


@pytest.mark.parametrize(
    ("zone", "day", "first", "hours"),
    [
        ("Asia/Kolkata", "2026-06-08", datetime(2026, 6, 7, 18, 30, tzinfo=UTC), 24),
        ("Europe/London", "2026-10-25", datetime(2026, 10, 24, 23, tzinfo=UTC), 25),
        ("Europe/London", "2026-03-29", datetime(2026, 3, 29, tzinfo=UTC), 23),
    ],
)
def test_a_day_is_the_configured_zones(desk, manager, zone, day, first, hours):
    desk.uncheckable()
    report(desk, many(60, first - HOUR, PAID, apart=HOUR / 2))
    rollup.set_sums_zone(zone)
    manager.cookies["zone"] = "America/Chicago"
    for _ in ("before the sums have followed", "and after"):
        by_hour = column(manager, MAIN, "errors", "Attempts", since=day, until=day)
        assert list(by_hour.values()) == ["2"] * hours
        assert "00:00" in next(iter(by_hour))
        assert column(manager, MAIN, "numbers", since=day, until=day)["Attempts"] == str(2 * hours)
        rollup.finish_rebuild()


def test_an_open_breaker_counts_as_down_though_nothing_is_sent(desk, manager, skip_ahead):
    vendor = desk.partner()
    vendor.always("down", "sends", "checks")
    desk.order_many(6)
    outages = models.Outage.objects.filter(by_breaker=True)
    desk.until(outages.exists)
    outages.update(began_at=clock.now() - 40 * MINUTE)
    assert column(manager, MAIN, "numbers")["Minutes down"] == "40"
    vendor.behave(sends={"chances": {}}, checks={"chances": {}})
    desk.until(lambda: outages.get().ended_at)


@pytest.mark.parametrize(("good_sends", "outages"), [(0, 1), (3, 2)])
def test_a_breaker_that_closed_in_between_makes_two_outages(desk, good_sends, outages):
    desk.partner()
    leaser, bad = Leaser(), [BreakerSignal.BAD_SEND] * 5
    for signals in (bad, [BreakerSignal.GOOD_PROBE], [BreakerSignal.GOOD_SEND] * good_sends + bad):
        leaser.lease({"main": ThrottleReport(signals=signals)})
    assert models.Outage.objects.count() == outages
    assert models.Outage.objects.filter(ended_at=None).count() == 1


def test_a_failure_stays_with_its_own_send_when_a_sender_uses_the_reference_again(desk):
    def faults():
        rollup.count_changes()
        return desk.get("/sla", since=MONDAY.isoformat())["results"][0]["errors"]

    desk.uncheckable()
    for minute, said in enumerate([("send", ACCEPTED), ("check", failed("partner_outage")), ("send", ACCEPTED)]):
        desk.observe(observation(*said, at=MONDAY + minute * MINUTE))
    assert faults() == {"partner_outage": {"count": 1, "rate": 0.5}}
    desk.observe(observation("check", PAID, at=MONDAY + HOUR))
    assert faults() == {"partner_outage": {"count": 1, "rate": 0.5}}


def test_a_send_that_we_withhold_is_no_attempt(desk, monkeypatch):
    answers, send = [True, False], Client.send
    monkeypatch.setattr(Client, "send", lambda *given: send(*given[:-1], answers.pop))
    desk.partner()
    payout_id = desk.order()
    assert [call["verdict"] for call in desk.wait(payout_id, "paid")["transfers"][0]["calls"]][:2] == [
        "never_sent",
        "accepted",
    ]
    rollup.count_changes()
    assert desk.get("/sla")["results"] == [{"partner": "main", "attempts": 1, "errors": {}}]


def test_figures_that_are_behind_say_so(desk, manager, monkeypatch):
    desk.uncheckable()
    desk.watch(PAID)
    models.UncountedPayout.objects.update(at=clock.now() - MINUTE)
    with monkeypatch.context() as patch:
        patch.setattr(rollup, "count_changes", lambda seconds: True)
        assert desk.client.get("/api/v1/sla").status_code == 503
        assert "These figures are behind" in manager.get("/sla/").text
        assert "not frozen" in manager.post(f"{MAIN}report/freeze/", follow=True).text
    assert desk.get("/sla")["results"][0]["attempts"] == 1  # with no job running, the reader counts


def test_a_frozen_report_stays_as_it_was(week, desk, manager):
    address = manager.post(f"{MAIN}report/freeze/?period=2026-06").url
    before, faults = manager.get(address).context["report"].html, manager.get(address, {"csv": "faults"}).text
    assert "main, June 2026" in before
    assert 'href="/payouts/' not in before
    assert faults.count("00000000-0000-4000-8000-") == 5
    report(desk, many(5, MONDAY, DOWN))
    assert before in manager.get(address).text
    assert manager.get(address, {"csv": "faults"}).text == faults
    assert len(manager.table(MAIN, period="2026-06", csv="faults")) == 10
    assert models.AuditEntry.objects.filter(action="report.frozen", actor="manager").count() == 1
    manager.cookies["zone"] = "Asia/Tokyo"
    assert "JST" not in manager.get(address).text + manager.get("/sla/reports/").text
    listed = [address in manager.get("/sla/reports/", {"partner": slug}).text for slug in ("", "main", "other")]
    assert listed == [True, True, False]
    with pytest.raises(IntegrityError):
        db.execute("UPDATE payouts_report SET html = ''")


def test_a_partners_name_stays_text(week, desk, manager):
    desk.uncheckable(name=MARKUP, sla_target_percent=95)
    frozen = manager.post(f"{MAIN}report/freeze/?period=2026-06").url
    for path in ("/sla/", MAIN, f"{MAIN}report/", "/sla/compare/", frozen):
        page = manager.get(path, WEEK, follow=True)
        assert MARKUP not in page.text
        assert "<script" not in str([each.figure for each in page.context.get("panels") or ()])


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"since": "2026-06-09", "until": "2026-06-08"}, "Must not be after"),
        ({"until": "2026-06-08"}, "Give the first day"),
        ({"since": "0001-01-01", "until": "9999-12-31"}, "Give days from"),
        ({"since": "2001-01-01"}, "five years"),
        ({"since": "soon"}, "valid date"),
        ({"period": "2026-13"}, "valid value"),
        ({"country": "Z\0"}, "Null characters"),
    ],
)
def test_a_wrong_period_or_corridor_is_told_why(desk, manager, query, said):
    desk.uncheckable()
    for path in ("/sla/", MAIN, f"{MAIN}report/", "/sla/compare/"):
        page = manager.get(path, query | {"csv": "faults"})
        assert (said in page.text, page.context["panels"]) == (True, [])


def test_a_mangled_link_lists_nothing(week, manager):
    times = "2026-06-08T00:00:00Z,2026-06-09T00:00:00Z"
    assert len(manager.listed("/payouts/", behind=f"main,attempts,{times}")) == 50
    for text in (
        "x",
        f"main,nothing,{times}",
        f"nobody,attempts,{times}",
        "main,attempts,0001-01-01T00:00Z,2026-06-09",
    ):
        assert manager.listed("/payouts/", behind=text) == []
