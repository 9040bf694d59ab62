"""When a wallet runs dry its payouts are held, and go out oldest first as its balance covers them.

Where no balance tells what it can pay, a trial finds out: one payout is tried, then two, then four. A refusal opens the
hold or ends the trial, in the statement that stores it, and sets when payouts of that size are tried again.
"""

from datetime import datetime, timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import Q, QuerySet

from payouts.dispatch.floats import WalletKey, payouts_of
from payouts.models import AlertPayout, FloatHold, Payout
from payouts.policy.change import alert_key
from payouts.policy.states import AlertKind, State
from payouts.store import db

ASK_WHILE_HELD = timedelta(seconds=2)
ASK_WHILE_HELD_BY_CALLBACK = timedelta(seconds=30)
LARGEST_TRIAL = 512  # a wallet that has taken this many in one go is dry no longer
TRIAL_TIMEOUT = timedelta(minutes=1)  # for a trial's outcome, so that one slow payout holds up no other
LOOK_WHILE_TRYING = timedelta(milliseconds=200)
LOOK_WHILE_WAITING = timedelta(seconds=2)

# A condition on `payouts_payout AS p`.
NOT_HELD = """NOT EXISTS (
    SELECT FROM payouts_floathold AS h
    WHERE h.partner = p.partner AND h.currency = p.currency AND h.country IN ('', p.recipient ->> 'country')
        AND NOT coalesce(p.id <= h.covered_to AND p.amount <= h.balance, false) AND NOT h.trying ? p.id::text)"""

# When a hold at `partners_partner AS p` needs its balance asked for.
HOLD_DUE_AT = "(SELECT min(check_at) FROM payouts_floathold WHERE partner = p.slug AND NOT is_asked)"
# When a hold at `partners_partner AS p` is next to be looked at.
TRIAL_DUE_AT = "(SELECT min(look_at) FROM payouts_floathold WHERE partner = p.slug AND balance IS NULL)"

# A payout that is larger than the whole balance holds up no other.
_COVERED = """
    SELECT (array_agg(id ORDER BY id DESC) FILTER (WHERE is_covered))[1], count(*), bool_and(is_covered)
    FROM (
        SELECT id, amount <= $4 AND sum(amount) FILTER (WHERE amount <= $4) OVER (ORDER BY id) <= $4 AS is_covered
        FROM payouts_payout
        WHERE partner = $1 AND currency = $2 AND $3 IN ('', recipient ->> 'country') AND NOT watched
            AND (send_at IS NOT NULL OR state = 'sending')) AS waiting
"""


def ask_every(by_callback: bool) -> timedelta:
    return ASK_WHILE_HELD_BY_CALLBACK if by_callback else ASK_WHILE_HELD


def holds_on(key: WalletKey) -> QuerySet[FloatHold]:
    holds = FloatHold.objects.filter(partner=key.partner, currency=key.currency)
    return holds.filter(country=key.country) if key.country else holds


def dry_holds() -> QuerySet[FloatHold]:
    """Those that people are told of."""
    return FloatHold.objects.filter(is_suspected=False)


def is_held_back(payout_id: str) -> bool:
    return not db.execute(f"SELECT 1 FROM payouts_payout AS p WHERE id = $1 AND {NOT_HELD}", [payout_id])


def note_top_up(key: WalletKey, now: datetime) -> bool:
    """The balance is asked for at once. A person's word lifts the hold only where the partner gives none."""
    return bool(holds_on(key).update(topped_up=True, check_at=now, is_asked=False, refuses_until=None))


@transaction.atomic
def apply_balance(
    key: WalletKey, balance: Decimal | None, asked_at: datetime, *, has_risen: bool, may_be_stale: bool
) -> None:
    """A balance is trusted once it has explained a refusal, or risen since. Fees, say, can make it mislead."""
    holds = list(holds_on(key).filter(check_at__lte=asked_at).select_for_update().order_by("country"))
    these = FloatHold.objects.filter(id__in=[hold.id for hold in holds])
    if not holds:
        return
    if balance is None:
        these.filter(Q(topped_up=True) | Q(is_suspected=True)).delete()
        these.update(balance=None, covered_to=None, look_at=asked_at)
        return
    ((covered_to, waiting, covers_all),) = db.execute(_COVERED, [*key, balance])
    is_credible = (
        has_risen
        or all(each.is_suspected for each in holds)
        or any(each.topped_up or each.balance is not None or balance < each.needed for each in holds)
    )
    if waiting and not is_credible:
        these.update(look_at=asked_at)
        return
    # Countries that share a balance share one hold, so that it covers no payout twice.
    hold, *others = holds
    for other in others:
        other.delete()
    # While it falls, payouts have left since it was asked for, and what it says is no longer all there.
    if may_be_stale and not hold.topped_up and hold.balance is not None and balance < hold.balance:
        hold.balance = balance
        hold.save()
    elif covers_all if waiting else balance >= hold.needed:
        hold.delete()
    elif key.country == hold.country or not holds_on(key).filter(country="").exists():
        hold.country, hold.balance, hold.covered_to = key.country, balance, covered_to
        hold.topped_up, hold.trying = False, []
        hold.is_suspected = hold.is_suspected and not _alert_if_any_waits(key, asked_at)
        hold.save()


def _alert_if_any_waits(key: WalletKey, at: datetime) -> bool:
    """No refusal has opened the alert. A job does, on finding a payout that belongs to it."""
    if first := payouts_of(key).filter(send_at__isnull=False).order_by("id").first():
        message = f"A payout failed, and our float has too little {key.currency} for those that wait."
        its_key = alert_key(AlertKind.INSUFFICIENT_FUNDS, key.partner, key.currency)
        AlertPayout.objects.create(key=its_key, payout=first, message=message, at=at)
    return first is not None


def advance_trials(partner: str, now: datetime) -> None:
    """The partner's throttle is locked, so there is one trial however many workers there are."""
    due = FloatHold.objects.filter(partner=partner, balance=None, look_at__lte=now)
    for hold in due.select_for_update(skip_locked=True):
        if _step_trial(hold, now):
            hold.delete()
        else:
            hold.look_at = now + (LOOK_WHILE_TRYING if hold.trying else LOOK_WHILE_WAITING)
            hold.save()


def _step_trial(hold: FloatHold, now: datetime) -> bool:
    """Chooses the next payouts to try, once the last have their outcome. Returns whether the hold can be lifted."""
    tried = Payout.objects.filter(id__in=hold.trying)
    is_unanswered = tried.filter(state__in=[State.QUEUED, State.SENDING, State.UNSURE]).exists()
    may_yet_fail = is_unanswered or (hold.fails_later and tried.filter(state=State.PENDING).exists())
    if may_yet_fail and hold.tried_at and now < hold.tried_at + TRIAL_TIMEOUT:
        return False

    waiting = payouts_of(WalletKey.of(hold)).filter(send_at__isnull=False).exclude(id__in=hold.trying)
    too_large = hold.needed if hold.refuses_until and now < hold.refuses_until else None
    if is_unanswered or not hold.trying:
        # The smallest is the likeliest to be taken, and if it is refused so would the others be.
        chosen = _ready(waiting, too_large, now).order_by("amount", "tries", "id")[:1]
    else:
        size = 2 * len(hold.trying)
        is_all_that_waits = size > LARGEST_TRIAL or not waiting[size:].exists()
        if is_all_that_waits and not (too_large and waiting.filter(amount__gte=too_large).exists()):
            return True
        chosen = _ready(waiting, too_large, now).order_by("id")[: min(size, LARGEST_TRIAL)]
    hold.trying, hold.tried_at = [str(each) for each in chosen.values_list("id", flat=True)], now
    return False


def _ready(waiting: QuerySet[Payout], too_large: Decimal | None, now: datetime) -> QuerySet[Payout]:
    return waiting.filter(Q(amount__lt=too_large) if too_large else Q(), send_at__lte=now)
