"""Sign-in links, with which people choose their own passwords.

Whoever is shown a link could use it, so a link to an account that is not only theirs takes a second person.
"""

import secrets
from datetime import timedelta
from hashlib import sha256
from typing import NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.urls import reverse

from payouts.approvals import people, proposals
from payouts.approvals.proposals import FieldChange
from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import Proposal, ProposalKind, SignInLink
from payouts.policy.facts import NotAllowedError
from payouts.user_admin.access import locked_user_of
from payouts.user_admin.administrators import signing_in_with

LASTS = timedelta(days=7)  # a new colleague may start next week


class NewLink(NamedTuple):
    address: str  # its secret is the fragment, which a browser puts in no request line
    proposal: Proposal | None = None  # it works once this is approved


def issue(user: User, *, actor: User | str) -> NewLink:
    """It works at once, and in place of any earlier one. A command is named by a string."""
    secret = secrets.token_urlsafe(32)
    _store(user, digest_of(secret), actor)
    return NewLink(_address(secret))


def renew(user: User, *, actor: User) -> NewLink:
    if not user.last_login and people.link_maker(user) == actor:
        return issue(user, actor=actor)
    secret = secrets.token_urlsafe(32)
    proposal = proposals.propose(
        kind=ProposalKind.SIGN_IN_LINK,
        subject=user.username,
        title=f"Give {user} a new sign-in link",
        changes=[FieldChange("Who has seen the link", "", f"{actor}, who could use it to sign in as {user}")],
        payload={"user": user.pk, "name": user.username, "seen": user.password, "digest": digest_of(secret)},
        user=actor,
        apply=apply_link,
    )
    return NewLink(_address(secret), proposal if proposal.is_waiting else None)


def apply_link(proposal: Proposal) -> None:
    user = locked_user_of(proposal)
    if user.password != proposal.payload["seen"]:
        raise NotAllowedError(f"The password of {user} has been changed since this was proposed. Drop it.")
    if not (user.is_active and proposal.proposed_by.is_active):
        raise NotAllowedError(f"{user} or {proposal.proposed_by} has been deactivated since. Drop it.")
    _store(user, proposal.payload["digest"], proposal.proposed_by)


def works(link: SignInLink) -> bool:
    is_current = link.expires_at > clock.now() and link.password_digest == people.password_digest(link.user)
    return is_current and link.user.is_active and (link.made_by is None or _still_makes_links(link.made_by))


def locked_link(digest: str) -> SignInLink | None:
    """None unless it works."""
    found: QuerySet[SignInLink] = SignInLink.objects.filter(digest=digest).select_related("user")
    link = found.select_for_update(no_key=True).first()
    return link if link and works(link) else None


def use_up(link: SignInLink) -> None:
    audit.record(link.user, "sign_in.link_used", link.user.username, f"Made by {link.made_by or 'a command'}")
    link.delete()


def digest_of(secret: str) -> str:
    return sha256(secret.strip().encode()).hexdigest()


def _still_makes_links(maker: User) -> bool:
    """Or a link that they kept would be their way back in, however they lost their access."""
    return any(signing_in_with(each).contains(maker) for each in ("auth.change_user", "auth.add_user"))


def _store(user: User, digest: str, actor: User | str) -> None:
    link = {
        "made_by": actor if isinstance(actor, User) else None,
        "digest": digest,
        "password_digest": people.password_digest(user),
        "expires_at": clock.now() + LASTS,
    }
    SignInLink.objects.update_or_create(user=user, defaults=link)
    audit.record(actor, "sign_in.link_made", user.username)


def _address(secret: str) -> str:
    return f"{settings.PUBLIC_URL}{reverse('sign_in_link')}#{secret}"
