"""Stopping and resuming sends. Checks go on meanwhile."""

from django.contrib.auth.models import User
from django.db import transaction

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base import clock
from payouts.jobs.queues import wake_dispatchers
from payouts.models import Installation
from payouts.policy.facts import NotAllowedError


@transaction.atomic
def set_paused(*, partner: Partner | None, paused: bool, reason: str, user: User) -> None:
    """With no partner, all sending. A partner that was paused by itself stays so when all sending resumes."""
    audit.act_as(user.username)
    switch = (Partner.objects.filter(pk=partner.pk) if partner else Installation.objects).exclude(paused=paused)
    changed = {"changed_at": clock.now()} if partner else {}
    if not switch.update(paused=paused, paused_reason=reason if paused else "", **changed):
        raise NotAllowedError(f"{partner or 'All sending'} {'is already' if paused else 'is not'} paused.")
    audit.record(
        user, f"sending.{'paused' if paused else 'resumed'}", partner.slug if partner else "All partners", reason
    )
    wake_dispatchers()
