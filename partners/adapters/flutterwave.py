"""Flutterwave v3 transfers."""

import re
from decimal import Decimal
from urllib.parse import urlencode

import msgspec

from partners.adapters import flutterwave_rules
from partners.adapters.base import (
    Callback,
    CallingAdapter,
    Corridor,
    Credentials,
    Demands,
    Instruction,
    Setting,
    Wallet,
    amount_as_number,
    plain_words,
    whole,
)
from partners.adapters.flutterwave_retries import failed_id, original_of, with_retries
from partners.adapters.recipients import given
from partners.adapters.signatures import lacks_token
from partners.http import Request
from partners.readings import CallKind, Reading, Verdict
from partners.rules import Response
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_NARRATION_CHARACTERS = 100
TIMEOUT_SECONDS = 45  # Flutterwave gives up by itself after about 28

_NEED_A_BRANCH = ("GH", "UG", "TZ")
_ZAR_DETAILS = ("first_name", "last_name", "email", "address")


class _Wallet(msgspec.Struct):
    currency: str
    available_balance: Decimal


class _Balance(msgspec.Struct):
    data: _Wallet


class Flutterwave(CallingAdapter):
    name = "flutterwave"
    label = "Flutterwave"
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
    tables = {each.kind: each for each in (flutterwave_rules.SEND, flutterwave_rules.CHECK, flutterwave_rules.CALLBACK)}

    @property
    def _takes_fractions(self) -> bool:
        return self.chosen.get("amounts") == "fractions"

    def demands(self, corridor: Corridor) -> Demands:
        needs_branch = corridor.method == "bank" and corridor.country in _NEED_A_BRANCH
        details = ("branch_code",) if needs_branch else _ZAR_DETAILS if corridor.currency == "ZAR" else ()
        return Demands(tuple(f"recipient.details.{name}" for name in details), None if self._takes_fractions else 0)

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {credentials['secret_key']}"}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        meta = _meta(instruction)
        body = {
            "account_bank": instruction.provider_code,
            "account_number": instruction.account.removeprefix("+"),
            "amount": amount_as_number(instruction.amount) if self._takes_fractions else whole(instruction.amount),
            "currency": instruction.currency,
            "debit_currency": instruction.currency,  # with any other, Flutterwave would convert
            "beneficiary_name": instruction.name,
            "narration": plain_words(instruction.narration, MAX_NARRATION_CHARACTERS) or instruction.short_reference,
            "reference": instruction.reference,
            **given(instruction.details, destination_branch_code="branch_code"),
            **({"meta": [meta]} if meta else {}),
        }
        return Request("POST", "/v3/transfers", json=body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/v3/transfers?{urlencode({'reference': reference})}")

    def check_further(self, response: Response, credentials: Credentials) -> Request | None:
        id_ = failed_id(response)
        return None if id_ is None else Request("GET", f"/v3/transfers/{id_}/retries")

    def merge_checks(self, first: Response, second: Response) -> Response:
        return with_retries(first, second)

    def read(self, kind: CallKind, response: Response, reference: str = "") -> Reading:
        """News of a retry is news of its original. Whichever rule reads a failure, a check must rule out retries."""
        if kind is not CallKind.CHECK:
            named = self.tables[kind].field("reference", response.body)
            reading = super().read(kind, response, named if original_of(named) == reference else reference)
            return msgspec.structs.replace(reading, confirm=reading.confirm or reading.verdict is Verdict.FAILED)
        reading = super().read(kind, response, reference)
        if reading.verdict is Verdict.FAILED and not flutterwave_rules.rules_out_retries(response):
            return flutterwave_rules.CHECK.read(response, reference)
        return reading

    def callback_reference(self, callback: Callback) -> str:
        return original_of(super().callback_reference(callback))

    def is_forged(self, callback: Callback, credentials: Credentials) -> bool:
        return lacks_token(callback, "verif-hash", credentials.get("secret_hash", ""))

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request:
        return Request("GET", f"/v3/balances/{wallet.currency}")

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        held = msgspec.json.decode(response.body, type=_Balance).data
        return held.available_balance if held.currency == wallet.currency else None


def _meta(instruction: Instruction) -> dict[str, object]:
    """What corridors ask to know of the sender and the recipient. Only what the caller gave is sent."""
    sender, details = instruction.sender, instruction.details
    # A wallet's own number is its account, so there Flutterwave's mobile_number is the sender's.
    phone_owner = sender if instruction.method == "mobile_money" else details
    more = details.get("meta")
    return {
        **given(sender, sender="name", sender_country="country", sender_id_number="id_number"),
        **given(phone_owner, mobile_number="phone"),
        **given(details, first_name="first_name", last_name="last_name", email="email", recipient_address="address"),
        **({"transfer_purpose": instruction.purpose} if instruction.purpose else {}),
        **(dict(sorted(more.items())) if isinstance(more, dict) else {}),
    }
