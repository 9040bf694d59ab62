"""The payouts behind a figure: a link to the list of payouts, and the filter that reads it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import BooleanField, Count, F, Func, Min, Q, QuerySet

from partners.errors import ErrorCode, FaultOwner
from partners.models import Partner
from partners.readings import CallKind
from payouts.base.calendar import EARLIEST, Calendar
from payouts.base.periods import interval_in_words
from payouts.models import CountedAttempt, CountedTransfer, Payout, SlaSumsState
from payouts.models.fields import label
from payouts.policy.states import TransferOutcome
from payouts.sla.networks import network_key
from payouts.sla.reading import CorridorFilter, Scope
from payouts.store.registry import partner_names

MAX_COUNTED = 100_000  # counting more would only slow the list
MAX_DAYS = 3660
EVERY_PARTNER = Partner(slug="*", name="any partner")  # stands in a link's scope, and is never saved

_OUTSIDE_MAINTENANCE = "agreed"
_PAID = [TransferOutcome.PAID, TransferOutcome.RETURNED]
FAULTS = {
    FaultOwner.PARTNER: "The partner's faults",
    FaultOwner.RECIPIENT: "Recipients' faults",
    FaultOwner.US: "Our faults",
    FaultOwner.NOT_KNOWN: "Fault not known",
    FaultOwner.NOBODY: "Nobody's fault",
}
# Each with its name for people.
_ATTEMPTS = {
    "attempts": ("All", Q()),
    **{code.value: (label(code), Q(code=code)) for code in ErrorCode},
    **{
        fault.name.lower(): (words, Q(code__in=[code for code in ErrorCode if code.fault is fault]))
        for fault, words in FAULTS.items()
    },
}
_TRANSFERS = {
    "transfers": ("All", Q()),
    **{outcome.value: (label(outcome), Q(outcome=outcome)) for outcome in TransferOutcome},
    "taken_back": ("Returned, and not at our request", Q(outcome=TransferOutcome.RETURNED, was_recalled=False)),
    "unsure": ("Went unsure", Q(went_unsure=True)),
    "still_unsure": ("Still unsure", Q(went_unsure=True, unsure_ms=None)),
    "late": ("Not paid in time", Q(is_owed=True)),
    "failed_checks": (
        "With errors in checks",
        Q(calls__has_any_keys=[f"{CallKind.CHECK}:{code}" for code in ErrorCode]),
    ),
}


class _EqualsAny(Func):
    template, arg_joiner, output_field = "%(expressions)s)", " = ANY(", BooleanField()


def drilldown_url(scope: Scope, what: str | FaultOwner) -> str:
    times = (moment.astimezone(UTC).isoformat().replace("+00:00", "Z") for moment in scope.interval)
    name = what.name.lower() if isinstance(what, FaultOwner) else what
    *corridor, provider = scope.corridor  # which goes last, since it may have commas
    parts = [scope.partner.slug, name, *times, *corridor, "" if scope.left_out is None else _OUTSIDE_MAINTENANCE]
    behind = ",".join([*parts, provider]) if provider else ",".join(parts).rstrip(",")
    return f"/payouts/?{urlencode({'behind': behind}, safe=',:')}"


@dataclass(frozen=True)
class Drilldown:
    scope: Scope
    what: str
    calendar: Calendar

    @classmethod
    def read(cls, text: str) -> "Drilldown":
        """Raises `ValueError` for what no link says."""
        slug, what, since, until, country, currency, method, agreed, provider = [*text.split(",", 8), *[""] * 5][:9]
        start, end = datetime.fromisoformat(since), datetime.fromisoformat(until)
        partner = EVERY_PARTNER if slug == EVERY_PARTNER.slug else Partner.objects.filter(slug=slug).first()
        is_a_period = start.tzinfo and end.tzinfo and EARLIEST <= start <= end and end.year < 3000
        if not (partner and is_a_period and (end - start).days <= MAX_DAYS and what in _ATTEMPTS | _TRANSFERS):
            raise ValueError
        calendar = Calendar(SlaSumsState.objects.get().zone)
        corridor = CorridorFilter(country, currency, method, network_key(provider))
        scope = Scope(partner, start.astimezone(UTC), end.astimezone(UTC), corridor)
        return cls(scope.outside_maintenance(calendar) if agreed else scope, what, calendar)

    @property
    def rows(self) -> QuerySet[Any]:
        scope, table = self.scope, CountedAttempt if self.what in _ATTEMPTS else CountedTransfer
        corridor = {name: value for name, value in scope.corridor._asdict().items() if value}
        rows: QuerySet[Any] = table.objects.filter(
            (_ATTEMPTS | _TRANSFERS)[self.what][1],
            *(~Q(at__gte=start, at__lt=end) for start, end in scope.left_out or ()),
            partner__in=list(partner_names()) if scope.partner is EVERY_PARTNER else [scope.partner.slug],
            at__gte=scope.since,
            at__lt=scope.until,
            **corridor,
        )
        if self.what == "late":
            return rows.exclude(outcome__in=_PAID, final_ms__lte=60_000 * (scope.partner.sla_paid_within_minutes or 0))
        return rows

    @cached_property
    def count(self) -> int:
        return self.rows[: MAX_COUNTED + 1].count()

    def narrow(self, payouts: QuerySet[Payout]) -> QuerySet[Payout]:
        """Unless they are many, their ids are gathered first, or the list is searched for them from its newest end."""
        ids = self.rows.values("payout_id")
        if self.count > MAX_COUNTED:
            return payouts.filter(id__in=ids)
        return payouts.filter(_EqualsAny(F("id"), ArraySubquery(ids)))

    def attempts_of(self, payouts: list[UUID]) -> dict[UUID, list[dict[str, Any]]]:
        """What each of these payouts has in the figure, by error code. A payout's own error is only its latest."""
        found: dict[UUID, list[dict[str, Any]]] = {}
        if self.what in _ATTEMPTS:
            rows = self.rows.filter(payout_id__in=payouts).values("payout_id", "code")
            for row in rows.annotate(count=Count("*"), first_at=Min("at")).order_by("first_at"):
                found.setdefault(row["payout_id"], []).append(row)
        return found

    def __str__(self) -> str:
        scope, count = self.scope, self.count
        noun = ("attempt" if self.what in _ATTEMPTS else "transfer") + ("" if count == 1 else "s")
        parts = [
            f"{f'over {MAX_COUNTED:,}' if count > MAX_COUNTED else f'{count:,}'} {noun} at {scope.partner}",
            (_ATTEMPTS | _TRANSFERS)[self.what][0],
            f"{interval_in_words(scope.interval, self.calendar)} ({self.calendar.zone})",
            str(scope.corridor),
            "Outside maintenance" if scope.left_out else "",
        ]
        return " · ".join(filter(None, parts))
