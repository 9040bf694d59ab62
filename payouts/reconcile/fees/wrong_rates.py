"""Works out which rate a partner charged in place of its tariff's. It reads no database."""

from collections import Counter
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from partners.codes import minor_unit
from partners.prices import ZERO, Band, Price
from payouts.reconcile.fees.pricing import allowed_fees

SAMPLED = 100
CANDIDATES = 8  # of each of the two kinds
LEAST_AMOUNTS = 3  # on fewer distinct ones, some rate fits by chance
LEAST_SHARE = 0.1


class WrongRate(NamedTuple):
    percent: Decimal
    fixed: Decimal

    def in_place_of(self, price: Price) -> Price:
        return replace(price, bands=(Band(None, self.fixed, self.percent),))

    def explains(self, lines: pl.DataFrame, price: Price) -> pl.Series:
        """For each line, whether its `charged` is this rate of its `amount`, however that was rounded."""
        less = allowed_fees(self.in_place_of(price), lines["amount"]) - lines["charged"]
        return (less >= 0) & (less <= price.rounding)

    def explained(self, fees: list[tuple[Decimal, Decimal]], price: Price) -> list[Decimal]:
        """The same for a few, each an amount and its fee. Returns the amounts."""
        allowed = self.in_place_of(price).allowed_fees(amount for amount, _ in fees)
        pairs = zip(fees, allowed, strict=True)
        return [amount for (amount, fee), most in pairs if 0 <= (most or ZERO) - fee <= price.rounding]


def commonest_rate(lines: pl.DataFrame, price: Price) -> WrongRate | None:
    """One that is plain enough to tell its lines from the others."""
    fees = _sample(lines)
    rate, amounts = _likeliest(fees, price)
    return rate if len(set(amounts)) >= LEAST_AMOUNTS and len(amounts) >= LEAST_SHARE * len(fees) else None


def only_rate(lines: pl.DataFrame, price: Price) -> WrongRate | None:
    """One that explains several lines, and leaves none."""
    rate, amounts = _likeliest(_sample(lines), price)
    return rate if rate and len(amounts) > 1 and rate.explains(lines, price).all() else None


def _sample(lines: pl.DataFrame) -> list[tuple[Decimal, Decimal]]:
    return lines.select("amount", "charged").sort(pl.all()).gather_every(len(lines) // SAMPLED + 1).rows()


def _likeliest(fees: list[tuple[Decimal, Decimal]], price: Price) -> tuple[WrongRate | None, list[Decimal]]:
    """It has the tariff's percent or its fixed fee. Of those that explain as many, the roundest is taken."""
    if price.is_banded:
        return None, []
    (band,), unit = price.bands, minor_unit(price.currency)
    percents, fixed = Counter[WrongRate](), Counter[WrongRate]()
    for amount, with_tax in fees:
        fee = with_tax / (1 + price.tax_percent / 100)
        percent, rest = (fee - band.fixed) * 100 / amount, fee - amount * band.percent / 100
        percents.update({WrongRate(round(percent, places), band.fixed) for places in range(4)})
        fixed.update({WrongRate(band.percent, (rest / step).to_integral() * step) for step in (unit, 10 * unit)})
    kinds = (percents, fixed) if band.percent else (fixed, percents)
    ranked = [
        rate
        for kind in kinds
        for rate in sorted((rate for rate, _ in kind.most_common(CANDIDATES)), key=_digits)
        if min(rate) >= 0 and rate != (band.percent, band.fixed)
    ]
    explained = ((rate, rate.explained(fees, price)) for rate in ranked)
    return max(explained, key=lambda pair: len(pair[1]), default=(None, []))


def _digits(rate: WrongRate) -> tuple[int, WrongRate]:
    return sum(len(each.normalize().as_tuple().digits) for each in rate), rate
