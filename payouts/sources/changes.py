"""Adding, changing and removing a source from the admin, under the rules for a partner's other settings.

A fetched file can settle payouts, so a second person approves whatever decides whose files are taken. So too whatever
could hide that they have stopped coming.
"""

from math import inf
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.utils.text import capfirst

from partners.credentials import ENV_PREFIX
from partners.models import Partner, Source
from partners.partners_file import PartnersFileError, store_source
from partners.repointing import readable_credentials
from partners.source_form import SourceForm, fingerprint
from partners.transport import ON_THE_WAY
from payouts.approvals import proposals
from payouts.approvals.proposals import FieldChange
from payouts.models import ApprovalKind, Proposal, ProposalKind
from payouts.models.fields import spelled_out
from payouts.policy.facts import NotAllowedError

SourceTable = dict[str, Any]  # as in the partners file

_WAITS = ("every_minutes", "late_after_hours")


def table_of(source: Source) -> SourceTable:
    table = {name: getattr(source, name) for name in SourceForm.Meta.fields}
    return table | {"since": source.since and source.since.isoformat(), "credentials": readable_credentials(source)}


def version_of(source: Source) -> str:
    return source.changed_at.isoformat() if source.pk else ""


@transaction.atomic
def submit_source(stored: Source, wanted: SourceTable | None, *, seen: str, reason: str, user: User) -> Proposal | None:
    """`stored` is unsaved for a new one, and None is `wanted` to remove it. Raises `NotAllowedError`."""
    stored = _locked(stored.partner_id, stored.pk, seen)
    before = table_of(stored)
    changed = {name for name, value in (wanted or {}).items() if value != before[name]}
    if wanted and changed <= set(_WAITS) and all((wanted[name] or inf) < (before[name] or inf) for name in changed):
        _store(stored, wanted)
        return None
    is_routine = changed <= {"credentials", *_WAITS} and _is_a_new_secret(
        before["credentials"], (wanted or before)["credentials"]
    )
    return proposals.propose(
        kind=ProposalKind.SOURCE,
        partner=stored.partner_id,
        subject=(wanted or before)["url"],
        title=f"{'Remove' if not wanted else 'Change' if stored.pk else 'Add'} a source of {stored.partner}",
        changes=_field_changes(before if stored.pk else {}, wanted),
        payload={"id": stored.pk, "seen": seen, "table": wanted},
        reason=reason,
        user=user,
        apply=apply_source_proposal,
        # An expired password must not wait for an approver whom the installation lacks.
        approval_kind=ApprovalKind.CONTROL if is_routine else None,
    )


def apply_source_proposal(proposal: Proposal) -> None:
    payload = proposal.payload
    _store(_locked(proposal.partner, payload["id"], payload["seen"]), payload["table"])


def _is_a_new_secret(old: dict[str, str], new: dict[str, str]) -> bool:
    """And no more. A variable would hand the server whatever the machine keeps under that name."""
    changed = {name for name in old | new if old.get(name) != new.get(name)}
    reads_environment = any(new.get(name, "").startswith(ENV_PREFIX) for name in changed)
    return not (reads_environment or changed & {each.name for each in ON_THE_WAY})


def _locked(slug: str, source_id: int | None, seen: str) -> Source:
    partner = Partner.objects.select_for_update(no_key=True).filter(slug=slug).first()
    source = partner and (partner.sources.filter(pk=source_id).first() if source_id else Source(partner=partner))
    if not source or version_of(source) != seen:
        raise NotAllowedError("Someone has changed or removed this source meanwhile. Open it, and start again.")
    return source


def _store(source: Source, table: SourceTable | None) -> None:
    if table is None:
        source.delete()
        return
    try:
        store_source(table, source)
    except PartnersFileError as error:
        raise NotAllowedError(str(error)) from None


def _field_changes(before: SourceTable, after: SourceTable | None) -> list[FieldChange]:
    """The address is always among them, to say which source it is."""
    if after is None:
        return [FieldChange("Address", before["url"], "Removed")]
    changes = []
    for name in SourceForm.Meta.fields:
        old, new = _in_words(name, before.get(name)), _in_words(name, after[name])
        if old != new or name == "url":
            changes.append(FieldChange(capfirst(str(Source._meta.get_field(name).verbose_name)), old, new))  # type: ignore[union-attr]
    old_secrets, new_secrets = before.get("credentials", {}), after["credentials"]
    is_other_proof = before.get("host_key") != after["host_key"] or any(
        old_secrets.get(each.name) != new_secrets.get(each.name) for each in ON_THE_WAY
    )
    for name in dict.fromkeys([*old_secrets, *new_secrets]):
        old, new = old_secrets.get(name, ""), new_secrets.get(name, "")
        becomes = "Kept, and used with the new settings" if old == new else secret_in_words(new)
        if old != new or is_other_proof:
            changes.append(FieldChange(spelled_out(name), secret_in_words(old), becomes))
    return changes


def secret_in_words(secret: str) -> str:
    return secret if not secret or secret.startswith(ENV_PREFIX) else "(not shown)"


def _in_words(name: str, value: Any) -> str:
    if name == "late_after_hours" and value == 0:
        return "Never"
    if name == "host_key" and value:
        return ", ".join(map(fingerprint, value.splitlines()))
    return ", ".join(value) if isinstance(value, list) else "Yes" if value is True else str(value or "")
