"""Comparing what the product says by its facts, so that rewording breaks no test, and finding what it must not say."""

import re

import lxml.html

# Raw replies, names for programs and what people type are shown as they are.
_AS_GIVEN = "self::script or self::style or self::pre or self::code or self::textarea"
_PROSE = f"//body//text()[not(ancestor::*[{_AS_GIVEN}])]"
_PRIVATE = r"(?i:\b(?:vanished|lapsed?|drift|proposal proposed|the books|the desk)\b)|\(Page\)|\bAuth\b"
_SNAKE_CASE = r"(?<![\w./{“-])[a-z]+(?:_[a-z]+)+\b"  # unless it is quoted from a file
_VERBS = "is|has|was|agrees|differs|matches|needs|says|waits"
_ONE_THINGS = rf"(?<![\w.,:/-])1 (?:more )?(?!(?:{_VERBS}|as|status)\b)[a-z]+s\b"
_UNFIT = re.compile(f"{_PRIVATE}|{_SNAKE_CASE}|{_ONE_THINGS}")


def unfit_words(html):
    """Private words, names from the code and the likes of "1 faults", in a page's text."""
    return {found for text in lxml.html.document_fromstring(html).xpath(_PROSE) for found in _UNFIT.findall(text)}


class Saying:
    """Equals any text that has all of these facts."""

    def __init__(self, *facts):
        self.facts = facts

    def __eq__(self, text):
        return isinstance(text, str) and all(fact in text for fact in self.facts)

    def __repr__(self):
        return f"Saying{self.facts}"
