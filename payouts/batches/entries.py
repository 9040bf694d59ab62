"""A row of a payout file once it is read, and what our records have to say of it."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from payouts.batches.copies import can_be_shared
from payouts.batches.results import ExistingPayout, difference
from payouts.intake.orders import clash
from payouts.intake.results import Refused, payouts_by_reference
from payouts.models import BatchRowStatus
from payouts.policy.erased import ERASED, without_personal_data
from payouts.policy.snapshot import Payout
from payouts.store.duplicates import likely_duplicates

ROWS_AT_ONCE = 1000
ALIKE = "has the same account and amount."


class BatchEntry(Struct):
    number: int  # as a spreadsheet shows it
    reference: str
    name: str = ""
    account: str = ""
    payout: Payout | None = None  # unless the row is bad
    status: str = BatchRowStatus.NEW.value
    cause: str = ""
    warning: str = ""
    earlier: ExistingPayout | None = None  # the payout that has its reference
    amount: Decimal | None = None  # even of a bad row, if it can be read
    currency: str = ""
    payee_id: str = ""
    has_label: bool = False  # from which its reference is made

    @property
    def problem(self) -> str:
        return self.earlier.in_words(self.cause, self.has_label) if self.earlier and self.cause else self.cause

    def refuse(self, cause: Refused | str, status: BatchRowStatus = BatchRowStatus.BAD) -> None:
        self.payout, self.status, self.cause, self.warning = None, status.value, str(cause), ""

    def leave_out_as_known(self) -> None:
        self.status, self.warning = BatchRowStatus.KNOWN.value, ""


class BatchContents(NamedTuple):
    entries: list[BatchEntry]
    remarks: list[str]
    label: str = ""  # unless the file has references of its own
    compared_with: Sequence[int] = ()  # the files that have that label


def compare_with_records(entries: Sequence[BatchEntry], routing: dict[str, Refused]) -> None:
    """As in the API, a payout that is known is no fault, even if it has no route today."""
    known = payouts_by_reference([each.reference for each in entries])
    for entry in entries:
        payout, stored = entry.payout, known.get(entry.reference)
        if not stored:
            if payout and (refusal := routing.get(payout.id)):
                entry.refuse(refusal)
            continue
        entry.earlier = ExistingPayout.of(stored)
        if not payout or clash(payout, stored.watched, stored.fingerprint):
            entry.refuse(difference(payout, stored) if payout else entry.cause, BatchRowStatus.DIFFERS)
        elif can_be_shared(stored):
            payout.partner = stored.partner
        else:
            entry.leave_out_as_known()
            if stored.control.erased_at:  # or the file would bring it back
                entry.payout, entry.name, entry.account = without_personal_data(payout), ERASED, ""
    new = [each for each in entries if each.status == BatchRowStatus.NEW]
    warnings = lookalike_warnings([each.payout for each in new if each.payout])
    for entry in new:
        if entry.payout and (warning := warnings.get(entry.payout.id)):
            entry.warning = f"{warning} {entry.warning}".strip()


def lookalike_warnings(payouts: Sequence[Payout]) -> dict[str, str]:
    """By payout."""
    return {
        payout_id: f"{alike.reference} ({alike.state.replace('_', ' ')}) {ALIKE}"
        for payout_id, alike in likely_duplicates(payouts).items()
    }
