"""What the report counts as disturbances. Every other module of the drill adds to them."""

from collections import Counter
from enum import StrEnum


class Disturbance(StrEnum):
    """Each is counted once it has happened, and not when it is planned."""

    KILLED = "Workers killed"
    FROZEN = "Workers frozen past their lease, and resumed"
    LEASE_LOST = "Sends cut off by those, or by a lost database"
    REDIS_FLUSHED = "Redis flushed"
    REDIS_KILLED = "Redis killed and restarted"
    POSTGRES_STOPPED = "PostgreSQL stopped hard"
    STEPPED_FORWARD = "Steps of our clock forward"
    STEPPED_BACK = "Steps of our clock back"
    COPY_BOOTED = "Old copies of the home booted"
    RESTORED = "Backups restored"
    WRONG_LINE = "Wrong statement lines imported"
    WITHDRAWN = "Wrong statements withdrawn"
    WATCHED = "Sends by a watched sender whose clock is an hour slow"
    SILENCE_CALLED_FAILED = "Of those, unanswered ones that it reported as failed"
    CLAIM_WON = "Its claims to resend that were granted"
    CLAIM_LOST = "Its claims to resend that were refused"
    CALLBACK_LOST = "Callbacks lost"
    CALLBACK_REPEATED = "Callbacks repeated"
    CALLBACK_REORDERED = "Callbacks overtaken by a later one"
    ORDER_REPEATED = "Orders repeated by callers"
    PRESSED = "Operators' tries to retry, move, fail or cancel"
    RETRIED = "Retries that went through"
    CANCELLED = "Cancellations that went through"
    RESUMED = "Paused partners resumed"
    FELL_BACK = "Payouts paid by a fallback"


Counters = Counter[Disturbance]
