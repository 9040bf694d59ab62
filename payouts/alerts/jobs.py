"""The recurring jobs that open the alerts that no one change causes, and clear those that are over."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, Max, OuterRef, Q

from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from payouts import store
from payouts.alerts import actions, burn, certificates, incidents, low_float
from payouts.alerts.incidents import QUIET_FOR, clear, is_relapse, payouts_of, stop_gathering
from payouts.base import clock
from payouts.base.calendar import EARLIEST
from payouts.base.ids import first_id
from payouts.dispatch.floats.wallets import keep_balances
from payouts.models import Alert, Call, CountedAttempt, CountedTransfer, Discrepancy, FloatHold, Payout, Transfer
from payouts.policy.facts import Reevaluate
from payouts.policy.states import NOT_OVER, AlertKind, DiscrepancyKind, TransferOutcome
from payouts.store.registry import awaiting_lookup, load_registry

BATCH = 500
MAX_BATCHES = 4  # at each partner in one turn
LATEST_ATTEMPTS = 200  # among which to look for a sign that our credentials work
CALM_FOR = timedelta(minutes=5)
RARE_CURRENCY_FOR = timedelta(days=1)  # then any will do, since an alert that stays open hides the next incident

_NEVER_TRIED = """
    WHERE partner = $1 AND send_at <= $2 AND (send_at, p.id) > ($3, $4) AND tries = 0 AND NOT overdue
    ORDER BY send_at, p.id LIMIT $5
"""

_MISMATCHES = (DiscrepancyKind.AMOUNT_MISMATCH, DiscrepancyKind.CURRENCY_MISMATCH, DiscrepancyKind.ACCOUNT_MISMATCH)
_DISCREPANCIES_BEHIND = {
    AlertKind.PAID_TWICE: (DiscrepancyKind.PAID_TWICE,),
    AlertKind.PAID_LATE: (DiscrepancyKind.PAID_BUT_NOT_RECORDED,),
    AlertKind.MISMATCH: (*_MISMATCHES, DiscrepancyKind.MISSING_AT_PARTNER, DiscrepancyKind.RETURNED),
    AlertKind.RETURNED: (DiscrepancyKind.RETURNED, DiscrepancyKind.AMOUNT_MISMATCH),
}


def process_alerts() -> None:
    clear_ended_alerts()
    _clear_settled_alerts()
    incidents.split_incidents()


def open_threshold_alerts() -> None:
    flag_overdue_queued_payouts()
    actions.end_outgrown_acknowledgements()
    burn.check_error_budgets()
    certificates.check_certificates(load_registry().profiles)


def process_floats() -> None:
    profiles = load_registry().profiles
    keep_balances(profiles)
    low_float.check_floats(profiles)


def flag_overdue_queued_payouts() -> None:
    """A payout that was never tried has no timer of its own to make it overdue."""
    context = load_registry().context
    for slug, settings in context.settings.items():
        queued_by = clock.now() - timedelta(seconds=settings.overdue_after_seconds)
        after: list[object] = [EARLIEST, first_id(EARLIEST)]
        for _ in range(MAX_BATCHES):
            if not (rows := store.select(_NEVER_TRIED, [slug, queued_by, *after, BATCH])):
                break
            store.apply_to_all(rows, Reevaluate(), context)
            after = [store.snapshot_of(rows[-1]).send_at, rows[-1][0]]


def clear_ended_alerts() -> None:
    """Those whose cause is plainly over. The others wait for a person."""
    for alert in Alert.objects.filter(cleared_at=None, kind__in=_IS_OVER).select_related("partner"):
        last_at = payouts_of(alert).aggregate(at=Max("at"))["at"] or alert.opened_at
        if _IS_OVER[alert.what](alert, last_at):
            with transaction.atomic():
                payouts_of(alert).filter(at__lte=last_at).delete()  # one that has joined since opens the next alert
                clear(Alert.objects.filter(id=alert.id))


def _clear_settled_alerts() -> None:
    """An alert about discrepancies ends when the last of them is closed, or turns out not to hold."""
    for found in filter(_is_settled, Alert.objects.filter(cleared_at=None, kind__in=_DISCREPANCIES_BEHIND)):
        stored = Alert.objects.filter(id=found.id, cleared_at=None)
        with transaction.atomic():
            for alert in stored.select_for_update(no_key=True):
                stop_gathering(alert)
                if _is_settled(alert):  # a payout may have joined it meanwhile
                    clear(stored)


def _is_settled(alert: Alert) -> bool:
    about = Discrepancy.objects.filter(payout=OuterRef("payout"), kind__in=_DISCREPANCIES_BEHIND[alert.what])
    # An outcome is final for its discrepancy, so news that came after it opened none, and still needs a person.
    dealt_with = about.filter(closed_at__gte=OuterRef("at"))
    payouts = payouts_of(alert)
    return payouts.exists() and not payouts.filter(Exists(about.filter(closed_at=None)) | ~Exists(dealt_with)).exists()


def _has_credentials_again(alert: Alert, last_at: datetime) -> bool:
    """Resuming proves nothing. Each kind of call that was refused must have worked since."""
    assert alert.partner
    if alert.is_the_senders:  # they are mended without our knowing
        return _pays_again(alert, last_at)
    if alert.partner.paused:
        return False
    ours = Call.objects.filter(partner=alert.partner, observation_id=None)
    its_calls = ours.filter(payout__in=payouts_of(alert).values("payout"), began_at__gt=alert.opened_at - QUIET_FOR)
    refusals = set(its_calls.filter(code=ErrorCode.AUTH).values_list("kind", "verdict").distinct())
    attempts = CountedAttempt.objects.filter(partner=alert.partner_id, at__gt=last_at).order_by("-at")
    of_latest_attempts = ours.filter(payout__in=attempts.values("payout_id")[:LATEST_ATTEMPTS])
    for kind, verdict in refusals or {(CallKind.SEND, Verdict.REFUSED)}:
        proof = Q(began_at__gt=last_at) & _proof_after(kind, verdict)
        has_worked = its_calls.filter(proof).exists() or of_latest_attempts.filter(proof).exists()
        # There may be nothing left to check, so then payments will do.
        if not (has_worked or (kind != CallKind.SEND and _pays_again(alert, last_at))):
            return False
    return True


def _proof_after(kind: str, verdict: str) -> Q:
    """A partner that takes a send and only then fails it for our credentials proves nothing by taking the next."""
    if verdict == Verdict.FAILED or kind == CallKind.CALLBACK:
        return Q(verdict=Verdict.PAID)
    answers = [Verdict.ACCEPTED, Verdict.PAID]
    return Q(kind=kind, verdict__in=answers if kind == CallKind.SEND else [*answers, Verdict.NOT_FOUND])


def _has_funds_again(alert: Alert, last_at: datetime) -> bool:
    holds = FloatHold.objects.filter(partner=alert.partner, currency__in=payouts_of(alert).values("payout__currency"))
    return not holds.exists() and _pays_again(alert, last_at)


def _has_caught_up(alert: Alert, last_at: datetime) -> bool:
    overdue = Payout.objects.filter(overdue=True)
    return _is_calm(alert, last_at, timedelta()) and not (
        overdue.filter(partner=alert.partner).exists()
        or Transfer.objects.filter(partner=alert.partner, closed=False, payout__in=overdue).exists()
    )


def _has_answered(alert: Alert, last_at: datetime) -> bool:
    awaited = Q(check_partner=alert.partner_id) | Q(control__search__awaits_word__contains=[alert.partner_id])
    return not awaiting_lookup().filter(awaited).exists()


def _trusts_not_found_again(alert: Alert, last_at: datetime) -> bool:
    waiting = Payout.objects.filter(id__in=payouts_of(alert).values("payout"), state__in=NOT_OVER)
    return not waiting.filter(control__disbelief__partner=alert.partner_id).exists()


def _pays_again(alert: Alert, last_at: datetime) -> bool:
    paid = CountedTransfer.objects.filter(partner=alert.partner_id, at__gt=last_at, outcome=TransferOutcome.PAID)
    if clock.now() > last_at + RARE_CURRENCY_FOR:
        return paid.exists()
    currencies = payouts_of(alert).values_list("payout__currency", flat=True).distinct()
    return _is_calm(alert, last_at, CALM_FOR) and all(paid.filter(currency=each).exists() for each in currencies)


def _is_calm(alert: Alert, last_at: datetime, at_first: timedelta) -> bool:
    return clock.now() >= max(last_at, alert.opened_at) + (QUIET_FOR if is_relapse(alert) else at_first)


_IS_OVER = {
    AlertKind.AUTH: _has_credentials_again,
    AlertKind.INSUFFICIENT_FUNDS: _has_funds_again,
    AlertKind.OTHER_ACCOUNT: _trusts_not_found_again,
    AlertKind.STUCK_SEARCH: _has_answered,
    AlertKind.OVERDUE: _has_caught_up,
}
