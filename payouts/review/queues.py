"""The lists of payouts, whom each payout waits for, and their sums."""

from typing import Any, NamedTuple

from django.db import models
from django.db.models import Case, Count, F, Min, Q, QuerySet, Sum, Value, When
from django.utils import timezone

from partners.adapters.registry import ADAPTERS
from partners.models import Partner
from payouts.base import clock
from payouts.base.totals import Total, totals_by
from payouts.models import BulkAction, BulkRow, BulkRowStatus, BulkState, Decision, Payout
from payouts.models.review import OPEN_DECISION_STATES
from payouts.policy.states import OVER_A_LIMIT, Reason, State

Payouts = QuerySet[Payout]

# One that is pending for too long is in doubt too, and so is a cancelled one that turns out to be live.
IN_DOUBT = Q(state=State.UNSURE) | (Q(overdue=True) & ~Q(state__in=[State.QUEUED, State.SENDING]))
IS_ASKED = Q(case__asked_in=F("state"), case__asked_of=F("partner"))  # its ticket still stands
MAX_TOTALLED = 250_000
GROUPED_BY = ("partner", "state", "error_code", "reason", "reply")

_HANDING_OVER = ("claim", "assign", "note")
_ASKING = ("wait", "stop_waiting")


class Queue(NamedTuple):
    name: str  # of its URL and its template
    title: str
    condition: Q
    bulk_actions: tuple[str, ...]

    @property
    def has_groups(self) -> bool:
        """Only a list of what waits for people is short enough to sum and to sort."""
        return bool(self.condition)


UNSURE = Queue(
    "unsure", "Unsure", IN_DOUBT, ("check", "mark_paid", "mark_not_paid", "never_send", *_ASKING, *_HANDING_OVER)
)
DEAD_LETTERS = Queue(
    "dead-letters",
    "Dead letters",
    Q(state=State.DEAD_LETTER),
    ("retry", "send_again", "send_through", "paid_outside", "fail", "make_current", "check", *_ASKING, *_HANDING_OVER),
)
# Those of a payout file are approved with it.
HELD = Queue("held", "Held payouts", Q(reason__in=OVER_A_LIMIT), ("release", "turn_down", "note"))
ALL = Queue("payouts", "Payouts", Q(), ("check", "move", "cancel", "note"))
QUEUES = {queue.name: queue for queue in (UNSURE, DEAD_LETTERS, HELD, ALL)}


class WaitsFor(models.TextChoices):
    PERSON = "person", "Needs a person"
    DECISION = "decision", "Waiting for a decision"
    PARTNER = "partner", "Waiting on the partner"
    CHECKS = "checks", "Being checked automatically"


def waits_for() -> Case:
    uncheckable = Partner.objects.filter(
        adapter__in=[each.name for each in ADAPTERS.values() if not each.defaults.can_check]
    )
    is_beyond_checks = (
        Q(state__in=[State.DEAD_LETTER, State.HELD])
        | Q(overdue=True)
        | Q(reason__in=[Reason.MISMATCH, Reason.REVIVED, Reason.DISPUTED, Reason.CLAIMED])
        | Q(partner__in=uncheckable)
    )
    proposed = BulkAction.objects.filter(state=BulkState.PROPOSED)
    in_bulk = BulkRow.objects.filter(bulk__in=proposed, status=BulkRowStatus.INCLUDED).values("payout")
    return Case(
        When(id__in=in_bulk, then=Value("decision")),
        When(id__in=Decision.objects.filter(state__in=OPEN_DECISION_STATES).values("payout"), then=Value("decision")),
        When(IS_ASKED & Q(case__chase_on__gt=timezone.localdate(clock.now())), then=Value("partner")),
        When(IS_ASKED | is_beyond_checks, then=Value("person")),
        default=Value("checks"),
    )


def sums(payouts: Payouts, *keys: str, **annotations: Any) -> list[dict[str, Any]]:
    """A row for each currency of each combination of the keys."""
    grouped = payouts.order_by().values("currency", *keys, **annotations)
    return list(grouped.annotate(count=Count("*"), value=Sum("amount"), oldest=Min("created_at")))


def is_more_than(most: int, payouts: Payouts) -> bool:
    return payouts.order_by().values("id")[: most + 1].count() > most


def by_state(rows: list[dict[str, Any]]) -> dict[State, Total]:
    """The totals of some `sums`, in the order that a payout goes through its states."""
    totals = totals_by(rows, "state")
    return {state: totals[state,] for state in State if (state,) in totals}
