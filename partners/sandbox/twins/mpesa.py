"""A twin of Safaricom's Daraja B2C API, v3."""

import secrets
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Raw, Struct, field

from partners.sandbox import vendor
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Handler, Sample, Vendor, json_reply

CREDENTIALS = {
    "consumer_key": "sandbox-mpesa-key",
    "consumer_secret": "sandbox-mpesa-secret",
    "initiator": "sandboxapi",
    "security_credential": "c2FuZGJveC1tcGVzYS1jcmVkZW50aWFs",
}
PASSWORD = "sandbox-mpesa-password"  # for those who encrypt it with /control/certificate
SHORT_CODE = "600111"
WRONG_TRIES_TO_LOCK = 5  # Safaricom gives no number
MIN_AMOUNT, MAX_AMOUNT = 10, 250_000

_ERRORS = {
    Answer.DUPLICATE: ("500.002.1001", "Duplicate OriginatorConversationID."),
    Answer.MALFORMED: ("400.002.05", "Invalid Request Payload"),
    Answer.BAD_CREDENTIALS: ("404.001.03", "Invalid Access Token"),
    Answer.NOT_PERMITTED: ("403.002.1001", "Forbidden"),
}
_FAILURES = {Fault.NO_SUCH_ACCOUNT: "2040", Fault.RECIPIENT_LIMIT: "8", Fault.BLOCKED: "14"}
_STATUSES = {
    Status.PENDING: "Authorized",
    Status.PAID: "Completed",
    Status.FAILED: "Declined",
    Status.REVERSED: "Reversed",
}

_DESCRIPTIONS = {
    "0": "The service request is processed successfully.",
    "1": "The balance is insufficient for the transaction.",
    "8": "Declined due to limit rule: would exceed the maximum balance.",
    "14": "The receiver is in an invalid state.",
    "17": "System internal error.",
    "2001": "The initiator information is invalid.",
    "2033": "The transaction receipt number cannot be found by the specified OriginatorConversationID.",
    "2040": "Credit Party customer type can't be supported by the service.",
    "8006": "The security credential is locked.",
}

_Url = Annotated[str, Meta(pattern=r"^https?://\S+$")]
_Text = Annotated[str, Meta(pattern=r"^[^&#@]{2,100}$")]


class InitiatorRequest(Struct, rename="pascal", forbid_unknown_fields=True, kw_only=True):
    initiator: str
    security_credential: str
    party_a: Annotated[str, Meta(pattern=r"^[0-9]{5,9}$")] | Annotated[int, Meta(ge=10**4, lt=10**9)]
    remarks: _Text
    timeout_url: _Url = field(name="QueueTimeOutURL")
    result_url: _Url = field(name="ResultURL")


class Payment(InitiatorRequest, kw_only=True):
    initiator: str = field(name="InitiatorName")
    reference: Annotated[str, Meta(min_length=1)] = field(name="OriginatorConversationID")
    command: Literal["BusinessPayment", "SalaryPayment", "PromotionPayment"] = field(name="CommandID")
    amount: Annotated[str, Meta(pattern=r"^[1-9][0-9]*$")] | Annotated[int, Meta(gt=0)]
    party_b: Annotated[str, Meta(pattern=r"^254[0-9]{9}$")] | Annotated[int, Meta(ge=254 * 10**9, lt=255 * 10**9)]
    occasion: str | None = None
    occassion: str | None = None


class StatusQuery(InitiatorRequest, kw_only=True):
    command: Literal["TransactionStatusQuery"] = field(name="CommandID")
    identifier_type: Literal["4", 4]
    reference: str = field(name="OriginalConversationID")
    receipt: str | None = field(name="TransactionID", default=None)
    occasion: str | None = None


class BalanceQuery(InitiatorRequest, kw_only=True):
    command: Literal["AccountBalance"] = field(name="CommandID")
    identifier_type: Literal["4", 4]


class _Transfer(Entry, kw_only=True):
    request: Payment
    refusal: str = ""  # the result code of one that was acknowledged, and never tried


class Mpesa(Vendor):
    name = "mpesa"
    credentials = CREDENTIALS
    options = {"short_code": SHORT_CODE}
    sample = Sample(
        country="KE", currency="KES", method="mobile_money", provider_code="", account="+254700000123", amount="1500"
    )

    def __init__(self) -> None:
        super().__init__()
        self._wrong_tries = Counter[Books]()

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ("GET", "/oauth/v1/generate", self._token),
            ("POST", "/mpesa/b2c/v3/paymentrequest", self.send),
            ("POST", "/mpesa/transactionstatus/v1/query", self.check),
            ("POST", "/mpesa/accountbalance/v1/query", self.if_authorised(self._balance)),
            ("GET", "/control/certificate", _certificate),
        ]

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        return vendor.bearer_token(request) in books.tokens

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        sent = msgspec.json.decode(body, type=Payment)
        amount = Decimal(sent.amount)
        return _Transfer(sent.reference, amount, "KES", str(sent.party_b), callback_url=sent.result_url, request=sent)

    def answer(self, answer: Answer, reference: str) -> web.Response:
        if answer in _ERRORS:
            return _error(*_ERRORS[answer])
        is_busy = answer is Answer.PROVIDER_CLOSED
        code, words = ("26", "System too busy.") if is_busy else ("0", "Accept the service request successfully.")
        return json_reply(conversation(reference) | {"ResponseCode": code, "ResponseDescription": words})

    def describe(self, entry: Entry) -> dict[str, object]:
        if entry.status is Status.PAID:
            parameters: dict[str, str | Decimal] = {
                "TransactionAmount": entry.amount,
                "TransactionReceipt": entry.receipt,
                "ReceiverPartyPublicName": f"{entry.account} - AMANI MFANO",
                "B2CRecipientIsRegisteredCustomer": "Y",
            }
            return result("0", parameters, reference=entry.reference, receipt=entry.receipt)
        if entry.status is Status.PENDING:
            return result("0", {}, reference=entry.reference, is_final=False)
        assert isinstance(entry, _Transfer)
        return result(entry.refusal or _FAILURES.get(entry.fault, "17"), {}, reference=entry.reference)

    async def call_back(self, entry: Entry) -> None:
        if entry.status is not Status.REVERSED:  # that is done by hand, and nobody is told
            await super().call_back(entry)

    async def check(self, request: web.Request, books: Books) -> web.Response:
        try:
            query = msgspec.json.decode(await request.read(), type=StatusQuery)
        except ValueError:
            return self.answer(Answer.MALFORMED, "")
        books.log("check", query.reference)

        async def act(fault: Fault) -> web.Response:
            entry = books.find(query.reference, fault)
            if isinstance(entry, _Transfer) and entry.refusal:  # it has no receipt
                entry = None
            code = self._initiator_refusal(books, query) or ("0" if entry else "2033")
            answer = result(code, _status(entry) if entry and code == "0" else {}, occasion=query.occasion or "")
            if fault is Fault.STALL:
                self.soon(0, self.post(query.timeout_url, query))
            elif fault is not Fault.LOSE_CALLBACK:
                self.soon(0, self.post(query.result_url, answer))
            return self.answer(Answer.ACCEPTED, "")

        return await self._serve(request, books, books.behaviour.checks, act)

    def _turn_away(self, request: web.Request, books: Books, fault: Fault) -> web.Response | None:
        response = super()._turn_away(request, books, fault)
        if response is None or fault is not Fault.RATE_LIMIT:
            return response
        throttled = _error("500.003.02", "Error Occurred: Spike Arrest Violation")
        throttled.headers["Retry-After"] = response.headers["Retry-After"]
        return throttled

    async def _take(self, books: Books, entry: Entry, fault: Fault) -> Answer:
        """Whatever gets past the gateway is acknowledged, and any refusal comes as its result."""
        assert isinstance(entry, _Transfer)
        if entry.reference in books.entries:
            return Answer.DUPLICATE
        entry.refusal = self._initiator_refusal(books, entry.request) or _amount_refusal(books, entry.amount)
        if not entry.refusal:
            if fault is Fault.STALL:
                self.soon(books.behaviour.late_seconds, self.post(entry.request.timeout_url, entry.request))
            return await super()._take(books, entry, fault)
        entry.status, books.entries[entry.reference] = Status.FAILED, entry
        self.soon(0, self.call_back(entry))
        return Answer.ACCEPTED

    def _initiator_refusal(self, books: Books, asking: InitiatorRequest) -> str:
        if self._wrong_tries[books] >= WRONG_TRIES_TO_LOCK:
            return "8006"
        given = asking.security_credential
        is_proved = given == CREDENTIALS["security_credential"] or vendor.rsa_decrypt(given) == PASSWORD.encode()
        if is_proved and (asking.initiator, str(asking.party_a)) == (CREDENTIALS["initiator"], SHORT_CODE):
            self._wrong_tries[books] = 0
            return ""
        self._wrong_tries[books] += 1
        return "2001"

    async def _token(self, request: web.Request, books: Books) -> web.Response:
        books.log("token", "")
        if request.query.get("grant_type") != "client_credentials":
            return _error("400.008.02", "Invalid grant type passed")
        if not vendor.has_basic_auth(request, CREDENTIALS["consumer_key"], CREDENTIALS["consumer_secret"]):
            return _error("400.008.01", "Invalid Authentication passed")
        books.tokens = {token := secrets.token_hex(14)}  # which kills the last
        return json_reply({"access_token": token, "expires_in": "3599"})

    async def _balance(self, request: web.Request, books: Books) -> web.Response:
        try:
            query = msgspec.json.decode(await request.read(), type=BalanceQuery)
        except ValueError:
            return self.answer(Answer.MALFORMED, "")
        books.log("balance", "")
        funds = books.stated_balance
        accounts = (
            "Working Account|KES|20000.00|20000.00|0.00|0.00"
            f"&Utility Account|KES|{funds + 40:.2f}|{funds:.2f}|40.00|0.00"
            "&Charges Paid Account|KES|-75.00|-75.00|0.00|0.00"
        )
        refusal = self._initiator_refusal(books, query)
        answer = result(refusal, {}) if refusal else result("0", {"AccountBalance": accounts})
        self.soon(0, self.post(query.result_url, answer))
        return self.answer(Answer.ACCEPTED, "")


def _error(code: str, message: str) -> web.Response:
    return json_reply({"requestId": secrets.token_hex(8), "errorCode": code, "errorMessage": message}, int(code[:3]))


def _amount_refusal(books: Books, amount: Decimal) -> str:
    return "2" if amount < MIN_AMOUNT else "3" if amount > MAX_AMOUNT else "" if books.can_afford(amount) else "1"


def _status(entry: Entry) -> dict[str, str]:
    return {
        "CreditPartyName": f"{entry.account} - AMANI MFANO",
        "OriginatorConversationID": entry.reference,
        "TransactionReason": "",
        "TransactionStatus": _STATUSES[entry.status],
        "Amount": str(entry.amount),
        "ReceiptNo": entry.receipt,
    }


async def _certificate(request: web.Request, books: Books) -> web.Response:
    return web.Response(text=vendor.rsa_certificate())


def conversation(reference: str) -> dict[str, str]:
    """A query has no id of the caller's, and is given one."""
    return {
        "OriginatorConversationID": reference or f"4410-{secrets.randbelow(10**7)}-1",
        "ConversationID": f"AG_20260310_{secrets.token_hex(10)}",
    }


def result(
    code: str,
    parameters: Mapping[str, str | Decimal | None],
    *,
    reference: str = "",
    receipt: str = "",
    occasion: str | None = None,
    is_final: bool = True,
) -> dict[str, object]:
    """`occasion` is a status query's."""
    named = {"QueueTimeoutURL": "https://internal.example/submit"} if occasion is None else {"Occasion": occasion}
    outer = {
        "ResultType": int(not is_final),
        "ResultCode": int(code),
        "ResultDesc": _DESCRIPTIONS.get(code, "Declined due to limit rule."),
        **conversation(reference),
        "TransactionID": receipt or "UCA0000000",  # even a failure has one
        "ReferenceData": {"ReferenceItem": _items(named)},
    }
    return {"Result": outer | ({"ResultParameters": {"ResultParameter": _items(parameters)}} if parameters else {})}


def _items(values: Mapping[str, str | Decimal | None]) -> object:
    """One item comes by itself, and not in a list."""
    items = [{"Key": key} | ({"Value": _wire(value)} if value else {}) for key, value in values.items()]
    return items[0] if len(items) == 1 else items


def _wire(value: str | Decimal) -> object:
    return Raw(f"{value:f}") if isinstance(value, Decimal) else value
