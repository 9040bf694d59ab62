"""A partner's timeouts, limits and deadlines, as the policy and the workers see them."""

from msgspec import Struct

DAY_SECONDS = 24 * 60 * 60


class PartnerSettings(Struct, frozen=True, kw_only=True):
    """A partner's settings in force. The defaults assume nothing of the vendor."""

    timeout_seconds: float = 30
    max_in_flight: int = 50
    max_per_second: float | None = None
    max_attempts: int | None = None
    rate_limit_wait_seconds: float = 10
    check_after_seconds: tuple[float, ...] = (5, 30, 120, 600, 3600)
    resend_after_seconds: float = 300
    not_found_final_seconds: float | None = None
    overdue_after_seconds: float = 3600
    statement_lag_seconds: float = 3 * DAY_SECONDS  # a bank may book on the next working day
    float_warning_seconds: float = 6 * 3600
    # Declared by the adapter, since they are facts about the vendor.
    can_check: bool = True
    refuses_duplicates_seconds: float | None = None
    forgets_refusals: bool = False  # a transfer that it failed without trying leaves nothing for a check to find
    answer_within_seconds: float = 300  # for a check that answers by callback

    @property
    def lease_seconds(self) -> float:
        return 2 * self.timeout_seconds

    def rate_limit_seconds(self, retry_after: float | None) -> float:
        return self.rate_limit_wait_seconds if retry_after is None else retry_after
