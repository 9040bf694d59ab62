"""Amounts as people type them: 2500.5, 2,500.50, 2.500,50, 2 500, K2,500 or 2500.50 ZMW."""

import re
from decimal import Decimal
from typing import NamedTuple

from partners.codes import RECORDED_EXPONENTS

MAX_AMOUNT_CHARACTERS = 40

_SIGN = r"[a-z]{3}|k|r|gh₵|[$€£₦₵₹₱¥]"
_TYPED = re.compile(rf"(?:({_SIGN})\.?\s*)?([0-9](?:[0-9.,'\u2019\s]*[0-9])?)\s*({_SIGN}|/[=-])?", re.IGNORECASE)
_LOCAL_SIGNS = {"KSH", "USH", "TSH", "GH₵"}
_SPACERS = r"'\u2019\s"
# Each style's pattern by its decimal mark, that of our own screens first. India groups by two after the first three.
_STYLES = {
    mark: re.compile(
        rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_SPACERS}][0-9]{{2,3}})*[{group}{_SPACERS}][0-9]{{3}})"
        rf"(?:[{mark}][0-9]{{1,4}})?"
    )
    for mark, group in (".,", ",.")
}


class TypedAmount(NamedTuple):
    readings: list[Decimal]  # 2.500 has two, and the first is as our screens would mean it
    currency: str  # empty unless its code was typed, since several currencies share each sign


def read_typed_amount(text: str) -> TypedAmount | None:
    if len(text) > MAX_AMOUNT_CHARACTERS or not (typed := _TYPED.fullmatch(text.strip())):
        return None
    before, number, after = typed.groups()
    sign = (before or after or "").upper()
    is_word = len(sign) == len("ZMW") and sign not in RECORDED_EXPONENTS and sign not in _LOCAL_SIGNS
    if is_word or (before and after) or (after or "").lower() == "k":  # 5k may mean 5,000
        return None
    readings = [
        Decimal(re.sub(f"[^0-9{mark}]", "", number).replace(mark, "."))
        for mark, style in _STYLES.items()
        if style.fullmatch(number)
    ]
    return TypedAmount(list(dict.fromkeys(readings)), sign if sign in RECORDED_EXPONENTS else "") if readings else None
