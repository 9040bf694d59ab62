"""A partner's rule tables: the rule set that it starts from, and where its fields sit."""

from functools import partial

from partners.adapters.generic import gsma, iso20022, nip
from partners.adapters.generic.reader import OptionsReader, place
from partners.adapters.generic.templates import pairs
from partners.errors import ErrorCode
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable

FIELDS = (
    *("status", "reason", "return_reason"),
    *("reference", "amount", "currency", "account", "partner_reference", "message"),
)

# Until someone says so, not even a 429 shows that this vendor did nothing.
_DOUBTED_429 = [Rule(Verdict.UNKNOWN, ErrorCode.RATE_LIMIT, http=[429])]
_NO_RULES: dict[CallKind, list[Rule]] = {kind: [] for kind in CallKind}
_RULE_SETS = {"none": _NO_RULES, "gsma": gsma.RULES, "iso20022": iso20022.RULES, "nip": nip.RULES}

UNCONFIGURED = {kind: RuleTable(kind, {}, _DOUBTED_429) for kind in CallKind}


def tables_of(reader: OptionsReader) -> dict[CallKind, RuleTable]:
    usual = dict(gsma.FIELDS) if reader["rule_set"] == "gsma" else {}
    usual |= {name: found for name in FIELDS if (found := reader.parsed(f"{name}_at", place))}
    tables = {}
    for kind, rules in _RULE_SETS[reader["rule_set"]].items():
        fields = usual | (reader.parsed(f"{kind}_fields", _places) or {})
        fields = {name: path for name, path in fields.items() if path}
        refuse = partial(_refuse_unless_given, reader, fields)
        if reader["amount_units"] == "minor" and "amount" in fields:
            fields["minor_amount"] = fields.pop("amount")
            refuse("currency", "An amount in minor units cannot be read without its currency.")
        is_believed = kind is CallKind.CHECK or (kind is CallKind.CALLBACK and reader["signature"] == "hmac")
        if is_believed and reader["unnamed_replies"] == "doubt":
            refuse(
                "reference", f"Without it, nothing shows that a {kind} is about our transfer, so none could settle it."
            )
        tables[kind] = RuleTable(kind, fields, rules + (_DOUBTED_429 if reader["http_429"] == "unsure" else []))
    return tables


def _refuse_unless_given(reader: OptionsReader, fields: dict[str, str], name: str, problem: str) -> None:
    if name not in fields:
        reader.refuse(f"{name}_at", problem)


def _places(text: str) -> dict[str, str]:
    """An empty place says that this kind of reply has no such field."""
    places = dict(pairs(text, "="))
    if unknown := [name for name in places if name not in FIELDS]:
        raise ValueError(f"“{unknown[0]}” is not a field. Use {', '.join(FIELDS)}.")
    return {name: path and place(path) for name, path in places.items()}
