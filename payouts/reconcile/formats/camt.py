"""ISO 20022 reports (camt.052), statements (camt.053) and notifications (camt.054), of every version."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from payouts.policy.states import LineKind
from payouts.reconcile.formats import bank
from payouts.reconcile.formats.bank import DAY, NO_COVER, BadEntryError, BankSection, quoted
from payouts.reconcile.formats.camt_entries import (
    FALSE,
    CamtEntry,
    Detail,
    account_at,
    parse_currency,
    read_detail,
    signed_money,
    split_entry,
)
from payouts.reconcile.formats.camt_xml import MESSAGES, STATEMENTS, XmlPart, stream_parts
from payouts.reconcile.formats.contents import StatementContents, StatementError

_MESSAGE = re.compile(rf"<(?:[\w.-]{{1,40}}:)?(?:{'|'.join(MESSAGES)})[\s>/]".encode())
_PENDING = ("PDNG", "FUTR")
_BALANCE_CODE = ("/Tp/CdOrPrtry/Cd", "/Tp/Cd")

YEARS = range(1900, 2200)

_PAGES = ("/GrpHdr/MsgPgntn", "/StmtPgntn", "/RptPgntn")


class _CamtTime(NamedTuple):
    day: date
    at: datetime
    is_timed: bool  # midnight is how banks write a day in a field that needs a time


def recognises(data: bytes) -> bool:
    start = bank.ascii_start(data)
    return bool(_MESSAGE.search(start)) and bank.is_preamble(start.partition(b"<")[0])


def read(data: bytes, zone: ZoneInfo) -> StatementContents:
    # A camt.053 lists what is booked, and some banks leave the status out. But not only of some entries.
    reader = _read(data, _CamtReader(zone, usual_status="BOOK"))
    if "" in reader.statuses and len(reader.statuses) > 1:
        reader = _read(data, _CamtReader(zone, usual_status=""))
    if reader.first_unknown and "BOOK" not in reader.statuses:
        raise StatementError(reader.first_unknown)
    if not reader.formats:
        raise StatementError("This XML is not a camt.052, camt.053 or camt.054.")
    format = " and ".join(sorted(reader.formats))
    if not reader.builder.line_count and not any(each.closing is not None for each in reader.builder.accounts):
        raise StatementError(f"This {format} has no booked or pending entry, and no closing balance.")
    return reader.builder.contents(format)


def _read(data: bytes, reader: "_CamtReader") -> "_CamtReader":
    for part in stream_parts(bank.open_bank_file(data)):
        reader.take(part)
    return reader


class _CamtReader:
    def __init__(self, zone: ZoneInfo, usual_status: str) -> None:
        self.zone, self.usual_status = zone, usual_status
        self.statuses: set[str] = set()  # as they are written
        self.first_unknown = ""
        self.builder = bank.ContentsBuilder()
        self.formats: set[str] = set()
        self.row = self.statement_number = 1
        self.details: list[Detail] = []  # of the entry that is being read
        self.accounts: dict[str, BankSection] = {}  # of the statement that is being read, by currency

    def take(self, part: XmlPart) -> None:
        try:
            if part.name == "TxDtls":
                self.details.append(read_detail(part))
                bank.refuse_too_many(lines=len(self.details))
            elif part.name == "Ntry":
                self._add(part)
                self.row, self.details = self.row + 1, []
            elif part.name in STATEMENTS:
                bank.refuse_too_many(statements=self.statement_number)
                self._close(part)
                self.statement_number, self.accounts = self.statement_number + 1, {}
            else:
                self.formats.add(MESSAGES[part.name])
        except BadEntryError as cause:
            if part.name in STATEMENTS:
                raise StatementError(f"A balance of statement {self.statement_number}: {cause}") from None
            raise StatementError(f"Entry {self.row}: {cause}") from None

    def _add(self, part: XmlPart) -> None:
        statement = part.parent
        status = part.get("/Sts/Cd", "/Sts", "/Sts/Prtry").upper()
        self.statuses.add(status)
        status = status or (self.usual_status if statement.name == "Stmt" else "")
        if status == "INFO":
            return
        if status not in ("BOOK", *_PENDING):
            cause = f"its status (Sts) is {quoted(status)}, which does not say whether it is booked."
            self.first_unknown = self.first_unknown or f"Entry {self.row}: {cause}"
            self.builder.remark(f"Entry {self.row}", "it has no status that we know, so nothing was taken from it.")
        moved, currency = signed_money(part)
        account = self._account(statement, currency)
        written = part.get("/BookgDt/DtTm", "/BookgDt/Dt", "/ValDt/DtTm", "/ValDt/Dt") or _creation_time(statement)
        if (when := parse_time(written, self.zone)) is None:
            raise BadEntryError(f"its booking date (BookgDt) is {quoted(written)}, and not such as 2026-03-31.")
        counts = [int(each) for each in part.all("/NtryDtls/Btch/NbOfTxs") if re.fullmatch("[0-9]{1,15}", each)]
        is_batch = part.has("/NtryDtls/Btch/") or "054" in part.get("/AddtlInfInd/MsgNmId")
        own = read_detail(part)
        is_batch = is_batch or own.meaning == LineKind.BATCH
        movements, adds_up = split_entry(
            CamtEntry(moved, account.currency, account.name, own, self.details, sum(counts), is_batch)
        )
        if not adds_up:
            self.builder.remark(
                f"Entry {self.row}", "the payments in it do not add up to its amount, which is what counts."
            )
        if status != "BOOK":
            kind = LineKind.PENDING if status in _PENDING else LineKind.NO_STATUS
            movements = [each._replace(kind=kind) for each in movements]
        self.builder.add(account, self.row, when.day, when.at if when.is_timed else None, movements)

    def _account(self, statement: XmlPart, currency: str) -> BankSection:
        if not (currency := currency or parse_currency(statement.get("/Acct/Ccy"))):
            raise BadEntryError("its amount has no currency (Ccy).")
        if currency not in self.accounts:
            self.accounts[currency] = self.builder.open(account_at(statement, "/Acct"), currency)
        return self.accounts[currency]

    def _close(self, statement: XmlPart) -> None:
        openings, closings = self._balances(statement, "PRCD", "OPBD"), self._balances(statement, "CLBD")
        for currency, account in self.accounts.items():
            opening, closing = openings.get(currency), closings.get(currency)
            account.opening = signed_money(opening).amount if opening else None
            account.closing = signed_money(closing).amount if closing else None
            if statement.name == "Ntfctn" or (closing and openings and not opening):
                continue
            if opening and closings and not closing:
                self.builder.remark(account.label, "the balances do not tie, as they are in different currencies.")
            elif _is_one_page_of_several(statement):
                self.builder.remark(account.label, f"this is one page of several, {NO_COVER}.")
            elif closing or (statement.name == "Stmt" and not statement.parts):
                account.period = _covered_period(statement, account, opening, closing, self.zone)

    def _balances(self, statement: XmlPart, *codes: str) -> dict[str, XmlPart]:
        """By currency. A later code is preferred, then the first opening balance or the last closing one."""
        balances = statement.parts if "CLBD" in codes else statement.parts[::-1]
        chosen = [each for code in codes for each in balances if each.get(*_BALANCE_CODE) == code]
        return {self._account(statement, signed_money(each).currency).currency: each for each in chosen}


def parse_time(text: str, zone: ZoneInfo) -> _CamtTime | None:
    """None if it is no day or time."""
    with suppress(ValueError):
        if (day := date.fromisoformat(text[:10])).year not in YEARS:
            return None
        # A day may have a zone after it, and may end at 24:00.
        written = datetime.fromisoformat(text.replace("T24:", "T00:") if text[10:11] in ("T", " ") else text[:10])
        at = (written if written.tzinfo else written.replace(tzinfo=zone)) + DAY * ("T24:" in text)
        is_timed = any((at.hour, at.minute, at.second))
        return _CamtTime(at.astimezone(zone).date() if is_timed else day, at.astimezone(UTC), is_timed)
    return None


def _creation_time(statement: XmlPart) -> str:
    return statement.get("/CreDtTm") or statement.parent.get("/GrpHdr/CreDtTm")


def _is_one_page_of_several(statement: XmlPart) -> bool:
    return any(each.get("/Tp/SubTp/Cd") == "INTM" for each in statement.parts) or any(
        part.get(f"{path}/LastPgInd").lower() in FALSE or part.get(f"{path}/PgNb").lstrip("0") not in ("", "1")
        for part in (statement, statement.parent)
        for path in _PAGES
    )


def _covered_period(
    statement: XmlPart, account: BankSection, opening: XmlPart | None, closing: XmlPart | None, zone: ZoneInfo
) -> bank.Coverage | None:
    began = parse_time(opening.get("/Dt/DtTm", "/Dt/Dt"), zone) if opening else None
    ended = parse_time(closing.get("/Dt/DtTm", "/Dt/Dt"), zone) if closing else None
    if closing and not ended:
        return None
    period = _stated_period(statement, account, ended, zone)
    if statement.name == "Rpt":  # which may hold only what is new since the last
        period = period if account.ties else None
    elif period is None and began and ended:
        since, until = bank.period_between_balances(began.day, ended.day, account, zone)
        period = began.at if began.is_timed else since, _just_after(ended.at) if ended.is_timed else until
    if period and (created := parse_time(_creation_time(statement), zone)) and created.is_timed:
        return period[0], min(period[1], _just_after(created.at))
    return period


def _stated_period(
    statement: XmlPart, account: BankSection, closed: _CamtTime | None, zone: ZoneInfo
) -> bank.Coverage | None:
    """Unless the closing balance is of another time."""
    first, last = parse_time(statement.get("/FrToDt/FrDtTm"), zone), parse_time(statement.get("/FrToDt/ToDtTm"), zone)
    if first is None or last is None or (closed and abs(last.day - closed.day) > DAY):
        return None
    until, is_end_of_day = _just_after(last.at), "T24:" in statement.get("/FrToDt/ToDtTm")
    if not last.is_timed and (last.at == first.at or (last.day in account.days and not is_end_of_day)):
        until = (last.at.astimezone(zone) + DAY).astimezone(UTC)  # it names the last day, and not the end
    return (first.at, until) if first.at < until else None


def _just_after(at: datetime) -> datetime:
    """A period to 23:59:59 or 23:59:59.999 ends at midnight."""
    return at.replace(microsecond=0) + timedelta(seconds=at.second == 59)
