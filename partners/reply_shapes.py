"""What replies of one kind have in common, whichever transfer they are about."""

import re
from collections.abc import Iterable, Iterator
from hashlib import blake2b

import msgspec

from partners.reply_fields import Role, fields_of, steady_words

MAX_DEPTH = 4
MAX_FIELDS = 30
MAX_PAGE_WORDS = 30

_WORDS = re.compile(r"[A-Za-z_.-]{1,60}")
_NAMES_A_CODE = re.compile(
    r"(error|failure|reason|rejection|response|result|status|transaction)?_?(code|error|reason|result|state|status|type)",
    re.IGNORECASE,
)
# Anything longer, or with spaces, may be an id, an account or someone's name.
_CODE = re.compile(rf"{_WORDS.pattern}|[A-Za-z_.-]{{0,12}}[0-9]{{1,5}}")


def shape_of(status: int | None, body: str) -> str:
    """The HTTP status and, for JSON, the fields' names with the values that look like codes. It may leave the desk."""
    try:
        content = ", ".join(sorted(set(_fields(msgspec.json.decode(body), "", MAX_DEPTH)))[:MAX_FIELDS]) or "JSON"
    except (ValueError, RecursionError):
        content = {"": "empty", "<": "HTML or XML"}.get(body.lstrip()[:1], "text")
    return f"HTTP {status}: {content}" if status else content


def group_of(partner: str, kind: str, status: int, body: str, ours: Iterable[str] = ()) -> int:
    """Finer than the shape, since a partner's wording counts too. `ours` is what a reply may quote, such as a name."""
    quoted = {word for text in ours for word in steady_words(text)}

    def wording(text: str) -> list[str]:
        return [word for word in steady_words(text) if word not in quoted]

    parts: set[tuple[str, ...]] = set()
    for path, value, role in fields_of(body):
        said = [value] if role is Role.CODE else wording(value) if role is Role.WORDING else []
        parts.add((re.sub(r'\[\d+\]|"[^"]*\d[^"]*"', "", path), *said))
    content = sorted(parts) or wording(re.sub(r"<[^<>]*>", " ", body))[:MAX_PAGE_WORDS]
    digest = blake2b(msgspec.json.encode([partner, kind, status, content]), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _fields(value: object, path: str, depth: int) -> Iterator[str]:
    if isinstance(value, dict) and depth:
        for name, inner in value.items():
            yield from _fields(inner, f"{path}.{name if _WORDS.fullmatch(name) else '*'}".lstrip("."), depth - 1)
    elif isinstance(value, list) and depth:
        for inner in value:
            yield from _fields(inner, path, depth - 1)
    elif path:
        is_code = _NAMES_A_CODE.fullmatch(path.rpartition(".")[2]) and _CODE.fullmatch(str(value))
        yield f"{path}={value}" if is_code else path
