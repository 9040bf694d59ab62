"""The payouts behind a figure: a link to the list of payouts, and the filter that reads it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import BooleanField, Count, F, Func, Min, Q, QuerySet
from django.template.defaultfilters import pluralize

from partners.errors import ErrorCode, FaultOwner
from partners.models import Partner
from partners.readings import CallKind
from payouts.base.calendar import EARLIEST, Calendar
from payouts.base.networks import network_key
from payouts.base.periods import interval_in_words
from payouts.base.plurals import count_of
from payouts.models import CountedAttempt, CountedTransfer, Payout, SlaSumsState
from payouts.models.fields import label
from payouts.policy.states import TransferOutcome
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
    code: str = ""  # narrows a figure of attempts to those with this error code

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
    def counts_attempts(self) -> bool:
        return self.what in _ATTEMPTS

    @property
    def noun(self) -> str:
        return "attempt" if self.counts_attempts else "transfer"

    @property
    def rows(self) -> QuerySet[Any]:
        scope, table = self.scope, CountedAttempt if self.counts_attempts else CountedTransfer
        corridor = {name: value for name, value in scope.corridor._asdict().items() if value}
        rows: QuerySet[Any] = table.objects.filter(
            (_ATTEMPTS | _TRANSFERS)[self.what][1],
            *(~Q(at__gte=start, at__lt=end) for start, end in scope.left_out or ()),
            partner__in=list(partner_names()) if scope.partner is EVERY_PARTNER else [scope.partner.slug],
            at__gte=scope.since,
            at__lt=scope.until,
            **corridor,
        )
        if self.code:
            return rows.filter(code=self.code)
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
        if self.counts_attempts:
            rows = self.rows.filter(payout_id__in=payouts).values("payout_id", "code")
            for row in rows.annotate(count=Count("*"), first_at=Min("at")).order_by("first_at"):
                found.setdefault(row["payout_id"], []).append(row)
        return found

    @property
    def headings(self) -> list[str]:
        """Of the columns that an export adds."""
        return ["Attempts counted", "Error codes counted"] if self.counts_attempts else ["Transfers counted"]

    def exported(self, payouts: list[UUID]) -> dict[UUID, list[object]]:
        """Each payout's cells under those headings. The counts add up to the figure."""
        if not self.counts_attempts:
            counts = self.rows.filter(payout_id__in=payouts).values_list("payout_id").annotate(count=Count("*"))
            return {payout: [count] for payout, count in counts}
        return {
            payout: [sum(each["count"] for each in codes), _codes_in_words(codes)]
            for payout, codes in self.attempts_of(payouts).items()
        }

    @property
    def summary(self) -> str:
        """Why the list may be shorter than the figure that led to it."""
        of = ""
        if self.count <= MAX_COUNTED:
            payouts = self.rows.values("payout_id").distinct().count()
            of = f", made for {count_of(payouts, 'payout')}"
        return (
            f"This figure counts {self._size}{of}. Each payout is listed once, even if it had several {self.noun}s. "
            f"Times are in {self.calendar.zone}, as in the SLA."
        )

    @property
    def _size(self) -> str:
        number = f"over {MAX_COUNTED:,}" if self.count > MAX_COUNTED else f"{self.count:,}"
        return f"{number} {self.noun}{pluralize(self.count)}"

    def __str__(self) -> str:
        scope = self.scope
        parts = [
            f"{self._size} at {scope.partner}",
            label(self.code) or (_ATTEMPTS | _TRANSFERS)[self.what][0],
            f"{interval_in_words(scope.interval, self.calendar)} ({self.calendar.zone})",
            str(scope.corridor),
            "Outside maintenance" if scope.left_out else "",
        ]
        return " · ".join(filter(None, parts))


def _codes_in_words(codes: list[dict[str, Any]]) -> str:
    """Such as "timeout", or "timeout (2), no error (1)"."""
    if len(codes) == 1:
        return str(codes[0]["code"])
    return ", ".join(f"{each['code'] or 'no error'} ({each['count']})" for each in codes)
