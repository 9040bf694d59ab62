"""What every kind of source gives: a list of its files, and their content. None ever writes to its source."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time
from fnmatch import fnmatchcase
from posixpath import basename, join, split
from stat import S_ISDIR, S_ISREG
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, Protocol
from urllib.parse import quote, unquote_to_bytes

from partners.models import Source
from payouts.base.file_limits import MAX_STATEMENT_BYTES, too_large
from payouts.reconcile.formats.archives import PIECE_BYTES, is_stray
from payouts.tables.errors import UnreadableFileError, printable

LATEST_TIME = 2**32  # a file's may be anything

_UNFINISHED = re.compile(
    r"\.(part|partial|filepart|tmp|temp|crdownload|uploading|inprogress|lock)$|^~|~$", re.IGNORECASE
)


class SourceError(Exception):
    """Nothing more can be fetched now. The words are ours and never the server's, which could quote a secret."""

    is_lasting = True  # trying again will not mend it


class UnreachableError(SourceError):
    is_lasting = False


class SignInError(SourceError):
    """The credentials were refused."""


class DownloadError(Exception):
    """One file cannot be had now, though the others may."""


class StillWrittenError(Exception):
    """The file changed, or went, after it was listed."""


class RemoteFile(NamedTuple):
    place: str  # with `version`, as in `SourceFile`
    version: str
    name: str
    size: int
    modified_at: datetime
    obstacle: str = ""  # why it is passed over
    is_whole: bool = False  # as a message is. A file must first be seen to stay the same.


class Remote(Protocol):
    def list(self, taken: Mapping[str, str]) -> list[RemoteFile]:
        """The oldest first, from the source's `since` on. It leaves out those `taken`, which has versions by place."""

    def download(self, file: RemoteFile) -> Iterator[tuple[str, IO[bytes]]]:
        """The file, or a message's attachments, each with its name. Raises `UnreadableFileError` if it is too large."""


class FileFacts(NamedTuple):
    mode: int
    size: int
    modified: float
    version: str


class FileTree(ABC):
    """A folder, here or on an SFTP server. A subclass raises `OSError` for what is wrong with one path."""

    def __init__(self, source: Source, path: str) -> None:
        self._path, self._has_pattern = path, source.address.has_pattern
        self._since = source.since and datetime.combine(source.since, time(), source.partner.statement_zone)
        self._folder = ""  # once it is listed

    @abstractmethod
    def _entries(self, folder: str) -> list[tuple[str, FileFacts]]: ...

    @abstractmethod
    def _facts(self, path: str) -> FileFacts: ...

    @abstractmethod
    def _pieces(self, path: str, size: int) -> Iterator[bytes]:
        """They stop at about `size`, even if the file goes on."""

    def list(self, taken: Mapping[str, str]) -> list[RemoteFile]:
        self._folder, pattern = (self._path, "*") if self._is_folder() else split(self._path)
        try:
            entries = self._entries(self._folder or ".")
        except OSError as error:
            cause = "does not exist" if isinstance(error, FileNotFoundError) else "cannot be read by this user"
            raise SourceError(f"The folder {self._folder} {cause}.") from None
        if not self._has_pattern:
            entries = [each for each in entries if pattern in ("*", each[0])]
        files = [_described(name, facts, pattern) for name, facts in entries if not S_ISDIR(facts.mode)]
        files = [each for each in files if not (self._since and each.modified_at < self._since)]
        files.sort(key=lambda each: (each.modified_at, each.name))
        return [each for each in files if taken.get(each.place) != each.version]

    def download(self, file: RemoteFile) -> Iterator[tuple[str, IO[bytes]]]:
        if file.size > MAX_STATEMENT_BYTES:
            raise UnreadableFileError(too_large(MAX_STATEMENT_BYTES))
        path = join(self._folder, os.fsdecode(unquote_to_bytes(file.place)))
        with SpooledTemporaryFile(PIECE_BYTES) as copy:
            try:
                for piece in self._pieces(path, file.size):
                    copy.write(piece)
                is_same = self._facts(path).version == file.version
            except FileNotFoundError:
                raise StillWrittenError from None
            except OSError as error:
                raise DownloadError(f"It could not be read: {os.strerror(error.errno or 5).lower()}.") from None
            if not is_same:
                raise StillWrittenError
            if copy.tell() != file.size:
                raise DownloadError("Its content is not of the size that the source states.")
            yield file.name, copy

    def _is_folder(self) -> bool:
        if self._has_pattern:
            return False
        with suppress(OSError):
            return S_ISDIR(self._facts(join(self._path, ".")).mode)
        return "." not in basename(self._path)  # a file may be absent for a while, and a folder may not


def _described(name: str, facts: FileFacts, pattern: str) -> RemoteFile:
    obstacles = {
        "Its name does not fit the address.": not fnmatchcase(name.lower(), pattern.lower()),
        "It is a link, or no ordinary file.": not S_ISREG(facts.mode) or "/" in name,
        "Its name says that it is still being written.": _UNFINISHED.search(name),
        "Its name says that it is no statement.": is_stray(name),
        "It is empty.": not facts.size,
    }
    modified_at = datetime.fromtimestamp(min(max(facts.modified, 0), LATEST_TIME), UTC)
    obstacle = next((words for words, holds in obstacles.items() if holds), "")
    return RemoteFile(quote(os.fsencode(name)), facts.version, printable(name), facts.size, modified_at, obstacle)
