"""A reference's entries, as pages and exports show them."""

from collections import defaultdict
from collections.abc import Iterable

from django.db.models import F, Window
from django.db.models.functions import RowNumber

from payouts.models import LedgerEntry
from payouts.policy.ledger import BookedAmount, EntryType, LedgerTotals, add_up

MAX_ENTRIES = 100  # shown of one reference. More would mean that another column was taken for it by mistake.
IN_ORDER = ("day", "at", "type", "source", "row")


def entries_of(references: Iterable[str]) -> defaultdict[str, list[LedgerEntry]]:
    """Those that count. It makes no query for no reference."""
    place = Window(RowNumber(), partition_by=F("reference"), order_by=IN_ORDER)
    found = LedgerEntry.objects.filter(reference__in=set(filter(None, references)), counts=True)
    by_reference = defaultdict[str, list[LedgerEntry]](list)
    for entry in found.alias(place=place).filter(place__lte=MAX_ENTRIES).order_by(*IN_ORDER):
        by_reference[entry.reference].append(entry)
    return by_reference


def totals_of(entries: Iterable[LedgerEntry], payout_currency: str) -> LedgerTotals:
    return add_up((BookedAmount(EntryType(each.type), each.amount, each.currency) for each in entries), payout_currency)
