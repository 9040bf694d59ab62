"""What the words in a table's status, type and direction columns can mean."""

import re

from django.db.models import TextChoices


class StatusMeaning(TextChoices):
    PAID = "paid", "Paid"
    FAILED = "failed", "Failed: no money moved"
    PENDING = "pending", "Pending: no money has moved yet"
    RETURNED = "returned", "Returned: the row is the money coming back"
    PAID_AND_RETURNED = "paid_and_returned", "Paid, then returned: one row for both"
    NOTHING = "nothing", "Says nothing: leave the row out"


class TypeMeaning(TextChoices):
    PAYMENT = "payment", "Payout"
    RESERVED = "reserved", "Payout that may yet be refunded"
    REFUND = "refund", "Refund of a failed payout"
    RETURN = "return", "Return of a paid payout"
    FEE = "fee", "Fee"
    TOP_UP = "top_up", "Top-up"
    SWEEP = "sweep", "Sweep to another of our accounts"
    BATCH = "batch", "Several payouts in one row"
    CREDIT = "credit", "Return or top-up"
    OTHER_IN = "other_in", "Other money in"
    OTHER_OUT = "other_out", "Other money out"


class DirectionMeaning(TextChoices):
    OUT = "out", "Money out"
    IN = "in", "Money in"
    OWN = "own", "To another of our accounts"


def meaning(choice: str, words: str) -> dict[str, str]:
    return dict.fromkeys(words.split(", "), choice)


# Only words that mean the same at every partner. "Processed", "sent" and "error" do not, so a person is asked.
STATUSES = {
    **meaning(StatusMeaning.PAID, "paid, success, successful, succeeded, completed, complete, settled, booked, posted"),
    **meaning(StatusMeaning.FAILED, "failed, failure, unsuccessful, not paid, rejected, declined, cancelled, canceled"),
    **meaning(StatusMeaning.FAILED, "expired, abandoned, blocked"),
    **meaning(
        StatusMeaning.PENDING, "pending, processing, in progress, queued, enqueued, submitted, accepted, initiated"
    ),
    **meaning(StatusMeaning.RETURNED, "returned, reversed, refunded, bounced"),
}
TYPES = {
    **meaning(TypeMeaning.PAYMENT, "payout, payment, transfer, disbursement, debit, dr, d, out, mobile money, bank"),
    **meaning(TypeMeaning.CREDIT, "credit, cr, in"),
    **meaning(TypeMeaning.RETURN, "return, reversal"),
    **meaning(TypeMeaning.SWEEP, "sweep"),
}
DIRECTIONS = {
    **meaning(DirectionMeaning.OUT, "out, outgoing, debit, dr, d, db, dbit"),
    **meaning(DirectionMeaning.IN, "in, incoming, credit, cr, c, crdt"),
}
# These two depend on whose account is meant.
CREDITS, DEBITS = ("credit", "cr", "c", "crdt"), ("debit", "dr", "d", "db", "dbit")
_FEE = re.compile(r"^(fee|charge)s?$|^fee |\b(fees?|charges?|commission|levy|excise duty|vat)$")
_TOP_UP = re.compile(r"^(wallet |float |account )?(top ?up|funding)$")
_RETURN = re.compile(r"\b(revers(al|ed)|return(ed)?|refund(ed)?)\b")


def usual_type(word: str, *, is_money_in: bool) -> str | None:
    """What a type means if no mapping says. Money that is known to come in can be no payout, whatever its name."""
    if word in TYPES:
        return TYPES[word]
    if _FEE.search(word):
        return TypeMeaning.FEE
    if _TOP_UP.search(word):
        return TypeMeaning.TOP_UP
    if is_money_in:
        return TypeMeaning.RETURN if _RETURN.search(word) else TypeMeaning.CREDIT
    return None
