"""A row of a payout file once it is read, and what the books have to say of it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from payouts import store
from payouts.intake.orders import clash
from payouts.intake.results import Refused
from payouts.models import BatchRowStatus
from payouts.policy.snapshot import Payout
from payouts.review.lookalikes import lookalikes

ROWS_AT_ONCE = 1000
ALIKE = "has the same account and amount."

_KNOWN = "SELECT reference, watched, fingerprint FROM payouts_payout WHERE reference = ANY($1::text[])"


class Entry(Struct):
    number: int  # as a spreadsheet shows it
    reference: str
    name: str = ""
    account: str = ""
    payout: Payout | None = None  # unless the row is bad
    status: str = BatchRowStatus.NEW.value
    cause: str = ""
    warning: str = ""

    def refuse(self, cause: Refused | str) -> None:
        self.payout, self.status, self.cause, self.warning = None, BatchRowStatus.BAD.value, str(cause), ""


class Contents(NamedTuple):
    entries: list[Entry]
    remarks: list[str]


def compare_with_books(entries: Sequence[Entry], routing: dict[str, Refused]) -> None:
    """As in the API, a payout that is known is no fault, even if it has no route today."""
    payouts = [each.payout for each in entries if each.payout]
    known = {reference: about for reference, *about in store.execute(_KNOWN, [[each.reference for each in payouts]])}
    for entry in entries:
        if not (payout := entry.payout):
            continue
        stored = known.get(payout.reference)
        if refusal := clash(payout, *stored) if stored else routing.get(payout.id):
            entry.refuse(refusal)
        elif stored:
            entry.status, entry.warning = BatchRowStatus.KNOWN.value, ""
    new = [each for each in entries if each.status == BatchRowStatus.NEW]
    warnings = lookalike_warnings([each.payout for each in new if each.payout])
    for entry in new:
        if entry.payout and (warning := warnings.get(entry.payout.id)):
            entry.warning = f"{warning} {entry.warning}".strip()


def lookalike_warnings(payouts: Sequence[Payout]) -> dict[str, str]:
    """By payout."""
    return {
        payout_id: f"{alike.reference} ({alike.state.replace('_', ' ')}) {ALIKE}"
        for payout_id, alike in lookalikes(payouts).items()
    }
