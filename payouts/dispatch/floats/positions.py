"""Each wallet's balance, against what it has yet to pay and how fast it is being spent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import ROUND_UP, Decimal
from typing import Any

from partners.codes import EXPONENTS
from partners.profiles import Profile
from payouts.base import clock
from payouts.base.calendar import DAY, HOUR, Calendar, TimeUnit
from payouts.dispatch.call_results import AccountCallResult
from payouts.dispatch.floats import WalletKey
from payouts.dispatch.floats.wallets import wallets_at
from payouts.models import Balance, FloatHold, SlaSumsState
from payouts.store import db

STALE_AFTER = timedelta(minutes=30)  # several askings have failed by then
RATE_WINDOWS = (2 * HOUR, DAY)  # the faster counts, so that neither a quiet night nor a slow day hides a rush
LONGEST = timedelta(days=365)

_WAITING = """
    SELECT partner, currency, recipient ->> 'country', count(*), sum(amount) FROM payouts_payout
    WHERE {} GROUP BY 1, 2, 3"""
_QUEUED = _WAITING.format("send_at IS NOT NULL")
_SENDING = _WAITING.format("state = 'sending' AND send_at IS NULL")
_PENDING = _WAITING.format("state = 'pending' AND send_at IS NULL")
_PAID = """
    SELECT partner, currency, country, sum(total) FROM payouts_sum
    WHERE measure = 'value' AND span = 'hour' AND partner = ANY($1) AND start >= $2 AND key = 'paid:' || currency
    GROUP BY 1, 2, 3"""
_SENT_SINCE = """
    SELECT coalesce(sum(amount), 0) FROM payouts_countedtransfer
    WHERE partner = $1 AND currency = $2 AND $3 IN ('', country) AND at >= $4 AND outcome IN ('paid', 'open')"""


@dataclass
class CountAndAmount:
    count: int = 0
    amount: Decimal = Decimal()


@dataclass
class Position:
    key: WalletKey
    profile: Profile
    countries: list[str]
    balance: Balance | None = None
    is_held: bool = False
    queued: CountAndAmount = field(default_factory=CountAndAmount)
    in_flight: CountAndAmount = field(default_factory=CountAndAmount)
    owed: Decimal = Decimal()  # what is queued or being sent. A partner has taken what is pending off the balance.
    sent_since: Decimal = Decimal()  # since the balance was asked for
    hourly: Decimal = Decimal()
    is_known: bool = False  # whether the balance is recent enough to go by

    @property
    def spare(self) -> Decimal | None:
        """What will be left once everything queued is paid."""
        if not (self.is_known and self.balance and self.balance.amount is not None):
            return None
        # A transfer that was tried and is queued again counts on both sides, and may not overdraw the balance.
        amount: Decimal = self.balance.amount
        return amount - min(self.sent_since, max(amount, Decimal())) - self.owed

    @property
    def shortfall(self) -> Decimal:
        return max(-(self.spare or Decimal()), Decimal()) if self.owed else Decimal()

    @property
    def lasts(self) -> timedelta | None:
        """None where it is not known, or nothing is being spent."""
        if (spare := self.spare) is None or not self.hourly:
            return None
        return HOUR * float(min(max(spare, Decimal()) / self.hourly, Decimal(LONGEST // HOUR)))

    @property
    def warning(self) -> timedelta:
        return timedelta(seconds=self.profile.settings.float_warning_seconds)

    def is_low(self, margin: float = 1) -> bool:
        return bool(self.shortfall) or (self.lasts is not None and self.lasts < margin * self.warning)

    @property
    def can_be_read(self) -> bool:
        answer = AccountCallResult.load(self.balance.answer) if self.balance else None
        return self.profile.settings.can_check and (answer is None or answer.applies)


def positions(profiles: Mapping[str, Profile]) -> list[Position]:
    now = clock.now()
    found = {key: Position(key, profiles[key.partner], countries) for key, countries in wallets_at(profiles).items()}

    def by_wallet(sql: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        for slug, currency, country, *figures in db.execute(sql, parameters):
            if slug in profiles and (position := found.get(WalletKey.paying(profiles[slug], currency, country))):
                yield position, *figures

    for sql in (_QUEUED, _SENDING, _PENDING):
        for position, count, amount in by_wallet(sql):
            pile = position.queued if sql is _QUEUED else position.in_flight
            pile.count, pile.amount = pile.count + count, pile.amount + amount
            position.owed += 0 if sql is _PENDING else amount

    calendar = Calendar(SlaSumsState.objects.get().zone)
    for window in RATE_WINDOWS:
        since, paid = calendar.around(TimeUnit.HOUR, now - window)[0], dict.fromkeys(found, Decimal())
        for position, amount in by_wallet(_PAID, list(profiles), since):
            paid[position.key] += amount
        for key, amount in paid.items():
            found[key].hourly = max(found[key].hourly, _per_hour(amount, now - since, key.currency))

    for hold in FloatHold.objects.filter(partner__in=profiles):
        if position := found.get(WalletKey.paying(profiles[hold.partner_id], hold.currency, hold.country)):
            position.is_held = True
    for balance in Balance.objects.all():
        if position := found.get(WalletKey.of(balance)):
            _add_balance(position, balance, now)
    return list(found.values())


def _add_balance(position: Position, balance: Balance, now: datetime) -> None:
    position.balance = balance
    position.is_known = balance.amount_at is not None and now - balance.amount_at < STALE_AFTER
    if position.is_known:
        ((position.sent_since,),) = db.execute(_SENT_SINCE, [*position.key, balance.amount_at])


def _per_hour(amount: Decimal, length: timedelta, currency: str) -> Decimal:
    """A rate is an estimate, so it may be rounded."""
    rate = amount * (HOUR // timedelta(seconds=1)) / (length // timedelta(seconds=1))
    return rate.quantize(Decimal(1).scaleb(-EXPONENTS.get(currency, 2)), ROUND_UP)
