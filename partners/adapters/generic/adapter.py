"""The `http` adapter. Its options say how it authenticates, reads replies, verifies callbacks and finds a balance."""

import dataclasses
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache, partial
from typing import NamedTuple, Self
from urllib.parse import quote, urlencode
from uuid import UUID

import jmespath
import msgspec
from msgspec.structs import replace

from partners import xml_trees
from partners.adapters import base
from partners.adapters.base import Callback, CallingAdapter, Credentials, Demands, Instruction, Setting, Wallet
from partners.adapters.crypto import has_hmac
from partners.adapters.generic import gsma, iso20022, nip, requests
from partners.adapters.generic.corridors import SendCoverage
from partners.adapters.generic.options import CREDENTIALS, OPTIONS, OptionsReader, parse_jmespath
from partners.adapters.generic.requests import RequestTemplate, RequestTemplates, checked_placeholders, header_name
from partners.adapters.generic.xml_bodies import xml_headers
from partners.codes import EXPONENTS, Corridor
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.readings import CallKind, Reading, Verdict
from partners.rules import WITH_XML, Response, Rule, RuleTable, Shape, as_text, unrecognised
from partners.settings import DAY_SECONDS, PartnerSettings

MAX_DUPLICATE_HOURS = 365 * 24
MAX_CALLBACK_AGE_SECONDS = 300  # an older callback may be a replay, so it only prompts a check
UNNAMED = "The reply does not hold our reference where the partner's settings say that it is."

_SETTLING = (Verdict.PAID, Verdict.FAILED, Verdict.RETURNED)
_METHODS = ("mobile_money", "bank")

FIELDS = (
    *("status", "reason", "return_reason"),
    *("reference", "amount", "currency", "account", "partner_reference", "message"),
)

# Until someone says so, not even a 429 shows that this vendor did nothing.
_DOUBTED_429 = [Rule(Verdict.UNKNOWN, ErrorCode.RATE_LIMIT, http=[429])]
_NO_RULES: dict[CallKind, list[Rule]] = {kind: [] for kind in CallKind}
# Banks send these two sets of codes in XML too.
_RULE_SETS = {"none": _NO_RULES, "gsma": gsma.RULES} | {
    name: {kind: [dataclasses.replace(rule, shapes=WITH_XML) for rule in rules] for kind, rules in each.items()}
    for name, each in {"iso20022": iso20022.RULES, "nip": nip.RULES}.items()
}

UNCONFIGURED = {kind: RuleTable(kind, {}, _DOUBTED_429, expects=None) for kind in CallKind}

Options = Mapping[str, str]

_decoder = msgspec.json.Decoder(float_hook=Decimal)
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,8})?")


class _Compiled(NamedTuple):
    templates: RequestTemplates
    tables: Mapping[CallKind, RuleTable]
    defaults: PartnerSettings
    coverage: SendCoverage


class Http(CallingAdapter):
    name = "http"
    label = "Any HTTP API (no code)"
    own_id_pattern = re.compile(".+")
    credentials: tuple[Setting, ...] = CREDENTIALS
    options = OPTIONS
    defaults = PartnerSettings()
    methods: tuple[str, ...] = _METHODS
    tables: Mapping[CallKind, RuleTable] = UNCONFIGURED
    _templates: RequestTemplates  # once configured
    _coverage: SendCoverage
    _is_hex = False

    def configured(self, options: Mapping[str, str]) -> Self:
        adapter = super().configured({name: text.strip() for name, text in options.items()})
        # What is left in a field that the form has hidden must have no effect.
        adapter.chosen = chosen = {
            each.name: adapter.chosen[each.name] if adapter.applies(each) else "" for each in OPTIONS
        }
        templates, adapter.tables, adapter.defaults, adapter._coverage = _compile(tuple(chosen.items()))
        adapter._templates, adapter._is_hex = templates, bool(templates.check.has("reference_hex"))
        required = {"username": chosen["auth"] == "basic"}
        required |= {each.name: True for each in self.credentials if requests.CREDENTIAL + each.name in templates.names}
        adapter.credentials = tuple(
            replace(each, required=required[each.name]) if each.name in required else each
            for each in filter(adapter.applies, self.credentials)
        )
        adapter.methods = tuple(each for each in _METHODS if chosen["methods"] in (each, "both"))
        adapter.needs_provider = bool(templates.send.has("provider_code"))
        adapter.balance_is_per_country = bool(templates.balance.has("country"))
        adapter.callback_reply = reply = chosen["callback_reply"]
        if xml_trees.looks_like_xml(reply):
            adapter.callback_reply_type = xml_headers(reply)["Content-Type"]
        return adapter

    def demands(self, corridor: Corridor) -> Demands:
        if not self.chosen:
            return Demands()
        names = self._templates.send.names
        details = tuple(name for name in names if name == "purpose" or requests.DETAIL.fullmatch(name))
        return Demands(details, 0 if self.chosen["amounts"] == "whole" else None)

    def objection(self, to: base.Destination, routes: Sequence[base.Destination]) -> str:
        return self._coverage.objection(to, routes) if self.chosen else ""

    def token_request(self, credentials: Credentials) -> Request | None:
        if self.chosen["auth"] == "login":
            request = self._templates.login.fill(requests.values_of(credentials))
            return replace(request, headers={**self._common_headers(credentials), **request.headers})
        if self.chosen["auth"] != "oauth2":
            return None
        return _token_request(self.chosen, credentials, self._common_headers(credentials))

    def read_token(self, response: Response) -> base.Token:
        if self.chosen["auth"] == "login":
            with suppress(ValueError, ArithmeticError, RecursionError):  # it gives none, which is raised below
                if (
                    response.status == 200
                    and len(found := _texts_at(self.chosen["token_at"], response.body)) == 1
                    and found[0]
                ):
                    return base.Token(found[0], min(int(self.chosen["token_minutes"]) * 60, DAY_SECONDS))
            if refusal := self._refusal_of_credentials(response):
                raise refusal
        return super().read_token(response)

    def refuses_token(self, response: Response) -> bool:
        # SOAP tells of a session that has ended by a fault, and not by HTTP 401.
        is_by_rule = self.chosen["auth"] == "login" and self._refusal_of_credentials(response)
        return bool(is_by_rule) or super().refuses_token(response)

    def _refusal_of_credentials(self, response: Response) -> PartnerError | None:
        errors = (self.tables[kind].read(response).error for kind in (CallKind.CHECK, CallKind.SEND))
        return next((each for each in errors if each and each.code is ErrorCode.AUTH), None)

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        if self.chosen["auth"] == "body" or requests.TOKEN in self._templates.names:
            return self._common_headers(credentials)
        return self._common_headers(credentials) | _authorisation(self.chosen, credentials, token)

    def _common_headers(self, credentials: Credentials) -> dict[str, str]:
        return self._templates.headers.fill(requests.values_of(credentials))

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        if self.chosen["amounts"] == "whole":
            base.whole(instruction.amount)
        return self._templates.send.fill(requests.values_of_send(instruction, credentials, callback_url))

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        return self._templates.check.fill(requests.values_of(credentials, reference=reference))

    def check_further(self, response: Response, credentials: Credentials) -> Request | None:
        if self.chosen["rule_set"] != "gsma":
            return None
        return gsma.linked_request(response, self.check("any", credentials, "").path)

    def merge_checks(self, first: Response, second: Response) -> Response:
        # The link shows that the provider has the transfer, so a 404 behind it must not read as "not found".
        return first if second.status == 404 else second

    def wire_reference(self, reference: str) -> str:
        return base.in_hex(reference) if self._is_hex else reference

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
        return self.chosen["signature"] == "hmac" and _has_valid_signature(self.chosen, callback, secret)

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request | None:
        if self.chosen["balance_method"] == "none":
            return None
        values = requests.values_of(credentials, currency=wallet.currency, country=wallet.country)
        return self._templates.balance.fill(values)

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        return _find_balance(self.chosen, response.body, wallet.currency)


@lru_cache(maxsize=1000)
def _compile(options: tuple[tuple[str, str], ...]) -> _Compiled:
    """Every load of the partner registry asks for this."""
    reader = OptionsReader(dict(options))
    templates, tables = RequestTemplates(reader), _rule_tables(reader)
    reader.parsed("token_at", parse_jmespath)
    reader.parsed("token_minutes", _check_minutes)
    _check_callback_options(reader)
    _check_balance_options(reader, templates.balance)
    defaults = PartnerSettings(refuses_duplicates_seconds=reader.parsed("refuses_duplicates_hours", _parse_hours))
    reader.finish()
    return _Compiled(templates, tables, defaults, SendCoverage(reader.options, templates.send))


def _parse_hours(hours: str) -> float:
    if not (re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", hours) and 0 < float(hours) <= MAX_DUPLICATE_HOURS):
        raise ValueError(f"Give a number of hours above 0 and up to {MAX_DUPLICATE_HOURS}, or leave it empty.")
    return float(hours) * 3600


def _check_minutes(minutes: str) -> None:
    if not re.fullmatch("[1-9][0-9]{0,5}", minutes):
        raise ValueError("Give a whole number of minutes, such as 30.")


def _rule_tables(reader: OptionsReader) -> dict[CallKind, RuleTable]:
    usual = dict(gsma.FIELDS) if reader["rule_set"] == "gsma" else {}
    usual |= {name: found for name in FIELDS if (found := reader.parsed(f"{name}_at", parse_jmespath))}
    formats = (reader["send_format"], reader["check_format"])
    expects = Shape.XML if "xml" in formats else None if "form" in formats else Shape.JSON
    tables = {}
    for kind, rules in _RULE_SETS[reader["rule_set"]].items():
        fields = usual | (reader.parsed(f"{kind}_fields", _parse_field_paths) or {})
        fields = {name: path for name, path in fields.items() if path}
        if reader["amount_units"] == "minor" and "amount" in fields:
            fields["minor_amount"] = fields.pop("amount")
            if "currency" not in fields:
                reader.refuse("currency_at", "An amount in minor units cannot be read without its currency.")
        is_believed = kind is CallKind.CHECK or (kind is CallKind.CALLBACK and reader["signature"] == "hmac")
        if is_believed and reader["unnamed_replies"] == "doubt" and "reference" not in fields:
            problem = f"Without it, nothing shows that a {kind} is about our transfer, so none could settle it."
            reader.refuse("reference_at", problem)
        tables[kind] = RuleTable(
            kind, fields, rules + (_DOUBTED_429 if reader["http_429"] == "unsure" else []), expects
        )
    return tables


def _parse_field_paths(text: str) -> dict[str, str]:
    """An empty place says that this kind of reply has no such field."""
    places = dict(requests.name_value_lines(text, "="))
    if unknown := [name for name in places if name not in FIELDS]:
        raise ValueError(f"“{unknown[0]}” is not a field. Use {', '.join(FIELDS)}.")
    return {name: path and parse_jmespath(path) for name, path in places.items()}


def _authorisation(options: Options, credentials: Credentials, token: str) -> dict[str, str]:
    match options["auth"]:
        case "header":
            return {options["auth_header"]: credentials["api_key"]}
        case "basic":
            return {"Authorization": base.basic_authorisation(credentials["username"], credentials.get("password", ""))}
        case "oauth2" | "login":
            return {"Authorization": f"Bearer {token}"}
    return {"Authorization": f"Bearer {credentials['token']}"}


def _token_request(options: Options, credentials: Credentials, headers: Mapping[str, str]) -> Request:
    path, scope = options["token_path"], options["token_scope"]
    grant = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    client = {name: credentials[name] for name in ("client_id", "client_secret")}
    match options["token_client_auth"]:
        case "json":
            return Request("POST", path, headers, grant | client)
        case "form":
            grant |= client
        case _:
            headers = {**headers, "Authorization": base.basic_authorisation(*client.values())}
    body = urlencode(grant, quote_via=quote).encode()
    return Request("POST", path, {**headers, "Content-Type": requests.CONTENT_TYPES["form"]}, body=body)


def _check_callback_options(reader: OptionsReader) -> None:
    reader.parsed("signature_header", header_name)
    reader.parsed("timestamp_header", header_name)
    reader.parsed("callback_reply", _check_json_or_xml)
    names = reader.parsed("signed_text", partial(checked_placeholders, allowed=("body", "timestamp")))
    if names is None:
        return
    if "body" not in names:
        reader.refuse("signed_text", "It must hold {{body}}. A signature that leaves it out proves nothing about it.")
    elif "timestamp" in names and not reader["timestamp_header"]:
        reader.refuse("timestamp_header", "Say which header holds the {{timestamp}} that is signed.")
    elif "timestamp" not in names and reader["timestamp_header"]:
        reader.refuse("signed_text", "Say where the timestamp stands, such as {{timestamp}}.{{body}}")


def _has_valid_signature(options: Options, callback: Callback, secret: str) -> bool:
    timestamp = callback.headers.get(options["timestamp_header"].lower(), "")
    if options["timestamp_header"] and not _is_recent(timestamp):
        return False
    values = {"body": callback.body, "timestamp": timestamp.encode(errors="replace")}
    pieces = requests.PLACEHOLDER.split(options["signed_text"])  # text and names by turns
    signed = b"".join(values[piece] if position % 2 else piece.encode() for position, piece in enumerate(pieces))
    return has_hmac(
        replace(callback, body=signed),
        options["signature_header"],
        secret,
        options["signature_hash"],
        "hex" if options["signature_encoding"] == "hex" else "base64",
        options["signature_prefix"],
    )


def _is_recent(timestamp: str) -> bool:
    """Unix seconds or milliseconds, or RFC 3339."""
    if re.fullmatch("[0-9]{10}([0-9]{3})?", timestamp):
        seconds = float(timestamp[:10])
    else:
        try:
            moment = datetime.fromisoformat(timestamp)
        except ValueError:
            return False
        seconds = moment.timestamp() if moment.tzinfo else 0
    return abs(time.time() - seconds) <= MAX_CALLBACK_AGE_SECONDS


def _check_json_or_xml(text: str) -> None:
    if xml_trees.looks_like_xml(text):
        xml_trees.parse_root(text)
        return
    try:
        msgspec.json.decode(text)
    except (ValueError, RecursionError):
        raise ValueError('Give JSON, such as {"received": true}, or XML.') from None


def _check_balance_options(reader: OptionsReader, request: RequestTemplate) -> None:
    reader.parsed("balance_at", parse_jmespath)
    reader.parsed("balance_currency_at", parse_jmespath)
    has_currency = reader["balance_currency_at"] or request.has("currency")
    if reader["balance_at"] and reader.has_no_problem("balance_") and not has_currency:
        reader.refuse(
            "balance_currency_at", "The request names no {{currency}}, so the reply must. Or give it as 'NGN'."
        )


def _find_balance(options: Options, body: str, currency: str) -> Decimal | None:
    """One currency's, in a reply. Raises `ValueError`."""
    amounts = _texts_at(options["balance_at"], body)
    currencies = _texts_at(options["balance_currency_at"] or f"'{currency}'", body)
    ours = [amount for amount, its in zip(amounts, currencies, strict=True) if its.upper() == currency]
    if len(ours) != 1 or not _NUMBER.fullmatch(ours[0]):
        return None
    return Decimal(ours[0]).scaleb(-EXPONENTS[currency] if options["amount_units"] == "minor" else 0)


def _texts_at(path: str, body: str) -> list[str]:
    """Raises `ValueError`."""
    tree, compiled = xml_trees.tree_of(body), jmespath.compile(path)
    if tree:
        found = xml_trees.values_at(compiled, xml_trees.with_short_paths(tree, is_expected=True))
    else:
        found = compiled.search(_decoder.decode(body))
    return [as_text(each) for each in (found if isinstance(found, list) else [found])]
