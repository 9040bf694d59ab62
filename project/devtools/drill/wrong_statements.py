"""Imports files that say the opposite of the vendors' books, lets the product act on them, and withdraws them."""

import asyncio
import csv
import io
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from partners.sandbox.books import Entry, Status
from payouts.models import StatementState
from payouts.policy.states import State
from project.devtools.drill import records, statements
from project.devtools.drill.counters import Happening
from project.devtools.drill.faults import LIES
from project.devtools.drill.fixtures import number_of
from project.devtools.drill.records import Sent
from project.devtools.drill.settling import settle
from project.devtools.drill.stage import Stage
from project.devtools.drill.vendors import Ledger

LINES_OF_A_KIND = 20  # for each account

Row = Sequence[object]


async def mislead(stage: Stage, unsettled: set[str]) -> set[int]:
    """Returns the payouts in doubt that a line called paid. The product may believe that until it is withdrawn."""
    books, believed, files = stage.vendors.entries(), set[int](), []
    lied_about = {number for number, entries in books.items() if any(entry.fault in LIES for _, entry in entries)}
    unknown = await stage.records.read(records.unacknowledged_transfers)
    for slug, ledger in stage.vendors.ledgers.items():
        lost = [each for each in unknown if each.partner == slug and each.reference not in ledger.entries]
        lost = [each for each in lost if each.number not in lied_about][:LINES_OF_A_KIND]
        called_paid = [each for each in lost if each.state is State.UNSURE][::2]
        believed.update(each.number for each in called_paid)
        paid, failed = (_sample(stage, ledger, status, lied_about) for status in (Status.PAID, Status.FAILED))
        # A blank status comes first, so that no row above it has shown that the file has statuses.
        said = [*_rows([each for each in lost if each not in called_paid], "N/A"), *_rows(called_paid, "paid")]
        said += [*_rows(paid[::2], "reversed"), *_rows(failed, "paid")]
        files += [
            (slug, ("status",), said),
            (slug, ("type", "status"), list(_rows(paid[1::2], "Credit", "Successful"))),
        ]

    imported = await asyncio.gather(*(_import(stage, *file) for file in files if file[2]))
    await settle(stage, unsettled)
    await asyncio.gather(*(_withdraw(stage, statement_id) for statement_id in imported))
    return believed


def _sample(stage: Stage, ledger: Ledger, status: Status, lied_about: set[int]) -> list[Entry]:
    fitting = [each for each in ledger.entries.values() if each.status is status]
    fitting = [each for each in fitting if number_of(each.account) not in lied_about]
    return stage.random.sample(fitting, min(len(fitting), LINES_OF_A_KIND))


def _rows(transfers: Sequence[Entry | Sent], *said: str) -> Iterator[Row]:
    for each in transfers:
        yield each.reference, each.amount, each.currency, datetime.now(UTC).date(), *said


async def _import(stage: Stage, slug: str, columns: Row, rows: list[Row]) -> int:
    text = io.StringIO()
    csv.writer(text).writerows([("reference", "amount", "currency", "date", *columns), *rows])
    statement_id = await statements.upload(stage, "wrong.csv", text.getvalue(), partner=slug, partial="true")
    # A file that the product will not take does no harm either.
    if (result := await statements.outcome(stage, statement_id))["state"] == StatementState.IMPORTED:
        stage.tally[Happening.WRONG_LINE] += result["lines"]
    return statement_id


async def _withdraw(stage: Stage, statement_id: int) -> None:
    await stage.api.api("POST", f"/statements/{statement_id}/withdraw", json={"reason": "The wrong file"})
    await statements.outcome(stage, statement_id)
    stage.tally[Happening.WITHDRAWN] += 1
