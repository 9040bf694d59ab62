"""One change of a partner's rules, and whether it takes a second person."""

from collections.abc import Sequence

from msgspec import Struct

from partners.adapters.base import Adapter
from partners.errors import ErrorCode
from partners.own_rules.stored import MAX_RULES
from partners.own_rules.written import DECIDING, Written, path_of
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable
from payouts.policy.facts import NotAllowedError


class Edit(Struct, frozen=True):
    """It adds, replaces or removes a rule. With `before`, it moves `old` ahead of that one, its neighbour."""

    old: Written | None = None
    new: Written | None = None
    before: Written | None = None

    @property
    def touched(self) -> list[Written]:
        return [each for each in (self.old, self.new, self.before) if each]

    @property
    def kind(self) -> CallKind:
        return self.touched[0].kind

    def made_to(self, rules: Sequence[Written]) -> list[Written]:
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

    def why_two_people(self, rules: Sequence[Written], stock: Adapter) -> str:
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
        if self.old and any(each.verdict in DECIDING for each in _hidden_by(self.old, rules, table)):
            return "This rule hides one that can close or pay a transfer."
        return self._what_it_hides(self.new, rules, table) if self.new else ""

    def _what_it_hides(self, new: Written, rules: Sequence[Written], table: RuleTable) -> str:
        hidden = {each.verdict for each in _hidden_by(new, self.made_to(rules), table)}
        may_be_the_last_word = self.kind is not CallKind.SEND
        if new.verdict is Verdict.ACCEPTED:
            # Even where it hides no rule: a reply that none reads is listed, and prompts a check.
            hides = may_be_the_last_word or hidden.intersection(DECIDING)
            return "This rule says that nothing is wrong yet, so it can hide a failure or a reversal." if hides else ""
        if hidden & {Verdict.ACCEPTED, Verdict.PAID, Verdict.RETURNED}:
            return "This rule can hide one that shows that the partner has a transfer, and so allow a resend."
        if Verdict.FAILED in hidden and may_be_the_last_word:
            return "This rule can hide one that shows that a transfer has failed, even after it was paid."
        return ""


def _hidden_by(rule: Written, rules: Sequence[Written], stock: RuleTable) -> list[Rule]:
    after = [each.compiled() for each in rules[rules.index(rule) + 1 :] if each.kind is rule.kind]
    return [each for each in (*after, *stock.rules) if _may_overlap(rule.compiled(), each, stock)]


def _may_overlap(first: Rule, second: Rule, table: RuleTable) -> bool:
    """Unless their statuses or the values of one field tell them apart, one reply could match both."""
    if not first.shares_a_status_with(second):
        return False
    values = {path_of(name, table): value for name, value in first.when.items()}
    return all(values.get(path_of(name, table), value) == value for name, value in second.when.items())
