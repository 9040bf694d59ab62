"""JSON in which an object names a key twice. Parsers take the last value, and its writer may have meant the first."""

import json
from decimal import Decimal
from typing import Any

MAX_KEYS = 1000  # in one object. Each unknown key costs a kilobyte to report.

KeyPath = tuple[str | int, ...]
Pairs = list[tuple[str, Any]]


class RepeatedKeyError(ValueError):
    def __init__(self, document: Any) -> None:
        super().__init__("A key is repeated.")
        self.document = document  # for `repeated_key`


class _Repeats(dict[str, Any]):
    def __init__(self, pairs: Pairs) -> None:
        super().__init__()
        for key, value in pairs:
            if key in self:
                self.key = key
            self[key] = value


def loads(text: str | bytes) -> Any:
    """As `json.loads`, but raises `RepeatedKeyError`, and `ValueError` for an object with too many keys."""
    found: list[_Repeats] = []

    def as_object(pairs: Pairs) -> dict[str, Any]:
        if len(pairs) > MAX_KEYS:
            raise ValueError(f"An object has more than {MAX_KEYS:,} keys")
        if len(plain := dict(pairs)) == len(pairs):
            return plain
        found.append(_Repeats(pairs))
        return found[-1]

    document = json.loads(text, object_pairs_hook=as_object)
    if found:
        raise RepeatedKeyError(document)
    return document


def repeated_key(value: object) -> KeyPath:
    """Where one is, in any part of a `RepeatedKeyError`'s document. Empty where that part has none."""
    if isinstance(value, _Repeats):
        return (value.key,)
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, inner in children:
        if path := repeated_key(inner):
            return (step, *path)
    return ()


def _agreeing(pairs: Pairs) -> dict[str, Any]:
    plain = dict(pairs)
    if len(plain) < len(pairs) and any(repr(plain[key]) != repr(value) for key, value in pairs):
        raise RepeatedKeyError(plain)
    return plain


_decode_agreeing = json.JSONDecoder(object_pairs_hook=_agreeing, parse_float=Decimal).decode


def contradicts_itself(text: str) -> bool:
    """Whether it is JSON that gives one key two different values."""
    try:
        _decode_agreeing(text)
    except (ValueError, ArithmeticError, RecursionError) as error:
        return isinstance(error, RepeatedKeyError)
    return False
