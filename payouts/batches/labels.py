"""References for a file that has none, such that one label pays each person once.

A reference is the label with the row's id, or else with a digest of its account. Either may be corrected, dropped or
added in the next copy. So a row first takes the reference of whoever it may be among those that the label has ordered.
"""

import hmac
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from payouts.batches.given import bare_words
from payouts.models import Batch, BatchRow, BatchRowStatus, BatchState
from payouts.models.batches import UNSUBMITTED
from payouts.policy.erased import ERASED
from payouts.policy.facts import NotAllowedError
from payouts.store import db
from payouts.tables.cells import PLACEHOLDERS
from payouts.tables.errors import TableError

DIGEST_CHARACTERS = 12
MAX_ID_CHARACTERS = 60

_SPREADSHEET_DECIMALS = re.compile(r"(?<=\d)[.,]0{1,2}$")
_NOT_BETWEEN_DIGITS = re.compile(r"(?<!\d)\.|\.(?!\d)")

Clue = tuple[str, str]  # a field of a `Payee`, and its value


class Payee(NamedTuple):
    """Who a row is for, however it was written. The surest clue is first, and any may be empty."""

    account: str
    id: str
    name: str

    @classmethod
    def of(cls, account: str, given_id: str, name: str) -> "Payee":
        """A spreadsheet drops leading zeros, and a family name may come first or last."""
        number = "".join(bare_words(account)).lstrip("0")
        return cls(number, plain_id(given_id), " ".join(sorted(bare_words(name))))

    def clues(self) -> list[Clue]:
        return [(field, value) for field, value in zip(self._fields, self, strict=True) if value]

    def pairs(self) -> list[tuple[Clue, Clue]]:
        """The surest first. An id may only number the rows, and two people may share an account."""
        account, given_id, name = zip(self._fields, self, strict=True)
        return [(a, b) for a, b in ((account, name), (given_id, name), (account, given_id)) if a[1] and b[1]]


def plain_id(text: str) -> str:
    """E001 for "e-001", and 7 for "007" or "7.0". It has no hyphen, so that no other label can give its reference."""
    words = [] if text in PLACEHOLDERS else bare_words(_SPREADSHEET_DECIMALS.sub("", text))
    plain = _NOT_BETWEEN_DIGITS.sub("", ".".join(words)).upper()[-MAX_ID_CHARACTERS:]
    return plain.lstrip("0") if plain.isdigit() else plain


def files_labelled(key: str) -> QuerySet[Batch]:
    """Those that were submitted, by their `label_key`."""
    unsubmitted = (BatchState.READING, *UNSUBMITTED)
    return Batch.objects.filter(label_key=key).exclude(state__in=unsubmitted).order_by("pk")


def ordered_in(files: Sequence[int]) -> Iterator[tuple[Payee, str]]:
    """With each one's reference. A recipient that was corrected since is there in both ways."""
    rows = BatchRow.objects.filter(batch__in=files, status__in=[BatchRowStatus.NEW, BatchRowStatus.KNOWN])
    found = rows.order_by("batch", "place").values_list("reference", "account", "payee_id", "name", "payout__recipient")
    for reference, account, given_id, name, now in found:
        if name == ERASED or (now and now["name"] == ERASED):
            raise TableError(
                "Someone who was paid under this label has been erased, so we cannot tell who is left to pay. "
                "Take out everyone who was paid, and give the rest a new label."
            )
        yield Payee.of(account, given_id, name), reference
        if now and (now["account"], now["name"]) != (account, name):
            yield Payee.of(now["account"], given_id, now["name"]), reference


def references_for(
    label: str, payees: Sequence[Payee], ordered: Iterable[tuple[Payee, str]], secret: str, bad: Collection[int] = ()
) -> list[str]:
    """One for each row. Rows for one person get the same, and so does a row that the label may have paid.

    `bad` has the places of the rows that cannot be paid.
    """
    earlier = _earlier_references(payees, list(ordered), bad)
    firsts, taken = _first_rows(payees), set(earlier)
    of_person = {first: reference for first, reference in zip(firsts, earlier, strict=True) if reference}
    return [
        own or of_person.get(first) or _new_reference(label, payees[first], taken, secret)
        for first, own in zip(firsts, earlier, strict=True)
    ]


def own_references_refusal(key: str) -> str:
    """Why a file that has references of its own cannot take this label, if it cannot."""
    if not (other := files_labelled(key).exclude(label="").first()):
        return ""
    return (
        f"{other} had the label {other.label} and no references. By this file's own references, its people would be "
        "paid twice. Leave out that column, or if these are other payments, leave out the label."
    )


def refuse_if_outdated(batch: Batch) -> None:
    """In the transaction that submits it. Its references allow only for the files that were there when it was read."""
    db.execute("SELECT pg_advisory_xact_lock(hashtext('label'), hashtext($1))", [batch.label_key])
    if not batch.label:
        if refusal := own_references_refusal(batch.label_key):
            raise NotAllowedError(refusal)
    elif newer := files_labelled(batch.label_key).exclude(pk__in=[batch.pk, *batch.compared_with]).first():
        raise NotAllowedError(
            f"{newer} was submitted with the same label after this preview was made. "
            "Upload this file again, to see who is left to pay."
        )


def _earlier_references(
    payees: Sequence[Payee], ordered: Sequence[tuple[Payee, str]], bad: Collection[int]
) -> list[str]:
    """Two clues show who a row is. One is enough to hold it back, unless another row is plainly that person.

    That takes the name, in a good row. A hidden or emptied one may have been struck out beside its correction.
    """
    by_pair = {pair: reference for payee, reference in reversed(ordered) for pair in payee.pairs()}
    sure = [next(filter(None, map(by_pair.get, each.pairs())), "") for each in payees]
    named = {(payee.name, reference) for payee, reference in ordered}
    found = {each for place, each in enumerate(sure) if place not in bad and (payees[place].name, each) in named}
    by_clue = {clue: reference for payee, reference in ordered if reference not in found for clue in payee.clues()}
    return [
        reference or next(filter(None, map(by_clue.get, payee.clues())), "")
        for payee, reference in zip(payees, sure, strict=True)
    ]


def _first_rows(payees: Sequence[Payee]) -> list[int]:
    """For each row, the first that is for the same person. To share an account, two need other ids and other names."""
    firsts, seen = [], dict[tuple[str, ...], int]()
    for place, (account, given_id, name) in enumerate(payees):
        looks_for: list[tuple[str, ...]] = [("id", given_id)] if given_id else []
        known_as = list(looks_for)
        if account:
            looks_for += [("name", account, name), ("no id" if given_id else "any", account)]
            known_as += [("name", account, name), ("any", account), *([] if given_id else [("no id", account)])]
        firsts.append(next((seen[key] for key in looks_for if key in seen), place))
        for key in known_as:
            seen.setdefault(key, firsts[-1])
    return firsts


def _new_reference(label: str, payee: Payee, taken: set[str], secret: str) -> str:
    """An id that another row has taken was someone else's, as when it numbers the rows.

    Viewers see references, and there are so few accounts that they could try them all against a digest with no secret.
    """
    if payee.id and (reference := f"{label}-{payee.id}") not in taken:
        return reference
    digest = hmac.digest(secret.encode(), payee.account.encode(), "sha256").hex()[:DIGEST_CHARACTERS]
    return f"{label}-{digest}" if payee.account else ""
