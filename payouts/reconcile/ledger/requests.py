"""Takes the entries of one request to the API, and stores them as a file's are."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from http import HTTPStatus

import polars as pl

from payouts.imports.frames import LEDGER_ROWS
from payouts.intake.results import Refused, conflict, validate
from payouts.intake.schemas import LedgerEntryIn
from payouts.models.ledger import FROM_THE_API
from payouts.reconcile.ledger import storing
from payouts.reconcile.ledger.coverage import day_of
from payouts.reconcile.ledger.marks import mark
from payouts.reconcile.ledger.pairing import CONTENT


def take_entries(items: Sequence[object]) -> list[HTTPStatus | Refused]:
    """A result for each item, in order. One bad item stops no other."""
    rows, refusals, contents = [], dict[int, Refused](), dict[str, list[object]]()
    for place, item in enumerate(items):
        if isinstance(given := validate(LedgerEntryIn, item), Refused):
            refusals[place] = given
            continue
        row = _row(given) | {"row": place}
        content = [row[name] for name in CONTENT]
        if given.id and contents.setdefault(given.id, content) != content:
            refusals[place] = conflict("id", "An earlier entry of this request has it, with other content.")
        else:
            rows.append(row)

    with storing.entries_locked():
        found = storing.pair_with_stored(pl.DataFrame(rows, LEDGER_ROWS), FROM_THE_API)
        storing.store_entries(found, FROM_THE_API)
        mark(found.entries["reference"].unique().to_list())
    storing.stop_refunded(found)
    refusals |= {place: conflict("id", cause) for place, cause in found.conflicts.items()}
    new = set(found.entries.filter("counts")["row"])
    return [
        refusals.get(place) or (HTTPStatus.CREATED if place in new else HTTPStatus.OK) for place in range(len(items))
    ]


def _row(given: LedgerEntryIn) -> dict[str, object]:
    at = given.date if isinstance(given.date, datetime) else None
    return {
        "reference": given.reference,
        "type": given.type,
        "amount": Decimal(given.amount),
        "currency": given.currency,
        "day": day_of(at) if at else given.date,
        "at": at,
        "id": given.id or None,
        "description": given.description or None,
    }
