"""Someone else's adapter and twin, written against 0.1.0. Never edit it to follow a rename: its author would not."""

import hmac
import secrets
from decimal import Decimal

import msgspec

from partners.adapters.base import UUID_PATTERN, CallingAdapter, Corridor, Demands, Setting, minor_units, plain_words
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable, by_value
from partners.sandbox.books import Entry, Status
from partners.sandbox.vendor import Answer, Sample, Vendor, json_reply
from partners.terms import DAY_SECONDS, Terms

FIELDS = {"stage": "stage", "error": "error", "reference": "key", "minor_amount": "cents", "currency": "ccy"}
OUTCOMES = [
    Rule(Verdict.PAID, http=[200], when={"stage": "done"}),
    Rule(Verdict.ACCEPTED, http=[200], when={"stage": "busy"}),
    Rule(Verdict.FAILED, ErrorCode.INVALID_ACCOUNT, http=[200], when={"stage": "bounced"}),
]
REFUSALS = {"BAD_CREDENTIALS": ErrorCode.AUTH, "MALFORMED": ErrorCode.INVALID_REQUEST}
SEND_RULES = [
    Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, http=[400], when={"error": "DUPLICATE"}),
    *by_value(Verdict.REFUSED, "error", REFUSALS, http=[400, 401]),
]
NOT_FOUND = Rule(Verdict.NOT_FOUND, http=[400], when={"error": "NOT_FOUND"})


class Acme(CallingAdapter):
    name, label = "acme", "Acme"
    credentials = (Setting("key", "Key"),)
    options = (Setting("speed", "Speed", default="slow", choices={"slow": "Slow", "fast": "Fast"}),)
    defaults = Terms(refuses_duplicates_seconds=DAY_SECONDS, not_found_final_seconds=600)
    reference_pattern = UUID_PATTERN
    methods = ("bank",)
    tables = {
        CallKind.SEND: RuleTable(CallKind.SEND, FIELDS, [*OUTCOMES, *SEND_RULES]),
        CallKind.CHECK: RuleTable(CallKind.CHECK, FIELDS, [*OUTCOMES, NOT_FOUND]),
        CallKind.CALLBACK: RuleTable(CallKind.CALLBACK, FIELDS, OUTCOMES),
    }

    def demands(self, corridor):
        if corridor != Corridor("NG", "NGN", "bank"):
            raise ValueError("Acme pays only banks in Nigeria.")
        return Demands()

    def token_request(self, credentials):
        return Request("POST", "/token", json={"key": credentials["key"]})

    def headers(self, credentials, token):
        return {"Authorization": f"Bearer {token}"}

    def recipient_request(self, instruction, credentials):
        return Request("POST", "/payees", json={"account": instruction.account})

    def read_recipient(self, response, instruction):
        if response.status != 200:
            raise PartnerError(ErrorCode.TRANSIENT)
        return msgspec.json.decode(response.body)["payee"]

    def send(self, instruction, credentials, callback_url):
        order = {
            "key": instruction.reference,
            "cents": minor_units(instruction.amount, instruction.currency),
            "payee": instruction.recipient_id,
            "memo": plain_words(instruction.narration, 20),
            "speed": self.chosen["speed"],
            "notify": callback_url,
        }
        return Request("POST", "/orders", json=order)

    def check(self, reference, credentials, callback_url):
        return Request("GET", f"/orders/{reference}")

    def is_signed(self, callback, credentials):
        return callback.headers.get("x-seal") == hmac.digest(credentials["key"].encode(), callback.body, "sha256").hex()

    def balance_request(self, wallet, credentials, callback_url):
        return Request("GET", "/balance")

    def read_balance(self, response, wallet, credentials):
        return Decimal(msgspec.json.decode(response.body)["balance"])


class AcmeTwin(Vendor):
    name = "acme"
    credentials = {"key": "sandbox-acme-key"}
    options = {"speed": "fast"}
    sample = Sample(country="NG", currency="NGN", method="bank", provider_code="", account="0123400017", amount="50.25")

    def routes(self):
        return [
            ("POST", "/token", self._token),
            ("POST", "/payees", self._payee),
            ("POST", "/orders", self.send),
            ("GET", "/orders/{reference}", self.check),
            ("GET", "/balance", self._balance),
        ]

    def is_authorised(self, request, books):
        return request.headers.get("Authorization", "").removeprefix("Bearer ") in books.tokens

    def read_transfer(self, request, body):
        order = msgspec.json.decode(body)
        amount, account = Decimal(order["cents"]).scaleb(-2), order["payee"].removeprefix("payee-")
        return Entry(order["key"], amount, "NGN", account, callback_url=order["notify"])

    def answer(self, answer, reference):
        if answer is Answer.ACCEPTED:
            return json_reply({"key": reference, "stage": "busy"})
        return json_reply({"error": answer.name}, 401 if answer is Answer.BAD_CREDENTIALS else 400)

    def describe(self, entry):
        stage = {Status.PENDING: "busy", Status.PAID: "done"}.get(entry.status, "bounced")
        return {"key": entry.reference, "stage": stage, "cents": int(entry.amount * 100), "ccy": entry.currency}

    def callback_headers(self, url, body):
        return {"X-Seal": hmac.digest(self.credentials["key"].encode(), body, "sha256").hex()}

    async def _token(self, request, books):
        books.tokens.add(token := secrets.token_hex(16))
        return json_reply({"access_token": token, "expires_in": 600})

    async def _payee(self, request, books):
        return json_reply({"payee": f"payee-{(await request.json())['account']}"})

    async def _balance(self, request, books):
        return json_reply({"balance": books.behaviour.balance or 0})
