"""The fields of a reply that no rule knows, a guess at what each is for, and what such replies have in common."""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

import msgspec

from partners.rules import MAX_FIELD_CHARACTERS, as_text
from partners.xml_trees import TEXT, tree_of

MAX_DEPTH = 6
MAX_FIELDS = 60
MAX_ITEMS = 10  # of a list
MAX_SHAPE_DEPTH = 4
MAX_SHAPE_FIELDS = 30
MAX_PAGE_WORDS = 30
MORE_XML_DEPTH = 8  # for an envelope, and a document inside it

_json = msgspec.json.Decoder(float_hook=Decimal)
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CODE = re.compile(r"[\w.:-]{1,60}")
# An id, an amount, an account or an address.
VARYING = re.compile(r"(?<!\S)\S*[\d@]\S*")

# These are matched against a path's words, as `_words_of` gives them.
_ECHOES = re.compile(
    r"\b(narration|narrative|remarks?|memo|notes?|purpose|occasion|metadata|meta data|comments?|ustrd)\b"
    r"|\b(customer|payer|payee) message$"
    r"|\b(account|beneficiary|recipient|receiver|customer|holder|payee|sender|party|public|first|last|full) ?name$"
    r"|\b(cdtr|dbtr) nm$"
)
_PARTICULARS = re.compile(
    r"\b(\w*uid|id|ref|reference|receipt|name|amount|fees?|balance|currency|country|provider|network|bank|branch"
    r"|account|number|phone|msisdn|iban|email|address|city|date|time|timestamp|at|url|path|token|signature|hash"
    r"|key|ccy|cents|total|trace|tracking|auth|authori[sz]ation|approval)( code| no)?$"
    r"|\b(transfer|recipient|beneficiary) code$"
)
_CODES = re.compile(r"(code|status|state|stat|stage|phase|result|reason|error|errno|outcome|type|\brc|\bsts|\bcd)$")
_SOAP_CODE = re.compile(r"\.Fault\.Code(\.Subcode)*\.Value$")

_WORDS = re.compile(r"[A-Za-z_.-]{1,60}")
_NAMES_A_CODE = re.compile(
    r"(error|failure|reason|rejection|response|result|status|transaction)?_?(code|error|reason|result|state|status|type)",
    re.IGNORECASE,
)
# Anything longer, or with spaces, may be an id, an account or someone's name.
_SHAPE_CODE = re.compile(rf"{_WORDS.pattern}|[A-Za-z_.-]{{0,12}}[0-9]{{1,5}}")


class FieldRole(Enum):
    CODE = auto()
    WORDING = auto()
    PARTICULAR = auto()  # to one transfer


class ReplyField(NamedTuple):
    path: str  # JMESPath
    value: str
    role: FieldRole


def fields_of(body: str) -> list[ReplyField]:
    """Empty where the reply is neither JSON nor XML."""
    try:
        leaves = islice(xml_leaves(body) or _leaves(_json.decode(body), "", MAX_DEPTH), MAX_FIELDS)
    except (ValueError, ArithmeticError, RecursionError):
        return []
    return [ReplyField(path, value, _role(path, value)) for path, value in leaves]


def xml_leaves(body: str) -> list[tuple[str, str]]:
    """Each path and its value. An element's text is found at the element's own path."""
    leaves = _leaves(tree_of(body), "", MAX_DEPTH + MORE_XML_DEPTH)
    return [(path.removesuffix(f'."{TEXT}"'), value) for path, value in leaves]


def echoes_caller(path: str) -> bool:
    """Whether a field may only echo what the caller wrote."""
    return bool(_ECHOES.search(_words_of(path)))


def reply_shape_of(status: int | None, body: str) -> str:
    """The HTTP status and the fields' names, with the values that look like codes. It may leave the desk."""
    try:
        tree = tree_of(body)
        depth = MAX_SHAPE_DEPTH + (MORE_XML_DEPTH if tree else 0)
        fields = sorted(set(_shape_fields(tree or msgspec.json.decode(body), "", depth)))
        content = ", ".join(fields[:MAX_SHAPE_FIELDS]) or "JSON"
    except (ValueError, RecursionError):
        content = {"": "empty", "<": "HTML or XML"}.get(body.lstrip()[:1], "text")
    return f"HTTP {status}: {content}" if status else content


def reply_group_of(partner: str, kind: str, status: int, body: str, ours: Iterable[str] = ()) -> int:
    """Finer than the shape, since a partner's wording counts too. `ours` is what a reply may quote, such as a name."""
    quoted = {word for text in ours for word in _stable_words(text)}

    def wording(text: str) -> list[str]:
        return [word for word in _stable_words(text) if word not in quoted]

    parts: set[tuple[str, ...]] = set()
    for path, value, role in fields_of(body):
        said = [value] if role is FieldRole.CODE else wording(value) if role is FieldRole.WORDING else []
        parts.add((re.sub(r'\[\d+\]|"[^"]*\d[^"]*"', "", path), *said))
    content = sorted(parts) or wording(re.sub(r"<[^<>]*>", " ", body))[:MAX_PAGE_WORDS]
    digest = blake2b(msgspec.json.encode([partner, kind, status, content]), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _stable_words(text: str) -> list[str]:
    """Without the ids, numbers and accounts that differ from one reply to the next."""
    return re.findall(r"[^\W\d_]+", VARYING.sub(" ", text).casefold())


def _leaves(value: object, path: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items() if depth else ():
            step = name if _IDENTIFIER.fullmatch(name) else json.dumps(name)
            yield from _leaves(inner, f"{path}.{step}" if path else step, depth - 1)
    elif isinstance(value, list):
        for place, inner in enumerate(value[:MAX_ITEMS] if depth else ()):
            yield from _leaves(inner, f"{path}[{place}]", depth - 1)
    elif path:
        yield path, as_text(value)[:MAX_FIELD_CHARACTERS]


def _role(path: str, value: str) -> FieldRole:
    role = _role_by_name(path)
    return FieldRole.WORDING if role is FieldRole.CODE and not _CODE.fullmatch(value) else role


@lru_cache(maxsize=2000)
def _role_by_name(path: str) -> FieldRole:
    if _SOAP_CODE.search(path):
        return FieldRole.CODE
    words = _words_of(path)
    is_numbered_status = words.endswith(("status id", "state id", "error no", "error number", "fault no"))
    if _ECHOES.search(words) or (_PARTICULARS.search(words) and not is_numbered_status):
        return FieldRole.PARTICULAR
    return FieldRole.CODE if is_numbered_status or _CODES.search(words) else FieldRole.WORDING


def _words_of(path: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).lower()))


def _shape_fields(value: object, path: str, depth: int) -> Iterator[str]:
    if isinstance(value, dict) and depth:
        for name, inner in value.items():
            yield from _shape_fields(inner, f"{path}.{name if _WORDS.fullmatch(name) else '*'}".lstrip("."), depth - 1)
    elif isinstance(value, list) and depth:
        for inner in value:
            yield from _shape_fields(inner, path, depth - 1)
    elif path:
        is_code = _NAMES_A_CODE.fullmatch(path.rpartition(".")[2]) and _SHAPE_CODE.fullmatch(str(value))
        yield f"{path}={value}" if is_code else path
