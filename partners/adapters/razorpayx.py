"""RazorpayX payouts to bank accounts, each made with one composite request."""

import re
from dataclasses import replace
from decimal import Decimal
from urllib.parse import urlencode

import msgspec
from anyascii import anyascii

from partners.adapters import base
from partners.adapters.base import Callback, CallingAdapter, Credentials, Demands, Instruction, Setting, Wallet
from partners.adapters.crypto import has_hmac
from partners.adapters.listings import SEVERAL_ROWS, fields_within, listing_fields, only_if
from partners.codes import EXPONENTS, Corridor
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.readings import CallKind, Verdict
from partners.rules import CLIENT_ERRORS, Response, Rule, RuleTable, by_value, by_words
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_IMPS_RUPEES = 500_000
MAX_NARRATION_CHARACTERS = 30
MIN_NAME_CHARACTERS = 4
MAX_HOLDER_CHARACTERS = 120
MAX_CONTACT_CHARACTERS = 50

_IFSC = re.compile("[A-Z]{4}0[A-Z0-9]{6}")

# What its replies mean.

BANK_FAULT_SECONDS = 1800  # as RazorpayX advises

_LIVE = dict.fromkeys(["pending", "queued", "scheduled", "processing"])
# A person stopped it, so it must not go out again by itself.
_STOPPED = dict.fromkeys(["cancelled", "rejected"], ErrorCode.DECLINED)
# One failure is told by both, in either order. The policy makes it a return if a payment came first.
_UNPAID = ("failed", "reversed")
_REASONS = {
    "bank_account_closed": ErrorCode.INVALID_ACCOUNT,
    "bank_account_frozen": ErrorCode.INVALID_ACCOUNT,
    "bank_account_invalid": ErrorCode.INVALID_ACCOUNT,
    "beneficiary_account_dormant": ErrorCode.INVALID_ACCOUNT,
    "beneficiary_account_invalid": ErrorCode.INVALID_ACCOUNT,
    "beneficiary_bank_rejected": ErrorCode.INVALID_ACCOUNT,
    "beneficiary_vpa_invalid": ErrorCode.INVALID_ACCOUNT,
    "invalid_beneficiary": ErrorCode.INVALID_ACCOUNT,
    "invalid_ifsc_code": ErrorCode.INVALID_ACCOUNT,
    "transaction_limit_exceeded": ErrorCode.RECIPIENT_LIMIT,
    "imps_not_allowed": ErrorCode.INVALID_REQUEST,
    "amount_limit_exhausted": ErrorCode.INVALID_REQUEST,
    "amount_limit_exhausted_neft": ErrorCode.INVALID_REQUEST,
    "insufficient_funds": ErrorCode.INSUFFICIENT_FUNDS,
    "gateway_down": ErrorCode.PARTNER_OUTAGE,
    "server_error_temporary": ErrorCode.TRANSIENT,
}
# Trouble at one recipient's bank is no outage of the partner. The timeouts are past: the payout has failed.
_BANK_FAULTS = {
    "beneficiary_bank_failure": ErrorCode.TRANSIENT,
    "beneficiary_bank_offline": ErrorCode.TRANSIENT,
    "beneficiary_bank_technical_error": ErrorCode.TRANSIENT,
    "beneficiary_psp_offline": ErrorCode.TRANSIENT,
    "npci_beneficiary_timeout": ErrorCode.TRANSIENT,
    "gateway_technical_error": ErrorCode.TRANSIENT,
    "gateway_timeout": ErrorCode.TRANSIENT,
}
_EVERY_STATUS = dict.fromkeys([*_LIVE, *_STOPPED, *_UNPAID, "processed"])

# These stop every call until our account or its settings are mended.
_OUR_ACCOUNT = dict.fromkeys(["from this IP are not allowed", "requested URL was not found"], ErrorCode.AUTH)
_REFUSED_IN_WORDS = {
    "does not have enough balance": ErrorCode.INSUFFICIENT_FUNDS,
    "Idempotency key is missing": ErrorCode.INVALID_REQUEST,
}

_BAD_REQUEST = {"code": "BAD_REQUEST_ERROR"}
_ERROR_FIELDS = {
    "code": "error.code",
    "error": "error.description",
    "error_reason": "error.reason",
    "error_field": "error.field",
}
_PAYOUT_FIELDS = {
    "status": "status",
    "reason": "status_details.reason",
    "message": "status_details.description",
    "reference": "reference_id",
    "partner_reference": "utr || id",
    "minor_amount": "amount",
    "currency": "currency",
    "account": "fund_account.bank_account.account_number",
}


def _failures(status: str) -> list[Rule]:
    when = {"status": status}
    faults = by_value(Verdict.FAILED, "reason", _BANK_FAULTS, http=[200], when=when, confirm=True)
    return [
        *by_value(Verdict.FAILED, "reason", _REASONS, http=[200], when=when),
        *(replace(rule, delay=BANK_FAULT_SECONDS) for rule in faults),
        # Also server_error, for which RazorpayX says to ask its support.
        Rule(Verdict.FAILED, ErrorCode.UNRECOGNISED, http=[200], when=when, confirm=True),
    ]


def _errors(verdict: Verdict, codes: dict[str, ErrorCode]) -> list[Rule]:
    return [
        Rule(verdict, ErrorCode.AUTH, [401], _BAD_REQUEST),
        *by_words(verdict, "error", codes, http=CLIENT_ERRORS, when=_BAD_REQUEST),
    ]


_PAYOUT = [
    Rule(Verdict.PAID, http=[200], when={"status": "processed"}),
    *by_value(Verdict.ACCEPTED, "status", _LIVE, http=[200]),
    *by_value(Verdict.FAILED, "status", _STOPPED, http=[200]),
    *(rule for status in _UNPAID for rule in _failures(status)),
]
_INVALID = {"error_reason": "input_validation_failed"}

SEND = RuleTable(
    CallKind.SEND,
    _PAYOUT_FIELDS | _ERROR_FIELDS | {"message": "error.description"},
    [
        # A repeated key gets the first payout back, perhaps with its status of that time.
        *by_value(Verdict.ACCEPTED, "status", _EVERY_STATUS, http=[200]),
        Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, contains={"error": "Different request body sent for the same"}),
        *_errors(Verdict.REFUSED, _OUR_ACCOUNT | _REFUSED_IN_WORDS),
        Rule(Verdict.REFUSED, ErrorCode.INSUFFICIENT_FUNDS, CLIENT_ERRORS, {"error_reason": "insufficient_funds"}),
        Rule(Verdict.REFUSED, ErrorCode.INVALID_ACCOUNT, [400], _INVALID, contains={"error_field": "ifsc"}),
        Rule(Verdict.REFUSED, ErrorCode.INVALID_ACCOUNT, [400], _INVALID, contains={"error": "Invalid IFSC"}),
        Rule(Verdict.REFUSED, ErrorCode.INVALID_REQUEST, [400], _INVALID),
    ],
)

_LISTED = listing_fields(
    _PAYOUT_FIELDS,
    rows="items",
    more="count && count != length(items)",
    by_id=only_if("entity == 'payout'", "@"),
    error="error.description",
)
CHECK = RuleTable(
    CallKind.CHECK,
    _LISTED | _ERROR_FIELDS | {"entity": "entity"},
    [
        SEVERAL_ROWS,
        *_PAYOUT,
        Rule(Verdict.NOT_FOUND, http=[200], when={"entity": "collection", "rows": "none"}),
        *_errors(Verdict.UNKNOWN, _OUR_ACCOUNT),
    ],
)

CALLBACK = RuleTable(CallKind.CALLBACK, fields_within("payload.payout.entity", _PAYOUT_FIELDS), _PAYOUT)


class _Account(msgspec.Struct):
    account_number: str
    currency: str
    available_amount: Decimal


class _Accounts(msgspec.Struct):
    items: list[_Account]


class RazorpayX(CallingAdapter):
    name = "razorpayx"
    label = "RazorpayX"
    own_id_pattern = re.compile("pout_.+")
    addresses = {"Test and live": "https://api.razorpay.com"}
    version_path = "/v1"
    credentials = (
        Setting(
            "key_id", "Key id", "From the dashboard's API keys. It starts with rzp_test_ or rzp_live_.", secret=False
        ),
        Setting("key_secret", "Key secret", "Shown once, when the key is made."),
        Setting(
            "account_number",
            "Source account number",
            "Your RazorpayX account that pays. Test and live have different ones.",
            secret=False,
            names_account=True,
        ),
        Setting(
            "webhook_secret",
            "Webhook secret",
            "The one you gave the webhook. With it, a signed callback settles a payout. Otherwise a check does.",
            required=False,
        ),
    )
    options = (
        Setting(
            "mode",
            "Transfer mode",
            "NEFT and RTGS may wait for banking hours. RazorpayX refuses an amount outside the mode's limits.",
            default="auto",
            choices={
                "auto": "IMPS up to ₹500,000, and RTGS above",
                "IMPS": "Always IMPS",
                "NEFT": "Always NEFT",
                "RTGS": "Always RTGS",
            },
        ),
        Setting("purpose", "Purpose", "One that your RazorpayX dashboard lists.", default="payout"),
    )
    defaults = PartnerSettings(
        refuses_duplicates_seconds=7 * DAY_SECONDS, not_found_final_seconds=3600, max_per_second=5
    )
    reference_pattern = re.compile("(?!pout_).{1,40}")  # and not RazorpayX's own id
    methods = ("bank",)
    tables = {table.kind: table for table in (SEND, CHECK, CALLBACK)}

    def demands(self, corridor: Corridor) -> Demands:
        if corridor != Corridor("IN", "INR", "bank"):
            raise ValueError("RazorpayX pays only INR, to banks in IN.")
        return Demands(details=("recipient.details.ifsc",))

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return {"Authorization": base.basic_authorisation(credentials["key_id"], credentials["key_secret"])}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        account = {
            "name": _name(instruction.name, MAX_HOLDER_CHARACTERS),
            "ifsc": _ifsc(instruction),
            "account_number": instruction.account,
        }
        contact = {"name": _name(instruction.name, MAX_CONTACT_CHARACTERS), "type": "customer"}
        body = {
            "account_number": credentials["account_number"],
            "amount": base.minor_units(instruction.amount, instruction.currency),
            "currency": instruction.currency,
            "mode": self._mode(instruction.amount),
            "purpose": self.chosen["purpose"],
            "fund_account": {"account_type": "bank_account", "bank_account": account, "contact": contact},
            "queue_if_low_balance": False,  # a queued payout could go out by itself for three months
            "reference_id": instruction.reference,
            "narration": instruction.plain_narration(MAX_NARRATION_CHARACTERS),
        }
        # Only the key guards against a second payment, and only the reference can be asked about.
        return Request("POST", "/v1/payouts", {"X-Payout-Idempotency": instruction.reference}, body)

    def _mode(self, rupees: Decimal) -> str:
        if self.chosen["mode"] != "auto":
            return self.chosen["mode"]
        return "IMPS" if rupees <= MAX_IMPS_RUPEES else "RTGS"

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        query = {"account_number": credentials["account_number"], "reference_id": reference}
        return Request("GET", f"/v1/payouts?{urlencode(query)}")

    def is_signed(self, callback: Callback, credentials: Credentials) -> bool:
        # Events about a bank's downtime come to the same address. Counted as signed, they would be kept for ever.
        is_ours = bool(self.callback_reference(callback))
        return is_ours and has_hmac(callback, "x-razorpay-signature", credentials.get("webhook_secret", ""), "sha256")

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", "/v1/banking_balances?count=100")

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        for account in msgspec.json.decode(response.body, type=_Accounts).items:
            if (account.account_number, account.currency) == (credentials["account_number"], wallet.currency):
                return account.available_amount.scaleb(-EXPONENTS[wallet.currency])
        return None


def _name(name: str, limit: int) -> str:
    """In the characters that RazorpayX takes. Full stops lengthen one that is too short, such as Raj."""
    plain = " ".join(re.findall(r"[A-Za-z0-9'_/().-]+", anyascii(name)))[:limit]
    plain = plain.rstrip(" '_/()-")  # the only special character that it may end in is a full stop
    if not re.search("[A-Za-z]", plain):
        raise PartnerError(ErrorCode.INVALID_ACCOUNT, "The recipient's name has no letters.")
    return plain.ljust(MIN_NAME_CHARACTERS, ".")


def _ifsc(instruction: Instruction) -> str:
    ifsc = str(instruction.details.get("ifsc", "")).replace(" ", "").upper()
    if not _IFSC.fullmatch(ifsc):
        raise PartnerError(ErrorCode.INVALID_ACCOUNT, "recipient.details.ifsc is not an IFSC, such as HDFC0009876.")
    return ifsc
