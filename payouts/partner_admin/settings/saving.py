from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction

from partners.errors import PartnerError
from partners.models import Partner
from partners.partners_file import PartnersFileError
from payouts.approvals import proposals
from payouts.approvals.proposals import Difference
from payouts.audit import log as audit
from payouts.jobs.queues import wake_dispatchers
from payouts.models import ApprovalKind, Proposal, ProposalKind
from payouts.partner_admin.settings import wording
from payouts.partner_admin.settings.second_person import held_back, is_of_the_connection, is_routine, moves
from payouts.partner_admin.settings.values import Values, digests, group_of, store, stored_values, unsaved, with_changes
from payouts.policy.facts import NotAllowedError

Digests = dict[str, str]


class Outcome(NamedTuple):
    saved: list[Difference]
    proposal: Proposal | None


@transaction.atomic
def submit(wanted: Values, *, seen: Digests, same_account: bool, reason: str, user: User) -> Outcome:
    """Takes only what differs from the settings that the user had `seen`, so that nobody else's change is undone."""
    slug, asked = wanted["slug"], digests(wanted)
    before = _locked_values(slug)
    edited = (key for key in asked | seen if asked.get(key) != seen.get(key))
    changes = {key: wanted.get(key) for key in edited if wanted.get(key) != before.get(key)}
    if stale := _changed_since(seen, before, changes):
        raise NotAllowedError(f"Since you opened this page, someone has changed: {stale}. Open it again to see that.")
    held = held_back(before, changes)
    _refuse_clashes(slug, before, changes, held)

    at_once = {key: value for key, value in changes.items() if key not in held}
    saved = wording.differences(before, at_once)
    if at_once:
        _store(before, at_once, same_account=False, user=user)
    if not held:
        return Outcome(saved, None)
    before = _locked_values(slug)
    proposal = proposals.propose(
        kind=ProposalKind.SETTINGS,
        partner=slug,
        title=f"{'Change' if before else 'Add'} the partner {unsaved(with_changes(before, held))}",
        changes=[*wording.differences(before, held), *_cautions(before, held, same_account)],
        payload={"changes": held, "seen": digests(before), "same_account": same_account},
        reason=reason,
        user=user,
        apply=apply,
        # An expired token stops payouts, so it must not wait for an approver whom the installation lacks.
        use=ApprovalKind.CONTROL if is_routine(before, held) else None,
    )
    return Outcome(saved, proposal)


def apply(proposal: Proposal) -> None:
    before, changes = _locked_values(proposal.partner), proposal.payload["changes"]
    if stale := _changed_since(proposal.payload["seen"], before, changes):
        raise NotAllowedError(f"Since this was proposed, someone has changed: {stale}. Drop it, and propose it again.")
    try:
        _store(before, changes, same_account=proposal.payload["same_account"], user=proposal.proposed_by)
    except NotAllowedError as error:
        raise NotAllowedError(f"It no longer holds, and must be proposed again. {error}") from None


def _locked_values(slug: str) -> Values:
    return stored_values(Partner.objects.select_for_update(no_key=True).filter(slug=slug).first())


def _changed_since(seen: Digests, now: Values, changes: Values) -> str:
    """Credentials, host and options belong together, so a change of one rests on them all."""
    current = digests(now)
    differing = [key for key in seen | current if seen.get(key) != current.get(key)]
    if "slug" in differing:
        return f"the partner itself, which was {'added' if now else 'deleted'}"
    connects = any(map(is_of_the_connection, changes))
    stale = [key for key in differing if key in changes or (connects and is_of_the_connection(key))]
    return ", ".join(wording.label_of(key, wording.declared(now)) for key in stale)


def _refuse_clashes(slug: str, before: Values, changes: Values, held: Values) -> None:
    for proposal in proposals.waiting(partner=slug).filter(kind=ProposalKind.SETTINGS):
        try:
            waiting = proposal.payload["changes"]
        except PartnerError:  # its key is lost, so it will never be approved
            continue
        if set(held) & set(waiting):
            clash = "a change of the same setting"
        elif moves(before, waiting) and any(map(is_of_the_connection, changes)):
            # Credentials that are meant for the new host would go to the old one meanwhile.
            clash = "a change of its address, account or options"
        else:
            continue
        raise NotAllowedError(f"This partner already has {clash} waiting. Have that approved or dropped first.")


def _cautions(before: Values, held: Values, same_account: bool) -> list[Difference]:
    if not (before and moves(before, held)):
        return []
    kept = wording.kept_credentials(before, held)
    cautions = {
        "Stored credentials": kept and f"Kept, and used with the new settings: {kept}",
        "Open transfers": "Its proposer says that this is still the same account" if same_account else "",
    }
    return [Difference(label, "", text) for label, text in cautions.items() if text]


def _store(before: Values, changes: Values, *, same_account: bool, user: User) -> None:
    try:
        store(before, changes, same_account=same_account)
    except PartnersFileError as error:
        raise NotAllowedError(str(error)) from None
    # The trigger sees only that the encrypted text is another.
    if before and (changed := {key: value for key, value in changes.items() if group_of(key) == "credentials"}):
        adapter = wording.declared(with_changes(before, changes))
        lines = []
        for key, value in changed.items():
            done = "cleared" if value is None else "replaced" if key in before else "set"
            lines.append(f"{wording.label_of(key, adapter)}: {done}")
        audit.record(user, "partner.credentials_changed", before["slug"], "\n".join(lines))
    wake_dispatchers()
