"""A twin of Airtel Money's disbursements API, in its three versions."""

import re
from base64 import b64decode
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from msgspec import Meta, Raw, Struct

from partners.sandbox import vendor
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Handler, Sample, Vendor, json_reply

CREDENTIALS = {
    "client_id": "sandbox-airtel-client",
    "client_secret": "sandbox-airtel-secret",
    "encrypted_pin": "c2FuZGJveC1haXJ0ZWwtcGlu",
}
PIN = "4821"  # for those who encrypt it with /v1/rsa/encryption-keys
CURRENCIES = {"UG": "UGX", "ZM": "ZMW", "KE": "KES", "TZ": "TZS", "MW": "MWK", "RW": "RWF"}

_OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)
_REFUSALS = {
    Answer.DUPLICATE: "DP00900001017",
    Answer.MALFORMED: "DP00900001013",
    Answer.NOT_PERMITTED: "DP00900001010",
    Answer.PROVIDER_CLOSED: "DP00900001005",
    Answer.NO_FUNDS: "DP00900001007",
    Answer.NOT_FOUND: "DP00900001015",
}
_FAILURES = {
    Fault.NO_SUCH_ACCOUNT: "DP00900001012",
    Fault.RECIPIENT_LIMIT: "DP00900001003",
    Fault.BLOCKED: "DP00900001009",
}
_OUTCOMES = {Status.PENDING: ("TIP", "DP00900001006"), Status.PAID: ("TS", "DP00900001001")}
# By version: what a payee has besides its number, a transaction's type, and its id.
_FORMS = {
    "v1": (set[str](), "", r"[A-Za-z0-9-]{5,80}"),
    "v2": ({"currency"}, "B2C", r"[A-Za-z0-9]{5,80}"),
    "v3": ({"wallet_type"}, "B2C", r"[A-Za-z0-9]{5,64}"),
}


class _Transaction(Struct, forbid_unknown_fields=True):
    amount: Raw
    id: str
    type: Literal["", "B2C", "B2B"] = ""


class _Disbursement(Struct, forbid_unknown_fields=True):
    payee: dict[str, str]
    reference: Annotated[str, Meta(pattern=r"^[A-Za-z0-9]{4,64}$")]
    pin: str
    transaction: _Transaction


class _Transfer(Entry, kw_only=True):
    refusal: str = ""


class Airtel(Vendor):
    name = "airtel"
    credentials = CREDENTIALS
    options = {"country": "UG", "currency": "UGX", "balance": "query"}
    sample = Sample(
        country="UG", currency="UGX", method="mobile_money", provider_code="", account="+256750000123", amount="45000"
    )

    def __init__(self) -> None:
        super().__init__()
        self._refusing_similar: set[Books] = set()

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ("POST", "/auth/oauth2/token", _token),
            ("POST", "/standard/{version:v[12]}/disbursements/", self.send),
            ("POST", "/standard/{version:v3}/disbursements", self.send),
            ("GET", "/standard/{version:v[123]}/disbursements/{reference}", self.check),
            ("GET", "/standard/v2/users/balance", self.if_authorised(self._balance)),
            ("GET", "/standard/v2/users/balance/{type}", self.if_authorised(self._balance)),
            ("GET", "/v1/rsa/encryption-keys", _public_key),
            ("POST", "/control/refuse-similar", self._refuse_similar),
        ]

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        headers = request.headers
        has_wallet = (headers.get("X-Country"), headers.get("X-Currency")) in CURRENCIES.items()
        return has_wallet and vendor.bearer_token(request) in books.tokens

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        sent, currency = msgspec.json.decode(body, type=_Disbursement), request.headers.get("X-Currency", "")
        (payee_has, kind, id_form), transaction = _FORMS[request.match_info["version"]], sent.transaction
        amount = bytes(transaction.amount).decode()
        if not (
            request.content_type == "application/json"
            and (sent.payee.keys() - {"name"}, transaction.type) == ({"msisdn", *payee_has}, kind)
            and sent.payee.get("currency", currency) == currency
            and re.fullmatch("[1-9][0-9]{8}", sent.payee["msisdn"])
            and re.fullmatch(id_form, transaction.id)
            and re.fullmatch(r"[1-9][0-9]*" if currency == "UGX" else r"[0-9]+(\.[0-9]{1,2})?", amount)
        ):
            raise ValueError
        refusal = _pin_refusal(sent.pin) or _signature_refusal(request, body)
        return _Transfer(transaction.id, Decimal(amount), currency, sent.payee["msisdn"], refusal=refusal)

    def answer(self, answer: Answer, reference: str) -> web.Response:
        if answer is Answer.BAD_CREDENTIALS:
            return json_reply({"error": "invalid_token", "error_description": "The access token is invalid"}, 401)
        return _refusal(_REFUSALS[answer])

    def sent(self, answer: Answer, entry: Entry, books: Books) -> web.Response:
        assert isinstance(entry, _Transfer)
        if entry.refusal:
            return _refusal(entry.refusal)
        if answer is not Answer.ACCEPTED:
            return self.answer(answer, entry.reference)
        if entry.fault in (Fault.GLITCH, Fault.LOSE_CALLBACK):  # only an enquiry tells how it ended
            return json_reply(_outcome(entry, "TA", "DP00900001000"))
        return self.found(entry)

    def checked(self, request: web.Request, reference: str, entry: Entry | None) -> web.Response:
        if request.match_info["version"] == "v2" and request.query.get("transactionType") != "B2C":
            return self.answer(Answer.MALFORMED, reference)
        return super().checked(request, reference, entry)

    def describe(self, entry: Entry) -> dict[str, object]:
        return _outcome(entry, *_OUTCOMES.get(entry.status, ("TF", _FAILURES.get(entry.fault, "DP00900001005"))))

    async def call_back(self, entry: Entry) -> None:
        """Airtel has no callbacks for disbursements."""

    async def _take(self, books: Books, entry: Entry, fault: Fault) -> Answer:
        assert isinstance(entry, _Transfer)
        others = books.entries.values() if books in self._refusing_similar else ()
        if any((each.account, each.amount) == (entry.account, entry.amount) for each in others):
            entry.refusal = entry.refusal or "DP00900001011"
        return Answer.NOT_PERMITTED if entry.refusal else await super()._take(books, entry, fault)

    async def _refuse_similar(self, request: web.Request, books: Books) -> web.Response:
        self._refusing_similar.add(books)
        return json_reply({})

    async def _balance(self, request: web.Request, books: Books) -> web.Response:
        balance = books.stated_balance
        if request.match_info.get("type", request.query.get("type")) != "DISB":
            balance = Decimal(7)  # the collection wallet's
        data = {"balance": f"{balance:.2f}", "currency": request.headers["X-Currency"], "account_status": "Active"}
        return json_reply({"data": data, "status": {"code": "200", "success": True, "response_code": "DP02100000001"}})


def _outcome(entry: Entry, status: str, code: str) -> dict[str, object]:
    """It names neither the amount nor the payee."""
    transaction = {"id": entry.reference, "status": status}
    if status == "TS":
        transaction |= {"reference_id": entry.receipt, "airtel_money_id": f"disbursement-SANDBOX-{entry.reference}"}
    outer = {"code": "200", "success": status == "TS", "response_code": code, "result_code": "ESB000010"}
    return {"data": {"transaction": transaction}, "status": outer}


def _refusal(code: str) -> web.Response:
    if code.startswith("ROUTER"):
        return json_reply({"status_code": code, "status_message": "The PIN was not accepted"}, 400)
    return json_reply({"status": {"code": "400", "success": False, "response_code": code, "message": "Not processed"}})


def _pin_refusal(pin: str) -> str:
    decrypted = (vendor.rsa_decrypt(pin, scheme) for scheme in (None, _OAEP))
    is_right = pin == CREDENTIALS["encrypted_pin"] or PIN.encode() in decrypted
    return "" if is_right else "ROUTER115"


def _signature_refusal(request: web.Request, body: bytes) -> str:
    """A signature is checked where there is one."""
    if "x-signature" not in request.headers:
        return ""
    try:
        key, iv = map(b64decode, vendor.rsa_decrypt(request.headers.get("x-key", "")).split(b":"))
        decryptor = Cipher(algorithms.AES256(key), modes.CBC(iv)).decryptor()
        plain = decryptor.update(b64decode(request.headers["x-signature"]))
    except ValueError:
        plain = b""
    filler = 16 - len(body) % 16
    return "" if plain == body + bytes([filler]) * filler else "DP00900001016"


async def _token(request: web.Request, books: Books) -> web.Response:
    books.log("token", "")
    client = {name: CREDENTIALS[name] for name in ("client_id", "client_secret")}
    if msgspec.json.decode(await request.read()) != client | {"grant_type": "client_credentials"}:
        return json_reply({"error": "invalid_client", "error_description": "Invalid client authentication"}, 400)
    return json_reply({"access_token": books.issue_token(), "token_type": "bearer", "expires_in": "180"})


async def _public_key(request: web.Request, books: Books) -> web.Response:
    return json_reply({"data": {"key_id": 1, "key": vendor.rsa_public_key()}})
