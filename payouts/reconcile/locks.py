"""One import, withdrawal, match by hand or sign-off at a time, for each partner."""

from collections.abc import Iterator
from contextlib import contextmanager

from payouts.models import SignOff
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


def require_frozen_months(slug: str) -> None:
    """For a holder of the lock who is about to change lines. A signed-off month's files must be made first."""
    if SignOff.objects.filter(partner=slug, files__isnull=True).exists():
        raise PartnerBusyError
