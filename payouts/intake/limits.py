"""Holds an ordered payout that is over its currency's ceiling, or past its API key's daily total."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from decimal import Decimal

from django.db import transaction
from django.utils import timezone

from payouts import clock, models, store
from payouts.policy.facts import Hold
from payouts.policy.snapshot import Payout
from payouts.policy.states import Reason

Storing = Callable[[Mapping[str, Hold]], list[Payout]]  # given the holds by id, it returns the payouts that were new

# It locks each sum, in one order. A request that began before midnight and gets here late does not turn the day back.
_LEFT_TODAY = """
    WITH limits AS (
        SELECT * FROM payouts_dailytotal WHERE key_id = $1 AND currency = ANY($2::text[]) ORDER BY id FOR KEY SHARE),
    locked AS (
        INSERT INTO payouts_daysorders AS o (limit_id, day, amount) SELECT id, $3, 0 FROM limits ORDER BY id
        ON CONFLICT (limit_id) DO UPDATE
        SET day = greatest(o.day, $3), amount = CASE WHEN o.day < $3 THEN 0 ELSE o.amount END
        RETURNING limit_id, amount)
    SELECT currency, id, limits.amount - locked.amount FROM limits JOIN locked ON limit_id = id
"""
_ADD = "UPDATE payouts_daysorders SET amount = amount + $2 WHERE limit_id = $1"


def today() -> date:
    return timezone.localdate(clock.now(), timezone.get_default_timezone())


def has_limits() -> bool:
    return store.execute("SELECT EXISTS (TABLE payouts_ceiling) OR EXISTS (TABLE payouts_dailytotal)") == [(True,)]


def ceilings() -> dict[str, Decimal]:
    return dict(store.execute("SELECT currency, amount FROM payouts_ceiling"))


def store_within_limits(payouts: Sequence[Payout], key_id: int | None, store_new: Storing) -> list[Payout]:
    """Returns those that were new. Only they count towards the day, so a repeat costs nothing."""
    most = ceilings()
    holds = {
        each.id: Hold(Reason.OVER_CEILING) for each in payouts if each.amount > most.get(each.currency, each.amount)
    }
    with transaction.atomic():
        limits = store.execute(_LEFT_TODAY, [key_id, list({each.currency for each in payouts}), today()])
        references = [each.reference for each in payouts] if limits else []
        known = set(models.Payout.objects.filter(reference__in=references).values_list("reference", flat=True))
        counted = [each for each in payouts if each.id not in holds and each.reference not in known]
        for currency, _, left in limits:
            for payout in (each for each in counted if each.currency == currency):
                if payout.amount > left:
                    holds[payout.id] = Hold(Reason.OVER_DAILY_TOTAL)
                else:
                    left -= payout.amount
        stored = store_new(holds)
        for currency, limit_id, _ in limits:
            passed = sum(each.amount for each in stored if each.currency == currency and each.id not in holds)
            store.execute(_ADD, [limit_id, passed])
    return stored
