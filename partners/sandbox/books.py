"""One sandbox account: what it was asked, and what it really paid."""

import random
import secrets
import time
from collections import deque
from decimal import Decimal
from enum import StrEnum

from msgspec import Struct

from partners.sandbox.behaviour import Behaviour, Fault, Script

MAX_LOGGED_REQUESTS = 1_000_000
ENDLESS = Decimal(10**12)  # what an account with no set balance says that it holds


class Status(StrEnum):
    PENDING = "pending"
    PAID = "paid"
    FAILED = "failed"
    REVERSED = "reversed"


class Entry(Struct):
    reference: str
    amount: Decimal
    currency: str
    account: str
    provider: str = ""
    external_id: str = ""
    callback_url: str = ""
    status: Status = Status.PENDING
    fault: Fault = Fault.NONE
    receipt: str = ""
    taken_at: float = 0
    paid_at: float | None = None
    taken_back_at: float | None = None


class Logged(Struct):
    kind: str
    reference: str
    at: float
    body: str


class Books:
    def __init__(self, name: str, behaviour: Behaviour | None = None) -> None:
        self.behaviour = behaviour or Behaviour()
        self.entries: dict[str, Entry] = {}
        self.requests = deque[Logged](maxlen=MAX_LOGGED_REQUESTS)
        self.tokens: set[str] = set()
        self.in_flight = self.most_in_flight = 0
        self._random = random.Random(name)

    def log(self, kind: str, reference: str, body: str = "") -> None:
        self.requests.append(Logged(kind, reference, time.time(), body))

    def draw(self, script: Script) -> Fault:
        if script.next:
            return script.next.pop(0)
        roll = self._random.random()
        for fault, chance in script.chances.items():
            if (roll := roll - chance) < 0:
                return fault
        return Fault.NONE

    def issue_token(self) -> str:
        self.tokens.add(token := secrets.token_hex(16))
        return token

    def find(self, reference: str, fault: Fault) -> Entry | None:
        """As a check with this fault sees it."""
        entry = self.entries.get(reference)
        return entry if entry and Fault.VANISH not in (fault, entry.fault) else None

    @property
    def stated_balance(self) -> Decimal:
        return ENDLESS if self.behaviour.balance is None else self.behaviour.balance

    def can_afford(self, amount: Decimal) -> bool:
        return self.behaviour.balance is None or self.behaviour.balance >= amount

    def move_balance(self, by: Decimal) -> None:
        if self.behaviour.balance is not None:
            self.behaviour.balance += by

    def pay(self, entry: Entry) -> None:
        entry.status, entry.receipt = Status.PAID, str(self._random.randrange(10**9, 10**10))
        entry.paid_at, entry.taken_back_at = time.time(), None

    def take_back(self, entry: Entry) -> None:
        entry.status = Status.REVERSED if entry.status is Status.PAID else Status.FAILED
        entry.taken_back_at = time.time()
        self.move_balance(entry.amount)

    def summary(self) -> dict[str, object]:
        return {
            "entries": list(self.entries.values()),
            "requests": list(self.requests),
            "most_in_flight": self.most_in_flight,
            "behaviour": self.behaviour,
        }
