"""Changing a partner's settings from the admin: what takes effect at once, and what waits for a second person.

A change waits if it could send money or credentials somewhere new, or have a transfer closed or paid on less evidence.
So does one that could make money that the partner owes us vanish.
"""

from math import inf
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction

from partners import transport
from partners.adapters.base import Adapter, CallingAdapter
from partners.credentials import ENV_PREFIX
from partners.errors import PartnerError
from partners.models import Partner
from partners.partners_file import PartnersFileError
from partners.profiles import profile_of
from payouts.approvals import proposals
from payouts.approvals.proposals import FieldChange
from payouts.audit import log as audit
from payouts.jobs.queues import wake_dispatchers
from payouts.jobs.scheduler import Job
from payouts.models import ApprovalKind, Proposal, ProposalKind
from payouts.partner_admin import settings_values
from payouts.partner_admin.settings_values import (
    TERMS,
    SettingValues,
    adapter_in,
    digests,
    key_group,
    route_key,
    with_changes,
)
from payouts.policy.facts import NotAllowedError

Digests = dict[str, str]

PAUSE = ("paused", "paused_reason")
DEADLINES = ("not_found_final_seconds", "resend_after_seconds")
ALARMS = ("overdue_after_seconds", "statement_lag_seconds")  # a late one hides a stuck or missing payout


class SaveResult(NamedTuple):
    saved: list[FieldChange]
    proposal: Proposal | None


@transaction.atomic
def submit_settings(wanted: SettingValues, *, seen: Digests, same_account: bool, reason: str, user: User) -> SaveResult:
    """Takes only what differs from the settings that the user had `seen`, so that nobody else's change is undone."""
    slug, asked = wanted["slug"], digests(wanted)
    before = _locked_values(slug)
    if before and not seen:
        raise NotAllowedError(f"Another partner has just been given the slug {slug}. Choose another.")
    edited = (key for key in asked | seen if asked.get(key) != seen.get(key))
    changes = {key: wanted.get(key) for key in edited if wanted.get(key) != before.get(key)}
    if stale := _changed_since(seen, before, changes):
        raise NotAllowedError(f"Since you opened this page, someone has changed: {stale}. Open it again to see that.")
    held = _changes_needing_approval(before, changes)
    _refuse_conflicting_proposals(slug, before, changes, held)

    at_once = {key: value for key, value in changes.items() if key not in held}
    saved = settings_values.field_changes(before, at_once)
    if at_once:
        _store(before, at_once, same_account=False, user=user)
    if not held:
        return SaveResult(saved, None)
    before = _locked_values(slug)
    partner = settings_values.unsaved_partner(with_changes(before, held))
    proposal = proposals.propose(
        kind=ProposalKind.SETTINGS,
        partner=slug,
        title=f"{'Change' if before else 'Add'} the partner {partner}",
        changes=[*settings_values.field_changes(before, held), *_cautions(before, held, same_account)],
        payload={"changes": held, "seen": digests(before), "same_account": same_account},
        reason=reason,
        user=user,
        apply=apply_settings_proposal,
        # An expired token stops payouts, so it must not wait for an approver whom the installation lacks.
        approval_kind=ApprovalKind.CONTROL if _is_routine(before, held) else None,
    )
    return SaveResult(saved, proposal)


def apply_settings_proposal(proposal: Proposal) -> None:
    before, changes = _locked_values(proposal.partner), proposal.payload["changes"]
    if stale := _changed_since(proposal.payload["seen"], before, changes):
        raise NotAllowedError(f"Since this was proposed, someone has changed: {stale}. Drop it, and propose it again.")
    try:
        _store(before, changes, same_account=proposal.payload["same_account"], user=proposal.proposed_by)
    except NotAllowedError as error:
        raise NotAllowedError(f"It no longer holds, and must be proposed again. {error}") from None


def _changes_needing_approval(before: SettingValues, changes: SettingValues) -> SettingValues:
    """The changes that wait for a second person, with those that make no sense without them."""
    adapter = adapter_in(with_changes(before, changes))
    if not before:
        return changes if isinstance(adapter, CallingAdapter) else {}
    if "adapter" in changes:
        return {key: value for key, value in changes.items() if key not in PAUSE}

    held = {key for key in DEADLINES if key in changes and _compare_wait(before, key, changes[key]) < 0}
    held |= {key for key in ALARMS if key in changes and _compare_wait(before, key, changes[key]) > 0}
    # They wait together, since credentials that come with a new host must never reach the old one.
    held |= set(filter(_is_connection_key, changes))

    routes = {key: route for key, route in changes.items() if key_group(key) == "route"}
    held |= {key for key, route in routes.items() if route and not _only_narrows(before, route)}
    if held & set(routes):  # a route's payouts would be dead letters while its replacement waits
        held |= {key for key, route in routes.items() if route is None}
    terms = {key for key in changes if key_group(key) in TERMS}
    if any(_may_waive(before, key, changes[key]) for key in terms):
        held |= terms  # together, since some of them alone may be ambiguous
    return {key: value for key, value in changes.items() if key in held}


def _may_waive(before: SettingValues, key: str, term: SettingValues | None) -> bool:
    """A further credit cannot, and neither can a currency's first tariffs."""
    if key in before or term is None:
        return True
    priced = {each["currency"] for each in settings_values.values_in_group(before, "tariff").values()}
    return term.get("currency") in priced


def _is_routine(before: SettingValues, held: SettingValues) -> bool:
    """Whether it is only another secret for the same account, a later alarm, or the contract's terms."""
    groups = {key_group(key) for key in held}
    if not before or _may_repoint(before, held) or not groups <= {"credentials", *ALARMS, *TERMS}:
        return False
    given = settings_values.values_in_group(held, "credentials")
    # That would hand the vendor whatever the machine keeps under the name, and a reply may show it.
    reads_environment = any(value and value.startswith(ENV_PREFIX) for value in given.values())
    could_forge = _callback_proofs(adapter_in(before)) | {each.name for each in transport.ON_THE_WAY}
    return not (reads_environment or given.keys() & could_forge)


def _may_repoint(before: SettingValues, changes: SettingValues) -> bool:
    """Whether calls may go to another host or account. An option can name either."""
    accounts = {f"credentials.{each.name}" for each in adapter_in(before).credentials if each.names_account}
    return any(key in accounts or key_group(key) in ("adapter", "base_url", "options") for key in changes)


def _is_connection_key(key: str) -> bool:
    return key_group(key) in ("adapter", "base_url", "options", "credentials")


def _compare_wait(before: SettingValues, wait: str, seconds: float | None) -> int:
    """1 if the wait in force would be longer, and -1 if shorter."""

    def in_force(values: SettingValues) -> float:
        found: float | None = getattr(profile_of(settings_values.unsaved_partner(values)).settings, wait)
        return inf if found is None else found

    old, new = in_force(before), in_force(with_changes(before, {wait: seconds}))
    return (new > old) - (new < old)


def _callback_proofs(adapter: Adapter) -> set[str]:
    """Where an adapter verifies callbacks and does not say with which credential, it may be any."""
    marked = {each.name for each in adapter.credentials if each.proves_callbacks}
    verifies = (type(adapter).is_signed, type(adapter).is_forged) != (Adapter.is_signed, Adapter.is_forged)
    return marked or {each.name for each in adapter.credentials if verifies}


def _only_narrows(before: SettingValues, route: SettingValues) -> bool:
    old = before.get(route_key(route)) or before.get(route_key(route | {"provider": ""}))
    return bool(
        old
        and all(old[name] == route[name] for name in ("priority", "provider_code"))
        and set(old["requires"]) <= set(route["requires"])
    )


def _locked_values(slug: str) -> SettingValues:
    return settings_values.stored_values(Partner.objects.select_for_update(no_key=True).filter(slug=slug).first())


def _changed_since(seen: Digests, now: SettingValues, changes: SettingValues) -> str:
    """Credentials, host and options belong together, so a change of one rests on them all."""
    current = digests(now)
    differing = [key for key in seen | current if seen.get(key) != current.get(key)]
    if "slug" in differing:
        return f"the partner itself, which was {'added' if now else 'deleted'}"
    connects = any(map(_is_connection_key, changes))
    stale = [key for key in differing if key in changes or (connects and _is_connection_key(key))]
    return ", ".join(settings_values.label_of(key, settings_values.declared_adapter(now)) for key in stale)


def _refuse_conflicting_proposals(
    slug: str, before: SettingValues, changes: SettingValues, held: SettingValues
) -> None:
    for proposal in proposals.waiting(partner=slug).filter(kind=ProposalKind.SETTINGS):
        try:
            waiting = proposal.payload["changes"]
        except PartnerError:  # its key is lost, so it will never be approved
            continue
        if set(held) & set(waiting):
            clash = "a change of the same setting"
        elif _may_repoint(before, waiting) and any(map(_is_connection_key, changes)):
            # Credentials that are meant for the new host would go to the old one meanwhile.
            clash = "a change of its address, account or options"
        else:
            continue
        raise NotAllowedError(f"This partner already has {clash} waiting. Have that approved or dropped first.")


def _cautions(before: SettingValues, held: SettingValues, same_account: bool) -> list[FieldChange]:
    if not (before and _may_repoint(before, held)):
        return []
    kept = settings_values.kept_credentials(before, held)
    cautions = {
        "Stored credentials": kept and f"Kept, and used with the new settings: {kept}",
        "Open transfers": "Its proposer says that this is still the same account" if same_account else "",
    }
    return [FieldChange(label, "", text) for label, text in cautions.items() if text]


def _store(before: SettingValues, changes: SettingValues, *, same_account: bool, user: User) -> None:
    try:
        settings_values.store_values(before, changes, same_account=same_account)
    except PartnersFileError as error:
        raise NotAllowedError(str(error)) from None
    # The trigger sees only that the encrypted text is another.
    if before and (changed := {key: value for key, value in changes.items() if key_group(key) == "credentials"}):
        adapter = settings_values.declared_adapter(with_changes(before, changes))
        lines = []
        for key, value in changed.items():
            done = "cleared" if value is None else "replaced" if key in before else "set"
            lines.append(f"{settings_values.label_of(key, adapter)}: {done}")
        audit.record(user, "partner.credentials_changed", before["slug"], "\n".join(lines))
    if any(key_group(key) in TERMS for key in changes):
        Job.CHECK_FEES.request()
    wake_dispatchers()
