"""What a delivered file holds: itself or, where it is a ZIP archive, the files in it."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

from payouts.base.file_limits import MAX_STATEMENT_BYTES
from payouts.tables.errors import UnreadableFileError

MAX_MEMBERS = 1000  # more than two years of daily statements
MAX_ENTRIES = 50 * MAX_MEMBERS  # with folders and stray files. Each takes memory as soon as the archive is opened.
PIECE_BYTES = 2**20

# An XLSX file is a ZIP too, and so are other office documents.
DOCUMENT_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "word/document.xml", "mimetype"}
_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_ENTRY = b"PK\x01\x02"
_ENCRYPTED = 1  # among a member's flags
_BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError)
_STRAY = re.compile(
    r"(^|/)(__MACOSX/|\.[^/.]|~\$|(readme[^/]*|thumbs\.db|desktop\.ini)$)"
    r"|\.(pdf|png|jpe?g|gif|bmp|svg|docx?|xsd|xslt?|css|ics|vcf|eml|p7s|sig|md5|sha\d*|done|ok)$",
    re.IGNORECASE,
)
_TOO_MANY = f"The ZIP archive has more than {MAX_MEMBERS:,} files. Split it."


class ArchiveError(UnreadableFileError):
    """The archive, or one file in it, cannot be unpacked."""


class Member(NamedTuple):
    name: str
    pieces: Iterator[bytes]  # may raise `ArchiveError`


class Unpacked(NamedTuple):
    members: list[Member]  # the oldest first
    strays: list[str]
    is_archive: bool


def is_stray(name: str) -> bool:
    """Whether it is what comes along with statements, such as a PDF copy, a logo or a checksum."""
    return bool(_STRAY.search(name.replace("\\", "/")))


def unpack(name: str, file: IO[bytes]) -> Unpacked:
    """It reads no member yet. Raises `ArchiveError`."""
    archive = _open(file)
    if archive is None:
        return Unpacked([Member(name, _pieces_of(file))], [], is_archive=False)
    listed = [each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))]
    wanted = [each for each in listed if each.file_size and not is_stray(each.filename)]
    if not wanted:
        raise ArchiveError("The ZIP archive holds no statement. PDF files and pictures cannot be read.")
    if len(wanted) > MAX_MEMBERS:
        raise ArchiveError(_TOO_MANY)
    # The library stops reading a member at its stated size, so a false one gains nothing.
    if sum(each.file_size for each in wanted) > MAX_STATEMENT_BYTES:
        raise ArchiveError(f"The ZIP archive unpacks to more than {MAX_STATEMENT_BYTES // 2**20} MB. Split it.")
    if all(obstacles := [_obstacle(each) for each in wanted]):
        raise ArchiveError(obstacles[0])
    wanted.sort(key=lambda each: (each.date_time[:3], each.filename))
    members = [Member(each.filename, _member_pieces(archive, each)) for each in wanted]
    strays = {each.filename for each in listed} - {each.name for each in members}
    return Unpacked(members, sorted(each for each in strays if not each.startswith("__MACOSX")), is_archive=True)


def _open(file: IO[bytes]) -> zipfile.ZipFile | None:
    file.seek(0)
    if not file.read(4).startswith(_STARTS):
        return None
    if sum(piece.count(_ENTRY) for piece in _pieces_of(file)) > MAX_ENTRIES:
        raise ArchiveError(_TOO_MANY)
    with suppress(*_BROKEN):  # it may be a workbook, so the table reader says that it is damaged
        archive = zipfile.ZipFile(file)
        return archive if DOCUMENT_PARTS.isdisjoint(archive.namelist()) else None
    return None


def _pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    yield from iter(partial(file.read, PIECE_BYTES), b"")


def _obstacle(member: zipfile.ZipInfo) -> str:
    if member.flag_bits & _ENCRYPTED:
        return "The ZIP archive has a password. Unpack it, and upload the files in it."
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a limit
        return "The ZIP archive is packed in an unusual way. Unpack it, and upload the files in it."
    if member.filename.lower().endswith((".zip", ".gz")):
        return "The ZIP archive holds another archive. Unpack it, and upload the files in it."
    return ""


def _member_pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    if obstacle := _obstacle(member):
        raise ArchiveError(obstacle)
    try:
        with archive.open(member) as opened:
            yield from iter(partial(opened.read, PIECE_BYTES), b"")
    except _BROKEN:
        raise ArchiveError("This file is damaged in its ZIP archive. Ask for the archive again.") from None
