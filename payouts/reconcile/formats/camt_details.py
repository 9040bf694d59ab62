"""What a camt entry, or one payment in it, says of itself. The paths are those of every version."""

import re
from decimal import Decimal
from typing import NamedTuple

from payouts.policy.states import LineKind
from payouts.reconcile.formats.bank_book import ZERO, Money, UnreadableError, amount_in
from payouts.reconcile.formats.bank_codes import iso_meaning
from payouts.reconcile.formats.bank_text import narrative, quoted, reference_in, unwrapped
from payouts.reconcile.formats.camt_xml import Part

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


def detail_of(part: Part) -> Detail:
    amounts = {path: money_at(part, path) for path in _AMOUNTS if path in part.values}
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
        end_to_end_id=reference_in(part.get("/Refs/EndToEndId")),
        own_ids=_references(part, "/Refs/InstrId", "/Refs/UETR", "/Refs/Prtry/Ref"),
        batch_ids=_references(part, "/Refs/PmtInfId", "/NtryDtls/Btch/PmtInfId", "/Refs/MsgId", "/NtryDtls/Btch/MsgId"),
        bank_reference=reference_in(part.get("/Refs/AcctSvcrRef", "/AcctSvcrRef")),
        transaction_id=reference_in(part.get("/Refs/TxId")),
        creditor=_party(part, "/RltdPties/Cdtr"),
        debtor=_party(part, "/RltdPties/Dbtr"),
        text=narrative(
            unwrapped(part.all("/RmtInf/Ustrd"), full=REMITTANCE_WIDTH),
            *(text for path in _TEXTS if path in part.values for text in part.values[path]),
        ),
    )


def money_at(part: Part, path: str) -> Money:
    """Its currency is empty if the file gives none."""
    return Money(amount_in(part.get(path)), currency_in(part.get(f"{path}@")))


def currency_in(text: str) -> str:
    if text and not _CURRENCY.fullmatch(text.upper()):
        raise UnreadableError(f"{quoted(text)} is not a currency code.")
    return text.upper()


def signed_money(part: Part) -> Money:
    """Of an entry or a balance. `RvslInd` does not change the direction."""
    if "/Amt" not in part.values:
        raise UnreadableError("it has no amount (Amt).")
    amount, currency = money_at(part, "/Amt")
    if (direction := part.get("/CdtDbtInd").upper()) not in _SIGNS:
        raise UnreadableError(f"its direction (CdtDbtInd) is {quoted(direction)}, and not DBIT or CRDT.")
    return Money(_SIGNS[direction] * amount, currency)


def account_at(part: Part, path: str) -> str:
    return part.get(f"{path}/Id/IBAN", f"{path}/Id/Othr/Id", f"{path}/Id/BBAN", f"{path}/Id/PrtryAcct/Id")


def _party(part: Part, path: str) -> Party | None:
    account = account_at(part, f"{path}Acct") or part.get(f"{path}Acct/Prxy/Id")
    name = part.get(f"{path}/Nm", f"{path}/Pty/Nm")
    return Party(account, name) if account or name else None


def _references(part: Part, *paths: str) -> tuple[str, ...]:
    return tuple(filter(None, [reference_in(text) for path in paths for text in part.all(path)]))


def _charges(part: Part) -> list[Charge]:
    """Version 02 repeats `Chrgs`. Later ones have records in it, or only a total."""
    charges = []
    for record in [each for each in part.parts if "/Amt" in each.values] or [part]:
        if path := next((each for each in ("/Amt", "/TtlChrgsAndTaxAmt") if each in record.values), None):
            amount, currency = money_at(record, path)
            included = record.get("/ChrgInclInd").lower()
            money = Money(-amount if record.get("/CdtDbtInd") == "CRDT" else amount, currency)
            charges.append(Charge(money, included in TRUE if included else None))
    return charges
