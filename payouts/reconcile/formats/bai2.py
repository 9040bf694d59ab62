"""BAI2 cash management files."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from partners.codes import EXPONENTS
from payouts.reconcile.formats.bai2_records import Record, records_of
from payouts.reconcile.formats.bank_book import (
    DAY,
    NO_COVER,
    Account,
    Book,
    Movement,
    Period,
    UnreadableError,
    amount_in,
    midnight,
    place_of,
)
from payouts.reconcile.formats.bank_codes import BAI, kind_of
from payouts.reconcile.formats.bank_text import is_preamble, narrative, quoted, reference_in, start_of
from payouts.reconcile.formats.contents import Contents, StatementError

OPENING, CLOSING, CREDITS, DEBITS, NO_MONEY = 10, 15, 100, 400, 890
SIGNS = {range(100, 400): 1, range(400, 700): -1, range(920, 960): 1, range(960, 1000): -1}
INTERIM = ("1", "3")
NOT_EVIDENCE = {"2": "deleted", "4": "a test"}  # by group status

_HEADER = re.compile(rb"(?:^|\r)[ \t\x01\x02]{0,20}01,[^,\r\n]{0,80},[^,\r\n]{0,80},\d{6},[\d:]{0,8},", re.MULTILINE)
_MAY_FOLLOW = {"99": "01", "01": "02 99", "02": "03 98", "03": "16 49", "16": "16 49", "49": "03 98", "98": "02 99"}
_INSIDE = {"49": "98", "98": "99", "99": "99"}


def recognises(data: bytes) -> bool:
    start = start_of(data)
    header = _HEADER.search(start)
    return bool(header and is_preamble(start[: header.start()]))


def read(data: bytes, zone: ZoneInfo) -> Contents:
    reader = _Reader(zone)
    last = Record(0, "99")
    for record in records_of(data):
        try:
            if record.code not in (expected := _MAY_FOLLOW[last.code].split()):
                raise UnreadableError(f"there is a record {record.code} where {' or '.join(expected)} should be.")
            reader.take(record)
        except UnreadableError as cause:
            raise StatementError(f"Line {record.line_number}: {cause}") from None
        last = record
    if last.code != "99":
        raise StatementError(f"Line {last.line_number}: the file ends before its trailer (99). Download it again.")
    return reader.finish()


class _Reader:
    # The order of the records ensures that each of these is set before it is read.
    created: datetime | None
    day: date
    currency: str
    period: Period | None
    account: Account
    summary: dict[int, Decimal]

    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        self.book = Book()
        self.sums = dict.fromkeys(_INSIDE, 0)  # what each trailer should say
        self.wrong_total = ""  # the first

    def take(self, record: Record) -> None:
        headers = {"01": self._file, "02": self._group, "03": self._account, "16": self._movement}
        headers.get(record.code, self._trailer)(record)

    def finish(self) -> Contents:
        if not self.book.accounts:
            raise StatementError("This BAI2 file has no account in it.")
        if self.wrong_total:
            self.book.remark(self.wrong_total, f"records may have been lost or changed, {NO_COVER}.")
            for account in self.book.accounts:
                account.period = None
        return self.book.contents("BAI2")

    def _file(self, record: Record) -> None:
        _, _, day, clock = (record.take() for _ in range(4))
        self.created = None
        with suppress(UnreadableError, ValueError):
            clock = clock.replace(":", "")
            since_midnight = DAY if clock == "9999" else timedelta(hours=int(clock[:2]), minutes=int(clock[2:4]))
            local = midnight(_day(day), self.zone).astimezone(self.zone) + since_midnight
            self.created = local.astimezone(UTC)

    def _group(self, record: Record) -> None:
        _, _, status, day, _, currency, modifier = (record.take() for _ in range(7))
        if status in NOT_EVIDENCE:
            raise UnreadableError(f"the bank marks this group as {NOT_EVIDENCE[status]}, so it is no evidence.")
        if status == "3":
            self.book.remark(f"Line {record.line_number}", "the bank corrects an earlier file. Withdraw that one.")
        self.day, self.currency = _day(day), currency or "USD"
        until = midnight(self.day + DAY, self.zone)
        period = midnight(self.day, self.zone), min(until, self.created or until)
        self.period = None if modifier in INTERIM else period

    def _account(self, record: Record) -> None:
        name, currency = record.take(), (record.take() or self.currency).upper()
        if currency not in EXPONENTS:
            raise UnreadableError(f"{quoted(currency)} is not an ISO 4217 currency, so its decimals are not known.")
        self.account, self.summary = self.book.open(name, currency), {}
        while record.has_more():
            if (code := record.take_number("type code")) is not None:
                if (amount := self._take_amount(record)) is not None:
                    self.summary[code] = amount
                record.take_number("item count")
                record.skip_funds()
        self.account.opening, self.account.closing = self.summary.get(OPENING), self.summary.get(CLOSING)

    def _movement(self, record: Record) -> None:
        code, amount = record.take_number("type code") or 0, self._take_amount(record)
        if code == NO_MONEY:
            return
        if (sign := next((sign for codes, sign in SIGNS.items() if code in codes), None)) is None:
            raise UnreadableError(f"type {code:03} does not say whether money came in or went out.")
        if amount is None or amount < 0:
            raise UnreadableError("a movement needs an amount, without a minus sign.")
        record.skip_funds()
        banks, ours = reference_in(record.take()), reference_in(record.take())
        kind, text = kind_of(sign * amount, BAI.get(str(code))), narrative(record.take_text())
        movement = Movement(
            kind, sign * amount, reference=ours, partner_reference=banks, text=text, entry_reference=banks
        )
        self.book.add(self.account, self.book.line_count + 1, self.day, None, [movement])

    def _take_amount(self, record: Record) -> Decimal | None:
        if (units := record.take_number("amount")) is None:
            return None
        self.sums["49"] += units
        amount = Decimal(units).scaleb(-EXPONENTS[self.account.currency])
        return amount_in(f"{abs(amount):f}").copy_sign(amount)

    def _trailer(self, record: Record) -> None:
        """Its total adds up every amount as it is written, debits and credits alike."""
        stated, found = record.take_number("total"), self.sums[record.code]
        if stated not in (found, None) and not (record.code == "49" and stated in self._other_totals(found)):
            if record.code == "99" and not record.has_more():
                raise UnreadableError("the file ends inside its trailer (99). Download it again.")
            problem = f"Line {record.line_number} gives a total of {stated}, but what it closes adds up to {found}"
            self.wrong_total = self.wrong_total or problem
        self.sums[_INSIDE[record.code]] += found if stated is None else stated
        self.sums[record.code] = 0
        if record.code == "49" and self._lists_everything():
            self.account.period = self.period

    def _other_totals(self, found: int) -> set[int]:
        """A total that leaves out the account's balances, or nets its movements, also shows that none was lost."""
        account = self.account
        credit, debit = (int(each.scaleb(EXPONENTS[account.currency])) for each in (account.credit, account.debit))
        balances = found - credit - debit
        return {credit + debit, credit - debit, debit - credit, balances + credit - debit} - {0}

    def _lists_everything(self) -> bool:
        """A bank may report only balances, or only some movements."""
        account = self.account
        if account.ties is False:
            return False
        listed = {CREDITS: account.credit, DEBITS: account.debit}
        if any(abs(self.summary.get(code, total)) != total for code, total in listed.items()):
            self.book.remark(place_of(account), f"not every movement is listed, {NO_COVER}.")
            return False
        return bool(account.ties) or DEBITS in self.summary


def _day(text: str) -> date:
    with suppress(ValueError):
        if len(text) == 6:
            return date.fromisoformat(f"20{text}")
    raise UnreadableError(f"{quoted(text)} is not a date (YYMMDD).")
