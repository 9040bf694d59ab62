"""The figures of Money owed, which the screen, the workbook, the API and the command all show."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from django.db.models import Count, F, Q, Sum

from partners.codes import in_decimals
from partners.models import Partner
from payouts.models import ClaimItem, PostingKind
from payouts.owed.filters import AGES, FIGURES, today
from payouts.owed.wording import DEBTOR_WORDS, kind_in_words
from payouts.reconcile.discrepancies.debts import DEBTORS, Debts, OwedBy
from payouts.reconcile.discrepancies.queries import OPEN

_KEYS = ("owed_by", "partner", "currency", "kind")


@dataclass
class OwedRow:
    """One kind of finding, at one partner and in one currency. A row that totals others has no kind."""

    owed_by: OwedBy
    partner: Partner | None
    currency: str
    kind: str = ""
    count: int = 0  # payouts
    unclaimed: int = 0  # open findings that are in no claim
    figures: dict[str, Decimal] = field(default_factory=lambda: dict.fromkeys([*FIGURES, *AGES], Decimal()))

    @property
    def amount(self) -> Decimal:
        return self.figure("open")

    @property
    def words(self) -> str:
        return kind_in_words(self.kind, self.owed_by)

    def figure(self, name: str) -> Decimal:
        return in_decimals(self.figures[name], self.currency)

    def public(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "owed_by": self.owed_by.value,
            "partner": self.partner and self.partner.slug,
            "currency": self.currency,
            "count": self.count,
            "amount": f"{self.amount:f}",
        }


def owed_rows(selected: Debts) -> list[OwedRow]:
    """Of what `select_owed` selects, with what is disputed last. The largest comes first in each partner's currency."""
    day, partners = today(), Partner.objects.in_bulk(field_name="slug")
    still_open = (
        selected.filter(OPEN, still_open__gt=0)
        .values(*_KEYS)
        .annotate(
            # A wrong rate is one finding about many payouts, and a payout that was paid three times has two findings.
            count=Count("payout", distinct=True) + Sum("payouts", filter=Q(payout=None), default=0),
            unclaimed=Count("id", filter=~Q(id__in=ClaimItem.objects.filter(ended_at=None).values("finding"))),
            **{name: Sum("still_open", filter=age.fits(day), default=Decimal()) for name, age in AGES.items()},
        )
    )
    posted = selected.filter(posted__gt=0).values(*_KEYS).annotate(**{kind: Sum(F(kind)) for kind in PostingKind})
    rows: dict[tuple[str, ...], OwedRow] = {}
    for sums in (*still_open, *posted):
        owed_by, slug, currency, kind = key = tuple(sums.pop(name) for name in _KEYS)
        if owed_by in DEBTOR_WORDS:
            row = rows.setdefault(key, OwedRow(OwedBy(owed_by), partners.get(slug), currency, kind))
            row.count += sums.pop("count", 0)
            row.unclaimed += sums.pop("unclaimed", 0)
            row.figures |= sums
            row.figures["open"] = sum((row.figures[name] for name in AGES), Decimal())
    order = list(DEBTOR_WORDS)
    return sorted(
        rows.values(),
        key=lambda row: (
            order.index(row.owed_by),
            not row.partner,
            str(row.partner),
            row.currency,
            -row.amount,
            row.kind,
        ),
    )


def public_report(rows: Iterable[OwedRow]) -> dict[str, Any]:
    return {"results": [row.public() for row in rows if row.owed_by in DEBTORS and row.amount]}


def totals_of(rows: Sequence[OwedRow], *, by_partner: bool) -> list[tuple[OwedRow, list[OwedRow]]]:
    """For each debtor and currency, with the rows that it totals."""
    groups = defaultdict[tuple[OwedBy, Partner | None, str], list[OwedRow]](list)
    for row in rows:
        groups[row.owed_by, row.partner if by_partner else None, row.currency].append(row)
    totals = []
    for key, own in groups.items():
        figures = {name: sum((row.figures[name] for row in own), Decimal()) for name in own[0].figures}
        totals.append((OwedRow(*key, unclaimed=sum(row.unclaimed for row in own), figures=figures), own))
    return totals
