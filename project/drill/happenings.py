from collections import Counter
from enum import StrEnum


class Happening(StrEnum):
    """Each is counted once it has happened, and not when it is planned."""

    KILLED = "Workers killed"
    FROZEN = "Workers frozen past their lease, and resumed"
    LEASE_LOST = "Sends cut off by those, or by a lost database"
    REDIS_FLUSHED = "Redis flushed"
    REDIS_KILLED = "Redis killed and restarted"
    POSTGRES_STOPPED = "PostgreSQL stopped hard"
    CALLBACK_LOST = "Callbacks lost"
    CALLBACK_REPEATED = "Callbacks repeated"
    CALLBACK_REORDERED = "Callbacks overtaken by a later one"
    ORDER_REPEATED = "Orders repeated by callers"
    PRESSED = "Operators' tries to retry, move, fail or cancel"
    RETRIED = "Retries that went through"
    CANCELLED = "Cancellations that went through"
    RESUMED = "Paused partners resumed"
    FELL_BACK = "Payouts paid by a fallback"


Tally = Counter[Happening]
