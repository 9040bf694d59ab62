"""ISO 20022 reports (camt.052), statements (camt.053) and notifications (camt.054), of every version."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from payouts.policy.states import LineKind
from payouts.reconcile.formats.bank_book import (
    DAY,
    Account,
    Book,
    Period,
    UnreadableError,
    between_balances,
    midnight,
    place_of,
    refuse_too_many,
)
from payouts.reconcile.formats.bank_text import opened, quoted, start_of
from payouts.reconcile.formats.camt_details import FALSE, Detail, account_at, currency_in, detail_of, signed_money
from payouts.reconcile.formats.camt_entries import Entry, split
from payouts.reconcile.formats.camt_xml import MESSAGES, STATEMENTS, Part, parts_of
from payouts.reconcile.formats.contents import Contents, StatementError

YEARS = range(1900, 2200)

_MESSAGE = re.compile(rf"<(?:[\w.-]{{1,40}}:)?(?:{'|'.join(MESSAGES)})[\s>/]".encode())
_BALANCE_CODE = ("/Tp/CdOrPrtry/Cd", "/Tp/Cd")
_PAGES = ("/GrpHdr/MsgPgntn", "/StmtPgntn", "/RptPgntn")


class When(NamedTuple):
    day: date
    at: datetime | None


def recognises(data: bytes) -> bool:
    return bool(_MESSAGE.search(start_of(data)))


def read(data: bytes, zone: ZoneInfo) -> Contents:
    reader = _Reader(zone)
    for part in parts_of(opened(data)):
        reader.take(part)
    if not reader.formats:
        raise StatementError("This XML is not a camt.052, camt.053 or camt.054.")
    format = " and ".join(sorted(reader.formats))
    if not reader.book.line_count and not any(each.closing is not None for each in reader.book.accounts):
        raise StatementError(f"This {format} has no booked or pending entry, and no closing balance.")
    return reader.book.contents(format)


class _Reader:
    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        self.book = Book()
        self.formats: set[str] = set()
        self.row = self.statement_number = 1
        self.details: list[Detail] = []  # of the entry that is being read
        self.accounts: dict[str, Account] = {}  # of the statement that is being read, by currency

    def take(self, part: Part) -> None:
        try:
            if part.name == "TxDtls":
                self.details.append(detail_of(part))
                refuse_too_many(len(self.details))
            elif part.name == "Ntry":
                self._add(part)
                self.row, self.details = self.row + 1, []
            elif part.name in STATEMENTS:
                self._close(part)
                self.statement_number, self.accounts = self.statement_number + 1, {}
            else:
                self.formats.add(MESSAGES[part.name])
        except UnreadableError as cause:
            place = f"A balance of statement {self.statement_number}" if part.name in STATEMENTS else None
            raise StatementError(f"{place or f'Entry {self.row}'}: {cause}") from None

    def _add(self, part: Part) -> None:
        statement = part.parent
        status = part.get("/Sts/Cd", "/Sts", "/Sts/Prtry").upper() or ("BOOK" if statement.name == "Stmt" else "")
        if status == "INFO":
            return
        if status not in ("BOOK", "PDNG", "FUTR"):
            raise UnreadableError(f"its status (Sts) is {quoted(status)}, which does not say whether it is booked.")
        moved, currency = signed_money(part)
        account = self._account(statement, currency)
        written = part.get("/BookgDt/DtTm", "/BookgDt/Dt", "/ValDt/DtTm", "/ValDt/Dt") or _created(statement)
        if (when := _when(written, self.zone)) is None:
            raise UnreadableError(f"its booking date (BookgDt) is {quoted(written)}, and not such as 2026-03-31.")
        counts = [int(each) for each in part.all("/NtryDtls/Btch/NbOfTxs") if re.fullmatch("[0-9]{1,15}", each)]
        is_batch = part.has("/NtryDtls/Btch/") or "054" in part.get("/AddtlInfInd/MsgNmId")
        own = detail_of(part)
        is_batch = is_batch or own.meaning == LineKind.BATCH
        movements, adds_up = split(
            Entry(moved, account.currency, account.name, own, self.details, sum(counts), is_batch)
        )
        if not adds_up:
            self.book.remark(
                f"Entry {self.row}", "the payments in it do not add up to its amount, which is what counts."
            )
        if status != "BOOK":
            movements = [each._replace(kind=LineKind.PENDING) for each in movements]
        self.book.add(account, self.row, when.day, when.at, movements)

    def _account(self, statement: Part, currency: str) -> Account:
        if not (currency := currency or currency_in(statement.get("/Acct/Ccy"))):
            raise UnreadableError("its amount has no currency (Ccy).")
        if currency not in self.accounts:
            self.accounts[currency] = self.book.open(account_at(statement, "/Acct"), currency)
        return self.accounts[currency]

    def _close(self, statement: Part) -> None:
        openings, closings = self._balances(statement, "PRCD", "OPBD"), self._balances(statement, "CLBD")
        for currency, account in self.accounts.items():
            opening, closing = openings.get(currency), closings.get(currency)
            account.opening = signed_money(opening).amount if opening else None
            account.closing = signed_money(closing).amount if closing else None
            if statement.name == "Ntfctn":
                continue
            if opening and closings and not closing:
                self.book.remark(place_of(account), "the balances do not tie, as they are in different currencies.")
            elif _is_one_page_of_several(statement):
                self.book.remark(place_of(account), "this is one page, so it cannot show that a payout is missing.")
            elif closing and (opening or not openings):
                account.period = self._period(statement, account, opening, closing)

    def _balances(self, statement: Part, *codes: str) -> dict[str, Part]:
        """By currency. A later code is preferred, then the first opening balance or the last closing one."""
        balances = statement.parts if "CLBD" in codes else statement.parts[::-1]
        chosen = [each for code in codes for each in balances if each.get(*_BALANCE_CODE) == code]
        return {self._account(statement, signed_money(each).currency).currency: each for each in chosen}

    def _period(self, statement: Part, account: Account, opening: Part | None, closing: Part) -> Period | None:
        began = _when(opening.get("/Dt/DtTm", "/Dt/Dt"), self.zone) if opening else None
        if (ended := _when(closing.get("/Dt/DtTm", "/Dt/Dt"), self.zone)) is None:
            return None
        period = self._stated_period(statement, ended.day)
        if statement.name == "Rpt":  # may hold only what is new since the last
            period = period if account.ties else None
        elif period is None and began:
            since, until = between_balances(began.day, ended.day, account, self.zone)
            period = max(since, began.at or since), _just_after(ended.at) if ended.at else until
        if period and (created := _when(_created(statement), self.zone)) and created.at:
            return period[0], min(period[1], _just_after(created.at))
        return period

    def _stated_period(self, statement: Part, closed: date) -> Period | None:
        """Unless the closing balance is of another time."""
        first, last = (_when(statement.get(f"/FrToDt/{end}DtTm"), self.zone) for end in ("Fr", "To"))
        if first is None or last is None or abs(last.day - closed) > DAY:
            return None
        since = first.at or midnight(first.day, self.zone)
        until = _just_after(last.at) if last.at else midnight(min(last.day, closed) + DAY, self.zone)
        return (since, until) if since < until and first.at != (last.at or until) else None


def _created(statement: Part) -> str:
    return statement.get("/CreDtTm") or statement.parent.get("/GrpHdr/CreDtTm")


def _is_one_page_of_several(statement: Part) -> bool:
    pages = [(part, path) for part in (statement, statement.parent) for path in _PAGES]
    return any(
        part.get(f"{path}/LastPgInd").lower() in FALSE or part.get(f"{path}/PgNb").lstrip("0") not in ("", "1")
        for part, path in pages
    ) or any(each.get("/Tp/SubTp/Cd") == "INTM" for each in statement.parts)


def _when(text: str, zone: ZoneInfo) -> When | None:
    """Midnight is how banks write a day in a field that needs a time."""
    with suppress(ValueError):
        day = date.fromisoformat(text[:10])
        if day.year not in YEARS:
            return None
        if text[10:11] not in ("T", " ") or text[11:19] == "24:00:00":
            return When(day, None)
        if (at := datetime.fromisoformat(text)).time() == time():
            return When(day, None)
        at = at if at.tzinfo else at.replace(tzinfo=zone)
        return When(at.astimezone(zone).date(), at.astimezone(UTC))
    return None


def _just_after(at: datetime) -> datetime:
    """A period to 23:59:59 or 23:59:59.999 ends at midnight."""
    return at.replace(microsecond=0) + timedelta(seconds=at.second == 59)
