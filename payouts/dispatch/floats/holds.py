"""When a wallet runs dry its payouts wait, and go out oldest first as the balance covers them."""

from datetime import datetime, timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import QuerySet

from partners.profiles import Profile
from payouts.dispatch.floats.wallets import WalletKey, add_balance, ask_soon
from payouts.models import FloatHold
from payouts.store import db

ASK_EVERY = timedelta(seconds=2)
ASK_EVERY_BY_CALLBACK = timedelta(seconds=30)
WAIT_FOR_BALANCE = timedelta(seconds=10)  # then payouts are tried without it

# A condition on `payouts_payout AS p`.
NOT_HELD = """NOT EXISTS (
    SELECT FROM payouts_floathold AS h
    WHERE h.partner = p.partner AND h.currency = p.currency AND h.country IN ('', p.recipient ->> 'country')
        AND NOT coalesce(p.id <= h.covered_to AND p.amount <= h.balance, false) AND NOT h.trying ? p.id::text)"""

# When a hold at `partners_partner AS p` needs its balance asked for.
DUE_AT = "(SELECT min(check_at) FROM payouts_floathold WHERE partner = p.slug AND NOT is_asked)"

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
    return ASK_EVERY_BY_CALLBACK if by_callback else ASK_EVERY


def of(key: WalletKey) -> QuerySet[FloatHold]:
    holds = FloatHold.objects.filter(partner=key.partner, currency=key.currency)
    return holds.filter(country=key.country) if key.country else holds


def holds_back(payout_id: str) -> bool:
    return not db.execute(f"SELECT 1 FROM payouts_payout AS p WHERE id = $1 AND {NOT_HELD}", [payout_id])


def take_word_of_top_up(key: WalletKey, now: datetime) -> bool:
    """The balance is asked for at once. The word lifts the hold only where the partner will not say."""
    return bool(of(key).update(topped_up=True, check_at=now, is_asked=False, refuses_until=None))


def make_balances_due(profile: Profile, now: datetime) -> None:
    """For the holds that have met a new refusal, or that a person says were topped up."""
    unasked = FloatHold.objects.filter(partner=profile.slug, is_asked=False, check_at__lte=now)
    for hold in unasked.select_for_update(skip_locked=True):
        key = WalletKey.paying(profile, hold.currency, hold.country)
        add_balance(key, hold.country)
        ask_soon([key], at=now)
        hold.is_asked, hold.look_at = True, now + WAIT_FOR_BALANCE
        hold.save(update_fields=["is_asked", "look_at"])


@transaction.atomic
def review(key: WalletKey, balance: Decimal | None, asked_at: datetime, *, has_risen: bool, may_be_stale: bool) -> None:
    """A balance is gone by once it has explained a refusal, or risen since. Fees, say, can make it mislead."""
    holds = list(of(key).filter(check_at__lte=asked_at).select_for_update().order_by("country"))
    these = FloatHold.objects.filter(id__in=[hold.id for hold in holds])
    if not holds:
        return
    if balance is None:
        these.filter(topped_up=True).delete()
        these.update(balance=None, covered_to=None, look_at=asked_at)
        return
    ((covered_to, waiting, covers_all),) = db.execute(_COVERED, [*key, balance])
    is_credible = has_risen or any(
        each.topped_up or each.balance is not None or balance < each.needed for each in holds
    )
    if waiting and not is_credible:
        these.update(look_at=asked_at)
        return
    # Countries that share a balance share one hold, so that it covers no payout twice.
    hold, *others = holds
    for other in others:
        other.delete()
    # While it falls, payouts have left since the asking, and what it says is no longer all there.
    if may_be_stale and not hold.topped_up and hold.balance is not None and balance < hold.balance:
        hold.balance = balance
        hold.save()
    elif covers_all if waiting else balance >= hold.needed:
        hold.delete()
    elif key.country == hold.country or not of(key).filter(country="").exists():
        hold.country, hold.balance, hold.covered_to = key.country, balance, covered_to
        hold.topped_up, hold.trying = False, []
        hold.save()
