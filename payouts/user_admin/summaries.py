"""A user's access in words, for the list of users, their own page and the access review."""

from functools import cached_property

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils.html import format_html
from django.utils.text import capfirst

from payouts.base.periods import moment_in_words
from payouts.models import ProposalKind
from payouts.user_admin import identities, links

ABOUT_A_USER = (
    ProposalKind.ACCESS,
    ProposalKind.SIGN_IN_LINK,
    ProposalKind.PASSWORD,
    ProposalKind.TWO_STEP,
    ProposalKind.IDENTITY,
)
# The state whose colour each takes.
_BADGES = {"Active": "done", "Invited": "waiting", "Invitation expired": "held", "Waits to be confirmed": "held"}


def with_access(users: QuerySet[User]) -> QuerySet[User]:
    """With all that a summary reads."""
    return users.select_related("authenticator", "sign_in_link", "identity").prefetch_related(
        "groups", "user_permissions"
    )


class AccessSummary:
    def __init__(self, user: User) -> None:
        self.user = user

    @property
    def person(self) -> str:
        return ", ".join(filter(None, [self.user.get_full_name(), self.user.email]))

    @property
    def roles(self) -> str:
        names = sorted(capfirst(role.name) for role in self.user.groups.all())
        own = sorted(each.name for each in self.user.user_permissions.all())
        return ", ".join(["Superuser"] * self.user.is_superuser + names + own) or "No role"

    @cached_property
    def status(self) -> str:
        if not self.user.is_active:
            return "Deactivated"
        if hasattr(self.user, "identity"):
            if not self.user.identity.checked_at:
                return "Signed out by the provider"
            return "Waits to be confirmed" if identities.withheld_roles(self.user.identity) else "Active"
        if self.user.last_login or not hasattr(self.user, "sign_in_link") or self.user.has_usable_password():
            return "Active"
        return "Invited" if links.works(self.user.sign_in_link) else "Invitation expired"

    @property
    def badge(self) -> str:
        return format_html('<span class="badge {}">{}</span>', _BADGES.get(self.status, ""), self.status)

    @property
    def signs_in_with(self) -> str:
        if not (hasattr(self.user, "identity") or self.user.has_usable_password()):
            return "Nothing yet"
        first = "Single sign-on" if hasattr(self.user, "identity") else "A password"
        return f"{first} and a code" if hasattr(self.user, "authenticator") else first

    @property
    def last_sign_in(self) -> str:
        return moment_in_words(self.user.last_login) if self.user.last_login else "Never"
