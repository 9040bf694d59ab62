"""The last minutes' attempts, from the SLA's counted rows, as the votes that health is judged by."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from partners.errors import ErrorCode, FaultOwner
from partners.readings import CallKind
from payouts.base.calendar import Interval
from payouts.base.networks import PartnerNetwork
from payouts.dispatch.throttle import GOOD_SENDS_TO_CLOSE
from payouts.health.judging import AttemptResult, HealthStatus, Votes, judge_apart_from_breaker
from payouts.models import NetworkOutage
from payouts.policy.states import TransferOutcome
from payouts.store import db

WINDOW = timedelta(minutes=15)
STEP = timedelta(seconds=15)
LATE_FAILURE_WITHIN = timedelta(minutes=1)  # where nothing says how long an outcome takes

_RESULTS = {
    FaultOwner.PARTNER: AttemptResult.FAULT,
    FaultOwner.RECIPIENT: AttemptResult.GOOD,
    FaultOwner.US: AttemptResult.OUR_ERROR,
}
_LEADS: dict[AttemptResult | None, int] = {AttemptResult.FAULT: 1, AttemptResult.GOOD: -1}
_ACCEPTED = ("", ErrorCode.DUPLICATE)
# If our own checks are being turned away, a transfer that is still open says nothing of the partner.
_OUR_CHECK_ERRORS = [f"{CallKind.CHECK}:{code}" for code in ErrorCode if code.fault is FaultOwner.US]
# Nor does one whose first check is long overdue, as when our workers have stopped or have fallen behind.
CHECKED_WITHIN = timedelta(seconds=30)
_IS_UNASKED = f"""t.calls::text NOT LIKE '%"{CallKind.CHECK}:%'
    AND (SELECT check_at < $6 FROM payouts_payout WHERE id = payout_id) IS TRUE"""

_KEY = ", ".join(PartnerNetwork._fields)
_ATTEMPTS = f"""
    WITH attempt AS (
        SELECT {_KEY}, payout_id, at, code, lag(at) OVER its IS NULL AS is_first, lead(at) OVER its IS NULL AS is_last
        FROM payouts_countedattempt
        WHERE partner = ANY($1::text[]) AND at >= $2 AND NOT imported
        WINDOW its AS (PARTITION BY payout_id, partner, provider ORDER BY at))
    SELECT {_KEY}, max(at), code, is_first, is_last,
        coalesce(t.outcome = '{TransferOutcome.OPEN}' AND NOT t.calls ?| $4::text[], false),
        coalesce(t.outcome = '{TransferOutcome.OPEN}' AND {_IS_UNASKED}, false),
        coalesce(t.calls ? '{CallKind.SEND}:', false),
        coalesce(at > o.judged_until, true),
        coalesce(at >= o.tried_at AND o.trying ? payout_id::text, false),
        CASE WHEN o.tried_at IS NULL THEN false ELSE (SELECT NOT watched FROM payouts_payout WHERE id = payout_id) END,
        coalesce(at BETWEEN run.began_at AND run.ended_at, false),
        coalesce(at > run.ended_at, false),
        count(*)
    FROM attempt AS a
        LEFT JOIN jsonb_to_recordset($5) AS o(partner text, country text, currency text, method text, provider text,
            judged_until timestamptz, tried_at timestamptz, trying jsonb) USING ({_KEY})
        LEFT JOIN jsonb_to_recordset($7) AS run(slug text, began_at timestamptz, ended_at timestamptz)
            ON run.slug = a.partner
        LEFT JOIN LATERAL (
            SELECT outcome, calls FROM payouts_countedtransfer
            WHERE payout_id = a.payout_id AND partner || '' = a.partner AND a.is_last
            ORDER BY number DESC LIMIT 1) AS t ON true
    GROUP BY {_KEY}, date_bin($3, at, 'epoch'), 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17
"""


class _Alike(NamedTuple):
    """Attempts of one step."""

    at: datetime  # of the last
    code: str
    is_first: bool  # of their payouts, at this partner and within the window
    is_last: bool
    is_open: bool  # this and the next two are of the transfer, and are known only for a last attempt
    is_unasked: bool
    was_accepted: bool
    is_new: bool
    is_trial: bool
    is_ordered: bool  # known only in an outage
    is_just_before_breaker: bool  # this and the next go by when the partner's breaker last opened
    is_since_breaker: bool
    attempts: int


@dataclass
class RecentAttempts:
    """Of one network at one partner."""

    attempts: int = 0
    faults: int = 0
    hanging: int = 0
    fails_later: bool = False  # it accepts sends, and then fails them or leaves them hanging
    last_at: datetime | None = None
    failing_since: datetime | None = None  # for so long, most payouts have failed
    votes: list[Votes] = field(default_factory=list)
    own_votes: list[Votes] = field(default_factory=list)  # in an outage, those of the payouts that we send
    trial: Counter[AttemptResult] = field(default_factory=Counter)
    since_breaker: Counter[AttemptResult] = field(default_factory=Counter)

    @property
    def failed(self) -> int:
        return self.faults + self.hanging

    @property
    def is_left_to_breaker(self) -> bool:
        """Only the run that opened the breaker shows it to be down, and the breaker's own trial has not failed."""
        faults = self.since_breaker[AttemptResult.FAULT]
        return (
            any(each.opened_breaker for each in self.votes)
            and faults * GOOD_SENDS_TO_CLOSE <= self.since_breaker.total() - faults
            and judge_apart_from_breaker(self.votes).status is not HealthStatus.DOWN
        )


def read_attempts(
    partners: Iterable[str],
    outages: Mapping[PartnerNetwork, NetworkOutage],
    hangs_after: Mapping[PartnerNetwork, timedelta],
    breaker_runs: Mapping[str, Interval],
    now: datetime,
) -> dict[PartnerNetwork, RecentAttempts]:
    runs = [{"slug": slug, "began_at": start, "ended_at": end} for slug, (start, end) in breaker_runs.items()]
    marks = [
        key._asdict() | {"judged_until": each.judged_until, "tried_at": each.tried_at, "trying": each.trying}
        for key, each in outages.items()
    ]
    given = [list(partners), now - WINDOW, STEP, _OUR_CHECK_ERRORS, msgspec.json.encode(marks).decode()]
    given += [now - CHECKED_WITHIN, msgspec.json.encode(runs).decode()]
    found, parts = defaultdict[PartnerNetwork, list[_Alike]](list), len(PartnerNetwork._fields)
    for row in db.execute(_ATTEMPTS, given):
        found[PartnerNetwork(*row[:parts])].append(_Alike(*row[parts:]))
    return {key: _add_up(rows, outages.get(key), hangs_after.get(key), now) for key, rows in found.items()}


def _add_up(
    rows: list[_Alike], outage: NetworkOutage | None, hangs_after: timedelta | None, now: datetime
) -> RecentAttempts:
    def is_hanging(row: _Alike) -> bool:
        is_late = hangs_after is not None and now - row.at > hangs_after
        return row.code in _ACCEPTED and row.is_open and is_late and not row.is_unasked

    recent = RecentAttempts(last_at=max(row.at for row in rows))
    recent.fails_later = (outage is not None and outage.fails_later) or any(
        is_hanging(row) or (row.was_accepted and _result_of(row.code) is AttemptResult.FAULT) for row in rows
    )
    patience = (hangs_after or LATE_FAILURE_WITHIN) if recent.fails_later else timedelta.min
    lead = 0
    for row in sorted(rows):
        result = _result_of(row.code)
        may_yet_fail = now - row.at <= patience or (row.is_unasked and recent.fails_later)
        # A breaker's trial takes an accepted send for a good one, so it cannot answer for what fails later.
        opened_breaker = row.is_just_before_breaker and result is AttemptResult.FAULT and not row.was_accepted
        recent.attempts += row.attempts
        if result is AttemptResult.FAULT:
            recent.faults += row.attempts
        elif is_hanging(row):
            result = AttemptResult.FAULT
            recent.hanging += row.attempts
        elif row.code in _ACCEPTED and row.is_open and may_yet_fail:
            result = AttemptResult.WAITING
        # Faults less successes, since they last drew level.
        lead = max(lead + _LEADS.get(result, 0) * row.attempts, 0)
        recent.failing_since = (recent.failing_since or row.at) if lead else None
        if result and (row.is_first or row.is_last):
            age = now - datetime.fromtimestamp(row.at.timestamp() // STEP.seconds * STEP.seconds, row.at.tzinfo)
            recent.votes.append(Votes(age, result, row.attempts, not row.is_first, row.is_new, opened_breaker))
            if row.is_ordered:
                recent.own_votes.append(recent.votes[-1])
        if result and row.is_since_breaker:
            recent.since_breaker[result] += row.attempts
        if row.is_trial and row.is_last:
            recent.trial[result or AttemptResult.OUR_ERROR] += row.attempts
    return recent


def _result_of(code: str) -> AttemptResult | None:
    """None for a reply that no rule recognises."""
    return AttemptResult.GOOD if code in _ACCEPTED else _RESULTS.get(ErrorCode(code).fault)
