"""Making a change of a partner's rules, alone or with a second person."""

import msgspec
from django.contrib.auth.models import User
from django.db import transaction

from partners.models import Partner
from partners.own_rules.hazards import problems
from partners.own_rules.stored import rules_of, store_rules
from partners.own_rules.written import Written
from partners.profiles import stock_adapter_of
from payouts.approvals import proposals
from payouts.approvals.proposals import Difference
from payouts.audit import log as audit
from payouts.models import Proposal, ProposalKind
from payouts.models.fields import label
from payouts.partner_admin.rules.edits import Edit
from payouts.partner_admin.rules.wording import conditions_of, meaning_of
from payouts.policy.facts import NotAllowedError


@transaction.atomic
def save(slug: str, edit: Edit, *, reason: str, user: User) -> Proposal | None:
    """Returns the proposal, where it takes one."""
    partner, rules = _locked(slug), rules_of(slug)
    changed = edit.made_to(rules)
    if not edit.why_two_people(rules, stock_adapter_of(partner)):
        audit.act_as(user.username)
        store_rules(partner, changed)
        return None
    if not reason:
        raise NotAllowedError("Give a reason, for the second person.")
    if any(edit_in(each) == edit for each in proposals.waiting(slug).filter(kind=ProposalKind.RULE)):
        raise NotAllowedError("This very change is already waiting for a second person.")
    return proposals.propose(
        kind=ProposalKind.RULE,
        partner=slug,
        title=_title(edit),
        changes=_differences(edit),
        payload={"adapter": partner.adapter, "edit": msgspec.to_builtins(edit)},
        reason=reason,
        user=user,
        apply=apply,
    )


def apply(proposal: Proposal) -> None:
    partner, edit = _locked(proposal.partner), edit_in(proposal)
    if partner.adapter != proposal.payload["adapter"]:
        raise NotAllowedError("The partner has since been given another adapter.")
    for _, problem in problems(edit.new) if edit.new else ():
        raise NotAllowedError(problem)
    store_rules(partner, edit.made_to(rules_of(partner.slug)))


def edit_in(proposal: Proposal) -> Edit:
    return msgspec.convert(proposal.payload["edit"], Edit)


def _locked(slug: str) -> Partner:
    if partner := Partner.objects.select_for_update(no_key=True).filter(slug=slug).first():
        return partner
    raise NotAllowedError("The partner has since been deleted.")


def _title(edit: Edit) -> str:
    verb = "Reorder" if edit.before else "Add" if not edit.old else "Change" if edit.new else "Remove"
    if edit.before:
        return f"{verb} two rules for {edit.kind}s"
    return f"{verb} a rule that reads a {edit.kind} as {label(edit.touched[-1].verdict).lower()}"


def _differences(edit: Edit) -> list[Difference]:
    if edit.old and edit.before:
        first, second = (" → ".join(_described(each)[:2]) for each in (edit.before, edit.old))
        return [Difference("Tried first", first, second), Difference("Tried next", second, first)]
    rows = zip(("When", "It means", "Note"), _described(edit.old), _described(edit.new), strict=True)
    return [Difference(*row) for row in rows if any(row[1:])]


def _described(rule: Written | None) -> tuple[str, str, str]:
    if rule is None:
        return "", "", ""
    return ", ".join(map(str, conditions_of(rule.compiled()))), meaning_of(rule.compiled()), rule.note
