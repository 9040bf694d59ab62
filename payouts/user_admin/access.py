"""Changing what people may do. Taking access away is done at once, and giving it takes a second person."""

from collections.abc import Iterable

import msgspec
from django.contrib.auth.models import Group, Permission, User
from django.db.models import Q

from payouts.approvals import people, proposals
from payouts.approvals.proposals import FieldChange
from payouts.base import clock
from payouts.base.periods import day_in_words
from payouts.models import AuditEntry, GivenPassword, GroupMapping, Identity, Proposal, ProposalKind, SignInLink
from payouts.policy.facts import NotAllowedError
from payouts.user_admin.administrators import changing_access, lock_access

CHANGED = "This user has been changed or deleted since this was proposed. Drop it, and propose it again."


class Access(msgspec.Struct, frozen=True):
    is_active: bool
    is_superuser: bool
    groups: frozenset[int]
    user_permissions: frozenset[int]

    @property
    def powers(self) -> set[str]:
        held = Q(pk__in=self.user_permissions) | Q(group__in=self.groups)
        return people.powers_in_words(self.is_superuser, held) if self.is_active else set()


def access_of(user: User) -> Access:
    groups, permissions = (
        frozenset(each.values_list("pk", flat=True)) for each in (user.groups, user.user_permissions)
    )
    return Access(user.is_active, user.is_superuser, groups, permissions)


def change_access(user: User, wanted: Access, *, actor: User) -> Proposal | None:
    """Where it gives anything, all of it waits, so that nobody is left between two roles."""
    before = access_of(user)
    gained = wanted.powers - before.powers
    if not gained or people.is_regaining_access(user, wanted.powers, actor):
        _store_access(user, wanted, actor)
        if wanted.is_active and not (before.is_active or gained):  # or their groups could give what nobody approved
            Identity.objects.filter(user=user).update(is_confirmed=False)
        return None
    old, new = _in_words(before), _in_words(wanted)
    changes = [
        FieldChange(label, old[label], text) for label, text in new.items() if text != old[label] or label == "Roles"
    ]
    return proposals.propose(
        kind=ProposalKind.ACCESS,
        subject=user.username,
        title=f"Give {user} more access",
        changes=[*changes, FieldChange("Newly allowed", "", _gained_in_words(gained, wanted)), _whose_account(user)],
        payload={"user": user.pk, "name": user.username, "gained": sorted(gained)}
        | msgspec.json.decode(msgspec.json.encode({"seen": before, "wanted": wanted})),
        user=actor,
        apply=apply_access,
    )


def apply_access(proposal: Proposal) -> None:
    user = locked_user_of(proposal)
    seen, wanted = (msgspec.convert(proposal.payload[name], Access) for name in ("seen", "wanted"))
    if access_of(user) != seen:
        raise NotAllowedError(CHANGED)
    if wanted.groups != seen.groups and hasattr(user, "identity"):
        raise NotAllowedError(
            f"{user} has connected single sign-on since, so their roles follow their groups. Drop this, "
            "and confirm them under Admin → Single sign-on."
        )
    is_deleted = Group.objects.filter(pk__in=wanted.groups).count() < len(wanted.groups)
    if is_deleted or not wanted.powers - seen.powers <= set(proposal.payload["gained"]):
        raise NotAllowedError("One of these roles has changed since this was proposed. Drop it, and propose it again.")
    _store_access(user, wanted, proposal.proposed_by)


def change_role(group: Group, wanted: Iterable[Permission], *, actor: User) -> Proposal | None:
    """Even for a role that nobody has yet, since a proposal to give it to someone may be waiting."""
    before, after = set(group.permissions.all()), set(wanted)
    with changing_access(actor):
        group.permissions.remove(*before - after)
    added = Q(pk__in=[each.pk for each in after - before])
    if not people.powers_in_words(False, added):
        group.permissions.add(*after - before)
        return None
    members, mapped = _members(group), sorted(groups_of(group))
    names = ", ".join([*sorted(members.values()), *(f"whoever is in the group {each}" for each in mapped)]) or "Nobody"
    return proposals.propose(
        kind=ProposalKind.ROLE,
        subject=group.name,
        title=f"Let the role {group} do more",
        changes=[FieldChange("Newly allowed", "", _names(after - before)), FieldChange("Who has the role", "", names)],
        payload={
            "group": group.pk,
            "added": [each.pk for each in after - before],
            "members": members,
            "mapped": mapped,
        },
        user=actor,
        apply=apply_role,
    )


def apply_role(proposal: Proposal) -> None:
    lock_access()
    if (group := Group.objects.filter(pk=proposal.payload["group"]).first()) is None:
        raise NotAllowedError("This role has been deleted.")
    if not _members(group).items() <= proposal.payload["members"].items():
        raise NotAllowedError("Someone has been given this role, or renamed, since. Drop this, and propose it again.")
    if not groups_of(group) <= set(proposal.payload.get("mapped", ())):
        raise NotAllowedError("This role has been given to a group since. Drop this, and propose it again.")
    group.permissions.add(*Permission.objects.filter(pk__in=proposal.payload["added"]))


def groups_of(role: Group) -> set[str]:
    """Those of the identity provider that give it."""
    return set(GroupMapping.objects.filter(role=role).values_list("group", flat=True))


def apply_password(proposal: Proposal) -> None:
    """For a request from before sign-in links, which may still be waiting."""
    user = locked_user_of(proposal)
    if user.password != proposal.payload["seen"]:
        raise NotAllowedError(f"The password of {user} has been changed since this was proposed. Drop it.")
    user.password = proposal.payload["wanted"]
    user.save(update_fields=["password"])
    given = {"given_by": proposal.proposed_by, "digest": people.password_digest(user)}
    GivenPassword.objects.update_or_create(user=user, defaults=given)


def locked_user_of(proposal: Proposal) -> User:
    """Locked, and only while they have the name that the second person is shown."""
    lock_access()
    found = User.objects.filter(pk=proposal.payload["user"], username=proposal.payload["name"])
    if (user := found.select_for_update(no_key=True).first()) is None:
        raise NotAllowedError(CHANGED)
    return user


def _store_access(user: User, access: Access, actor: User) -> None:
    with changing_access(actor):
        User.objects.filter(pk=user.pk).update(is_active=access.is_active, is_superuser=access.is_superuser)
        if not access.is_active:  # or making them active again would bring these back
            SignInLink.objects.filter(Q(user=user) | Q(made_by=user)).update(expires_at=clock.now())
        user.groups.set(access.groups)
        user.user_permissions.set(access.user_permissions)


def _members(group: Group) -> dict[str, str]:
    return {str(pk): name for pk, name in group.user_set.values_list("pk", "username")}


def _in_words(access: Access) -> dict[str, str]:
    flags = {"Active": access.is_active, "Superuser": access.is_superuser}
    return {label: "Yes" if is_set else "No" for label, is_set in flags.items()} | {
        "Roles": _names(Group.objects.filter(pk__in=access.groups)),
        "Own permissions": _names(Permission.objects.filter(pk__in=access.user_permissions)),
    }


def _gained_in_words(gained: set[str], access: Access) -> str:
    return "Everything" if access.is_superuser else "; ".join(sorted(gained))


def _names(rows: Iterable[Group | Permission]) -> str:
    return "; ".join(sorted(each.name for each in rows))


def _whose_account(user: User) -> FieldChange:
    """The second person's job is to know that it is a real colleague's."""
    giver = people.password_giver(user)
    # From the log, since whoever used a link themselves has left no link behind.
    made = AuditEntry.objects.filter(action="sign_in.link_made", subject=user.username)
    makers = {*made.values_list("actor", flat=True), str(people.link_maker(user) or "")} - {""}
    facts = [
        ", ".join(filter(None, [user.get_full_name(), user.email])),
        f"Added on {day_in_words(user.date_joined)}",
        "" if user.last_login else "Has never signed in",
        f"{giver} chose its password" if giver else "",
        *(f"{maker} has seen its sign-in link" for maker in sorted(makers)),
    ]
    return FieldChange("Whose account", "", ". ".join(filter(None, facts)))
