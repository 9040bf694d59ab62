import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple, Self
from uuid import UUID

from msgspec.structs import replace

from partners.adapters.base import (
    Callback,
    CallingAdapter,
    Corridor,
    Credentials,
    Demands,
    Destination,
    Instruction,
    Setting,
    Wallet,
    whole,
)
from partners.adapters.generic import authentication, balances, callbacks, gsma, replies
from partners.adapters.generic.corridors import Reach
from partners.adapters.generic.options import OPTIONS
from partners.adapters.generic.placeholders import CREDENTIAL, DETAIL, in_hex, values_of, values_of_send
from partners.adapters.generic.reader import OptionsReader
from partners.adapters.generic.requests import Requests
from partners.http import Request
from partners.readings import CallKind, Reading, Verdict
from partners.rules import Response, RuleTable, unrecognised
from partners.settings import PartnerSettings

MAX_DUPLICATE_HOURS = 365 * 24
UNNAMED = "The reply does not hold our reference where the partner's settings say that it is."

_SETTLING = (Verdict.PAID, Verdict.FAILED, Verdict.RETURNED)
_METHODS = ("mobile_money", "bank")


class _Compiled(NamedTuple):
    requests: Requests
    tables: Mapping[CallKind, RuleTable]
    defaults: PartnerSettings
    reach: Reach


class Http(CallingAdapter):
    name = "http"
    label = "Any HTTP API (no code)"
    credentials: tuple[Setting, ...] = authentication.CREDENTIALS
    options = OPTIONS
    defaults = PartnerSettings()
    methods: tuple[str, ...] = _METHODS
    tables: Mapping[CallKind, RuleTable] = replies.UNCONFIGURED
    _requests: Requests  # once configured
    _reach: Reach
    _is_hex = False

    def configured(self, options: Mapping[str, str]) -> Self:
        adapter = super().configured({name: text.strip() for name, text in options.items()})
        # What is left in a field that the form has hidden must have no effect.
        adapter.chosen = chosen = {
            each.name: adapter.chosen[each.name] if adapter.applies(each) else "" for each in OPTIONS
        }
        requests, adapter.tables, adapter.defaults, adapter._reach = _compile(tuple(chosen.items()))
        adapter._requests, adapter._is_hex = requests, bool(requests.check.has("reference_hex"))
        adapter.credentials = tuple(
            replace(each, required=True) if CREDENTIAL + each.name in requests.names else each
            for each in filter(adapter.applies, authentication.CREDENTIALS)
        )
        adapter.methods = tuple(each for each in _METHODS if chosen["methods"] in (each, "both"))
        adapter.needs_provider = bool(requests.send.has("provider_code"))
        adapter.balance_is_per_country = bool(requests.balance.has("country"))
        adapter.callback_reply = chosen["callback_reply"]
        return adapter

    def demands(self, corridor: Corridor) -> Demands:
        if not self.chosen:
            return Demands()
        details = tuple(name for name in self._requests.send.names if name == "purpose" or DETAIL.fullmatch(name))
        return Demands(details, 0 if self.chosen["amounts"] == "whole" else None)

    def objection(self, to: Destination, routes: Sequence[Destination]) -> str:
        return self._reach.objection(to, routes) if self.chosen else ""

    def token_request(self, credentials: Credentials) -> Request | None:
        if self.chosen["auth"] != "oauth2":
            return None
        return authentication.token_request(self.chosen, credentials, self._common_headers(credentials))

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return self._common_headers(credentials) | authentication.authorisation(self.chosen, credentials, token)

    def _common_headers(self, credentials: Credentials) -> dict[str, str]:
        return self._requests.headers.fill(values_of(credentials))

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        if self.chosen["amounts"] == "whole":
            whole(instruction.amount)
        return self._requests.send.fill(values_of_send(instruction, credentials, callback_url))

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return self._requests.check.fill(values_of(credentials, reference=reference))

    def check_further(self, response: Response, credentials: Credentials) -> Request | None:
        if self.chosen["rule_set"] != "gsma":
            return None
        return gsma.linked(response, self.check("any", credentials, "").path)

    def merge_checks(self, first: Response, second: Response) -> Response:
        # The link shows that the provider has the transfer, so a 404 behind it must not read as "not found".
        return first if second.status == 404 else second

    def wire_reference(self, reference: str) -> str:
        return in_hex(reference) if self._is_hex else reference

    def read(self, kind: CallKind, response: Response, reference: str = "") -> Reading:
        reading = super().read(kind, response, reference)
        if kind is CallKind.SEND or reading.verdict not in _SETTLING or self.chosen.get("unnamed_replies") != "doubt":
            return reading
        # A vendor that ignores a mistyped parameter answers with some other transfer.
        is_named = any(self.tables[kind].field(name, response.body) for name in ("reference", gsma.REQUEST_STATE))
        return reading if is_named else unrecognised(response, UNNAMED)

    def callback_reference(self, callback: Callback) -> str:
        reference = super().callback_reference(callback)
        return str(UUID(reference)) if self._is_hex and re.fullmatch("[0-9a-fA-F]{32}", reference) else reference

    def is_signed(self, callback: Callback, credentials: Credentials) -> bool:
        secret = credentials.get("callback_secret", "")
        return self.chosen["signature"] == "hmac" and callbacks.is_signed(self.chosen, callback, secret)

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request | None:
        if self.chosen["balance_method"] == "none":
            return None
        return self._requests.balance.fill(values_of(credentials, currency=wallet.currency, country=wallet.country))

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        return balances.read_balance(self.chosen, response.body, wallet.currency)


@lru_cache(maxsize=1000)
def _compile(options: tuple[tuple[str, str], ...]) -> _Compiled:
    """Every load of the directory asks for this."""
    reader = OptionsReader(dict(options))
    requests, tables = Requests(reader), replies.tables_of(reader)
    callbacks.check_options(reader)
    balances.check_options(reader, requests.balance)
    defaults = PartnerSettings(refuses_duplicates_seconds=reader.parsed("refuses_duplicates_hours", _seconds))
    reader.finish()
    return _Compiled(requests, tables, defaults, Reach(reader.options, requests.send))


def _seconds(hours: str) -> float:
    if not (re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", hours) and 0 < float(hours) <= MAX_DUPLICATE_HOURS):
        raise ValueError(f"Give a number of hours above 0 and up to {MAX_DUPLICATE_HOURS}, or leave it empty.")
    return float(hours) * 3600
