"""The one way to read a statement, whatever its format."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

from payouts.base.file_limits import MAX_STATEMENT_BYTES, too_large
from payouts.reconcile.formats import bai2, camt, mt940
from payouts.reconcile.formats.archives import DOCUMENT_PARTS
from payouts.reconcile.formats.contents import IsReportError, StatementContents, StatementError
from payouts.reconcile.formats.reports import pain002
from payouts.reconcile.formats.table import reader
from payouts.tables.errors import UnreadableFileError
from payouts.tables.grids import Grid
from payouts.tables.markup import is_markup
from payouts.tables.opening import is_workbook

_GZIP = b"\x1f\x8b"
_OTHER_KINDS = {
    "a PDF": (b"%PDF",),
    "an image": (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*", b"RIFF"),
    "an archive": (_GZIP, b"Rar!", b"7z\xbc\xaf", b"\xfd7zXZ", b"BZh9"),
    "JSON": (b"{\n", b"{\r", b'{"', b"{ ", b"[{", b"[\n", b"[\r"),
    "OFX": (b"OFXHEADER", b"<OFX"),
    "QIF": (b"!Type:",),
}
_FORMATS = "Upload it as CSV, XLSX, XLS, camt, MT940 or BAI2."


def read_statement(
    data: bytes,
    zone: ZoneInfo,
    mappings: Sequence[dict[str, Any]] = (),
    *,
    may_ask: bool = True,
    may_be_report: bool = True,
) -> StatementContents:
    """`mappings` are a partner's saved settings, the most wanted first. Raises `UnreadableFileError`.

    Without `may_ask`, doubts about a table's statuses are let pass, for a file that was accepted in spite of them.
    For a status report the error is `IsReportError`.
    """
    data = unpacked(data)
    for bank_format in () if is_workbook(data) else (camt, mt940, bai2):
        if bank_format.recognises(data):
            contents: StatementContents = bank_format.read(data, zone)
            return contents
    if not is_workbook(data) and pain002.recognises(data):
        raise IsReportError
    if kind := _other_kind(data):
        raise StatementError(f"This is {kind}, which cannot be read as a statement. {_FORMATS}")
    return reader.read(data, zone, mappings, may_ask=may_ask, may_be_report=may_be_report)


def recognised_format(start: bytes, grids: Sequence[Grid]) -> str:
    """The name of the bank's format or the partner's export that a file is certainly in, if any."""
    for name, bank_format in {"camt": camt, "MT940": mt940, "BAI2": bai2, "pain.002": pain002}.items():
        if not is_workbook(start) and bank_format.recognises(start):
            return name
    with suppress(UnreadableFileError):
        if (layout := reader.find_layout(grids, [])[1]) and layout.is_known_export:
            return layout.name
    return ""


def unpacked(data: bytes) -> bytes:
    """One layer of gzip, in which pawaPay may issue a statement."""
    if len(data) > MAX_STATEMENT_BYTES:
        raise StatementError(too_large(MAX_STATEMENT_BYTES))
    if not data.startswith(_GZIP):
        return data
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_STATEMENT_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise StatementError("This gzip file is damaged or cut short.") from None
    if len(data) > MAX_STATEMENT_BYTES:
        raise StatementError(f"The file unpacks to more than {MAX_STATEMENT_BYTES // 2**20} MB. Split it.")
    return data


def _other_kind(data: bytes) -> str | None:
    if is_workbook(data):
        # An XLS file is no ZIP, and the table reader says what is wrong with a damaged one.
        with suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
            names = set(zipfile.ZipFile(io.BytesIO(data)).namelist())
            if "word/document.xml" in names:
                return "a Word document"
            if not names & DOCUMENT_PARTS:
                return "a ZIP archive inside another archive"
    start = data[:1000].removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"<?xml") and not is_markup(data):
        return "XML of another kind than camt"
    return next((kind for kind, starts in _OTHER_KINDS.items() if start.startswith(starts)), None)
