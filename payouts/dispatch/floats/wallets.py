"""Which wallets we have at each partner, and their balances: asking for one at a time, and recording the answers."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Least

from partners.adapters.base import CallingAdapter, Wallet
from partners.client import read_balance
from partners.errors import ErrorCode, PartnerError
from partners.models import Route
from partners.profiles import Profile
from partners.rules import Response
from payouts.base import clock
from payouts.base.calendar import TimeUnit
from payouts.dispatch.call_results import MISSED, AccountCallResult
from payouts.dispatch.floats import WalletKey, holds
from payouts.jobs.queues import wake_dispatchers
from payouts.models import Balance, FloatHold, SlaSum
from payouts.policy.states import TransferOutcome

IN_USE_FOR = timedelta(days=7)  # after it last paid, a wallet that no route pays from
ASK_EVERY = timedelta(minutes=5)
# A vendor that takes a request and then refuses its password by callback may lock it after a few more.
ASK_AFTER_REFUSAL = timedelta(days=1)
WAIT_FOR_BALANCE = timedelta(seconds=10)  # then payouts are tried without it

# When something of `partners_partner AS p` is next to be claimed. Null if nothing is.
BALANCE_DUE_AT = """(
    SELECT least(min(answer_by), greatest(min(due_at), max(calling_until)))
    FROM payouts_balance WHERE partner = p.slug)"""


def wallets_at(profiles: Mapping[str, Profile]) -> dict[WalletKey, list[str]]:
    """Those that a route pays from, that have lately paid, or that are held, with the countries that each pays in."""
    paid = SlaSum.objects.filter(
        measure=SlaSum.VALUE_MEASURE,
        span=TimeUnit.DAY,
        start__gt=clock.now() - IN_USE_FOR,
        key__startswith=f"{TransferOutcome.PAID}:",
    )
    wallets: dict[WalletKey, list[str]] = {}
    for rows in (Route.objects.all(), paid, FloatHold.objects.all()):
        corridors = rows.filter(partner__in=profiles).values_list("partner", "currency", "country")
        for slug, currency, country in corridors.order_by("country").distinct():
            countries = wallets.setdefault(WalletKey.paying(profiles[slug], currency, country), [])
            if country and country not in countries:
                countries.append(country)
    return dict(sorted(wallets.items()))


def keep_balances(profiles: Mapping[str, Profile]) -> None:
    """Gives each wallet of these partners a balance to be asked for, where the partner can be called."""
    wallets = wallets_at({slug: profile for slug, profile in profiles.items() if profile.settings.can_check})
    stored = {WalletKey.of(each): each for each in Balance.objects.filter(partner__in=profiles)}
    Balance.objects.filter(id__in=[each.id for key, each in stored.items() if key not in wallets]).delete()
    for key, countries in wallets.items():
        if key not in stored:
            _add_balance(key, countries[0] if countries else "")
        elif countries and stored[key].asked_for != countries[0]:
            Balance.objects.filter(id=stored[key].id).update(asked_for=countries[0])
    ask_soon(key for key, each in stored.items() if each.asked_at and each.asked_at < profiles[key.partner].changed_at)


def ask_soon(keys: Iterable[WalletKey], at: datetime | None = None) -> None:
    for key in keys:
        Balance.objects.filter(**key._asdict()).update(due_at=Least(F("due_at"), at or clock.now()))
        wake_dispatchers()


def ask_for_all(profiles: Mapping[str, Profile]) -> None:
    keep_balances(profiles)
    ask_soon(map(WalletKey.of, Balance.objects.filter(partner__in=profiles)))


def claim_balance(profile: Profile, now: datetime) -> Balance | None:
    """The balance that this worker is to ask for. The partner's throttle is locked."""
    _ask_for_held_wallets(profile, now)
    balances = Balance.objects.filter(partner=profile.slug)
    unlocked = balances.select_for_update(skip_locked=True)
    for missed in unlocked.filter(answer_by__lte=now):
        assert missed.asked_at
        record_balance(profile, missed.id, missed.asked_at, MISSED)
    if balances.filter(calling_until__gt=now).exists():
        return None
    if balance := unlocked.filter(due_at__lte=now).order_by("due_at").first():
        settings = profile.settings
        balance.asked_at, balance.calling_until = now, now + timedelta(seconds=settings.lease_seconds)
        wait = timedelta(seconds=settings.answer_within_seconds if _comes_by_callback(profile) else 0)
        balance.answer_by = balance.calling_until + wait
        balance.due_at = max(now + ASK_EVERY, balance.answer_by)
        balance.save()
    return balance


def wallet_of(balance: Balance) -> Wallet:
    return Wallet(balance.asked_for, balance.currency)


def end_balance_call(profile: Profile, asked: Balance, answer: Decimal | AccountCallResult | None) -> None:
    """With no answer, one is to come by callback."""
    assert asked.asked_at
    if answer is not None:
        record_balance(profile, asked.id, asked.asked_at, answer)
    Balance.objects.filter(id=asked.id, asked_at=asked.asked_at).update(calling_until=None)


def apply_balance_callback(profile: Profile, balance_id: int, asked_at: datetime, response: Response) -> None:
    asked = Balance.objects.filter(id=balance_id, partner=profile.slug).first()
    if asked is None or not _comes_by_callback(profile):
        return
    try:
        record_balance(profile, balance_id, asked_at, read_balance(profile, response, wallet_of(asked)))
    except PartnerError as error:
        record_balance(profile, balance_id, asked_at, AccountCallResult.of_error(error))
        if error.code is ErrorCode.AUTH:
            refused = Balance.objects.filter(id=balance_id, asked_at=asked_at).exclude(amount_at=asked_at)
            refused.update(due_at=clock.now() + ASK_AFTER_REFUSAL)


def record_balance(profile: Profile, balance_id: int, asked_at: datetime, answer: Decimal | AccountCallResult) -> None:
    """An answer replaces only those to earlier requests, or an error in place of its own amount."""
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
            result = answer if isinstance(answer, AccountCallResult) else AccountCallResult()
            balance.answer, balance.answer_at = result.stored, asked_at
        if asked_at == balance.asked_at:
            balance.answer_by = None
        if holds.holds_on(WalletKey.of(balance)).exists():
            balance.due_at = min(balance.due_at, clock.now() + holds.ask_every(_comes_by_callback(profile)))
        balance.save()
    holds.apply_balance(
        WalletKey.of(balance), amount, asked_at, has_risen=has_risen, may_be_stale=_comes_by_callback(profile)
    )


def _ask_for_held_wallets(profile: Profile, now: datetime) -> None:
    """For the holds that have met a new refusal, or that a person says were topped up."""
    unasked = FloatHold.objects.filter(partner=profile.slug, is_asked=False, check_at__lte=now)
    for hold in unasked.select_for_update(skip_locked=True):
        key = WalletKey.paying(profile, hold.currency, hold.country)
        _add_balance(key, hold.country)
        ask_soon([key], at=now)
        hold.is_asked, hold.look_at = True, now + WAIT_FOR_BALANCE
        hold.save(update_fields=["is_asked", "look_at"])


def _add_balance(key: WalletKey, asked_for: str) -> None:
    now, (slug, currency, country) = clock.now(), key
    balance = Balance(
        partner_id=slug, currency=currency, country=country, asked_for=asked_for, created_at=now, due_at=now
    )
    Balance.objects.bulk_create([balance], ignore_conflicts=True)


def _comes_by_callback(profile: Profile) -> bool:
    return isinstance(profile.adapter, CallingAdapter) and profile.adapter.balance_comes_by_callback
