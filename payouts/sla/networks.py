"""A network is a payout's `provider`, as the SLA counts it and as people read it."""

from payouts.models.sla import NO_NETWORK

MAX_NETWORK_LENGTH = 200  # as in an order. A loaded file's may be longer, and would not fit an index.
_LONGEST_INITIALS = 3


def network_key(provider: str) -> str:
    """As it is counted, whatever its case."""
    return provider.strip(" ")[:MAX_NETWORK_LENGTH].lower()


def network_name(key: str) -> str:
    """For example MTN, Airtel or Orange Money."""
    if key == NO_NETWORK:
        return "No network given"
    return " ".join(word.upper() if len(word) <= _LONGEST_INITIALS else word.title() for word in key.split(" "))
