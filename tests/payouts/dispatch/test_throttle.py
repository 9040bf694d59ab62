"""The breaker and the limits, a step at a time, on a clock that only the test moves."""

from datetime import UTC, datetime, timedelta

import pytest

from partners.errors import ErrorCode, PartnerError
from partners.readings import CallKind, Reading, Verdict
from partners.settings import PartnerSettings
from payouts.dispatch.throttle import (
    BreakerSignal,
    Capacity,
    ThrottleReport,
    apply_report,
    claim_probe,
    free_capacity,
    hold_capacity,
    record_outage,
)
from payouts.models import Outage, PartnerThrottle

GOOD_SEND, BAD_SEND = BreakerSignal.GOOD_SEND, BreakerSignal.BAD_SEND
GOOD_PROBE, BAD_PROBE = BreakerSignal.GOOD_PROBE, BreakerSignal.BAD_PROBE
NOW = datetime(2027, 1, 4, tzinfo=UTC)
SETTINGS = PartnerSettings(max_in_flight=10, timeout_seconds=30)  # so a lease lasts 60 s


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def after(throttle, *signals):
    apply_report(throttle, ThrottleReport(signals=list(signals)), NOW)
    return throttle


def free(throttle, seconds=0, settings=SETTINGS, **report):
    return free_capacity(throttle, "me", ThrottleReport(**report), settings, at(seconds))


def noted(kind, verdict, code=None, retry_after=None, report=None):
    report, error = report or ThrottleReport(), code and PartnerError(ErrorCode(code), retry_after=retry_after)
    report.note(CallKind(kind), Reading(Verdict(verdict), error), SETTINGS, NOW)
    return report


@pytest.mark.parametrize(
    ("kind", "verdict", "code", "signals"),
    [
        ("send", "accepted", None, [GOOD_SEND]),
        ("send", "refused", "invalid_account", [GOOD_SEND]),
        ("send", "refused", "rate_limit", [GOOD_SEND]),
        ("send", "unknown", "unrecognised", [GOOD_SEND]),  # it did answer
        ("send", "unknown", "timeout", [BAD_SEND]),
        ("send", "unknown", "partner_outage", [BAD_SEND]),
        ("send", "never_sent", "partner_outage", [BAD_SEND]),
        ("send", "never_sent", "unrecognised", [BAD_SEND]),  # a strange answer to the request for a token
        ("send", "never_sent", "auth", []),
        ("send", "never_sent", None, []),  # its lease had too little left
        ("check", "paid", None, []),
        ("check", "unknown", "timeout", []),
        ("check", "never_sent", "partner_outage", []),
        ("check", "failed", "partner_outage", [BAD_SEND]),  # the send was taken, and then met the outage
        ("check", "failed", "declined", []),
    ],
)
def test_what_a_reply_tells_the_breaker(kind, verdict, code, signals):
    assert noted(kind, verdict, code).signals == signals


@pytest.mark.parametrize(
    ("before", "signal", "then", "probe_in"),
    [
        # The state, the run of sends, and the probes so far.
        (("closed", 3, 0), GOOD_SEND, ("closed", 0, 0), None),
        (("closed", 3, 0), BAD_SEND, ("closed", 4, 0), None),
        (("closed", 4, 0), BAD_SEND, ("open", 4, 1), 1),
        (("closed", 4, 0), GOOD_PROBE, ("closed", 4, 0), None),
        (("closed", 4, 0), BAD_PROBE, ("closed", 4, 0), None),
        (("open", 4, 1), GOOD_SEND, ("open", 4, 1), None),  # it was in flight when the breaker opened
        (("open", 4, 1), BAD_SEND, ("open", 4, 1), None),
        (("open", 4, 1), BAD_PROBE, ("open", 4, 2), 2),
        (("open", 4, 4), BAD_PROBE, ("open", 4, 5), 16),
        (("open", 4, 5), BAD_PROBE, ("open", 4, 6), 30),
        (("open", 4, 9999), BAD_PROBE, ("open", 4, 10_000), 30),
        (("open", 4, 2), GOOD_PROBE, ("trial", 0, 2), None),
        (("trial", 1, 2), GOOD_SEND, ("trial", 2, 2), None),
        (("trial", 2, 2), GOOD_SEND, ("closed", 0, 0), None),
        (("trial", 2, 2), BAD_SEND, ("open", 2, 3), 4),
        (("trial", 2, 2), GOOD_PROBE, ("trial", 2, 2), None),
        (("trial", 2, 2), BAD_PROBE, ("trial", 2, 2), None),
    ],
)
def test_each_transition_of_the_breaker(before, signal, then, probe_in):
    breaker, run, probes = before
    throttle = after(PartnerThrottle(breaker=breaker, run=run, probes=probes), signal)
    assert (throttle.breaker, throttle.run, throttle.probes) == then
    assert throttle.probe_at == (probe_in and at(probe_in))


def test_only_an_unbroken_run_opens_the_breaker_and_it_takes_a_probe_and_three_sends_to_close_it():
    throttle = after(PartnerThrottle(), *[BAD_SEND] * 4, GOOD_SEND, *[BAD_SEND] * 4)
    assert free(throttle) == Capacity(calls=10, sends=10)
    assert free(after(throttle, BAD_SEND)) == Capacity(calls=10, sends=0)
    assert (free(after(throttle, GOOD_PROBE)), throttle.probe_at) == (Capacity(calls=10, sends=1), None)
    assert free(after(throttle, GOOD_SEND, GOOD_SEND)) == Capacity(calls=10, sends=1)
    assert free(after(throttle, GOOD_SEND)) == Capacity(calls=10, sends=10)


def test_on_trial_one_send_is_in_flight_across_all_workers():
    throttle = PartnerThrottle(breaker="trial")
    assert (free(throttle, calls=1, sends=1), free(throttle, calls=1)) == (Capacity(9, 0), Capacity(9, 1))
    hold_capacity(throttle, "other", Capacity(calls=1, sends=1), 1, SETTINGS, NOW)
    assert free(throttle) == Capacity(9, 0)
    hold_capacity(throttle, "other", Capacity(calls=10, sends=0), 10, SETTINGS, NOW)
    assert free(throttle) == Capacity(0, 0)


def test_one_worker_probes_and_another_takes_over_once_its_lease_has_run_out():
    throttle = after(PartnerThrottle(), *[BAD_SEND] * 5)
    assert [claim_probe(throttle, SETTINGS, at(each)) for each in (0.9, 1, 1, 60, 61)] == [0, 1, 0, 0, 1]
    assert not any(claim_probe(PartnerThrottle(breaker=each), SETTINGS, NOW) for each in ("closed", "trial"))


def test_other_workers_calls_count_until_they_report_again_or_their_leases_run_out():
    throttle = PartnerThrottle()
    for worker, calls in {"me": 9, "live": 3, "dead": 4}.items():
        hold_capacity(throttle, worker, Capacity(calls, calls), calls, SETTINGS, NOW)
    assert (free(throttle, calls=1), free(throttle, calls=9)) == (Capacity(2, 2), Capacity(0, 0))
    hold_capacity(throttle, "live", Capacity(0, 0), 0, SETTINGS, at(1))
    assert (free(throttle, 59).calls, free(throttle, 60).calls) == (6, 10)
    hold_capacity(throttle, "live", Capacity(1, 0), 1, SETTINGS, at(60))
    assert list(throttle.holders) == ["live"]


def test_max_per_second_spaces_calls_out_and_little_is_saved_up():
    throttle, settings = PartnerThrottle(), PartnerSettings(max_in_flight=1000, max_per_second=100)
    assert free(throttle, 0, settings).calls == 1
    hold_capacity(throttle, "other", Capacity(0, 0), 1, settings, NOW)
    assert [free(throttle, each, settings).calls for each in (0, 0.009, 0.01, 0.035, 3600)] == [0, 0, 1, 3, 6]

    started = 0
    for step in range(1, 501):  # ten seconds, in which a worker takes all that it may
        calls = free(throttle, step / 50, settings).calls
        hold_capacity(throttle, "me", Capacity(0, 0), calls, settings, at(step / 50))
        started += calls
    assert started == 1000


def test_a_rate_limit_stops_every_call_until_the_latest_time_that_was_asked_for():
    report = noted("check", "unknown", "rate_limit", 5, noted("send", "refused", "rate_limit", 20))
    apply_report(throttle := PartnerThrottle(), report, NOW)
    apply_report(throttle, noted("send", "refused", "rate_limit", 10), NOW)
    assert (free(throttle, 19.9), free(throttle, 20)) == (Capacity(0, 0), Capacity(10, 10))


def test_a_rate_limit_with_no_time_takes_the_partners_own_and_a_transfer_that_failed_of_one_stops_nothing():
    assert noted("send", "refused", "rate_limit").wait_until == at(SETTINGS.rate_limit_seconds(None)) > NOW
    assert noted("check", "failed", "rate_limit", 20).wait_until is None


def test_nothing_starts_while_a_token_is_awaited():
    assert free(PartnerThrottle(), awaits_token=True) == Capacity(0, 0)


def test_a_failed_trial_goes_on_with_its_outage_unless_it_came_much_later(desk):
    desk.uncheckable()
    throttle = PartnerThrottle(partner_id="main")

    def outages(seconds, *signals):
        record_outage(after(throttle, *signals), at(seconds))
        return list(Outage.objects.order_by("began_at").values_list("began_at", "ended_at"))

    assert outages(0, *[BAD_SEND] * 5) == [(at(0), None)]
    assert outages(10, GOOD_PROBE) == [(at(0), at(10))]
    assert outages(11, BAD_SEND) == [(at(0), None)]
    assert outages(20, GOOD_PROBE) == [(at(0), at(20))]
    assert outages(141, BAD_SEND) == [(at(0), at(20)), (at(141), None)]
    assert outages(150, GOOD_PROBE)[1:] == [(at(141), at(150))]
    assert outages(160, *[GOOD_SEND] * 3, *[BAD_SEND] * 5)[1:] == [(at(141), at(150)), (at(160), None)]
