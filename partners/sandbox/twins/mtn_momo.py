"""A twin of MTN MoMo's disbursements API."""

from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Handler, Sample, Vendor, bearer_token, has_basic_auth, json_reply

CREDENTIALS = {
    "api_user": "sandbox-mtn-user",
    "api_key": "sandbox-mtn-key",
    "subscription_key": "sandbox-mtn-subscription",
    "target_environment": "sandbox",
}

_ERRORS = {
    Answer.DUPLICATE: (409, "RESOURCE_ALREADY_EXIST", "Duplicated reference id."),
    Answer.NOT_FOUND: (404, "RESOURCE_NOT_FOUND", "Requested resource was not found."),
    Answer.NOT_PERMITTED: (500, "NOT_ALLOWED", "The account may not make transfers."),
    Answer.NO_FUNDS: (500, "NOT_ENOUGH_FUNDS", "The account does not hold enough."),
    Answer.PROVIDER_CLOSED: (503, "SERVICE_UNAVAILABLE", "Try again later."),
}
_BODILESS = {Answer.ACCEPTED: 202, Answer.MALFORMED: 400, Answer.BAD_CREDENTIALS: 401}
_REASONS = {
    Fault.NO_SUCH_ACCOUNT: "PAYEE_NOT_FOUND",
    Fault.RECIPIENT_LIMIT: "PAYEE_LIMIT_REACHED",
    Fault.BLOCKED: "PAYEE_NOT_ALLOWED_TO_RECEIVE",
}
_STATUSES = {Status.PENDING: "PENDING", Status.PAID: "SUCCESSFUL"}

_Note = Annotated[str, Meta(pattern=r"^[A-Za-z0-9 ]{0,160}$")]


class _Payee(Struct, rename="camel"):
    party_id_type: Literal["MSISDN"]
    party_id: Annotated[str, Meta(pattern=r"^[0-9]{7,15}$")]


class _Transfer(Struct, rename="camel"):
    amount: Annotated[str, Meta(pattern=r"^[0-9]+(\.[0-9]+)?$")]
    currency: str
    external_id: str
    payee: _Payee
    payer_message: _Note
    payee_note: _Note


class MtnMomo(Vendor):
    name = "mtn_momo"
    credentials = CREDENTIALS
    sample = Sample(
        country="ZM", currency="ZMW", method="mobile_money", provider_code="", account="+260760000123", amount="250.50"
    )

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ("POST", "/disbursement/token/", self._token),
            ("POST", "/disbursement/v1_0/transfer", self.send),
            ("GET", "/disbursement/v1_0/transfer/{reference}", self.check),
            ("GET", "/disbursement/v1_0/account/balance", self.if_authorised(self._balance)),
        ]

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        return _is_subscriber(request) and bearer_token(request) in books.tokens

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        transfer, reference = msgspec.json.decode(body, type=_Transfer), request.headers.get("X-Reference-Id", "")
        if UUID(reference).version != 4 or request.headers.get("X-Callback-Url") == "":
            raise ValueError
        return Entry(
            reference,
            Decimal(transfer.amount),
            transfer.currency,
            transfer.payee.party_id,
            external_id=transfer.external_id,
            callback_url=request.headers.get("X-Callback-Url", ""),
        )

    def answer(self, answer: Answer, reference: str) -> web.Response:
        if answer in _BODILESS:
            return web.Response(status=_BODILESS[answer])
        status, code, message = _ERRORS[answer]
        return json_reply({"code": code, "message": message}, status)

    def describe(self, entry: Entry) -> dict[str, object]:
        described: dict[str, object] = {
            "amount": entry.amount,
            "currency": entry.currency,
            "externalId": entry.external_id,
            "payee": {"partyIdType": "MSISDN", "partyId": entry.account},
            "status": _STATUSES.get(entry.status, "FAILED"),
        }
        if entry.status is Status.PAID:
            described["financialTransactionId"] = entry.receipt
        elif entry.status is not Status.PENDING:
            described["reason"] = _REASONS.get(entry.fault, "INTERNAL_PROCESSING_ERROR")
        return described

    async def _token(self, request: web.Request, books: Books) -> web.Response:
        books.log("token", "")
        if await request.read():
            return web.Response(status=400)
        if not _is_subscriber(request) or not has_basic_auth(request, CREDENTIALS["api_user"], CREDENTIALS["api_key"]):
            return json_reply({"error": "invalid_client"}, 401)
        return json_reply({"access_token": books.issue_token(), "token_type": "access_token", "expires_in": 3600})

    async def _balance(self, request: web.Request, books: Books) -> web.Response:
        return json_reply({"availableBalance": str(books.stated_balance), "currency": books.behaviour.currency})


def _is_subscriber(request: web.Request) -> bool:
    return (
        request.headers.get("Ocp-Apim-Subscription-Key") == CREDENTIALS["subscription_key"]
        and request.headers.get("X-Target-Environment") == CREDENTIALS["target_environment"]
    )
