"""A backup does not know which API keys were revoked after it, so each waits until someone says that it is good."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from payouts.approvals import proposals
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import ApiKey, Proposal, ProposalKind
from payouts.policy.facts import NotAllowedError

_SETTLED = "This key has already been confirmed or revoked."


def suspend_all() -> None:
    ApiKey.objects.filter(revoked_at=None, suspended_at=None).update(suspended_at=clock.now())


def suspended() -> QuerySet[ApiKey]:
    return ApiKey.objects.filter(revoked_at=None).exclude(suspended_at=None).order_by("name", "id")


def propose_confirming(key_id: int, user: User) -> Proposal:
    """It takes whoever a new key would take."""
    if not (key := suspended().filter(pk=key_id).first()):
        raise NotAllowedError(_SETTLED)
    return proposals.propose(
        kind=ProposalKind.CONFIRMING_KEY,
        subject=f"API key {key} ({key.prefix})",
        title=f"Confirm that the API key for {key} was not revoked since the backup",
        changes=[proposals.FieldChange(f"Key {key.prefix}", "Does not work", f"Works, for {', '.join(key.scopes)}")],
        payload={"key": key.pk},
        user=user,
        apply=apply_confirming,
    )


def apply_confirming(proposal: Proposal) -> None:
    confirm(proposal.payload["key"], proposal.proposed_by)


@transaction.atomic
def confirm(key_id: int, actor: User | str) -> None:
    _settle(key_id, actor, suspended_at=None)


@transaction.atomic
def revoke(key_id: int, actor: User | str) -> None:
    _settle(key_id, actor, revoked_at=clock.now())


def _settle(key_id: int, actor: User | str, **values: object) -> None:
    audit.act_as(str(actor))
    if not suspended().filter(pk=key_id).update(**values):
        raise NotAllowedError(_SETTLED)
