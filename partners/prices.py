"""What a tariff says that a payout costs. All the arithmetic of fees is here, and it is exact."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal, localcontext
from typing import NamedTuple

from partners.codes import in_decimals, minor_unit, money_words

ZERO = Decimal(0)
_EXAMPLE_UNITS = 100_000  # minor ones
_DIGITS = 60  # more than an amount times two percentages can have, so nothing is rounded on the way


class Band(NamedTuple):
    up_to: Decimal | None  # inclusive. Only the last may have no end.
    fixed: Decimal = ZERO
    percent: Decimal = ZERO


@dataclass(frozen=True)
class Price:
    """A plain percent and fixed fee are one band with no end."""

    currency: str
    bands: tuple[Band, ...]
    minimum: Decimal | None = None
    maximum: Decimal | None = None
    tax_percent: Decimal = ZERO

    @property
    def is_banded(self) -> bool:
        return self.bands[0].up_to is not None

    def exact_fees(self, amounts: Iterable[Decimal]) -> list[Decimal | None]:
        """With tax, and not rounded. None for an amount beyond the last band."""
        ends = [band.up_to for band in self.bands if band.up_to is not None]
        fees: list[Decimal | None] = []
        with localcontext(prec=_DIGITS):
            terms = [(band.fixed, band.percent / 100) for band in self.bands]
            with_tax = 1 + self.tax_percent / 100
            for amount in amounts:
                if (place := bisect_left(ends, amount)) == len(terms):
                    fees.append(None)
                    continue
                fixed, share = terms[place]
                fee = fixed + amount * share
                if self.minimum is not None and fee < self.minimum:
                    fee = self.minimum
                if self.maximum is not None and fee > self.maximum:
                    fee = self.maximum
                fees.append(fee * with_tax)
        return fees

    def allowed_fees(self, amounts: Iterable[Decimal]) -> list[Decimal | None]:
        """Rounded up to the minor unit, once, after tax."""
        unit = minor_unit(self.currency)
        return [fee and fee.quantize(unit, ROUND_CEILING) for fee in self.exact_fees(amounts)]

    @property
    def rounding(self) -> Decimal:
        """How far below the allowed fee rounding down can land. A fee may be rounded, then taxed and rounded."""
        return minor_unit(self.currency) * (3 if self.tax_percent else 1)

    @property
    def example(self) -> str:
        last_end = next((band.up_to for band in reversed(self.bands) if band.up_to is not None), None)
        amount = _EXAMPLE_UNITS * minor_unit(self.currency)
        amount = amount if last_end is None else min(amount, last_end)
        (fee,) = self.allowed_fees([amount])
        return f"A payout of {money_words(amount, self.currency)} costs {money_words(fee or ZERO, self.currency)}."

    def __str__(self) -> str:
        parts = ["; ".join(map(self._band_in_words, self.bands))]
        parts += [f"at least {money_words(self.minimum, self.currency)}"] if self.minimum else []
        parts += [f"at most {money_words(self.maximum, self.currency)}"] if self.maximum is not None else []
        parts += [f"plus {percent_words(self.tax_percent)} tax"] if self.tax_percent else []
        return ", ".join(parts)

    def _band_in_words(self, band: Band) -> str:
        parts = [percent_words(band.percent)] if band.percent else []
        parts += [money_words(band.fixed, self.currency)] if band.fixed else []
        fee = " + ".join(parts) or "no fee"
        if band.up_to is not None:
            return f"{fee} up to {in_decimals(band.up_to, self.currency):,f}"
        return f"{fee} above that" if self.is_banded else fee


def percent_words(percent: Decimal) -> str:
    return f"{percent.normalize():f}%"
