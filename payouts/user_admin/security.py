"""The security settings, and resetting a colleague's two-step sign-in. What weakens them takes a second person."""

from collections.abc import Mapping
from math import inf
from typing import Any

from django.contrib.auth.models import User

from payouts.approvals import proposals
from payouts.approvals.proposals import FieldChange
from payouts.audit import log as audit
from payouts.jobs import retention
from payouts.models import Authenticator, Installation, Proposal, ProposalKind
from payouts.policy.facts import NotAllowedError
from payouts.user_admin.access import locked_user_of
from payouts.user_admin.administrators import changing_access
from payouts.user_admin.summaries import AccessSummary

LABELS = {
    "requires_two_step": "Require two-step sign-in of everyone",
    "requires_sso": "Switch passwords off, and require single sign-on",
    "keep_replies_days": "Days to keep raw replies",
    "keep_personal_data_days": "Days to keep names and numbers",
}

SecuritySettings = Mapping[str, Any]


def change_settings(wanted: SecuritySettings, *, actor: User) -> Proposal | None:
    before = _locked_settings()
    weaker = {name: value for name, value in wanted.items() if _strength(value) < _strength(before[name])}
    if wanted.get("requires_sso") and not hasattr(actor, "identity"):
        raise NotAllowedError(
            "Nothing was changed, because you could not sign in afterwards. "
            "First click your name, and connect single sign-on."
        )
    with changing_access(actor):
        _store(before, {name: value for name, value in wanted.items() if name not in weaker}, actor)
    if not weaker:
        return None
    return proposals.propose(
        kind=ProposalKind.SECURITY,
        subject="Security",
        title="Weaken the security settings",
        changes=[FieldChange(LABELS[name], _in_words(before[name]), _in_words(new)) for name, new in weaker.items()],
        payload={"seen": {name: before[name] for name in weaker}, "wanted": weaker},
        user=actor,
        apply=apply_settings,
    )


def apply_settings(proposal: Proposal) -> None:
    before = _locked_settings()
    if any(before[name] != value for name, value in proposal.payload["seen"].items()):
        raise NotAllowedError("Someone has changed this since it was proposed. Drop it, and propose it again.")
    _store(before, proposal.payload["wanted"], proposal.proposed_by)


def allow_passwords(*, command: str) -> None:
    """From the server, which takes no second person."""
    if (before := _locked_settings())["requires_sso"]:
        _store(before, {"requires_sso": False}, command)


def propose_two_step_reset(authenticator: Authenticator, *, actor: User) -> Proposal:
    user = authenticator.user
    return proposals.propose(
        kind=ProposalKind.TWO_STEP,
        subject=user.username,
        title=f"Reset the two-step sign-in of {user}",
        changes=[FieldChange("Signs in with", AccessSummary(user).signs_in_with, "The same, with no code")],
        payload={"user": user.pk, "name": user.username, "authenticator": authenticator.pk},
        user=actor,
        apply=apply_two_step_reset,
    )


def apply_two_step_reset(proposal: Proposal) -> None:
    user = locked_user_of(proposal)
    if not Authenticator.objects.filter(pk=proposal.payload["authenticator"]).delete()[0]:
        raise NotAllowedError(f"{user} has switched it off, or set it up afresh, since this was proposed. Drop it.")
    audit.record(proposal.proposed_by, "two_step.reset", user.username)


def _locked_settings() -> SecuritySettings:
    return dict(Installation.objects.select_for_update().values(*LABELS).get())


def _store(before: SecuritySettings, changes: SecuritySettings, actor: User | str) -> None:
    for name, value in changes.items():
        Installation.objects.update(**{name: value})
        audit.record(actor, "security.changed", LABELS[name], f"{before[name]} → {value}")
    if {"keep_replies_days", "keep_personal_data_days"} & changes.keys():
        retention.restart_purge()


def _strength(value: bool | int | None) -> float:
    return inf if value is None else value


def _in_words(value: bool | int | None) -> str:
    return "For ever" if value is None else ("Yes" if value else "No") if isinstance(value, bool) else f"{value:,}"
