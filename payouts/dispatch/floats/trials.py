"""Where no balance tells what a held wallet can pay, its payouts find out: one is tried, then two, then four.

A refusal ends the trial, in the statement that stores it, and sets when payouts of that size are tried again.
"""

from datetime import datetime, timedelta
from decimal import Decimal

from django.db.models import Q, QuerySet

from payouts.dispatch.floats.wallets import WalletKey, payouts_of
from payouts.models import FloatHold, Payout
from payouts.policy.states import State

LARGEST_TRIAL = 512  # a wallet that has taken this many in one go is dry no longer
PATIENCE = timedelta(minutes=1)  # for a trial's outcome, so that one slow payout holds up no other
LOOK_WHILE_TRYING = timedelta(milliseconds=200)
LOOK_WHILE_WAITING = timedelta(seconds=2)

# When a hold at `partners_partner AS p` is next to be looked at.
DUE_AT = "(SELECT min(look_at) FROM payouts_floathold WHERE partner = p.slug AND balance IS NULL)"


def advance(partner: str, now: datetime) -> None:
    """The partner's gate is locked, so there is one trial however many workers there are."""
    due = FloatHold.objects.filter(partner=partner, balance=None, look_at__lte=now)
    for hold in due.select_for_update(skip_locked=True):
        if _is_over(hold, now):
            hold.delete()
        else:
            hold.look_at = now + (LOOK_WHILE_TRYING if hold.trying else LOOK_WHILE_WAITING)
            hold.save()


def _is_over(hold: FloatHold, now: datetime) -> bool:
    """Otherwise, chooses the next payouts to try, once the last have their outcome."""
    tried = Payout.objects.filter(id__in=hold.trying)
    is_unanswered = tried.filter(state__in=[State.QUEUED, State.SENDING, State.UNSURE]).exists()
    may_yet_fail = is_unanswered or (hold.fails_later and tried.filter(state=State.PENDING).exists())
    if may_yet_fail and hold.tried_at and now < hold.tried_at + PATIENCE:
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
