"""Flutterwave v3 transfers."""

import re
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

import msgspec

from partners.adapters import base
from partners.adapters.base import Callback, CallingAdapter, Credentials, Demands, Instruction, Setting, Wallet
from partners.adapters.crypto import lacks_token
from partners.adapters.listings import SEVERAL_ROWS, fields_within, listing_fields, only_if, sole_row
from partners.codes import Corridor
from partners.errors import ErrorCode
from partners.http import Request
from partners.readings import CallKind, Reading, Verdict
from partners.rules import CLIENT_ERRORS, Response, Rule, RuleTable, by_value, by_words
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_NARRATION_CHARACTERS = 100
TIMEOUT_SECONDS = 45  # Flutterwave gives up by itself after about 28

_NEED_A_BRANCH = ("BJ", "CD", "CI", "CM", "GA", "GH", "MW", "RW", "SL", "SN", "TD", "TZ", "UG")
_KES_DETAILS = ("sender.name", "sender.country", "sender.phone")
_ZAR_DETAILS = ("first_name", "last_name", "email", "address")
# Of a transfer to a bank outside Africa, by its currency. Its account is named in `meta` too.
_FOREIGN_BANK = ("routing_number", "swift_code", "bank_name")
_STREET_ADDRESS = ("postal_code", "street_number", "street_name", "city")
_FOREIGN_DETAILS = {
    "EUR": (*_FOREIGN_BANK, *_STREET_ADDRESS),
    "GBP": (*_FOREIGN_BANK, *_STREET_ADDRESS),
    "USD": (*_FOREIGN_BANK, "address"),
}

_RETRY_SUFFIX = re.compile("(_RETRY_[0-9]+)+$")
_decoder = msgspec.json.Decoder(float_hook=Decimal)
_encoder = msgspec.json.Encoder(decimal_format="number")

# What its replies mean. It has no codes, so causes are told by its own words.

_NOT_PERMITTED = {
    "merchant secret key required": ErrorCode.AUTH,
    "enable IP Whitelisting": ErrorCode.AUTH,
}
_REFUSED = {
    **_NOT_PERMITTED,
    "No account number or recipient identifier passed": ErrorCode.INVALID_REQUEST,
    "is required": ErrorCode.INVALID_REQUEST,
}
_BLACKLISTED = "blacklisted account number"
_UNEXPLAINED = "contact your account administrator"
_CAUSES = {
    # The rest of the sentence varies. Where it is "in customer wallet", we are the customer.
    **dict.fromkeys(
        ["Insufficient funds", "Insufficient balance", "Insufficient wallet"], ErrorCode.INSUFFICIENT_FUNDS
    ),
    "You can only spend": ErrorCode.INVALID_REQUEST,
    "wallet currently restricted": ErrorCode.AUTH,
    "Invalid admin user passed": ErrorCode.AUTH,
    "Unable to obtain user details": ErrorCode.INVALID_REQUEST,
    "A fatal error occured": ErrorCode.TRANSIENT,  # as Flutterwave spells it
    "Account resolve failed": ErrorCode.INVALID_ACCOUNT,
    "Beneficiary not found": ErrorCode.INVALID_ACCOUNT,
    _BLACKLISTED: ErrorCode.DECLINED,
    "is required": ErrorCode.INVALID_REQUEST,
}
_LIVE = dict.fromkeys(["NEW", "PENDING"])
_PROCESSING = "currently being processed"

_SUCCESS = {"result": "success"}  # of the call, and not of the transfer
_ERROR = {"result": "error", "status": ""}
_ENVELOPE = {"result": "status", "error": "message"}
_TRANSFER = {
    "status": "status",
    "cause": "complete_message",
    "message": "complete_message",
    "reference": "reference",
    "partner_reference": "id",
    "amount": "amount",
    "currency": "currency",
    # Elsewhere it may be a phone number, in a form that is not documented.
    "account": only_if("currency == 'NGN'", "account_number"),
}


def _outcomes(http: list[int], when: dict[str, str]) -> list[Rule]:
    return [
        Rule(Verdict.PAID, http=http, when={**when, "status": "SUCCESSFUL"}),
        *by_value(Verdict.ACCEPTED, "status", _LIVE, http=http, when=when),
    ]


def _failures(http: list[int], when: dict[str, str]) -> list[Rule]:
    failed = {**when, "status": "FAILED"}
    return [
        Rule(Verdict.UNKNOWN, ErrorCode.UNRECOGNISED, http, failed, contains={"cause": _PROCESSING}),
        *by_words(Verdict.FAILED, "cause", _CAUSES, http=http, when=failed),
        Rule(Verdict.FAILED, ErrorCode.UNRECOGNISED, http, failed, confirm=True),
    ]


def _errors(verdict: Verdict, codes: dict[str, ErrorCode], when: dict[str, str]) -> list[Rule]:
    return [
        Rule(verdict, ErrorCode.AUTH, [401], when),
        *by_words(verdict, "error", codes, http=CLIENT_ERRORS, when=when),
        Rule(Verdict.UNKNOWN, ErrorCode.AUTH, when=when, contains={"error": _UNEXPLAINED}),
    ]


SEND = RuleTable(
    CallKind.SEND,
    _ENVELOPE | fields_within("data", _TRANSFER) | {"message": "data.complete_message || message"},
    [
        Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, when={"result": "error"}, contains={"error": "ref already exists"}),
        *_outcomes([200], _SUCCESS),
        # An HTTP 400 can carry a transfer that was created.
        *by_value(Verdict.ACCEPTED, "status", _LIVE | {"SUCCESSFUL": None}, http=[400]),
        *_failures([200, 400], {}),
        Rule(
            Verdict.REFUSED, ErrorCode.DECLINED, CLIENT_ERRORS, _ERROR, confirm=True, contains={"error": _BLACKLISTED}
        ),
        *_errors(Verdict.REFUSED, _REFUSED, _ERROR),
    ],
)

# For a FAILED transfer, the adapter adds the reply that lists its retries, as `retries`.
_LIST = {"rows": "data", "more": "meta.page_info.total > length(data)", "by_id": only_if("data.status", "data")}
_PAID = "retries.data[?status == 'SUCCESSFUL']"
_RUNNING = "retries.data[?status == 'NEW' || status == 'PENDING']"
_FAILED = f"retries.data[?status == 'FAILED' && !contains(complete_message || '', '{_PROCESSING}')]"
_RETRIES = f"""
    retries == `null` && 'not asked'
    || !(retries.status == 'success' && type(retries.data) == 'array') && 'unclear'
    || length({_FAILED}) == length(retries.data) && 'none left'
    || length([{_FAILED}, {_RUNNING}][]) == length(retries.data) && 'running'
    || length({_PAID}) == `1` && length([{_FAILED}, {_PAID}][]) == length(retries.data) && 'paid'
    || 'unclear'
"""
_PAYMENT = {name: _TRANSFER[name] for name in ("partner_reference", "amount", "currency", "account")}
_RETRIED = {**_SUCCESS, "status": "FAILED"}

CHECK = RuleTable(
    CallKind.CHECK,
    {
        **listing_fields(_TRANSFER, **_LIST, error=only_if("status != 'success'", "message")),
        **fields_within(f"({_PAID} | [0]) || {sole_row(**_LIST)}", _PAYMENT),
        "result": "retries.status || status",
        "error": "retries.message || message",
        "retries": _RETRIES,
    },
    [
        SEVERAL_ROWS,
        *_outcomes([200], _SUCCESS),
        *_failures([200], {**_SUCCESS, "retries": "none left"}),
        Rule(Verdict.PAID, http=[200], when={**_RETRIED, "retries": "paid"}),
        # A watched sender's check has not asked. Ours, which follows, will.
        *by_value(Verdict.ACCEPTED, "retries", dict.fromkeys(["running", "not asked"]), http=[200], when=_RETRIED),
        Rule(Verdict.NOT_FOUND, http=[200], when={**_SUCCESS, "rows": "none"}),
        *_errors(Verdict.UNKNOWN, _NOT_PERMITTED, {"result": "error"}),
    ],
)

# The older shape has `transfer`, and no event. Money coming into a wallet is told by the same event.
_CALLED_ABOUT = only_if("event == 'transfer.completed' && data.debit_currency != 'PSA'", "data") + " || transfer"
CALLBACK = RuleTable(
    CallKind.CALLBACK, fields_within(_CALLED_ABOUT, _TRANSFER), [*_outcomes([200], {}), *_failures([200], {})]
)


class _Wallet(msgspec.Struct):
    currency: str
    available_balance: Decimal


class _Balance(msgspec.Struct):
    data: _Wallet


class Flutterwave(CallingAdapter):
    name = "flutterwave"
    label = "Flutterwave"
    own_id_pattern = re.compile("[0-9]{1,15}")
    addresses = {"Test and live": "https://api.flutterwave.com"}
    version_path = "/v3"
    credentials = (
        Setting(
            "secret_key",
            "Secret key",
            "The v3 key from Flutterwave's dashboard. It starts with FLWSECK. Allow your IP addresses there too.",
        ),
        Setting(
            "secret_hash",
            "Webhook secret hash",
            "The one you set in the dashboard's webhook settings. With it, a callback that lacks it is refused.",
            required=False,
        ),
    )
    options = (
        Setting(
            "amounts",
            "Amounts",
            "Flutterwave documents only whole amounts. Allow fractions once it confirms that it pays them exactly.",
            default="whole",
            choices={"whole": "Whole amounts only", "fractions": "Fractions too"},
        ),
    )
    defaults = PartnerSettings(timeout_seconds=TIMEOUT_SECONDS, refuses_duplicates_seconds=DAY_SECONDS)
    reference_pattern = re.compile(".{1,100}")
    methods = ("bank", "mobile_money")
    needs_provider = True
    tables = {each.kind: each for each in (SEND, CHECK, CALLBACK)}

    @property
    def _takes_fractions(self) -> bool:
        return self.chosen.get("amounts") == "fractions"

    def demands(self, corridor: Corridor) -> Demands:
        of_recipient = _foreign_details(corridor)
        if corridor.method == "bank" and corridor.country in _NEED_A_BRANCH:
            of_recipient += ("branch_code",)
        if corridor.currency == "ZAR":
            of_recipient += _ZAR_DETAILS
        details = tuple(f"recipient.details.{name}" for name in of_recipient)
        if corridor.currency == "KES":
            details += _KES_DETAILS
        return Demands(details, None if self._takes_fractions else 0)

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {credentials['secret_key']}"}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        amount, foreign = instruction.amount, _foreign_account(instruction)
        meta = _meta(instruction) | foreign
        account = {"account_bank": instruction.provider_code, "account_number": instruction.account.removeprefix("+")}
        body = {
            **({} if foreign else account),
            "amount": base.amount_as_number(amount) if self._takes_fractions else base.whole(amount),
            "currency": instruction.currency,
            "debit_currency": instruction.currency,  # with any other, Flutterwave would convert
            "beneficiary_name": instruction.name,
            "narration": instruction.plain_narration(MAX_NARRATION_CHARACTERS),
            "reference": instruction.reference,
            **base.given_details(instruction.details, destination_branch_code="branch_code"),
            **({"meta": [meta]} if meta else {}),
        }
        return Request("POST", "/v3/transfers", json=body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/v3/transfers?{urlencode({'reference': reference})}")

    def check_further(self, response: Response, credentials: Credentials) -> Request | None:
        id_ = _failed_transfer_id(response)
        return None if id_ is None else Request("GET", f"/v3/transfers/{id_}/retries")

    def merge_checks(self, first: Response, second: Response) -> Response:
        return _with_retries(first, second)

    def read(self, kind: CallKind, response: Response, reference: str = "") -> Reading:
        """News of a retry is news of its original. Whichever rule reads a failure, a check must rule out retries."""
        if kind is not CallKind.CHECK:
            named = self.tables[kind].field("reference", response.body)
            reading = super().read(kind, response, named if _original_reference(named) == reference else reference)
            return msgspec.structs.replace(reading, confirm=reading.confirm or reading.verdict is Verdict.FAILED)
        reading = super().read(kind, response, reference)
        if reading.verdict is Verdict.FAILED and not _rules_out_retries(response):
            return CHECK.read(response, reference)
        return reading

    def callback_reference(self, callback: Callback) -> str:
        return _original_reference(super().callback_reference(callback))

    def is_forged(self, callback: Callback, credentials: Credentials) -> bool:
        return lacks_token(callback, "verif-hash", credentials.get("secret_hash", ""))

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/v3/balances/{wallet.currency}")

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        held = msgspec.json.decode(response.body, type=_Balance).data
        return held.available_balance if held.currency == wallet.currency else None


def _foreign_details(corridor: Corridor) -> tuple[str, ...]:
    """Dollars for an account in Nigeria go to a local bank."""
    is_foreign = corridor.method == "bank" and corridor.country != "NG"
    return _FOREIGN_DETAILS.get(corridor.currency, ()) if is_foreign else ()


def _foreign_account(instruction: Instruction) -> dict[str, object]:
    if not _foreign_details(Corridor(instruction.country, instruction.currency, instruction.method)):
        return {}
    same_names = {name: name for name in (*_FOREIGN_BANK, *_STREET_ADDRESS)}
    return {
        "account_number": instruction.account,
        "beneficiary_name": instruction.name,
        "beneficiary_country": instruction.country,
        **base.given_details(instruction.details, **same_names, beneficiary_address="address"),
    }


def _meta(instruction: Instruction) -> dict[str, object]:
    """What corridors ask to know of the sender and the recipient. Only what the caller gave is sent."""
    sender, details = instruction.sender, instruction.details
    # Flutterwave's mobile_number is the sender's for a wallet, whose own number is its account, and for Kenya.
    phone_owner = sender if instruction.method == "mobile_money" or instruction.currency == "KES" else details
    more = details.get("meta")
    return {
        **base.given_details(sender, sender="name", sender_country="country", sender_id_number="id_number"),
        **base.given_details(phone_owner, mobile_number="phone"),
        **base.given_details(
            details, first_name="first_name", last_name="last_name", email="email", recipient_address="address"
        ),
        **({"transfer_purpose": instruction.purpose} if instruction.purpose else {}),
        **(dict(sorted(more.items())) if isinstance(more, dict) else {}),
    }


# A retry made at Flutterwave is a transfer of its own, `<reference>_RETRY_<n>`. It may pay while ours reads FAILED.


def _rules_out_retries(check: Response) -> bool:
    return CHECK.field("retries", check.body) == "none left"


def _original_reference(reference: str) -> str:
    return _RETRY_SUFFIX.sub("", reference)


def _failed_transfer_id(listing: Response) -> int | None:
    """Flutterwave's id for the transfer in a check's reply, if it has failed. Its retries may be listed beside it."""
    rows = _rows(_document(listing)) if listing.status == 200 else []
    if len(rows) > 1:
        rows = [row for row in rows if not _RETRY_SUFFIX.search(str(row.get("reference")))]
    match rows:
        case [{"status": "FAILED", "id": int(id_)}]:
            return id_
    return None


def _with_retries(listing: Response, retries: Response) -> Response:
    """One reply that holds both. A transfer that is in both lists is kept only among the retries."""
    document, attempts = _document(listing), _document(retries)
    ids = [row.get("id") for row in _rows(attempts)]
    rest = [row for row in _rows(document) if row.get("id") not in ids or row.get("id") == _failed_transfer_id(listing)]
    match document:
        case {"meta": {"page_info": {"total": int(total)} as page}}:
            page["total"] = total - (len(document["data"]) - len(rest))
    merged = _encoder.encode(document | {"data": rest, "retries": attempts})
    return Response(retries.status, merged.decode(), retries.retry_after)


def _document(response: Response) -> dict[str, Any]:
    try:
        document = _decoder.decode(response.body)
    except (ValueError, ArithmeticError, RecursionError):
        document = None
    return document if isinstance(document, dict) else {"text": response.body}


def _rows(document: dict[str, Any]) -> list[dict[str, Any]]:
    rows = document.get("data")
    return rows if isinstance(rows, list) and all(isinstance(row, dict) for row in rows) else []
