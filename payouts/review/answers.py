"""Reads a partner's answers into the rows of one bulk decision. Whatever is not plain is left out, with the cause."""

from collections import defaultdict

from django.db.models import Q

from payouts import models, store
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.states import Reason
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


class _LeftOutError(Exception):
    pass


def read_answers(data: bytes, partner: str) -> list[Chosen]:
    rows = read_table(data, COLUMNS, max_rows=MAX_ROWS)
    known = _find([text_of(row.cells["reference"]) for row in rows], partner)
    chosen = [_choose(row, known) for row in rows]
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


def _find(references: list[str], partner: str) -> dict[str, tuple[Payout, Transfer]]:
    """By either reference of a transfer, or by a payout's own where it has had no other transfer."""
    spellings = [*{spelling for each in references if each for spelling in (each, each.lower(), each.upper())}]
    transfers = models.Transfer.objects.filter(partner=partner)
    by_short = Q(short_reference__in=spellings) & ~Q(short_reference="")
    ids = [
        str(id_)
        for each in (Q(reference__in=spellings), by_short)
        for id_ in transfers.filter(each).values_list("payout", flat=True)
    ]
    payouts = store.load("WHERE id = ANY($1::uuid[]) OR reference = ANY($2::text[])", ids, spellings)
    theirs = [(payout, each) for payout in payouts for each in payout.transfers if each.partner == partner]
    known = {payout.reference: (payout, each) for payout, each in theirs if len(payout.transfers) == 1}
    known |= {each.short_reference: (payout, each) for payout, each in theirs if each.short_reference}
    return known | {each.reference: (payout, each) for payout, each in theirs}


def _choose(row: Row, known: dict[str, tuple[Payout, Transfer]]) -> Chosen:
    chosen = Chosen(number=row.number, reference=text_of(row.cells["reference"])[:MAX_SHOWN_CHARACTERS])
    try:
        reference = identifier_of(row.cells["reference"])
        found = known.get(reference) or known.get(reference.lower()) or known.get(reference.upper())
        if found is None:
            raise _LeftOutError(
                "This partner has no transfer with this reference." if reference else "It has no reference."
            )
        payout, transfer = found
        chosen.payout_id, chosen.reference = payout.id, payout.reference
        chosen.amount, chosen.currency = payout.amount, payout.currency
        chosen.action = _action(row, payout, transfer)
        receipt = identifier_of(row.cells["receipt"])[:MAX_SHOWN_CHARACTERS] if chosen.action == "mark_paid" else ""
        chosen.given = Given(seen=payout.sighting, transfer=transfer.number, partner_reference=receipt)
    except (_LeftOutError, CellError) as error:
        chosen.why = str(error)
    return chosen


def _action(row: Row, payout: Payout, transfer: Transfer) -> str:
    answer, amount, currency, sends = (text_of(row.cells[name]) for name in ("answer", "amount", "currency", "sends"))
    action = ACTION_BY_ANSWER.get(plain_words(answer)) if "?" not in answer else None
    if action is None:
        raise _LeftOutError(f"“{answer[:40]}” is neither paid nor not paid." if answer else "It has no answer.")
    if currency.upper() not in ("", payout.currency) or (
        amount and payout.amount not in possible_amounts(row.cells["amount"])
    ):
        raise _LeftOutError("Its amount or currency is not the payout's.")
    if transfer.evidence.mismatch_at:
        raise _LeftOutError("The partner once said that it paid another amount, currency or account.")
    if action == "mark_not_paid" and sends and len(transfer.evidence.sends) not in possible_amounts(row.cells["sends"]):
        raise _LeftOutError("It was sent again after the partner was asked.")
    if (
        action == "mark_paid"
        and transfer.closed
        and not transfer.evidence.paid_at
        and payout.reason is not Reason.REVIVED
    ):
        raise _LeftOutError(
            "The partner says paid, but we closed this transfer as unpaid. Do not retry it. Check it now."
        )
    return action
