"""A twin of Paystack's transfers API."""

import hmac
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from partners.sandbox.bank_rail import id_of
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Handler, Sample, Vendor, json_reply

SECRET_KEY = "sk_test_sandbox-paystack-key"
UNRESOLVABLE = "0000000000"  # the one account number that cannot be registered

_ERRORS = {
    Answer.DUPLICATE: (
        400,
        "duplicate_transfer_reference",
        "Please provide a unique reference. Reference already exists on a transfer",
    ),
    Answer.MALFORMED: (400, "missing_params", "A required field is missing or invalid"),
    Answer.BAD_CREDENTIALS: (401, "invalid_Key", "Invalid key"),
    Answer.NOT_PERMITTED: (
        400,
        "transfer_unavailable",
        "You cannot initiate third party payouts as a starter business",
    ),
    Answer.PROVIDER_CLOSED: (400, "unknown", "There was an error at the recipient's bank"),
    Answer.NO_FUNDS: (400, "insufficient_balance", "Your balance is not enough to fulfil this request"),
}
# Paystack gives no cause, and calls a transfer that the bank would not take reversed.
_FAILURES = {Fault.NO_SUCH_ACCOUNT: "reversed", Fault.RECIPIENT_LIMIT: "reversed", Fault.BLOCKED: "rejected"}
_CALLED_BACK = ("success", "failed", "reversed")

_Currency = Literal["NGN", "GHS", "KES", "ZAR"]


class _Recipient(Struct, forbid_unknown_fields=True):
    type: Literal["nuban", "ghipss", "kepss", "basa", "mobile_money"]
    name: Annotated[str, Meta(min_length=1)]
    account_number: Annotated[str, Meta(pattern="^[0-9]{6,20}$")]
    bank_code: Annotated[str, Meta(min_length=1)]
    currency: _Currency = "NGN"


class _Transfer(Struct, forbid_unknown_fields=True):
    source: Literal["balance"]
    amount: Annotated[int, Meta(gt=0)]
    recipient: str
    reference: Annotated[str, Meta(pattern="^[a-z0-9_-]{16,50}$")]
    currency: _Currency = "NGN"
    reason: str = ""


class Paystack(Vendor):
    name = "paystack"
    credentials = {"secret_key": SECRET_KEY}
    sample = Sample(
        country="NG", currency="NGN", method="bank", provider_code="058", account="0123400017", amount="45250.50"
    )

    def __init__(self) -> None:
        super().__init__()
        self._recipients: dict[str, _Recipient] = {}

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ("POST", "/transferrecipient", self.if_authorised(self._register)),
            ("POST", "/transfer", self.send),
            ("GET", "/transfer/verify/{reference}", self.check),
            ("GET", "/balance", self.if_authorised(self._balances)),
        ]

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        return request.headers.get("Authorization") == f"Bearer {SECRET_KEY}"

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        transfer = msgspec.json.decode(body, type=_Transfer)
        recipient = self._recipients.get(transfer.recipient)
        if recipient is None or transfer.recipient != _code(request, recipient):
            raise ValueError("The recipient is not this account's.")
        amount = Decimal(transfer.amount).scaleb(-2)
        account, bank = recipient.account_number, recipient.bank_code
        return Entry(transfer.reference, amount, transfer.currency, account, bank, external_id=transfer.recipient)

    def answer(self, answer: Answer, reference: str) -> web.Response:
        if answer is Answer.NOT_FOUND:
            return json_reply({"status": False, "message": "Transfer not found"}, 404)
        status, code, message = _ERRORS[answer]
        kind = "processor_error" if answer is Answer.PROVIDER_CLOSED else "validation_error"
        advice = "Create a new reference for the new transfer" if answer is Answer.DUPLICATE else "Try again"
        error = {"status": False, "message": message, "meta": {"nextStep": advice}, "type": kind, "code": code}
        return json_reply(error, status)

    def sent(self, answer: Answer, entry: Entry, books: Books) -> web.Response:
        if answer is not Answer.ACCEPTED:
            return self.answer(answer, entry.reference)
        needs_otp = entry.fault is Fault.STALL
        queued = {"status": "otp" if needs_otp else "pending", "recipient": id_of(entry.external_id), "session": None}
        message = "Transfer requires OTP to continue" if needs_otp else "Transfer has been queued"
        return json_reply({"status": True, "message": message, "data": self._transfer(entry) | queued})

    def found(self, entry: Entry) -> web.Response:
        return json_reply({"status": True, "message": "Transfer retrieved", "data": self._transfer(entry)})

    def describe(self, entry: Entry) -> dict[str, object]:
        return {"event": f"transfer.{_status(entry)}", "data": self._transfer(entry)}

    async def call_back(self, entry: Entry) -> None:
        if _status(entry) in _CALLED_BACK:
            await super().call_back(entry)

    def callback_headers(self, url: str, body: bytes) -> dict[str, str]:
        signature = hmac.digest(SECRET_KEY.encode(), body, "sha512").hex()
        return {**super().callback_headers(url, body), "x-paystack-signature": signature}

    def _transfer(self, entry: Entry) -> dict[str, object]:
        return {
            "id": id_of(entry.reference),
            "transfer_code": f"TRF_{id_of(entry.reference):x}",
            "reference": entry.reference,
            "amount": int(entry.amount * 100),
            "currency": entry.currency,
            "status": _status(entry),
            "failures": None,
            "transferred_at": None,
            "recipient": self._recipient(entry.external_id),
            "session": {"provider": "nip", "id": entry.receipt or None},
        }

    def _recipient(self, code: str) -> dict[str, object]:
        recipient = self._recipients[code]
        details = {"account_number": recipient.account_number, "bank_code": recipient.bank_code}
        return {"recipient_code": code, "type": recipient.type, "name": recipient.name, "details": details}

    async def _register(self, request: web.Request, books: Books) -> web.Response:
        try:
            recipient = msgspec.json.decode(await request.read(), type=_Recipient)
        except msgspec.DecodeError:
            return self.answer(Answer.MALFORMED, "")
        is_local = recipient.type != "mobile_money" or recipient.account_number.startswith("0")
        if recipient.account_number == UNRESOLVABLE or not is_local:
            message = "Could not resolve account name. Check parameters or try again."
            return json_reply({"status": False, "message": message}, 422)
        self._recipients.setdefault(code := _code(request, recipient), recipient)
        created = {"status": True, "message": "Transfer recipient created successfully", "data": self._recipient(code)}
        return json_reply(created, 201)

    async def _balances(self, request: web.Request, books: Books) -> web.Response:
        held = {"currency": books.behaviour.currency, "balance": int(books.stated_balance * 100)}
        return json_reply({"status": True, "message": "Balances retrieved", "data": [held]})


def _code(request: web.Request, recipient: _Recipient) -> str:
    """The bank is no part of it, so a known account number gets its old record back."""
    return f"RCP_{id_of(request.match_info['account'] + recipient.account_number):x}"


def _status(entry: Entry) -> str:
    if entry.status is Status.PENDING:
        return "otp" if entry.fault is Fault.STALL else "pending"
    if entry.status is Status.FAILED:
        return _FAILURES.get(entry.fault, "failed")
    return "success" if entry.status is Status.PAID else "reversed"
