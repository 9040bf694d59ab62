"""When alerts open and clear."""

import json
from datetime import timedelta

import pytest

from partners.errors import ErrorCode
from partners.models import MaintenanceWindow, Partner
from partners.reply_fields import reply_shape_of
from payouts import models
from payouts.alerts.jobs import open_threshold_alerts, process_alerts
from payouts.base import clock
from payouts.base.calendar import DAY, HOUR
from payouts.intake.observation_files import import_observations
from payouts.policy.states import AlertKind
from payouts.sla.rollup import count_changes
from tests.support.desk import TIMEOUT
from tests.support.sla import ACCEPTED, DOWN, PAID, UGANDA, failed, many, report, transfer

MINUTE = timedelta(minutes=1)
PAGE, SLOW = [("fast_burn", "page")], [("slow_burn", "notify")]
RETURNED = {"verdict": "returned"}


def alerts_now(desk):
    count_changes()
    open_threshold_alerts()
    process_alerts()
    return desk.alerts()


def traffic(ago, good, bad, trouble=DOWN):
    at, apart = clock.now() - ago, timedelta(milliseconds=1)
    return many(good, at, PAID, apart=apart) + many(bad, at, trouble, apart=apart)


@pytest.mark.parametrize(
    ("target", "past", "alerts"),
    [
        (99.5, [(MINUTE, 116, 9), (5 * HOUR, 200, 0)], PAGE),  # 14.4 times, exactly
        (99.5, [(MINUTE, 117, 9), (5 * HOUR, 200, 0)], SLOW),
        (99.5, [(20 * MINUTE, 194, 6)], PAGE),  # 6 times, exactly
        (99.5, [(20 * MINUTE, 195, 6)], SLOW),
        (99.5, [(40 * MINUTE, 0, 20), (MINUTE, 10, 0)], SLOW),  # it has stopped
        (99.5, [(MINUTE, 0, 4)], []),  # too few
        (90, [(MINUTE, 4, 6)], PAGE),  # 14.4 times would be 144%
        (50, [(MINUTE, 2, 8)], PAGE),
        (50, [(MINUTE, 6, 5)], []),
        (100, [(MINUTE, 50, 5)], PAGE),
        (90, [(2 * DAY, 60, 9), (3 * HOUR, 8, 1)], SLOW),
        (90, [(2 * DAY, 60, 9), (3 * HOUR, 10, 1)], []),
    ],
)
def test_burn_rules(desk, target, past, alerts):
    desk.uncheckable(sla_target_percent=target, overdue_after_seconds=7 * 86_400)
    report(desk, *(traffic(*each) for each in past))
    assert alerts_now(desk) == alerts


def test_only_the_partners_live_faults_outside_maintenance_burn(desk):
    desk.uncheckable(sla_target_percent=99.5)
    began = clock.now() - 4 * MINUTE
    MaintenanceWindow.objects.create(partner_id="main", day=began.date(), time=began.time(), minutes=2)
    report(desk, traffic(3 * MINUTE, 0, 9), traffic(MINUTE, 0, 9, failed("declined")))
    assert import_observations([json.dumps(each) for each in traffic(MINUTE, 0, 9)]).new == 9
    assert alerts_now(desk) == []


def test_an_outage_is_one_alert_which_clears_by_itself(desk, signed_in, skip_ahead):
    desk.uncheckable(sla_target_percent=99.5)
    report(desk, traffic(MINUTE, 0, 20))
    assert alerts_now(desk) == PAGE
    alert = models.Alert.objects.get()
    assert [
        each for each in ("last hour", "20 of 20", "partner's fault", "100.00%", "99.5%") if each not in alert.message
    ] == []
    assert "clears by itself" in signed_in("operator").submit(f"/alerts/{alert.id}/clear/")
    skip_ahead(minutes=10)
    assert alerts_now(desk) == PAGE
    skip_ahead(minutes=25)
    assert alerts_now(desk) == alerts_now(desk) == []
    assert models.Alert.objects.count() == 1


def test_pausing_a_failing_partner_clears_nothing_until_it_is_tried_again(desk, skip_ahead):
    desk.uncheckable(sla_target_percent=99.5)
    report(desk, traffic(MINUTE, 0, 20))
    assert alerts_now(desk) == PAGE
    skip_ahead(minutes=40)
    Partner.objects.update(paused=True, changed_at=clock.now())
    assert alerts_now(desk) == PAGE
    report(desk, traffic(MINUTE, 3, 0))
    assert alerts_now(desk) == []


def test_an_open_breaker_pages_though_it_sends_nothing(desk, skip_ahead):
    desk.uncheckable(sla_target_percent=99.5)
    report(desk, traffic(MINUTE, 300, 5))
    models.Outage.objects.create(partner_id="main", by_breaker=True, began_at=clock.now())
    assert alerts_now(desk) == SLOW
    skip_ahead(minutes=5)
    assert PAGE[0] in alerts_now(desk)
    skip_ahead(hours=12)
    assert PAGE[0] in alerts_now(desk)
    Partner.objects.update(sla_target_percent=None)
    assert alerts_now(desk) == []


def test_many_payouts_make_one_incident_and_a_later_one_makes_another(desk, signed_in, skip_ahead):
    desk.uncheckable()
    operator = signed_in("operator")
    report(desk, many(3, clock.now() - HOUR, PAID, (5, RETURNED)))
    ((alert, count, _),) = operator.get("/alerts/").context["alerts"]
    assert count == len(operator.listed("/payouts/", alert=alert.id)) == 3
    assert operator.get(alert.get_absolute_url()).context["screen"] == f"/payouts/?alert={alert.id}"

    report(desk, transfer(clock.now() - HOUR, PAID, (5, RETURNED)))
    assert "More payouts have joined" in operator.submit(f"/alerts/{alert.id}/clear/", seen=3)
    skip_ahead(minutes=61)
    process_alerts()
    report(desk, transfer(clock.now() - HOUR, PAID, (5, RETURNED)))
    assert [count for _, count, *_ in operator.get("/alerts/").context["alerts"]] == [1, 4]
    operator.submit(f"/alerts/{alert.id}/clear/", seen=4)
    assert [count for _, count, *_ in operator.get("/alerts/?view=cleared").context["alerts"]] == [4]


def test_a_payout_that_joins_an_alert_as_it_is_cleared_opens_the_next(desk):
    desk.uncheckable()
    (payout_id,) = desk.watch(PAID)
    models.AlertPayout.objects.create(key="paid_twice:main", payout_id=payout_id, message="Twice.", at=clock.now())
    assert alerts_now(desk) == [("paid_twice", "page")]


def test_each_new_kind_of_unrecognised_reply_notifies_once(desk, signed_in):
    def strange(status, count):
        for number in range(count):
            body = {"id": f"a{number}", "name": "Amani" * number, "status": status, "to": 260760000123 + number}
            report(desk, transfer(clock.now(), {"status": 200, "body": json.dumps(body)}))

    desk.uncheckable()
    strange("ON_HOLD", 3)
    alert = models.Alert.objects.get()
    assert "send, HTTP 200: id, name, status=ON_HOLD, to)" in alert.message
    signed_in("operator").submit(f"/alerts/{alert.id}/clear/")
    strange("ON_HOLD", 1)
    assert desk.alerts() == []
    strange("REVIEW", 2)
    assert desk.alerts() == [("unrecognised", "notify")]
    for status in "ABCDEFG":
        strange(status, 1)
    assert len(desk.alerts()) == 5


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ('{"error": {"code": 4012, "reason": "Amani Mfano is blocked"}}', "error.code=4012, error.reason"),
        ('[{"260760000123": {"resultCode": "260760000123"}}]', "*.resultCode"),
        (
            '{"statementDescription": "order-1", "bank_code": "058", "failureCode": "X"}',
            "bank_code, failureCode=X, statementDescription",
        ),
        ("<html>Ray 81af</html>", "HTML or XML"),
        ("[" * 100_000, "text"),
        ("7", "JSON"),
    ],
    ids=range(6),
)
def test_a_shape_holds_no_name_or_number(body, shape):
    assert reply_shape_of(400, body) == f"HTTP 400: {shape}"


def test_a_payout_that_was_never_tried_becomes_overdue(desk, skip_ahead):
    desk.partner(paused=True)
    desk.order_many(3)
    assert alerts_now(desk) == []
    skip_ahead(minutes=61)
    assert alerts_now(desk) == [("overdue", "notify")]
    assert models.Payout.objects.filter(overdue=True).count() == 3
    desk.partner(paused=False)
    for payout in models.Payout.objects.all():
        desk.wait(payout.id, "paid")
    assert alerts_now(desk) == []


@pytest.mark.parametrize("code", ["auth", "insufficient_funds"])
def test_a_watched_senders_trouble_clears_once_the_partner_pays_again(desk, skip_ahead, code):
    desk.uncheckable()
    report(desk, transfer(clock.now() - MINUTE, PAID), transfer(clock.now(), {"verdict": "refused", "code": code}))
    skip_ahead(minutes=6)
    Partner.objects.update(changed_at=clock.now())  # no setting of ours mends it
    report(desk, transfer(clock.now(), ACCEPTED), transfer(clock.now(), TIMEOUT))
    assert [kind for kind, _ in alerts_now(desk)] == [code]
    report(desk, transfer(clock.now(), PAID))
    assert alerts_now(desk) == []


def test_a_senders_trouble_of_long_ago_calls_nobody(desk):
    desk.uncheckable(overdue_after_seconds=7 * 86_400)
    for code in ("auth", "insufficient_funds"):
        report(desk, transfer(clock.now() - 2 * DAY, {"verdict": "refused", "code": code}))
    assert desk.alerts() == []


def test_trouble_that_goes_on_in_checks_or_in_one_currency_does_not_clear(desk, skip_ahead):
    desk.uncheckable()
    report(desk, transfer(clock.now(), {"verdict": "refused", "code": "insufficient_funds"}))
    for _ in range(3):
        skip_ahead(minutes=4)
        report(desk, transfer(clock.now(), PAID, (0, {"verdict": "unknown", "code": "auth"}), **UGANDA))
        assert [kind for kind, _ in alerts_now(desk)] == ["auth", "insufficient_funds"]
    assert models.Alert.objects.count() == 2


def test_trouble_that_is_reported_late_is_one_incident(desk):
    desk.uncheckable(overdue_after_seconds=86_400)
    for minutes in (70, 68, 66):
        at = clock.now() - minutes * MINUTE
        report(desk, transfer(at, {"verdict": "refused", "code": "auth"}), transfer(at + MINUTE, PAID))
        assert alerts_now(desk) == [("auth", "page")]
    assert models.Alert.objects.count() == 1


def test_a_rare_currency_keeps_an_alert_open_for_a_day(desk, skip_ahead):
    desk.uncheckable()
    report(desk, transfer(clock.now(), {"verdict": "refused", "code": "auth"}, **UGANDA))
    for alerts in ([("auth", "page")], []):
        skip_ahead(hours=13)
        report(desk, transfer(clock.now(), PAID))
        assert alerts_now(desk) == alerts


def test_trouble_that_comes_and_goes_calls_twice_and_no_more(desk, skip_ahead):
    desk.uncheckable(sla_target_percent=99.5, overdue_after_seconds=60)
    for _ in range(14):
        send, check = transfer(clock.now() - 2 * MINUTE, TIMEOUT, (100, PAID))
        for news in (send, check):
            report(desk, [news])
            alerts_now(desk)
        skip_ahead(minutes=40)
        alerts_now(desk)
    assert sorted(models.Alert.objects.values_list("kind", flat=True)) == ["fast_burn"] * 2 + ["overdue"] * 2
    skip_ahead(hours=6)
    assert alerts_now(desk) == []


def test_an_overdue_payout_that_is_moved_is_overdue_at_its_new_partner(desk, signed_in, skip_ahead):
    desk.partner(paused=True)
    desk.partner("other", priority=2, paused=True)
    payout_id = desk.order()
    skip_ahead(minutes=61)
    alerts_now(desk)
    signed_in("operator").press(payout_id, "move", partner="other", reason="Try there")
    alerts_now(desk)
    assert models.Alert.objects.get(cleared_at=None).partner_id == "other"


def test_every_alert_links_to_a_screen_and_to_the_playbook(desk, signed_in):
    desk.uncheckable()
    (payout_id,), person = desk.watch(PAID), signed_in("operator")
    for kind in AlertKind:
        common = {"partner_id": "main", "payout_id": payout_id, "opened_at": clock.now()}
        models.Alert.objects.create(key=kind, kind=kind, severity=kind.severity, **common)
    playbook = person.get("/playbook/").text
    assert [name for name in (*ErrorCode, *AlertKind, "no_worker") if f'id="{name}"' not in playbook] == []
    for alert, *_ in person.get("/alerts/").context["alerts"]:
        screen = person.get(alert.get_absolute_url()).context["screen"] or "/alerts/"
        assert 'notice error" role="alert' not in (page := person.get(screen, follow=True)).text
        assert page.status_code == 200
    burn = models.Alert.objects.get(kind="fast_burn")
    assert signed_in("manager").get(burn.get_absolute_url()).context["screen"] == "/sla/partners/main/?period=24h"
    assert "15 alerts need someone now" in person.get("/").text
