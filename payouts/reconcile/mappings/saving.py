"""A partner's saved mappings."""

from django.db import transaction

from partners.models import Partner
from payouts import clock
from payouts.audit import log as audit
from payouts.models import Mapping, Statement
from payouts.reconcile import uploads
from payouts.reconcile.formats.table.layouts import Layout


def saved_layouts(partner: Partner) -> dict[int, Layout]:
    """By the mapping's id, the newest first."""
    saved = Mapping.objects.filter(partner=partner).order_by("-saved_at")
    return {mapping.pk: Layout.from_settings(mapping.settings) for mapping in saved}


@transaction.atomic
def save_and_read(statement: Statement, layout: Layout, *, actor: str) -> None:
    """It replaces any that could never again be chosen. Raises `NotAllowedError`."""
    partner = statement.partner
    replaced = [pk for pk, old in saved_layouts(partner).items() if old.headings == layout.headings]
    Mapping.objects.filter(pk__in=replaced).delete()
    statement.mapping = layout.settings()
    Mapping.objects.create(partner=partner, settings=statement.mapping, saved_at=clock.now(), saved_by=actor)
    audit.record(actor, "mapping.saved", partner.pk, f"{layout.name}. {layout.description()}")
    uploads.read_again(statement, actor=actor)


@transaction.atomic
def remove(mapping: Mapping, *, actor: str, reason: str) -> None:
    """A statement keeps the settings that it was read with."""
    if Mapping.objects.filter(pk=mapping.pk).delete()[0]:
        audit.record(actor, "mapping.removed", mapping.partner_id, f"{mapping.settings['name']}. {reason}")
