"""What the twins of bank-rail vendors share."""

import hashlib
import re
import time
from abc import abstractmethod
from decimal import Decimal

import msgspec
from aiohttp import web

from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Vendor


class BankEntry(Entry):
    is_unfunded: bool = False
    # Where `reference` is an idempotency key:
    label: str = ""  # the reference that checks ask by
    digest: str = ""  # of the request's body
    source: str = ""  # the sandbox account


def json_number(amount: Decimal) -> msgspec.Raw:
    return msgspec.Raw(f"{amount:f}".encode())


def amount_in(given: msgspec.Raw, decimals: int) -> Decimal:
    """Raises `ValueError` unless it is a JSON number above zero, with at most so many decimals."""
    text = bytes(given).decode()
    if (
        not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text)
        or len(text.partition(".")[2].rstrip("0")) > decimals
        or not Decimal(text)
    ):
        raise ValueError(f"{text} is not a valid amount.")
    return Decimal(text)


def id_of(reference: str) -> int:
    return int.from_bytes(hashlib.sha256(reference.encode()).digest()[:6])


def digest_of(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def as_bank_entry(entry: Entry) -> BankEntry:
    assert isinstance(entry, BankEntry)
    return entry


def book_unfunded(vendor: Vendor, books: Books, entry: Entry) -> None:
    """For a vendor that takes a transfer which the balance cannot cover, and then fails it."""
    as_bank_entry(entry).is_unfunded = True
    entry.status, entry.taken_at, entry.callback_url = Status.FAILED, time.time(), books.behaviour.callback_url
    books.entries[entry.reference] = entry
    vendor.soon(0, vendor.call_back(entry))


class KeyedVendor(Vendor):
    """Only an idempotency key guards against duplicates. A repeat gets the first reply, and a new key pays again."""

    def __init__(self) -> None:
        super().__init__()
        self._under_other_keys: dict[tuple[str, str], list[Entry]] = {}  # by account and reference

    @abstractmethod
    def first_reply(self, entry: Entry) -> web.Response: ...

    @abstractmethod
    def listing(self, request: web.Request, entries: list[Entry]) -> web.Response: ...

    async def asked_about(self, request: web.Request) -> str:
        return request.query.get("reference_id", "")

    def sent(self, answer: Answer, entry: Entry, books: Books) -> web.Response:
        transfer = as_bank_entry(entry)
        if answer is Answer.ACCEPTED and transfer.label != transfer.reference:
            self._under_other_keys.setdefault((transfer.source, transfer.label), []).append(entry)
        is_replay = (
            answer is Answer.DUPLICATE and as_bank_entry(books.entries[entry.reference]).digest == transfer.digest
        )
        if answer is Answer.ACCEPTED or is_replay:
            return self.first_reply(entry)
        return self.answer(answer, entry.reference)

    def checked(self, request: web.Request, reference: str, entry: Entry | None) -> web.Response:
        own = [entry] if entry and as_bank_entry(entry).label == reference else []
        return self.listing(request, own + self._under_other_keys.get((request.match_info["account"], reference), []))
