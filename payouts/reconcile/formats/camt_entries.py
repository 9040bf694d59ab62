"""Splits a camt entry into a line for each payment. The lines always add up to what the account moved."""

from decimal import Decimal
from itertools import product
from typing import NamedTuple

from payouts.policy.states import LineKind
from payouts.reconcile.formats.bank_book import ZERO, Movement, moved_by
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
        movements = _payments(entry, listed, own_signs=False, charges_on_top=False)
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
    return _payment(entry, detail, entry.moved, _fee_within(entry.moved, detail, entry.currency))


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
    charged = entry.own.charged_in(entry.currency)
    for own_signs, charges_on_top in product((True, False), (False, True)):
        movements = _payments(entry, listed, own_signs=own_signs, charges_on_top=charges_on_top)
        rest = entry.moved - moved_by(movements)
        if not rest:
            return movements
        if rest == -charged:
            return [*movements, Movement(LineKind.FEE, rest, text="Charges for the whole entry")]
    return None


def _payments(entry: Entry, listed: list[Detail], *, own_signs: bool, charges_on_top: bool) -> list[Movement]:
    movements = []
    for detail in listed:
        moved = detail.amounts_in(entry.currency)[0] * (detail.sign if own_signs and detail.sign else entry.sign)
        if charges_on_top:
            fee = detail.charged_in(entry.currency)
            moved -= fee
        else:
            fee = _fee_within(moved, detail, entry.currency)
        movements.append(_payment(entry, detail, moved, fee))
    return movements


def _fee_within(moved: Decimal, detail: Detail, currency: str) -> Decimal:
    """Banks also list charges that they book as another entry, or that the other party bears."""
    if not detail.charges:
        return ZERO
    charged, stated = detail.charged_in(currency), detail.amounts_in(currency)
    if (moved + charged) * moved <= 0:
        return ZERO
    if abs(moved + charged) in stated or not stated:
        return charged
    is_as_instructed = detail.instructed == (abs(moved), currency)
    return charged if any(each.is_included for each in detail.charges) and not is_as_instructed else ZERO


def _payment(entry: Entry, detail: Detail, moved: Decimal, fee: Decimal) -> Movement:
    meaning = detail.meaning or entry.own.meaning
    is_reversal = detail.is_reversal or entry.own.is_reversal
    kind = kind_of(moved + fee, None if meaning == LineKind.BATCH else meaning, is_reversal=is_reversal)
    if kind == LineKind.FEE:
        fee = ZERO
    party = _other_party(entry, detail, kind)
    bank_reference = detail.bank_reference or detail.transaction_id
    transaction_id = detail.transaction_id if detail.transaction_id != bank_reference else None
    foreign = (each for each in (detail.instructed, *detail.amounts) if each and each.amount)
    sent = next((each for each in foreign if each.currency not in (entry.currency, "")), None)
    if detail.instructed and detail.instructed.currency == entry.currency:
        sent = None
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
