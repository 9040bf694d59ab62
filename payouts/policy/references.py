"""A transfer's references are derived, so that they can be found again without the database's help."""

import base64
import hmac
from uuid import UUID


def derive_references(installation: str, payout_reference: str, transfer_number: int) -> tuple[str, str]:
    """The UUID that the partner is sent, and a 16-character form for narration fields."""
    digest = hmac.digest(installation.encode(), f"{transfer_number}:{payout_reference}".encode(), "sha256")
    return str(UUID(bytes=digest[:16], version=4)), base64.b32encode(digest[16:26]).decode()
