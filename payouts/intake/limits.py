"""Holds an ordered payout that is over its currency's ceiling, or past its API key's daily total."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal

from django.db import transaction
from django.utils import timezone

from payouts import models
from payouts.approvals import two_people
from payouts.base import clock
from payouts.base.ids import first_id
from payouts.policy.facts import HoldForApproval
from payouts.policy.snapshot import Payout
from payouts.policy.states import Reason
from payouts.store import db

# Given the holds by id, it returns the payouts that were new.
_StoreNew = Callable[[Mapping[str, HoldForApproval]], list[Payout]]

# A total that is new starts from what its key has already ordered that day.
_BEFORE_THE_LIMIT = """(
    SELECT coalesce(sum(p.amount), 0) FROM payouts_payout AS p
    WHERE p.id >= $1 AND p.counted_for_key = limits.key_id AND p.currency = limits.currency)"""
# It locks each sum, in one order. A request that began before midnight and gets here late does not turn the day back.
_LEFT_TODAY = f"""
    WITH limits AS (
        SELECT * FROM payouts_dailytotal WHERE key_id = $4 AND currency = ANY($2::text[]) ORDER BY id FOR KEY SHARE),
    locked AS (
        INSERT INTO payouts_daysorders AS o (limit_id, day, amount)
        SELECT id, $3, CASE WHEN id IN (SELECT limit_id FROM payouts_daysorders) THEN 0 ELSE {_BEFORE_THE_LIMIT} END
        FROM limits ORDER BY id
        ON CONFLICT (limit_id) DO UPDATE
        SET day = greatest(o.day, $3), amount = CASE WHEN o.day < $3 THEN 0 ELSE o.amount END
        RETURNING limit_id, amount)
    SELECT currency, id, limits.amount, limits.amount - locked.amount FROM limits JOIN locked ON limit_id = id
"""
_ADD = "UPDATE payouts_daysorders SET amount = amount + $2 WHERE limit_id = $1"


def _today() -> date:
    return timezone.localdate(clock.now(), timezone.get_default_timezone())


def ordered_today(limit: models.DailyTotal) -> Decimal:
    day = _today()
    if counted := models.DailyTotalUsage.objects.filter(limit=limit).first():
        return counted.amount if counted.day >= day else Decimal()
    query = f"SELECT {_BEFORE_THE_LIMIT} FROM payouts_dailytotal AS limits WHERE id = $2"
    return Decimal(db.execute(query, [_first_id_of(day), limit.pk])[0][0])


def _first_id_of(day: date) -> str:
    return first_id(datetime.combine(day, time(), timezone.get_default_timezone()))


def has_limits() -> bool:
    return db.execute("SELECT EXISTS (TABLE payouts_ceiling) OR EXISTS (TABLE payouts_dailytotal)") == [(True,)]


def ceilings() -> dict[str, Decimal]:
    return dict(db.execute("SELECT currency, amount FROM payouts_ceiling"))


def store_within_limits(payouts: Sequence[Payout], key_id: int | None, store_new: _StoreNew) -> list[Payout]:
    """Returns those that were new. Only they count towards the day, so a repeat costs nothing."""
    most = ceilings()
    holds = {
        each.id: HoldForApproval(Reason.OVER_CEILING, limit=most[each.currency], key=key_id)
        for each in payouts
        if each.amount > most.get(each.currency, each.amount)
    }
    with transaction.atomic():
        day, currencies = _today(), list({each.currency for each in payouts})
        limits = db.execute(_LEFT_TODAY, [_first_id_of(day), currencies, day, key_id])
        references = [each.reference for each in payouts] if limits else []
        known = set(models.Payout.objects.filter(reference__in=references).values_list("reference", flat=True))
        counted = [each for each in payouts if each.id not in holds and each.reference not in known]
        for currency, _, daily_total, left in limits:
            for payout in (each for each in counted if each.currency == currency):
                if payout.amount > left:
                    holds[payout.id] = HoldForApproval(Reason.OVER_DAILY_TOTAL, limit=daily_total, key=key_id)
                else:
                    left -= payout.amount
        stored = store_new(holds)
        _ask_approval([each for each in stored if each.id in holds], key_id)
        for currency, limit_id, *_ in limits:
            passed = sum(each.amount for each in stored if each.currency == currency and each.id not in holds)
            db.execute(_ADD, [limit_id, passed])
    return stored


def _ask_approval(held: Sequence[Payout], key_id: int | None) -> None:
    """Whoever was shown the key could be ordering with it, and so cannot be the one who approves."""
    if held and key_id and (maker := models.ApiKey.objects.get(pk=key_id).made_by):
        kind = models.ApprovalKind.HELD_PAYOUT
        is_of_two = two_people.takes_two(kind, maker)
        models.Approval.objects.bulk_create(
            two_people.unsaved_approval(kind, maker, takes_two=is_of_two, payout_id=each.id) for each in held
        )
