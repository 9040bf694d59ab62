"""Text with `{{placeholders}}`. Each kind checks its text when it is made, and encodes values for where they go."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol
from urllib.parse import quote, unquote

import msgspec

from partners.errors import ErrorCode, PartnerError

Values = Callable[[str], str]  # by a placeholder's name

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


class Body(Protocol):
    def fill(self, values: Values) -> str: ...


def names_in(text: str) -> list[str]:
    """Raises `ValueError`, as does each class here when it is made."""
    if mistyped := _MISTYPED.search(PLACEHOLDER.sub("x", text)):
        raise ValueError(f"“{mistyped[0]}” is not a whole placeholder. Write one as {{{{reference}}}}.")
    return PLACEHOLDER.findall(text)


def pairs(text: str, separator: str) -> Iterator[tuple[str, str]]:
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


class Path:
    """What follows the base URL."""

    def __init__(self, text: str) -> None:
        sample = PLACEHOLDER.sub("x", text)
        if not _PATH.fullmatch(sample) or _CLIMBS.search(unquote(sample.partition("?")[0])):
            raise ValueError(
                "Give only what follows the base URL, from its first “/”, with no “..”, “//”, “#” or space."
            )
        path, self._mark, self._query = text.partition("?")
        self._segments = path.split("/")

    def fill(self, values: Values) -> str:
        segments = [_filled(each, values, _for_url) for each in self._segments]
        for written, segment in zip(self._segments, segments, strict=True):
            if (written and not segment) or _CLIMBS.search(unquote(segment)):
                raise PartnerError(ErrorCode.INVALID_REQUEST, f"The value of {written} would lead to another path.")
        return "/".join(segments) + self._mark + _filled(self._query, values, _for_url)


class Headers:
    def __init__(self, text: str, taken: tuple[str, ...] = ()) -> None:
        """`taken` are the headers that other options set."""
        self.written: dict[str, str] = {}
        for name, value in pairs(text, ":"):
            if header_name(name).lower() in map(str.lower, (*taken, *self.written)):
                raise ValueError(f"{name} is set already, by another line or by the authentication.")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"The value of {name} must be plain ASCII.")
            self.written[name] = value

    def fill(self, values: Values) -> dict[str, str]:
        encode = partial(quote, safe=_PRINTABLE_ASCII)
        return {name: _filled(value, values, encode) for name, value in self.written.items()}


class Form:
    def __init__(self, text: str) -> None:
        self._fields = list(pairs(text, "="))
        if any(re.search(r"&[\w\[\].]+=", value) for _, value in self._fields):
            raise ValueError("Give each field a line of its own, with no “&” between them.")

    def fill(self, values: Values) -> str:
        return "&".join(f"{_for_url(name)}={_for_url(_filled(value, values, str))}" for name, value in self._fields)


class Json:
    """Filled in as text, so that the numbers written in it stay as they are."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            # Padded, so that an error's position is still right, and `1{{amount}}` is an error.
            json.loads(_JSON_TOKEN.sub(self._as_json, text), parse_constant=msgspec.json.decode)
        except json.JSONDecodeError as error:
            raise ValueError(f"This is not JSON: {error.msg} at line {error.lineno}, column {error.colno}.") from None
        except RecursionError:
            raise ValueError("This is nested too deeply.") from None

    @staticmethod
    def _as_json(token: re.Match[str]) -> str:
        if token["is_name"]:
            _refuse_placeholder_in(token["text"])
        if not token["number"]:
            return token[0]
        if names_in(token[0])[0] not in NUMBERS:
            raise ValueError(f"Put {token[0]} in double quotes. Only an amount can be a number.")
        return "null".center(len(token[0]))

    def fill(self, values: Values) -> str:
        return _filled(self._text, values, lambda value: json.dumps(value)[1:-1])


def _refuse_placeholder_in(name: str) -> None:
    if PLACEHOLDER.search(name):
        raise ValueError(f"A placeholder can stand only in a value, and {name} is a name.")


def _filled(text: str, values: Values, encode: Callable[[str], str]) -> str:
    return PLACEHOLDER.sub(lambda found: encode(values(found[1])), text)
