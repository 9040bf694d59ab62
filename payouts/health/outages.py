"""Keeps the record of which networks are down, which is what sending goes by.

A held network is sent one payout on trial, and then two. No payout changes here: the policy alone decides where one may
go, and when.
"""

from datetime import datetime, timedelta

from django.db import transaction

from payouts.dispatch.network_holds import HOLD_FOR, note_down, payouts_to_try, still_on_trial
from payouts.dispatch.throttle import GOOD_SENDS_TO_CLOSE, LONGEST_PROBE_SECONDS
from payouts.health.attempts import STEP
from payouts.health.judging import AttemptResult, HealthCause, HealthStatus, judge
from payouts.health.reading import Health, HealthRow
from payouts.models import NetworkOutage

CALM_FOR = timedelta(minutes=5)  # after it has mended, a relapse is the same outage for so long
COUNTED_WITHIN = timedelta(seconds=2)  # a worker may open an outage just before it stores the replies that show it
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=5), timedelta(seconds=LONGEST_PROBE_SECONDS)  # between trials
WAIT_SHARE = 0.25  # of the time that it has been down
TRIAL_TIMEOUT = timedelta(seconds=90)  # for a trial's outcome, so that one slow payout holds up no other


def keep_outages(health: Health) -> None:
    for row in health.rows:
        if row.outage or row.is_down_itself:
            _keep(row, health)


@transaction.atomic
def _keep(row: HealthRow, health: Health) -> None:
    now, seen = health.at, row.outage
    goes_down = row.is_down_itself and not (seen and seen.mended_at is None)
    if goes_down:
        note_down(row.key, row.recent.failing_since or now, now)
    outage = NetworkOutage.objects.filter(**row.key._asdict(), is_open=True).select_for_update().first()
    if outage is None or not (goes_down or (seen and _version(seen) == _version(outage))):
        return  # it has changed since health was read
    if outage.mended_at:
        outage.is_open = now < outage.mended_at + CALM_FOR
    elif row.status is HealthStatus.DOWN:
        outage.cause = _cause(outage, row, health)
        outage.fails_later = row.recent.fails_later
        outage.last_attempt_at = row.recent.last_at or outage.last_attempt_at
        if _is_worth_holding(outage, row, health):
            outage.hold_until = now + HOLD_FOR
            _advance_trial(outage, row, health)
        else:
            _lift_hold(outage, now)
    elif now - health.lag > outage.down_at + COUNTED_WITHIN:
        _mend(outage, now)
    outage.save()


def _version(outage: NetworkOutage) -> tuple[object, ...]:
    return outage.id, outage.down_at, outage.mended_at, outage.tried_at


def _cause(outage: NetworkOutage, row: HealthRow, health: Health) -> str:
    """Partners do not all get a network back in the same minute, and the last is not to blame for that."""
    if outage.cause == HealthCause.NETWORK and any(other.outage for other in _elsewhere(row, health)):
        return outage.cause
    return row.cause or outage.cause


def _elsewhere(row: HealthRow, health: Health) -> list[HealthRow]:
    return [each for each in health.rows if each.key.network == row.key.network and each.partner != row.partner]


def _is_worth_holding(outage: NetworkOutage, row: HealthRow, health: Health) -> bool:
    """A partner that is down for all its networks is left to its breaker, whose probes cost no payout a try."""
    if row.recent.is_left_to_breaker or (not outage.trying and _do_ours_get_through(outage, row, health.at)):
        return False
    return outage.cause == HealthCause.NETWORK or not all(each.is_down_itself for each in health.of(row.key.partner))


def _do_ours_get_through(outage: NetworkOutage, row: HealthRow, now: datetime) -> bool:
    """A watched sender may be failing for a reason of its own, so it holds ours back only until they show otherwise."""
    ours, lasted = row.recent.own_votes, now - outage.began_at + STEP
    passed = sum(each.payouts for each in ours if each.result is AttemptResult.GOOD and each.age < lasted)
    return passed >= GOOD_SENDS_TO_CLOSE and judge(ours, was_down=True).status is not HealthStatus.DOWN


def _advance_trial(outage: NetworkOutage, row: HealthRow, health: Health) -> None:
    now, trial = health.at, row.recent.trial
    was_trying = bool(outage.trying)
    outage.trying = still_on_trial(outage) if was_trying else []
    have_all_left = was_trying and not outage.trying
    if outage.trying:
        is_answered = trial.total() - trial[AttemptResult.WAITING] >= len(outage.trying)
        if not (is_answered or trial[AttemptResult.FAULT] or now > outage.tried_at + TRIAL_TIMEOUT):
            return
        outage.passed = 0 if trial[AttemptResult.FAULT] else outage.passed + trial[AttemptResult.GOOD]
        outage.trying, outage.tried_at = [], now
    wait = min(max((now - outage.down_at) * WAIT_SHARE, FIRST_WAIT), LONGEST_WAIT)
    if outage.passed >= GOOD_SENDS_TO_CLOSE:
        _mend(outage, now)
    elif outage.passed or have_all_left or now >= outage.tried_at + wait:
        outage.trying = payouts_to_try(row.key, outage.passed + 1, now)
        if outage.trying:
            outage.tried_at = now
        # With none waiting it asks for the next new one, unless that would draw in those that wait elsewhere.
        outage.wants_trial = not (outage.trying or any(each.is_down_itself for each in _elsewhere(row, health)))


def _mend(outage: NetworkOutage, now: datetime) -> None:
    outage.mended_at = outage.judged_until = now
    _lift_hold(outage, now)


def _lift_hold(outage: NetworkOutage, now: datetime) -> None:
    outage.hold_until = min(outage.hold_until, now)
    outage.trying, outage.wants_trial, outage.passed = [], False, 0
