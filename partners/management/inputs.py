"""What management commands need before they start: a readable file, and the right encryption key."""

from io import BytesIO, TextIOWrapper
from pathlib import Path

from django.core.management import CommandError

from partners import credentials
from partners.errors import PartnerError
from partners.models import Partner


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    try:
        return TextIOWrapper(BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise CommandError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def require_encryption_key() -> None:
    """Each home makes a key of its own, so the same database is easily reached with the wrong one."""
    try:
        for stored in Partner.objects.values_list("encrypted_credentials", flat=True):
            credentials.decrypt(stored)
    except PartnerError as error:
        raise CommandError(
            f"{error.message} Set it, or PAYOUTDESK_HOME, as the other processes have it. "
            "If that key is lost, load every partner again with loadpartners --new-key."
        ) from None
