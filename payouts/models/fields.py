"""The base class and the fields that the models share. Migrations import this module, so it keeps its name."""

from decimal import Decimal
from enum import StrEnum
from typing import Any, TypeVar

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from payouts.models.labels import LABELS

Set = TypeVar("Set", contravariant=True)
Get = TypeVar("Get", covariant=True)


class InternalModel(models.Model):
    """A table that the admin does not edit, and that so has no permissions. A subclass's `Meta` extends this one."""

    class Meta:
        abstract = True
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.pk)


class HistoryLine(InternalModel):
    """A note, or a step that someone took, on something that people work on together. The audit log has it too."""

    at = models.DateTimeField()
    author = models.TextField()
    action = models.TextField()
    text = models.TextField()

    class Meta(InternalModel.Meta):
        abstract = True


class AmountField(models.Field[Set, Get]):
    """A plain `numeric`, which keeps each currency's own number of decimals."""

    _pyi_private_set_type: Decimal
    _pyi_private_get_type: Decimal

    def db_type(self, connection: BaseDatabaseWrapper) -> str:
        return "numeric"


def label(value: str) -> str:
    """A stored value, as a screen shows it."""
    return LABELS.get(value) or spelled_out(value)


def spelled_out(name: str) -> str:
    """A field's name, or a value in a file that programs read, which must not change with the screens' words."""
    return name.replace("_", " ").capitalize().replace("Sla ", "SLA ")


def choices(enum: type[StrEnum]) -> list[tuple[str, str]]:
    """For a model, so that new words need no migration."""
    return [(member.value, spelled_out(member)) for member in enum]


def labelled(enum: type[StrEnum]) -> list[tuple[str, str]]:
    """The choices of a form or a filter."""
    return [(member.value, label(member)) for member in enum]


# For the tables that every payout writes to. Only withdrawing history deletes a payout, the one statement that writes
# these rows joins them to their payout, and a foreign key would cost a lookup and a lock for each.
UNCHECKED: dict[str, Any] = {"db_constraint": False, "db_index": False}
