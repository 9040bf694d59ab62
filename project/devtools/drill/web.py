import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import aiohttp
import msgspec

from project.devtools.drill.timing import PATIENCE, StuckError

AGAIN_SECONDS = 0.2


class Web:
    """One client of the web app. It repeats a request that got no answer, not knowing whether it took effect."""

    def __init__(self, address: str, headers: Mapping[str, str] | None = None) -> None:
        # Only "unsafe" keeps the cookies of a host that has no name.
        self.session = aiohttp.ClientSession(address, headers=headers, cookie_jar=aiohttp.CookieJar(unsafe=True))

    async def request(
        self, method: str, path: str, form: Callable[[], object] | None = None, or_conflict: bool = False, **more: Any
    ) -> str:
        """`form` makes the body afresh for each try. With `or_conflict`, a 409 is an answer too, and is JSON's null."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with suppress(aiohttp.ClientError, TimeoutError):
                data = form and form()
                async with self.session.request(method, path, data=data, allow_redirects=False, **more) as reply:
                    text = await reply.text()
                    if reply.status < 400:
                        return text
                    if reply.status == 409 and or_conflict:
                        return "null"
                    if reply.status < 500 and reply.status != 429:
                        raise StuckError(f"{method} {path} got {reply.status}: {text[:300]}")
            await asyncio.sleep(AGAIN_SECONDS)
        raise StuckError(f"{method} {path} got no good answer in {PATIENCE} s.")

    async def api(self, method: str, path: str, **more: Any) -> Any:
        return msgspec.json.decode(await self.request(method, f"/api/v1{path}", **more))
