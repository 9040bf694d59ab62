"""Imports each account's own statement through the API, and wrong ones that are then withdrawn."""

import asyncio
import csv
import io
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

import aiohttp

from partners.sandbox.books import Entry, Status
from partners.sandbox.statements import Layout, bookings_of, statement
from payouts.models import UploadState
from payouts.policy.states import State
from project.devtools.drill import records
from project.devtools.drill.clients import Json
from project.devtools.drill.context import DrillContext, settle
from project.devtools.drill.counters import Disturbance
from project.devtools.drill.fixtures import number_of
from project.devtools.drill.records import TransferRecord
from project.devtools.drill.timing import SLOW_POLL, StuckError, until
from project.devtools.drill.vendors import LIES, DrillBooks

BOOKING_SECONDS = 3  # a vendor may book a payment a second after it made it
LINES_OF_A_KIND = 20  # for each account

Row = Sequence[object]


async def reconcile(context: DrillContext) -> int:
    """Returns the number of lines."""
    return sum(await asyncio.gather(*(import_own(context, books) for books in context.vendors.books.values())))


async def import_own(context: DrillContext, books: DrillBooks) -> int:
    account, entries = books.account, books.entries.values()
    moved = list(bookings_of(entries, account.layout, books.behaviour.fee))
    # A spare account may leave its only payment out. A camt file can show that with no line, and a table cannot.
    if not (moved or (account.layout is Layout.CAMT and any(each.status is Status.PAID for each in entries))):
        return 0
    since, until_ = int(min(each.taken_at for each in entries)) - 3600, int(time.time()) + BOOKING_SECONDS
    text = statement(moved, account.layout, account.twin.sample.currency, since, until_)
    first, last = (f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}" for at in (since, until_))
    name = f"statement.{'xml' if account.layout is Layout.CAMT else 'csv'}"
    result = await _wait_for_statement(
        context, await _upload(context, name, text, partner=account.slug, since=first, until=last)
    )
    if result["state"] != UploadState.IMPORTED:
        raise StuckError(f"The statement of {result['partner']} was not imported. {result['problem']}")
    return int(result["lines"])


async def import_wrong_statements(context: DrillContext, unsettled: set[str]) -> set[int]:
    """Imports files that say the opposite of the vendors' books, lets the product act on them, and withdraws them.

    Returns the payouts in doubt that a line called paid. The product may believe that until it is withdrawn.
    """
    by_recipient, believed, files = context.vendors.entries(), set[int](), []
    lied_about = {
        number for number, entries in by_recipient.items() if any(entry.fault in LIES for _, entry in entries)
    }
    unknown = await context.records.read(records.unacknowledged_transfers)
    for slug, books in context.vendors.books.items():
        lost = [each for each in unknown if each.partner == slug and each.reference not in books.entries]
        lost = [each for each in lost if each.number not in lied_about][:LINES_OF_A_KIND]
        called_paid = [each for each in lost if each.state is State.UNSURE][::2]
        believed.update(each.number for each in called_paid)
        paid, failed = (_sample(context, books, status, lied_about) for status in (Status.PAID, Status.FAILED))
        # A blank status comes first, so that no row above it has shown that the file has statuses.
        said = [*_rows([each for each in lost if each not in called_paid], "N/A"), *_rows(called_paid, "paid")]
        said += [*_rows(paid[::2], "reversed"), *_rows(failed, "paid")]
        files += [
            (slug, ("status",), said),
            (slug, ("type", "status"), list(_rows(paid[1::2], "Credit", "Successful"))),
        ]

    imported = await asyncio.gather(*(_import(context, *file) for file in files if file[2]))
    await settle(context, unsettled)
    await asyncio.gather(*(_withdraw(context, statement_id) for statement_id in imported))
    return believed


def _sample(context: DrillContext, books: DrillBooks, status: Status, lied_about: set[int]) -> list[Entry]:
    fitting = [each for each in books.entries.values() if each.status is status]
    fitting = [each for each in fitting if number_of(each.account) not in lied_about]
    return context.random.sample(fitting, min(len(fitting), LINES_OF_A_KIND))


def _rows(transfers: Sequence[Entry | TransferRecord], *said: str) -> Iterator[Row]:
    for each in transfers:
        yield each.reference, each.amount, each.currency, datetime.now(UTC).date(), *said


async def _import(context: DrillContext, slug: str, columns: Row, rows: list[Row]) -> int:
    text = io.StringIO()
    csv.writer(text).writerows([("reference", "amount", "currency", "date", *columns), *rows])
    statement_id = await _upload(context, "wrong.csv", text.getvalue(), partner=slug, partial="true")
    # A file that the product will not take does no harm either.
    if (result := await _wait_for_statement(context, statement_id))["state"] == UploadState.IMPORTED:
        context.counters[Disturbance.WRONG_LINE] += result["lines"]
    return statement_id


async def _withdraw(context: DrillContext, statement_id: int) -> None:
    await context.api.api("POST", f"/statements/{statement_id}/withdraw", json={"reason": "The wrong file"})
    await _wait_for_statement(context, statement_id)
    context.counters[Disturbance.WITHDRAWN] += 1


async def _upload(context: DrillContext, name: str, text: str, **given: str) -> int:
    def form() -> aiohttp.FormData:
        fields = aiohttp.FormData(given)
        fields.add_field("file", text.encode(), filename=name)
        return fields

    return int((await context.api.api("POST", "/statements", form=form))["id"])


async def _wait_for_statement(context: DrillContext, statement_id: int) -> Json:
    """Returns what the API then says of it."""
    has_ended = partial(context.records.read, records.is_statement_idle, statement_id)
    await until(has_ended, "a statement to be imported or withdrawn", every=SLOW_POLL)
    result: Json = await context.api.api("GET", f"/statements/{statement_id}")
    return result
