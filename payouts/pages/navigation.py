"""What every page shows around its content: how much waits for a person, and what is not being sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from functools import cache
from typing import Any

from django.db import connection
from django.db.models import Q, QuerySet
from django.utils.timesince import timesince

from partners.models import Partner, Route
from payouts.approvals import proposals
from payouts.base import clock
from payouts.dispatch.floats.holds import dry_holds
from payouts.jobs.heartbeats import stopped_work
from payouts.models import Alert, BreakerState, Claim, Endpoint, FloatHold, Installation, Payout
from payouts.policy.states import Severity
from payouts.reconcile.discrepancies import queries as discrepancies
from payouts.review import awaiting_approval
from payouts.review.queues import DEAD_LETTERS, UNSURE

MOST_COUNTED = 5000  # of a queue, since every page waits for the count
LEAST_CLOCK_STEP_SHOWN = timedelta(minutes=1)

_STOPPED = Q(paused=True) | Q(throttle__breaker=BreakerState.OPEN)


class Feature(StrEnum):
    """What some installations never use."""

    SENDING = "sending"
    CLAIMS = "claims"
    WEBHOOKS = "webhooks"


# A feature is in use once it has one of these rows.
_SIGNS_OF_USE: dict[Feature, QuerySet[Any]] = {
    Feature.SENDING: Route.objects.all(),
    Feature.CLAIMS: Claim.objects.all(),
    Feature.WEBHOOKS: Endpoint.objects.all(),
}


@dataclass(frozen=True)
class Navigation:
    installation: Installation
    in_use: set[Feature]
    unsure: int | str
    dead_letters: int | str
    discrepancies: int
    approvals: int
    alerts: int
    pages: int  # the urgent alerts that nobody has acknowledged
    stopped_work: list[str]
    stopped: Sequence[Partner]
    dry: Sequence[FloatHold]
    clock_step: str


def load_navigation() -> Navigation:
    installation = Installation.objects.get()
    with connection.cursor() as cursor:
        cursor.execute(*_counting_sql(MOST_COUNTED))
        signs, unsure, dead_letters, alerts, pages, stopped, dry, *approvals = cursor.fetchone()
    return Navigation(
        installation=installation,
        in_use={feature for feature, has_rows in zip(_SIGNS_OF_USE, signs, strict=True) if has_rows},
        unsure=_capped(unsure),
        dead_letters=_capped(dead_letters),
        discrepancies=discrepancies.open_count(),
        approvals=sum(approvals) + bool(installation.waiver),
        alerts=alerts,
        pages=pages,
        stopped_work=stopped_work(),
        stopped=list(Partner.objects.filter(_STOPPED)) if stopped else [],
        dry=list(dry_holds().select_related("partner")) if dry else [],
        clock_step=_clock_step(),
    )


@cache
def _counting_sql(most_counted: int) -> tuple[str, list[Any]]:
    """Made once, since building these takes the ORM longer than running them. So none may depend on the time,
    on the user or on what another query returns."""
    open_alerts = Alert.objects.filter(cleared_at=None)
    whole: list[QuerySet[Any]] = [
        open_alerts,
        open_alerts.filter(severity=Severity.PAGE, acknowledged_at=None),
        Partner.objects.filter(_STOPPED),
        dry_holds(),
        awaiting_approval.single_decisions(),
        awaiting_approval.bulk_actions(),
        awaiting_approval.batches(),
        awaiting_approval.held_payouts(),
        proposals.waiting(),
        discrepancies.proposed(),
    ]
    queues = [Payout.objects.filter(each.condition).values("pk")[: most_counted + 1] for each in (UNSURE, DEAD_LETTERS)]
    parts = [rows.query.sql_with_params() for rows in (*queues, *(each.order_by().values("pk") for each in whole))]
    counts = ", ".join(f"(SELECT count(*) FROM ({sql}) AS counted)" for sql, _ in parts)
    signs = [rows.order_by().values("pk").query.sql_with_params() for rows in _SIGNS_OF_USE.values()]
    exist = ", ".join(f"EXISTS ({sql})" for sql, _ in signs)
    return f"SELECT ARRAY[{exist}], {counts}", [value for _, values in (*signs, *parts) for value in values]


def _capped(count: int) -> int | str:
    return count if count <= MOST_COUNTED else f"{MOST_COUNTED:,}+"


def _clock_step() -> str:
    """Such as "20 minutes ahead of". Empty while the database's clock and ours agree."""
    now, behind = clock.now(), clock.state().behind
    if abs(behind) < LEAST_CLOCK_STEP_SHOWN:
        return ""
    rounded = abs(behind) + LEAST_CLOCK_STEP_SHOWN / 2
    return f"{timesince(now, now + rounded)} {'ahead of' if behind > timedelta() else 'behind'}"
