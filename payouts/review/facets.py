"""Narrowing payouts by their facets: amount, country, currency, network, metadata and an account's last digits."""

from typing import NamedTuple

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import BigIntegerField, BooleanField, F, Func, Q, Value

from payouts.models import Facets
from payouts.review.queues import Payouts

INDEXED_DIGITS = 4
# Up to so many matches are gathered from an index. More are common enough to be met by reading back from the newest.
MAX_GATHERED = 5000
MAX_GATHERED_BY_METADATA = 200_000  # a payroll's payouts lie together, perhaps a long way back


class MetadataPair(NamedTuple):
    key: str
    value: str

    @classmethod
    def read(cls, text: str) -> "MetadataPair":
        key, _, value = (part.strip() for part in text.partition("=" if "=" in text else ":"))
        if not (key and value):
            raise ValueError("Give a key and its value, such as employer=Acme.")
        return cls(key, value)

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


class _IsAnyOf(Func):
    """Unlike a subquery after IN, the array is always worked out first."""

    template, arg_joiner, output_field = "%(expressions)s)", " = ANY(", BooleanField()


def has_pair(pair: MetadataPair) -> Q:
    hashed = Func(Value(pair.key), Value(pair.value), function="payouts_pair", output_field=BigIntegerField())
    return Q(pairs__contains=[hashed], pairs__isnull=False)


def ends_with(digits: str) -> Q:
    """As far as the index goes. `ending_pattern` tells the rest."""
    return Q(ending__startswith=digits[::-1][:INDEXED_DIGITS])


def ending_pattern(digits: str) -> str:
    return "".join(f"{digit}[^0-9]*" for digit in digits) + "$"


def narrow(payouts: Payouts, condition: Q, *, by_metadata: bool = False) -> Payouts:
    """The matches are counted first. Left to guess, the database would read every payout to find a rare one."""
    ids = Facets.objects.filter(condition).values("payout")
    most = MAX_GATHERED_BY_METADATA if by_metadata else MAX_GATHERED
    if ids[: most + 1].count() > most:
        return payouts.filter(id__in=ids)
    return payouts.filter(_IsAnyOf(F("id"), ArraySubquery(ids)))
