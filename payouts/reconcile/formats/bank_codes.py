"""What the banks' transaction codes say that a movement is."""

import re
from decimal import Decimal
from functools import lru_cache

from payouts.policy.states import LineKind

Codes = dict[str, LineKind]


def _table(**codes: str) -> Codes:
    return {code: LineKind(kind) for kind, listed in codes.items() for code in listed.split()}


# `sweep` is money moved between our own accounts, in either direction. `other` is interest and direct debits.
ISO_SUBFAMILIES = _table(fee="CHRG COMM COME COMI COMT FEES", sweep="SWEP TOPG ZABA ICCT", other="INTR UPDD PRDD RCDD")
ISO_FAMILIES = _table(sweep="ICCN RCCN ACCB CAPL", other="IDDT RDDT")
ISO_RETURNS = _table(**{"return": "RRTN ARET XRTN RPCR AREV"})
SWIFT = _table(fee="CHG COM BRF", sweep="CMI CMN CMP CMS CMT CMZ", other="INT DDT DIV", **{"return": "RTI"})
GERMAN = _table(
    fee="801 802 805 806 807 808 809 810 811",
    sweep="833 834",
    batch="079 188 191",
    other="104 105 107 108 109 171 174 181 184 192 193 195 196 197 812 814 817",
    **{"return": "159 160"},
)
BAI = _table(
    fee="398 524 564 567 661 698",
    sweep="145 274 275 277 278 347 445 574 575 577 578 656",
    other="165 346 354 359 654 659",
    **{"return": "168 252 255 257 258 261 266 468 552 555 557 558 561 566 694"},
)

_GERMAN_PROPRIETARY = re.compile(r"[NFS](\w{3})(?:\+(\d{3}).*)?")  # such as NTRF+159+9310


@lru_cache(maxsize=1024)
def iso_meaning(family: str, subfamily: str, proprietary: str, issuer: str) -> LineKind | None:
    meaning = ISO_SUBFAMILIES.get(subfamily) or ISO_FAMILIES.get(family) or ISO_RETURNS.get(subfamily)
    if meaning is None and issuer.upper().startswith("BAI"):
        return BAI.get(proprietary)
    if meaning is None and (match := _GERMAN_PROPRIETARY.fullmatch(proprietary)):
        return GERMAN.get(match[2]) or SWIFT.get(match[1])
    return meaning


def kind_of(amount: Decimal, meaning: LineKind | None, *, is_reversal: bool = False) -> LineKind:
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
