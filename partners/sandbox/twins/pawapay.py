"""A twin of pawaPay's v2 payouts API."""

import base64
import hashlib
import time
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec import Meta, Struct

from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.statements import Layout
from partners.sandbox.vendor import Answer, Handler, Sample, Vendor, json_reply

TOKEN = "sandbox-pawapay-token"
UUID4 = r"^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$"

_KEY = ec.derive_private_key(int.from_bytes(b"the sandbox's pawaPay"), ec.SECP256R1())
PUBLIC_KEY = _KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()

_REJECTIONS = {
    Answer.MALFORMED: (400, "INVALID_PARAMETER", "A field is missing, unknown or invalid"),
    Answer.BAD_CREDENTIALS: (403, "AUTHENTICATION_ERROR", "The API token is not valid"),
    Answer.NOT_PERMITTED: (403, "PAYOUTS_NOT_ALLOWED", "Payouts are not enabled for this account"),
    Answer.PROVIDER_CLOSED: (200, "PROVIDER_TEMPORARILY_UNAVAILABLE", "The provider is closed"),
    Answer.NO_FUNDS: (200, "PAWAPAY_WALLET_OUT_OF_FUNDS", "The wallet does not hold enough"),
}
_FAILURES = {
    Fault.NO_SUCH_ACCOUNT: ("RECIPIENT_NOT_FOUND", "The number is not with this provider"),
    Fault.RECIPIENT_LIMIT: ("WALLET_LIMIT_REACHED", "The recipient's wallet is at its limit"),
    Fault.BLOCKED: ("MANUALLY_CANCELLED", "The payout was cancelled"),
}
_STATUSES = {Status.PENDING: "PROCESSING", Status.PAID: "COMPLETED"}


class _Body(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class _Account(_Body):
    phone_number: Annotated[str, Meta(pattern=r"^[1-9][0-9]{6,14}$")]
    provider: Annotated[str, Meta(pattern=r"^[A-Z]+(_[A-Z]+)+$")]


class _Recipient(_Body):
    type: Literal["MMO"]
    account_details: _Account


class _Payout(_Body):
    payout_id: Annotated[str, Meta(pattern=UUID4)]
    amount: Annotated[str, Meta(pattern=r"^(0|[1-9][0-9]{0,17})(\.[0-9]{0,3}[1-9])?$")]
    currency: Annotated[str, Meta(pattern=r"^[A-Z]{3}$")]
    recipient: _Recipient
    customer_message: Annotated[str, Meta(pattern=r"^[A-Za-z0-9 ]{4,22}$")] = "Payout"
    client_reference_id: str = ""


class PawaPay(Vendor):
    name = "pawapay"
    credentials = {"token": TOKEN}
    sample = Sample(
        country="ZM",
        currency="ZMW",
        method="mobile_money",
        provider_code="MTN_MOMO_ZMB",
        account="+260760000123",
        amount="250.50",
    )
    layout = Layout.PAWAPAY

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ("POST", "/v2/payouts", self.send),
            ("GET", "/v2/payouts/{reference}", self.check),
            ("GET", "/v2/wallet-balances", self.if_authorised(self._balances)),
            ("GET", "/v2/public-key/http", self._public_key),
        ]

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        return request.headers.get("Authorization") == f"Bearer {TOKEN}"

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        payout = msgspec.json.decode(body, type=_Payout)
        account = payout.recipient.account_details
        return Entry(payout.payout_id, Decimal(payout.amount), payout.currency, account.phone_number, account.provider)

    def answer(self, answer: Answer, reference: str) -> web.Response:
        if answer is Answer.NOT_FOUND:
            return json_reply({"status": "NOT_FOUND"})
        if answer in _REJECTIONS:
            status, code, message = _REJECTIONS[answer]
            reason = {"failureCode": code, "failureMessage": message}
            return json_reply({"payoutId": reference or None, "status": "REJECTED", "failureReason": reason}, status)
        outcome = "ACCEPTED" if answer is Answer.ACCEPTED else "DUPLICATE_IGNORED"
        return json_reply({"payoutId": reference, "status": outcome, "created": datetime.now(UTC)})

    def describe(self, entry: Entry) -> dict[str, object]:
        described: dict[str, object] = {
            "payoutId": entry.reference,
            "status": _STATUSES.get(entry.status, "FAILED"),
            "amount": f"{entry.amount:.2f}",
            "currency": entry.currency,
            "recipient": {"type": "MMO", "accountDetails": {"phoneNumber": entry.account, "provider": entry.provider}},
        }
        if entry.status is Status.PAID:
            described["providerTransactionId"] = entry.receipt
        elif entry.status is not Status.PENDING:
            code, message = _FAILURES.get(entry.fault, ("UNSPECIFIED_FAILURE", "The provider gave no reason"))
            described["failureReason"] = {"failureCode": code, "failureMessage": message}
        return described

    def found(self, entry: Entry) -> web.Response:
        return json_reply({"status": "FOUND", "data": self.describe(entry)})

    def callback_headers(self, url: str, body: bytes) -> dict[str, str]:
        address, created = urlsplit(url), int(time.time())
        headers = {
            "signature-date": datetime.now(UTC).isoformat(),
            "content-digest": f"sha-512=:{base64.b64encode(hashlib.sha512(body).digest()).decode()}:",
            "content-type": "application/json; charset=UTF-8",
        }
        covered = {"@method": "POST", "@authority": address.netloc, "@path": address.path, **headers}
        names = " ".join(f'"{name}"' for name in covered)
        params = (
            f'({names});alg="ecdsa-p256-sha256";keyid="HTTP_EC_P256_KEY:1";created={created};expires={created + 60}'
        )
        text = "\n".join(f'"{name}": {value}' for name, value in {**covered, "@signature-params": params}.items())
        signature = base64.b64encode(_KEY.sign(text.encode(), ec.ECDSA(hashes.SHA256()))).decode()
        return {**headers, "signature-input": f"sig-pp={params}", "signature": f"sig-pp=:{signature}:"}

    async def _balances(self, request: web.Request, books: Books) -> web.Response:
        wallet = {
            "country": request.query.get("country", ""),
            "balance": f"{books.stated_balance:.2f}",
            "currency": books.behaviour.currency,
            "provider": "",
        }
        return json_reply({"balances": [wallet]})

    async def _public_key(self, request: web.Request, books: Books) -> web.Response:
        return json_reply([{"id": "HTTP_EC_P256_KEY:1", "key": PUBLIC_KEY}])
