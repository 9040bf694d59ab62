"""pawaPay Merchant API v2, payouts."""

import base64
import hashlib
import re
import time
from decimal import Decimal
from urllib.parse import quote

import msgspec
import pycountry
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

from partners.adapters import base
from partners.adapters.base import Callback, CallingAdapter, Credentials, Instruction, Setting, Wallet
from partners.errors import ErrorCode
from partners.http import Request
from partners.readings import CallKind, Verdict
from partners.rules import Response, Rule, RuleTable, by_value
from partners.settings import DAY_SECONDS, PartnerSettings

MIN_MESSAGE_CHARACTERS = 4
MAX_MESSAGE_CHARACTERS = 22

_DIGESTS = {"sha-256": hashlib.sha256, "sha-512": hashlib.sha512}
_HASHES: dict[str, hashes.HashAlgorithm] = {
    "ecdsa-p256-sha256": hashes.SHA256(),
    "ecdsa-p384-sha384": hashes.SHA384(),
    "rsa-v1_5-sha256": hashes.SHA256(),
    "rsa-pss-sha512": hashes.SHA512(),
}

# What its replies mean.

_NOT_PERMITTED = {
    "NO_AUTHENTICATION": ErrorCode.AUTH,
    "AUTHENTICATION_ERROR": ErrorCode.AUTH,
    "AUTHORISATION_ERROR": ErrorCode.AUTH,
    "HTTP_SIGNATURE_ERROR": ErrorCode.AUTH,
    "PAYOUTS_NOT_ALLOWED": ErrorCode.AUTH,
}
_MALFORMED = {
    "INVALID_INPUT": ErrorCode.INVALID_REQUEST,
    "MISSING_PARAMETER": ErrorCode.INVALID_REQUEST,
    "UNSUPPORTED_PARAMETER": ErrorCode.INVALID_REQUEST,
    "INVALID_PARAMETER": ErrorCode.INVALID_REQUEST,
    "DUPLICATE_METADATA_FIELD": ErrorCode.INVALID_REQUEST,  # a repeated key, and no duplicate payout
}
_REJECTED = {
    "AMOUNT_OUT_OF_BOUNDS": ErrorCode.INVALID_REQUEST,
    "INVALID_AMOUNT": ErrorCode.INVALID_REQUEST,
    "INVALID_CURRENCY": ErrorCode.INVALID_REQUEST,
    "INVALID_PROVIDER": ErrorCode.INVALID_REQUEST,
    "INVALID_PHONE_NUMBER": ErrorCode.INVALID_ACCOUNT,
    "PROVIDER_TEMPORARILY_UNAVAILABLE": ErrorCode.PARTNER_OUTAGE,
    "PAWAPAY_WALLET_OUT_OF_FUNDS": ErrorCode.INSUFFICIENT_FUNDS,
}
_FAILED = {
    "RECIPIENT_NOT_FOUND": ErrorCode.INVALID_ACCOUNT,
    "WALLET_LIMIT_REACHED": ErrorCode.RECIPIENT_LIMIT,
    "RECIPIENT_LIMIT_REACHED": ErrorCode.RECIPIENT_LIMIT,
    "PAWAPAY_WALLET_OUT_OF_FUNDS": ErrorCode.INSUFFICIENT_FUNDS,
    "MANUALLY_CANCELLED": ErrorCode.DECLINED,  # a person stopped it, so it must not go out again by itself
    "UNSPECIFIED_FAILURE": ErrorCode.TRANSIENT,
    "UNKNOWN_ERROR": ErrorCode.TRANSIENT,
}
_LIVE = dict.fromkeys(["ACCEPTED", "PROCESSING", "ENQUEUED", "IN_RECONCILIATION"])

_PAYOUT_FIELDS = {
    "status": "status",
    "failureCode": "failureReason.failureCode",
    "message": "failureReason.failureMessage",
    "reference": "payoutId",
    "partner_reference": "providerTransactionId",
    "amount": "amount",
    "currency": "currency",
    "account": "recipient.accountDetails.phoneNumber",
}


def _payout_rules(when: dict[str, str]) -> list[Rule]:
    failed = {**when, "status": "FAILED"}
    return [
        Rule(Verdict.PAID, http=[200], when={**when, "status": "COMPLETED"}),
        *by_value(Verdict.ACCEPTED, "status", _LIVE, http=[200], when=when),
        *by_value(Verdict.FAILED, "failureCode", _FAILED, http=[200], when=failed),
        Rule(Verdict.FAILED, ErrorCode.UNRECOGNISED, http=[200], when=failed, confirm=True),
    ]


SEND = RuleTable(
    CallKind.SEND,
    _PAYOUT_FIELDS,
    [
        Rule(Verdict.ACCEPTED, http=[200], when={"status": "ACCEPTED"}),
        Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, http=[200], when={"status": "DUPLICATE_IGNORED"}),
        *by_value(Verdict.REFUSED, "failureCode", _REJECTED | _MALFORMED, http=[200], when={"status": "REJECTED"}),
        *by_value(Verdict.REFUSED, "failureCode", _NOT_PERMITTED, http=[401, 403]),
        *by_value(Verdict.REFUSED, "failureCode", _MALFORMED, http=[400]),
        # The payout may exist even when this reply says REJECTED.
        Rule(Verdict.UNKNOWN, ErrorCode.PARTNER_OUTAGE, when={"failureCode": "UNKNOWN_ERROR"}),
    ],
)

CHECK = RuleTable(
    CallKind.CHECK,
    {
        **{name: f"data.{path}" for name, path in _PAYOUT_FIELDS.items()},
        "search": "status",
        "refusal": "failureReason.failureCode",
    },
    [
        *_payout_rules({"search": "FOUND"}),
        Rule(Verdict.NOT_FOUND, http=[200], when={"search": "NOT_FOUND"}),
        *by_value(Verdict.UNKNOWN, "refusal", _NOT_PERMITTED, http=[401, 403]),
    ],
)

CALLBACK = RuleTable(
    CallKind.CALLBACK,
    _PAYOUT_FIELDS,
    [
        Rule(
            Verdict.FAILED, ErrorCode.TRANSIENT, when={"status": "FAILED", "failureCode": "UNKNOWN_ERROR"}, confirm=True
        ),
        *_payout_rules({}),
    ],
)


class _Wallet(msgspec.Struct):
    currency: str
    balance: Decimal


class _Balances(msgspec.Struct):
    balances: list[_Wallet]


class PawaPay(CallingAdapter):
    name = "pawapay"
    label = "pawaPay"
    addresses = {"Sandbox": "https://api.sandbox.pawapay.io", "Production": "https://api.pawapay.io"}
    credentials = (
        Setting("token", "API token", "From pawaPay's dashboard."),
        Setting(
            "callback_public_key",
            "Public key for callbacks",
            "In PEM. With it, a signed callback settles a payout. Without it, a callback prompts a check.",
            required=False,
            secret=False,
            proves_callbacks=True,
            lines=4,
        ),
    )
    defaults = PartnerSettings(
        not_found_final_seconds=900, refuses_duplicates_seconds=DAY_SECONDS, statement_lag_seconds=3600
    )
    reference_pattern = base.UUID_PATTERN
    methods = ("mobile_money",)
    needs_provider = True
    balance_is_per_country = True
    tables = {table.kind: table for table in (SEND, CHECK, CALLBACK)}

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {credentials['token']}"}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        account = {"phoneNumber": instruction.account.removeprefix("+"), "provider": instruction.provider_code}
        body = {
            "payoutId": instruction.reference,
            "amount": base.plain_amount(instruction.amount),
            "currency": instruction.currency,
            "recipient": {"type": "MMO", "accountDetails": account},
            "customerMessage": instruction.plain_narration(MAX_MESSAGE_CHARACTERS, MIN_MESSAGE_CHARACTERS),
            "clientReferenceId": instruction.short_reference,
        }
        return Request("POST", "/v2/payouts", json=body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/v2/payouts/{quote(reference, safe='')}")

    def is_signed(self, callback: Callback, credentials: Credentials) -> bool:
        public_key = credentials.get("callback_public_key")
        return bool(public_key and _has_valid_signature(callback, public_key))

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request | None:
        known = pycountry.countries.get(alpha_2=wallet.country)
        return Request("GET", f"/v2/wallet-balances?country={known.alpha_3}") if known else None

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        wallets = msgspec.json.decode(response.body, type=_Balances).balances
        balances = [each.balance for each in wallets if each.currency == wallet.currency]
        return sum(balances, Decimal(0)) if balances else None


def _has_valid_signature(callback: Callback, public_key_pem: str) -> bool:
    """By RFC 9421."""
    try:
        _check_signature(callback, public_key_pem)
    except (InvalidSignature, UnsupportedAlgorithm, KeyError, ValueError):
        return False
    return True


def _check_signature(callback: Callback, public_key_pem: str) -> None:
    signature_params = callback.headers["signature-input"].removeprefix("sig-pp=")
    covered, _, rest = signature_params.partition(")")
    components = re.findall(r'"([^"]+)"', covered)
    parameters = dict(re.findall(r';(\w+)="?([^";]*)', rest))
    digest_name, _, digest = callback.headers["content-digest"].partition("=")
    if (
        "content-digest" not in components
        or _DIGESTS[digest_name](callback.body).digest() != base64.b64decode(digest.strip(":"))
        or float(parameters.get("expires", "inf")) < time.time()
    ):
        raise InvalidSignature

    values = {**callback.headers, "@method": callback.method, "@authority": callback.authority, "@path": callback.path}
    lines = [f'"{name}": {values[name]}' for name in components]
    signed = "\n".join([*lines, f'"@signature-params": {signature_params}']).encode()
    signature = base64.b64decode(callback.headers["signature"].removeprefix("sig-pp=").strip(":"))
    hash_ = _HASHES[parameters["alg"]]
    key = serialization.load_pem_public_key(public_key_pem.encode())
    if isinstance(key, ec.EllipticCurvePublicKey):
        key.verify(_as_der(signature, key.key_size // 8), signed, ec.ECDSA(hash_))
    elif isinstance(key, rsa.RSAPublicKey):
        pss = padding.PSS(padding.MGF1(hash_), padding.PSS.AUTO)
        key.verify(signature, signed, pss if "pss" in parameters["alg"] else padding.PKCS1v15(), hash_)
    else:
        raise InvalidSignature


def _as_der(signature: bytes, size: int) -> bytes:
    """pawaPay's samples sign in DER, while the RFC asks for the two bare numbers. Both are taken."""
    if len(signature) != 2 * size:
        return signature
    return utils.encode_dss_signature(int.from_bytes(signature[:size]), int.from_bytes(signature[size:]))
