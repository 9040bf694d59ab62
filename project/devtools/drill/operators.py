"""Operators at the desk's own forms. They press whatever they like, and leave it to the product to refuse."""

import asyncio
import re
from random import Random

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from yarl import URL

from partners.models import Partner
from payouts.models import Payout
from payouts.policy.states import State
from project.devtools.drill.counters import Happening, Tally
from project.devtools.drill.records import Records
from project.devtools.drill.timing import StuckError
from project.devtools.drill.web import Web

NAMES = ("first", "second")
PRESS_SECONDS = 0.15
RESUME_SECONDS = 0.3
DOUBLE_CLICK_CHANCE = 0.3
NEWEST = 20
GROUNDS = {"reason": "The drill"}

# In turn. The later ones are unsafe, or race a worker.
_HABITS = (
    *((State.DEAD_LETTER, action) for action in ("retry", "cancel", "retry", "send_through", "retry", "fail")),
    *((State.QUEUED, action) for action in ("cancel", "move")),
    *((state, action) for state in (State.SENDING, State.PENDING, State.UNSURE) for action in ("retry", "cancel")),
)


def create_users(password: str) -> None:
    hashed, groups = make_password(password), Group.objects.filter(name__in=["operator", "approver", "administrator"])
    for name in NAMES:
        User.objects.create(username=name, password=hashed).groups.set(groups)


class Operator:
    def __init__(self, name: str, password: str, web: Web, records: Records, random: Random, tally: Tally) -> None:
        self._name, self._password = name, password
        self._web, self._records, self._random, self._tally = web, records, random, tally

    async def sign_in(self) -> None:
        self._web.session.cookie_jar.clear()
        await self._web.request("GET", "/login/")
        await self.submit("/login/", username=self._name, password=self._password)
        if not self._cookie("sessionid"):
            raise StuckError("An operator could not sign in.")

    async def submit(self, path: str, **fields: str) -> None:
        await self._web.request("POST", path, lambda: fields | {"csrfmiddlewaretoken": self._cookie("csrftoken")})

    async def press(self, payout_id: str, action: str, clicks: int = 1, **fields: str) -> None:
        """With what the payout's page showed, which may be stale by then."""
        page = await self._web.request("GET", f"/payouts/{payout_id}/")
        if seen := re.search(r'name="seen" value="([^"]*)"', page):
            fields["seen"] = seen[1]
        path = f"/payouts/{payout_id}/{action}/"
        await asyncio.gather(*(self.submit(path, **GROUNDS, **fields) for _ in range(clicks)))

    async def meddle(self) -> None:
        while True:
            for state, action in _HABITS:
                if newest := await self._records.read(_newest, state):
                    payout_id, provider = self._random.choice(newest)
                    clicks = 1 + (self._random.random() < DOUBLE_CLICK_CHANCE)
                    await self.press(payout_id, action, clicks, partner=f"{provider}-spare")
                    self._tally[Happening.PRESSED] += clicks
                await asyncio.sleep(PRESS_SECONDS)

    async def resume_partners(self) -> None:
        """A refusal of our credentials pauses its partner."""
        while True:
            for slug in await self._records.read(_paused):
                await self.submit(f"/sending/{slug}/resume/", **GROUNDS)
                self._tally[Happening.RESUMED] += 1
            await asyncio.sleep(RESUME_SECONDS)

    def _cookie(self, name: str) -> str:
        cookie = self._web.session.cookie_jar.filter_cookies(URL("http://127.0.0.1/")).get(name)
        return cookie.value if cookie else ""


def _newest(state: State) -> list[tuple[str, str]]:
    newest = Payout.objects.filter(state=state).order_by("-id").values_list("id", "recipient__provider")[:NEWEST]
    return [(str(payout_id), provider) for payout_id, provider in newest]


def _paused() -> list[str]:
    return list(Partner.objects.filter(paused=True).values_list("slug", flat=True))
