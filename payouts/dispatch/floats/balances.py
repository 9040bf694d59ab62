"""Asking for balances, one of a partner's at a time, and recording the answers."""

from datetime import datetime, timedelta
from decimal import Decimal

from django.db import transaction

from partners.adapters.base import CallingAdapter, Wallet
from partners.balances import read_balance
from partners.errors import ErrorCode, PartnerError
from partners.profiles import Profile
from partners.rules import Response
from payouts.base import clock
from payouts.dispatch.call_results import MISSED, AccountCallResult
from payouts.dispatch.floats import holds
from payouts.dispatch.floats.wallets import WalletKey
from payouts.models import Balance

ASK_EVERY = timedelta(minutes=5)
# A vendor that takes a request and then refuses its password by callback may lock it after a few more.
ASK_AFTER_REFUSAL = timedelta(days=1)

# When something of `partners_partner AS p` is next to be claimed. Null if nothing is.
DUE_AT = """(
    SELECT least(min(answer_by), greatest(min(due_at), max(calling_until)))
    FROM payouts_balance WHERE partner = p.slug)"""


def comes_by_callback(profile: Profile) -> bool:
    return isinstance(profile.adapter, CallingAdapter) and profile.adapter.balance_comes_by_callback


def wallet_of(balance: Balance) -> Wallet:
    return Wallet(balance.asked_for, balance.currency)


def claim(profile: Profile, now: datetime) -> Balance | None:
    """The balance that this worker is to ask for. The partner's gate is locked."""
    holds.make_balances_due(profile, now)
    balances = Balance.objects.filter(partner=profile.slug)
    unlocked = balances.select_for_update(skip_locked=True)
    for missed in unlocked.filter(answer_by__lte=now):
        assert missed.asked_at
        record(profile, missed.id, missed.asked_at, MISSED)
    if balances.filter(calling_until__gt=now).exists():
        return None
    if balance := unlocked.filter(due_at__lte=now).order_by("due_at").first():
        settings = profile.settings
        balance.asked_at, balance.calling_until = now, now + timedelta(seconds=settings.lease_seconds)
        wait = timedelta(seconds=settings.answer_within_seconds if comes_by_callback(profile) else 0)
        balance.answer_by = balance.calling_until + wait
        balance.due_at = max(now + ASK_EVERY, balance.answer_by)
        balance.save()
    return balance


def end_call(profile: Profile, asked: Balance, answer: Decimal | AccountCallResult | None) -> None:
    """With no answer, one is to come by callback."""
    assert asked.asked_at
    if answer is not None:
        record(profile, asked.id, asked.asked_at, answer)
    Balance.objects.filter(id=asked.id, asked_at=asked.asked_at).update(calling_until=None)


def take_callback(profile: Profile, balance_id: int, asked_at: datetime, response: Response) -> None:
    asked = Balance.objects.filter(id=balance_id, partner=profile.slug).first()
    if asked is None or not comes_by_callback(profile):
        return
    try:
        record(profile, balance_id, asked_at, read_balance(profile, response, wallet_of(asked)))
    except PartnerError as error:
        record(profile, balance_id, asked_at, AccountCallResult.of_error(error))
        if error.code is ErrorCode.AUTH:
            refused = Balance.objects.filter(id=balance_id, asked_at=asked_at).exclude(amount_at=asked_at)
            refused.update(due_at=clock.now() + ASK_AFTER_REFUSAL)


def record(profile: Profile, balance_id: int, asked_at: datetime, answer: Decimal | AccountCallResult) -> None:
    """An answer replaces only those to earlier askings, or an error in place of its own amount."""
    amount = answer if isinstance(answer, Decimal) else None
    with transaction.atomic():
        balance = Balance.objects.select_for_update().filter(id=balance_id).first()
        if balance is None:
            return
        last_at = balance.answer_at if amount is None else balance.amount_at
        if last_at and asked_at <= last_at:
            return
        has_risen = amount is not None and balance.amount is not None and amount > balance.amount
        if amount is not None:
            balance.amount, balance.amount_at = amount, asked_at
        if balance.answer_at is None or asked_at >= balance.answer_at:
            balance.answer, balance.answer_at = (
                (answer if isinstance(answer, AccountCallResult) else AccountCallResult()).stored,
                asked_at,
            )
        if asked_at == balance.asked_at:
            balance.answer_by = None
        if holds.of(WalletKey.of(balance)).exists():
            balance.due_at = min(balance.due_at, clock.now() + holds.ask_every(comes_by_callback(profile)))
        balance.save()
    holds.review(WalletKey.of(balance), amount, asked_at, has_risen=has_risen, may_be_stale=comes_by_callback(profile))
