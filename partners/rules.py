"""Reads a reply with a table of rules. The first rule that matches wins; with none, the verdict is unknown."""

import re
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from decimal import Decimal
from email.utils import parsedate_to_datetime
from enum import Enum
from functools import cached_property

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError

from partners import clock, xml_trees
from partners.codes import EXPONENTS
from partners.errors import ErrorCode, PartnerError
from partners.readings import CallKind, Reading, Verdict, possible_verdict
from partners.strict_json import contradicts_itself
from partners.xml_trees import TwoValuesError

MIN_RETRY_AFTER_SECONDS = 1  # so that a 0 does not make a tight loop
MAX_RETRY_AFTER_SECONDS = 3600  # so that one odd header cannot stop a partner for days
MAX_FIELD_CHARACTERS = 200
CLIENT_ERRORS = range(400, 500)
WHOLE_REPLY = "@"
ANOTHER_TRANSFER = "The reply is about another transfer."
TWO_VALUES = "The reply gives one field two different values, so it is no answer."

_json = msgspec.json.Decoder(float_hook=Decimal)
_PLAIN_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?")
_IN_AN_ENVELOPE = re.compile(r"\b(Envelope\.Body|Fault)\.")
_AS_IN_JSON = re.compile(rf"(@\.)?(?!{xml_trees.AS_XML}\.)[a-z]")
_OF_A_FAULT = [  # its code, detail and words, in SOAP 1.1 or 1.2
    jmespath.compile(f"Envelope.Body.Fault | {path}")
    for path in ("faultcode || Code.Value", "detail || Detail || Code.Subcode", "faultstring || Reason.Text[0]")
]
_SERVERS_FAULT = re.compile(r"([\w.-]+:)?(Server|Receiver)")


class Response(msgspec.Struct, frozen=True):
    status: int
    body: str = ""
    retry_after: str = ""


class Shape(Enum):
    JSON = "JSON"
    EMPTY = "empty"
    XML = "XML"
    OTHER = "not JSON"  # a rule for these reads XML too


# A page of HTML or text may come from any proxy on the way, so it is never the partner's word.
FROM_PARTNER = (Shape.JSON, Shape.EMPTY)
# Gateways answer in XML too, so a rule reads that only by a value that it finds there.
WITH_XML = (*FROM_PARTNER, Shape.XML)


@dataclass(frozen=True)
class Rule:
    """A field is named as in its table, or by its own JMESPath from `@`, the whole reply."""

    verdict: Verdict
    code: ErrorCode | None = None
    http: Collection[int] = ()  # empty for any status
    when: Mapping[str, str] = field(default_factory=dict)  # fields with just these values; "" is for a missing one
    shapes: Collection[Shape] = FROM_PARTNER
    confirm: bool = False
    contains: Mapping[str, str] = field(default_factory=dict)  # fields that hold these words, in any case
    delay: float | None = None  # seconds before a retry, where the reply names none
    label: str = ""
    suspects_float: bool = False

    @property
    def statuses(self) -> str:
        return f"{self.http[0]}-{self.http[-1]}" if isinstance(self.http, range) else "/".join(map(str, self.http))

    def shares_a_status_with(self, other: "Rule") -> bool:
        return not (self.http and other.http and set(self.http).isdisjoint(other.http))

    @cached_property
    def name(self) -> str:
        http = self.statuses
        conditions = [f"{name}={value or 'none'}" for name, value in self.when.items()]
        conditions += [f"{name}~={words}" for name, words in self.contains.items()]
        return " ".join(filter(None, [self.label and f"{self.label}:", http and f"HTTP {http}", *conditions]))


def by_value(
    verdict: Verdict,
    name: str,
    codes: Mapping[str, ErrorCode | None],
    *,
    http: Collection[int] = (),
    when: Mapping[str, str] | None = None,
    confirm: bool = False,
) -> list[Rule]:
    """One rule for each value of the field `name`."""
    return [Rule(verdict, code, http, {**(when or {}), name: value}, confirm=confirm) for value, code in codes.items()]


def by_words(
    verdict: Verdict, name: str, codes: Mapping[str, ErrorCode], *, http: Collection[int], when: Mapping[str, str]
) -> list[Rule]:
    """One rule for each phrase that the field `name` may contain."""
    return [Rule(verdict, code, http, when, contains={name: words}) for words, code in codes.items()]


# What HTTP itself says, for any vendor.
_LAST_RULES = (
    Rule(Verdict.REFUSED, ErrorCode.RATE_LIMIT, http=[429]),
    Rule(Verdict.UNKNOWN, ErrorCode.RATE_LIMIT, http=[429], shapes=list(Shape)),
    Rule(Verdict.UNKNOWN, ErrorCode.TIMEOUT, http=[408], shapes=list(Shape)),
    Rule(Verdict.UNKNOWN, ErrorCode.PARTNER_OUTAGE, http=range(500, 600), shapes=list(Shape)),
)


class _Fields(dict[str, str]):
    """A reply's fields as text, each looked up when a rule first asks for it."""

    def __init__(
        self, paths: Mapping[str, jmespath.parser.ParsedResult], body: str, expects: Shape | None = None
    ) -> None:
        self.paths = paths
        self.document: object = None
        self.tree: xml_trees.Tree | None = None
        try:
            self.document = _json.decode(body)
            self.shape = Shape.JSON
        except (ValueError, ArithmeticError, RecursionError):
            if tree := xml_trees.tree_of(body):
                self.tree = xml_trees.with_short_paths(tree, is_expected=expects is Shape.XML)
            self.shape = Shape.XML if self.tree else Shape.OTHER if body.strip() else Shape.EMPTY
            self[WHOLE_REPLY] = body

    def __missing__(self, name: str) -> str:
        """Raises `TwoValuesError`."""
        path = self.paths.get(name)
        try:
            value = path and (xml_trees.value_at(path, self.tree) if self.tree else path.search(self.document))
        except (JMESPathError, TypeError):  # such as length() of a number
            value = None
        text = self[name] = as_text(value)
        return text

    def fit(self, rule: Rule) -> bool:
        """A field with two values counts only where the others fit, or any rule could hide the rules after it."""
        is_unclear = False
        for conditions in (rule.when, rule.contains):
            for name, wanted in conditions.items():
                try:
                    found = self[name]
                except TwoValuesError:
                    is_unclear = True
                    continue
                if not (found == wanted if conditions is rule.when else wanted.casefold() in found.casefold()):
                    return False
        if is_unclear:
            raise TwoValuesError
        return True

    def short(self, name: str) -> str:
        return self[name][:MAX_FIELD_CHARACTERS]


def as_text(value: object) -> str:
    """A field as rules see it."""
    if value is None:
        return ""
    return (str(value).lower() if isinstance(value, bool) else str(value)).replace("\0", "\ufffd")


class RuleTable:
    """The rules for one kind of call, and where their fields sit in a reply, as JMESPath.

    Besides those that the rules name, `fields` may locate `message`, `reference`, `partner_reference`, `amount` (or
    `minor_amount`, with `currency`), `currency` and `account`. `expects` is what the partner speaks, where known.
    """

    def __init__(
        self, kind: CallKind, fields: Mapping[str, str], rules: Iterable[Rule], expects: Shape | None = Shape.JSON
    ) -> None:
        self.kind = kind
        self.expects = expects
        self.rules = [*rules, *_LAST_RULES]
        self.paths = {name: jmespath.compile(path) for name, path in fields.items()} | _own_paths(self.rules)

    @property
    def vendor_rules(self) -> list[Rule]:
        """Without those that hold for any vendor."""
        return self.rules[: -len(_LAST_RULES)]

    def preceded_by(self, rules: Collection[Rule]) -> "RuleTable":
        table = copy(self)
        table.rules, table.paths = [*rules, *self.rules], self.paths | _own_paths(rules)
        return table

    def with_only(self, rules: Iterable[Rule]) -> "RuleTable":
        """For learning which replies these rules match."""
        reference = self.paths.get("reference")
        return RuleTable(self.kind, {"reference": reference.expression} if reference else {}, rules, self.expects)

    def read(self, response: Response, reference: str = "") -> Reading:
        """`reference` is the transfer that was asked about: a reply about another says nothing of it."""
        if contradicts_itself(response.body):
            return unrecognised(response, TWO_VALUES)
        try:
            return self._reading(response, reference, _Fields(self.paths, response.body, self.expects))
        except TwoValuesError:
            return unrecognised(response, TWO_VALUES)

    def _reading(self, response: Response, reference: str, fields: _Fields) -> Reading:
        if fields.tree and xml_trees.has_fault_and_answer(fields.tree):
            return unrecognised(response, "The reply holds both a fault and an answer, so it is neither.")
        rule = self._match(response.status, fields)
        if rule is None:
            return unrecognised(response, self._advice_on_paths(response, fields))
        if rule is _LAST_RULES[-1] and response.status == 500 and (fault := self._soap_fault(fields)):
            return unrecognised(response, fault)
        if reference and fields["reference"].lower() not in ("", reference.lower()):
            return unrecognised(response, ANOTHER_TRANSFER)
        error = None
        if rule.code:
            delay = _seconds(response.retry_after) or rule.delay
            error = PartnerError(rule.code, fields["message"], retry_after=delay, raw=response.body)
        verdict = possible_verdict(self.kind, rule.verdict, rule.code)
        reading = Reading(
            verdict, error, rule.name, rule.confirm, response.status, response.body, suspects_float=rule.suspects_float
        )
        if verdict is not Verdict.PAID:
            return reading
        amount, currency = fields["amount"] or fields["minor_amount"], fields.short("currency").upper()
        exponent = EXPONENTS.get(currency) if fields["minor_amount"] else 0
        if amount and not _PLAIN_NUMBER.fullmatch(amount):
            return unrecognised(response, "The reply's amount is not a number.")
        if exponent is None:
            return unrecognised(response, "The reply's amount is in no known currency.")
        return msgspec.structs.replace(
            reading,
            partner_reference=fields.short("partner_reference"),
            amount=Decimal(f"{amount}E-{exponent}") if amount else None,
            currency=currency,
            account=fields.short("account"),
        )

    def field(self, name: str, body: str) -> str:
        try:
            return _Fields(self.paths, body, self.expects).short(name)
        except TwoValuesError:
            return ""

    def _match(self, status: int, fields: _Fields) -> Rule | None:
        for rule in self.rules:
            if rule.http and status not in rule.http:
                continue
            if not (self._reads_xml(rule, fields) if fields.tree else fields.shape in rule.shapes):
                continue
            if fields.fit(rule):
                return rule
        return None

    def _soap_fault(self, fields: _Fields) -> str:
        """The words of one that awaits a rule. SOAP gives every complaint as HTTP 500, so that shows no outage."""
        paths = (path.expression for path in self.paths.values())
        if not (fields.tree and (self.expects is Shape.XML or any(map(_IN_AN_ENVELOPE.search, paths)))):
            return ""
        code, detail, words = (as_text(xml_trees.value_at(path, fields.tree)) for path in _OF_A_FAULT)
        # But sends that fail for no reason other than the server must open the circuit breaker.
        return "" if self.kind is CallKind.SEND and _SERVERS_FAULT.fullmatch(code) and not detail else words or code

    def _advice_on_paths(self, response: Response, fields: _Fields) -> str:
        """Only a reply shows that a rule's path begins at the wrong element."""
        if not (fields.tree and (tree := xml_trees.tree_of(response.body))):
            return ""
        for name in sorted(name for name in self.paths if name.startswith(f"{WHOLE_REPLY}.")):
            is_for_json = self._is_for_json(name, fields)
            path = name.removeprefix(f"{WHOLE_REPLY}.")
            if (is_for_json or not fields[name]) and (full := xml_trees.full_path(path, tree)):
                start = f"{xml_trees.AS_XML}." if is_for_json and _AS_IN_JSON.match(full) else ""
                return f"A rule has the path {path}. If this XML is the partner's own, write {start}{full}."
        return ""

    def _is_for_json(self, name: str, fields: _Fields) -> bool:
        """XML in place of JSON is a gateway's, unless it names a transfer. A path such as `response.code` fits both."""
        path = self.paths.get(name)
        fits_json = self.expects is Shape.JSON and path and _AS_IN_JSON.match(path.expression)
        return bool(fits_json) and not fields["reference"]

    def _reads_xml(self, rule: Rule, fields: _Fields) -> bool:
        """A status, a missing field or loose words would fit a gateway's XML as well as the partner's."""
        if Shape.OTHER in rule.shapes or Shape.XML not in rule.shapes:
            return Shape.OTHER in rule.shapes
        named = [name for name, value in (*rule.when.items(), *rule.contains.items()) if value and name != WHOLE_REPLY]
        named = [name for name in named if not self._is_for_json(name, fields)]
        strangers = _Fields(self.paths, '{"": ""}')  # a path such as `status || 'none'` finds a value in any reply
        return any(strangers[name] != rule.when[name] if name in rule.when else not strangers[name] for name in named)


def _own_paths(rules: Iterable[Rule]) -> dict[str, jmespath.parser.ParsedResult]:
    names = {name for rule in rules for name in (*rule.when, *rule.contains)}
    return {name: jmespath.compile(name) for name in names if name.startswith(WHOLE_REPLY)}


def unrecognised(response: Response, message: str) -> Reading:
    error = PartnerError(ErrorCode.UNRECOGNISED, message, raw=response.body)
    return Reading(Verdict.UNKNOWN, error, status=response.status, body=response.body)


def _seconds(retry_after: str) -> float | None:
    """`Retry-After` holds either seconds or a date."""
    try:
        if _PLAIN_NUMBER.fullmatch(retry_after):
            seconds = float(retry_after)
        else:
            seconds = (parsedate_to_datetime(retry_after) - clock.now()).total_seconds()
    except (ValueError, TypeError, OverflowError):
        return None
    return min(max(seconds, MIN_RETRY_AFTER_SECONDS), MAX_RETRY_AFTER_SECONDS)
