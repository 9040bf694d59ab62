"""What management commands need before they start: a readable file, and the right encryption key."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from django.core.management import CommandError

from partners import credentials
from partners.errors import PartnerError
from partners.models import Partner

MAX_BYTES = 512 * 2**20  # what is read here is held in memory


def read_bytes(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read()


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_lines(path: Path, most: int | None = None) -> list[str]:
    """Only the first `most`."""
    try:
        with _opened(path) as file, TextIOWrapper(file, "utf-8-sig") as text:
            return list(islice(text, most))
    except UnicodeDecodeError:
        raise CommandError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CommandError(f"{path} is larger than {MAX_BYTES // 2**20} MB. Split it, or choose a smaller one.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None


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
