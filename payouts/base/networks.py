"""A network is a payout's `provider`, as it is counted and as people read it."""

import re
from typing import NamedTuple

NO_NETWORK = "-"  # the provider of a payout that names none, since in a filter an empty one takes any
MAX_NETWORK_LENGTH = 200  # as in an order. A loaded file's may be longer, and would not fit an index.
_LONGEST_INITIALS = 3
_PUNCTUATION = re.compile(r"[\W_]")
# Those that neither capitals for a short word nor one capital for a long word would get right.
_PROPER_NAMES = {
    _PUNCTUATION.sub("", name.lower()): name
    for name in (
        *("M-Pesa", "MoMo", "AirtelTigo", "T-Kash", "HaloPesa", "AzamPesa", "EcoCash", "OneMoney", "e-Mola", "MVola"),
        *("Yas", "OPay", "PalmPay", "GCash", "PayMaya", "GrabPay", "GoPay", "ShopeePay", "DANA", "bKash", "JazzCash"),
        *("GTBank", "FirstBank", "FCMB", "NCBA", "CRDB", "dfcu", "Co-op", "I&M", "HSBC", "HDFC", "ICICI", "IDFC"),
        *("IBTC", "RCBC", "UnionBank", "IndusInd", "NatWest", "of"),
    )
}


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


def network_name(provider: str) -> str:
    """As every screen shows it: MTN, M-Pesa, GTBank or Orange Money."""
    if provider == NO_NETWORK:
        return "No network given"
    return _proper_name(provider) or " ".join(
        _proper_name(word) or (word.upper() if len(word) <= _LONGEST_INITIALS else word.title())
        for word in provider.replace("_", " ").split()
    )


def _proper_name(text: str) -> str | None:
    return _PROPER_NAMES.get(_PUNCTUATION.sub("", text.lower()))
