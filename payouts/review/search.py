"""The one search box: any reference, an account typed any usual way, the sender's id, or a name."""

import re
from contextlib import suppress
from functools import reduce
from itertools import chain
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from payouts.base.accounts import AccountMatch, compare_accounts
from payouts.models import Decision, Payout, PayoutCase, SearchTerm, Transfer
from payouts.policy.states import DecisionState
from payouts.review.queues import Payouts
from payouts.store import search_terms

MIN_PREFIX_CHARACTERS = 3
MAX_LISTED = 200
MAX_BY_REFERENCE = 5000  # a partner can give one receipt number to a whole batch

_AROUND = re.compile(r"^\W+|\W+$")  # what comes along when a reference is copied out of a sentence
_TITLES_AND_INITIALS = re.compile(r"\b(?:mr|mrs|ms|miss|dr)\b\.?(?=\s)|\b\w\.", re.IGNORECASE)

Ids = list[UUID] | QuerySet[Any, Any]


def search(payouts: Payouts, text: str) -> Payouts:
    """What is found as an identifier is not looked for as a name too."""
    typed, text = text.strip(), _AROUND.sub("", text)
    referenced = _by_reference(typed, text)
    identified = [_having(term__in=[*map(search_terms.sender_term, (typed, text))]), _by_account(typed)]
    listed = [*referenced, *chain(*(each for each in identified if isinstance(each, list)))]
    if many := [each for each in identified if isinstance(each, QuerySet)]:
        few = [Payout.objects.filter(id__in=listed).values_list("id", flat=True)] if listed else []
        return payouts.filter(id__in=referenced or reduce(QuerySet.union, [*many, *few]))
    if listed:
        return payouts.filter(id__in=listed)
    terms = search_terms.name_terms(_TITLES_AND_INITIALS.sub("", text))
    for term in terms:
        payouts = payouts.filter(id__in=_by_word(term))
    return payouts if terms else payouts.none()


def _by_reference(typed: str, text: str) -> list[UUID]:
    spellings, ids = {typed, text, text.lower(), text.upper()}, []
    with suppress(ValueError):  # most references are not UUIDs
        ids.append(UUID(text))
        spellings |= {str(ids[0]), ids[0].hex}
    transfers = Transfer.objects.filter(
        Q(reference__in=spellings)
        | (Q(short_reference__in=spellings) & ~Q(short_reference=""))
        | (Q(partner_reference__in=spellings) & ~Q(partner_reference=""))
    )
    own = Payout.objects.filter(Q(reference__in=spellings) | Q(id__in=ids)).values_list("id", flat=True)
    paid_outside = Decision.objects.filter(partner_reference__in=spellings).exclude(partner_reference="")
    asked_about = PayoutCase.objects.filter(ticket__in=spellings).exclude(ticket="")
    others = (
        each.values_list("payout", flat=True)[:MAX_BY_REFERENCE] for each in (transfers, paid_outside, asked_about)
    )
    return [*own, *chain(*others)]


def _by_account(typed: str) -> Ids:
    """As it is now, or as it was before a correction."""
    alike = _having(term__in=search_terms.account_terms(typed))
    found = []
    for holders, payout, recipient in (
        (Payout.objects.filter(id__in=alike), "id", "recipient"),
        (Decision.objects.filter(payout__in=alike, state=DecisionState.APPLIED), "payout", "old_recipient"),
    ):
        held = holders.order_by().values_list(f"{recipient}__account", f"{recipient}__country").distinct()
        same = [
            each
            for each, country in held
            if each and compare_accounts(typed, each, country or "") >= AccountMatch.EQUIVALENT
        ]
        if same:
            found.append(holders.filter(**{f"{recipient}__account__in": same}).values_list(payout, flat=True))
    return reduce(QuerySet.union, found) if found and isinstance(alike, QuerySet) else list(chain(*found))


def _by_word(term: str) -> Ids:
    """A whole word where any name has it, and else the start of one."""
    whole = _having(term=term)
    is_too_short = len(term.removeprefix("n:")) < MIN_PREFIX_CHARACTERS
    return whole if isinstance(whole, QuerySet) or whole or is_too_short else _having(term__startswith=term)


def _having(**condition: object) -> Ids:
    """A few are listed, since the database cannot tell a rare term from a common one well enough to plan by it."""
    ids = SearchTerm.objects.filter(**condition).values_list("payout", flat=True)
    few = list(ids.order_by("term")[: MAX_LISTED + 1])
    return few if len(few) <= MAX_LISTED else ids
