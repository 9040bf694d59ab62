"""A network is a payout's `provider`, as it is counted and as people read it."""

from typing import NamedTuple

NO_NETWORK = "-"  # the provider of a payout that names none, since in a filter an empty one takes any
MAX_NETWORK_LENGTH = 200  # as in an order. A loaded file's may be longer, and would not fit an index.
_LONGEST_INITIALS = 3


class PartnerNetwork(NamedTuple):
    """One network in one corridor, as it is reached through one partner."""

    partner: str
    country: str
    currency: str
    method: str
    provider: str  # a `network_key`, or `NO_NETWORK`

    @property
    def network(self) -> tuple[str, str, str]:
        """The same behind every partner, and in every currency."""
        return self.country, self.method, self.provider


def network_key(provider: str) -> str:
    """As it is counted, whatever its case."""
    return provider.strip(" ")[:MAX_NETWORK_LENGTH].lower()


def network_sql(provider: str) -> str:
    """SQL for the `network_key` of an expression, or `NO_NETWORK`."""
    key = f'lower(left(btrim({provider}), {MAX_NETWORK_LENGTH}) COLLATE "und-x-icu") COLLATE "C"'
    return f"coalesce(nullif({key}, ''), '{NO_NETWORK}')"


def network_name(key: str) -> str:
    """For example MTN, Airtel or Orange Money."""
    if key == NO_NETWORK:
        return "No network given"
    return " ".join(word.upper() if len(word) <= _LONGEST_INITIALS else word.title() for word in key.split(" "))
