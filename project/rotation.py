"""Moves every encrypted value to the first encryption key. Each moves alone, so a crash leaves all of them readable."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from django.apps import apps
from django.db.models import Model

from partners.credentials import is_under_the_first_key, seal, unseal
from partners.errors import PartnerError

_ENCRYPTED = re.compile("(encrypted|sealed)(_.+)?")  # a column that holds what `seal` returns must be named so


class Outcome(NamedTuple):
    moved: int
    unreadable: set[str]


def encrypted_columns() -> Iterator[tuple[type[Model], str]]:
    for model in apps.get_models():
        yield from ((model, field.name) for field in model._meta.fields if _ENCRYPTED.fullmatch(field.name))


def reencrypt() -> Outcome:
    """It looks again until none is left, since a form that was being saved may have put an old value back."""
    moved, unreadable = 0, set[str]()
    while left := [each for each in _under_other_keys() if _named(*each[:3]) not in unreadable]:
        for model, column, pk, stored in left:
            try:
                moved += model._base_manager.filter(pk=pk, **{column: stored}).update(**{column: seal(unseal(stored))})
            except PartnerError:
                unreadable.add(_named(model, column, pk))
    return Outcome(moved, unreadable)


def _under_other_keys() -> Iterator[tuple[type[Model], str, object, str]]:
    for model, column in encrypted_columns():
        for pk, stored in model._base_manager.values_list("pk", column):
            if stored and not is_under_the_first_key(stored):
                yield model, column, pk, stored


def _named(model: type[Model], column: str, pk: object) -> str:
    return f"{model._meta.verbose_name} {pk} ({column})"
