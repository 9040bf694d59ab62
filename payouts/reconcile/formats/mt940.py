"""SWIFT MT940 statements. MT950 is the same without text.

A file is split into tagged fields. Those that count are balances (:60:, :62:), movements (:61:) and their text (:86:).
"""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from payouts.policy.states import LineKind
from payouts.reconcile.formats import bank
from payouts.reconcile.formats.bank import NO_COVER, ZERO, BadEntryError, BankLine, BankSection, quoted
from payouts.reconcile.formats.contents import StatementContents, StatementError

_TAG_AT_START = rb"(?:^|\r|@@|\{4:)[ \t\x01]{0,20}:"
_REFERENCE = re.compile(_TAG_AT_START + rb"20:", re.MULTILINE)
_ACCOUNT = re.compile(_TAG_AT_START + rb"25P?:", re.MULTILINE)
_OPENING = re.compile(_TAG_AT_START + rb"60[FM]:", re.MULTILINE)
_PAGE = "M"  # in place of F, on the balances between pages

END = "-"  # the tag of a field that stands for the end of a message

_END = re.compile(r"\s*-(?:\}|\s*$)")
_TAG = re.compile(r"(?:.*\{4:)?\s*:(?P<tag>2[0158]|13|34|6[01245]|86|90|NS)(?P<letter>[A-Z]?):")
# Text can wrap just before what looks like a tag, as in 14:20:05. Among movements, only these are tags.
_AMONG_MOVEMENTS = {"60", "61", "62", "86", "90", "NS"}
_TEXT_TAGS = ("86", "NS")
_SUBTAG = re.compile(r"^\d\d")  # on each line of an :NS:
_STRAY_MOVEMENT = re.compile(r"(?:^.{0,4}|:61:)\d{6}(?:\d{4})?R?[CD][A-Z]?\d+,\d*[NFS]")

_MOVEMENT = re.compile(
    r"""
    (?P<valued>[0-9]{6})
    (?P<booked>[0-9]{4}|[ ]{2}|[ ]{4})?
    (?P<mark>R?[CD])
    [A-Z]?[ ]?  # the funds letter: DR and CR are no reversals
    (?P<amount>[0-9,]{1,15})(?![0-9,])  # a longer one is refused, and never cut
    (?P<type>[A-Z][A-Z0-9 ]{3})?
    (?P<references>.*)  # the owner's, which banks let run past 16 characters, then // and the bank's
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BALANCE = re.compile(r"(?P<mark>[CD])(?P<day>[0-9]{6})(?P<currency>[A-Z]{3})(?P<amount>[0-9,]{1,16})")
_MONEY_OUT = ("D", "RC")  # RC reverses a credit
_DECIMAL_POINT = re.compile(r"^([0-9 ]{6,10}R?[CD][A-Z]?\d+|[CD]\d{6}[A-Z]{3}\d+)\.(?=\d\d(?:[NFS]|$))")
_BEFORE_AMOUNT = re.compile(r"[0-9]{6,10}R?[CD][A-Z]?")
_NO_CURRENCY = re.compile(r"^([CD]\d{6})(?=\d)")
_MONEY = re.compile(r"([A-Z]{3}) ?([0-9]{1,14}),([0-9]{0,4})(?![0-9])")
_IBAN = re.compile(r"[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}")
_SEE_THE_TEXT = {"EREF", "KREF", "PREF", "MARF", "MREF"}  # written where the reference should be

FULL_LINES = (61, 65)  # characters: some banks count the tag

_GERMAN = re.compile(r"\s*(\d{3})([?>~<^])\d\d")  # other countries use other separators, and codes of their own
_GERMAN_KEY = re.compile(r"(EREF|KREF|MREF|CRED|DEBT|SVWZ|ABWA|ABWE|COAM|OAMT|IBAN|BIC|PURP)\+")
_DUTCH_KEY = re.compile(r"/([A-Z]{4}|BIC|ID)(?=/)")
_PURPOSE = re.compile("2.|6[0-5]")


class _TaggedField(NamedTuple):
    line_number: int
    tag: str
    letter: str
    lines: list[str]
    text: list[str]  # the lines of a movement's :86: and :NS: fields


class _Mt940Balance(NamedTuple):
    amount: Decimal
    currency: str
    day: date | None  # the first statement of an account may open on 000000


class _Narrative(NamedTuple):
    whole: str
    keyed: dict[str, str]  # such as EREF
    german_code: str = ""
    account: str = ""


def recognises(data: bytes) -> bool:
    """By any two of its first fields, since some banks leave out the reference (:20:)."""
    start = bank.ascii_start(data)
    places = [found.start() for each in (_REFERENCE, _ACCOUNT, _OPENING) if (found := each.search(start))]
    return len(places) > 1 and bank.is_preamble(start[: min(places)])


def read(data: bytes, zone: ZoneInfo) -> StatementContents:
    reader = _Mt940Reader(zone)
    for field in _split_fields(data):
        try:
            reader.take(field)
        except BadEntryError as cause:
            raise StatementError(f"Line {field.line_number}: {cause}") from None
    return reader.finish()


class _Mt940Reader:
    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        self.builder = bank.ContentsBuilder()
        self.begun_at: int | None = None  # the first line of a message that has not closed yet
        self.name = ""
        self.may_be_interim = False
        self.account: BankSection | None = None  # between its opening and closing balances
        self.unfinished: dict[tuple[str, str], BankSection] = {}  # whose next page may follow
        self.opened_on: dict[int, date | None] = {}  # by section, for those that have their first page

    def take(self, field: _TaggedField) -> None:
        if field.tag in ("20", "25", "60"):
            self.begun_at = self.begun_at or field.line_number
        if field.tag == "25":
            self.name = field.lines[0].strip()
        elif field.tag == "60":
            self._open(field)
        elif field.tag == "34":  # a floor limit
            self.may_be_interim = True
        elif field.tag in ("61", "62") and self.account is None:
            self._refuse_interim()
            raise BadEntryError(f"no opening balance (:60F:) comes before this :{field.tag}{field.letter}: field.")
        elif field.tag == "61" and self.account:
            day, movement = _read_movement(field, self.account.currency, self.account.name)
            self.builder.add(self.account, self.builder.line_count + 1, day, None, [movement])
        elif field.tag == "62" and self.account:
            self._close(field, self.account)
        elif field.tag == END and self.account:
            self.builder.remark(self.account.label, f"there is no closing balance (:62F:), {NO_COVER}.")
            self.account.closing = None  # an earlier page's
            self.account = self.begun_at = None

    def finish(self) -> StatementContents:
        if self.begun_at:
            self._refuse_interim()
            raise StatementError(
                f"The statement that begins on line {self.begun_at} has no closing balance (:62F:). "
                "The file may have been cut short: download it again."
            )
        if not self.builder.accounts:
            raise StatementError("This is not an MT940 statement: it has no opening balance (:60F:).")
        unfinished = {each.number for each in self.unfinished.values()}
        for account in self.builder.accounts:
            if account.number in unfinished or account.number not in self.opened_on:
                self.builder.remark(account.label, f"pages are absent, {NO_COVER}.")
        return self.builder.contents("MT940")

    def _refuse_interim(self) -> None:
        if self.may_be_interim and self.account is None:
            raise StatementError("This is an MT942 interim report. Upload the MT940 statement of that day.")

    def _open(self, field: _TaggedField) -> None:
        if self.account:
            raise BadEntryError(f"the statement that begins on line {self.begun_at} has no closing balance (:62F:).")
        balance = _read_balance(field)
        if field.letter == _PAGE:
            self.account = self.unfinished.pop((self.name, balance.currency), None)
        if self.account is None:
            self.account = self.builder.open(self.name, balance.currency)
            self.account.opening = balance.amount
            if field.letter != _PAGE:
                self.opened_on[self.account.number] = balance.day

    def _close(self, field: _TaggedField, account: BankSection) -> None:
        balance = _read_balance(field, account.currency)
        if balance.currency != account.currency:
            raise BadEntryError(f"the statement opens in {account.currency} and closes in {balance.currency}.")
        account.closing = balance.amount
        if account.ties is False and not re.search("[,.]", field.lines[0]):
            raise BadEntryError("the closing balance stops before its comma. Download the file again.")
        if field.letter == _PAGE:
            self.unfinished[account.name, account.currency] = account
        elif balance.day and (opened_on := self.opened_on.get(account.number)):
            account.period = bank.period_between_balances(opened_on, balance.day, account, self.zone)
        self.account = self.begun_at = None


def _split_fields(data: bytes) -> Iterator[_TaggedField]:
    """A movement comes with its text. Other text, such as the :86: after a closing balance, is dropped."""
    field, tag, size = _TaggedField(0, "", "", [], []), "", 0
    may_have_ended = False  # text can have a dash on a line of its own too, so what comes next decides
    for number, line in _lines(data):
        if (size := size + len(line)) > bank.MAX_ENTRY_CHARACTERS:
            raise StatementError(f"Line {number}: a field has more than {bank.MAX_ENTRY_CHARACTERS:,} characters.")
        match = _TAG.match(line) if ":" in line else None
        if _END.match(line) or (may_have_ended and line.lstrip()[:1] in ("", "{")):
            may_have_ended = True
            if not match:
                continue
        if may_have_ended and match and match["tag"] in ("20", "25"):
            yield field
            field = _TaggedField(number, END, "", [], [])
        may_have_ended = False
        if match and (field.tag != "61" or match["tag"] in _AMONG_MOVEMENTS):
            tag, line = match["tag"], line[match.end() :]
            if tag not in _TEXT_TAGS:
                if field.tag:
                    yield field
                field, size = _TaggedField(number, tag, match["letter"], [line], []), len(line)
                continue
        if "," in line and _STRAY_MOVEMENT.search(line):
            raise StatementError(f"Line {number}: {quoted(line)} has a movement that does not begin a line with :61:.")
        if field.tag == "61" and line.strip():
            (field.lines if tag == "61" else field.text).append(_SUBTAG.sub(" ", line) if tag == "NS" else line)
    if field.tag:
        yield field
    if may_have_ended:
        yield _TaggedField(number, END, "", [], [])


def _lines(data: bytes) -> Iterator[tuple[int, str]]:
    for number, line in bank.numbered_lines(data):
        for each in line.split("@@"):  # a line break, in German banks' older files
            yield number, each


def _read_balance(field: _TaggedField, currency: str = "") -> _Mt940Balance:
    written = _NO_CURRENCY.sub(rf"\g<1>{currency}", field.lines[0].partition("-}")[0].strip().upper())
    match = _BALANCE.fullmatch(_DECIMAL_POINT.sub(r"\1,", written))
    if not match:
        raise BadEntryError(f"{quoted(field.lines[0])} is not a balance such as C260331EUR1250,00.")
    return _Mt940Balance(_signed(match), match["currency"], _day(2000 + int(match["day"][:2]), match["day"][2:]))


def _read_movement(field: _TaggedField, currency: str, our_account: str) -> tuple[date, BankLine]:
    first, *further = field.lines
    if further and _BEFORE_AMOUNT.fullmatch(first):
        first += further.pop(0)
    written = _DECIMAL_POINT.sub(r"\1,", first.strip())
    match = _MOVEMENT.match(f"{written}   ")  # a type may be one letter and three spaces
    # With neither two decimals nor a standard type after it, the amount may have been cut at a stray character.
    if not match or not (match["amount"][-3:-2] == "," or (match["type"] or "?")[0].upper() in "NFS"):
        raise BadEntryError(f"{quoted(first)} is not a movement such as 2603310331D1250,00NTRFNONREF.")
    day = _booking_day(match["valued"], (match["booked"] or "").strip())
    moved, text, supplement = _signed(match), _read_narrative(field.text), " ".join(further).strip()
    keyed = _keyed_values(supplement) | text.keyed if "/" in supplement else text.keyed
    before, _, after = match["references"].partition("//")
    owners = None if before.rstrip("+ ") in _SEE_THE_TEXT else bank.clean_reference(before)
    end_to_end, banks = bank.clean_reference(keyed.get("EREF")), bank.clean_reference(after)
    batch = bank.clean_reference(keyed.get("KREF") or keyed.get("PREF"))
    meaning = _meaning((match["type"] or "")[1:].upper(), text, is_single=bool(end_to_end))
    kind = bank.line_kind(moved, meaning, is_reversal=match["mark"].upper().startswith("R"))
    original, charged = _money(keyed.get("OCMT")), _money(keyed.get("CHGS"))
    fee = ZERO
    if charged and charged.currency == currency and original == bank.Money(abs(moved + charged.amount), currency):
        fee = charged.amount
    sent = original if original and original.currency != currency else None
    account = text.account or (supplement if _IBAN.fullmatch(supplement) else "")
    return day, BankLine(
        kind,
        moved + fee,
        fee,
        sent_amount=sent.amount if sent else None,
        sent_currency=sent.currency if sent else None,
        reference=end_to_end or owners,
        other_reference=(owners if end_to_end else None) or batch,
        partner_reference=banks,
        account=bank.clean_reference(account) if account != our_account.rpartition("/")[2] else None,
        text=bank.narrative(text.whole, supplement),
        entry_reference=banks,
    )


def _meaning(swift_code: str, text: _Narrative, *, is_single: bool) -> LineKind | None:
    meaning = bank.GERMAN.get(text.german_code) or bank.SWIFT.get(swift_code)
    if meaning is None and ("RTRN" in text.keyed or re.match(r"\W*(\d{3}\W*)?RETOURE\b", text.whole, re.IGNORECASE)):
        return LineKind.RETURN
    count = text.keyed.get("NRTX", "").lstrip("0")
    if meaning == LineKind.BATCH or (meaning is None and "PREF" in text.keyed):
        return None if is_single or count == "1" else LineKind.BATCH
    return meaning


def _signed(match: re.Match[str]) -> Decimal:
    amount = bank.parse_amount(match["amount"].replace(",", "."))
    return -amount if match["mark"].upper() in _MONEY_OUT else amount


def _money(text: str | None) -> bank.Money | None:
    match = _MONEY.match(text or "")
    return bank.Money(Decimal(f"{match[2]}.{match[3]}"), match[1]) if match else None


@lru_cache(maxsize=1024)
def _booking_day(valued: str, booked: str) -> date:
    """Of a value date (YYMMDD) and a booking date (MMDD), which may be empty."""
    if (value_day := _day(2000 + int(valued[:2]), valued[2:])) is None:
        raise BadEntryError(f"the value date {valued} is not a date (YYMMDD).")
    if not booked:
        return value_day
    # It has no year, and can be on the other side of New Year.
    if not (days := [each for shift in (0, -1, 1) if (each := _day(value_day.year + shift, booked))]):
        raise BadEntryError(f"the booking date {booked} is not a date (MMDD).")
    return min(days, key=lambda each: abs(each - value_day))


def _day(year: int, month_and_day: str) -> date | None:
    """None if there is no such day."""
    if month_and_day in ("0229", "0230"):  # banks that give every month 30 days
        return date(year, 2, calendar.monthrange(year, 2)[1])
    with suppress(ValueError):
        return date(year, int(month_and_day[:2]), int(month_and_day[2:]))
    return None


def _read_narrative(lines: list[str]) -> _Narrative:
    # Spaces that fill a line exactly may be part of the text. Any others are padding.
    lines = [line if len(line) in FULL_LINES else line.rstrip() for line in lines]
    if match := _GERMAN.match("".join(lines[:2])):
        return _german("".join(lines), match[1], match[2])
    is_keyed = bool(lines) and lines[0].startswith("/")
    whole = bank.join_wrapped(lines, full=0 if is_keyed else min(FULL_LINES))
    keyed = _keyed_values(whole)
    account = keyed.get("IBAN") or keyed.get("CNTP") or keyed.get("ACCW") or ""
    return _Narrative(whole, keyed, account=re.split("[/,]", account)[0])


def _keyed_values(text: str) -> dict[str, str]:
    dutch = {key: value[1:].rstrip("/ ") for key, value in _pairs(_DUTCH_KEY.split(text))}
    return dutch | {key: value.strip() for key, value in _pairs(_GERMAN_KEY.split(text))}


def _german(text: str, code: str, separator: str) -> _Narrative:
    subfields = _pairs(re.split(rf"\{separator}(\d\d)", text))
    purpose = bank.join_wrapped([_apart(value) for key, value in subfields if _PURPOSE.fullmatch(key)], full=0)
    named = dict(subfields)
    name = named.get("32", "") + named.get("33", "")
    whole = " ".join([named.get("00", ""), name, purpose, named.get("34", "")])
    # A bank's own remarks follow the last value with no key of their own.
    keyed = _keyed_values(purpose.replace("MTLG:", "SVWZ+"))
    account = named.get("38") or named.get("31") or keyed.get("IBAN", "")
    return _Narrative(whole, keyed, code if separator == "?" else "", account.strip())


def _apart(subfield: str) -> str:
    return f" {subfield}" if _GERMAN_KEY.match(subfield) else subfield


def _pairs(split: list[str]) -> list[tuple[str, str]]:
    return list(zip(split[1::2], split[2::2], strict=True))
