"""Why a user's file cannot be read, and which cell is to blame. Each message is for the person who chose the file."""

from typing import NamedTuple

MAX_SHOWN_CHARACTERS = 60


class UnreadableFileError(Exception):
    """What a caller of any reader catches, whether the file is a table or in a bank's format."""


class TableError(UnreadableFileError):
    """The whole table is refused."""


class NeedsMappingError(TableError):
    """It is a table, and a mapping could settle how to read it."""


class CellError(ValueError):
    """One cell is refused, and the other rows can still be read."""


class CellRef(NamedTuple):
    row: int
    heading: str
    text: str

    def __str__(self) -> str:
        text = self.text if len(self.text) <= MAX_SHOWN_CHARACTERS else f"{self.text[:MAX_SHOWN_CHARACTERS]}…"
        return printable(f"Row {self.row}, column “{self.heading}”: {f'“{text}”' if text else 'an empty cell'}")


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return "".join(each if each.isprintable() else " " for each in text)
