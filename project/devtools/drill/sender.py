"""A watched sender with bad habits: its clock is an hour slow, it calls silence a failure, and two workers resend."""

import asyncio
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from random import Random
from uuid import uuid4

import aiohttp

from partners.sandbox.twins import pawapay
from project.devtools.drill import fixtures, timing
from project.devtools.drill.clients import Callers, Json, WebClient
from project.devtools.drill.counters import Counters, Disturbance
from project.devtools.drill.fixtures import SandboxAccount

SLOW_BY = timedelta(hours=1)
WORKERS = 2
GIVES_UP_CHANCE = 0.3
PAY_SECONDS = 0.1  # between the payouts that it sends through a storm

TIMED_OUT = {"verdict": "unknown", "code": "timeout"}
FAILED = {"verdict": "failed", "code": "declined"}


class Sender:
    """It pays through pawaPay's twin, and otherwise does as the manual says."""

    def __init__(
        self, api: WebClient, callers: Callers, sandbox: aiohttp.ClientSession, random: Random, counters: Counters
    ) -> None:
        self._api, self._callers, self._sandbox, self._random, self._counters = api, callers, sandbox, random, counters
        self._safe_to_resend = asyncio.Queue[Json]()
        self._last_sends: dict[int, tuple[SandboxAccount, str]] = {}
        self.unfinished = 0
        callers.on_safe_to_resend = self._queue_resend

    async def pay(self, number: int, account: SandboxAccount, on_silence: Json = TIMED_OUT) -> str:
        """Returns the payout's id."""
        return await self._send(number, account, str(uuid4()), on_silence)

    async def pay_many(self, numbers: Sequence[int], account: SandboxAccount) -> None:
        async with asyncio.TaskGroup() as group:
            for number in numbers:
                gives_up = self._random.random() < GIVES_UP_CHANCE
                group.create_task(self.pay(number, account, FAILED if gives_up else TIMED_OUT))
                await asyncio.sleep(PAY_SECONDS)

    def history(self, number: int, account: SandboxAccount, reply: Json) -> str:
        """A line for `importobservations`, about a send of last month."""
        at, transfer = datetime.now(UTC) - timedelta(days=30), str(uuid4())
        self._last_sends[number] = account, transfer
        return json.dumps(_observation(number, account, transfer, at, reply))

    async def resend_when_told(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._race(await self._safe_to_resend.get()))

    def _queue_resend(self, payout: Json) -> None:
        self.unfinished += 1
        self._safe_to_resend.put_nowait(payout)

    async def _race(self, payout: Json) -> None:
        """Every worker has read the payout before any of them acts."""
        reads = await asyncio.gather(*(self._api.api("GET", f"/payouts/{payout['id']}") for _ in range(WORKERS)))
        await asyncio.gather(*(self._resend(each) for each in reads if each["safe_to_resend"]))
        self.unfinished -= 1

    async def _resend(self, payout: Json) -> None:
        path, number = f"/payouts/{payout['id']}/claim-resend", fixtures.number_of(payout["recipient"]["account"])
        claim = await self._api.api("POST", path, params={"id": uuid4().hex}, or_conflict=True)
        self._counters[Disturbance.CLAIM_WON if claim else Disturbance.CLAIM_LOST] += 1
        if claim:
            account, transfer = self._last_sends[number]
            is_same = claim["resend_with"] == "same_reference"
            await self._send(number, account, transfer if is_same else str(uuid4()), TIMED_OUT)

    async def _send(self, number: int, account: SandboxAccount, transfer: str, on_silence: Json) -> str:
        order, reply = account.order(number), on_silence
        details = {"phoneNumber": order["recipient"]["account"][1:], "provider": account.twin.sample.provider_code}
        body = {"payoutId": transfer, "amount": order["amount"].rstrip("0"), "currency": order["currency"]}
        body["recipient"] = {"type": "MMO", "accountDetails": details}
        self._last_sends[number] = account, transfer
        at, began = datetime.now(UTC) - SLOW_BY, time.monotonic()
        with suppress(aiohttp.ClientError, TimeoutError):  # it then reports `on_silence`
            path, headers = f"/pawapay/{account.slug}/v2/payouts", {"Authorization": f"Bearer {pawapay.TOKEN}"}
            async with asyncio.timeout(timing.TIMEOUT), self._sandbox.post(path, json=body, headers=headers) as answer:
                reply = {"status": answer.status, "body": await answer.text()}
        self._counters[Disturbance.WATCHED] += 1
        self._counters[Disturbance.SILENCE_CALLED_FAILED] += reply is FAILED
        report = _observation(number, account, transfer, at, reply)
        report["duration_ms"] = round(1000 * (time.monotonic() - began))
        (result,) = (await self._api.api("POST", "/observations", json={"observations": [report]}))["results"]
        return self._callers.note_accepted(result)


def _observation(number: int, account: SandboxAccount, transfer: str, at: datetime, reply: Json) -> Json:
    sent = {"payout": account.order(number), "partner": account.slug, "transfer": transfer}
    return sent | {"id": uuid4().hex, "kind": "send", "at": at.isoformat(), "reply": reply}
