"""What a source's address says: the kind of place, who signs in there, and which of its files are meant."""

import posixpath
import re
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from django.conf import settings

_WILDCARD = re.compile(r"[*\[]")


class SourceKind(StrEnum):
    SFTP = "sftp"
    MAILBOX = "imaps"
    FOLDER = "file"

    @property
    def label(self) -> str:
        return {"sftp": "SFTP server", "imaps": "Mailbox", "file": "Folder"}[self]

    @property
    def example(self) -> str:
        return {
            "sftp": "sftp://payouts@files.bank.example/outbox/*.xml",
            "imaps": "imaps://statements@yourcompany.example@imap.mail.example/INBOX",
            "file": "file:///var/drop/*.csv",
        }[self]


class SourceAddress(NamedTuple):
    kind: SourceKind
    user: str
    host: str
    port: int
    path: str

    @property
    def account(self) -> tuple[SourceKind, str, str, int]:
        """Whom the credentials are for."""
        return self.kind, self.user, self.host, self.port

    @property
    def has_pattern(self) -> bool:
        return bool(_WILDCARD.search(self.path))


def read_address(url: str) -> SourceAddress:
    """Raises `ValueError`, with words that quote nothing of it, since it may hold a password."""
    scheme = url.partition("://")[0].lower()
    if scheme not in set(SourceKind):
        raise ValueError("Begin it with sftp://, imaps:// or file://. FTP, and IMAP without TLS, are not safe enough.")
    kind = SourceKind(scheme)
    try:
        parts = urlsplit(url)
        port = parts.port or {SourceKind.SFTP: 22, SourceKind.MAILBOX: 993}.get(kind, 0)
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise ValueError(f"Its host or port is not valid. Write it like {kind.example}") from None
    address = SourceAddress(kind, unquote(parts.username or ""), parts.hostname or "", port, unquote(parts.path))
    if parts.password is not None:
        raise ValueError("Leave the password out of the address, and give it as a credential.")
    is_whole = not parts.netloc and address.path if kind is SourceKind.FOLDER else address.user and address.host
    if not is_whole or not unquote(url).isprintable() or set(url) & set("?#") or ".." in address.path.split("/"):
        raise ValueError(f"Write it like {kind.example}")
    if _WILDCARD.search(address.path if kind is SourceKind.MAILBOX else posixpath.dirname(address.path)):
        raise ValueError("A * may stand only in the names of files. Add a source for each folder.")
    return address


def is_open_to_the_admin(real: Path) -> bool:
    """Whoever runs the server names these folders. Any other would let a browser read the server's own files."""
    is_named = any(real.is_relative_to(each.resolve()) for each in settings.SOURCE_FOLDERS)
    return is_named and not real.is_relative_to(settings.HOME_FOLDER)


def folder_objection(path: Path, real: Path) -> str:
    """`real` is where it leads. Asked at each fetch, since whoever writes to a folder can put a link in its place."""
    if settings.HOME_FOLDER in (real, None if real.is_dir() else real.parent):
        return "This is Payout Desk's own home, which holds its keys. Choose another folder."
    if any(path.is_relative_to(each) for each in settings.SOURCE_FOLDERS) and not is_open_to_the_admin(real):
        return "It leads outside the folders in PAYOUTDESK_SOURCE_FOLDERS, or into Payout Desk's own home."
    return ""
