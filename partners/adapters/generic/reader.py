"""Reads options, and gathers what is wrong with each, so that all of it can be shown at once."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import jmespath
from jmespath.exceptions import ArityError, JMESPathError, JMESPathTypeError, UnknownFunctionError

from partners.adapters.base import OptionsError

MAX_OPTION_CHARACTERS = 10_000

Parsed = TypeVar("Parsed")


class OptionsReader:
    def __init__(self, options: Mapping[str, str]) -> None:
        self.options = options
        self.problems: dict[str, str] = {}
        for name, text in options.items():
            if len(text) > MAX_OPTION_CHARACTERS:
                self.refuse(name, f"Give at most {MAX_OPTION_CHARACTERS:,} characters.")
            elif not "".join(text.split()).isprintable():
                self.refuse(name, "This holds an invisible or control character. Type it again.")

    def __getitem__(self, name: str) -> str:
        return self.options[name]

    def parsed(self, name: str, parse: Callable[[str], Parsed]) -> Parsed | None:
        """None where the option is empty or wrong. `parse` says what is wrong by raising `ValueError`."""
        try:
            return parse(self[name]) if self[name] and name not in self.problems else None
        except ValueError as error:
            self.refuse(name, str(error))
            return None

    def refuse(self, name: str, problem: str) -> None:
        self.problems.setdefault(name, problem)

    def is_sound(self, start: str) -> bool:
        return not any(name.startswith(start) for name in self.problems)

    def finish(self) -> None:
        if self.problems:
            raise OptionsError(self.problems)


def place(text: str) -> str:
    """Where a field sits in a reply."""
    try:
        jmespath.search(text, {})  # only a search shows that a function is unknown
    except JMESPathTypeError:
        pass
    except (ArityError, UnknownFunctionError) as error:
        raise ValueError(f"{error}.") from None
    except (JMESPathError, RecursionError):
        example = 'data.reference, results[0].id or data."order-id"'
        raise ValueError(f"“{text}” is not a JMESPath, such as {example}.") from None
    return text
