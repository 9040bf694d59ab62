"""What was planted, and so what must be found."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from project.devtools.samples.company import written


class PlantedLoss(NamedTuple):
    kind: str
    owed_by: str
    partner: str | None
    currency: str
    reference: str
    amount: int


def expected_report(losses: Iterable[PlantedLoss]) -> list[dict[str, Any]]:
    """The `results` of `owed --json`, as `in_order` sorts them."""
    groups = defaultdict[tuple[str, str, str | None, str], list[PlantedLoss]](list)
    for loss in losses:
        groups[loss.kind, loss.owed_by, loss.partner, loss.currency].append(loss)
    return in_order(
        {
            "kind": kind,
            "owed_by": owed_by,
            "partner": partner,
            "currency": currency,
            "count": len({each.reference for each in group}),
            "amount": written(sum(each.amount for each in group), currency),
        }
        for (kind, owed_by, partner, currency), group in groups.items()
    )


def in_order(results: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(results, key=lambda row: (row["kind"], row["owed_by"], row["partner"] or "", row["currency"]))
