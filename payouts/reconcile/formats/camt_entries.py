"""Reads a camt entry, and splits it into a line for each payment. The lines always add up to what the account moved.

The paths are those of every version.
"""

import re
from decimal import Decimal
from typing import NamedTuple

from payouts.policy.states import LineKind
from payouts.reconcile.formats.bank import (
    ZERO,
    BadEntryError,
    BankLine,
    Money,
    clean_reference,
    iso_meaning,
    join_wrapped,
    line_kind,
    narrative,
    net_amount,
    parse_amount,
    quoted,
)
from payouts.reconcile.formats.camt_xml import XmlPart

TRUE, FALSE = ("true", "1"), ("false", "0")
REMITTANCE_WIDTH = 140

_SIGNS = {"DBIT": -1, "CRDT": 1}
_CURRENCY = re.compile("[A-Z]{3}")
_INSTRUCTED = "/AmtDtls/InstdAmt/Amt"
_AMOUNTS = ("/Amt", "/AmtDtls/TxAmt/Amt", "/AmtDtls/CntrValAmt/Amt", _INSTRUCTED)  # the nearest to the account first
_TEXTS = (
    "/RmtInf/Strd/CdtrRefInf/Ref",
    "/RmtInf/Strd/RfrdDocInf/Nb",
    "/RmtInf/Strd/AddtlRmtInf",
    "/RtrInf/Rsn/Cd",
    "/RtrInf/Rsn/Prtry",
    "/RtrInf/AddtlInf",
    "/AddtlTxInf",
    "/AddtlNtryInf",
)

UNEXPLAINED = "The rest of the entry, which its details do not explain"


class Charge(NamedTuple):
    money: Money  # negative if it is given back
    is_included: bool | None  # in the entry's amount


class Party(NamedTuple):
    account: str
    name: str


class Detail(NamedTuple):
    amounts: tuple[Money, ...] = ()  # unsigned
    instructed: Money | None = None
    sign: int | None = None
    charges: tuple[Charge, ...] = ()
    meaning: LineKind | None = None
    is_reversal: bool = False
    end_to_end_id: str | None = None
    own_ids: tuple[str, ...] = ()  # other places for our reference
    batch_ids: tuple[str, ...] = ()  # which it shares with the payments that were sent with it
    bank_reference: str | None = None
    transaction_id: str | None = None
    creditor: Party | None = None
    debtor: Party | None = None
    text: str | None = None

    def amounts_in(self, currency: str) -> list[Decimal]:
        return [each.amount for each in self.amounts if each.currency in (currency, "")]

    def charged_in(self, currency: str) -> Decimal:
        """Without what the bank says that it books apart."""
        charges = [each.money for each in self.charges if each.is_included is not False]
        return sum((each.amount for each in charges if each.currency in (currency, "")), ZERO)


class CamtEntry(NamedTuple):
    moved: Decimal  # signed
    currency: str
    our_account: str
    own: Detail  # what it says outside its payments
    details: list[Detail]
    stated_count: int  # of its payments, or zero
    is_batch: bool  # it says that it is one, or that another message has its details

    @property
    def sign(self) -> int:
        return -1 if self.moved < 0 else 1


class SplitEntry(NamedTuple):
    movements: list[BankLine]
    adds_up: bool = True  # as far as the details claim to be all


class _Convention(NamedTuple):
    trusts_directions: bool = False
    adds_charges: bool = False


_CONVENTIONS = [_Convention(trusts, adds) for trusts in (True, False) for adds in (False, True)]


def read_detail(part: XmlPart) -> Detail:
    amounts = {path: _money_at(part, path) for path in _AMOUNTS if path in part.values}
    return Detail(
        amounts=tuple(amounts.values()),
        instructed=amounts.get(_INSTRUCTED),
        sign=_SIGNS.get(part.get("/CdtDbtInd").upper()),
        charges=tuple(charge for charges in part.parts for charge in _charges(charges)),
        meaning=iso_meaning(
            part.get("/BkTxCd/Domn/Fmly/Cd"),
            part.get("/BkTxCd/Domn/Fmly/SubFmlyCd"),
            part.get("/BkTxCd/Prtry/Cd"),
            part.get("/BkTxCd/Prtry/Issr"),
        ),
        is_reversal=part.get("/RvslInd").lower() in TRUE or part.has("/RtrInf/"),
        end_to_end_id=clean_reference(part.get("/Refs/EndToEndId")),
        own_ids=_references(part, "/Refs/InstrId", "/Refs/UETR", "/Refs/Prtry/Ref"),
        batch_ids=_references(part, "/Refs/PmtInfId", "/NtryDtls/Btch/PmtInfId", "/Refs/MsgId", "/NtryDtls/Btch/MsgId"),
        bank_reference=clean_reference(part.get("/Refs/AcctSvcrRef", "/AcctSvcrRef")),
        transaction_id=clean_reference(part.get("/Refs/TxId")),
        creditor=_party(part, "/RltdPties/Cdtr"),
        debtor=_party(part, "/RltdPties/Dbtr"),
        text=narrative(
            join_wrapped(part.all("/RmtInf/Ustrd"), full=REMITTANCE_WIDTH),
            *(text for path in _TEXTS if path in part.values for text in part.values[path]),
        ),
    )


def _money_at(part: XmlPart, path: str) -> Money:
    """Its currency is empty if the file gives none."""
    return Money(parse_amount(part.get(path)), parse_currency(part.get(f"{path}@")))


def parse_currency(text: str) -> str:
    if text and not _CURRENCY.fullmatch(text.upper()):
        raise BadEntryError(f"{quoted(text)} is not a currency code.")
    return text.upper()


def signed_money(part: XmlPart) -> Money:
    """Of an entry or a balance. `RvslInd` does not change the direction."""
    if "/Amt" not in part.values:
        raise BadEntryError("it has no amount (Amt).")
    amount, currency = _money_at(part, "/Amt")
    if (direction := part.get("/CdtDbtInd").upper()) not in _SIGNS:
        raise BadEntryError(f"its direction (CdtDbtInd) is {quoted(direction)}, and not DBIT or CRDT.")
    return Money(_SIGNS[direction] * amount, currency)


def account_at(part: XmlPart, path: str) -> str:
    return part.get(f"{path}/Id/IBAN", f"{path}/Id/Othr/Id", f"{path}/Id/BBAN", f"{path}/Id/PrtryAcct/Id")


def _party(part: XmlPart, path: str) -> Party | None:
    account = account_at(part, f"{path}Acct") or part.get(f"{path}Acct/Prxy/Id")
    name = part.get(f"{path}/Nm", f"{path}/Pty/Nm")
    return Party(account, name) if account or name else None


def _references(part: XmlPart, *paths: str) -> tuple[str, ...]:
    return tuple(filter(None, [clean_reference(text) for path in paths for text in part.all(path)]))


def _charges(part: XmlPart) -> list[Charge]:
    """Version 02 repeats `Chrgs`. Later ones have records in it, or only a total."""
    charges = []
    for record in [each for each in part.parts if "/Amt" in each.values] or [part]:
        if path := next((each for each in ("/Amt", "/TtlChrgsAndTaxAmt") if each in record.values), None):
            amount, currency = _money_at(record, path)
            included = record.get("/ChrgInclInd").lower()
            money = Money(-amount if record.get("/CdtDbtInd") == "CRDT" else amount, currency)
            charges.append(Charge(money, included in TRUE if included else None))
    return charges


def split_entry(entry: CamtEntry) -> SplitEntry:
    details, count = entry.details, entry.stated_count
    if len(details) <= 1 and count <= 1 and (details or count or not entry.is_batch):
        return SplitEntry([_only_payment(entry)])
    listed = [each for each in details if each.amounts_in(entry.currency)]
    is_summary = len(details) == 1 and abs(entry.moved) in details[0].amounts_in(entry.currency)
    if not listed or is_summary:
        return SplitEntry([_whole(entry)], adds_up=len(details) <= 1)
    movements = _adding_up(entry, listed)
    adds_up = True
    if movements is None:
        movements = _payments(entry, listed, _Convention())
        rest = entry.moved - net_amount(movements)
        if rest * entry.sign < 0:
            return SplitEntry([_whole(entry)], adds_up=False)
        adds_up = len(listed) < max(count, len(details))
        meaning = entry.own.meaning if entry.own.meaning != LineKind.BATCH else None
        kind = line_kind(rest, meaning or (LineKind.BATCH if adds_up else None), is_reversal=entry.own.is_reversal)
        movements.append(BankLine(kind, rest, text=UNEXPLAINED))
    reference = entry.own.bank_reference
    return SplitEntry(
        [each._replace(entry_amount=entry.moved, entry_reference=reference) for each in movements], adds_up
    )


def _only_payment(entry: CamtEntry) -> BankLine:
    """Its amount is the entry's, whatever its details say."""
    own = entry.own
    detail = entry.details[0] if entry.details else Detail()
    detail = detail._replace(
        amounts=detail.amounts + own.amounts[1:],  # the first is what the account moved
        instructed=detail.instructed or own.instructed,
        charges=detail.charges or own.charges,
        own_ids=detail.own_ids + detail.batch_ids + own.batch_ids,
        bank_reference=detail.bank_reference or own.bank_reference,
        text=narrative(detail.text, own.text),
    )
    return _payment(entry, detail, entry.moved)


def _whole(entry: CamtEntry) -> BankLine:
    """One line for several payments. It has none of their references, since it is none of them."""
    own = entry.own
    details = entry.details or [Detail()]
    is_reversal = own.is_reversal or all(each.is_reversal for each in details)
    fee = _fee_within(entry.moved, own._replace(amounts=own.amounts[1:]), entry.currency)
    return BankLine(
        line_kind(entry.moved, own.meaning or LineKind.BATCH, is_reversal=is_reversal),
        entry.moved + fee,
        fee,
        other_reference=next(iter(own.batch_ids + details[0].batch_ids), None),
        partner_reference=own.bank_reference,
        text=own.text,
        entry_reference=own.bank_reference,
    )


def _adding_up(entry: CamtEntry, listed: list[Detail]) -> list[BankLine] | None:
    """Banks differ on whether a payment's direction can be trusted, and on whether its amount has its charges."""
    for charged in dict.fromkeys((ZERO, entry.own.charged_in(entry.currency))):
        for convention in _CONVENTIONS:
            if sum(_moved(entry, each, convention) for each in listed) - charged == entry.moved:
                fee = [BankLine(LineKind.FEE, -charged, text="Charges for the whole entry")] if charged else []
                return _payments(entry, listed, convention) + fee
    return None


def _moved(entry: CamtEntry, detail: Detail, convention: _Convention) -> Decimal:
    sign = detail.sign if convention.trusts_directions and detail.sign else entry.sign
    charged = detail.charged_in(entry.currency) if convention.adds_charges else ZERO
    return sign * detail.amounts_in(entry.currency)[0] - charged


def _payments(entry: CamtEntry, listed: list[Detail], convention: _Convention) -> list[BankLine]:
    return [_payment(entry, each, _moved(entry, each, convention)) for each in listed]


def _fee_within(moved: Decimal, detail: Detail, currency: str) -> Decimal:
    """Banks also list charges that they book as another entry, or that the other party bears."""
    if not detail.charges:
        return ZERO
    charged, stated = detail.charged_in(currency), detail.amounts_in(currency)
    for fee in (charged, abs(charged)):
        if (moved + fee) * moved > 0 and abs(moved + fee) in stated:
            return fee
    is_said = any(each.is_included for each in detail.charges) and detail.instructed != (abs(moved), currency)
    return charged if (is_said or not stated) and (moved + charged) * moved > 0 else ZERO


def _less_its_charge(moved: Decimal, detail: Detail, currency: str) -> Money | None:
    """What was sent if the charge is inside the amount, where nothing says whether it is."""
    is_said = detail.instructed or any(each.is_included is not None for each in detail.charges)
    if is_said or not 0 < (charged := detail.charged_in(currency)) < -moved:
        return None
    return Money(-moved - charged, currency)


def _payment(entry: CamtEntry, detail: Detail, moved: Decimal) -> BankLine:
    meaning = detail.meaning or entry.own.meaning
    is_reversal = detail.is_reversal or entry.own.is_reversal
    kind = line_kind(moved, None if meaning == LineKind.BATCH else meaning, is_reversal=is_reversal)
    fee = ZERO if kind == LineKind.FEE else _fee_within(moved, detail, entry.currency)
    party = _other_party(entry, detail, kind)
    bank_reference = detail.bank_reference or detail.transaction_id
    transaction_id = detail.transaction_id if detail.transaction_id != bank_reference else None
    stated = [detail.instructed] if detail.instructed else detail.amounts
    sent = next((each for each in stated if each.amount and each.currency not in (entry.currency, "")), None)
    if kind == LineKind.PAYMENT and not (sent or fee):
        sent = _less_its_charge(moved, detail, entry.currency)
    return BankLine(
        kind,
        moved + fee,
        fee,
        sent_amount=sent.amount if sent else None,
        sent_currency=sent.currency if sent else None,
        reference=detail.end_to_end_id,
        other_reference=detail.own_ids[0] if detail.own_ids else None,
        partner_reference=bank_reference,
        linked_reference=transaction_id if kind == LineKind.RETURN else None,
        account=clean_reference(party.account),
        text=narrative(party.name, detail.text, *detail.own_ids[1:], transaction_id),
        entry_reference=entry.own.bank_reference,
    )


def _other_party(entry: CamtEntry, detail: Detail, kind: LineKind) -> Party:
    """On a return, some banks keep the parties of the payment and some swap them."""
    parties = [detail.creditor if entry.moved < 0 else detail.debtor]
    if kind == LineKind.RETURN:
        parties = [detail.creditor, detail.debtor]
    others = [each for each in parties if each and not (each.account and each.account == entry.our_account)]
    return max(others, key=lambda each: bool(each.account), default=Party("", ""))
