"""Paystack transfers."""

import re
from decimal import Decimal
from urllib.parse import quote

import msgspec

from partners.adapters import base
from partners.adapters.base import Callback, CallingAdapter, Credentials, Demands, Instruction, Setting, Wallet
from partners.adapters.crypto import has_hmac
from partners.adapters.listings import fields_within, only_if
from partners.codes import EXPONENTS, Corridor
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.readings import CallKind, Verdict
from partners.rules import CLIENT_ERRORS, Response, Rule, RuleTable, by_value, by_words
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_REASON_CHARACTERS = 100

_RECIPIENT_TYPES = {
    Corridor("NG", "NGN", "bank"): "nuban",
    Corridor("GH", "GHS", "bank"): "ghipss",
    Corridor("GH", "GHS", "mobile_money"): "mobile_money",
    Corridor("KE", "KES", "bank"): "kepss",
    Corridor("KE", "KES", "mobile_money"): "mobile_money",
    Corridor("ZA", "ZAR", "bank"): "basa",
}
_CORRIDORS = "Paystack pays banks in NG, GH, KE and ZA, and wallets in GH and KE, each in the country's own currency."

# What its replies mean.

_REFUSED = {
    "invalid_transfer_recipient": ErrorCode.INVALID_ACCOUNT,
    "missing_params": ErrorCode.INVALID_REQUEST,
    "insufficient_balance": ErrorCode.INSUFFICIENT_FUNDS,
    "transfer_unavailable": ErrorCode.AUTH,
    "rate_limited": ErrorCode.RATE_LIMIT,
}
# Older replies have no code.
_REFUSED_IN_WORDS = {
    "Recipient specified is invalid": ErrorCode.INVALID_ACCOUNT,
    "Could not resolve account name": ErrorCode.INVALID_ACCOUNT,
    "balance is not enough": ErrorCode.INSUFFICIENT_FUNDS,
    "cannot initiate third party payouts": ErrorCode.AUTH,
    "IP address": ErrorCode.AUTH,
}
_LIVE = dict.fromkeys(["pending", "otp", "received"])
# Paystack gives no cause. A reversal is a failure here: the policy makes it a return if a payment came first.
_FAILED_VAGUELY = {"failed": ErrorCode.TRANSIENT, "reversed": ErrorCode.TRANSIENT}
# The account's own approval stopped these, so they must not go out again by themselves, here or elsewhere.
_UNAPPROVED = {
    "abandoned": ErrorCode.INVALID_REQUEST,
    "blocked": ErrorCode.INVALID_REQUEST,
    "rejected": ErrorCode.DECLINED,
}

_ERROR = {"ok": "false"}
_ENVELOPE = {"ok": "status", "code": "code", "type": "type", "error": "message"}
_TRANSFER = fields_within(
    "data",
    {
        "status": "status",
        "reference": "reference",
        "partner_reference": "session.id || transfer_code",
        "minor_amount": "amount",
        "currency": "currency",
        # A wallet's number comes back in local form, which is not ours.
        "account": only_if(
            "contains(['nuban', 'ghipss', 'kepss', 'basa'], recipient.type)", "recipient.details.account_number"
        ),
    },
)
_FIELDS = _ENVELOPE | _TRANSFER | {"message": f"data.gateway_response || {only_if('!data', 'message')}"}


def _transfer_rules(when: dict[str, str]) -> list[Rule]:
    return [
        Rule(Verdict.PAID, http=[200], when={**when, "status": "success"}),
        *by_value(Verdict.ACCEPTED, "status", _LIVE, http=[200], when=when),
        *by_value(Verdict.FAILED, "status", _FAILED_VAGUELY, http=[200], when=when, confirm=True),
        *by_value(Verdict.FAILED, "status", _UNAPPROVED, http=[200], when=when),
    ]


_REFUSALS = [
    *by_value(Verdict.REFUSED, "code", _REFUSED, http=range(200, 500), when=_ERROR),
    *by_words(Verdict.REFUSED, "error", _REFUSED_IN_WORDS, http=CLIENT_ERRORS, when=_ERROR),
    Rule(Verdict.REFUSED, ErrorCode.AUTH, [401], _ERROR),
]
_FAULTS = [Rule(Verdict.UNKNOWN, ErrorCode.TRANSIENT, CLIENT_ERRORS, {**_ERROR, "type": "processor_error"})]

SEND = RuleTable(
    CallKind.SEND,
    _FIELDS,
    [
        # This reply advises a new reference, which would pay twice. Its HTTP status is not documented.
        Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, when={**_ERROR, "code": "duplicate_transfer_reference"}),
        Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, when=_ERROR, contains={"error": "Reference already exists"}),
        *_transfer_rules({"ok": "true"}),
        *_REFUSALS,
        *_FAULTS,
    ],
)

# Registering moves no money, so only the code matters. Any other refusal of it would meet the same answer again.
RECIPIENT = RuleTable(
    CallKind.SEND,
    _FIELDS,
    [
        *_REFUSALS,
        *_FAULTS,
        Rule(Verdict.REFUSED, ErrorCode.INVALID_ACCOUNT, [400, 422], _ERROR, contains={"error": "resolve account"}),
        Rule(Verdict.REFUSED, ErrorCode.INVALID_ACCOUNT, [400, 422], _ERROR, contains={"error": "account number"}),
        Rule(Verdict.REFUSED, ErrorCode.INVALID_REQUEST, [400, 422], _ERROR),
        Rule(Verdict.REFUSED, ErrorCode.AUTH, [403], _ERROR),
    ],
)

CHECK = RuleTable(
    CallKind.CHECK,
    _FIELDS,
    [
        *_transfer_rules({"ok": "true"}),
        Rule(Verdict.NOT_FOUND, http=[404], when={**_ERROR, "error": "Transfer not found"}),
        Rule(Verdict.UNKNOWN, ErrorCode.AUTH, [401], _ERROR),
        Rule(Verdict.UNKNOWN, ErrorCode.AUTH, CLIENT_ERRORS, _ERROR, contains={"error": "IP address"}),
        *_FAULTS,
    ],
)

# Money coming in is signed alike and says "success" too, under a reference that its payer may choose.
_IS_TRANSFER = "starts_with(event || '', 'transfer.')"
CALLBACK = RuleTable(CallKind.CALLBACK, fields_within(only_if(_IS_TRANSFER, "@"), _FIELDS), _transfer_rules({}))


class _Account(msgspec.Struct):
    bank_code: str


class _Recipient(msgspec.Struct):
    recipient_code: str
    details: _Account


class _Registered(msgspec.Struct):
    data: _Recipient


class _Balance(msgspec.Struct):
    currency: str
    balance: Decimal


class _Balances(msgspec.Struct):
    data: list[_Balance]


class Paystack(CallingAdapter):
    name = "paystack"
    label = "Paystack"
    own_id_pattern = re.compile("TRF_.+")
    addresses = {"Test and live": "https://api.paystack.co"}
    credentials = (
        Setting(
            "secret_key",
            "Secret key",
            "From the API keys in Paystack's dashboard. It starts with sk_test_ or sk_live_, and also signs callbacks.",
        ),
    )
    defaults = PartnerSettings(refuses_duplicates_seconds=DAY_SECONDS, max_per_second=10)
    reference_pattern = re.compile("[a-z0-9_-]{16,50}")
    methods = ("bank", "mobile_money")
    needs_provider = True
    tables = {table.kind: table for table in (SEND, CHECK, CALLBACK)}

    def demands(self, corridor: Corridor) -> Demands:
        if corridor not in _RECIPIENT_TYPES:
            raise ValueError(_CORRIDORS)
        return Demands()

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {credentials['secret_key']}"}

    def recipient_request(self, instruction: Instruction, credentials: Credentials) -> Request:
        corridor = Corridor(instruction.country, instruction.currency, instruction.method)
        if corridor not in _RECIPIENT_TYPES:
            raise PartnerError(ErrorCode.INVALID_REQUEST, _CORRIDORS)
        body = {
            "type": _RECIPIENT_TYPES[corridor],
            "name": instruction.name,
            "account_number": base.local_account(instruction),
            "bank_code": instruction.provider_code,
            "currency": instruction.currency,
        }
        return Request("POST", "/transferrecipient", json=body)

    def read_recipient(self, response: Response, instruction: Instruction) -> str:
        try:
            recipient = msgspec.json.decode(response.body, type=_Registered).data
        except msgspec.DecodeError:
            recipient = None
        if recipient is None or response.status not in (200, 201):
            raise RECIPIENT.read(response).error or PartnerError(ErrorCode.UNRECOGNISED)
        # A known account number gets its old record back, and two banks may use the same number.
        if recipient.details.bank_code.upper() != instruction.provider_code.upper():
            raise PartnerError(ErrorCode.INVALID_ACCOUNT, "Paystack has this account number saved for another bank.")
        return recipient.recipient_code

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        body = {
            "source": "balance",
            "amount": base.minor_units(instruction.amount, instruction.currency),
            "currency": instruction.currency,
            "recipient": instruction.recipient_id,
            "reference": instruction.reference,
            "reason": instruction.plain_narration(MAX_REASON_CHARACTERS),
        }
        return Request("POST", "/transfer", json=body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/transfer/verify/{quote(reference, safe='')}")

    def is_signed(self, callback: Callback, credentials: Credentials) -> bool:
        # The account's other events come to the same address. Counted as signed, they would be kept for ever.
        is_ours = bool(self.callback_reference(callback))
        return is_ours and has_hmac(callback, "x-paystack-signature", credentials["secret_key"], "sha512")

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", "/balance")

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        balances = msgspec.json.decode(response.body, type=_Balances).data
        held = (each.balance for each in balances if each.currency == wallet.currency)
        return next((balance.scaleb(-EXPONENTS[wallet.currency]) for balance in held), None)
