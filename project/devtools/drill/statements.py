"""Has each account issue its statement, and imports it through the API."""

import asyncio
import time
from datetime import UTC, datetime

import aiohttp

from partners.sandbox.statements import Layout, postings_of, statement
from payouts.models import StatementState
from project.devtools.drill.callers import Json
from project.devtools.drill.stage import Stage
from project.devtools.drill.timing import StuckError, until
from project.devtools.drill.vendors import Ledger

BOOKING_SECONDS = 3  # a vendor may book a payment a second after it made it


async def reconcile(stage: Stage) -> int:
    """Returns the number of lines."""
    return sum(await asyncio.gather(*(import_own(stage, ledger) for ledger in stage.vendors.ledgers.values())))


async def import_own(stage: Stage, ledger: Ledger) -> int:
    account, entries = ledger.account, ledger.entries.values()
    if not (moved := list(postings_of(entries, account.layout, ledger.behaviour.fee))):
        return 0
    since, until_ = int(min(each.taken_at for each in entries)) - 3600, int(time.time()) + BOOKING_SECONDS
    text = statement(moved, account.layout, account.twin.sample.currency, since, until_)
    first, last = (f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}" for at in (since, until_))
    name = f"statement.{'xml' if account.layout is Layout.CAMT else 'csv'}"
    result = await outcome(stage, await upload(stage, name, text, partner=account.slug, since=first, until=last))
    if result["state"] != StatementState.IMPORTED:
        raise StuckError(f"The statement of {result['partner']} was not imported. {result['problem']}")
    return int(result["lines"])


async def upload(stage: Stage, name: str, text: str, **given: str) -> int:
    def form() -> aiohttp.FormData:
        fields = aiohttp.FormData(given)
        fields.add_field("file", text.encode(), filename=name)
        return fields

    return int((await stage.api.api("POST", "/statements", form=form))["id"])


async def outcome(stage: Stage, statement_id: int) -> Json:
    result: Json = {}

    async def has_ended() -> bool:
        result.update(await stage.api.api("GET", f"/statements/{statement_id}"))
        return result["state"] not in (StatementState.IMPORTING, StatementState.WITHDRAWING)

    await until(has_ended, "a statement to be imported or withdrawn")
    return result
