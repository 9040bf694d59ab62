"""Reads a partner's answers into the rows of one bulk decision. Whatever is not plain is left out, with the cause."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from anyascii import anyascii
from django.db.models import Q

from partners.codes import EXPONENTS
from payouts import models, store
from payouts.base.accounts import AccountMatch, compare_accounts
from payouts.policy.snapshot import Payout, Transfer
from payouts.policy.states import DecisionKind, State
from payouts.review import inquiry_sheet
from payouts.review.bulk import MAX_ROWS, SelectedRow
from payouts.review.forms import ActionInput
from payouts.store.duplicates import payouts_by_receipt
from payouts.tables.amount_grammar import possible_amounts
from payouts.tables.cells import Cell, identifier_of, plain_words, text_of
from payouts.tables.errors import CellError
from payouts.tables.mappings import Column, TableMapping, plain_heading, word_in
from payouts.tables.rows import Header, TableRow, read_rows

MAX_SHOWN_CHARACTERS = 200

ACTION_BY_ANSWER = {
    **dict.fromkeys(["paid", "success", "successful", "succeeded", "completed", "settled"], "mark_paid"),
    **dict.fromkeys(["not paid", "unpaid", "failed", "unsuccessful", "rejected", "declined"], "mark_not_paid"),
    **dict.fromkeys(["not found", "not received", "never received"], "mark_not_paid"),
}
COLUMNS = [
    Column("reversal", r".*(revers|refund|return).*", label="Reversed or refunded", is_check=True),
    Column("amount", r"amount|amountpaid|paidamount", label="Amount", is_check=True),
    Column("receipt", r".*receipt(no|number|id|code)?", label="Receipt number", is_check=True),
    Column(
        "theirs",
        r"(provider|financial|network|partners?)(transactionid|ref|reference)|.*(utr|rrn)(no|number)?"
        r"|.*(transaction|trans|txn|trx|confirmation)(no|number|code)",
    ),
    Column(
        "paid_on",
        r"(date|time)(paid|credited|settled)|(paid|credited|settled)(on|at|date|time)",
        label="Day paid",
        is_check=True,
    ),
    Column("reference", r"transfer|payout|.*(ref|reference|id)(no|number)?", required=True, may_be_split=True),
    Column(
        "answer",
        r"(?!http).*(answer|status|outcome|result)",
        required=True,
        choices=[("mark_paid", "Paid"), ("mark_not_paid", "Not paid")],
        usual_meanings=ACTION_BY_ANSWER,
        is_check=True,
    ),
    Column("currency", r"currency", label="Currency", is_check=True),
    Column("account", r"account(no|number)?|iban|msisdn|phone(no|number)?", label="Account", is_check=True),
    Column("sends", r"sends", is_check=True),
    Column("remark", r".*(comment|remark|note|feedback|explanation|observation)s?", label="Comment", is_check=True),
    Column("description", r".*(reason|description|message|details)", is_check=True),
    Column("type", r"(transaction)?type", is_check=True),
]
_ACTIONS = set(ACTION_BY_ANSWER.values())
_SHORT_REFERENCE = re.compile("[A-Za-z2-7]{16}")
_TAKEN_BACK = re.compile(
    "revers|refund|return|rembours|reembols|retourn|extourn|storn|devuel|devol|erstatt", re.IGNORECASE
)
# Unlike a statement's, since people type `xx`, and write `#` beside a whole number.
_MASK = re.compile(r"[*•]|x{2,}|\.{3}", re.IGNORECASE)
_ROUNDED = re.compile(r"E\+", re.IGNORECASE)  # by a spreadsheet, as in 2.6076E+11
# Of the columns of references, those that are not ours and name a payment rather than a customer or a ticket.
_NAMES_A_PAYMENT = re.compile(
    r".*(transaction|trans|txn|trx|payment|transfer|session|confirmation|bank|operator|mno|mpesa|momo|our|their)"
    r"(ref|reference|id)(no|number)?"
)
_RECEIPT = re.compile("[1-9]|^(?!PROCESSING|SUCCESSFUL)[A-Z]{10}$")  # some of M-Pesa's have no digit
_NOTHING = ("", "no", "n", "none", "false", "n a", "0", "0 00")

# What a remark may say against its answer. These err towards finding it, since a person then reads the row.
_PAID = (
    "paid|credited|delivered|disbursed|settled|completed|received|processed|succeeded|success|successful|successfully"
    "|transferred|deposited|remitted"
    "|(?:went|gone) through|cashed|withdrawn|payee?s?(?= le\\b)|payes?|creditee?s?|reussie?|succes"
    "|pago|pagad[oa]|exitos[oa]|sucesso|bezahlt|erfolgreich|dibayar|berhasil|imelipwa"
)
_UNPAID = (
    "unpaid|failed|unsuccessful|rejected|declined|cancell?ed|bounced"
    "|echec|echouee?|rejetee?|impayee?|fallid[oa]|rechazad[oa]|falhou|rejeitad[oa]|fehlgeschlagen|abgelehnt|gagal|ditolak"
)
_UNFINISHED = (
    r"will|shall|\w+'ll|yet|pending|processing|progress|queued?|awaiting|waiting|on hold|investigat\w+|tonight|tomorrow"
    r"|reprocess\w*|repush\w*|retrying|retried|resent|resending"
    "|en cours|attente|pas encore|pendiente|en proceso|pendente|processamento|aguardando|ausstehend|bearbeitung"
    "|tertunda|menunggu|belum|inasubiri|bado"
)
_BETWEEN = "be|been|being|was|were|is|get|got|have|yet|ever|funds?|money|payment|transfer|request|fully|successfully"
_DENIED = re.compile(
    rf"(?:\b(?:not|never|no|nothing|cannot|non|pas|nao|nicht|tidak)|n't)(?: (?:{_BETWEEN}))* (?:{_PAID})\b"
)
_RULED_OUT = re.compile(r"\bwill (?:not|never)\b|\b(?:not|nothing|no longer) (?:is )?pending\b")
# As a status, these say that the partner has no result. In a remark they may be harmless, as in "unknown account".
_NO_RESULT = (
    r"^(?:unknown|inconnue?|desconocid[oa]|desconhecid[oa]|unbekannt)$|timed? ?out|ambiguous|indeterminate|unconfirmed"
    "|submitted|accepted|initiated|ongoing|review"
)

_TransfersByReference = dict[str, list[tuple[Payout, Transfer]]]


class Answers(NamedTuple):
    rows: list[SelectedRow]
    headings: list[str]  # those that the references, answers and receipts were read from
    remarks: Sequence[str]


class _LeftOutError(Exception):
    pass


def read_answers(
    data: bytes, partner: str, *, mapping: TableMapping[str] | None = None, first_rows: int | None = None
) -> Answers:
    actions = ACTION_BY_ANSWER | (mapping.meanings.get("answer", {}) if mapping else {})
    rows = read_rows(data, COLUMNS, mapping, max_rows=MAX_ROWS, first_rows=first_rows)
    header, headings = rows[0].header, rows[0].headings
    header.refuse_hidden(header.places["answer"])
    known = _find({text_of(cell) for row in rows for cell in row.cells("reference")}, partner)

    # A partner's file often has its own references beside ours.
    def hits(place: int) -> int:
        return sum(bool(_look_up(text_of(row.values[place]), known)) for row in rows)

    ours = header.headings[place := max(header.places["reference"], key=hits)]
    receipts = _receipt_places(header, ours)
    chosen = [_choose(row, row.values[place], receipts, actions, known, partner) for row in rows]
    _leave_out_repeats(chosen)
    _point_out_shared_receipts([each for each in chosen if not each.why])
    return Answers(chosen, [ours, *headings("answer"), *(header.headings[at] for at in receipts)], header.remarks)


def possible_actions(word: str) -> set[str]:
    """What a mapping may make of it. "Pending" and "reversed" are no answers, and "credited" cannot mean not paid."""
    if _may_still_pay(word) or _TAKEN_BACK.search(word) or _has_word(_NO_RESULT, _plain_remark(word)):
        return set()
    ruled_out = {"mark_paid": _contradicts_payment(word), "mark_not_paid": _speaks_of_payment(word) or word == "sent"}
    return {action for action in _ACTIONS if not ruled_out[action]}


def _receipt_places(header: Header, ours: str) -> list[int]:
    """The likeliest first."""
    others = [
        at
        for at in header.places["reference"]
        if header.headings[at] not in (ours, *inquiry_sheet.WIDTHS)
        and _NAMES_A_PAYMENT.fullmatch(plain_heading(header.headings[at]))
    ]
    others.sort(key=lambda at: not re.search("transaction|bank", plain_heading(header.headings[at])))
    return [*header.places["receipt"], *header.places["theirs"], *others]


def _find(references: set[str], partner: str) -> _TransfersByReference:
    """By either reference of a transfer, or by its payout's own."""
    spellings = [*references, *map(_canonical, references)]
    transfers = models.Transfer.objects.filter(partner=partner).values_list("payout", flat=True)
    conditions = Q(reference__in=spellings), Q(short_reference__in=spellings) & ~Q(short_reference="")
    ids = [str(payout_id) for condition in conditions for payout_id in transfers.filter(condition)]
    known: _TransfersByReference = defaultdict(list)
    for payout in store.load("WHERE id = ANY($1::uuid[]) OR reference = ANY($2::text[])", ids, list(references)):
        is_a_transfers_too = any(each.reference == payout.reference for each in payout.transfers)
        for transfer in payout.transfers:
            names = {transfer.reference, transfer.short_reference} if transfer.partner == partner else set()
            for name in (names if is_a_transfers_too else names | {payout.reference}) - {""}:
                known[name].append((payout, transfer))
    return known


def _look_up(reference: str, known: _TransfersByReference) -> list[tuple[Payout, Transfer]]:
    return known.get(reference) or known.get(_canonical(reference), [])


def _canonical(reference: str) -> str:
    """Letter case means nothing in a UUID or a short reference, and may in any other."""
    with suppress(ValueError):  # it is no UUID
        return str(UUID(reference))
    return reference.upper() if _SHORT_REFERENCE.fullmatch(reference) else reference


def _choose(
    row: TableRow,
    reference: Cell,
    receipts: list[int],
    actions: dict[str, str],
    known: _TransfersByReference,
    partner: str,
) -> SelectedRow:
    said = "; ".join([*map(text_of, row.cells("answer")), *_said_beside(row)])
    chosen = SelectedRow(number=row.number, reference=_shortened(text_of(reference)), quoted=_shortened(said))
    try:
        if row.is_hidden:
            raise _LeftOutError("The row is hidden in the spreadsheet. Unhide it if it is an answer.")
        found = _look_up(identifier_of(reference), known)
        if not any(transfer.partner == partner for _, transfer in found):
            raise _LeftOutError("This partner has no transfer with this reference.")
        if len(found) > 1:
            raise _LeftOutError("Several transfers go by this reference. Give the one that the partner was sent.")
        ((payout, transfer),) = found
        chosen.payout_id, chosen.reference = payout.id, payout.reference
        chosen.amount, chosen.currency = payout.amount, payout.currency
        chosen.action = _action(row.cells("answer"), actions)
        is_paid = chosen.action == "mark_paid"
        objection = _against_paid(row, payout) if is_paid else _against_not_paid(row, payout, transfer)
        if cause := _about_another_payment(row, payout, transfer, is_paid) or objection:
            raise _LeftOutError(cause)
        receipt = _shortened(_receipt([row.values[at] for at in receipts], payout, transfer)) if is_paid else ""
        chosen.given = ActionInput(seen=payout.version_token, transfer=transfer.number, partner_reference=receipt)
        chosen.warning = "The partner added a remark." if row.cells("remark") else ""
    except (_LeftOutError, CellError) as error:
        chosen.why = str(error)
    return chosen


def _receipt(cells: list[Cell], payout: Payout, transfer: Transfer) -> str:
    """The first that is neither a placeholder such as N/A nor one of our own references."""
    ours = {_canonical(each) for each in (payout.reference, transfer.reference, transfer.short_reference)}
    return next(
        (each for each in map(identifier_of, cells) if _RECEIPT.search(each) and _canonical(each) not in ours), ""
    )


def _said_beside(row: TableRow) -> list[str]:
    """With any other column that speaks of a payment, since support writes wherever there is room."""
    header = row.header
    read = {at for places in header.places.values() for at in places}
    others = [
        at for at, heading in enumerate(header.headings) if at not in read and heading not in inquiry_sheet.WIDTHS
    ]
    elsewhere = filter(_speaks_of_payment, (text_of(row.values[at]) for at in others))
    return [*map(text_of, row.cells("remark") + row.cells("description")), *elsewhere]


def _action(cells: list[Cell], meanings: dict[str, str]) -> str:
    answers = [text_of(cell) for cell in cells]
    if odd := next((each for each in answers if "?" in each or meanings.get(word_in(each)) not in _ACTIONS), None):
        raise _LeftOutError(f"“{odd[:40]}” is neither paid nor not paid.")
    actions = {meanings[word_in(each)] for each in answers}
    if len(actions) != 1:
        raise _LeftOutError("Its columns give different answers." if actions else "It has no answer.")
    return actions.pop()


def _about_another_payment(row: TableRow, payout: Payout, transfer: Transfer, is_paid: bool) -> str:
    amounts = {payout.amount} if is_paid else {payout.amount, 0}
    if not all(amounts & possible_amounts(cell) for cell in row.cells("amount")):
        return "Its amount is not the payout's."
    words = " ".join(map(text_of, [*row.headings("amount"), *row.cells("amount"), *row.cells("currency")]))
    if set(re.findall("[A-Z]+", words.upper())) & EXPONENTS.keys() - {payout.currency}:
        return "Its currency is not the payout's."
    for cell in row.cells("account"):
        account = _MASK.sub("*", text_of(cell))
        is_legible = transfer.account and re.search("[0-9]", account) and not _ROUNDED.search(account)
        needed = AccountMatch.POSSIBLE if "*" in account else AccountMatch.EQUIVALENT
        if is_legible and compare_accounts(account, transfer.account, payout.recipient.country) < needed:
            return "Its account is not the transfer's."
    is_reversal = any(_TAKEN_BACK.search(text_of(cell)) for cell in row.cells("type"))
    return "It is about a reversal, refund or return." if is_reversal else ""


def _against_paid(row: TableRow, payout: Payout) -> str:
    is_flagged = any(plain_words(text_of(cell)) not in _NOTHING for cell in row.cells("reversal"))
    if is_flagged or any(map(_TAKEN_BACK.search, _said_beside(row))):
        return "It says paid, but also speaks of a reversal, refund or return."
    if any(map(_contradicts_payment, _said_beside(row))):
        return "It says paid, but its remark says otherwise. Ask the partner which holds."
    if (decision := payout.control.decision) and decision.kind is not DecisionKind.PAID:
        return f"The partner says paid, but “{decision.kind.in_words}” is open. Reject that, and upload again."
    return ""


def _against_not_paid(row: TableRow, payout: Payout, transfer: Transfer) -> str:
    count, asked_about = inquiry_sheet.sends_that_left(transfer), row.cells("sends")
    if _receipt(row.cells("receipt"), payout, transfer):
        return "It says not paid, but has a receipt number."
    if any(re.search("[1-9]", text_of(cell)) for cell in row.cells("paid_on")):
        return "It says not paid, but gives a day on which it was paid."
    if any(map(_speaks_of_payment, _said_beside(row))):
        return "It says not paid, but its remark speaks of a payment. Ask the partner which holds."
    if any(map(_may_still_pay, _said_beside(row))):
        return "It says not paid, but by its remark the partner may still pay it. Ask for a final answer."
    if payout.state is State.PAID and transfer.evidence.paid_at and not payout.overdue:
        return "The partner says not paid, but our records say paid. Ask it again."
    if any(count not in possible_amounts(cell) for cell in asked_about):
        return "It was sent again after the partner was asked."
    if count > 1 and not asked_about:
        return "It was sent more than once, and with no Sends column the answer may be older than the last."
    return ""


def _leave_out_repeats(chosen: list[SelectedRow]) -> None:
    by_payout = defaultdict[str | None, list[SelectedRow]](list)
    for each in chosen:
        by_payout[each.payout_id].append(each)
    for rows in (rows for payout_id, rows in by_payout.items() if payout_id and len(rows) > 1):
        is_agreed = len({(each.action, each.given, each.why) for each in rows}) == 1
        for each in rows[1:] if is_agreed else rows:
            each.why = "An earlier row says the same." if is_agreed else "The rows about this payout differ."


def _point_out_shared_receipts(chosen: list[SelectedRow]) -> None:
    counts = Counter(each.given.partner_reference for each in chosen if each.given.partner_reference)
    holders = payouts_by_receipt(list(counts))
    for each in chosen:
        receipt = each.given.partner_reference
        if counts[receipt] > 1 or holders.get(receipt, set()) - {each.reference}:
            each.warning = f"{each.warning} Another payout has the same receipt number.".strip()


def _shortened(text: str) -> str:
    return text[:MAX_SHOWN_CHARACTERS]


def _speaks_of_payment(remark: str) -> bool:
    """As "was paid on 4 Jan" does, and "was never paid" does not."""
    return _has_word(_PAID, _DENIED.sub("", _plain_remark(remark)))


def _may_still_pay(remark: str) -> bool:
    """As by "we will push it tonight"."""
    return _has_word(_UNFINISHED, _RULED_OUT.sub("", _plain_remark(remark)))


def _contradicts_payment(remark: str) -> bool:
    plain = _plain_remark(remark)
    return bool(_DENIED.search(plain)) or _has_word(f"{_UNPAID}|will be|pending|on hold", plain)


def _has_word(words: str, text: str) -> bool:
    return bool(re.search(rf"\b(?:{words})\b", text))


def _plain_remark(remark: str) -> str:
    return " ".join(anyascii(remark).lower().replace("_", " ").split())
