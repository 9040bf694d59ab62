"""The one search box: any reference, an account typed any usual way, the sender's id, or a name."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from payouts import search_terms
from payouts.models import Decision, Payout, SearchTerm, Transfer
from payouts.review.queues import Payouts

MIN_PREFIX_CHARACTERS = 3
MAX_BY_REFERENCE = 1000  # a partner can give one receipt number to a whole batch


def search(payouts: Payouts, text: str) -> Payouts:
    """What is found as an identifier is not looked for as a name too."""
    text = text.strip().strip("\"'")
    if ids := _by_reference(text):
        return payouts.filter(Q(id__in=ids) | Q(id__in=list(_by_identifier(text)[:MAX_BY_REFERENCE])))
    if (identified := _by_identifier(text)).exists():
        return payouts.filter(id__in=identified)
    terms = search_terms.name_terms(text)
    for term in terms:
        payouts = payouts.filter(id__in=_by_word(term))
    return payouts if terms else payouts.none()


def _by_reference(text: str) -> list[UUID]:
    spellings, ids = {text, text.lower(), text.upper()}, []
    with suppress(ValueError):
        ids.append(UUID(text))
        spellings |= {str(ids[0]), ids[0].hex}
    transfers = Transfer.objects.filter(
        Q(reference__in=spellings)
        | (Q(short_reference__in=spellings) & ~Q(short_reference=""))
        | (Q(partner_reference__in=spellings) & ~Q(partner_reference=""))
    )
    own = Payout.objects.filter(Q(reference__in=spellings) | Q(id__in=ids)).values_list("id", flat=True)
    # The last is for a payment made outside the desk, which has no transfer.
    decided = Decision.objects.filter(partner_reference__in=spellings).exclude(partner_reference="")
    others = [each.values_list("payout", flat=True)[:MAX_BY_REFERENCE] for each in (transfers, decided)]
    return [*own, *others[0], *others[1]]


def _by_identifier(text: str) -> QuerySet[SearchTerm, Any]:
    return _ids(term__in=[search_terms.sender_term(text), *search_terms.account_terms(text)])


def _by_word(term: str) -> QuerySet[SearchTerm, Any]:
    """A whole word where any name has it, and else the start of one."""
    whole = _ids(term=term)
    is_too_short = len(term.removeprefix("n:")) < MIN_PREFIX_CHARACTERS
    return whole if is_too_short or whole.exists() else _ids(term__startswith=term)


def _ids(**condition: object) -> QuerySet[SearchTerm, Any]:
    return SearchTerm.objects.filter(**condition).values_list("payout", flat=True)
