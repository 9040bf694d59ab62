"""An SFTP server. Nothing of ours is sent until it has shown a host key that is pinned."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from stat import S_IFREG, S_ISLNK
from typing import Any, cast

import paramiko

from partners.credentials import resolve
from partners.models import Source
from partners.source_form import fingerprint
from partners.transport import PROXY
from payouts.reconcile.formats.archives import PIECE_BYTES
from payouts.sources.remote import FileFacts, FileTree, Remote, SignInError, SourceError, UnreachableError
from payouts.sources.wire import DOWNLOAD_SECONDS, LISTING_SECONDS, SILENCE_SECONDS, Wire, cut_off


class HostKeyError(SourceError):
    def __init__(self, host_key: str, *, is_pinned: bool) -> None:
        said = "The server's host key is not the one that is pinned" if is_pinned else "No host key is pinned yet"
        super().__init__(f"{said}, so we did not sign in. The server shows the key {fingerprint(host_key)}.")
        self.host_key, self.is_lasting = host_key, is_pinned


@contextmanager
def connect(source: Source) -> Iterator[Remote]:
    address, secrets = source.address, resolve(source.encrypted_credentials)
    key = _private_key(secrets)
    with closing(Wire(address, secrets.get(PROXY.name, ""))) as wire, paramiko.Transport(wire.socket) as transport:
        try:
            _verify_host(transport, source.host_key.splitlines())
            _sign_in(transport, address.user, key, secrets.get("password"))
            client = _Client.from_transport(transport)
            assert client
        except (paramiko.SSHException, EOFError, OSError):
            raise UnreachableError("The server did not answer as an SFTP server does, or not in time.") from None
        transport.set_keepalive(int(SILENCE_SECONDS))
        yield _Server(source, client, wire)


def _private_key(secrets: Mapping[str, str]) -> paramiko.PKey | None:
    if "private_key" not in secrets:
        return None
    text = secrets["private_key"].replace("\\n", "\n")  # as a file of variables holds it
    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
        with suppress(Exception):  # a damaged key, or one of another kind, raises whatever it leads the parser to
            return kind.from_private_key(io.StringIO(text), secrets.get("passphrase"))
    raise SourceError("The private key cannot be read. Give it in OpenSSH's format, with its passphrase if it has one.")


def _verify_host(transport: paramiko.Transport, pinned: list[str]) -> None:
    # A server has keys of several kinds, and shows the first that we ask for.
    kinds, options = {key.split()[0] for key in pinned}, transport.get_security_options()
    options.key_types = sorted(options.key_types, key=lambda each: ("ssh-rsa" if "rsa" in each else each) not in kinds)
    transport.start_client(timeout=SILENCE_SECONDS)
    key = transport.get_remote_server_key()
    if (shown := f"{key.get_name()} {key.get_base64()}") not in pinned:
        raise HostKeyError(shown, is_pinned=bool(pinned))


def _sign_in(transport: paramiko.Transport, user: str, key: paramiko.PKey | None, password: str | None) -> None:
    """Some banks ask for both."""
    with suppress(paramiko.AuthenticationException):
        if key:
            transport.auth_publickey(user, key)
    with suppress(paramiko.AuthenticationException):
        if password and not transport.is_authenticated():
            transport.auth_password(user, password)
    if not transport.is_active():
        raise cut_off()
    if not transport.is_authenticated():
        raise SignInError(f"The server refused our credentials for the user {user}.")


class _Client(paramiko.SFTPClient):
    def _request(self, *request: Any) -> Any:
        """The library would fail a whole listing for one name that is not UTF-8."""
        kind, reply = super()._request(*request)  # type: ignore[misc]
        reply.get_text = lambda: os.fsdecode(reply.get_string())
        return kind, reply


class _Server(FileTree):
    def __init__(self, source: Source, client: paramiko.SFTPClient, wire: Wire) -> None:
        path = source.address.path or "/~/"
        super().__init__(source, f".{path[2:]}" if path.startswith("/~/") else path)
        self._client, self._wire = client, wire
        self._channel = cast(paramiko.Channel, client.get_channel())
        self._channel.settimeout(SILENCE_SECONDS)

    def _entries(self, folder: str) -> list[tuple[str, FileFacts]]:
        entries = []
        with self._step(LISTING_SECONDS):
            listed = self._client.listdir_attr(folder)
        for each in listed:
            with suppress(OSError):  # a link that leads nowhere
                is_link = S_ISLNK(each.st_mode or 0)
                entries.append((each.filename, self._facts(f"{folder}/{each.filename}") if is_link else _facts(each)))
        return entries

    def _facts(self, path: str) -> FileFacts:
        with self._step(SILENCE_SECONDS):
            return _facts(self._client.stat(os.fsencode(path)))

    def _pieces(self, path: str, size: int) -> Iterator[bytes]:
        """A piece at a time, since the library's thread that reads a whole file ahead outlives a lost connection."""
        with self._step(DOWNLOAD_SECONDS), self._client.open(os.fsencode(path)) as opened:
            for start in range(0, size, PIECE_BYTES):
                yield from opened.readv([(start, min(PIECE_BYTES, size - start))])

    @contextmanager
    def _step(self, seconds: float) -> Iterator[None]:
        """The library raises `OSError` both for one path and for the connection."""
        self._wire.allow(seconds)
        try:
            yield
        except (paramiko.SSHException, paramiko.SFTPError, EOFError, OSError) as error:
            if isinstance(error, OSError) and not isinstance(error, TimeoutError) and not self._channel.closed:
                raise
            raise cut_off() from None
        finally:
            self._wire.allow(DOWNLOAD_SECONDS)  # while we store what came


def _facts(found: paramiko.SFTPAttributes) -> FileFacts:
    size, modified = found.st_size or 0, found.st_mtime or 0
    return FileFacts(found.st_mode or S_IFREG, size, modified, f"{size} {modified}")
