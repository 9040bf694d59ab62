"""What an uploader gives once for a payout file: the columns that it leaves out, and a label for its references."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import NamedTuple

from partners.codes import country_name
from payouts.base.networks import network_name
from payouts.models import Batch
from payouts.models.fields import label as in_words
from payouts.tables.cells import plain_words

MAX_LABEL_CHARACTERS = 60

_SHOWN_AS: dict[str, Callable[[str], str]] = {"country": country_name, "method": in_words, "provider": network_name}
_SHORT_NUMBER = re.compile(r"(?<!\d)\d{1,3}(?!\d)")


class Given(NamedTuple):
    values: Mapping[str, str] = {}  # by field
    label: str = ""  # as `clean_label` gives it
    unused_label: str = ""  # of a file with references of its own, whose people that label must not pay again

    @classmethod
    def of(cls, batch: Batch) -> "Given":
        return cls(batch.given, batch.label)

    def __bool__(self) -> bool:
        return bool(self.values or self.label)

    def __str__(self) -> str:
        return " ".join(f"{name}: {value}." for name, value in self.lines())

    def lines(self) -> list[tuple[str, str]]:
        """For the approver, and the audit log."""
        said = [(field_title(field), _SHOWN_AS.get(field, str)(value)) for field, value in sorted(self.values.items())]
        return [("Label", self.label), *said] if self.label else said

    def as_fields(self) -> dict[str, object]:
        """Of a `Batch`."""
        return {"given": dict(self.values), "label": self.label, "label_key": self.label_key}

    @property
    def label_key(self) -> str:
        return label_key(self.label or self.unused_label)

    def with_own_references(self) -> "Given":
        return Given(self.values, unused_label=self.label)


NOTHING_GIVEN = Given()


def field_title(field: str) -> str:
    return "Network" if field == "provider" else in_words(field.replace(".", " "))


def bare_words(text: str) -> list[str]:
    """In lower case, and without accents."""
    if not text.isascii():
        text = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return plain_words(text).split()


def clean_label(text: str) -> str:
    """As references begin: "Wages 2027/01" is wages-2027-01. Raises `ValueError`."""
    label = "-".join(bare_words(text))
    if not 0 < len(label) <= MAX_LABEL_CHARACTERS:
        raise ValueError(f"Give up to {MAX_LABEL_CHARACTERS} letters and digits, such as wages-2027-01.")
    return label


def label_key(label: str) -> str:
    """Labels with one key are one label: wages-2027-01, wages-2027-1 and wages202701."""
    label = re.sub(r"\d", lambda digit: str(int(digit[0])), label)  # of any script
    return _SHORT_NUMBER.sub(lambda number: f"{int(number[0]):02}", label).replace("-", "")
