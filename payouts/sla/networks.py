"""How the SLA keys and names networks."""

from payouts.base.networks import MAX_NETWORK_LENGTH, network_key, network_name

__all__ = ["MAX_NETWORK_LENGTH", "network_key", "network_name"]
