"""What an approver should know of a payout that a limit holds: the limit, the key, and whether it is too late."""

from collections.abc import Iterable
from typing import NamedTuple

from partners.codes import money_words
from payouts import models, store
from payouts.base import clock
from payouts.policy.snapshot import Payout
from payouts.policy.states import OVER_A_LIMIT, Reason

KEY_REVOKED = "The API key that ordered it has been revoked."
KEY_SUSPENDED = "The API key that ordered it is suspended since a restore."


class Hold(NamedTuple):
    limit: str  # such as "Over the ceiling of 5,000.00 ZMW"
    key: models.ApiKey | None  # an earlier release kept neither the key nor the limit's amount
    has_expired: bool

    @classmethod
    def of(cls, payout: Payout, keys: dict[int, models.ApiKey]) -> "Hold":
        control = payout.control
        limit = "Over the ceiling" if control.hold is Reason.OVER_CEILING else "Over its key's daily total"
        if control.held_by_limit is not None:
            limit += f" of {money_words(control.held_by_limit, payout.currency)}"
        has_expired = payout.expires_at is not None and payout.expires_at <= clock.now()
        return cls(limit, keys.get(control.held_from_key or 0), has_expired)

    def __str__(self) -> str:
        ordered = f", ordered with the key “{self.key}”" if self.key else ""
        return f"{self.limit}{ordered}. {self.warning}".strip()

    @property
    def warning(self) -> str:
        key = self.key
        return KEY_REVOKED if key and key.revoked_at else KEY_SUSPENDED if key and key.suspended_at else ""

    @property
    def is_doubtful(self) -> bool:
        return self.has_expired or bool(self.warning)


def holds_of(payouts: Iterable[models.Payout]) -> dict[str, Hold]:
    """By reference, for those that a limit holds."""
    if not (held := [str(each.id) for each in payouts if each.reason in OVER_A_LIMIT]):
        return {}
    keys = models.ApiKey.objects.in_bulk()
    return {each.reference: Hold.of(each, keys) for each in store.load("WHERE id = ANY($1::uuid[])", held)}
