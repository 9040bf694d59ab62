"""What happened in a stretch of time, and what still waits. The handover and the daily digest both show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db.models import Case, Count, F, Func, Max, Q, QuerySet, TextField, Value, When, Window
from django.db.models.functions import Cast

from partners.models import Partner
from payouts.models import Alert, AuditEntry, Payout
from payouts.pages.navigation import load_navigation
from payouts.reconcile.discrepancies.queries import open_discrepancies
from payouts.review.queues import DEAD_LETTERS, UNSURE
from payouts.store.registry import partner_names

LONGEST_PERIOD = timedelta(days=31)
# What happened this lately may not be committed yet, so the next summary must begin before it.
COMMITTED_WITHIN = timedelta(seconds=2)

# The starts of the audit log's actions that settle something, less those that only pass work around.
_DECIDING = (
    *("decision.", "payout.", "bulk.", "batch.", "discrepancy.", "claim.", "month.", "proposal.", "sending."),
    *("recovery.", "two_people.", "alert.acknowledged", "alert.handed_back"),
)
_PASSING_AROUND = r"\.(note|claimed|taken|assigned)$"


class AlertList(NamedTuple):
    shown: list[Alert]
    more: int


class Backlog(NamedTuple):
    name: str
    size: int
    path: str


class Deed(NamedTuple):
    """All that one person did of one kind."""

    actor: str
    what: str
    times: int
    last_at: datetime
    payout_id: str | None  # if it was done to only one


@dataclass(frozen=True)
class Summary:
    """Its words name no recipient, account or reference, and hold none of the free text that people typed."""

    since: datetime
    until: datetime
    open_alerts: AlertList
    backlogs: list[Backlog]
    stopped: list[str]  # each a sentence
    opened: AlertList
    cleared: AlertList
    deeds: list[Deed]


def summarise(
    since: datetime, until: datetime, *, most: int, kinds: Sequence[str] = (), partners: Sequence[str] = ()
) -> Summary:
    """Each list of alerts shows `most`. With `kinds` of alert or `partners`, the others are left out."""
    since = max(since, until - LONGEST_PERIOD)
    at_partners = Q(partner__in=partners) if partners else Q()
    alerts = Alert.objects.filter(at_partners, Q(kind__in=kinds) if kinds else Q())
    backlogs = [
        Backlog(name, rows.filter(at_partners).count(), path)
        for name, rows, path in (
            ("Unsure payouts", Payout.objects.filter(UNSURE.condition), "/unsure/"),
            ("Dead letters", Payout.objects.filter(DEAD_LETTERS.condition), "/dead-letters/"),
            ("Open discrepancies", open_discrepancies(), "/discrepancies/"),
        )
    ]
    waiting = load_navigation()
    if not partners:
        backlogs.append(Backlog("Waiting for approval", waiting.approvals, "/approvals/"))
    paused = Partner.objects.filter(Q(slug__in=partners) if partners else Q(), paused=True)
    stopped = [f"{partner} is paused." for partner in paused]
    return Summary(
        since=since,
        until=until,
        open_alerts=_listed(alerts.filter(cleared_at=None), most),
        backlogs=backlogs,
        stopped=["All sending is paused.", *stopped] if waiting.installation.paused else stopped,
        opened=_listed(alerts.filter(opened_at__gte=since, opened_at__lt=until), most),
        cleared=_listed(alerts.filter(cleared_at__gte=since, cleared_at__lt=until), most),
        deeds=_deeds(AuditEntry.objects.filter(at__gte=since, at__lt=until), partners),
    )


def _listed(alerts: QuerySet[Alert], most: int) -> AlertList:
    counted = alerts.select_related("partner", "owner", "cleared_by").annotate(total=Window(Count("*")))
    shown = list(counted.order_by("-severity", "-id")[:most])
    return AlertList([*shown], shown[0].total - len(shown) if shown else 0)


def _deeds(entries: QuerySet[AuditEntry], partners: Sequence[str]) -> list[Deed]:
    entries = entries.filter(reduce(or_, (Q(action__startswith=start) for start in _DECIDING)))
    if partners:
        entries = entries.filter(Q(payout__partner__in=partners) | Q(payout=None, subject__in=partners))
    # Only our own words: the kind of decision with which its detail begins, and the partner that was paused.
    about = Case(
        When(action__startswith="decision.", then=Func("detail", Value("."), Value(1), function="split_part")),
        When(action__in=["sending.paused", "sending.resumed"], then=F("subject")),
        default=Value(""),
        output_field=TextField(),
    )
    groups = entries.exclude(action__regex=_PASSING_AROUND).values("actor", "action", about=about)
    counted = groups.annotate(times=Count("*"), last_at=Max("at"), one=Max(Cast("payout", TextField())))
    names = partner_names()
    return [
        Deed(
            row["actor"] or "Payout Desk",
            ": ".join(filter(None, [str(AuditEntry(action=row["action"])), names.get(row["about"], row["about"])])),
            row["times"],
            row["last_at"],
            row["one"] if row["times"] == 1 else None,
        )
        for row in counted.order_by("last_at")
    ]
