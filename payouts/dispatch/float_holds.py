"""When a wallet runs dry its payouts wait, and go out oldest first as the balance covers them."""

from datetime import datetime, timedelta
from decimal import Decimal

from partners.profiles import Profile
from payouts import clock, store
from payouts.models import FloatHold

ASK_EVERY = timedelta(seconds=2)

# A condition on `payouts_payout AS p`.
NOT_HELD = """NOT EXISTS (
    SELECT FROM payouts_floathold AS h
    WHERE h.partner = p.partner AND h.currency = p.currency AND h.country = p.recipient ->> 'country'
        AND (h.covered_to IS NULL OR p.id > h.covered_to))"""

_COVERED = """
    SELECT (array_agg(id ORDER BY id DESC) FILTER (WHERE running <= $4))[1], count(*), bool_and(running <= $4)
    FROM (
        SELECT id, sum(amount) OVER (ORDER BY id) AS running FROM payouts_payout
        WHERE partner = $1 AND recipient ->> 'country' = $2 AND currency = $3 AND NOT watched
            AND (send_at IS NOT NULL OR state = 'sending')) AS waiting
"""


def claim_due(profile: Profile, now: datetime) -> list[FloatHold]:
    """The holds whose balance this worker is to ask for."""
    holds = list(FloatHold.objects.filter(partner=profile.slug, check_at__lte=now))
    if holds:
        until = now + timedelta(seconds=profile.terms.lease_seconds)
        FloatHold.objects.filter(id__in=[hold.id for hold in holds]).update(check_at=until)
    return holds


def review(hold: FloatHold, balance: Decimal | None) -> None:
    """A hold lasts only while the balance confirms it. Once confirmed, silence lifts it only on a person's word."""
    stored = FloatHold.objects.filter(id=hold.id)
    next_at = clock.now() + ASK_EVERY
    is_unfounded = hold.balance is None and (balance is None or balance >= hold.needed)
    if is_unfounded or (hold.topped_up and balance is None):
        stored.delete()
    elif balance is None:
        stored.update(check_at=next_at)
    else:
        ((covered_to, waiting, covers_all),) = store.execute(
            _COVERED, [hold.partner_id, hold.country, hold.currency, balance]
        )
        if covers_all if waiting else balance >= hold.needed:
            stored.delete()
        else:
            stored.update(balance=balance, covered_to=covered_to, check_at=next_at, topped_up=False)
