"""Splits a camt entry into a line for each payment. The lines always add up to what the account moved."""

from decimal import Decimal
from typing import NamedTuple

from payouts.policy.states import LineKind
from payouts.reconcile.formats.bank_book import ZERO, Money, Movement, moved_by
from payouts.reconcile.formats.bank_codes import kind_of
from payouts.reconcile.formats.bank_text import narrative, reference_in
from payouts.reconcile.formats.camt_details import Detail, Party

UNEXPLAINED = "The rest of the entry, which its details do not explain"


class Entry(NamedTuple):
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


class _Reading(NamedTuple):
    trusts_directions: bool = False
    adds_charges: bool = False


_READINGS = [_Reading(trusts, adds) for trusts in (True, False) for adds in (False, True)]


class Split(NamedTuple):
    movements: list[Movement]
    adds_up: bool = True  # as far as the details claim to be all


def split(entry: Entry) -> Split:
    details, count = entry.details, entry.stated_count
    if len(details) <= 1 and count <= 1 and (details or count or not entry.is_batch):
        return Split([_only_payment(entry)])
    listed = [each for each in details if each.amounts_in(entry.currency)]
    is_summary = len(details) == 1 and abs(entry.moved) in details[0].amounts_in(entry.currency)
    if not listed or is_summary:
        return Split([_whole(entry)], adds_up=len(details) <= 1)
    movements = _adding_up(entry, listed)
    adds_up = True
    if movements is None:
        movements = _payments(entry, listed, _Reading())
        rest = entry.moved - moved_by(movements)
        if rest * entry.sign < 0:
            return Split([_whole(entry)], adds_up=False)
        adds_up = len(listed) < max(count, len(details))
        meaning = entry.own.meaning if entry.own.meaning != LineKind.BATCH else None
        kind = kind_of(rest, meaning or (LineKind.BATCH if adds_up else None), is_reversal=entry.own.is_reversal)
        movements.append(Movement(kind, rest, text=UNEXPLAINED))
    reference = entry.own.bank_reference
    return Split([each._replace(entry_amount=entry.moved, entry_reference=reference) for each in movements], adds_up)


def _only_payment(entry: Entry) -> Movement:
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


def _whole(entry: Entry) -> Movement:
    """One line for several payments. It has none of their references, since it is none of them."""
    own = entry.own
    details = entry.details or [Detail()]
    is_reversal = own.is_reversal or all(each.is_reversal for each in details)
    fee = _fee_within(entry.moved, own._replace(amounts=own.amounts[1:]), entry.currency)
    return Movement(
        kind_of(entry.moved, own.meaning or LineKind.BATCH, is_reversal=is_reversal),
        entry.moved + fee,
        fee,
        other_reference=next(iter(own.batch_ids + details[0].batch_ids), None),
        partner_reference=own.bank_reference,
        text=own.text,
        entry_reference=own.bank_reference,
    )


def _adding_up(entry: Entry, listed: list[Detail]) -> list[Movement] | None:
    """Banks differ on whether a payment's direction can be trusted, and on whether its amount has its charges."""
    for charged in dict.fromkeys((ZERO, entry.own.charged_in(entry.currency))):
        for reading in _READINGS:
            if sum(_moved(entry, each, reading) for each in listed) - charged == entry.moved:
                fee = [Movement(LineKind.FEE, -charged, text="Charges for the whole entry")] if charged else []
                return _payments(entry, listed, reading) + fee
    return None


def _moved(entry: Entry, detail: Detail, reading: _Reading) -> Decimal:
    sign = detail.sign if reading.trusts_directions and detail.sign else entry.sign
    charged = detail.charged_in(entry.currency) if reading.adds_charges else ZERO
    return sign * detail.amounts_in(entry.currency)[0] - charged


def _payments(entry: Entry, listed: list[Detail], reading: _Reading) -> list[Movement]:
    return [_payment(entry, each, _moved(entry, each, reading)) for each in listed]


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


def _payment(entry: Entry, detail: Detail, moved: Decimal) -> Movement:
    meaning = detail.meaning or entry.own.meaning
    is_reversal = detail.is_reversal or entry.own.is_reversal
    kind = kind_of(moved, None if meaning == LineKind.BATCH else meaning, is_reversal=is_reversal)
    fee = ZERO if kind == LineKind.FEE else _fee_within(moved, detail, entry.currency)
    party = _other_party(entry, detail, kind)
    bank_reference = detail.bank_reference or detail.transaction_id
    transaction_id = detail.transaction_id if detail.transaction_id != bank_reference else None
    stated = [detail.instructed] if detail.instructed else detail.amounts
    sent = next((each for each in stated if each.amount and each.currency not in (entry.currency, "")), None)
    if kind == LineKind.PAYMENT and not (sent or fee):
        sent = _less_its_charge(moved, detail, entry.currency)
    return Movement(
        kind,
        moved + fee,
        fee,
        sent_amount=sent.amount if sent else None,
        sent_currency=sent.currency if sent else None,
        reference=detail.end_to_end_id,
        other_reference=detail.own_ids[0] if detail.own_ids else None,
        partner_reference=bank_reference,
        linked_reference=transaction_id if kind == LineKind.RETURN else None,
        account=reference_in(party.account),
        text=narrative(party.name, detail.text, *detail.own_ids[1:], transaction_id),
        entry_reference=entry.own.bank_reference,
    )


def _other_party(entry: Entry, detail: Detail, kind: LineKind) -> Party:
    """On a return, some banks keep the parties of the payment and some swap them."""
    parties = [detail.creditor if entry.moved < 0 else detail.debtor]
    if kind == LineKind.RETURN:
        parties = [detail.creditor, detail.debtor]
    others = [each for each in parties if each and not (each.account and each.account == entry.our_account)]
    return max(others, key=lambda each: bool(each.account), default=Party("", ""))
