"""Streams an ISO 20022 file in parts, such as entries and payments. No tree is built, and namespaces are ignored."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TextIO

from lxml import etree

from payouts.reconcile.formats.bank import FRAMING
from payouts.reconcile.formats.contents import StatementError

MAX_DEPTH = 50  # the schemas reach about 15
MAX_NAME_CHARACTERS = 100
MAX_ELEMENTS = 250_000  # in one part, not counting those in its entries or payments
MAX_VALUE_CHARACTERS = 1024 * 1024
PIECE_CHARACTERS = 64 * 1024

MESSAGES = {"BkToCstmrAcctRpt": "camt.052", "BkToCstmrStmt": "camt.053", "BkToCstmrDbtCdtNtfctn": "camt.054"}
STATEMENTS = {"Rpt", "Stmt", "Ntfctn"}


class XmlOutline(NamedTuple):
    name: str
    parts_in: Mapping[str, set[str]]  # the elements that are parts, by the part that they are in
    streamed: set[str]  # the others are kept in their parents
    only_as_parts: set[str]  # anywhere else, their money would be passed over


_PARTS_IN = {
    "": set(MESSAGES),
    **dict.fromkeys(MESSAGES, STATEMENTS),
    **{name: {"Bal", "Ntry"} for name in STATEMENTS},
    "Ntry": {"TxDtls", "Chrgs"},
    "TxDtls": {"Chrgs"},
    "Chrgs": {"Rcrd"},
    "Rcrd": set(),
    "Bal": set(),
}
_CAMT = XmlOutline("camt", _PARTS_IN, {*MESSAGES, *STATEMENTS, "Ntry", "TxDtls"}, {"Ntry", "TxDtls"})
_DECLARATION = re.compile(r"<\?xml\s[^<>]{0,200}>")
_DEFINITION = re.compile(r"<!(?:DOCTYPE|ENTITY)")
_WRAPPER = "whole-file"


class XmlPart:
    """An element, with the text of those below it by their paths, such as `/Refs/TxId`. A currency is at `/Amt@`."""

    __slots__ = ("name", "parent", "parts", "size", "values")

    def __init__(self, name: str, parent: "XmlPart | None") -> None:
        self.name = name
        self.parent = parent or self
        self.values: dict[str, list[str]] = {}
        self.parts: list[XmlPart] = []  # its balances or its charges
        self.size = 0

    def get(self, *paths: str) -> str:
        """The first that there is."""
        for path in paths:
            if path in self.values:
                return self.values[path][0]
        return ""

    def all(self, path: str) -> list[str]:
        return self.values.get(path, [])

    def has(self, path: str) -> bool:
        return any(each.startswith(path) for each in self.values)


class _Collector:
    """A parser target."""

    def __init__(self, outline: XmlOutline) -> None:
        self._kind, self._parts_in, self._streamed, self._only_as_parts = outline
        self.finished: list[XmlPart] = []
        self._part = XmlPart("", None)
        self._paths = [""]
        self._text: list[str] = []
        self.data = self._text.append

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        name, part, paths = tag.rpartition("}")[2], self._part, self._paths
        self._text.clear()
        part.size += 1
        if len(paths) > MAX_DEPTH + 1:
            raise StatementError(f"The XML is nested more than {MAX_DEPTH} deep, which no statement is.")
        if len(name) > MAX_NAME_CHARACTERS:
            raise StatementError(f"The XML has a name of more than {MAX_NAME_CHARACTERS} characters.")
        if part.size > MAX_ELEMENTS:
            raise StatementError(f"One part of the XML has more than {MAX_ELEMENTS:,} elements.")
        if name in self._parts_in[part.name]:
            self._part = XmlPart(name, part)
            paths.append("")
        elif name in self._only_as_parts:
            raise StatementError(f"The XML has <{name}> where no {self._kind} file has it.")
        else:
            paths.append(f"{paths[-1]}/{name}")
            if attributes and "Ccy" in attributes:
                part.values.setdefault(f"{paths[-1]}@", []).append(attributes["Ccy"])

    def end(self, tag: str) -> None:
        path, part, text = self._paths.pop(), self._part, self._text
        if not path:
            self._part = part.parent
            if part.name in self._streamed:
                self.finished.append(part)
                part.parent.size -= 1
            else:
                part.parent.parts.append(part)
                part.parent.size += part.size
        elif value := "".join(text).strip():
            part.values.setdefault(path, []).append(value)
        text.clear()

    def close(self) -> None:
        pass


def stream_parts(file: TextIO, outline: XmlOutline = _CAMT) -> Iterator[XmlPart]:
    """Each as it ends, so payments come before their entry, and entries before their statement."""
    collector: Any = _Collector(outline)
    parser = etree.XMLParser(target=collector, resolve_entities=False, no_network=True, load_dtd=False)
    line = 1
    try:
        # Inside an element of our own, several documents can follow one another, and none can have a DTD.
        parser.feed(f"<{_WRAPPER}>")
        for piece in _pieces(file):
            if _DEFINITION.search(piece):
                raise StatementError("The XML has a DTD or defines entities, which no statement does.")
            parser.feed(piece)
            line += piece.count("\n")
            yield from collector.finished
            collector.finished.clear()
    except etree.XMLSyntaxError as error:
        _refuse_bare_ampersand(error)
        cause = error.msg.partition(", line ")[0].strip()[:200]
        raise StatementError(f"Line {error.lineno}: the XML is damaged ({cause}). Download it again.") from None
    try:
        parser.feed(f"</{_WRAPPER}>")
        parser.close()
    except etree.XMLSyntaxError as error:
        _refuse_bare_ampersand(error)  # the parser waits to the end for its semicolon
        raise StatementError(f"Line {line}: the file ends before its XML does. Download it again.") from None
    yield from collector.finished


def _refuse_bare_ampersand(error: etree.XMLSyntaxError) -> None:
    if "EntityRef" in error.msg:
        raise StatementError(f"Line {error.lineno}: the XML has a bare “&”, which must be written “&amp;”.") from None


def _pieces(file: TextIO) -> Iterator[str]:
    """Cut between tags, and without what follows the last."""
    rest = ""
    while read := file.read(PIECE_CHARACTERS):
        piece, bracket, rest = (rest + read).rpartition(">")
        if len(rest) > MAX_VALUE_CHARACTERS:
            raise StatementError(f"The XML has a value of more than {MAX_VALUE_CHARACTERS:,} characters.")
        yield _DECLARATION.sub("", FRAMING.sub("", piece + bracket))
    if "<" in rest:
        yield "<"  # a tag that was cut off
