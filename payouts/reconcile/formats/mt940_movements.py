"""Reads an MT940 movement (:61:) or balance. The library's patterns accept too much, so what they find is checked."""

import calendar
import re
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import mt940

from payouts.policy.states import LineKind
from payouts.reconcile.formats.bank_book import ZERO, Money, Movement, UnreadableError, amount_in
from payouts.reconcile.formats.bank_codes import GERMAN, SWIFT, kind_of
from payouts.reconcile.formats.bank_text import narrative, quoted, reference_in
from payouts.reconcile.formats.mt940_fields import Field
from payouts.reconcile.formats.mt940_text import Text, keyed_values, text_of

_OPTIONS = mt940.Options.all()
_MOVEMENT = mt940.tags.StatementGLS().re  # which takes a reference of any length
_BALANCE = mt940.tags.BalanceBase().re
_DECIMAL_POINT = re.compile(r"^([0-9 ]{6,10}R?[CD][A-Z]?\d+|[CD]\d{6}[A-Z]{3}\d+)\.(?=\d\d(?:[NFS]|$))")
_BEFORE_AMOUNT = re.compile(r"[0-9]{6,10}R?[CD][A-Z]?")
_NO_CURRENCY = re.compile(r"^([CD]\d{6})(?=\d)")
_MONEY = re.compile(r"([A-Z]{3}) ?([0-9]{1,14}),([0-9]{0,4})(?![0-9])")
_IBAN = re.compile(r"[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}")
_SEE_THE_TEXT = {"EREF", "KREF", "PREF", "MARF", "MREF"}  # written where the reference should be


class Balance(NamedTuple):
    amount: Decimal
    currency: str
    day: date | None  # the first statement of an account may open on 000000


def balance_of(field: Field, currency: str = "") -> Balance:
    written = _NO_CURRENCY.sub(rf"\g<1>{currency}", field.lines[0].partition("-}")[0].strip().upper())
    match = _BALANCE.fullmatch(_DECIMAL_POINT.sub(r"\1,", written))
    if not match or not re.fullmatch("[A-Z]{3}", match["currency"]):
        raise UnreadableError(f"{quoted(field.lines[0])} is not a balance such as C260331EUR1250,00.")
    return Balance(_signed(match), match["currency"], _day(2000 + int(match["year"]), match["month"], match["day"]))


def movement_of(field: Field, currency: str, our_account: str) -> tuple[date, Movement]:
    first, *further = field.lines
    if further and _BEFORE_AMOUNT.fullmatch(first):
        first += further.pop(0)
    written = _DECIMAL_POINT.sub(r"\1,", first.strip())
    match = _MOVEMENT.match(f"{written}   ")  # a type may be one letter and three spaces
    # With neither two decimals nor a standard type after it, the amount may have been cut at a stray character.
    if not match or not (match["amount"][-3:-2] == "," or (match["id"] or "?")[0].upper() in "NFS"):
        raise UnreadableError(f"{quoted(first)} is not a movement such as 2603310331D1250,00NTRFNONREF.")
    day = _booking_day(match["year"], match["month"], match["day"], match["entry_month"], match["entry_day"])
    moved, text, supplement = _signed(match), text_of(field.text), " ".join(further).strip()
    keyed = keyed_values(supplement) | text.keyed if "/" in supplement else text.keyed
    owners = match["customer_reference"] if match["customer_reference"].rstrip("+ ") not in _SEE_THE_TEXT else None
    end_to_end, owners = reference_in(keyed.get("EREF")), reference_in(owners)
    batch = reference_in(keyed.get("KREF") or keyed.get("PREF"))
    banks = reference_in((match["bank_reference"] or "") + match["extra_details"])
    meaning = _meaning((match["id"] or "")[1:].upper(), text, is_single=bool(end_to_end))
    kind = kind_of(moved, meaning, is_reversal=match["status"].upper().startswith("R"))
    original, charged = _money(keyed.get("OCMT")), _money(keyed.get("CHGS"))
    fee = ZERO
    if charged and charged.currency == currency and original == Money(abs(moved + charged.amount), currency):
        fee = charged.amount
    sent = original if original and original.currency != currency else None
    account = text.account or (supplement if _IBAN.fullmatch(supplement) else "")
    return day, Movement(
        kind,
        moved + fee,
        fee,
        sent_amount=sent.amount if sent else None,
        sent_currency=sent.currency if sent else None,
        reference=end_to_end or owners,
        other_reference=(owners if end_to_end else None) or batch,
        partner_reference=banks,
        account=reference_in(account) if account != our_account.rpartition("/")[2] else None,
        text=narrative(text.whole, supplement),
        entry_reference=banks,
    )


def _meaning(swift_code: str, text: Text, *, is_single: bool) -> LineKind | None:
    meaning = GERMAN.get(text.german_code) or SWIFT.get(swift_code)
    if meaning is None and ("RTRN" in text.keyed or re.match(r"\W*(\d{3}\W*)?RETOURE\b", text.whole, re.IGNORECASE)):
        return LineKind.RETURN
    count = text.keyed.get("NRTX", "").lstrip("0")
    if meaning == LineKind.BATCH or (meaning is None and "PREF" in text.keyed):
        return None if is_single or count == "1" else LineKind.BATCH
    return meaning


def _signed(match: re.Match[str]) -> Decimal:
    amount = amount_in(match["amount"].replace(",", "."))
    return mt940.models.Amount(str(amount), match["status"], options=_OPTIONS).amount


def _money(text: str | None) -> Money | None:
    match = _MONEY.match(text or "")
    return Money(Decimal(f"{match[2]}.{match[3]}"), match[1]) if match else None


@lru_cache(maxsize=1024)
def _booking_day(year: str, month: str, day: str, booked_month: str | None, booked_day: str | None) -> date:
    if (valued := _day(2000 + int(year), month, day)) is None:
        raise UnreadableError(f"the value date {year}{month}{day} is not a date (YYMMDD).")
    if not (booked := f"{booked_month or ''}{booked_day or ''}".strip()):
        return valued
    # It has no year, and can be on the other side of New Year.
    if not (days := [each for shift in (0, -1, 1) if (each := _day(valued.year + shift, booked[:2], booked[2:]))]):
        raise UnreadableError(f"the booking date {booked} is not a date (MMDD).")
    return min(days, key=lambda each: abs(each - valued))


def _day(year: int, month: str, day: str) -> date | None:
    with suppress(ValueError):
        if month == "02" and day in ("29", "30"):  # banks that give every month 30 days
            return date(year, 2, calendar.monthrange(year, 2)[1])
        return date(year, int(month), int(day))
    return None
