"""Kestrel Pay, a made-up vendor that has no adapter of its own, for the `http` adapter to be pointed at."""

import base64
import hmac
import time
from decimal import Decimal
from typing import Annotated
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web
from msgspec import Meta, Struct, field

from partners.codes import EXPONENTS
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Handler, Sample, Vendor, bearer_token, json_reply

CREDENTIALS = {
    "client_id": "sandbox-kestrel-client",
    "client_secret": "sandbox-kestrel-secret",
    "callback_secret": "sandbox-kestrel-signing",
    "account_id": "M-4471",
}
OPTIONS = {
    "auth": "oauth2",
    "token_path": "/connect/token",
    "token_scope": "disburse",
    "token_client_auth": "form",
    "headers": "X-Kestrel-Merchant: {{credentials.account_id}}",
    "methods": "mobile_money",
    "send_path": "/rpc/order.place",
    "send_format": "form",
    "send_body": (
        "order[key] = {{reference_hex}}\n"
        "order[cents] = {{amount_minor}}\n"
        "order[ccy] = {{currency}}\n"
        "payee[phone] = {{account_national}}\n"
        "payee[label] = {{name}}\n"
        "notify = {{callback_url}}"
    ),
    "http_429": "refused",
    "refuses_duplicates_hours": "48",
    "check_method": "POST",
    "check_path": "/rpc/order.query",
    "check_body": '{"where": {"keys": ["{{reference_hex}}"]}}',
    "reference_at": "orders[0].key",
    "amount_at": "orders[0].sum.cents",
    "amount_units": "minor",
    "currency_at": "orders[0].sum.ccy",
    "partner_reference_at": "orders[0].slip",
    "message_at": "fault.text",
    "signature": "hmac",
    "signature_header": "X-Kestrel-Seal",
    "signature_hash": "sha512",
    "signature_encoding": "base64",
    "signature_prefix": "v2:",
    "signed_text": "{{timestamp}}~{{body}}",
    "timestamp_header": "X-Kestrel-Time",
    "balance_method": "GET",
    "balance_path": "/rpc/purse.list",
    "balance_at": "purses[].cents",
    "balance_currency_at": "purses[].ccy",
}

# Each with the verdict and the code that it deserves.
_STAGES = {
    10: ("accepted", None),
    70: ("paid", None),
    81: ("failed", "invalid_account"),
    82: ("failed", "recipient_limit"),
    83: ("failed", "declined"),
    89: ("failed", "transient"),
}
_FAILED_STAGES = {Fault.NO_SUCH_ACCOUNT: 81, Fault.RECIPIENT_LIMIT: 82, Fault.BLOCKED: 83}
_FAULTS = {
    Answer.BAD_CREDENTIALS: (401, 1001, "Who are you?"),
    Answer.NOT_PERMITTED: (200, 1002, "This merchant may not disburse."),
    Answer.MALFORMED: (200, 2001, "The order cannot be read."),
    Answer.DUPLICATE: (200, 2002, "That key is taken."),
    Answer.NO_FUNDS: (200, 3001, "The purse is too light."),
    Answer.PROVIDER_CLOSED: (200, 3002, "The network is asleep."),
    Answer.NOT_FOUND: (200, 4004, "No order has that key."),
}


def _rule(kind: str, status: int, path: str, value: int, verdict: str, code: str | None = None) -> dict[str, object]:
    rule: dict[str, object] = {"kind": kind, "equals": {path: str(value)}, "verdict": verdict}
    return rule | ({"code": code} if code else {}) | ({} if kind == "callback" else {"statuses": str(status)})


def _fault_rule(kind: str, answer: Answer, verdict: str, code: str | None = None) -> dict[str, object]:
    status, number, _ = _FAULTS[answer]
    return _rule(kind, status, "fault.no", number, verdict, code)


RULES = (
    _rule("send", 200, "orders[0].stage", 10, "accepted"),
    _fault_rule("send", Answer.DUPLICATE, "accepted", "duplicate"),
    _fault_rule("send", Answer.BAD_CREDENTIALS, "refused", "auth"),
    _fault_rule("send", Answer.NOT_PERMITTED, "refused", "auth"),
    _fault_rule("send", Answer.MALFORMED, "refused", "invalid_request"),
    _fault_rule("send", Answer.NO_FUNDS, "refused", "insufficient_funds"),
    _fault_rule("send", Answer.PROVIDER_CLOSED, "refused", "partner_outage"),
    _fault_rule("check", Answer.NOT_FOUND, "not_found"),
    _fault_rule("check", Answer.BAD_CREDENTIALS, "unknown", "auth"),
    *(
        _rule(kind, 200, "orders[0].stage", stage, *meaning)
        for kind in ("check", "callback")
        for stage, meaning in _STAGES.items()
    ),
)

_Key = Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]


class _Order(Struct, forbid_unknown_fields=True):
    key: _Key = field(name="order[key]")
    cents: Annotated[str, Meta(pattern="^[1-9][0-9]*$")] = field(name="order[cents]")
    currency: str = field(name="order[ccy]")
    phone: Annotated[str, Meta(pattern="^0[0-9]{8,10}$")] = field(name="payee[phone]")
    label: str = field(name="payee[label]")
    notify: str = ""


class _Where(Struct):
    keys: tuple[str]


class _Query(Struct):
    where: _Where


class Kestrel(Vendor):
    name = "http"
    credentials = CREDENTIALS
    options = OPTIONS
    rules = RULES
    sample = Sample(
        country="GH", currency="GHS", method="mobile_money", provider_code="", account="+233240000123", amount="250.50"
    )

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ("POST", "/connect/token", self._token),
            ("POST", "/rpc/order.place", self.send),
            ("POST", "/rpc/order.query", self.check),
            ("GET", "/rpc/purse.list", self.if_authorised(self._purses)),
        ]

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        is_merchant = request.headers.get("X-Kestrel-Merchant") == CREDENTIALS["account_id"]
        return is_merchant and bearer_token(request) in books.tokens

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        fields = parse_qsl(body.decode("ascii"), strict_parsing=True)
        order = msgspec.convert(dict(fields), _Order)
        is_form = request.content_type == "application/x-www-form-urlencoded"
        if not is_form or len(fields) != len(dict(fields)) or order.currency not in EXPONENTS:
            raise ValueError
        amount = Decimal(order.cents).scaleb(-EXPONENTS[order.currency])
        return Entry(order.key, amount, order.currency, order.phone, callback_url=order.notify)

    async def asked_about(self, request: web.Request) -> str:
        return msgspec.json.decode(await request.read(), type=_Query).where.keys[0]

    def answer(self, answer: Answer, reference: str) -> web.Response:
        if answer is Answer.ACCEPTED:
            return json_reply({"orders": [{"key": reference, "stage": 10}]})
        status, number, text = _FAULTS[answer]
        return json_reply({"fault": {"no": number, "text": text}}, status)

    def describe(self, entry: Entry) -> dict[str, object]:
        stage = {Status.PENDING: 10, Status.PAID: 70}.get(entry.status) or _FAILED_STAGES.get(entry.fault, 89)
        order = {"key": entry.reference, "stage": stage, "sum": _sum(entry.amount, entry.currency)}
        return {"orders": [order | ({"slip": entry.receipt} if entry.receipt else {})]}

    def callback_headers(self, url: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        seal = hmac.digest(CREDENTIALS["callback_secret"].encode(), f"{now}~".encode() + body, "sha512")
        headers = {"X-Kestrel-Time": now, "X-Kestrel-Seal": f"v2:{base64.b64encode(seal).decode()}"}
        return super().callback_headers(url, body) | headers

    async def _token(self, request: web.Request, books: Books) -> web.Response:
        books.log("token", "")
        client = {name: CREDENTIALS[name] for name in ("client_id", "client_secret")}
        if dict(await request.post()) != {"grant_type": "client_credentials", "scope": "disburse", **client}:
            return json_reply({"error": "invalid_client"}, 401)
        return json_reply({"access_token": books.issue_token(), "token_type": "Bearer", "expires_in": 900})

    async def _purses(self, request: web.Request, books: Books) -> web.Response:
        balance, currency = books.behaviour.balance, books.behaviour.currency
        # It keeps a purse in its home currency too.
        purses = {self.sample.currency: Decimal(10**9), currency: Decimal(10**9) if balance is None else balance}
        return json_reply({"purses": [_sum(amount, code) for code, amount in purses.items()]})


def _sum(amount: Decimal, currency: str) -> dict[str, object]:
    return {"ccy": currency, "cents": int(amount.scaleb(EXPONENTS[currency]))}
