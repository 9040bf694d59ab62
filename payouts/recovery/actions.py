"""What people do in a recovery: start and end it, vouch for a partner, and confirm or revoke API keys."""

import re
from uuid import UUID

from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Q, QuerySet

from partners.models import Partner
from payouts import store
from payouts.alerts.incidents import clear, open_alert
from payouts.approvals import proposals
from payouts.audit import log as audit
from payouts.base import clock
from payouts.events.feed import raise_epoch
from payouts.jobs.scheduler import Job
from payouts.models import Alert, ApiKey, Installation, Proposal, ProposalKind, Transfer
from payouts.policy.facts import NotAllowedError, Reevaluate
from payouts.policy.states import AlertKind
from payouts.recovery import detection
from payouts.store.registry import load_registry

FIRST_ID = UUID(int=0)
PAYOUTS_AT_ONCE = 500
MAX_REFERENCES = 5000  # that the records lack. Every worker holds them until recovery has ended.

_REFERENCE = re.compile(r"\b(?:[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|[a-z2-7]{16})\b")
_SAFE_TO_RESEND = "WHERE state IN ('queued', 'unsure') AND resend_with IS NOT NULL AND id > $1 ORDER BY p.id LIMIT $2"

_NOT_SUSPENDED = "This key has already been confirmed or revoked."


@transaction.atomic
def start_after_restore(actor: User | str, reason: str, *, keep_session: str | None = None) -> None:
    """The backup has also brought back the keys and the sessions that were ended since."""
    start_recovery(actor, reason)
    audit.act_as(str(actor))
    _suspend_keys()
    Session.objects.exclude(pk=keep_session or "").delete()


@transaction.atomic
def start_recovery(actor: User | str, reason: str) -> None:
    """Sending is paused too, since the records may lack partners, pauses and cancellations as well as payments."""
    raise_epoch()
    _update_and_sweep(
        recovery_began_at=clock.now(),
        recovery_ended_at=None,
        recovery_partners=None,
        ruled_out=[],
        partners_words={},
        repeats_until=None,
        paused=True,
        paused_reason="The database was restored from a backup.",
    )
    detection.remember_database(Installation.objects.get())
    _take_back_safe_to_resend()
    open_alert(AlertKind.RESTORED, "", "Our records may lack recent payments. We are looking for them at the partners.")
    audit.record(actor, "recovery.started", "All partners", reason)


def start_if_restored() -> None:
    """Starts recovery if these are not the records that were last kept."""
    if detection.is_as_last_seen():
        return
    with transaction.atomic():
        installation = Installation.objects.select_for_update().get()
        if sign := detection.sign_of_restore(installation):
            start_after_restore("", sign)
        elif not detection.is_as_last_seen():
            detection.remember_database(installation)


def propose_ending(user: User, reason: str) -> Proposal:
    """What was paid since the backup, and is submitted after this, is paid again. So it takes two people."""
    installation = Installation.objects.get()
    if not (installation.is_recovering and installation.recovery_began_at):
        raise NotAllowedError("Recovery has already ended.")
    return proposals.propose(
        kind=ProposalKind.ENDING_RECOVERY,
        subject="Recovery",
        title="End recovery",
        changes=[proposals.FieldChange("New payouts", "Looked for at the partners first", "Sent at once")],
        payload={"recovery": installation.recovery_began_at.isoformat()},
        reason=reason,
        user=user,
        apply=apply_ending,
    )


def apply_ending(proposal: Proposal) -> None:
    """The payouts that are here by now are still looked for."""
    if not _in_the_same_recovery(proposal).is_recovering:
        raise NotAllowedError("Recovery has already ended.")
    user, reason = proposal.proposed_by, proposal.reason
    _update_and_sweep(
        recovery_ended_at=clock.now(), recovery_partners=list(Partner.objects.values_list("slug", flat=True))
    )
    clear(Alert.objects.filter(kind=AlertKind.RESTORED), user)
    audit.record(user, "recovery.ended", "All partners", reason)


def propose_ruling_out(partner: Partner, user: User, reason: str) -> Proposal:
    """If it did pay something that the records lack, that is paid again. So it takes two people."""
    if not (began_at := Installation.objects.get().recovery_began_at):
        raise NotAllowedError("There has been no recovery.")
    return proposals.propose(
        kind=ProposalKind.RULING_OUT,
        partner=partner.slug,
        title=f"Rule {partner} out of the recovery",
        changes=[proposals.FieldChange("Payouts since the backup", "Looked for there", "Taken not to have gone there")],
        payload={"recovery": began_at.isoformat()},
        reason=reason,
        user=user,
        apply=apply_ruling_out,
    )


def apply_ruling_out(proposal: Proposal) -> None:
    _update_and_sweep(ruled_out=[*_in_the_same_recovery(proposal).ruled_out, proposal.partner])


def propose_written_word(partner: Partner, listed: str, user: User, reason: str) -> Proposal:
    """With it, the partner's "not found" is believed of whatever is not listed. So it takes two people."""
    if not (began_at := Installation.objects.get().recovery_began_at):
        raise NotAllowedError("There has been no recovery.")
    given = {str(UUID(each)) if len(each) > 16 else each for each in _REFERENCE.findall(listed.casefold())}
    if not given and listed.strip().casefold() != "none":
        raise NotAllowedError("The list has none of our references. Paste them, or write “none” if it took nothing.")
    known = Transfer.objects.filter(partner=partner, evidence__has_key="acknowledged_at").filter(
        Q(reference__in=given) | Q(short_reference__in=[each.upper() for each in given])
    )
    unknown = given - {each.casefold() for both in known.values_list("reference", "short_reference") for each in both}
    if len(unknown) > MAX_REFERENCES:
        raise NotAllowedError(
            f"Our records do not have {len(unknown):,} of these yet. "
            "Submit everything again first, and let it be found."
        )
    taken = f"{len(given):,} listed, of which our records lack {len(unknown):,}" if given else "None"
    return proposals.propose(
        kind=ProposalKind.PARTNER_WORD,
        partner=partner.slug,
        title=f"Take the word of {partner} on what it took since the backup",
        changes=[
            proposals.FieldChange("Transfers that it took", "Not known", taken),
            proposals.FieldChange("Other payouts that it cannot find", "Wait", "Go on, after one more check"),
        ],
        payload={"recovery": began_at.isoformat(), "references": sorted(unknown)},
        reason=reason,
        user=user,
        apply=apply_written_word,
    )


def apply_written_word(proposal: Proposal) -> None:
    """A second word adds to the first."""
    words = _in_the_same_recovery(proposal).partners_words
    references = {*words.get(proposal.partner, {}).get("references", ()), *proposal.payload["references"]}
    _update_and_sweep(
        partners_words=words | {proposal.partner: {"at": clock.now().isoformat(), "references": sorted(references)}}
    )


def suspended_keys() -> QuerySet[ApiKey]:
    return ApiKey.objects.filter(revoked_at=None).exclude(suspended_at=None).order_by("name", "id")


def propose_confirming_key(key_id: int, user: User) -> Proposal:
    """It takes whoever a new key would take."""
    if not (key := suspended_keys().filter(pk=key_id).first()):
        raise NotAllowedError(_NOT_SUSPENDED)
    return proposals.propose(
        kind=ProposalKind.CONFIRMING_KEY,
        subject=f"API key {key} ({key.prefix})",
        title=f"Confirm that the API key for {key} was not revoked since the backup",
        changes=[proposals.FieldChange(f"Key {key.prefix}", "Does not work", f"Works, for {', '.join(key.scopes)}")],
        payload={"key": key.pk},
        user=user,
        apply=apply_confirming_key,
    )


def apply_confirming_key(proposal: Proposal) -> None:
    confirm_key(proposal.payload["key"], proposal.proposed_by)


@transaction.atomic
def confirm_key(key_id: int, actor: User | str) -> None:
    _update_suspended_key(key_id, actor, suspended_at=None)


@transaction.atomic
def revoke_key(key_id: int, actor: User | str) -> None:
    _update_suspended_key(key_id, actor, revoked_at=clock.now())


def _take_back_safe_to_resend() -> None:
    """Now, and not when a worker gets to it: a sender may read it as soon as the API answers."""
    context, after = load_registry().context, str(FIRST_ID)
    while rows := store.select(_SAFE_TO_RESEND, [after, PAYOUTS_AT_ONCE]):
        store.apply_despite_races(rows, Reevaluate(), context)
        after = rows[-1][0]


def _in_the_same_recovery(proposal: Proposal) -> Installation:
    installation = Installation.objects.select_for_update().get()
    began_at = installation.recovery_began_at
    if not began_at or began_at.isoformat() != proposal.payload["recovery"]:
        raise NotAllowedError("Another recovery has begun since this was proposed.")
    return installation


def _update_and_sweep(**values: object) -> None:
    Installation.objects.update(swept_to=FIRST_ID, **values)
    Job.PROCESS_RECOVERY.request()


def _suspend_keys() -> None:
    """A backup does not know which were revoked after it, so each waits until someone says that it is good."""
    ApiKey.objects.filter(revoked_at=None, suspended_at=None).update(suspended_at=clock.now())


def _update_suspended_key(key_id: int, actor: User | str, **values: object) -> None:
    audit.act_as(str(actor))
    if not suspended_keys().filter(pk=key_id).update(**values):
        raise NotAllowedError(_NOT_SUSPENDED)
