"""A folder on the worker's machine. It follows no link in it, which could lead to the server's own files."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from partners.models import Source
from partners.source_addresses import folder_objection
from payouts.reconcile.formats.archives import PIECE_BYTES
from payouts.sources.remote import FileFacts, FileTree, Remote, SourceError

_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY)  # which needs no right to list the folder


@contextmanager
def connect(source: Source) -> Iterator[Remote]:
    with ExitStack() as handles:
        yield _Folder(source, handles)


class _Folder(FileTree):
    """Once listed it is held open, so a link that takes its place during a fetch leads nowhere."""

    def __init__(self, source: Source, handles: ExitStack) -> None:
        super().__init__(source, source.address.path)
        self._handles = handles
        self._handle: int | None = None

    def _entries(self, folder: str) -> list[tuple[str, FileFacts]]:
        real, entries = Path(folder).resolve(), []
        if objection := folder_objection(Path(self._path), real):
            raise SourceError(objection)
        for part in real.parts:
            self._enter(part, _PASS_THROUGH)
        self._enter(".", os.O_RDONLY)
        for name in os.listdir(self._handle):  # noqa: PTH208
            with suppress(FileNotFoundError):  # it was renamed meanwhile
                entries.append((name, self._facts(name)))
        return entries

    def _enter(self, name: str, mode: int) -> None:
        self._handle = os.open(name, mode | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self._handle)
        self._handles.callback(os.close, self._handle)

    def _facts(self, path: str) -> FileFacts:
        found = os.lstat(path if self._handle is None else Path(path).name, dir_fd=self._handle)
        version = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        return FileFacts(found.st_mode, found.st_size, found.st_mtime, version)

    def _pieces(self, path: str, size: int) -> Iterator[bytes]:
        handle = os.open(Path(path).name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._handle)
        with os.fdopen(handle, "rb") as opened:
            for _ in range(0, size, PIECE_BYTES):
                yield opened.read(PIECE_BYTES)
