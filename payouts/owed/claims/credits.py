"""Money in, on a partner's statements, that may be what a claim asked for."""

import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import ExpressionWrapper, F, Min, OuterRef, Q, QuerySet, Subquery, Sum, TextField, Value
from django.db.models.functions import Coalesce, Concat, Greatest
from django.utils import timezone

from payouts.models import Claim, Posting, PostingKind, StatementLine
from payouts.models.fields import AmountField
from payouts.models.statements import IS_CREDIT

MAX_SUGGESTED = 5
LEAST_REFERENCE_CHARACTERS = 4  # a shorter one would be found in any narration

_WORDS = ("text", "reference", "other_reference", "partner_reference", "linked_reference")
_ANY_CLAIM = r"CLM[^[:alnum:]]*[0-9]"

Credits = QuerySet[Any]  # of statements' lines, each with what is `unused` of it


class SuggestedCredit(NamedTuple):
    line: Any
    why: str


def unused_credits(partner: str) -> Credits:
    """They name no payout, and were taken for top-ups, refunds of fees, unknown lines or the like."""
    used = Posting.objects.filter(
        statement=OuterRef("statement"), line_number=OuterRef("number"), kind=PostingKind.RECOVERED
    )
    used_in_all = Subquery(used.values("statement").annotate(total=Sum("amount")).values("total"))
    lines = StatementLine.objects.filter(IS_CREDIT, statement__partner=partner, statement__counts=True)
    # A fee's column gives money back as a negative fee.
    came_in = Greatest("amount", ExpressionWrapper(F("amount") - F("fee"), AmountField()), output_field=AmountField())
    unused = ExpressionWrapper(came_in - Coalesce(used_in_all, Decimal(), output_field=AmountField()), AmountField())
    words = Concat(*(part for name in _WORDS for part in (name, Value(" | "))), output_field=TextField())
    return lines.annotate(unused=unused).alias(words=words).filter(unused__gt=0)


def credits_for(claim: Claim, currencies: Collection[str]) -> Credits:
    """The latest first."""
    since = claim.items.aggregate(first=Min("finding__day"))["first"]
    found = unused_credits(claim.partner_id).filter(currency__in=currencies, day__gte=since)
    return found.prefetch_related("statement").order_by("-day", "-statement", "-number")


def _naming(claim: Claim) -> Q:
    """The credits that quote the claim's reference, however they space it, and with or without its zeros."""
    return Q(words__iregex=rf"CLM[^[:alnum:]]*0*{claim.pk}([^0-9]|$)")


def suggestions(claim: Claim, amounts: Mapping[str, Collection[Decimal]]) -> list[SuggestedCredit]:
    """The surest first. `amounts` has, by currency, what a credit for this claim might come to."""
    assert claim.sent_at
    is_later = Q(day__gte=timezone.localdate(claim.sent_at)) | Q(statement__uploaded_at__gte=claim.created_at)
    is_no_other_claims = ~Q(words__iregex=_ANY_CLAIM)
    has_an_amount = Q(*(Q(currency=code, unused__in=each) for code, each in amounts.items()), _connector=Q.OR)
    reasons = {"It quotes this claim.": _naming(claim), f"It quotes ticket {claim.ticket}.": _quoting(claim.ticket)}
    if claim.recall:
        transfer = claim.recall.payout.transfers.get(number=claim.recall.finding.transfer_number or 0)
        references = (claim.recall.payout.reference, transfer.reference, transfer.partner_reference)
        reasons["It quotes the recalled payout."] = _quoting(*references)
    reasons["It is an amount that this claim asks for."] = has_an_amount & is_later & is_no_other_claims
    credits = credits_for(claim, list(amounts))
    found: dict[tuple[int, int], SuggestedCredit] = {}
    for why, condition in reasons.items():
        for line in credits.filter(condition)[:MAX_SUGGESTED]:
            found.setdefault(line.pk, SuggestedCredit(line, why))
    return list(found.values())[:MAX_SUGGESTED]


def _quoting(*references: str) -> Q:
    """Whole, whatever becomes of its punctuation."""
    parts = [re.findall(r"[^\W_]+", each) for each in references]
    patterns = ["[^[:alnum:]]*".join(each) for each in parts if len("".join(each)) >= LEAST_REFERENCE_CHARACTERS]
    if not patterns:
        return Q(number__in=[])
    return Q(words__iregex=rf"(^|[^[:alnum:]])({'|'.join(patterns)})([^[:alnum:]]|$)")
