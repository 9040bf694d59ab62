"""Counts and amounts of grouped rows, as the lists and the dashboards show them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any


@dataclass
class Total:
    """Amounts are kept by currency, and never summed across them."""

    count: int = 0
    amounts: dict[str, Decimal] = field(default_factory=dict)
    oldest: datetime | None = None

    def add(self, row: Mapping[str, Any]) -> None:
        self.count += row["count"]
        if (currency := row["currency"]) and row["value"] is not None:
            self.amounts = dict(
                sorted({**self.amounts, currency: self.amounts.get(currency, 0) + row["value"]}.items())
            )
        if oldest := row.get("oldest"):
            self.oldest = min(self.oldest or oldest, oldest)


def totals_by(rows: Iterable[Mapping[str, Any]], *keys: str) -> dict[tuple[Any, ...], Total]:
    """The largest first."""
    totals = defaultdict[tuple[Any, ...], Total](Total)
    for row in rows:
        totals[tuple(row[key] for key in keys)].add(row)
    return dict(sorted(totals.items(), key=lambda pair: (-pair[1].count, str(pair[0]))))


def total(rows: Iterable[Mapping[str, Any]]) -> Total:
    return totals_by(rows).get((), Total())
