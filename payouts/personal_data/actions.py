"""What people do about one person's data. Each step is in the audit log, under the person's pseudonym."""

import json

from django.contrib.auth.models import User
from django.db import transaction

from payouts.approvals import proposals
from payouts.approvals.proposals import FieldChange
from payouts.audit import log as audit
from payouts.audit.pseudonyms import pseudonym_of, record_look_up
from payouts.base import clock
from payouts.jobs.scheduler import Job
from payouts.models import LegalHold, Proposal, ProposalKind
from payouts.personal_data import erasing, places
from payouts.personal_data.erasing import ErasureReport
from payouts.personal_data.obstacles import kept_elsewhere
from payouts.personal_data.people import DataSubject, unnamed
from payouts.policy.facts import NotAllowedError
from payouts.store.accounts import lock_legal_holds

_INTERNAL = ("evidence", "reply_group", "purged", "order")  # columns that say nothing more about the person


def look_up(person: DataSubject, actor: User | str) -> ErasureReport:
    record_look_up(actor, person.account, f"Payouts: {len(person.payout_ids):,}.")
    return erasing.preview(person)


def export(person: DataSubject, actor: User | str) -> str:
    """As JSON. Text that only mentions the person is left out, since it is mostly about others."""
    audit.record(actor, "personal_data.exported", person.pseudonym, f"Payouts: {len(person.payout_ids):,}.")
    records: dict[str, list[object]] = {}
    for place in places.PLACES:
        rows = places.rows_of(place, person.payout_ids)
        for row in rows + ([] if place.is_free_text else places.mentions_in(place, person.number_pattern)):
            values = {name: value for name, value in row.values.items() if value and not _is_internal(name, value)}
            if values:
                values = places.redacted(values, person.others_redactor)
                records.setdefault(place.label, []).append({"payout": row.reference, **row.shown, **values})
    document = {
        "account": person.account,
        "names": person.names,
        "exported_at": clock.now().isoformat(),
        "records": records,
        "also_in": [each.what for each in kept_elsewhere(person)],
    }
    return json.dumps(document, indent=2, ensure_ascii=False)


def propose_erasure(person: DataSubject, *, reason: str, user: User) -> Proposal:
    _refuse_if_on_hold(person)
    return proposals.propose(
        kind=ProposalKind.ERASURE,
        subject=person.pseudonym,
        title=f"Erase the personal data of {person.pseudonym}",
        changes=[FieldChange("Name and number", f"In {len(person.payout_ids):,} of your payouts", "Erased for good")],
        payload={"account": person.account, "name": person.name, "names": person.names},
        reason=unnamed(reason, person.account),
        user=user,
        apply=apply_erasure,
    )


def apply_erasure(proposal: Proposal) -> None:
    person = DataSubject(proposal.payload["account"], proposal.payload.get("name", ""))
    _refuse_if_on_hold(person)
    if not set(person.names) <= set(proposal.payload["names"]):
        raise NotAllowedError("This account has since been paid under another name. Drop this, and propose it again.")
    erasing.ask(person, proposal.proposed_by.username)
    Job.CARRY_OUT_ERASURES.request()


@transaction.atomic
def place_hold(person: DataSubject, *, reason: str, user: User) -> None:
    """The safe way takes one person."""
    lock_legal_holds()
    LegalHold.objects.create(account=person.account, reason=reason, placed_by=user.username, placed_at=clock.now())
    audit.record(user, "personal_data.hold_placed", person.pseudonym, unnamed(reason, person.account))


def propose_lifting(hold: LegalHold, *, reason: str, user: User) -> Proposal:
    pseudonym = pseudonym_of(hold.account)
    return proposals.propose(
        kind=ProposalKind.LEGAL_HOLD,
        subject=f"Legal hold {hold.pk}",
        title=f"Lift the legal hold on {pseudonym}",
        changes=[FieldChange("Personal data", "Kept", "Can be erased")],
        payload={"hold": hold.pk, "account": hold.account, "reason": hold.reason},
        reason=unnamed(reason, hold.account),
        user=user,
        apply=apply_lifting,
    )


def apply_lifting(proposal: Proposal) -> None:
    if not LegalHold.objects.filter(pk=proposal.payload["hold"]).delete()[0]:
        raise NotAllowedError("This hold has been lifted already. Drop this.")
    audit.record(proposal.proposed_by, "personal_data.hold_lifted", pseudonym_of(proposal.payload["account"]))


def _refuse_if_on_hold(person: DataSubject) -> None:
    if person.legal_holds():
        raise NotAllowedError("This account is under a legal hold, so nothing of it can be erased.")


def _is_internal(column: str, value: object) -> bool:
    """A decision's evidence is a person's words, and a transfer's is our own record."""
    return column in _INTERNAL and not (column == "evidence" and isinstance(value, str))
