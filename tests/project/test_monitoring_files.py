"""Prometheus's rules, by promtool, and the dashboard's layout. tests/browser/test_demo.py runs their queries."""

import subprocess
from itertools import product

import yaml

from tests.support.prometheus import DASHBOARD, RULES, RULES_FILE, program

MINUTES = 45


def series(name, **labels):
    pairs = ", ".join(f'{label}="{value}"' for label, value in {"job": "payoutdesk", **labels}.items())
    return f"{name if name == 'up' else f'payoutdesk_{name}'}{{{pairs}}}"


def status(name, partner="a"):
    return {
        series("partner_status", partner=partner, status=each): int(each == name)
        for each in ("invalid", "paused", "watched", "all_paused", "down", "dry", "sending")
    }


def network(status, cause=None, partner="a", provider="mtn"):
    labels = {"partner": partner, "country": "ZM", "currency": "ZMW", "method": "mobile_money", "provider": provider}
    causes = {series("network_cause", **labels, cause=c): int(c == cause) for c in ("network", "partner", "unknown")}
    return {series("network_status", **labels): status, **causes}


UP, WORKERS, LAG = series("up"), series("live_workers", queue="calls"), series("sla_lag_seconds")
DUE, SENDS = series("oldest_due_seconds", partner="a", kind="send"), series("calls_total", partner="a", kind="send")
BREAKER, LOW = series("partner_down", partner="a"), series("float_low", partner="a", currency="ZMW")
ERRORS, RACES = (series("settler_fallbacks_total", cause=cause) for cause in ("error", "race"))
UNDELIVERED, STEP = series("undelivered_alerts"), series("clock_step_seconds")
UNSURE, URGENT = series("oldest_unsure_seconds", partner="a"), series("open_alerts", severity="page")
TWICE = series("open_discrepancies", partner="a", kind="paid_twice")
DISK, FEED = series("disk_free_bytes"), series("feed_lag_seconds")
RISING = f"0+60x{MINUTES}"

# Everything is just short of its threshold.
CALM = {
    UP: 1,
    WORKERS: 1,
    LAG: 300,
    DUE: 3600,
    SENDS: RISING,
    ERRORS: f"0+5x{MINUTES}",
    RACES: RISING,
    STEP: 60,
    DISK: 10 * 2**30,
    series("disk_size_bytes"): 2**40,
    FEED: 120,
    UNSURE: 86400,
    series("open_alerts", severity="notify"): 3,
    **dict.fromkeys([BREAKER, LOW, UNDELIVERED, URGENT, TWICE], 0),
    **status("sending"),
    **network(0),
    **network(-1, partner="b"),
}
# Each has the one alert that fires, or none.
CASES = [
    ({}, None),
    ({UP: f"1x{MINUTES - 1} 0"}, None),
    ({UP: 0}, "PayoutDeskDown"),
    ({UP: "_"}, "PayoutDeskNotScraped"),
    ({WORKERS: 0}, "PayoutDeskWorkerMissing"),
    ({SENDS: 7}, "PayoutDeskStuck"),
    ({SENDS: 7, DUE: 0}, None),
    ({LAG: 301}, "PayoutDeskCountingBehind"),
    ({UNDELIVERED: 1}, "PayoutDeskAlertsUndelivered"),
    ({DISK: 9 * 2**30}, "PayoutDeskDiskLow"),
    ({FEED: 121}, "PayoutDeskFeedHeld"),
    ({ERRORS: RISING}, "PayoutDeskSlowPath"),
    ({STEP: -61}, "PayoutDeskClockStepped"),
    (network(2, "network") | network(2, "network", partner="b"), "PayoutNetworkDown"),
    (network(2, "partner") | network(2, "partner", provider="airtel"), "PayoutPartnerDown"),
    ({BREAKER: 1, SENDS: 7, DUE: 9000} | status("down"), "PayoutPartnerDown"),
    (network(2, "unknown"), "PayoutPartnerOrNetworkDown"),
    (network(1, "network") | network(1, "network", partner="b"), "PayoutNetworkDegraded"),
    ({SENDS: 7, DUE: 9000} | status("paused"), "PayoutPartnerStopped"),
    ({SENDS: 7} | status("all_paused") | status("all_paused", "b"), "PayoutSendingPaused"),
    ({DUE: 3601}, "PayoutBacklog"),
    ({SENDS: 7, LOW: 1} | status("dry"), "PayoutFloatDry"),
    ({LOW: 1}, "PayoutFloatLow"),
    ({UNSURE: 86401}, "PayoutUnsureTooLong"),
    ({TWICE: 1}, "PayoutPaidTwice"),
    ({URGENT: 1}, "PayoutUrgentAlertOpen"),
]


def unit_test(changes, alert):
    values = {name: f"{each}+0x{MINUTES}" if isinstance(each, int) else each for name, each in (CALM | changes).items()}
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    inputs = [{"series": name, "values": each} for name, each in values.items()]
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}


def test_each_rule_fires_once_for_its_own_trouble_and_for_no_other(tmp_path):
    assert {alert for _, alert in CASES} == {None, *(rule["alert"] for rule in RULES)}
    tests = tmp_path / "tests.yml"
    tests.write_text(yaml.safe_dump({"rule_files": [str(RULES_FILE)], "tests": [unit_test(*each) for each in CASES]}))
    for arguments in (["check", "rules", "--lint-fatal", RULES_FILE], ["test", "rules", tests]):
        done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_dashboards_panels_fit_the_grid_and_use_the_chosen_data_source():
    panels = DASHBOARD["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    places = [panel["gridPos"] for panel in panels]
    cells = [cell for p in places for cell in product(range(p["x"], p["x"] + p["w"]), range(p["y"], p["y"] + p["h"]))]
    assert (len(set(cells)), max(x for x, _ in cells)) == (len(cells), 23)
    assert {panel["datasource"]["uid"] for panel in panels if panel["type"] != "row"} == {"${datasource}"}
