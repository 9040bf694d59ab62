"""Where a send can pay. What it does not carry of a payout, the vendor cannot follow."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import parse_qsl

import iso4217
from stdnum import numdb

from partners.adapters.base import Destination
from partners.adapters.generic.requests import PLACEHOLDER, RequestTemplate
from partners.codes import EXPONENTS, country_code
from partners.reply_fields import xml_leaves
from partners.strict_json import contradicts_itself

_TEXT_OR_PLACEHOLDER = re.compile(rf'("(?:[^"\\]|\\.)*")|{PLACEHOLDER.pattern}')
_OPERATION = re.compile(r"^Envelope\.Body\.[^.]+")
_LINE_FIELD = re.compile(r"^([^:=\n]+)[:=](.*)$", re.MULTILINE)
_CURRENCY_FIELD = re.compile(r"curr?(?![a-z])|currency|ccy", re.IGNORECASE)
_OUR_SIDE = re.compile(r"debit|dbtr|(?<!re)source|sender|payer|origin|funding|from|wallet[^.]*$", re.IGNORECASE)
_COUNTRY_FIELD = re.compile(r"(x|payee|recipient|beneficiary|destination|receiver)?country(code)?")
_HEX_ID = re.compile(r"\b[0-9a-f]{8}[0-9a-f-]{8,}\b", re.IGNORECASE)  # one may happen to hold "cad" or "aed"
_THREE_LETTERS = re.compile(r"(?<![A-Za-z])[A-Za-z]{3}(?![A-Za-z])")
# Currencies that are also ordinary words, as in /top-up. They count only in a field for a currency.
_WORDS = {"ALL", "BOB", "CUP", "GEL", "MAD", "MOP", "PEN", "PHP", "RON", "RUB", "SOS", "TOP", "TRY"}
_BY_NUMBER = {f"{each.number:03}": each.code for each in iso4217.Currency if each.code in EXPONENTS}


class SendCoverage:
    def __init__(self, options: Mapping[str, str], send: RequestTemplate) -> None:
        self._send = send
        fields = list(_fields(options))
        self._values = {value.casefold() for _, value in fields}
        self._has_two_values = options["send_format"] == "json" and _has_two_values(options["send_body"])
        currencies = [(name, value) for name, value in fields if _CURRENCY_FIELD.search(name)]
        # The currency of our own wallet counts only where the send gives no other.
        named = [value for name, value in currencies if not _OUR_SIDE.search(name)] or [each for _, each in currencies]
        written = {_BY_NUMBER.get(value, value.upper()) for value in named} & EXPONENTS.keys()
        # Beside a currency field that is written out, {{currency}} in a narration changes nothing.
        is_overruled = written and not any("currency" in PLACEHOLDER.findall(value) for value in named)
        self._carries_currency = bool(send.has("currency")) and not is_overruled
        self._currencies = set() if self._carries_currency else written or _implied_currencies(options)
        self._countries = set() if send.has("country") else set(_written_countries(fields))

    def objection(self, to: Destination, routes: Sequence[Destination]) -> str:
        if self._has_two_values:
            return "This partner's send gives one JSON key two values, and the vendor may take either. Give it once."
        if self._currencies and to.currency not in self._currencies:
            return (
                f"This partner's send is written for {' or '.join(sorted(self._currencies))}, so it cannot pay "
                f"{to.currency}. Put {{{{currency}}}} in the send, or add another partner for {to.currency}."
            )
        # Where no route has the country that is written, it may be the sender's own.
        countries = self._countries & {each.country for each in routes}
        if countries and to.country not in countries:
            return (
                f"This partner's send is written for {' or '.join(sorted(countries))}, so it cannot pay in "
                f"{to.country}. Put {{{{country}}}} in the send, or add another partner for {to.country}."
            )
        providers = {each.provider_code for each in routes if each.provider_code.casefold() in self._values} - {""}
        is_another = to.provider_code and to.provider_code.casefold() not in self._values
        if providers and is_another and not self._send.has("provider_code"):
            return (
                f"This partner's send is written for {' or '.join(sorted(providers))}, so it cannot pay through "
                f"{to.provider_code}. Put {{{{provider_code}}}} in the send, or add another partner."
            )
        others = (
            each
            for each in routes
            if each.currency in (self._currencies or {each.currency}) and each.country in (countries or {each.country})
        )
        return next(filter(None, (self._confusion(to, each) for each in others)), "")

    def _confusion(self, one: Destination, other: Destination) -> str:
        """Why the vendor could not tell a payout to one from a payout to the other."""
        has = self._send.has
        if one.currency != other.currency:
            if self._carries_currency:
                return ""
            return (
                f"This partner's send has no {{{{currency}}}}, so it cannot pay both {one.currency} and "
                f"{other.currency}. Put that in the send, or keep only the routes of the currency that it pays."
            )
        if has("provider_code") and not (one.provider_code and one.provider_code == other.provider_code):
            return ""
        if one.method != other.method:
            if has("account"):  # a phone number then has its plus
                return ""
            return (
                "Nothing in this partner's send tells a phone number from a bank account, so it cannot pay both. "
                "Put {{provider_code}} in the send, or add another partner."
            )
        if one.country != other.country and not (has("country") or self._account_tells_country(one)):
            return (
                f"Nothing in this partner's send tells an account in {one.country} from one in {other.country}. "
                "Put {{country}} in the send, or add another partner."
            )
        return ""

    def _account_tells_country(self, to: Destination) -> bool:
        if to.method == "bank":
            return bool(numdb.get("iban").info(to.country)[0][1])
        return bool(self._send.has("account", "account_digits"))


def _has_two_values(body: str) -> bool:
    names = PLACEHOLDER.findall(body)
    return contradicts_itself(PLACEHOLDER.sub(lambda found: f"9{names.index(found[1]):020}", body))


def _fields(options: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    in_body = {"json": _json_fields, "form": _line_fields, "xml": _xml_fields}[options["send_format"]]
    for name, value in (
        *parse_qsl(options["send_path"].partition("?")[2]),
        *_line_fields(f"{options['headers']}\n{options['send_headers']}"),
        *in_body(options["send_body"]),
    ):
        yield name.strip(), value.strip()


def _json_fields(body: str) -> Iterator[tuple[str, str]]:
    """Each named by its whole path, which tells `sender.address.country` from `recipient.address.country`."""

    def within(path: str, value: object) -> Iterator[tuple[str, str]]:
        if isinstance(value, str):
            yield path, value
        elif isinstance(value, list):
            for each in value:
                yield from within(path, each)
        elif isinstance(value, dict):
            for name, each in value.items():
                yield from within(f"{path}.{name}", each)

    quoted = _TEXT_OR_PLACEHOLDER.sub(lambda found: found[1] or f'"{found[0]}"', body)
    return within("", json.loads(quoted.strip() or "{}", parse_int=str, parse_float=str))


def _line_fields(text: str) -> Iterator[tuple[str, str]]:
    return iter(_LINE_FIELD.findall(text))


def _xml_fields(body: str) -> Iterator[tuple[str, str]]:
    """Without the name of the operation, since one such as PayFromWallet says nothing of each field's side."""
    return ((_OPERATION.sub("", path), value) for path, value in xml_leaves(body))


def _implied_currencies(options: Mapping[str, str]) -> set[str]:
    """Any that the send names, as in /wallets/ghs/payouts, or else the one that its replies are said to be in."""
    constants = {options[name].strip("'") for name in ("currency_at", "balance_currency_at")} & EXPONENTS.keys()
    body = [value for _, value in xml_leaves(options["send_body"])] or [options["send_body"]]  # a prefix is no currency
    text = " ".join([*(options[name] for name in ("headers", "send_path", "send_headers")), *body])
    words = {word.upper() for word in _THREE_LETTERS.findall(_HEX_ID.sub(" ", PLACEHOLDER.sub(" ", text)))}
    return (words & EXPONENTS.keys()) - _WORDS or constants


def _written_countries(fields: Sequence[tuple[str, str]]) -> Iterator[str]:
    for name, value in fields:
        last = re.sub("[^a-z]", "", name.rpartition(".")[2].lower())
        if _COUNTRY_FIELD.fullmatch(last) and not _OUR_SIDE.search(name):
            with suppress(ValueError):  # a placeholder, or some other word
                yield country_code(value)
