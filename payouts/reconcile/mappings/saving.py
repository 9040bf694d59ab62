"""A partner's saved mappings."""

from django.db import transaction
from django.db.models import QuerySet

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import SavedMapping, Statement, StatementState
from payouts.reconcile import uploads
from payouts.reconcile.formats.table.layouts import StatementLayout
from payouts.reconcile.formats.table.presets import PRESETS


def saved_layouts(partner: Partner) -> dict[int, StatementLayout]:
    """By the mapping's id, the newest first."""
    saved = SavedMapping.objects.filter(partner=partner).order_by("-saved_at")
    return {mapping.pk: StatementLayout.from_settings(mapping.settings) for mapping in saved}


def can_be_mapped(statement: Statement) -> bool:
    """Whether it is a table, and may be read again."""
    if statement.state == StatementState.NEEDS_MAPPING:
        return True
    is_table = statement.layout.startswith("table ") or any(statement.layout == each.layout.preset for each in PRESETS)
    return is_table and statement.state in (StatementState.UNCONFIRMED, StatementState.IMPORTED)


def read_with(mapping: SavedMapping) -> QuerySet[Statement]:
    """With any version of it, the newest first."""
    headings = mapping.settings.get("headings", [])
    return Statement.objects.filter(partner=mapping.partner_id, mapping__headings=headings).order_by("-pk")


@transaction.atomic
def save(partner: Partner, layout: StatementLayout, *, actor: str) -> None:
    """It replaces any that could never again be chosen."""
    replaced = [pk for pk, old in saved_layouts(partner).items() if old.headings == layout.headings]
    SavedMapping.objects.filter(pk__in=replaced).delete()
    SavedMapping.objects.create(partner=partner, settings=layout.settings(), saved_at=clock.now(), saved_by=actor)
    audit.record(actor, "mapping.saved", partner.pk, f"{layout.name}. {layout.description()}")


@transaction.atomic
def save_and_read(statement: Statement, layout: StatementLayout, *, actor: str) -> Statement:
    """Returns the new reading, which waits to be confirmed. Raises `NotAllowedError`."""
    save(statement.partner, layout, actor=actor)
    return uploads.read_again(statement, actor=actor, mapping=layout.settings())


@transaction.atomic
def remove(mapping: SavedMapping, *, actor: str, reason: str) -> None:
    """A statement keeps the settings that it was read with."""
    if SavedMapping.objects.filter(pk=mapping.pk).delete()[0]:
        audit.record(actor, "mapping.removed", mapping.partner_id, f"{mapping.settings['name']}. {reason}")
