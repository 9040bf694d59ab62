"""What the readers of camt, MT940 and BAI2 share: gathering entries, opening text, and the banks' transaction codes."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from payouts.policy.states import UNBOOKED, LineKind
from payouts.reconcile.formats.contents import (
    LINES,
    MAX_LINES,
    MAX_REFERENCE_CHARACTERS,
    MAX_TEXT_CHARACTERS,
    ParsedSection,
    StatementContents,
    StatementError,
    Turnover,
)
from payouts.tables.opening import ENCODINGS, as_text

MAX_SECTIONS = 50_000
ROWS_AT_ONCE = 10_000  # held as Python objects, which take ten times the room of a frame

NO_COVER = "so it cannot show that a payout is missing"

ZERO = Decimal(0)
DAY = timedelta(days=1)

_AMOUNT = re.compile(r"\+?(?=\.?[0-9])0*[0-9]{0,15}(\.[0-9]{0,4}0*)?")

_ENCODINGS = (*ENCODINGS, "latin_1")  # whichever it is, figures and references are ASCII
START_BYTES = 64 * 1024  # room for a bank's comments and envelopes
MAX_ENTRY_CHARACTERS = 100_000  # in MT940 and BAI2, whose standards allow a few hundred
MAX_TEXT_LINES = 10 * MAX_LINES
MAX_RESCUED_REFERENCES = 5

FRAMING = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\ufeff]")  # what networks and editors put around a message

_OURS = re.compile(r"\b(?:(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})|[A-Z2-7]{16}|[a-z2-7]{16})\b")
_LONGEST_OURS = 36
_NO_REFERENCE = re.compile(r"NOT ?PROVIDED|NON?REF|N/A|[-0 ]*", re.IGNORECASE)

_GERMAN_PROPRIETARY = re.compile(r"[NFS](\w{3})(?:\+(\d{3}).*)?")  # such as NTRF+159+9310

Coverage = tuple[datetime, datetime]  # from the first to before the second
Codes = dict[str, LineKind]


class BadEntryError(Exception):
    """A cause, to which the reader that knows the place adds it."""


class Money(NamedTuple):
    amount: Decimal
    currency: str


class BankLine(NamedTuple):
    """The columns of `LINES` that differ between the lines of one entry."""

    kind: LineKind
    amount: Decimal
    fee: Decimal = ZERO
    sent_amount: Decimal | None = None
    sent_currency: str | None = None
    reference: str | None = None
    other_reference: str | None = None
    partner_reference: str | None = None
    linked_reference: str | None = None
    account: str | None = None
    text: str | None = None
    entry_amount: Decimal | None = None
    entry_reference: str | None = None


@dataclass
class BankSection:
    """A section while it is being read."""

    number: int
    name: str
    currency: str
    opening: Decimal | None = None
    closing: Decimal | None = None
    period: Coverage | None = None  # for which the file says that it lists everything
    debit: Decimal = ZERO
    credit: Decimal = ZERO
    days: set[date] = field(default_factory=set)  # on which something was booked

    @property
    def label(self) -> str:
        return f"Account {self.name or 'without a number'} in {self.currency}"

    @property
    def ties(self) -> bool | None:
        if self.opening is None or self.closing is None:
            return None
        return self.opening - self.debit + self.credit == self.closing


class ContentsBuilder:
    def __init__(self) -> None:
        self.accounts: list[BankSection] = []
        self.line_count = 0
        self._entries = 0
        self._rows: list[tuple[object, ...]] = []
        self._frames: list[pl.DataFrame] = []
        self._remarks: Counter[str] = Counter()
        self._first_places: dict[str, str] = {}

    def open(self, name: str, currency: str) -> BankSection:
        refuse_too_many(statements=len(self.accounts) + 1)
        self.accounts.append(BankSection(len(self.accounts), name[:MAX_REFERENCE_CHARACTERS], currency))
        return self.accounts[-1]

    def add(self, account: BankSection, row: int, day: date, at: datetime | None, movements: list[BankLine]) -> None:
        """One entry."""
        self.line_count += len(movements)
        refuse_too_many(lines=self.line_count)
        if movements[0].kind not in UNBOOKED:
            moved = net_amount(movements)
            self._entries += 1
            account.debit += max(ZERO, -moved)
            account.credit += max(ZERO, moved)
            account.days.add(day)
        for movement in movements:
            self._rows.append((row, account.number, day, at, account.currency, *movement))
            if len(self._rows) == ROWS_AT_ONCE:
                self._pack()

    def remark(self, place: str, text: str) -> None:
        """Each is made once, with the first place where it applies."""
        self._remarks[text] += 1
        self._first_places.setdefault(text, place)

    def contents(self, format: str) -> StatementContents:
        self._pack()
        sections = [self._section(account) for account in self.accounts]
        totals: dict[str, Turnover] = {}
        for account in self.accounts:
            if account.days:
                debit, credit = totals.get(account.currency, (ZERO, ZERO))
                totals[account.currency] = Turnover(debit + account.debit, credit + account.credit)
        remarks = tuple(
            f"{self._first_places[text]}{f' and {count - 1:,} more' if count > 1 else ''}: {text}"
            for text, count in self._remarks.items()
        )
        return StatementContents(format, format, pl.concat(self._frames), sections, self._entries, totals, remarks)

    def _section(self, account: BankSection) -> ParsedSection:
        since = until = None
        if account.ties is False:
            self.remark(account.label, f"the balances do not tie, {NO_COVER}.")
        elif account.period and account.period[0] < account.period[1]:
            since, until = account.period
        return ParsedSection(account.name, account.currency, since, until, account.opening, account.closing)

    def _pack(self) -> None:
        names = ("row", "section", "day", "at", "currency", *BankLine._fields)
        columns = dict(zip(names, zip(*self._rows, strict=True), strict=False))
        self._frames.append(pl.DataFrame({name: columns.get(name, ()) for name in LINES}, LINES))
        self._rows.clear()


def refuse_too_many(*, lines: int = 0, statements: int = 0) -> None:
    if statements > MAX_SECTIONS:
        raise StatementError(f"The file has more than {MAX_SECTIONS:,} statements. Export a shorter period.")
    if lines > MAX_LINES:
        raise StatementError(f"The file has more than {MAX_LINES:,} lines. Export a shorter period.")


def net_amount(movements: Iterable[BankLine]) -> Decimal:
    return sum((each.amount - each.fee for each in movements), ZERO)


def parse_amount(text: str) -> Decimal:
    """Unsigned, and with a decimal point."""
    if len(text) > 40 or not _AMOUNT.fullmatch(text):
        raise BadEntryError(f"{quoted(text)} is not an amount with at most 15 digits and 4 decimals.")
    return Decimal(text)


def midnight(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def period_between_balances(opened: date, closed: date, account: BankSection, zone: ZoneInfo) -> Coverage:
    """Banks date an opening balance with the first day or with the day before, so that day needs other evidence."""
    is_whole_month = opened.day == (closed + DAY).day == 1
    is_included = opened == closed or opened in account.days or is_whole_month
    return midnight(opened if is_included else opened + DAY, zone), midnight(closed + DAY, zone)


def ascii_start(data: bytes) -> bytes:
    """Fit to be searched for ASCII, whatever the encoding."""
    return data[:START_BYTES].translate(None, b"\0\xef\xbb\xbf\xfe\xff")


def is_preamble(text: bytes) -> bool:
    """A bank's header lines may come before a message. A table's may not: the message is then only text in a cell."""
    return len(re.findall(rb"[,;\t|]", text.strip())) < 3


def open_bank_file(data: bytes) -> io.TextIOWrapper:
    if max(map(data.count, (b"\n", b"\r", b"@@"))) > MAX_TEXT_LINES:
        raise StatementError(f"The file has more than {MAX_TEXT_LINES:,} lines of text. Export a shorter period.")
    return as_text(data, _ENCODINGS)


def numbered_lines(data: bytes) -> Iterator[tuple[int, str]]:
    for number, raw in enumerate(open_bank_file(data), 1):
        line = FRAMING.sub("", raw).strip("\0\n")
        if "\0" in line:
            raise StatementError(f"Line {number}: the file is damaged (it has zero bytes). Download it again.")
        yield number, line


def join_wrapped(pieces: Sequence[str], *, full: int) -> str:
    """A piece of at least `full` characters runs on into the next, unless one of our references shows otherwise."""
    joined, before = list(pieces[:1]), ""
    for previous, piece in pairwise(pieces):
        before, after = (before + joined[-1]).rstrip()[-_LONGEST_OURS - 1 :], piece[: _LONGEST_OURS + 1]
        if any(each.start() < len(before) < each.end() for each in _OURS.finditer(before + after)):
            joined[-1], runs_on = joined[-1].rstrip(), True
        elif _OURS.match(after) or any(each.end() == len(before) for each in _OURS.finditer(before)):
            runs_on = False
        else:
            runs_on = len(previous) >= full
        if joined[-1][-1:].isspace():
            before += " "
        joined.append(piece if runs_on else f" {piece}")
    return "".join(joined)


def clean_reference(text: str | None) -> str | None:
    reference = " ".join(text.split())[:MAX_REFERENCE_CHARACTERS] if text else ""
    return reference if reference and not _NO_REFERENCE.fullmatch(reference) else None


def narrative(*pieces: str | None) -> str | None:
    """On one line. If it has to be cut short, whatever may be a reference of ours is kept."""
    text = " ".join(" ".join(dict.fromkeys(filter(None, pieces))).split())
    if len(text) <= MAX_TEXT_CHARACTERS:
        return text or None
    surely_kept = MAX_TEXT_CHARACTERS - MAX_RESCUED_REFERENCES * (_LONGEST_OURS + 1) - 1
    rescued = dict.fromkeys(each[0] for each in _OURS.finditer(text) if each.end() > surely_kept)
    ending = " ".join(["…", *list(rescued)[:MAX_RESCUED_REFERENCES]])
    return text[: MAX_TEXT_CHARACTERS - len(ending)] + ending


def quoted(text: str) -> str:
    return f"“{' '.join(text[:60].split())}”"


def _codes(**codes: str) -> Codes:
    return {code: LineKind(kind) for kind, listed in codes.items() for code in listed.split()}


# `sweep` is money moved between our own accounts, in either direction. `other` is interest and direct debits.
_ISO_SUBFAMILIES = _codes(
    fee="CHRG COMM COME COMI COMT FEES TAXE", sweep="SWEP TOPG ZABA ICCT", other="INTR UPDD PRDD RCDD"
)
_ISO_FAMILIES = _codes(sweep="ICCN RCCN ACCB CAPL", other="IDDT RDDT")
_ISO_RETURNS = _codes(**{"return": "RRTN ARET XRTN RPCR AREV"})
SWIFT = _codes(fee="CHG COM BRF", sweep="CMI CMN CMP CMS CMT CMZ", other="INT DDT DIV", **{"return": "RTI"})
GERMAN = _codes(
    fee="801 802 805 806 807 808 809 810 811",
    sweep="833 834",
    batch="079 188 191",
    other="104 105 107 108 109 171 174 181 184 192 193 195 196 197 812 814 817",
    **{"return": "159 160"},
)
BAI = _codes(
    fee="398 524 564 567 661 698",
    sweep="145 274 275 277 278 347 445 574 575 577 578 656",
    other="165 346 354 359 654 659",
    **{"return": "168 252 255 257 258 261 266 468 552 555 557 558 561 566 694"},
)


@lru_cache(maxsize=1024)
def iso_meaning(family: str, subfamily: str, proprietary: str, issuer: str) -> LineKind | None:
    meaning = _ISO_SUBFAMILIES.get(subfamily) or _ISO_FAMILIES.get(family) or _ISO_RETURNS.get(subfamily)
    if meaning is None and issuer.upper().startswith("BAI"):
        return BAI.get(proprietary)
    if meaning is None and (match := _GERMAN_PROPRIETARY.fullmatch(proprietary)):
        return GERMAN.get(match[2]) or SWIFT.get(match[1])
    return meaning


def line_kind(amount: Decimal, meaning: LineKind | None, *, is_reversal: bool = False) -> LineKind:
    if not amount:
        return LineKind.OTHER
    if meaning in (LineKind.FEE, LineKind.OTHER):
        return meaning
    if meaning == LineKind.SWEEP:
        return LineKind.SWEEP if amount < 0 else LineKind.TOP_UP
    if meaning == LineKind.RETURN or is_reversal:
        # A debit of this sort undoes a credit. It is no payment of its own.
        return LineKind.OTHER if amount < 0 else LineKind.RETURN
    if amount > 0:
        return LineKind.CREDIT
    return meaning or LineKind.PAYMENT
