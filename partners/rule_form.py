"""The one place where a rule is validated, for the browser and the partners file alike.

It refuses a rule that is impossible or reckless.
"""

import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import jmespath
import msgspec
from django import forms
from django.core.exceptions import ValidationError
from jmespath.exceptions import JMESPathError

from partners.errors import ErrorCode
from partners.own_rules import RuleDefinition, field_name, parse_statuses
from partners.readings import CallKind, Verdict, possible_verdict
from partners.reply_fields import echoes_caller
from partners.rules import MAX_FIELD_CHARACTERS, MAX_RETRY_AFTER_SECONDS, MIN_RETRY_AFTER_SECONDS, as_text
from partners.xml_trees import advice_on

MAX_CONDITIONS = 10

Problem = tuple[str, str]  # the field that is at fault, and why

_ANY_CALL = (Verdict.UNKNOWN, Verdict.ACCEPTED, Verdict.PAID, Verdict.FAILED, Verdict.RETURNED)
POSSIBLE_VERDICTS = {
    CallKind.SEND: (*_ANY_CALL, Verdict.REFUSED),
    CallKind.CHECK: (*_ANY_CALL, Verdict.NOT_FOUND, Verdict.ASKED),
    CallKind.CALLBACK: _ANY_CALL,
}
NEED_A_CODE = (Verdict.UNKNOWN, Verdict.REFUSED, Verdict.FAILED)

_STEP = r'(?>[A-Za-z_]\w*|"[^"]+")'
_PLAIN_PATH = re.compile(rf"(\.?{_STEP}|\[-?\d+\]|\[\?{_STEP} ?== ?'[^']+'\])+")
_IN_A_FAULT = re.compile(r'(^|[.":])Fault"?[.\[]')
# What SOAP itself, or a gateway that speaks it, says of any fault.
_OF_ANY_FAULT = re.compile(
    r"([\w.-]+:)?(client|server|sender|receiver|versionmismatch|mustunderstand|fault|internal error|soap[\w-]*:?)"
)
_CLIENTS_FAULT = re.compile(r"([\w.-]+:)?(Client|Sender)")
_SAYS_DUPLICATE = re.compile(r"duplicat|already.?(exist|process|used|sent|paid|received|submitted)|idempoten", re.I)
# What a gateway says of any request that it cannot pass on.
_GENERIC = {"error", "false", "fail", "failed", "failure"}
_GENERIC |= {word for status in HTTPStatus if status >= 400 for word in (str(status.value), status.phrase.casefold())}


class _Conditions(forms.JSONField):
    """Values by JMESPath."""

    def clean(self, value: Any) -> dict[str, str]:
        given = super().clean(value) or {}
        if not isinstance(given, dict) or not all(isinstance(each, str | int) for each in given.values()):
            raise ValidationError('Give each field with its value, such as { "data.status" = "SETTLED" }.')
        if len(given) > MAX_CONDITIONS:
            raise ValidationError(f"Give at most {MAX_CONDITIONS} fields.")
        conditions = {path.strip(): as_text(each) for path, each in given.items()}
        for path, each in conditions.items():
            if max(len(path), len(each)) > MAX_FIELD_CHARACTERS:
                raise ValidationError(f"A field or a value may have at most {MAX_FIELD_CHARACTERS} characters.")
            if not _is_path(path):
                raise ValidationError(f"“{as_text(path)}” is not a JMESPath, such as {_examples(path)}.")
        return conditions


class RuleForm(forms.Form):
    kind = forms.ChoiceField(label="Kind of call", choices=[(each.value, each.value) for each in CallKind])
    statuses = forms.CharField(
        label="HTTP status", required=False, max_length=60, help_text="Such as 200, or 400-499. Empty takes any."
    )
    equals = _Conditions(required=False)
    contains = _Conditions(required=False)
    text = forms.CharField(
        label="Words anywhere in the reply",
        required=False,
        max_length=MAX_FIELD_CHARACTERS,
        help_text="In any case. For a reply that is neither JSON nor XML.",
    )
    verdict = forms.ChoiceField(choices=[(each.value, each.value) for each in Verdict])
    code = forms.TypedChoiceField(
        label="What went wrong",
        required=False,
        empty_value=None,
        choices=[(each.value, each.value) for each in ErrorCode],
    )
    delay_seconds = forms.FloatField(
        label="Delay (seconds)",
        required=False,
        min_value=MIN_RETRY_AFTER_SECONDS,
        max_value=MAX_RETRY_AFTER_SECONDS,
        help_text="The least wait before another try, where the reply names none.",
    )
    read_twice = forms.BooleanField(
        required=False, help_text="The partner's word is weak here, so one more check must agree."
    )
    note = forms.CharField(required=False, max_length=300, help_text="Why it means this, for whoever reads it next.")

    @property
    def rule(self) -> RuleDefinition:
        return msgspec.convert(self.cleaned_data, RuleDefinition)

    def clean_statuses(self) -> str:
        try:
            parse_statuses(self.cleaned_data["statuses"])
        except ValueError:
            raise ValidationError("Give HTTP statuses from 100 to 599, such as 200, or 400-499.") from None
        return ", ".join(self.cleaned_data["statuses"].replace(",", " ").split())

    def clean_contains(self) -> dict[str, str]:
        contains: dict[str, str] = self.cleaned_data["contains"]
        if not all(words.strip() for words in contains.values()):
            raise ValidationError("Give the words that the field must contain.")
        return contains

    def clean(self) -> dict[str, Any]:
        if not self.errors:
            for name, problem in list(rule_problems(self.rule)):
                self.add_error(name, problem)
        return self.cleaned_data


def rule_problems(rule: RuleDefinition) -> Iterator[Problem]:
    yield from _impossibilities(rule)
    if rule.decides:
        yield from _hazards(rule)


def _impossibilities(rule: RuleDefinition) -> Iterator[Problem]:
    verdict, code = rule.verdict, rule.code
    if verdict is Verdict.NEVER_SENT:
        yield "verdict", "A reply shows that the request left us, so it can never mean “never sent”."
    elif verdict not in (possible := POSSIBLE_VERDICTS[rule.kind]):
        yield "verdict", f"A {rule.kind} cannot have this verdict. Give one of {', '.join(possible)}."
    elif code is ErrorCode.DUPLICATE:
        if verdict is not Verdict.ACCEPTED:
            yield "code", "A duplicate shows only that the partner has the transfer, so its verdict is accepted."
    elif verdict not in NEED_A_CODE:
        if code:
            yield "code", f"Nothing went wrong where the verdict is {verdict}, so it takes no code."
    elif code is None or (code is ErrorCode.UNRECOGNISED and verdict is not Verdict.FAILED):
        yield "code", "Say what went wrong."
    elif code is ErrorCode.FATAL:
        yield "code", "This code is for bugs of our own, and no reply means it."
    elif possible_verdict(rule.kind, verdict, code) is not verdict:
        yield "code", "A timeout leaves it open whether the money moved, so its verdict is unknown."

    if rule.read_twice and verdict not in (Verdict.FAILED, Verdict.REFUSED):
        yield "read_twice", "Only a failure or a refusal is read twice."
    if rule.delay_seconds and verdict not in NEED_A_CODE:
        yield "delay_seconds", "A delay is for a reply that says that something went wrong."
    if rule.kind is CallKind.CALLBACK and rule.statuses:
        yield "statuses", "A callback has no HTTP status."
    if not (rule.statuses or rule.equals or rule.contains or rule.text):
        yield "equals", "With no condition, this would match every reply."


def _hazards(rule: RuleDefinition) -> Iterator[Problem]:
    statuses = parse_statuses(rule.statuses)
    if rule.kind is not CallKind.CALLBACK and not statuses:
        yield "statuses", "A rule that can close or pay a transfer must name its HTTP status."
    elif rule.verdict in (Verdict.PAID, Verdict.RETURNED) and not all(200 <= each < 300 for each in statuses):
        yield "statuses", f"Only a successful reply (HTTP 200 to 299) can mean {rule.verdict}."
    if any(map(_SAYS_DUPLICATE.search, [*rule.equals.values(), *rule.contains.values(), rule.text])):
        yield "verdict", "This reply speaks of a duplicate, so an earlier send may yet pay. Read it as accepted."
    if ours := [path for path in (*rule.equals, *rule.contains) if echoes_caller(path)]:
        yield "equals", f"{ours[0]} holds what the caller wrote, such as a name or a narration, so it proves nothing."
    elif "<" in rule.text:
        yield "text", "A page of HTML may come from any proxy on the way, so it never closes or pays a transfer."
    elif lack := _lack_of_proof(rule):
        yield "equals", lack


def _lack_of_proof(rule: RuleDefinition) -> str:
    """It needs words that only the partner can have put there."""
    statuses = parse_statuses(rule.statuses)
    conditions = list(rule.equals.items())
    # The complaint about a request that was turned away is the partner's, though it may quote an id.
    if rule.verdict in (Verdict.REFUSED, Verdict.NOT_FOUND):
        is_complaint = all(400 <= each < 500 for each in statuses)
        # A server's own fault may come after it has paid, and quote a name. Only a send carries one.
        is_turned_away = rule.verdict is Verdict.NOT_FOUND or any(map(_CLIENTS_FAULT.fullmatch, rule.equals.values()))
        conditions += [
            each for each in rule.contains.items() if is_complaint or (is_turned_away and _IN_A_FAULT.search(each[0]))
        ]
    is_fault = any(_IN_A_FAULT.search(path) for path, _ in conditions)
    words = {value.casefold().rstrip(".") for path, value in conditions if value and _PLAIN_PATH.fullmatch(path)}
    if is_fault or any(each >= 400 for each in statuses):
        words -= _GENERIC
    if any(not (is_fault and _OF_ANY_FAULT.fullmatch(each)) for each in words):
        return ""
    if is_fault and not rule.contains:
        return "A gateway could give such a SOAP fault too. Add the field that holds the partner's own code."
    if rule.verdict is Verdict.REFUSED and any(map(_IN_A_FAULT.search, rule.contains)):
        return (
            "A fault could quote a name that holds these words. Add a field with the partner's own code, "
            "or the fault's code if that is Client or Sender, such as soap:Client."
        )
    if rule.verdict is Verdict.NOT_FOUND and HTTPStatus.NOT_FOUND in statuses:
        return "A wrong address gives a 404 too. Add the field in which the partner says that it has no such transfer."
    if rule.text or rule.contains:
        return "A recipient's name or a narration could hold these words. Add a field with an exact value."
    return "A proxy could give such a reply too. Add a field with an exact value that is the partner's own."


def _examples(path: str) -> str:
    return advice_on(path) or "data.status or errors[0].code"


def _is_path(path: str) -> bool:
    try:
        jmespath.compile(field_name(path))
    except (JMESPathError, RecursionError):
        return False
    return path.isprintable()
