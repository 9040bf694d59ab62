"""Reads a partner's answers into the rows of one bulk decision. Whatever is not plain is left out, with the cause."""

import re
from collections import defaultdict
from uuid import UUID

from django.db.models import Q

from payouts import models, store
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.states import DecisionKind
from payouts.review import questions
from payouts.review.bulk import MAX_ROWS, Chosen
from payouts.review.given import Given
from payouts.tables.cells import CellError, identifier_of, plain_words, possible_amounts, text_of
from payouts.tables.reading import Column, Row, read_table

MAX_SHOWN_CHARACTERS = 200

COLUMNS = [
    Column(
        "reference",
        [
            *(questions.REFERENCE, "Transfer", "Transfer ID", "Payout ID", "X-Reference-Id", "Reference ID"),
            *("Reference", "Ref", "Your reference", "Merchant reference", "External ID", "Short reference"),
            *("Payout reference", "Transaction ID", "Transaction reference"),
        ],
        required=True,
    ),
    Column("answer", ["Answer", "Final status", "Outcome", "Result", "Status", "Transaction status"], required=True),
    Column(
        "receipt",
        [
            *(questions.RECEIPT, "Receipt", "Receipt No", "Partner reference", "Partner's reference"),
            *("Provider transaction ID", "Financial transaction ID", "Provider reference", "Network reference"),
        ],
    ),
    Column("amount", ["Amount", "Amount paid"]),
    Column("currency", ["Currency"]),
    Column("sends", [questions.SENDS]),
]
ACTION_BY_ANSWER = {
    **dict.fromkeys(["paid", "success", "successful", "succeeded", "completed", "settled"], "mark_paid"),
    **dict.fromkeys(["not paid", "unpaid", "failed", "unsuccessful", "rejected", "declined"], "mark_not_paid"),
    **dict.fromkeys(["not found", "not received", "never received"], "mark_not_paid"),
}

_SHORT_REFERENCE = re.compile("[A-Za-z2-7]{16}")

Known = dict[str, list[tuple[Payout, Transfer]]]


class _LeftOutError(Exception):
    pass


def read_answers(data: bytes, partner: str) -> list[Chosen]:
    rows = read_table(data, COLUMNS, max_rows=MAX_ROWS)
    known = _find([text_of(row.cells["reference"]) for row in rows], partner)
    chosen = [_choose(row, known, partner) for row in rows]
    by_payout = defaultdict[str | None, list[Chosen]](list)
    for each in chosen:
        by_payout[each.payout_id].append(each)
    for first, *repeats in (alike for payout_id, alike in by_payout.items() if payout_id and len(alike) > 1):
        is_agreed = all(
            (each.action, each.given, each.why) == (first.action, first.given, first.why) for each in repeats
        )
        for each in repeats if is_agreed else [first, *repeats]:
            each.why = "An earlier row says the same." if is_agreed else "The rows about this payout differ."
    return chosen


def _find(references: list[str], partner: str) -> Known:
    """By either reference of a transfer, or by its payout's own."""
    spellings = [*{spelling for each in references if each for spelling in (each, _canonical(each))}]
    transfers = models.Transfer.objects.filter(partner=partner).values_list("payout", flat=True)
    conditions = Q(reference__in=spellings), Q(short_reference__in=spellings) & ~Q(short_reference="")
    ids = [str(payout_id) for condition in conditions for payout_id in transfers.filter(condition)]
    known: Known = defaultdict(list)
    for payout in store.load("WHERE id = ANY($1::uuid[]) OR reference = ANY($2::text[])", ids, references):
        is_a_transfers_too = any(each.reference == payout.reference for each in payout.transfers)
        for transfer in payout.transfers:
            names = {transfer.reference, transfer.short_reference} if transfer.partner == partner else set()
            for name in (names if is_a_transfers_too else names | {payout.reference}) - {""}:
                known[name].append((payout, transfer))
    return known


def _canonical(reference: str) -> str:
    """Letter case means nothing in a UUID or a short reference, and may in any other."""
    try:
        return str(UUID(reference))
    except ValueError:
        return reference.upper() if _SHORT_REFERENCE.fullmatch(reference) else reference


def _choose(row: Row, known: Known, partner: str) -> Chosen:
    chosen = Chosen(number=row.number, reference=text_of(row.cells["reference"])[:MAX_SHOWN_CHARACTERS])
    try:
        reference = identifier_of(row.cells["reference"])
        found = known.get(reference) or known.get(_canonical(reference), [])
        if not any(transfer.partner == partner for _, transfer in found):
            raise _LeftOutError("This partner has no transfer with this reference.")
        if len(found) > 1:
            raise _LeftOutError("Several transfers go by this reference. Give the one that the partner was sent.")
        ((payout, transfer),) = found
        chosen.payout_id, chosen.reference = payout.id, payout.reference
        chosen.amount, chosen.currency = payout.amount, payout.currency
        chosen.action = _action(text_of(row.cells["answer"]))
        _refuse_what_does_not_fit(row, chosen.action, payout, transfer)
        receipt = identifier_of(row.cells["receipt"])[:MAX_SHOWN_CHARACTERS] if chosen.action == "mark_paid" else ""
        chosen.given = Given(seen=payout.sighting, transfer=transfer.number, partner_reference=receipt)
    except (_LeftOutError, CellError) as error:
        chosen.why = str(error)
    return chosen


def _action(answer: str) -> str:
    if "?" in answer or (action := ACTION_BY_ANSWER.get(plain_words(answer))) is None:
        raise _LeftOutError(f"“{answer[:40]}” is neither paid nor not paid." if answer else "It has no answer.")
    return action


def _refuse_what_does_not_fit(row: Row, action: str, payout: Payout, transfer: Transfer) -> None:
    amount, currency, sends = (text_of(row.cells[name]) for name in ("amount", "currency", "sends"))
    is_amount = not amount or payout.amount in possible_amounts(row.cells["amount"])
    if not is_amount or currency.upper() not in ("", payout.currency):
        raise _LeftOutError("Its amount or currency is not the payout's.")
    decision, count = payout.course.decision, questions.sends_that_left(transfer)
    if action == "mark_paid" and decision and decision.kind is not DecisionKind.PAID:
        raise _LeftOutError(
            f"The partner says paid, but “{decision.kind.in_words}” is open. Reject that, and upload again."
        )
    if action == "mark_not_paid" and sends and count not in possible_amounts(row.cells["sends"]):
        raise _LeftOutError("It was sent again after the partner was asked.")
    if action == "mark_not_paid" and not sends and count > 1:
        raise _LeftOutError(
            "It was sent more than once, and with no Sends column the answer may be older than the last."
        )
