"""What the text of an MT940 movement (:86:) holds, in the German layout, in the Dutch one, or in none."""

import re
from typing import NamedTuple

from payouts.reconcile.formats.bank_text import unwrapped

FULL_LINES = (61, 65)  # characters: some banks count the tag

_GERMAN = re.compile(r"\s*(\d{3})([?>~<^])\d\d")  # other countries use other separators, and codes of their own
_GERMAN_KEY = re.compile(r"(EREF|KREF|MREF|CRED|DEBT|SVWZ|ABWA|ABWE|COAM|OAMT|IBAN|BIC|PURP)\+")
_DUTCH_KEY = re.compile(r"/([A-Z]{4}|BIC|ID)(?=/)")
_PURPOSE = re.compile("2.|6[0-5]")


class Text(NamedTuple):
    whole: str
    keyed: dict[str, str]  # such as EREF
    german_code: str = ""
    account: str = ""


def text_of(lines: list[str]) -> Text:
    # Spaces that fill a line exactly may be part of the text. Any others are padding.
    lines = [line if len(line) in FULL_LINES else line.rstrip() for line in lines]
    if match := _GERMAN.match("".join(lines[:2])):
        return _german("".join(lines), match[1], match[2])
    is_keyed = bool(lines) and lines[0].startswith("/")
    whole = unwrapped(lines, full=0 if is_keyed else min(FULL_LINES))
    keyed = keyed_values(whole)
    account = keyed.get("IBAN") or keyed.get("CNTP") or keyed.get("ACCW") or ""
    return Text(whole, keyed, account=re.split("[/,]", account)[0])


def keyed_values(text: str) -> dict[str, str]:
    dutch = {key: value[1:].rstrip("/ ") for key, value in _pairs(_DUTCH_KEY.split(text))}
    return dutch | {key: value.strip() for key, value in _pairs(_GERMAN_KEY.split(text))}


def _german(text: str, code: str, separator: str) -> Text:
    subfields = _pairs(re.split(rf"\{separator}(\d\d)", text))
    purpose = unwrapped([_apart(value) for key, value in subfields if _PURPOSE.fullmatch(key)], full=0)
    named = dict(subfields)
    name = named.get("32", "") + named.get("33", "")
    whole = " ".join([named.get("00", ""), name, purpose, named.get("34", "")])
    # A bank's own remarks follow the last value with no key of their own.
    keyed = keyed_values(purpose.replace("MTLG:", "SVWZ+"))
    account = named.get("38") or named.get("31") or keyed.get("IBAN", "")
    return Text(whole, keyed, code if separator == "?" else "", account.strip())


def _apart(subfield: str) -> str:
    return f" {subfield}" if _GERMAN_KEY.match(subfield) else subfield


def _pairs(split: list[str]) -> list[tuple[str, str]]:
    return list(zip(split[1::2], split[2::2], strict=True))
