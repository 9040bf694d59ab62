"""A twin of Xendit's Payouts v2 API."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from partners.sandbox import bank_rail
from partners.sandbox.bank_rail import BankEntry, KeyedVendor, as_bank_entry, id_of, json_number
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Handler, Sample, has_basic_auth, json_reply

SECRET_KEY = "xnd_development_sandbox-key"
BUSINESS_ID = "5a4d00000000000000000001"
CALLBACK_TOKEN = "sandbox-xendit-callback-token"

_ERRORS = {
    Answer.DUPLICATE: (
        400,
        "DUPLICATE_ERROR",
        "This key was used for another payout. Use a different idempotency key.",
    ),
    Answer.MALFORMED: (400, "API_VALIDATION_ERROR", "A field is missing or invalid"),
    Answer.BAD_CREDENTIALS: (401, "INVALID_API_KEY", "The API key is not valid"),
    Answer.NOT_PERMITTED: (403, "REQUEST_FORBIDDEN_ERROR", "The API key may not make payouts"),
    Answer.PROVIDER_CLOSED: (500, "SERVER_ERROR", "Something unexpected happened"),
}
_FAILURES = {Fault.NO_SUCH_ACCOUNT: "INVALID_DESTINATION", Fault.RECIPIENT_LIMIT: "DESTINATION_MAXIMUM_LIMIT"}
_STATUSES = {
    Status.PENDING: "REQUESTED",
    Status.PAID: "SUCCEEDED",
    Status.FAILED: "FAILED",
    Status.REVERSED: "REVERSED",
}
_CALLED_BACK = ("SUCCEEDED", "FAILED", "REVERSED")
_WALLETS = ("PH_GCASH", "PH_PAYMAYA", "ID_OVO", "ID_DANA", "ID_GOPAY")

_Text = Annotated[str, Meta(min_length=1, max_length=100)]


class _Account(Struct, forbid_unknown_fields=True):
    account_holder_name: _Text
    account_number: _Text
    account_type: Literal["BANK_ACCOUNT", "MOBILE_NO", "NATIONAL_ID", "PASSPORT", "BUSINESS_REGISTRATION"] | None = None


class _Payout(Struct, forbid_unknown_fields=True):
    reference_id: Annotated[str, Meta(min_length=1, max_length=255)]
    channel_code: Annotated[str, Meta(pattern="^(ID|PH|TH|MY|VN)_[A-Z_]+$")]
    channel_properties: _Account
    amount: msgspec.Raw
    currency: Literal["IDR", "PHP", "THB", "MYR", "VND"]
    description: _Text | None = None


class Xendit(KeyedVendor):
    name = "xendit"
    credentials = {"secret_key": SECRET_KEY, "callback_token": CALLBACK_TOKEN}
    sample = Sample(
        country="PH",
        currency="PHP",
        method="mobile_money",
        provider_code="PH_GCASH",
        account="+639170000142",
        amount="5600.75",
    )

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ("POST", "/v2/payouts", self.send),
            ("GET", "/v2/payouts", self.check),
            ("GET", "/balance", self.if_authorised(self._balance)),
        ]

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        return has_basic_auth(request, SECRET_KEY, "")

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        payout = msgspec.json.decode(body, type=_Payout)
        key = msgspec.convert(request.headers.get("Idempotency-key"), _Text)
        amount = bank_rail.amount_in(payout.amount, decimals=0 if payout.currency in ("IDR", "VND") else 2)
        account = payout.channel_properties.account_number
        if payout.channel_code in _WALLETS and not account.startswith("0"):
            raise ValueError("A wallet's number is given in local form.")
        return BankEntry(
            *(key, amount, payout.currency, account, payout.channel_code),
            label=payout.reference_id,
            digest=bank_rail.digest_of(body),
            source=request.match_info["account"],
        )

    def answer(self, answer: Answer, reference: str) -> web.Response:
        status, code, message = _ERRORS[answer]
        return json_reply({"error_code": code, "message": message}, status)

    def sent(self, answer: Answer, entry: Entry, books: Books) -> web.Response:
        if answer is Answer.NO_FUNDS:
            bank_rail.book_unfunded(self, books, entry)
            answer = Answer.ACCEPTED
        return super().sent(answer, entry, books)

    def first_reply(self, entry: Entry) -> web.Response:
        return json_reply(_payout(msgspec.structs.replace(entry, status=Status.PENDING)) | {"status": "ACCEPTED"})

    def listing(self, request: web.Request, entries: list[Entry]) -> web.Response:
        """Xendit's own sources give two shapes, so each serves half of all references."""
        rows = list(map(_payout, entries))
        return json_reply(rows if id_of(request.query_string) % 2 else {"data": rows, "has_more": False})

    def describe(self, entry: Entry) -> dict[str, object]:
        return {"event": f"payout.{_status(entry).lower()}", "data": _payout(entry)}

    async def call_back(self, entry: Entry) -> None:
        if _status(entry) in _CALLED_BACK:
            await super().call_back(entry)

    def callback_headers(self, url: str, body: bytes) -> dict[str, str]:
        return {**super().callback_headers(url, body), "x-callback-token": CALLBACK_TOKEN}

    async def _balance(self, request: web.Request, books: Books) -> web.Response:
        return json_reply({"balance": json_number(books.stated_balance)})


def _status(entry: Entry) -> str:
    is_blocked = entry.status is Status.FAILED and entry.fault is Fault.BLOCKED
    return "COMPLIANCE_REJECTED" if is_blocked else _STATUSES[entry.status]


def _payout(entry: Entry) -> dict[str, object]:
    transfer = as_bank_entry(entry)
    payout: dict[str, object] = {
        "id": f"disb-{id_of(entry.reference):x}",
        "reference_id": transfer.label,
        "amount": json_number(entry.amount),
        "currency": entry.currency,
        "channel_code": entry.provider,
        "channel_properties": {"account_number": entry.account},
        "status": _status(entry),
        "business_id": BUSINESS_ID,
        **dict.fromkeys(["created", "updated"], datetime.fromtimestamp(entry.taken_at, UTC).isoformat()),
    }
    if payout["status"] == "FAILED":
        cause = _FAILURES.get(entry.fault, "TEMPORARY_TRANSFER_ERROR")
        payout["failure_code"] = "INSUFFICIENT_BALANCE" if transfer.is_unfunded else cause
    return payout
