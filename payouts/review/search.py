"""Looking payouts up, for the screens and the API alike. Every search goes through `find_payouts`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet

from payouts.base.accounts import MASK_PATTERN, AccountMatch, compare_accounts
from payouts.base.ids import first_id
from payouts.base.networks import network_key
from payouts.models import Decision, Payout, PayoutCase, SearchTerm, Transfer
from payouts.policy.states import DecisionState
from payouts.review import facets
from payouts.review.facets import MetadataPair
from payouts.review.queues import Payouts
from payouts.review.typed_amounts import read_typed_amount
from payouts.store import search_terms
from payouts.ui.masking import UNMASKED_CHARACTERS

MIN_PREFIX_CHARACTERS = 3
MAX_SEARCH_CHARACTERS = 300
MAX_LISTED = 200
MAX_BY_REFERENCE = 5000  # a partner can give one receipt number to a whole batch

_AROUND = re.compile(r"^\W+|\W+$")  # what comes along when a reference is copied out of a sentence
_TITLES_AND_INITIALS = re.compile(r"\b(?:mr|mrs|ms|miss|dr)\b\.?(?=\s)|\b\w\.", re.IGNORECASE)
# Up to eight digits. More are a whole number, and must not find another that only ends like it.
_ENDING = re.compile(
    rf"(?:(?:{MASK_PATTERN}|end(?:s|ing)(?: in| with)?)[*•#…x.\s]*)?(?P<digits>[0-9](?:[ -]?[0-9]){{2,7}})",
    re.IGNORECASE,
)

Ids = list[UUID] | QuerySet[Any, Any]


class Seeker(NamedTuple):
    """Who is looking."""

    name: str  # as the audit log has it
    sees_accounts: bool


@dataclass(frozen=True, kw_only=True)
class Lookup:
    """What is looked for. A payout must match every part that is given."""

    q: str = ""  # as typed in the search box
    amount: Decimal | None = None
    min_amount: Decimal | None = None
    max_amount: Decimal | None = None
    country: str = ""
    currency: str = ""
    provider: str = ""
    metadata: MetadataPair | None = None
    partner: str = ""
    watched: bool | None = None
    since: datetime | None = None
    until: datetime | None = None  # which is left out


def find_payouts(payouts: Payouts, lookup: Lookup, seeker: Seeker) -> Payouts:
    # Payouts and their facets both have these, so the database can start from either.
    scope = _all_given(
        partner=lookup.partner,
        watched=lookup.watched,
        pk__gte=lookup.since and first_id(lookup.since),
        pk__lt=lookup.until and first_id(lookup.until),
    )
    condition = _all_given(
        amount=lookup.amount,
        amount__gte=lookup.min_amount,
        amount__lte=lookup.max_amount,
        country=lookup.country,
        currency=lookup.currency,
        provider=network_key(lookup.provider),
    )
    if lookup.metadata:
        condition &= facets.has_pair(lookup.metadata)
    payouts = payouts.filter(scope)
    if condition:
        payouts = facets.narrow(payouts, condition & scope, by_metadata=bool(lookup.metadata))
    return _search(payouts, lookup.q, seeker) if lookup.q else payouts


def _all_given(**wanted: object) -> Q:
    return Q(**{name: value for name, value in wanted.items() if value not in (None, "")})


def _search(payouts: Payouts, text: str, seeker: Seeker) -> Payouts:
    """What is found as an identifier is not looked for as a number or a name too."""
    typed, text = text.strip(), _AROUND.sub("", text)
    referenced = _by_reference(typed, text)
    identified = [_having(term__in=[*map(search_terms.sender_term, (typed, text))]), _by_account(typed)]
    listed = [*referenced, *chain(*(each for each in identified if isinstance(each, list)))]
    if many := [each for each in identified if isinstance(each, QuerySet)]:
        few = [Payout.objects.filter(id__in=listed).values_list("id", flat=True)] if listed else []
        return payouts.filter(id__in=referenced or reduce(QuerySet.union, [*many, *few]))
    if listed:
        return payouts.filter(id__in=listed)
    if _ENDING.fullmatch(typed) or read_typed_amount(typed):
        return _by_number(payouts, typed, seeker)
    return _by_name(payouts, text, seeker)


def _by_number(payouts: Payouts, typed: str, seeker: Seeker) -> Payouts:
    """Plain digits may be an amount or the end of an account, and find both."""
    is_amount = Q(pk__in=[])
    if not re.match("0[0-9]", typed) and (amount := read_typed_amount(typed)):
        is_amount = Q(amount__in=amount.readings) & (Q(currency=amount.currency) if amount.currency else Q())
    indexed, matches = is_amount, Q()
    if ending := _ENDING.fullmatch(typed):
        digits = re.sub("[^0-9]", "", ending["digits"])
        if seeker.sees_accounts:
            indexed |= facets.ends_with(digits)
            if len(digits) > facets.INDEXED_DIGITS:
                matches = is_amount | Q(recipient__account__regex=facets.ending_pattern(digits))
        elif len(digits) == UNMASKED_CHARACTERS:
            # Just what the mask shows. With one digit more, ten searches would uncover it, and then the next.
            indexed |= facets.ends_with(digits)
            matches = is_amount | Q(recipient__account__regex=f"..{{{UNMASKED_CHARACTERS}}}{digits}$")
    return facets.narrow(payouts, indexed).filter(matches)


def _by_name(payouts: Payouts, text: str, seeker: Seeker) -> Payouts:
    terms = search_terms.name_terms(_TITLES_AND_INITIALS.sub("", text))
    if not seeker.sees_accounts:  # a name may hold an account, which is masked there and must not be spelt out here
        if any(re.search("[0-9]", term) for term in terms):
            return payouts.none()
        payouts = payouts.exclude(recipient__name__icontains="@")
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
