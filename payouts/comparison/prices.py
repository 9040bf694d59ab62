"""What a successful payout costs, at one partner on one network. It reads no database."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from partners.models import Tariff
from partners.prices import ZERO

MIN_COVERED = Decimal("0.5")  # of the paid transfers. With less on statements, a tariff is the better guide.
MIN_PRICED = Decimal("0.5")  # of the payouts, which both partners must have a price for

_FeesOf = Callable[[Iterable[Decimal]], list[Decimal | None]]


class EndedTransfer(NamedTuple):
    amount: Decimal
    is_paid: bool
    weight: int = 1  # how many it stands for, in a sample
    fee: Decimal | None = None  # None where no statement shows the transfer


class PayoutCost(NamedTuple):
    total: Decimal
    on_failures: Decimal  # the part of it


class Pricing(NamedTuple):
    """A payout costs its fee, times `scale`, plus its share of the fees on failures and of those that name none."""

    source: str  # statements, or its tariff
    detail: str
    fees_of: _FeesOf
    scale: Decimal = Decimal(1)
    on_failures: Decimal = ZERO  # for each unit of `fees_of`
    unnamed: Decimal = ZERO

    def cost(self, mean_fee: Decimal) -> PayoutCost:
        return PayoutCost(mean_fee * (self.scale + self.on_failures) + self.unnamed, mean_fee * self.on_failures)


def pricing_of(transfers: Sequence[EndedTransfer], tariff: Tariff | None, unnamed: Decimal = ZERO) -> Pricing | None:
    """From statements where they cover most of the payouts, and else from the tariff."""
    paid = [each for each in transfers if each.is_paid]
    shown = [each for each in paid if each.fee is not None]
    if not paid:
        return None
    covered = Decimal(_count(shown)) / _count(paid)
    if _fees(shown) > 0 and (covered >= MIN_COVERED or tariff is None):
        fees_of, expected = _shape_of_fees(shown, tariff)
        failures = _fees(each for each in transfers if not each.is_paid)
        detail = f"They show {int(100 * covered)}% of its paid payouts."
        return Pricing("statements", detail, fees_of, _fees(shown) / expected, failures / expected, unnamed / covered)
    if tariff is None:
        return None
    failures = Decimal(_count(transfers) - _count(paid)) / _count(paid) if tariff.charged_on_failure else ZERO
    return Pricing("its tariff", f"The fee is {tariff.price}.", tariff.price.allowed_fees, on_failures=failures)


def costs_alike(pricings: Sequence[Pricing], amounts: Mapping[Decimal, int]) -> list[PayoutCost] | None:
    """Each one's cost on the same amounts: those that all have a price for. None if these are too few."""
    fees = zip(*(each.fees_of(amounts) for each in pricings), strict=True)
    priced = [(count, row) for count, row in zip(amounts.values(), fees, strict=True) if None not in row]
    payouts = sum(count for count, _ in priced)
    if not payouts or payouts < MIN_PRICED * sum(amounts.values()):
        return None
    return [
        each.cost(sum((count * (row[place] or ZERO) for count, row in priced), ZERO) / payouts)
        for place, each in enumerate(pricings)
    ]


def _shape_of_fees(shown: Sequence[EndedTransfer], tariff: Tariff | None) -> tuple[_FeesOf, Decimal]:
    """How the fee goes with the amount, and what that comes to for these. A tariff also knows amounts never paid."""
    if tariff:
        fees = tariff.price.allowed_fees(each.amount for each in shown)
        expected = sum((each.weight * (fee or ZERO) for each, fee in zip(shown, fees, strict=True)), ZERO)
        if expected and None not in fees:
            return tariff.price.allowed_fees, expected
    counts, charged = Counter(each.amount for each in shown), dict.fromkeys((each.amount for each in shown), ZERO)
    for each in shown:
        charged[each.amount] += each.fee or ZERO
    points = sorted((amount, fee / counts[amount]) for amount, fee in charged.items())
    return partial(_between, points), _fees(shown)


def _between(points: Sequence[tuple[Decimal, Decimal]], amounts: Iterable[Decimal]) -> list[Decimal | None]:
    """On a line between the nearest amounts that were paid. Nobody knows the fee beyond them."""

    def fee_of(amount: Decimal) -> Decimal | None:
        if not points[0][0] <= amount <= points[-1][0]:
            return None
        place = bisect_left(points, amount, key=lambda point: point[0])
        (less, its_fee), (more, fee) = points[place - 1], points[place]
        return fee if amount == more else its_fee + (fee - its_fee) * (amount - less) / (more - less)

    return list(map(fee_of, amounts))


def _count(transfers: Iterable[EndedTransfer]) -> int:
    return sum(each.weight for each in transfers)


def _fees(transfers: Iterable[EndedTransfer]) -> Decimal:
    return sum((each.weight * (each.fee or ZERO) for each in transfers), ZERO)
