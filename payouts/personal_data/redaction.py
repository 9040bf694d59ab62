"""Finding a person's number and name in free text, and taking them out."""

import re
from collections.abc import Iterable

from payouts.base.accounts import split_account
from payouts.policy.erased import ERASED

MIN_TELLING_CHARACTERS = 7  # a shorter number, in text that is about someone else, may as well be an amount
MIN_WORD_CHARACTERS = 3  # of a name. A shorter one is an initial, or a word such as "de".

# These patterns mean the same to Python and to PostgreSQL. They allow for an address's encoding, as in a saved view.
_GAP = r"(?:%[24][0-9a-f]|[ ().+@_-]){0,3}"
_NAME_GAP = r"(?:%2[0c]|[ ,+]){1,3}"
_WORD = re.compile(r"\w+(?:['\u2019-]\w+)*")


def number_pattern(accounts: Iterable[str], *, shortest: int = MIN_TELLING_CHARACTERS) -> str:
    """With or without a country code, a leading zero and punctuation. It is empty where all are too short."""
    patterns = set()
    for whole, code, national in map(split_account, accounts):
        if len(whole) >= shortest:
            core = national if len(national) >= shortest else whole
            country = f"(?:{code}{_GAP})?" if core == national else ""
            patterns.add(f"(?:[+]|%2b)?0*{country}0*{_GAP.join(map(re.escape, core))}")
    return _any_of(patterns, r"(?:(?<![0-9])|(?<=%20)|(?<=%2b))", "(?![0-9])")


def name_pattern(names: Iterable[str], *, by_word: bool = False) -> str:
    """Whole names, with the family name first or last. `by_word` is for text that is known to be about them."""
    patterns = set()
    for name in names:
        words = _WORD.findall(name.replace(ERASED, ""))
        if len(words) > 1:
            for order in (words, [words[-1], *words[:-1]]):
                patterns.add(_NAME_GAP.join(map(re.escape, order)))
        if by_word:
            patterns.update(re.escape(word) for word in words if len(word) >= MIN_WORD_CHARACTERS or len(words) == 1)
    return _any_of(patterns, r"(?:(?<![a-z0-9])|(?<=%20))", "(?![a-z0-9])")


class Redactor:
    def __init__(self, *patterns: str) -> None:
        self.pattern = "|".join(filter(None, patterns))

    def __call__(self, text: str) -> str:
        if not (text and self.pattern):
            return text
        return re.sub(f"{re.escape(ERASED)}|{self.pattern}", ERASED, text, flags=re.IGNORECASE)


def _any_of(patterns: set[str], before: str, after: str) -> str:
    longest_first = sorted(patterns, key=lambda each: (-len(each), each))
    return f"{before}(?:{'|'.join(longest_first)}){after}" if patterns else ""
