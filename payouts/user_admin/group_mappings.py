"""Which of the identity provider's groups give which role. Adding one gives access, and so takes a second person."""

from collections.abc import Iterable, Mapping

from django.contrib.auth.models import Group, User
from django.db.models import Q

from payouts.approvals import people, proposals
from payouts.approvals.proposals import FieldChange
from payouts.audit import log as audit
from payouts.models import GroupMapping, Identity, Proposal, ProposalKind
from payouts.policy.facts import NotAllowedError
from payouts.user_admin import identities
from payouts.user_admin.access import groups_of
from payouts.user_admin.administrators import changing_access, lock_access


def change_mappings(wanted: Mapping[Group, set[str]], *, actor: User) -> Proposal | None:
    """Where it gives anything, all of it waits, so that nobody loses a role while a group is renamed."""
    before = {role: groups_of(role) for role in wanted}
    changed = [role for role in wanted if wanted[role] != before[role]]
    if all(wanted[role] <= before[role] or identities.only_looks(role) for role in changed):
        _store({role: wanted[role] for role in changed}, actor)
        return None
    return proposals.propose(
        kind=ProposalKind.GROUP_MAPPING,
        subject="Single sign-on",
        title="Give roles to groups of the identity provider",
        changes=[
            FieldChange(f"Groups with the role {role}", _names(before[role]), _names(wanted[role])) for role in changed
        ],
        payload={"roles": [{"role": role.pk, "seen": _seen(role), "wanted": sorted(wanted[role])} for role in changed]},
        user=actor,
        apply=apply_mappings,
    )


def apply_mappings(proposal: Proposal) -> None:
    lock_access()
    wanted = {}
    for each in proposal.payload["roles"]:
        role = Group.objects.filter(pk=each["role"]).first()
        if role is None or _seen(role) != each["seen"]:
            raise NotAllowedError(
                "One of these roles has changed since this was proposed. Drop it, and propose it again."
            )
        wanted[role] = set(each["wanted"])
    _store(wanted, proposal.proposed_by)


def _seen(role: Group) -> list[list[str]]:
    return [sorted(groups_of(role)), sorted(people.powers_in_words(False, Q(group=role)))]


def _store(wanted: Mapping[Group, set[str]], actor: User) -> None:
    with changing_access(None):
        for role, groups in wanted.items():
            detail = f"{_names(groups_of(role)) or 'none'} → {_names(groups) or 'none'}"
            audit.record(actor, "role.groups_changed", role.name, detail)
            GroupMapping.objects.filter(role=role).delete()
            GroupMapping.objects.bulk_create(GroupMapping(role=role, group=each) for each in groups)
        for identity in Identity.objects.select_related("user"):
            identities.follow_groups(identity)


def _names(groups: Iterable[str]) -> str:
    return "; ".join(sorted(groups))
