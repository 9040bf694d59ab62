"""Users who sign in at the identity provider. Their roles follow their groups there.

A provider's account is known only by its issuer and subject. It becomes an existing user's only when that user asks.
It does more than look only once two people have confirmed that it is not someone's second account.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import msgspec
from django.conf import settings
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import Q

from partners.credentials import seal, unseal
from partners.errors import PartnerError
from payouts.approvals import people, proposals
from payouts.approvals.proposals import FieldChange
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import Identity, Proposal, ProposalKind, Reactivation
from payouts.policy.facts import NotAllowedError
from payouts.store import db
from payouts.user_admin import access, oidc
from payouts.user_admin.administrators import changing_access, lock_access
from payouts.user_admin.oidc import ProviderAccount, ProviderRefusedError, ProviderUnavailableError, Tokens

ACTOR = "Single sign-on"
IDLE_CHECK_EVERY = timedelta(minutes=15)  # for those who have no page open, so that the access review is true
IDLE_CHECKS_AT_ONCE = 20


@contextmanager
def locked(subject: str) -> Iterator[None]:
    """A refresh token that is used twice at once may be revoked as stolen. Take it outside any transaction."""
    with db.session_lock("identity", subject, wait_seconds=oidc.TIMEOUT_SECONDS) as is_ours:
        if not is_ours:
            raise ProviderUnavailableError("It is slow to answer.")
        yield


def user_for(account: ProviderAccount) -> User:
    """The user to sign in, who is added if they are new. Raises `NotAllowedError`."""
    with transaction.atomic():
        _begin_change()
        identity = _identity_of(account)
        if identity is None:
            _require_a_role(account)
            identity = Identity(user=_new_user(account), issuer=settings.OIDC_ISSUER, subject=account.subject)
        if not identity.user.is_active:
            raise NotAllowedError("Your account here is deactivated. Ask an administrator.")
        _store(identity, account.groups, account.tokens)
    _require_a_role(account)  # after the roles that they have lost are gone
    return identity.user


def connect(user: User, account: ProviderAccount) -> None:
    """The caller has proof that the person holds both. Their password goes, or it would outlast their removal."""
    _require_a_role(account)
    with changing_access(None):
        audit.act_as(user.username)
        earlier = _identity_of(account)
        if earlier and earlier.user != user:
            if earlier.is_confirmed or not earlier.user.is_active:
                raise NotAllowedError(f"That account already signs in here as {earlier.user}. One person has one user.")
            # They signed in with it before they connected it, and that user could only look.
            User.objects.filter(pk=earlier.user_id).update(is_active=False)
        Identity.objects.filter(Q(user=user) | Q(issuer=settings.OIDC_ISSUER, subject=account.subject)).delete()
        identity = Identity(user=user, issuer=settings.OIDC_ISSUER, subject=account.subject)
        # Giving them any power took the same two people.
        identity.is_confirmed = bool(access.access_of(user).powers)
        user.set_unusable_password()
        user.save(update_fields=["password"])
        audit.record(user, "sign_in.connected", user.username, f"To {account.name} ({account.subject})")
        _store(identity, account.groups, account.tokens)


def disconnect(user: User, *, actor: User | str) -> None:
    """They keep the roles that they have, and need a sign-in link."""
    if Identity.objects.filter(user=user).delete()[0]:
        _end_sessions(user)
        audit.record(actor, "sign_in.disconnected", user.username)


def check(user: User) -> None:
    """Asks the provider about them now. Raises `ProviderUnavailableError`, and then their access is unchanged."""
    asked_at, identities = clock.now(), Identity.objects.filter(user=user).select_related("user")
    with locked(identities.values_list("subject", flat=True).first() or ""):
        identity = identities.first()
        if identity is None or (identity.checked_at and identity.checked_at > asked_at):
            return
        tokens = _tokens_of(identity)
        try:
            groups = oidc.current_groups(tokens) if tokens else None
        except ProviderRefusedError:
            groups = None
        except ProviderUnavailableError:
            identities.update(sealed_tokens=_sealed(tokens))
            raise
        with transaction.atomic():
            _begin_change()
            if (identity := identities.first()) is None:
                return
            if groups is None:
                # Their roles stay on record, since the tokens may only be old. Signing in reads the groups again.
                _sign_out(identity, "The identity provider no longer vouches for them.")
            else:
                _store(identity, groups, tokens)


def check_idle_identities() -> None:
    if not oidc.is_set_up():
        return
    due = User.objects.filter(is_active=True, identity__checked_at__lt=clock.now() - IDLE_CHECK_EVERY)
    for user in due.order_by("?")[:IDLE_CHECKS_AT_ONCE]:  # so that those whose checks keep failing hold up no others
        with suppress(ProviderUnavailableError):
            check(user)


def mapped_roles(groups: list[str]) -> list[Group]:
    return list(Group.objects.filter(mappings__group__in=groups).distinct().order_by("name"))


def only_looks(role: Group) -> bool:
    return not people.powers_in_words(False, Q(group=role))


def withheld_roles(identity: Identity) -> list[Group]:
    """Those that wait for it to be confirmed."""
    return [] if identity.is_confirmed else [role for role in mapped_roles(identity.groups) if not only_looks(role)]


def follow_groups(identity: Identity) -> None:
    """Call it with access locked."""
    mapped = mapped_roles(identity.groups)
    wanted = {*mapped} - {*withheld_roles(identity)}
    if wanted != {*identity.user.groups.all()}:
        with people.record_departures(None):
            identity.user.groups.set(wanted)
    if not mapped and identity.checked_at:  # a superuser too
        _sign_out(identity, "None of their groups has a role.")


def propose_confirming(identity: Identity, *, actor: User) -> Proposal:
    user = identity.user
    return proposals.propose(
        kind=ProposalKind.IDENTITY,
        subject=user.username,
        title=f"Confirm that {user} is a colleague with no other account",
        changes=[
            FieldChange(
                "Whose account", "", ", ".join(filter(None, [user.get_full_name(), user.email, identity.subject]))
            ),
            FieldChange("Roles that their groups give now", "", "; ".join(map(str, mapped_roles(identity.groups)))),
            FieldChange("Later roles", "", "Follow their groups, with no further approval"),
        ],
        payload={"user": user.pk, "name": user.username, "issuer": identity.issuer, "subject": identity.subject},
        user=actor,
        apply=apply_confirming,
    )


def apply_confirming(proposal: Proposal) -> None:
    user = access.locked_user_of(proposal)
    found = Identity.objects.filter(user=user, issuer=proposal.payload["issuer"], subject=proposal.payload["subject"])
    if not found.update(is_confirmed=True):
        raise NotAllowedError(access.CHANGED)
    follow_groups(found.get())


def _begin_change() -> None:
    lock_access()
    audit.act_as(ACTOR)


def _identity_of(account: ProviderAccount) -> Identity | None:
    return Identity.objects.filter(issuer=settings.OIDC_ISSUER, subject=account.subject).first()


def _require_a_role(account: ProviderAccount) -> None:
    if not mapped_roles(account.groups):
        groups = f"Your groups are: {', '.join(account.groups)}." if account.groups else "It named no group for you."
        raise NotAllowedError(
            f"Your company's sign-in knows you, but none of your groups has a role here. {groups} Ask an administrator."
        )


def _new_user(account: ProviderAccount) -> User:
    name = re.sub(r"[^\w.@+-]+", ".", User.normalize_username(account.name))[:150]
    alike = Q(username__iexact=name)
    if account.email:
        alike |= Q(email__iexact=account.email) | Q(username__iexact=account.email)
    if User.objects.filter(alike).exists():
        raise NotAllowedError(
            "A user here already has your name or e-mail address. If that is you, sign in with your password, click "
            "your name, and connect single sign-on. Otherwise, ask an administrator for a sign-in link."
        )
    names = {"first_name": account.first_name[:150], "last_name": account.last_name[:150]}
    return User.objects.create_user(name, account.email[:254], **names)


def _store(identity: Identity, groups: list[str], tokens: Tokens | None) -> None:
    identity.groups, identity.sealed_tokens, identity.checked_at = groups, _sealed(tokens), clock.now()
    identity.save()
    follow_groups(identity)


def _sign_out(identity: Identity, reason: str) -> None:
    identity.sealed_tokens, identity.checked_at = "", None
    identity.save(update_fields=["sealed_tokens", "checked_at"])
    _end_sessions(identity.user)
    audit.record(ACTOR, "sign_in.ended", identity.user.username, reason)


def _end_sessions(user: User) -> None:
    Reactivation.objects.create(user=user)


def _sealed(tokens: Tokens | None) -> str:
    return seal(msgspec.json.encode(tokens).decode()) if tokens else ""


def _tokens_of(identity: Identity) -> Tokens | None:
    """None for another issuer's, which this one must not be sent."""
    with suppress(PartnerError):  # they are under another encryption key
        if identity.sealed_tokens and identity.issuer == settings.OIDC_ISSUER:
            return msgspec.json.decode(unseal(identity.sealed_tokens), type=Tokens)
    return None
