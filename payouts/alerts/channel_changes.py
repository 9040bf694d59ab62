"""Changing and deleting a channel.

Alerts are how others learn that money moved wrongly, so making a channel hear less takes a second person.
"""

from typing import Any

from django.contrib.auth.models import User
from django.db import IntegrityError
from django.utils.crypto import salted_hmac

from partners import credentials
from partners.models import Partner
from payouts.alerts.coverage import hears_less
from payouts.alerts.filters import KIND_CHOICES
from payouts.approvals import proposals
from payouts.approvals.proposals import FieldChange
from payouts.base.plurals import count_of
from payouts.models import Channel, Proposal, ProposalKind
from payouts.policy.facts import NotAllowedError

SETTINGS = ("name", "takes", "kinds", "partners", "remind_minutes", "digest_hour", "digest_zone", "enabled")


def change_channel(changed: Channel, address: str, *, user: User) -> Proposal | None:
    """Call it in a transaction. `address` is empty if it stays. Returns the proposal, if the change needed one."""
    stored = Channel.objects.select_for_update(no_key=True).get(pk=changed.pk)
    if not hears_less(stored, changed):
        changed.save()
        return None
    before, after = settings_in_words(stored), settings_in_words(changed)
    changes = [FieldChange(name, before[name], new) for name, new in after.items() if before[name] != new]
    if address:
        changes.append(FieldChange("Address", f"One at {stored.service}", f"Another, at {changed.service}"))
    values = {name: getattr(changed, name) for name in (*SETTINGS, "service")}
    return _propose(stored, "Change", changes, {"values": values, "address": address}, user)


def delete_channel(channel: Channel, *, user: User) -> Proposal | None:
    stored = Channel.objects.select_for_update().get(pk=channel.pk)
    if not hears_less(stored, Channel(enabled=False)):
        stored.delete()
        return None
    changes = [FieldChange(name, old, "") for name, old in settings_in_words(stored).items()]
    return _propose(stored, "Delete", changes, {"values": None}, user)


def apply_channel_proposal(proposal: Proposal) -> None:
    given = proposal.payload
    channel = Channel.objects.select_for_update().filter(pk=given["id"]).first()
    if channel is None or _fingerprint(channel) != given["seen"]:
        raise NotAllowedError("This channel has been changed or deleted since. Drop this, and propose it again.")
    if given["values"] is None:
        channel.delete()
        return
    address = {"encrypted_credentials": credentials.encrypt({"address": given["address"]})} if given["address"] else {}
    try:
        Channel.objects.filter(pk=channel.pk).update(**given["values"], **address)
    except IntegrityError:
        raise NotAllowedError("Another channel has that name now. Drop this, and propose it again.") from None


def settings_in_words(channel: Channel) -> dict[str, str]:
    partners = Partner.objects.filter(slug__in=channel.partners)
    has_digest = channel.digest_hour is not None
    return {
        "Name": channel.name,
        "Takes": channel.get_takes_display(),
        "Kinds": ", ".join(name for kind, name in KIND_CHOICES if kind in channel.kinds) or "All kinds",
        "Partners": ", ".join(map(str, partners)) if channel.partners else "All partners",
        "Reminders": f"Every {count_of(channel.remind_minutes, 'minute')}" if channel.remind_minutes else "None",
        "Daily digest": f"At {channel.digest_hour:02}:00, {channel.digest_zone}" if has_digest else "None",
        "Switched on": "Yes" if channel.enabled else "No",
    }


def _propose(stored: Channel, verb: str, changes: list[FieldChange], payload: dict[str, Any], user: User) -> Proposal:
    return proposals.propose(
        kind=ProposalKind.CHANNEL,
        subject=f"The alert channel {stored}",
        title=f"{verb} the alert channel {stored}",
        changes=changes,
        payload=payload | {"id": stored.pk, "seen": _fingerprint(stored)},
        user=user,
        apply=apply_channel_proposal,
    )


def _fingerprint(channel: Channel) -> str:
    values = [getattr(channel, name) for name in (*SETTINGS, "encrypted_credentials")]
    return salted_hmac("channel", repr(values), algorithm="sha256").hexdigest()
