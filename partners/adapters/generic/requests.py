"""A partner's send, check, balance and login requests, from its options.

Each part is text with `{{placeholders}}`. Its class checks the text when it is made, raising `ValueError`, and encodes
values for where they go.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from functools import partial, reduce
from itertools import count
from typing import Literal, Protocol
from urllib.parse import quote, unquote

import msgspec
from phonenumbers import NumberParseException

from partners.adapters.base import (
    ACCESS_TOKEN,
    Credentials,
    Instruction,
    in_hex,
    minor_units,
    national_digits,
    plain_amount,
)
from partners.adapters.generic.options import EXTRA_CREDENTIALS, OptionsReader
from partners.adapters.generic.xml_bodies import Escape, escapes_in_field, escapes_of, for_json, xml_headers
from partners.codes import in_decimals
from partners.errors import ErrorCode, PartnerError
from partners.http import Request

PlaceholderValues = Callable[[str], str]  # by a placeholder's name

CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}
NUMBERS = ("amount", "amount_fixed", "amount_minor")
PLACEHOLDER = re.compile(r"\{\{ *([^{}\s\"\\]+) *\}\}")

_MISTYPED = re.compile(r"\{\{|\{ *[A-Za-z_][\w.]* *\}")
_IN_PATH = r"(?:[\w.~!$&'()*+,;=:@-]|%[0-9A-Fa-f]{2})"
_PATH = re.compile(rf"(?=/)(/{_IN_PATH}+)*/?(\?({_IN_PATH}|[/?\[\]])*)?", re.ASCII)
# As a gateway may see it once it has decoded the path. Some drop what follows a semicolon.
_CLIMBS = re.compile(r"(^|[/\\])\.\.?($|[/\\;])")
_HEADER_NAME = re.compile("[A-Za-z0-9_-]+")
_NOT_OURS_TO_SET = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "expect")
_PRINTABLE_ASCII = "".join(map(chr, range(32, 127)))
_JSON_TOKEN = re.compile(rf'(?P<text>"(?:[^"\\]|\\.)*")(?P<is_name>\s*:)?|(?P<number>{PLACEHOLDER.pattern})')

_for_url = partial(quote, safe="")

REFERENCES = ("reference", "reference_hex")
ACCOUNTS = ("account", "account_digits", "account_national")
CREDENTIAL = "credentials."
TOKEN = "token"
DETAIL = re.compile(r"(sender|recipient\.details)(\.[\w-]+)+")

_OF_A_TRANSFER: Mapping[str, Callable[[Instruction], str]] = {
    "short_reference": lambda instruction: instruction.short_reference,
    "amount": lambda instruction: plain_amount(instruction.amount),
    "amount_fixed": lambda instruction: f"{in_decimals(instruction.amount, instruction.currency):f}",
    "amount_minor": lambda instruction: str(minor_units(instruction.amount, instruction.currency)),
    "currency": lambda instruction: instruction.currency,
    "country": lambda instruction: instruction.country,
    "account": lambda instruction: instruction.account,
    "account_digits": lambda instruction: instruction.account.removeprefix("+"),
    "account_national": lambda instruction: _national(instruction.account),
    "name": lambda instruction: instruction.name,
    "provider_code": lambda instruction: instruction.provider_code,
    "narration": lambda instruction: instruction.narration or instruction.short_reference,
    "purpose": lambda instruction: instruction.purpose,
}

CREDENTIAL_PLACEHOLDERS = tuple(CREDENTIAL + each.name for each in EXTRA_CREDENTIALS)
# A check has no amount and no account, so it cannot be made into a second send.
ALLOWED = {
    "send": (
        *REFERENCES,
        *_OF_A_TRANSFER,
        "callback_url",
        "sender.NAME",
        "recipient.details.NAME",
        *CREDENTIAL_PLACEHOLDERS,
    ),
    "check": (*REFERENCES, *CREDENTIAL_PLACEHOLDERS),
    "balance": ("currency", "country", *CREDENTIAL_PLACEHOLDERS),
    "token": CREDENTIAL_PLACEHOLDERS,
}
_OF_A_USER = (f"{CREDENTIAL}username", f"{CREDENTIAL}password")
_BY_AUTHENTICATION = {"basic": _OF_A_USER, "body": _OF_A_USER, "login": (*_OF_A_USER, TOKEN)}


class BodyTemplate(Protocol):
    def fill(self, values: PlaceholderValues) -> str: ...


class PathTemplate:
    """What follows the base URL."""

    def __init__(self, text: str) -> None:
        sample = PLACEHOLDER.sub("x", text)
        if not _PATH.fullmatch(sample) or _CLIMBS.search(unquote(sample.partition("?")[0])):
            raise ValueError(
                "Give only what follows the base URL, from its first “/”, with no “..”, “//”, “#” or space."
            )
        path, self._mark, self._query = text.partition("?")
        self._segments = path.split("/")

    def fill(self, values: PlaceholderValues) -> str:
        segments = [_filled(each, values, _for_url) for each in self._segments]
        for written, segment in zip(self._segments, segments, strict=True):
            if (written and not segment) or _CLIMBS.search(unquote(segment)):
                raise PartnerError(ErrorCode.INVALID_REQUEST, f"The value of {written} would lead to another path.")
        return "/".join(segments) + self._mark + _filled(self._query, values, _for_url)


class HeadersTemplate:
    def __init__(self, text: str, taken: tuple[str, ...] = ()) -> None:
        """`taken` are the headers that other options set."""
        self.written: dict[str, str] = {}
        for name, value in name_value_lines(text, ":"):
            if header_name(name).lower() in map(str.lower, (*taken, *self.written)):
                raise ValueError(f"{name} is set already, by another line or by the authentication.")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"The value of {name} must be plain ASCII.")
            self.written[name] = value

    def fill(self, values: PlaceholderValues) -> dict[str, str]:
        encode = partial(quote, safe=_PRINTABLE_ASCII)
        return {name: _filled(value, values, encode) for name, value in self.written.items()}


class FormTemplate:
    def __init__(self, text: str) -> None:
        self._fields = [
            (name, value, escapes_in_field(_numbered(value))) for name, value in name_value_lines(text, "=")
        ]
        if any(re.search(r"&[\w\[\].]+=", value) for _, value, _ in self._fields):
            raise ValueError("Give each field a line of its own, with no “&” between them.")

    def fill(self, values: PlaceholderValues) -> str:
        filled = ((name, _filled(value, values, _in_turn(escapes))) for name, value, escapes in self._fields)
        return "&".join(f"{_for_url(name)}={_for_url(value)}" for name, value in filled)


class JsonTemplate:
    """Filled in as text, so that the numbers written in it stay as they are."""

    def __init__(self, text: str) -> None:
        self._text = text
        if text.startswith("<"):
            raise ValueError("This is not JSON. For XML or SOAP, choose that as the body's format.")
        try:
            # Padded, so that an error's position is still right, and `1{{amount}}` is an error.
            json.loads(_JSON_TOKEN.sub(self._as_json, text), parse_constant=msgspec.json.decode)
        except json.JSONDecodeError as error:
            raise ValueError(f"This is not JSON: {error.msg} at line {error.lineno}, column {error.colno}.") from None
        except RecursionError:
            raise ValueError("This is nested too deeply.") from None
        self._escapes: dict[int, list[Escape]] = {}
        for token in _JSON_TOKEN.finditer(_numbered(text)):
            self._escapes |= escapes_in_field(json.loads(token["text"] or '""'))

    @staticmethod
    def _as_json(token: re.Match[str]) -> str:
        if token["is_name"]:
            _refuse_placeholder_in(token["text"])
        if not token["number"]:
            return token[0]
        if _placeholders_in(token[0])[0] not in NUMBERS:
            raise ValueError(f"Put {token[0]} in double quotes. Only an amount can be a number.")
        return "null".center(len(token[0]))

    def fill(self, values: PlaceholderValues) -> str:
        escaped = _in_turn(self._escapes)
        return _filled(self._text, values, lambda value: for_json(escaped(value)))


class XmlTemplate:
    """Filled in as text, so that its prefixes and CDATA sections stay as the vendor's example has them."""

    def __init__(self, text: str) -> None:
        self._text, self._escapes = text, escapes_of(_numbered(text))

    def fill(self, values: PlaceholderValues) -> str:
        return _filled(self._text, values, _in_turn(self._escapes))


_BODIES: dict[str, Callable[[str], BodyTemplate]] = {"json": JsonTemplate, "form": FormTemplate, "xml": XmlTemplate}


@dataclass(frozen=True)
class RequestTemplate:
    method: Literal["GET", "POST"]
    path: PathTemplate
    headers: HeadersTemplate
    body_headers: Mapping[str, str]  # unless `headers` has them
    body: BodyTemplate | None
    names: tuple[str, ...]  # of its placeholders

    def fill(self, values: PlaceholderValues) -> Request:
        path, headers = self.path.fill(values), self.headers.fill(values)
        if self.body is None:
            return Request(self.method, path, headers)
        written = set(map(str.lower, headers))
        headers |= {name: value for name, value in self.body_headers.items() if name.lower() not in written}
        return Request(self.method, path, headers, body=self.body.fill(values).encode())

    def has(self, *names: str) -> list[str]:
        return [name for name in names if name in self.names]


class RequestTemplates:
    """Good only where the reader has found no problem."""

    def __init__(self, reader: OptionsReader) -> None:
        reader.parsed("auth_header", header_name)
        reader.parsed("token_path", partial(checked_placeholders, allowed=()))
        reader.parsed("token_path", PathTemplate)
        taken = ("Authorization", reader["auth_header"])
        common = reader.parsed("headers", partial(checked_placeholders, allowed=_allowed(reader, "token"))) or []
        self.headers = reader.parsed("headers", partial(HeadersTemplate, taken=taken)) or HeadersTemplate("")
        if "content-type" in map(str.lower, self.headers.written):
            reader.refuse("headers", "Content-Type follows from each body's format, or goes in that request's headers.")
        if "soapaction" in map(str.lower, self.headers.written):
            reader.refuse("headers", "Each request has a SOAP action of its own. Give it beside that request's body.")
        self.send, self.check, self.balance, self.login = (
            _template(reader, name, (*taken, *self.headers.written)) for name in ALLOWED
        )
        self.names = {*common, *self.send.names, *self.check.names, *self.balance.names, *self.login.names}
        self._demand_essentials(reader)

    def _demand_essentials(self, reader: OptionsReader) -> None:
        keys = self.check.has(*REFERENCES)
        if reader.has_no_problem("check_") and len(keys) != 1:
            either = " or ".join(map(_braced, REFERENCES))
            reader.refuse("check_path", f"The check must carry either {either}, in its path, headers or body.")
        if not reader.has_no_problem("send_"):
            return
        essentials = {"reference that the check asks by": keys or REFERENCES, "amount": NUMBERS, "account": ACCOUNTS}
        lacks = [
            f"The send must carry the {what}: {' or '.join(map(_braced, names))}."
            for what, names in essentials.items()
            if not self.send.has(*names)
        ]
        if lacks:
            reader.refuse("send_body", " ".join(lacks))


def checked_placeholders(text: str, allowed: Collection[str]) -> list[str]:
    """The placeholders in the text. Raises `ValueError`."""
    names = _placeholders_in(text)
    for name in names:
        if name not in allowed and not ("sender.NAME" in allowed and DETAIL.fullmatch(name)):
            near = get_close_matches(name, allowed, 1) or allowed
            advice = f"Use {', '.join(map(_braced, near))}." if near else "It takes none."
            raise ValueError(f"{_braced(name)} is not a placeholder here. {advice}")
    return names


def name_value_lines(text: str, separator: str) -> Iterator[tuple[str, str]]:
    """A name and a value from each line."""
    for number, line in enumerate(text.splitlines(), 1):
        name, found, value = map(str.strip, line.partition(separator))
        if line.strip() and not (name and found):
            raise ValueError(f"Line {number} needs a name, then “{separator}”, then its value.")
        if name:
            _refuse_placeholder_in(name)
            yield name, value


def header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError(f"“{name}” is not a header's name, such as X-Api-Key.")
    if name.lower() in _NOT_OURS_TO_SET:
        raise ValueError(f"{name} cannot be set: it belongs to the connection.")
    return name


def values_of(credentials: Credentials, **given: str) -> PlaceholderValues:
    def value(name: str) -> str:
        if name == "reference_hex":
            return in_hex(given["reference"])
        if name == TOKEN:
            return credentials.get(ACCESS_TOKEN, "none")  # a request that is only looked at has none
        return credentials[name.removeprefix(CREDENTIAL)] if name.startswith(CREDENTIAL) else given[name]

    return value


def values_of_send(instruction: Instruction, credentials: Credentials, callback_url: str) -> PlaceholderValues:
    others = values_of(credentials, reference=instruction.reference, callback_url=callback_url)

    def value(name: str) -> str:
        if name in _OF_A_TRANSFER:
            return _OF_A_TRANSFER[name](instruction)
        return _detail(instruction, name) if DETAIL.fullmatch(name) else others(name)

    return value


def _placeholders_in(text: str) -> list[str]:
    """Raises `ValueError`."""
    if mistyped := _MISTYPED.search(PLACEHOLDER.sub("x", text)):
        raise ValueError(f"“{mistyped[0]}” is not a whole placeholder. Write one as {{{{reference}}}}.")
    return PLACEHOLDER.findall(text)


def _braced(name: str) -> str:
    return f"{{{{{name}}}}}"


def _allowed(reader: OptionsReader, name: str) -> tuple[str, ...]:
    """The request for a token cannot carry one."""
    return (*ALLOWED[name], *(each for each in _BY_AUTHENTICATION.get(reader["auth"], ()) if each != name))


def _template(reader: OptionsReader, name: str, taken: tuple[str, ...]) -> RequestTemplate:
    known = partial(checked_placeholders, allowed=_allowed(reader, name))
    names = [each for part in ("path", "headers", "body") for each in reader.parsed(f"{name}_{part}", known) or ()]
    body_format = reader[f"{name}_format"] or "json"
    body = reader.parsed(f"{name}_body", _BODIES[body_format])
    body_headers = {"Content-Type": CONTENT_TYPES.get(body_format, "")}
    if isinstance(body, XmlTemplate):
        of_action = partial(xml_headers, reader[f"{name}_body"])
        body_headers = reader.parsed(f"{name}_action", of_action) or of_action()
    return RequestTemplate(
        "GET" if reader.options.get(f"{name}_method") == "GET" else "POST",
        reader.parsed(f"{name}_path", PathTemplate) or PathTemplate("/"),
        reader.parsed(f"{name}_headers", partial(HeadersTemplate, taken=taken)) or HeadersTemplate(""),
        body_headers,
        body,
        tuple(dict.fromkeys(names)),
    )


def _detail(instruction: Instruction, name: str) -> str:
    found: object = {"sender": instruction.sender, "recipient": {"details": instruction.details}}
    for part in name.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    if isinstance(found, str):
        return found
    if type(found) in (int, float):
        return f"{Decimal(str(found)):f}"
    raise PartnerError(ErrorCode.INVALID_REQUEST, f"The partner needs {name}, as text or a number.")


def _national(account: str) -> str:
    """As it is dialled at home. A bank's account is left as it is."""
    try:
        return national_digits(account)
    except NumberParseException:
        return account


def _refuse_placeholder_in(name: str) -> None:
    if PLACEHOLDER.search(name):
        raise ValueError(f"A placeholder can stand only in a value, and {name} is a name.")


def _numbered(text: str) -> str:
    numbers = count()
    return PLACEHOLDER.sub(lambda _: _braced(str(next(numbers))), text)


def _in_turn(escapes: Mapping[int, list[Escape]]) -> Escape:
    """For one filling: it puts each value through the escapes of the next placeholder."""
    numbers = count()
    return lambda value: reduce(lambda text, escape: escape(text), escapes.get(next(numbers), ()), value)


def _filled(text: str, values: PlaceholderValues, encode: Callable[[str], str]) -> str:
    return PLACEHOLDER.sub(lambda found: encode(values(found[1])), text)
