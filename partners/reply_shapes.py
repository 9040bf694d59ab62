"""What replies of one kind have in common, whichever transfer they are about."""

import re
from collections.abc import Iterator

import msgspec

MAX_DEPTH = 4
MAX_FIELDS = 30

_WORDS = re.compile(r"[A-Za-z_.-]{1,60}")
_NAMES_A_CODE = re.compile(
    r"(error|failure|reason|rejection|response|result|status|transaction)?_?(code|error|reason|result|state|status|type)",
    re.IGNORECASE,
)
_ECHOES = re.compile(
    r"\b(narration|narrative|remarks?|memo|notes?|purpose|occasion|metadata|meta data|comments?)\b"
    r"|\b(customer|payer|payee) message$"
    r"|\b(account|beneficiary|recipient|receiver|customer|holder|payee|sender|party|public|first|last|full) ?name$"
)
# Anything longer, or with spaces, may be an id, an account or someone's name.
_CODE = re.compile(rf"{_WORDS.pattern}|[A-Za-z_.-]{{0,12}}[0-9]{{1,5}}")


def is_ours(path: str) -> bool:
    """Whether a field may only echo what the caller wrote."""
    names = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).lower())
    return bool(_ECHOES.search(" ".join(names)))


def shape_of(status: int | None, body: str) -> str:
    """The HTTP status and, for JSON, the fields' names with the values that look like codes."""
    try:
        content = ", ".join(sorted(set(_fields(msgspec.json.decode(body), "", MAX_DEPTH)))[:MAX_FIELDS]) or "JSON"
    except (ValueError, RecursionError):
        content = {"": "empty", "<": "HTML or XML"}.get(body.lstrip()[:1], "text")
    return f"HTTP {status}: {content}" if status else content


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
