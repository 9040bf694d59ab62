"""One import, withdrawal, match by hand or sign-off at a time, for each partner."""

from collections.abc import Iterator
from contextlib import contextmanager

from payouts.policy.facts import NotAllowedError
from payouts.store.db import session_lock


class PartnerBusyError(NotAllowedError):
    def __init__(self) -> None:
        super().__init__("This partner's statements are being worked on. Try again in a moment.")


def partner_lock(slug: str) -> tuple[str, str]:
    """The lock's name."""
    return "statements", slug


@contextmanager
def partner_locked(slug: str, *, wait_seconds: float = 3) -> Iterator[None]:
    """Take it outside any transaction. Raises `PartnerBusyError` if it is not free in time."""
    with session_lock(*partner_lock(slug), wait_seconds=wait_seconds) as is_ours:
        if not is_ours:
            raise PartnerBusyError
        yield
