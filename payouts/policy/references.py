"""A transfer's references are derived, so that they can be found again without the database's help."""

import base64
import hmac
from uuid import UUID

from payouts.policy.snapshot import Payout

# A transfer that its partner never took leaves no trace there. A search after a restore looks this many numbers past
# the last that it knows of, so no payout may have more of them in a row.
MAX_UNTRACED = 8


def derive_references(installation: str, payout_reference: str, transfer_number: int) -> tuple[str, str]:
    """The UUID that the partner is sent, and a 16-character form for narration fields."""
    digest = hmac.digest(installation.encode(), f"{transfer_number}:{payout_reference}".encode(), "sha256")
    return str(UUID(bytes=digest[:16], version=4)), base64.b32encode(digest[16:26]).decode()


def numbers_left(payout: Payout) -> int:
    """How many more transfers it may have, unless a partner takes one of them."""
    traced = (each for each in payout.transfers if each.evidence.failed_at and not each.evidence.decided_unpaid_at)
    return max((each.number for each in traced), default=0) + MAX_UNTRACED - payout.last_number
