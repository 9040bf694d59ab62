"""A mailbox, by IMAP over verified TLS. It is opened read-only, so nothing is marked as read, moved or deleted."""

import imaplib
import io
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from email.message import Message
from fnmatch import fnmatchcase
from typing import IO

from imap_tools import AND, OR, BaseMailBox, MailAttachment, MailMessage, errors

from partners.credentials import resolve
from partners.models import Source
from partners.transport import PROXY, tls_context
from payouts.reconcile.formats.archives import is_stray
from payouts.sources.remote import (
    DownloadError,
    Remote,
    RemoteFile,
    SignInError,
    SourceError,
    StillWrittenError,
    UnreachableError,
)
from payouts.sources.senders import sender_objection
from payouts.sources.wire import DOWNLOAD_SECONDS, LISTING_SECONDS, Wire, cut_off
from payouts.tables.errors import UnreadableFileError, printable

MAX_MESSAGE_BYTES = 50 * 2**20  # it is read in memory, and few mail servers take more
HEADERS_AT_ONCE = 100


@contextmanager
def connect(source: Source) -> Iterator[Remote]:
    address, secrets = source.address, resolve(source.encrypted_credentials)
    password, tls = secrets["password"], tls_context(secrets) or ssl.create_default_context()
    folder = address.path.strip("/") or "INBOX"
    with closing(Wire(address, secrets.get(PROXY.name, ""))) as wire:
        with _talking():
            box = _Session(_Client(wire, address.host, tls))
        with box.client.sock, box.client.file:
            with _talking():
                is_plain = (address.user + password).isascii() and password.isprintable()
                try:
                    (box.login if is_plain else box.login_utf8)(address.user, password, initial_folder=None)
                except imaplib.IMAP4.abort:
                    raise
                except (errors.MailboxLoginError, imaplib.IMAP4.error):
                    raise SignInError(f"The server refused the password of {address.user}.") from None
                try:
                    box.folder.set(folder, readonly=True)
                except errors.MailboxFolderSelectError:
                    raise SourceError(f"The mailbox has no folder named {folder}.") from None
            yield _Mailbox(source, box, wire)


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise SourceError(
            f"The server's certificate is not trusted, so we did not sign in: {error.verify_message.rstrip('.')}. "
            "If it comes from a private authority, give the source that authority's CA certificate."
        ) from None
    except ssl.SSLError:
        raise UnreachableError("The secure connection (TLS) failed. Its port is usually 993.") from None
    except (imaplib.IMAP4.error, errors.ImapToolsError, OSError):
        raise cut_off() from None


class _Client(imaplib.IMAP4):
    def __init__(self, wire: Wire, host: str, tls: ssl.SSLContext) -> None:
        self._wire, self._tls = wire, tls
        super().__init__(host)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return self._tls.wrap_socket(self._wire.socket, server_hostname=self.host)


class _Session(BaseMailBox):
    def __init__(self, client: imaplib.IMAP4) -> None:
        self._connected = client
        super().__init__()

    def _get_mailbox_client(self) -> imaplib.IMAP4:
        return self._connected


class _Mailbox:
    def __init__(self, source: Source, box: BaseMailBox, wire: Wire) -> None:
        self._source, self._box, self._wire = source, box, wire
        self._pattern = source.attachments.lower() or "*"
        # Messages are numbered afresh when the first part changes. With other settings, each is looked at again.
        self._version = f"{box.client.response('UIDVALIDITY')[1][0]!r} {source.url} {self._pattern}"

    def list(self, taken: Mapping[str, str]) -> list[RemoteFile]:
        self._wire.allow(LISTING_SECONDS)
        wanted = AND(OR(from_=self._source.senders), date_gte=self._source.since)
        with _talking():
            new = [uid for uid in self._box.uids(wanted, charset=None) if taken.get(uid) != self._version]
            fetched = self._box.fetch(uid_list=new, mark_seen=False, headers_only=True, bulk=HEADERS_AT_ONCE)
            files = [self._described(each) for each in fetched if each.uid] if new else []
        return sorted(files, key=lambda each: int(each.place))

    def download(self, file: RemoteFile) -> Iterator[tuple[str, IO[bytes]]]:
        if file.size > MAX_MESSAGE_BYTES:
            raise UnreadableFileError(f"The message is larger than {MAX_MESSAGE_BYTES // 2**20} MB. Upload its files.")
        self._wire.allow(DOWNLOAD_SECONDS)
        with _talking():
            try:
                message = next(self._box.fetch(uid_list=[file.place], mark_seen=False), None)
            except errors.MailboxFetchError:
                raise DownloadError("The server would not give this message.") from None
        if message is None:
            raise StillWrittenError
        for each in _attachments(message.obj):
            if each.payload and not is_stray(each.filename) and fnmatchcase(each.filename.lower(), self._pattern):
                yield printable(each.filename), io.BytesIO(each.payload)

    def _described(self, message: MailMessage) -> RemoteFile:
        try:
            name, sent_at = f"“{message.subject[:100]}” from {message.from_[:100]}", message.date
            sent_at = sent_at.astimezone(UTC) if sent_at.tzinfo else sent_at.replace(tzinfo=UTC)
            obstacle = sender_objection(message.obj, self._source)
        except Exception:  # anyone can write to a mailbox, and a header raises whatever it leads the parser to
            name, sent_at = f"Message {message.uid}", datetime.fromtimestamp(0, UTC)
            obstacle = "Its headers cannot be read."
        name, obstacle = printable(name), printable(obstacle)
        return RemoteFile(str(message.uid), self._version, name, message.size_rfc822, sent_at, obstacle, is_whole=True)


def _attachments(part: Message) -> Iterator[MailAttachment]:
    """Not those of a message that is attached in turn, since nothing proves who sent that one."""
    if not part.is_multipart():
        yield from [MailAttachment(part)] if part.get_filename() else []
    elif part.get_content_maintype() == "multipart":
        for each in part.get_payload():
            yield from _attachments(each) if isinstance(each, Message) else []
