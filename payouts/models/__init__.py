from payouts.models.access import ApiKey, Installation
from payouts.models.attention import Alert, Decision, Discrepancy
from payouts.models.books import Call, Event, Payout, Transfer
from payouts.models.traffic import Breaker, FloatHold, Gate, StoredCallback

__all__ = [
    "Alert",
    "ApiKey",
    "Breaker",
    "Call",
    "Decision",
    "Discrepancy",
    "Event",
    "FloatHold",
    "Gate",
    "Installation",
    "Payout",
    "StoredCallback",
    "Transfer",
]
