"""SWIFT MT940 statements. MT950 is the same without text."""

import re
from datetime import date
from zoneinfo import ZoneInfo

from payouts.reconcile.formats.bank_book import NO_COVER, Account, Book, UnreadableError, between_balances, place_of
from payouts.reconcile.formats.bank_text import is_preamble, start_of
from payouts.reconcile.formats.contents import Contents, StatementError
from payouts.reconcile.formats.mt940_fields import END, Field, fields_of
from payouts.reconcile.formats.mt940_movements import balance_of, movement_of

_TAG_AT_START = rb"(?:^|\r|@@|\{4:)[ \t\x01]{0,20}:"
_REFERENCE = re.compile(_TAG_AT_START + rb"20:", re.MULTILINE)
_ACCOUNT_OR_BALANCE = re.compile(_TAG_AT_START + rb"(?:25P?|60[FM]):", re.MULTILINE)
_PAGE = "M"  # in place of F, on the balances between pages


def recognises(data: bytes) -> bool:
    start = start_of(data)
    first = _REFERENCE.search(start)
    return bool(first and is_preamble(start[: first.start()]) and _ACCOUNT_OR_BALANCE.search(start))


def read(data: bytes, zone: ZoneInfo) -> Contents:
    reader = _Reader(zone)
    for field in fields_of(data):
        try:
            reader.take(field)
        except UnreadableError as cause:
            raise StatementError(f"Line {field.line_number}: {cause}") from None
    return reader.finish()


class _Reader:
    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        self.book = Book()
        self.begun_at: int | None = None  # the first line of a message that has not closed yet
        self.name = ""
        self.may_be_interim = False
        self.account: Account | None = None  # between its opening and closing balances
        self.unfinished: dict[tuple[str, str], Account] = {}  # whose next page may follow
        self.opened_on: dict[int, date | None] = {}  # by section, for those that have their first page

    def take(self, field: Field) -> None:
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
            raise UnreadableError(f"no opening balance (:60F:) comes before this :{field.tag}{field.letter}: field.")
        elif field.tag == "61" and self.account:
            day, movement = movement_of(field, self.account.currency, self.account.name)
            self.book.add(self.account, self.book.line_count + 1, day, None, [movement])
        elif field.tag == "62" and self.account:
            self._close(field, self.account)
        elif field.tag == END and self.account:
            self.book.remark(place_of(self.account), f"there is no closing balance (:62F:), {NO_COVER}.")
            self.account.closing = None  # an earlier page's
            self.account = self.begun_at = None

    def finish(self) -> Contents:
        if self.begun_at:
            self._refuse_interim()
            raise StatementError(
                f"The statement that begins on line {self.begun_at} has no closing balance (:62F:). "
                "The file may have been cut short: download it again."
            )
        if not self.book.accounts:
            raise StatementError("This is not an MT940 statement: it has no opening balance (:60F:).")
        unfinished = {each.number for each in self.unfinished.values()}
        for account in self.book.accounts:
            if account.number in unfinished or account.number not in self.opened_on:
                self.book.remark(place_of(account), f"pages are absent, {NO_COVER}.")
        return self.book.contents("MT940")

    def _refuse_interim(self) -> None:
        if self.may_be_interim and self.account is None:
            raise StatementError("This is an MT942 interim report. Upload the MT940 statement of that day.")

    def _open(self, field: Field) -> None:
        if self.account:
            raise UnreadableError(f"the statement that begins on line {self.begun_at} has no closing balance (:62F:).")
        balance = balance_of(field)
        if field.letter == _PAGE:
            self.account = self.unfinished.pop((self.name, balance.currency), None)
        if self.account is None:
            self.account = self.book.open(self.name, balance.currency)
            self.account.opening = balance.amount
            if field.letter != _PAGE:
                self.opened_on[self.account.number] = balance.day

    def _close(self, field: Field, account: Account) -> None:
        balance = balance_of(field, account.currency)
        if balance.currency != account.currency:
            raise UnreadableError(f"the statement opens in {account.currency} and closes in {balance.currency}.")
        account.closing = balance.amount
        if account.ties is False and not re.search("[,.]", field.lines[0]):
            raise UnreadableError("the closing balance stops before its comma. Download the file again.")
        if field.letter == _PAGE:
            self.unfinished[account.name, account.currency] = account
        elif balance.day and (opened_on := self.opened_on.get(account.number)):
            account.period = between_balances(opened_on, balance.day, account, self.zone)
        self.account = self.begun_at = None
