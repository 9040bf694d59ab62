"""When a wallet runs dry its payouts wait, and go out oldest first as the balance covers them."""

from datetime import datetime, timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import QuerySet

from partners.profiles import Profile
from payouts import store
from payouts.dispatch.wallets import WalletKey, add_balance, ask_soon
from payouts.models import FloatHold

ASK_EVERY = timedelta(seconds=2)
ASK_EVERY_BY_CALLBACK = timedelta(seconds=30)

# A condition on `payouts_payout AS p`.
NOT_HELD = """NOT EXISTS (
    SELECT FROM payouts_floathold AS h
    WHERE h.partner = p.partner AND h.currency = p.currency AND h.country IN ('', p.recipient ->> 'country')
        AND (h.covered_to IS NULL OR p.id > h.covered_to))"""

# When a hold at `partners_partner AS p` needs its balance asked for.
DUE_AT = "(SELECT min(check_at) FROM payouts_floathold WHERE partner = p.slug AND NOT is_asked)"

_COVERED = """
    SELECT (array_agg(id ORDER BY id DESC) FILTER (WHERE running <= $4))[1], count(*), bool_and(running <= $4)
    FROM (
        SELECT id, sum(amount) OVER (ORDER BY id) AS running FROM payouts_payout
        WHERE partner = $1 AND currency = $2 AND $3 IN ('', recipient ->> 'country') AND NOT watched
            AND (send_at IS NOT NULL OR state = 'sending')) AS waiting
"""


def ask_every(by_callback: bool) -> timedelta:
    return ASK_EVERY_BY_CALLBACK if by_callback else ASK_EVERY


def of(key: WalletKey) -> QuerySet[FloatHold]:
    holds = FloatHold.objects.filter(partner=key.partner, currency=key.currency)
    return holds.filter(country=key.country) if key.country else holds


def make_balances_due(profile: Profile, now: datetime) -> None:
    """For the holds that are new, or that a person says were topped up."""
    unasked = FloatHold.objects.filter(partner=profile.slug, is_asked=False, check_at__lte=now)
    for hold in unasked.select_for_update(skip_locked=True):
        key = WalletKey.paying(profile, hold.currency, hold.country)
        add_balance(key, hold.country)
        ask_soon([key], at=now)
        hold.is_asked = True
        hold.save(update_fields=["is_asked"])


@transaction.atomic
def review(key: WalletKey, balance: Decimal | None, asked_at: datetime, *, may_be_stale: bool) -> None:
    """A hold lasts only while the balance confirms it. Once confirmed, silence lifts it only on a person's word."""
    holds = []
    for hold in of(key).filter(check_at__lte=asked_at).select_for_update().order_by("country"):
        is_unfounded = hold.balance is None and (balance is None or balance >= hold.needed)
        if is_unfounded or (hold.topped_up and balance is None):
            hold.delete()
        else:
            holds.append(hold)
    if not holds or balance is None:
        return
    # Countries that share a balance share one hold, so that it covers no payout twice.
    hold, *others = holds
    for other in others:
        other.delete()
    # While it falls, payouts have left since the asking, and what it says is no longer all there.
    if may_be_stale and not hold.topped_up and hold.balance is not None and balance < hold.balance:
        hold.balance = balance
        hold.save()
        return
    ((covered_to, waiting, covers_all),) = store.execute(_COVERED, [*key, balance])
    if covers_all if waiting else balance >= hold.needed:
        hold.delete()
    elif key.country == hold.country or not of(key).filter(country="").exists():
        hold.country, hold.balance, hold.covered_to, hold.topped_up = key.country, balance, covered_to, False
        hold.save()
