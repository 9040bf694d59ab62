"""Rules and verdicts in plain words."""

from typing import NamedTuple

from partners.own_rules.written import path_of
from partners.readings import Verdict
from partners.rules import Rule, RuleTable
from payouts.models.fields import label

VERDICTS = {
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


class Condition(NamedTuple):
    subject: str
    test: str
    value: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def conditions_of(rule: Rule, table: RuleTable | None = None) -> list[Condition]:
    conditions = [Condition("HTTP", "", rule.statuses)] if rule.http else []
    for name, value in rule.when.items():
        conditions.append(Condition(path_of(name, table), "is" if value else "is missing", value))
    for name, words in rule.contains.items():
        conditions.append(Condition(path_of(name, table) or "the reply", "contains", words))
    return conditions


def extras_of(rule: Rule) -> list[str]:
    return [*(["read twice"] if rule.confirm else []), *([f"wait {rule.delay:g} s"] if rule.delay else [])]


def meaning_of(rule: Rule) -> str:
    return ", ".join([label(rule.verdict), *([label(rule.code).lower()] if rule.code else []), *extras_of(rule)])


def tone_of(verdict: str) -> str:
    return _TONES.get(Verdict(verdict), verdict)
