"""Has each account issue its statement, and imports it through the API."""

import time
from datetime import UTC, datetime

import aiohttp

from partners.sandbox.statements import Layout, movements, statement
from payouts.models import StatementState
from project.drill.stage import Stage
from project.drill.timing import StuckError, until
from project.drill.vendors import Ledger

BOOKING_SECONDS = 3  # a vendor may book a payment a second after it made it


async def reconcile(stage: Stage) -> int:
    """Returns the number of lines."""
    uploaded = [await _upload(stage, ledger) for ledger in stage.vendors.ledgers.values() if ledger.entries]
    return sum([await _imported(stage, statement_id) for statement_id in uploaded if statement_id])


async def _upload(stage: Stage, ledger: Ledger) -> int | None:
    account, entries = ledger.account, ledger.entries.values()
    if not (moved := list(movements(entries, account.layout, ledger.behaviour.fee))):
        return None
    since, until_ = int(min(each.taken_at for each in entries)) - 3600, int(time.time()) + BOOKING_SECONDS
    text = statement(moved, account.layout, account.twin.sample.currency, since, until_)
    first, last = (f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}" for at in (since, until_))

    def form() -> aiohttp.FormData:
        fields = aiohttp.FormData({"partner": account.slug, "since": first, "until": last})
        fields.add_field(
            "file", text.encode(), filename=f"statement.{'xml' if account.layout is Layout.CAMT else 'csv'}"
        )
        return fields

    return int((await stage.api.api("POST", "/statements", form=form))["id"])


async def _imported(stage: Stage, statement_id: int) -> int:
    result = {}

    async def has_ended() -> bool:
        result.update(await stage.api.api("GET", f"/statements/{statement_id}"))
        return bool(result["state"] != StatementState.IMPORTING)

    await until(has_ended, "a statement to be imported")
    if result["state"] != StatementState.IMPORTED:
        raise StuckError(f"The statement of {result['partner']} was not imported. {result['problem']}")
    return int(result["lines"])
