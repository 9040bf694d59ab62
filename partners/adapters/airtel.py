"""Airtel Africa's Airtel Money API, disbursements. A send usually tells the outcome, and there are no callbacks."""

import re
import secrets
from base64 import b64encode
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Self
from urllib.parse import quote

import msgspec
import phonenumbers
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

from partners import codes
from partners.adapters import base, crypto
from partners.adapters.base import CallingAdapter, Credentials, Demands, Instruction, Setting, Wallet
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.readings import CallKind, Reading, Verdict
from partners.rules import Response, Rule, RuleTable, by_value
from partners.settings import DAY_SECONDS, PartnerSettings

TOKEN_SECONDS = 180

_BALANCE_PATHS = {"query": "/standard/v2/users/balance?type=DISB", "path": "/standard/v2/users/balance/DISB"}
_BALANCE = RuleTable(CallKind.CHECK, {"balance": "data.balance", "currency": "data.currency"}, [])
_FIGURE = re.compile(r"-?([0-9]+|[0-9]{1,3}(,[0-9]{3})+)(\.[0-9]+)?")

# Much differs from one country to the next.
CREDENTIALS = (
    Setting("client_id", "Client id", "Of your application in Airtel's developer portal.", names_account=True),
    Setting("client_secret", "Client secret"),
    Setting(
        "encrypted_pin",
        "Encrypted PIN",
        "The disbursement wallet's PIN, as the portal encrypts it. Or give the PIN and the public key below.",
        required=False,
    ),
    Setting("pin", "PIN", "Used only where there is no encrypted PIN.", required=False),
    Setting(
        "public_key",
        "Airtel's public key",
        "From the portal, in Base64 or PEM. It encrypts the PIN, and signs messages.",
        required=False,
        secret=False,
        lines=4,
    ),
)

OPTIONS = (
    Setting("country", "Country", "The wallet's, such as UG. Each country needs its own partner.", names_account=True),
    Setting("currency", "Currency", "The wallet's, such as UGX.", names_account=True),
    Setting(
        "version",
        "Version of the API",
        "The one that the portal lists for your country's disbursements.",
        default="v2",
        choices={"v1": "v1", "v2": "v2", "v3": "v3"},
        names_account=True,
    ),
    Setting(
        "pin_padding",
        "Padding of the PIN",
        "Try the other if Airtel answers ROUTER116.",
        default="pkcs1",
        choices={"pkcs1": "PKCS #1 v1.5", "oaep": "OAEP with SHA-256"},
    ),
    Setting(
        "signing",
        "Message signing",
        "As it is set for your application in the portal. It needs the public key.",
        default="off",
        choices={"off": "Off", "on": "On"},
    ),
    Setting(
        "balance",
        "Ask for the balance",
        "Countries differ, and the wrong way may give the collection wallet's. Compare the figure with the portal's.",
        default="off",
        choices={"off": "Never", "query": "At /balance?type=DISB", "path": "At /balance/DISB"},
    ),
)

# What its replies mean. A status counts only beside a code that agrees with it.

# Most refusals come as HTTP 200. After a 408 or a 5xx, no code is believed.
_ANSWERED = (200, 400, 401, 403, 404, 409)

_SUCCESS = "DP00900001001"
_PROCESSING = "DP00900001006"
_NEUTRAL = ("", "ESB000010")  # that one says that the call worked, and nothing of the money
# DP00900001011 may be about a similar payment under another id. A check then finds nothing, and people decide.
_DUPLICATE = ("DP00900001011", "DP00900001017", "ESB000041")
_NOT_FOUND = ("DP00900001015", "ESB000045")

_OUR_ACCOUNT = (
    *("DP00900001010", "DP00900001016", "DP00900001018", "DP00900001019", "ESB000039"),
    *("ROUTER001", "ROUTER005", "ROUTER007", "ROUTER110", "ROUTER114", "ROUTER115", "ROUTER116"),
)
_MALFORMED = (
    *("DP00900001004", "DP00900001013", "ESB000034", "ESB000035"),
    *("ROUTER003", "ROUTER006", "ROUTER112", "ROUTER119"),
)
_UNPAID = {
    **dict.fromkeys(_OUR_ACCOUNT, ErrorCode.AUTH),
    **dict.fromkeys(_MALFORMED, ErrorCode.INVALID_REQUEST),
    **dict.fromkeys(["DP00900001009", "DP00900001012", "ESB000033", "ESB000036"], ErrorCode.INVALID_ACCOUNT),
    "DP00900001003": ErrorCode.RECIPIENT_LIMIT,  # whose daily limit is not said; either way, another day may do
    "DP00900001007": ErrorCode.INSUFFICIENT_FUNDS,
}
_UNPAID_VAGUELY = dict.fromkeys(["DP00900001005", "ESB000011"], ErrorCode.TRANSIENT)
_AMBIGUOUS_RESULTS = dict.fromkeys(["ESB000001", "ESB000004", "ESB000014", "0000900"], ErrorCode.TRANSIENT)
_IN_DOUBT = {
    **_AMBIGUOUS_RESULTS,
    **dict.fromkeys(["DP00900001000", "ESB000008"], ErrorCode.TRANSIENT),
    **dict.fromkeys(["DP00900001014", "ROUTER117"], ErrorCode.TIMEOUT),
}

_FIELDS = {
    "status": "data.transaction.status",
    "code": "status.response_code || status.result_code || status_code",
    "result_code": "status.result_code",
    "error": "error",
    "message": "status.message || status_message || error_description",
    "reference": "data.transaction.id",
    "partner_reference": "data.transaction.reference_id || data.transaction.airtel_money_id",
}
_NO_STATUS = {"status": ""}


def _agreeing(verdict: Verdict, status: str, codes: Iterable[str]) -> list[Rule]:
    return [Rule(verdict, http=[200], when={"code": code, "status": status}) for code in codes]


_FAILED_VAGUELY = _UNPAID_VAGUELY | dict.fromkeys(_NEUTRAL, ErrorCode.TRANSIENT)
_TRANSFER = [
    *_agreeing(Verdict.PAID, "TS", [_SUCCESS, *_NEUTRAL]),
    *_agreeing(Verdict.ACCEPTED, "TIP", [_PROCESSING, *_NEUTRAL]),
    *_agreeing(Verdict.ACCEPTED, "TI", [_PROCESSING, *_NEUTRAL]),
    *_agreeing(Verdict.ACCEPTED, "", [_PROCESSING]),
    *by_value(Verdict.FAILED, "code", _UNPAID, http=[200], when={"status": "TF"}),
    *by_value(Verdict.FAILED, "code", _FAILED_VAGUELY, http=[200], when={"status": "TF"}, confirm=True),
    *by_value(Verdict.FAILED, "code", _FAILED_VAGUELY, http=[200], when={"status": "TE"}, confirm=True),
    *by_value(Verdict.UNKNOWN, "code", _IN_DOUBT, http=_ANSWERED),
    # With no status, these outweigh a response code that refuses, or finds nothing.
    *by_value(Verdict.UNKNOWN, "result_code", _AMBIGUOUS_RESULTS, http=_ANSWERED, when=_NO_STATUS),
    Rule(Verdict.UNKNOWN, ErrorCode.TRANSIENT, http=[200], when={"status": "TA"}),
]


def _bad_token(verdict: Verdict) -> list[Rule]:
    return [
        Rule(verdict, ErrorCode.AUTH, http=[401], when={**_NO_STATUS, "code": ""}),
        Rule(verdict, ErrorCode.AUTH, http=[403], when={"error": "invalid_token"}),
    ]


SEND = RuleTable(
    CallKind.SEND,
    _FIELDS,
    [
        *by_value(Verdict.ACCEPTED, "code", dict.fromkeys(_DUPLICATE, ErrorCode.DUPLICATE), http=_ANSWERED),
        Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, http=_ANSWERED, when={"result_code": "ESB000041"}),
        *_TRANSFER,
        *(Rule(Verdict.PAID, None, [200], {**_NO_STATUS, "result_code": each, "code": _SUCCESS}) for each in _NEUTRAL),
        *by_value(Verdict.REFUSED, "code", _UNPAID, http=_ANSWERED, when=_NO_STATUS),
        *by_value(Verdict.REFUSED, "code", _UNPAID_VAGUELY, http=_ANSWERED, when=_NO_STATUS, confirm=True),
        *_bad_token(Verdict.REFUSED),
    ],
)

# With no status, a code may be about the enquiry itself.
CHECK = RuleTable(
    CallKind.CHECK,
    _FIELDS,
    [
        *_TRANSFER,
        *by_value(Verdict.NOT_FOUND, "code", dict.fromkeys(_NOT_FOUND), http=[200, 404], when=_NO_STATUS),
        *by_value(Verdict.UNKNOWN, "code", _UNPAID | _UNPAID_VAGUELY, http=_ANSWERED, when=_NO_STATUS),
        *_bad_token(Verdict.UNKNOWN),
    ],
)

CALLBACK = RuleTable(CallKind.CALLBACK, {}, [])  # Airtel has them only for collections


class Airtel(CallingAdapter):
    name = "airtel"
    label = "Airtel Money"
    addresses = {"Sandbox": "https://openapiuat.airtel.africa", "Production": "https://openapi.airtel.africa"}
    credentials = CREDENTIALS
    options = OPTIONS
    # Airtel advises a minute's wait before an enquiry, and names no time after which "not found" is final.
    defaults = PartnerSettings(refuses_duplicates_seconds=DAY_SECONDS, check_after_seconds=(60, 120, 600, 3600))
    reference_pattern = re.compile(r"(?!disburs(ement)?-)[A-Za-z0-9_-]{5,80}")  # and not Airtel's own id
    methods = ("mobile_money",)
    tables = {table.kind: table for table in (SEND, CHECK, CALLBACK)}

    def configured(self, options: Mapping[str, str]) -> Self:
        adapter = super().configured(options)
        for name, normalise in (("country", codes.country_code), ("currency", codes.currency_code)):
            try:
                adapter.chosen = {**adapter.chosen, name: normalise(adapter.chosen[name])}
            except ValueError as error:
                raise base.OptionsError({name: str(error)}) from None
        return adapter

    def demands(self, corridor: codes.Corridor) -> Demands:
        country, currency = self.chosen["country"], self.chosen["currency"]
        if (corridor.country, corridor.currency) != (country, currency):
            raise ValueError(f"This Airtel wallet pays only {currency} in {country}.")
        return Demands()

    def wire_reference(self, reference: str) -> str:
        # Only v1 takes hyphens. A watched sender's id may have them there, and must be asked about as it was sent.
        return reference if self.chosen.get("version") == "v1" else base.in_hex(reference)

    def read(self, kind: CallKind, response: Response, reference: str = "") -> Reading:
        if reference and self.tables[kind].field("reference", response.body) == reference:
            return self.tables[kind].read(response, reference)  # Airtel has it just as it is written
        return super().read(kind, response, reference)

    def redact(self, text: str) -> str:
        return crypto.redact_ciphertexts(text, ["pin"])

    def token_request(self, credentials: Credentials) -> Request:
        client = {name: credentials[name] for name in ("client_id", "client_secret")}
        return Request("POST", "/auth/oauth2/token", json=client | {"grant_type": "client_credentials"})

    def read_token(self, response: Response) -> base.Token:
        return base.read_token(response, TOKEN_SECONDS)

    def refuses_token(self, response: Response) -> bool:
        return super().refuses_token(response) or SEND.field("error", response.body) == "invalid_token"

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        wallet = {"X-Country": self.chosen["country"], "X-Currency": self.chosen["currency"]}
        return wallet | {"Authorization": f"Bearer {token}", "Accept": "*/*", "Content-Type": "application/json"}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        # Only a header names the currency in v1 and v3, so the same figure would be paid in the wallet's.
        if instruction.currency != self.chosen["currency"]:
            raise PartnerError(ErrorCode.INVALID_REQUEST, f"This Airtel wallet pays only {self.chosen['currency']}.")
        version = self.chosen["version"]
        payee = {"v1": {}, "v2": {"currency": instruction.currency}, "v3": {"wallet_type": "NORMAL"}}[version]
        amount = base.amount_as_number(instruction.amount)
        transaction = {"amount": amount, "id": self.wire_reference(instruction.reference)}
        document = {
            "payee": payee | {"msisdn": self._national_number(instruction.account)},
            "reference": instruction.short_reference,
            "pin": self._pin(credentials),
            "transaction": transaction if version == "v1" else transaction | {"type": "B2C"},
        }
        body = msgspec.json.encode(document)
        headers = _signed(body, _public_key(credentials)) if self.chosen["signing"] == "on" else {}
        return Request("POST", f"/standard/{version}/disbursements{'' if version == 'v3' else '/'}", headers, body=body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        version = self.chosen["version"]
        path = f"/standard/{version}/disbursements/{quote(self.wire_reference(reference), safe='')}"
        return Request("GET", f"{path}?transactionType=B2C" if version == "v2" else path)

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request | None:
        path = _BALANCE_PATHS.get(self.chosen["balance"])
        return Request("GET", path) if path else None

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        figure, currency = (_BALANCE.field(name, response.body) for name in ("balance", "currency"))
        return Decimal(figure.replace(",", "")) if currency == wallet.currency and _FIGURE.fullmatch(figure) else None

    def _national_number(self, account: str) -> str:
        """Without its prefix, another country's number would be some stranger's in this one."""
        prefix = f"+{phonenumbers.country_code_for_region(self.chosen['country'])}"
        if not account.startswith(prefix):
            raise PartnerError(ErrorCode.INVALID_ACCOUNT, f"This Airtel wallet pays only numbers that begin {prefix}.")
        return account.removeprefix(prefix)

    def _pin(self, credentials: Credentials) -> str:
        if ready := credentials.get("encrypted_pin"):
            return ready
        if not credentials.get("pin"):
            raise PartnerError(ErrorCode.AUTH, "Set the encrypted PIN, or both the PIN and Airtel's public key.")
        return crypto.encrypt_once(credentials["pin"], _public_key(credentials), self.chosen["pin_padding"])


def _public_key(credentials: Credentials) -> str:
    if not credentials.get("public_key"):
        raise PartnerError(ErrorCode.AUTH, "Set Airtel's public key, which a plain PIN and message signing need.")
    return credentials["public_key"]


def _signed(body: bytes, public_key: str) -> dict[str, str]:
    """Airtel's signature is the body under a fresh AES key, which goes with it under Airtel's own."""
    key, iv = secrets.token_bytes(32), secrets.token_bytes(16)
    padder, encryptor = PKCS7(128).padder(), Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
    signature = encryptor.update(padder.update(body) + padder.finalize()) + encryptor.finalize()
    both = f"{b64encode(key).decode()}:{b64encode(iv).decode()}"
    return {"x-signature": b64encode(signature).decode(), "x-key": crypto.encrypt(both, public_key)}
