"""A folder on the worker's machine. It follows no link in it, which could lead to the server's own files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from partners.models import Source
from partners.source_addresses import folder_objection
from payouts.reconcile.formats.archives import PIECE_BYTES
from payouts.sources.remote import FileFacts, FileTree, Remote, SourceError


@contextmanager
def connect(source: Source) -> Iterator[Remote]:
    if objection := folder_objection(Path(source.address.path)):
        raise SourceError(objection)
    yield _Folder(source, source.address.path)


class _Folder(FileTree):
    def _entries(self, folder: str) -> list[tuple[str, FileFacts]]:
        entries = []
        for path in Path(folder).iterdir():
            with suppress(FileNotFoundError):  # it was renamed meanwhile
                entries.append((path.name, self._facts(str(path))))
        return entries

    def _facts(self, path: str) -> FileFacts:
        found = os.lstat(path)
        version = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        return FileFacts(found.st_mode, found.st_size, found.st_mtime, version)

    def _pieces(self, path: str, size: int) -> Iterator[bytes]:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
            for _ in range(0, size, PIECE_BYTES):
                yield opened.read(PIECE_BYTES)
