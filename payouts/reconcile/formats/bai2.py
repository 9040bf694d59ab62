"""BAI2 cash management files, read record by record."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from partners.codes import RECORDED_EXPONENTS
from payouts.reconcile.formats import bank
from payouts.reconcile.formats.bank import DAY, NO_COVER, BadEntryError, BankLine, BankSection, quoted
from payouts.reconcile.formats.contents import StatementContents, StatementError

OPENING, CLOSING, CREDITS, DEBITS, NO_MONEY = 10, 15, 100, 400, 890
SIGNS = {range(100, 400): 1, range(400, 700): -1, range(920, 960): 1, range(960, 1000): -1}
INTERIM = ("1", "3")
NOT_EVIDENCE = {"2": "deleted", "4": "a test"}  # by group status

_HEADER = re.compile(rb"(?:^|\r)[ \t\x01\x02]{0,20}01,[^,\r\n]{0,80},[^,\r\n]{0,80},\d{6},[\d:]{0,8},", re.MULTILINE)
_MAY_FOLLOW = {"99": "01", "01": "02 99", "02": "03 98", "03": "16 49", "16": "16 49", "49": "03 98", "98": "02 99"}
_INSIDE = {"49": "98", "98": "99", "99": "99"}

_CODE = re.compile(r"\s*(?:(01|02|03|16|49|88|98|99),|(88):)")
_END = re.compile(r"/(?=\s{0,200}(?:01|02|03|16|49|88|98|99),)")
# Text has slashes and commas of its own, as in "paid 12/03, thanks".
_END_OF_TEXT = re.compile(r"/(?=\s{0,200}(?:16,\d{3},\d*,|49,[+-]?\d*,\d+ ?(?:/|$))|\s{1,200}88,|(?<!\d/)88,)")
# A comma that ends a line only ends its field, and the 88 has the next. An empty field would be ",," or ",/".
_BETWEEN_FIELDS = re.compile(",(?!$)")


def recognises(data: bytes) -> bool:
    start = bank.ascii_start(data)
    header = _HEADER.search(start)
    return bool(header and bank.is_preamble(start[: header.start()]))


def read(data: bytes, zone: ZoneInfo) -> StatementContents:
    reader = _Bai2Reader(zone)
    last = _Bai2Record(0, "99")
    for record in _split_records(data):
        try:
            if record.code not in (expected := _MAY_FOLLOW[last.code].split()):
                raise BadEntryError(f"there is a record {record.code} where {' or '.join(expected)} should be.")
            reader.take(record)
        except BadEntryError as cause:
            raise StatementError(f"Line {record.line_number}: {cause}") from None
        last = record
    if last.code != "99":
        raise StatementError(f"Line {last.line_number}: the file ends before its trailer (99). Download it again.")
    return reader.finish()


class _Bai2Record:
    def __init__(self, line_number: int, code: str) -> None:
        self.line_number = line_number
        self.code = code
        self._pieces: deque[deque[str]] = deque()
        self._size = 0

    def extend(self, piece: str) -> None:
        self._size += len(piece) + 1
        if self._size > bank.MAX_ENTRY_CHARACTERS:
            raise StatementError(
                f"Line {self.line_number}: a record has more than {bank.MAX_ENTRY_CHARACTERS:,} characters."
            )
        *fields, last = _BETWEEN_FIELDS.split(piece.rstrip())
        self._pieces.append(deque([*fields, last.removesuffix("/")]))

    def has_more(self) -> bool:
        return bool(self._pieces)

    def take(self) -> str:
        """The next field, which is empty once there are no more."""
        if not self._pieces:
            return ""
        field = self._pieces[0].popleft()
        if not self._pieces[0]:
            self._pieces.popleft()
        return field.removesuffix(",").strip()

    def take_number(self, name: str) -> int | None:
        if (field := self.take()) and not re.fullmatch("[+-]?[0-9]{1,30}", field):
            raise BadEntryError(f"the {name} {quoted(field)} is not a whole number.")
        return int(field) if field else None

    def skip_funds(self) -> None:
        """The funds type says how many fields follow it."""
        kind = self.take().upper()
        if kind not in ("", "0", "1", "2", "Z", "V", "S", "D"):
            raise BadEntryError(f"{quoted(kind)} is not a funds type.")
        count = 2 * (self.take_number("count of distributions") or 0) if kind == "D" else {"V": 2, "S": 3}.get(kind, 0)
        for _ in range(min(count, self._size)):
            self.take()

    def take_text(self) -> str:
        return bank.join_wrapped([",".join(piece) for piece in self._pieces], full=bank.MAX_ENTRY_CHARACTERS)


def _split_records(data: bytes) -> Iterator[_Bai2Record]:
    """What comes before a file's header or after its trailer is dropped."""
    record: _Bai2Record | None = None
    for number, padded in bank.numbered_lines(data):
        line, place = padded.rstrip(), 0
        while place < len(line):
            match = _CODE.match(line, place)
            code = (match[1] or match[2]) if match else None
            if code is None and (record is None or record.code == "99"):
                break
            if record is None or code not in ("88", None):
                if record:
                    yield record
                record = _Bai2Record(number, code or "")
            elif code is None and record.code != "16":  # whose text some banks wrap without an 88
                raise StatementError(f"Line {number}: {quoted(line[place:])} is not a BAI2 record.")
            start = match.end() if match else place
            end = (_END_OF_TEXT if record.code == "16" else _END).search(line, start)
            place = end.end() if end else len(line)
            record.extend(line[start:place])
    if record:
        yield record


class _Bai2Reader:
    # The order of the records ensures that each of these is set before it is read.
    created: datetime | None
    day: date
    currency: str
    period: bank.Coverage | None
    account: BankSection
    summary: dict[int, Decimal]

    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        self.builder = bank.ContentsBuilder()
        self.sums = dict.fromkeys(_INSIDE, 0)  # what each trailer should say
        self.wrong_total = ""  # the first

    def take(self, record: _Bai2Record) -> None:
        headers = {"01": self._file, "02": self._group, "03": self._account, "16": self._movement}
        headers.get(record.code, self._trailer)(record)

    def finish(self) -> StatementContents:
        if not self.builder.accounts:
            raise StatementError("This BAI2 file has no account in it.")
        if self.wrong_total:
            self.builder.remark(self.wrong_total, f"records may have been lost or changed, {NO_COVER}.")
            for account in self.builder.accounts:
                account.period = None
        return self.builder.contents("BAI2")

    def _file(self, record: _Bai2Record) -> None:
        _, _, day, clock = (record.take() for _ in range(4))
        self.created = None
        with suppress(BadEntryError, ValueError):  # the time only cuts the day's cover short, and banks leave it out
            clock = clock.replace(":", "")
            since_midnight = DAY if clock == "9999" else timedelta(hours=int(clock[:2]), minutes=int(clock[2:4]))
            local = bank.midnight(_day(day), self.zone).astimezone(self.zone) + since_midnight
            self.created = local.astimezone(UTC)

    def _group(self, record: _Bai2Record) -> None:
        _, _, status, day, _, currency, modifier = (record.take() for _ in range(7))
        if status in NOT_EVIDENCE:
            raise BadEntryError(f"the bank marks this group as {NOT_EVIDENCE[status]}, so it is no evidence.")
        if status == "3":
            self.builder.remark(f"Line {record.line_number}", "the bank corrects an earlier file. Withdraw that one.")
        self.day, self.currency = _day(day), currency or "USD"
        until = bank.midnight(self.day + DAY, self.zone)
        period = bank.midnight(self.day, self.zone), min(until, self.created or until)
        self.period = None if modifier in INTERIM else period

    def _account(self, record: _Bai2Record) -> None:
        name, currency = record.take(), (record.take() or self.currency).upper()
        if currency not in RECORDED_EXPONENTS:
            raise BadEntryError(f"{quoted(currency)} is not an ISO 4217 currency, so its decimals are not known.")
        self.account, self.summary = self.builder.open(name, currency), {}
        while record.has_more():
            if (code := record.take_number("type code")) is not None:
                if (amount := self._take_amount(record)) is not None:
                    self.summary[code] = amount
                record.take_number("item count")
                record.skip_funds()
        self.account.opening, self.account.closing = self.summary.get(OPENING), self.summary.get(CLOSING)

    def _movement(self, record: _Bai2Record) -> None:
        code, amount = record.take_number("type code") or 0, self._take_amount(record)
        if code == NO_MONEY:
            return
        if (sign := next((sign for codes, sign in SIGNS.items() if code in codes), None)) is None:
            raise BadEntryError(f"type {code:03} does not say whether money came in or went out.")
        if amount is None or amount < 0:
            raise BadEntryError("a movement needs an amount, without a minus sign.")
        record.skip_funds()
        banks, ours = bank.clean_reference(record.take()), bank.clean_reference(record.take())
        kind, text = bank.line_kind(sign * amount, bank.BAI.get(str(code))), bank.narrative(record.take_text())
        movement = BankLine(
            kind, sign * amount, reference=ours, partner_reference=banks, text=text, entry_reference=banks
        )
        self.builder.add(self.account, self.builder.line_count + 1, self.day, None, [movement])

    def _take_amount(self, record: _Bai2Record) -> Decimal | None:
        if (units := record.take_number("amount")) is None:
            return None
        self.sums["49"] += units
        amount = Decimal(units).scaleb(-RECORDED_EXPONENTS[self.account.currency])
        return bank.parse_amount(f"{abs(amount):f}").copy_sign(amount)

    def _trailer(self, record: _Bai2Record) -> None:
        """Its total adds up every amount as it is written, debits and credits alike."""
        stated, found = record.take_number("total"), self.sums[record.code]
        if stated not in (found, None) and not (record.code == "49" and stated in self._other_totals(found)):
            if record.code == "99" and not record.has_more():
                raise BadEntryError("the file ends inside its trailer (99). Download it again.")
            problem = f"Line {record.line_number} gives a total of {stated}, but what it closes adds up to {found}"
            self.wrong_total = self.wrong_total or problem
        self.sums[_INSIDE[record.code]] += found if stated is None else stated
        self.sums[record.code] = 0
        if record.code == "49" and self._lists_everything():
            self.account.period = self.period

    def _other_totals(self, found: int) -> set[int]:
        """A total that leaves out the account's balances, or nets its movements, also shows that none was lost."""
        account = self.account
        credit, debit = (
            int(each.scaleb(RECORDED_EXPONENTS[account.currency])) for each in (account.credit, account.debit)
        )
        balances = found - credit - debit
        return {credit + debit, credit - debit, debit - credit, balances + credit - debit} - {0}

    def _lists_everything(self) -> bool:
        """A bank may report only balances, or only some movements."""
        account = self.account
        if account.ties is False:
            return False
        listed = {CREDITS: account.credit, DEBITS: account.debit}
        if any(abs(self.summary.get(code, total)) != total for code, total in listed.items()):
            self.builder.remark(account.label, f"not every movement is listed, {NO_COVER}.")
            return False
        return bool(account.ties) or DEBITS in self.summary


def _day(text: str) -> date:
    with suppress(ValueError):
        if len(text) == 6:
            return date.fromisoformat(f"20{text}")
    raise BadEntryError(f"{quoted(text)} is not a date (YYMMDD).")
