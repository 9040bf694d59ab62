"""Each wallet's balance, against what it has yet to pay and how fast it is being spent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import ROUND_UP, Decimal
from typing import Any, NamedTuple, Self

from django.db.models import Count, QuerySet, Sum

from partners.codes import EXPONENTS, country_name
from partners.errors import ErrorCode
from partners.models import Partner
from partners.profiles import Profile, profile_of
from payouts.base import clock
from payouts.base.calendar import DAY, HOUR, Calendar, TimeUnit
from payouts.dispatch.call_results import AccountCallResult
from payouts.dispatch.floats import WalletKey, payouts_of
from payouts.dispatch.floats.holds import dry_holds
from payouts.dispatch.floats.wallets import wallets_at
from payouts.models import Balance, FloatHold, Payout, SlaSum, SlaSumsState
from payouts.policy.states import State
from payouts.store import db

STALE_AFTER = timedelta(minutes=30)  # several requests have failed by then
RATE_WINDOWS = (2 * HOUR, DAY)  # the faster counts, so that neither a quiet night nor a slow day hides a rush
LONGEST = timedelta(days=365)

_WAITING = """
    SELECT partner, currency, recipient ->> 'country', count(*), sum(amount) FROM payouts_payout
    WHERE {} GROUP BY 1, 2, 3"""
_QUEUED = _WAITING.format("send_at IS NOT NULL")
_SENDING = _WAITING.format("state = 'sending' AND send_at IS NULL")
_PENDING = _WAITING.format("state = 'pending' AND send_at IS NULL")
_PAID = f"""
    SELECT partner, currency, country, sum(total) FROM payouts_sum
    WHERE measure = '{SlaSum.VALUE_MEASURE}' AND span = 'hour' AND partner = ANY($1) AND start >= $2
        AND key = 'paid:' || currency
    GROUP BY 1, 2, 3"""
_SENT_SINCE = """
    SELECT partner, currency, country, (
        SELECT coalesce(sum(amount), 0) FROM payouts_countedtransfer AS c
        WHERE c.partner = b.partner AND c.currency = b.currency AND b.country IN ('', c.country) AND at >= b.amount_at
            AND outcome IN ('paid', 'open'))
    FROM unnest($1::text[], $2::text[], $3::text[], $4::timestamptz[]) AS b(partner, currency, country, amount_at)"""


@dataclass
class CountAndAmount:
    count: int = 0
    amount: Decimal = Decimal()

    @classmethod
    def of(cls, payouts: QuerySet[Payout]) -> Self:
        found = payouts.aggregate(count=Count("*"), total=Sum("amount", default=0))
        return cls(found["count"], found["total"])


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


class DryFloat(NamedTuple):
    """A wallet that is held, or whose refused payouts have yet to be dealt with."""

    partner: Partner
    key: WalletKey
    hold: FloatHold | None
    waiting: CountAndAmount
    refused: CountAndAmount

    @property
    def owed(self) -> Decimal:
        return self.waiting.amount + self.refused.amount

    @property
    def country_name(self) -> str:
        return country_name(self.key.country)

    @property
    def shortfall(self) -> Decimal:
        """Zero where no balance tells."""
        balance = self.hold.balance if self.hold else None
        return Decimal() if balance is None else max(self.owed - balance, Decimal())


def positions(profiles: Mapping[str, Profile]) -> list[Position]:
    now = clock.now()
    found = {key: Position(key, profiles[key.partner], countries) for key, countries in wallets_at(profiles).items()}

    def by_wallet(sql: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        for slug, currency, country, *figures in db.execute(sql, parameters):
            if slug in profiles and (position := found.get(WalletKey.paying(profiles[slug], currency, country))):
                yield position, *figures

    for sql in (_QUEUED, _SENDING, _PENDING):
        for position, count, amount in by_wallet(sql):
            waiting = position.queued if sql is _QUEUED else position.in_flight
            waiting.count, waiting.amount = waiting.count + count, waiting.amount + amount
            position.owed += 0 if sql is _PENDING else amount

    calendar = Calendar(SlaSumsState.objects.get().zone)
    for window in RATE_WINDOWS:
        since, paid = calendar.around(TimeUnit.HOUR, now - window)[0], dict.fromkeys(found, Decimal())
        for position, amount in by_wallet(_PAID, list(profiles), since):
            paid[position.key] += amount
        for key, amount in paid.items():
            found[key].hourly = max(found[key].hourly, _per_hour(amount, now - since, key.currency))

    for hold in dry_holds().filter(partner__in=profiles):
        if position := found.get(WalletKey.paying(profiles[hold.partner_id], hold.currency, hold.country)):
            position.is_held = True
    _attach_balances(found, now)
    return list(found.values())


def dry_floats() -> list[DryFloat]:
    refused = refused_for_funds(Payout.objects.all())
    corridors = refused.values_list("partner", "currency", "recipient__country").distinct()
    found: list[tuple[str, str, str, FloatHold | None]] = [(*corridor, None) for corridor in corridors]
    # Of the entries for one wallet the last counts, which is its oldest hold.
    found += [(*WalletKey.of(hold), hold) for hold in dry_holds().order_by("-id")]
    partners = Partner.objects.in_bulk({slug for slug, *_ in found}, field_name="slug")
    profiles = {slug: profile_of(partner) for slug, partner in partners.items()}
    holds = {WalletKey.paying(profiles[slug], currency, country): hold for slug, currency, country, hold in found}
    return [
        DryFloat(
            partner=partners[key.partner],
            key=key,
            hold=holds[key],
            waiting=CountAndAmount.of(payouts_of(key).filter(send_at__isnull=False)),
            refused=CountAndAmount.of(refused_for_funds(payouts_of(key))),
        )
        for key in sorted(holds)
    ]


def refused_for_funds(payouts: QuerySet[Payout]) -> QuerySet[Payout]:
    """The dead letters that a top-up would mend."""
    return payouts.filter(state=State.DEAD_LETTER, error_code=ErrorCode.INSUFFICIENT_FUNDS, reason=None, watched=False)


def _attach_balances(found: Mapping[WalletKey, Position], now: datetime) -> None:
    recent = []
    for balance in Balance.objects.all():
        if position := found.get(WalletKey.of(balance)):
            position.balance = balance
            position.is_known = balance.amount_at is not None and now - balance.amount_at < STALE_AFTER
            if position.is_known:
                recent.append((*position.key, balance.amount_at))
    if recent:
        for *key, amount in db.execute(_SENT_SINCE, [list(column) for column in zip(*recent, strict=True)]):
            found[WalletKey(*key)].sent_since = amount


def _per_hour(amount: Decimal, length: timedelta, currency: str) -> Decimal:
    """A rate is an estimate, so it may be rounded."""
    rate = amount * (HOUR // timedelta(seconds=1)) / (length // timedelta(seconds=1))
    return rate.quantize(Decimal(1).scaleb(-EXPONENTS.get(currency, 2)), ROUND_UP)
