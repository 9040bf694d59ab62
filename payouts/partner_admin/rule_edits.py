"""One change of a partner's rules: whether it takes a second person, making it, and putting rules in words."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from django.contrib.auth.models import User
from django.db import transaction
from msgspec import Struct

from partners.adapters.base import Adapter
from partners.errors import ErrorCode
from partners.models import MAX_RULES, Partner, rules_of, store_rules
from partners.own_rules import DECIDING_VERDICTS, RuleDefinition, path_of
from partners.profiles import stock_adapter_of
from partners.readings import CallKind, Verdict
from partners.rule_form import rule_problems
from partners.rules import Rule, RuleTable
from payouts.approvals import proposals
from payouts.approvals.proposals import FieldChange
from payouts.audit import log as audit
from payouts.models import Proposal, ProposalKind
from payouts.models.fields import label
from payouts.policy.facts import NotAllowedError

VERDICT_MEANINGS = {
    Verdict.UNKNOWN: "The money may or may not have moved. Checks go on.",
    Verdict.ACCEPTED: "The partner has the transfer and may still pay it. It is never sent again.",
    Verdict.PAID: "The recipient has the money.",
    Verdict.FAILED: "The partner's last word: it did not pay, and never will. The payout may be sent anew.",
    Verdict.RETURNED: "It was paid, and the money came back. The payout ends there.",
    Verdict.REFUSED: "The partner turned this one request away, and keeps no transfer for it.",
    Verdict.NOT_FOUND: "The partner has no transfer with this reference. It may be sent again.",
    Verdict.ASKED: "The partner took the check, and will answer it by callback.",
}
# The colours of the states that they lead to.
_TONES = {Verdict.UNKNOWN: "unsure", Verdict.ACCEPTED: "pending", Verdict.ASKED: "pending"}


class RuleEdit(Struct, frozen=True):
    """It adds, replaces or removes a rule. With `before`, it moves `old` ahead of that one, its neighbour."""

    old: RuleDefinition | None = None
    new: RuleDefinition | None = None
    before: RuleDefinition | None = None

    @property
    def touched(self) -> list[RuleDefinition]:
        return [each for each in (self.old, self.new, self.before) if each]

    @property
    def kind(self) -> CallKind:
        return self.touched[0].kind

    def applied_to(self, rules: Sequence[RuleDefinition]) -> list[RuleDefinition]:
        """Raises `NotAllowedError` where it no longer fits the rules."""
        its = [each for each in rules if each.kind is self.kind]
        if self.old and self.old not in its:
            raise NotAllowedError("That rule has since been changed or removed.")
        if self.new and any(each.conditions == self.new.conditions for each in its if each != self.old):
            raise NotAllowedError("Another of the partner's rules has just these conditions. Change that one.")
        if self.old is None:
            if len(rules) >= MAX_RULES:
                raise NotAllowedError(f"A partner may have at most {MAX_RULES} rules.")
            place = next((at for at, each in enumerate(its) if each.code is ErrorCode.UNRECOGNISED), len(its))
            its[place:place] = self.touched
        elif self.before:
            place = its.index(self.old)
            if not place or its[place - 1] != self.before:
                raise NotAllowedError("The order of the rules has since been changed.")
            its[place - 1 : place + 1] = self.old, self.before
        else:
            place = its.index(self.old)
            its[place : place + 1] = [self.new] if self.new else []
        return [*(each for each in rules if each.kind is not self.kind), *its]

    def why_two_people(self, rules: Sequence[RuleDefinition], stock: Adapter) -> str:
        """Empty where one person is enough."""
        table = stock.tables[self.kind]
        if self.old and self.new and self.old.compiled() == self.new.compiled():
            return ""
        if self.old and self.before:
            pair = self.old.compiled(), self.before.compiled()
            matters = _may_overlap(*pair, table) and any(each.verdict is not Verdict.UNKNOWN for each in pair)
            return "One of these rules can hide the other from a reply that bears on the money." if matters else ""
        if any(each.decides for each in self.touched):
            return "This rule can close or pay a transfer, or allow it to be sent again."
        if self.old and self.old.verdict is Verdict.ACCEPTED:
            return "This rule shows that the partner has a transfer, which keeps it from being sent again."
        if self.old and any(each.verdict in DECIDING_VERDICTS for each in _hidden_by(self.old, rules, table)):
            return "This rule hides one that can close or pay a transfer."
        return self._what_it_hides(self.new, rules, table) if self.new else ""

    def _what_it_hides(self, new: RuleDefinition, rules: Sequence[RuleDefinition], table: RuleTable) -> str:
        hidden = {each.verdict for each in _hidden_by(new, self.applied_to(rules), table)}
        may_be_the_last_word = self.kind is not CallKind.SEND
        if new.verdict is Verdict.ACCEPTED:
            # Even where it hides no rule: a reply that none reads is listed, and prompts a check.
            hides = may_be_the_last_word or hidden.intersection(DECIDING_VERDICTS)
            return "This rule says that nothing is wrong yet, so it can hide a failure or a reversal." if hides else ""
        if hidden & {Verdict.ACCEPTED, Verdict.PAID, Verdict.RETURNED}:
            return "This rule can hide one that shows that the partner has a transfer, and so allow a resend."
        if Verdict.FAILED in hidden and may_be_the_last_word:
            return "This rule can hide one that shows that a transfer has failed, even after it was paid."
        return ""


@transaction.atomic
def save_rule_edit(slug: str, edit: RuleEdit, *, reason: str, user: User) -> Proposal | None:
    """Returns the proposal, where it takes one."""
    partner, rules = _locked_partner(slug), rules_of(slug)
    changed = edit.applied_to(rules)
    if not edit.why_two_people(rules, stock_adapter_of(partner)):
        audit.act_as(user.username)
        store_rules(partner, changed)
        return None
    if not reason:
        raise NotAllowedError("Give a reason, for the second person.")
    if any(proposed_edit(each) == edit for each in proposals.waiting(slug).filter(kind=ProposalKind.RULE)):
        raise NotAllowedError("This very change is already waiting for a second person.")
    return proposals.propose(
        kind=ProposalKind.RULE,
        partner=slug,
        title=_title(edit),
        changes=_field_changes(edit),
        payload={"adapter": partner.adapter, "edit": msgspec.to_builtins(edit)},
        reason=reason,
        user=user,
        apply=apply_rule_proposal,
    )


def apply_rule_proposal(proposal: Proposal) -> None:
    partner, edit = _locked_partner(proposal.partner), proposed_edit(proposal)
    if partner.adapter != proposal.payload["adapter"]:
        raise NotAllowedError("The partner has since been given another adapter.")
    for _, problem in rule_problems(edit.new) if edit.new else ():
        raise NotAllowedError(problem)
    store_rules(partner, edit.applied_to(rules_of(partner.slug)))


def proposed_edit(proposal: Proposal) -> RuleEdit:
    return msgspec.convert(proposal.payload["edit"], RuleEdit)


class RuleCondition(NamedTuple):
    subject: str
    test: str
    value: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def conditions_of(rule: Rule, table: RuleTable | None = None) -> list[RuleCondition]:
    conditions = [RuleCondition("HTTP", "", rule.statuses)] if rule.http else []
    for name, value in rule.when.items():
        conditions.append(RuleCondition(path_of(name, table), "is" if value else "is missing", value))
    for name, words in rule.contains.items():
        conditions.append(RuleCondition(path_of(name, table) or "the reply", "contains", words))
    return conditions


def extras_of(rule: Rule) -> list[str]:
    return [*(["read twice"] if rule.confirm else []), *([f"wait {rule.delay:g} s"] if rule.delay else [])]


def tone_of(verdict: str) -> str:
    return _TONES.get(Verdict(verdict), verdict)


def _meaning_of(rule: Rule) -> str:
    return ", ".join([label(rule.verdict), *([label(rule.code).lower()] if rule.code else []), *extras_of(rule)])


def _hidden_by(rule: RuleDefinition, rules: Sequence[RuleDefinition], stock: RuleTable) -> list[Rule]:
    after = [each.compiled() for each in rules[rules.index(rule) + 1 :] if each.kind is rule.kind]
    return [each for each in (*after, *stock.rules) if _may_overlap(rule.compiled(), each, stock)]


def _may_overlap(first: Rule, second: Rule, table: RuleTable) -> bool:
    """Unless their statuses or the values of one field tell them apart, one reply could match both."""
    if not first.shares_a_status_with(second):
        return False
    values = {path_of(name, table): value for name, value in first.when.items()}
    return all(values.get(path_of(name, table), value) == value for name, value in second.when.items())


def _locked_partner(slug: str) -> Partner:
    if partner := Partner.objects.select_for_update(no_key=True).filter(slug=slug).first():
        return partner
    raise NotAllowedError("The partner has since been deleted.")


def _title(edit: RuleEdit) -> str:
    verb = "Reorder" if edit.before else "Add" if not edit.old else "Change" if edit.new else "Remove"
    if edit.before:
        return f"{verb} two rules for {edit.kind}s"
    return f"{verb} a rule that reads a {edit.kind} as {label(edit.touched[-1].verdict).lower()}"


def _field_changes(edit: RuleEdit) -> list[FieldChange]:
    if edit.old and edit.before:
        first, second = (" → ".join(_described(each)[:2]) for each in (edit.before, edit.old))
        return [FieldChange("Tried first", first, second), FieldChange("Tried next", second, first)]
    rows = zip(("When", "It means", "Note"), _described(edit.old), _described(edit.new), strict=True)
    return [FieldChange(*row) for row in rows if any(row[1:])]


def _described(rule: RuleDefinition | None) -> tuple[str, str, str]:
    if rule is None:
        return "", "", ""
    return ", ".join(map(str, conditions_of(rule.compiled()))), _meaning_of(rule.compiled()), rule.note
