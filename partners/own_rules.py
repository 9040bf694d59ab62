"""A partner's own rules, as a person writes them and as replies are read with them. They precede the stock rules."""

from collections.abc import Iterable

from msgspec import Struct

from partners.adapters.base import Adapter
from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from partners.rules import WHOLE_REPLY, WITH_XML, Rule, RuleTable, Shape

OWN_RULE_LABEL = "own rule"
# These close or pay a transfer, or allow it to be sent again.
DECIDING_VERDICTS = (Verdict.PAID, Verdict.FAILED, Verdict.RETURNED, Verdict.REFUSED, Verdict.NOT_FOUND)


class RuleDefinition(Struct, frozen=True, kw_only=True):
    kind: CallKind
    statuses: str = ""  # such as "200, 500-599"; empty for any
    equals: dict[str, str] = {}  # by JMESPath
    contains: dict[str, str] = {}
    text: str = ""  # words anywhere in the reply
    verdict: Verdict
    code: ErrorCode | None = None
    delay_seconds: float | None = None
    read_twice: bool = False
    note: str = ""

    @property
    def decides(self) -> bool:
        return self.verdict in DECIDING_VERDICTS

    @property
    def conditions(self) -> tuple[object, ...]:
        return self.kind, self.statuses, self.equals, self.contains, self.text

    def compiled(self) -> Rule:
        contains = _by_field_name(self.contains) | ({WHOLE_REPLY: self.text} if self.text else {})
        return Rule(
            self.verdict,
            self.code,
            http=parse_statuses(self.statuses),
            when=_by_field_name(self.equals),
            contains=contains,
            shapes=tuple(Shape) if self.verdict is Verdict.UNKNOWN else WITH_XML,
            confirm=self.read_twice,
            delay=self.delay_seconds,
            label=OWN_RULE_LABEL,
        )


def is_own_rule(rule_name: str) -> bool:
    return rule_name.startswith(f"{OWN_RULE_LABEL}:")


def with_own_rules(adapter: Adapter, rules: Iterable[RuleDefinition]) -> Adapter:
    return adapter.with_rules(compile_by_kind(rules))


def compile_by_kind(rules: Iterable[RuleDefinition]) -> dict[CallKind, list[Rule]]:
    compiled: dict[CallKind, list[Rule]] = {}
    for rule in rules:
        compiled.setdefault(rule.kind, []).append(rule.compiled())
    return compiled


def parse_statuses(text: str) -> range | list[int]:
    """Raises `ValueError`."""
    ranges = []
    for part in text.replace(",", " ").split():
        first, is_range, last = part.partition("-")
        low, high = int(first), int(last if is_range else first)
        if not 100 <= low <= high <= 599:
            raise ValueError(part)
        ranges.append(range(low, high + 1))
    if len(ranges) == 1 and len(ranges[0]) > 1:
        return ranges[0]
    return sorted({status for each in ranges for status in each})


def field_name(path: str) -> str:
    """What a rule calls a field that its table does not name."""
    return f"{WHOLE_REPLY}{'' if path.startswith('[') else '.'}{path}"


def path_of(name: str, table: RuleTable | None = None) -> str:
    """Where a rule's field sits in a reply. Empty for the whole of it."""
    path = str(table.paths[name].expression) if table and name in table.paths else name
    return path.removeprefix(WHOLE_REPLY).removeprefix(".")


def _by_field_name(conditions: dict[str, str]) -> dict[str, str]:
    return {field_name(path): value for path, value in sorted(conditions.items())}
