"""Airtel Africa's Airtel Money API, disbursements. A send usually tells the outcome, and there are no callbacks."""

import re
import secrets
from base64 import b64encode
from collections.abc import Mapping
from decimal import Decimal
from typing import Self
from urllib.parse import quote

import msgspec
import phonenumbers
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

from partners import codes
from partners.adapters import airtel_rules, airtel_settings, ciphertexts
from partners.adapters.base import (
    UUID_PATTERN,
    CallingAdapter,
    Corridor,
    Credentials,
    Demands,
    Instruction,
    OptionsError,
    Wallet,
    amount_as_number,
)
from partners.adapters.oauth import Token, read_token
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.readings import CallKind, Reading
from partners.rules import Response, RuleTable
from partners.settings import DAY_SECONDS, PartnerSettings

TOKEN_SECONDS = 180

_BALANCE_PATHS = {"query": "/standard/v2/users/balance?type=DISB", "path": "/standard/v2/users/balance/DISB"}
_BALANCE = RuleTable(CallKind.CHECK, {"balance": "data.balance", "currency": "data.currency"}, [])
_FIGURE = re.compile(r"-?([0-9]+|[0-9]{1,3}(,[0-9]{3})+)(\.[0-9]+)?")


class Airtel(CallingAdapter):
    name = "airtel"
    label = "Airtel Money"
    addresses = {"Sandbox": "https://openapiuat.airtel.africa", "Production": "https://openapi.airtel.africa"}
    credentials = airtel_settings.CREDENTIALS
    options = airtel_settings.OPTIONS
    # Airtel advises a minute's wait before an enquiry, and names no time after which "not found" is final.
    defaults = PartnerSettings(refuses_duplicates_seconds=DAY_SECONDS, check_after_seconds=(60, 120, 600, 3600))
    reference_pattern = re.compile(r"(?!disbursement-)[A-Za-z0-9_-]{5,80}")  # that prefix marks Airtel's own id
    methods = ("mobile_money",)
    tables = {table.kind: table for table in (airtel_rules.SEND, airtel_rules.CHECK, airtel_rules.CALLBACK)}

    def configured(self, options: Mapping[str, str]) -> Self:
        adapter = super().configured(options)
        for name, normalise in (("country", codes.country_code), ("currency", codes.currency_code)):
            try:
                adapter.chosen = {**adapter.chosen, name: normalise(adapter.chosen[name])}
            except ValueError as error:
                raise OptionsError({name: str(error)}) from None
        return adapter

    def demands(self, corridor: Corridor) -> Demands:
        country, currency = self.chosen["country"], self.chosen["currency"]
        if (corridor.country, corridor.currency) != (country, currency):
            raise ValueError(f"This Airtel wallet pays only {currency} in {country}.")
        return Demands()

    def wire_reference(self, reference: str) -> str:
        # Only v1 takes hyphens. A watched sender's id may have them there, and must be asked about as it was sent.
        if self.chosen.get("version") == "v1" or not UUID_PATTERN.fullmatch(reference):
            return reference
        return reference.replace("-", "")

    def read(self, kind: CallKind, response: Response, reference: str = "") -> Reading:
        if reference and self.tables[kind].field("reference", response.body) == reference:
            return self.tables[kind].read(response, reference)  # Airtel has it just as it is written
        return super().read(kind, response, reference)

    def redact(self, text: str) -> str:
        return ciphertexts.blank_out(text, ["pin"])

    def token_request(self, credentials: Credentials) -> Request:
        client = {name: credentials[name] for name in ("client_id", "client_secret")}
        return Request("POST", "/auth/oauth2/token", json=client | {"grant_type": "client_credentials"})

    def read_token(self, response: Response) -> Token:
        return read_token(response, TOKEN_SECONDS)

    def refuses_token(self, response: Response) -> bool:
        return super().refuses_token(response) or airtel_rules.SEND.field("error", response.body) == "invalid_token"

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        wallet = {"X-Country": self.chosen["country"], "X-Currency": self.chosen["currency"]}
        return wallet | {"Authorization": f"Bearer {token}", "Accept": "*/*", "Content-Type": "application/json"}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        # Only a header names the currency in v1 and v3, so the same figure would be paid in the wallet's.
        if instruction.currency != self.chosen["currency"]:
            raise PartnerError(ErrorCode.INVALID_REQUEST, f"This Airtel wallet pays only {self.chosen['currency']}.")
        version = self.chosen["version"]
        payee = {"v1": {}, "v2": {"currency": instruction.currency}, "v3": {"wallet_type": "NORMAL"}}[version]
        transaction = {"amount": amount_as_number(instruction.amount), "id": self.wire_reference(instruction.reference)}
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
        return ciphertexts.encrypt_once(credentials["pin"], _public_key(credentials), self.chosen["pin_padding"])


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
    return {"x-signature": b64encode(signature).decode(), "x-key": ciphertexts.encrypt(both, public_key)}
