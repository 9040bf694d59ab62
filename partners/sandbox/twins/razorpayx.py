"""A twin of RazorpayX's composite payouts API."""

import hmac
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from partners.sandbox.bank_rail import BankEntry, KeyedVendor, as_bank_entry, digest_of, id_of
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Handler, Sample, has_basic_auth, json_reply

KEY_ID, KEY_SECRET = "rzp_test_sandbox", "sandbox-razorpayx-secret"
WEBHOOK_SECRET = "sandbox-razorpayx-webhook-secret"
SOURCE_ACCOUNT = "2323230099887766"

_ERRORS = {
    Answer.DUPLICATE: (400, None, "Different request body sent for the same Idempotency Header."),
    Answer.MALFORMED: (400, "input_validation_failed", "A field is missing or invalid"),
    Answer.BAD_CREDENTIALS: (401, "NA", "Authentication failed"),
    Answer.NOT_PERMITTED: (403, "NA", "Transactions from this IP are not allowed. Contact support for help."),
    Answer.PROVIDER_CLOSED: (500, "server_error", "We are facing some trouble completing your request at the moment."),
    Answer.NO_FUNDS: (400, "null", "Your account does not have enough balance to carry out the payout operation."),
}
# A payout that the bank would not take is reversed, though it was never paid.
_FAILURES = {
    Fault.NO_SUCH_ACCOUNT: ("reversed", "bank_account_invalid"),
    Fault.RECIPIENT_LIMIT: ("reversed", "transaction_limit_exceeded"),
    Fault.BLOCKED: ("rejected", None),
}
_OUTCOMES = {
    Status.PENDING: ("processing", "payout_bank_processing"),
    Status.PAID: ("processed", "payout_processed"),
    Status.FAILED: ("failed", "server_error_temporary"),
    Status.REVERSED: ("reversed", "bank_account_closed"),
}
_PAISE = {"IMPS": range(100, 500_000_01), "NEFT": range(100, 10**18), "RTGS": range(200_000_01, 10**18)}
_NAME = r"^[A-Za-z0-9 '_/().-]*[A-Za-z0-9.]$"
_Key = Annotated[str, Meta(pattern="^[A-Za-z0-9_ -]{4,36}$")]


class _Body(Struct, forbid_unknown_fields=True):
    pass


class _BankAccount(_Body):
    name: Annotated[str, Meta(pattern=_NAME, min_length=4, max_length=120)]
    ifsc: Annotated[str, Meta(min_length=11, max_length=11)]
    account_number: Annotated[str, Meta(pattern="^[A-Za-z0-9]{5,35}$")]


class _Contact(_Body):
    name: Annotated[str, Meta(pattern=_NAME, min_length=3, max_length=50)]
    type: str = ""


class _FundAccount(_Body):
    account_type: Literal["bank_account"]
    bank_account: _BankAccount
    contact: _Contact


class _Payout(_Body):
    account_number: str
    amount: int
    currency: Literal["INR"]
    mode: Literal["IMPS", "NEFT", "RTGS"]
    purpose: Literal["refund", "cashback", "payout", "salary", "utility bill", "vendor bill"]
    fund_account: _FundAccount
    queue_if_low_balance: bool = False
    reference_id: Annotated[str, Meta(max_length=40)] = ""
    narration: Annotated[str, Meta(pattern="^[A-Za-z0-9 ]{0,30}$")] = ""


class RazorpayX(KeyedVendor):
    name = "razorpayx"
    credentials = {
        "key_id": KEY_ID,
        "key_secret": KEY_SECRET,
        "account_number": SOURCE_ACCOUNT,
        "webhook_secret": WEBHOOK_SECRET,
    }
    sample = Sample(
        country="IN",
        currency="INR",
        method="bank",
        provider_code="",
        account="50100000441236",
        amount="18500.25",
        details={"ifsc": "HDFC0009876"},
    )

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ("POST", "/v1/payouts", self.send),
            ("GET", "/v1/payouts", self.check),
            ("GET", "/v1/banking_balances", self.if_authorised(self._balances)),
        ]

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        return has_basic_auth(request, KEY_ID, KEY_SECRET)

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        payout = msgspec.json.decode(body, type=_Payout)
        key = msgspec.convert(request.headers.get("X-Payout-Idempotency"), _Key)
        if payout.account_number != SOURCE_ACCOUNT or payout.amount not in _PAISE[payout.mode]:
            raise ValueError("The source account is unknown, or the mode does not take the amount.")
        account = payout.fund_account.bank_account
        return BankEntry(
            *(key, Decimal(payout.amount).scaleb(-2), payout.currency, account.account_number, account.ifsc),
            label=payout.reference_id,
            digest=digest_of(body),
            source=request.match_info["account"],
        )

    def answer(self, answer: Answer, reference: str) -> web.Response:
        status, reason, description = _ERRORS[answer]
        code = "SERVER_ERROR" if status == 500 else "BAD_REQUEST_ERROR"
        return json_reply({"error": {"code": code, "description": description, "reason": reason}}, status)

    def first_reply(self, entry: Entry) -> web.Response:
        return json_reply(_payout(entry) | {"status": "processing", "status_details": None, "utr": None})

    def listing(self, request: web.Request, entries: list[Entry]) -> web.Response:
        rows = list(map(_payout, entries)) if request.query.get("account_number") == SOURCE_ACCOUNT else []
        return _collection(rows)

    def describe(self, entry: Entry) -> dict[str, object]:
        payout = _payout(entry)
        event = "initiated" if payout["status"] == "processing" else payout["status"]
        return {"entity": "event", "event": f"payout.{event}", "payload": {"payout": {"entity": payout}}}

    async def call_back(self, entry: Entry) -> None:
        await super().call_back(entry)
        # A failed payout is told of again, as reversed, once its money is back.
        if entry.callback_url and (payout := _payout(entry))["status"] == "failed":
            again = {"event": "payout.reversed", "payload": {"payout": {"entity": payout | {"status": "reversed"}}}}
            await self.post(entry.callback_url, self.describe(entry) | again)

    def callback_headers(self, url: str, body: bytes) -> dict[str, str]:
        signature = hmac.digest(WEBHOOK_SECRET.encode(), body, "sha256").hex()
        return {**super().callback_headers(url, body), "X-Razorpay-Signature": signature}

    async def _balances(self, request: web.Request, books: Books) -> web.Response:
        held = {"7878780080316316": 100, SOURCE_ACCOUNT: int(books.stated_balance * 100)}
        return _collection(
            [{"account_number": each, "currency": "INR", "available_amount": paise} for each, paise in held.items()]
        )


def _collection(items: list[dict[str, object]]) -> web.Response:
    return json_reply({"entity": "collection", "count": len(items), "items": items})


def _payout(entry: Entry) -> dict[str, object]:
    status, reason = (entry.status is Status.FAILED and _FAILURES.get(entry.fault)) or _OUTCOMES[entry.status]
    if entry.status is Status.PENDING and entry.fault is Fault.STALL:
        status, reason = "queued", "beneficiary_bank_down"
    return {
        "id": f"pout_{id_of(entry.reference):x}",
        "entity": "payout",
        "reference_id": as_bank_entry(entry).label or None,
        "amount": int(entry.amount * 100),
        "currency": entry.currency,
        "status": status,
        "status_details": reason and {"reason": reason, "description": reason.replace("_", " ").capitalize()},
        "utr": entry.receipt or None,
        "error": {"description": None, "reason": "NA"},  # an old field, which even a success has
    }
