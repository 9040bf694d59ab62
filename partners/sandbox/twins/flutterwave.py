"""A twin of Flutterwave's v3 transfers API."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from partners.sandbox.bank_rail import BankEntry, amount_in, as_bank_entry, book_unfunded, id_of, json_number
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Handler, Sample, Vendor, json_reply

SECRET_KEY = "FLWSECK_TEST-sandbox-key-X"
SECRET_HASH = "sandbox-flutterwave-hash"

_ERRORS = {
    Answer.DUPLICATE: (400, "Payout with this ref already exists"),
    Answer.MALFORMED: (400, "A valid value for each field is required"),
    Answer.BAD_CREDENTIALS: (401, "Authorization required"),
    Answer.NOT_PERMITTED: (400, "Please enable IP Whitelisting to access this service"),
    Answer.PROVIDER_CLOSED: (503, "An error occurred. Please contact support"),
    Answer.NOT_FOUND: (404, "Transfer not found"),
}
_NO_FUNDS = "DISBURSE FAILED: Insufficient funds in customer wallet"
_FAULT = "DISBURSE FAILED: A fatal error occured while proccesing your request."
_FAILURES = {
    Fault.NO_SUCH_ACCOUNT: "Account resolve failed",
    Fault.RECIPIENT_LIMIT: "DISBURSE FAILED: Transfer failed. Please contact support",
    Fault.BLOCKED: "Payout was made to a blacklisted account number",
}
_OUTCOMES = {
    Status.PENDING: ("PENDING", "Transaction is currently being processed"),
    Status.PAID: ("SUCCESSFUL", "Successful"),
}
_FOREIGN_META = {"account_number", "routing_number", "swift_code", "bank_name", "beneficiary_name"}
_EUROPEAN_META = _FOREIGN_META | {"beneficiary_country", "postal_code", "street_number", "street_name", "city"}
_REQUIRED_META = {
    "EUR": _EUROPEAN_META,
    "GBP": _EUROPEAN_META,
    "KES": {"sender", "sender_country", "mobile_number"},
    "ZAR": {"first_name", "last_name", "email", "recipient_address"},
}

_Text = Annotated[str, Meta(min_length=1, max_length=100)]


class _Transfer(Struct, forbid_unknown_fields=True):
    amount: msgspec.Raw
    currency: Annotated[str, Meta(pattern="^[A-Z]{3}$")]
    reference: _Text
    beneficiary_name: Annotated[str, Meta(min_length=1)]
    account_bank: _Text | None = None  # a foreign account is in `meta`
    account_number: Annotated[str, Meta(pattern="^[A-Za-z0-9]{1,20}$")] | None = None
    debit_currency: str = ""
    narration: _Text | None = None
    destination_branch_code: str = ""
    meta: tuple[dict[str, object]] = ({},)


class Flutterwave(Vendor):
    name = "flutterwave"
    credentials = {"secret_key": SECRET_KEY, "secret_hash": SECRET_HASH}
    sample = Sample(
        country="NG", currency="NGN", method="bank", provider_code="058", account="0123400017", amount="45250.00"
    )

    def __init__(self) -> None:
        super().__init__()
        self._references: dict[str, str] = {}  # by id
        self._retries: dict[tuple[str, str], list[Entry]] = {}  # by account and the original's reference

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ("POST", "/v3/transfers", self.send),
            ("GET", "/v3/transfers", self.check),
            ("GET", "/v3/transfers/{id}/retries", self.if_authorised(self._retrying)),
            ("POST", "/v3/transfers/{id}/retries", self.if_authorised(self._retrying)),
            ("GET", "/v3/balances/{currency}", self.if_authorised(self._balance)),
        ]

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        return request.headers.get("Authorization") == f"Bearer {SECRET_KEY}"

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        transfer = msgspec.json.decode(body, type=_Transfer)
        (meta,) = transfer.meta
        is_local = transfer.account_bank and transfer.account_number
        if lacking := (_REQUIRED_META.get(transfer.currency, set()) | (set() if is_local else _FOREIGN_META)) - set(
            meta
        ):
            raise ValueError(f"{min(lacking)} is required.")
        self._references[str(id_of(transfer.reference))] = transfer.reference
        amount = amount_in(transfer.amount, decimals=2)
        account = transfer.account_number or str(meta["account_number"])
        return BankEntry(transfer.reference, amount, transfer.currency, account, transfer.account_bank or "")

    def answer(self, answer: Answer, reference: str) -> web.Response:
        status, message = _ERRORS[answer]
        return json_reply({"status": "error", "message": message, "data": None}, status)

    def sent(self, answer: Answer, entry: Entry, books: Books) -> web.Response:
        if answer is Answer.NO_FUNDS:
            book_unfunded(self, books, entry)
        elif answer is not Answer.ACCEPTED:
            return self.answer(answer, entry.reference)
        elif entry.fault is Fault.SLOW_REPLY:  # Flutterwave's own timeout, while the transfer runs on
            return self.answer(Answer.PROVIDER_CLOSED, entry.reference)
        elif entry.fault is Fault.NO_SUCH_ACCOUNT and entry.status is Status.FAILED:
            return json_reply({"status": "error", "message": "Transfer creation failed", "data": _row(entry)}, 400)
        return _success("Transfer Queued Successfully", _row(entry) | {"status": "NEW", "complete_message": ""})

    async def asked_about(self, request: web.Request) -> str:
        return request.query.get("reference", "")

    def checked(self, request: web.Request, reference: str, entry: Entry | None) -> web.Response:
        """The filter is loose: it finds a transfer's retries too."""
        entries = [*self._retries.get((request.match_info["account"], reference), []), entry] if entry else []
        page = {"total": len(entries), "current_page": int(bool(entries)), "total_pages": int(bool(entries))}
        return _success("Transfers fetched", list(map(_row, entries)), meta={"page_info": page})

    def describe(self, entry: Entry) -> dict[str, object]:
        return {"event": "transfer.completed", "event.type": "Transfer", "data": _row(entry)}

    def callback_headers(self, url: str, body: bytes) -> dict[str, str]:
        return {**super().callback_headers(url, body), "verif-hash": SECRET_HASH}

    async def _retrying(self, request: web.Request, books: Books) -> web.Response:
        """A POST makes a retry, as the dashboard does. It stays pending until it is concluded."""
        if (original := books.entries.get(self._references.get(request.match_info["id"], ""))) is None:
            return self.answer(Answer.NOT_FOUND, "")
        retries = self._retries.setdefault((request.match_info["account"], original.reference), [])
        if request.method == "GET":
            return _success("Transfer retry attempts retrieved.", list(map(_row, retries)))
        reference = f"{original.reference}_RETRY_{len(retries) + 1}"
        retry = BankEntry(reference, original.amount, original.currency, original.account, original.provider)
        await self._take(books, retry, Fault.STALL)
        retries.append(retry)
        return _success("Transfer retry attempt queued.", _row(retry) | {"status": "NEW"})

    async def _balance(self, request: web.Request, books: Books) -> web.Response:
        held = {"currency": request.match_info["currency"], "available_balance": json_number(books.stated_balance)}
        return _success("Wallet balance fetched", held | {"ledger_balance": 0})


def _success(message: str, data: object, **more: object) -> web.Response:
    return json_reply({"status": "success", "message": message, **more, "data": data})


def _row(entry: Entry) -> dict[str, object]:
    cause = _NO_FUNDS if as_bank_entry(entry).is_unfunded else _FAILURES.get(entry.fault, _FAULT)
    status, message = _OUTCOMES.get(entry.status, ("FAILED", cause))
    awaits_approval = entry.status is Status.PENDING and entry.fault is Fault.STALL
    return {
        "id": id_of(entry.reference),
        "reference": entry.reference,
        "account_number": entry.account,
        "bank_code": entry.provider,
        "amount": json_number(entry.amount),
        "currency": entry.currency,
        "fee": msgspec.Raw(b"26.875"),
        "status": status,
        "complete_message": message,
        "requires_approval": int(awaits_approval),
        "is_approved": int(not awaits_approval),
    }
