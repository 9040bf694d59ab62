"""The statements that a sandbox account issues from its books."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple
from xml.sax.saxutils import escape

from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Entry


class Layout(StrEnum):
    PLAIN = "plain"
    PAWAPAY = "pawapay"
    CAMT = "camt053"


class BookingKind(StrEnum):
    """By pawaPay's names."""

    PAYMENT = "Payout"
    RETURN = "Failed payout refund"
    FEE = "pawaPay payout fee"
    TOP_UP = "Top up"


class Booking(NamedTuple):
    at: float
    kind: BookingKind
    amount: Decimal  # negative for money out
    currency: str
    reference: str = ""
    receipt: str = ""
    account: str = ""


_BANK_CODES = {
    BookingKind.PAYMENT: ("PMNT", "ICDT", "DMCT"),
    BookingKind.RETURN: ("PMNT", "ICDT", "RRTN"),
    BookingKind.FEE: ("ACMT", "MDOP", "CHRG"),
    BookingKind.TOP_UP: ("PMNT", "RCDT", "DMCT"),
}


def bookings_of(entries: Iterable[Entry], layout: Layout, fee: Decimal) -> Iterator[Booking]:
    for entry in entries:
        if entry.fault is Fault.BOOK_NOTHING:
            continue
        is_kept = entry.fault is Fault.BOOK_A_FAILURE
        # pawaPay takes the money as it accepts a transfer, and refunds it on failure.
        if (at := entry.taken_at if layout is Layout.PAWAPAY or is_kept else entry.paid_at) is None:
            continue
        names = ("", "") if entry.fault is Fault.BOOK_UNNAMED else (entry.reference, entry.receipt)
        amount = entry.amount + 100 * (entry.fault is Fault.BOOK_MORE)
        payment = Booking(at, BookingKind.PAYMENT, -amount, entry.currency, *names, entry.account)
        yield payment
        if entry.fault is Fault.BOOK_TWICE:
            yield payment._replace(at=at + 1, receipt=f"{entry.receipt}2")
        if fee and entry.paid_at and layout is not Layout.PLAIN:
            yield payment._replace(kind=BookingKind.FEE, amount=-fee)
        if entry.taken_back_at and not is_kept:
            yield payment._replace(at=entry.taken_back_at, kind=BookingKind.RETURN, amount=amount)


def statement(ever: Iterable[Booking], layout: Layout, currency: str, since: float, until: float) -> str:
    """Of one currency, from `since` to before `until`. The account started from nothing."""
    so_far = sorted((each for each in ever if each.currency == currency and each.at < until), key=lambda each: each.at)
    opening = sum((each.amount for each in so_far if each.at < since), Decimal())
    listed = [each for each in so_far if each.at >= since]
    if layout is Layout.CAMT:
        return _camt(listed, currency, opening, since, until)
    text = io.StringIO()
    csv.writer(text).writerows(_plain(listed) if layout is Layout.PLAIN else _pawapay(listed, opening))
    return text.getvalue()


def _plain(listed: Sequence[Booking]) -> Iterator[Sequence[object]]:
    yield "reference", "amount", "currency", "date", "status", "partner_reference"
    for each in listed:
        if status := {BookingKind.PAYMENT: "paid", BookingKind.RETURN: "returned"}.get(each.kind):
            yield each.reference, abs(each.amount), each.currency, _time(each.at), status, each.receipt


def _pawapay(listed: Sequence[Booking], balance: Decimal) -> Iterator[Sequence[object]]:
    yield "Creation Date", "MSISDN", "Transaction ID", "Amount", "Currency", "Type", "Balance"
    for each in listed:
        balance += each.amount
        yield _time(each.at), each.account, each.reference, each.amount, each.currency, each.kind, balance


def _camt(listed: Sequence[Booking], currency: str, opening: Decimal, since: float, until: float) -> str:
    def money(amount: Decimal) -> str:
        way = "DBIT" if amount < 0 else "CRDT"
        return f'<Amt Ccy="{escape(currency)}">{abs(amount)}</Amt>{_tag("CdtDbtInd", way)}'

    def balance(code: str, amount: Decimal, at: float) -> str:
        return _tag("Bal", _tag("Tp/CdOrPrtry/Cd", code), money(amount), _tag("Dt/DtTm", _time(at)))

    def entry(each: Booking) -> str:
        domain, family, subfamily = _BANK_CODES[each.kind]
        code = _tag("BkTxCd/Domn", _tag("Cd", domain), _tag("Fmly", _tag("Cd", family), _tag("SubFmlyCd", subfamily)))
        # `EndToEndId` is a character too short for a UUID with its hyphens.
        details = _tag("Refs/EndToEndId", escape(each.reference.replace("-", "")) or "NOTPROVIDED")
        details += _tag("RltdPties/CdtrAcct/Id/Othr/Id", escape(each.account)) if each.account else ""
        booked = _tag("Sts", "BOOK"), _tag("BookgDt/DtTm", _time(each.at))
        receipt = _tag("AcctSvcrRef", each.receipt) if each.receipt else ""
        return _tag("Ntry", money(each.amount), *booked, receipt, code, _tag("NtryDtls/TxDtls", details)) + "\n"

    closing, last = opening + sum(each.amount for each in listed), until - 1
    body = _tag(
        "BkToCstmrStmt",
        _tag("GrpHdr", _tag("MsgId", f"{until:.0f}"), _tag("CreDtTm", _time(until))),
        _tag(
            "Stmt",
            _tag("Id", f"{until:.0f}"),
            _tag("CreDtTm", _time(until)),
            _tag("FrToDt", _tag("FrDtTm", _time(since)), _tag("ToDtTm", _time(last))),
            _tag("Acct", _tag("Id/Othr/Id", "SANDBOX"), _tag("Ccy", escape(currency))),
            *(balance("OPBD", opening, since), balance("CLBD", closing, last), "\n"),
            *map(entry, listed),
        ),
    )
    return f'<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.04">{body}</Document>\n'


def _tag(path: str, *content: str) -> str:
    inner = "".join(content)
    for name in reversed(path.split("/")):
        inner = f"<{name}>{inner}</{name}>"
    return inner


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
