"""For a vendor that answers a check with a list. Only a list of exactly one transfer tells how it ended."""

from collections.abc import Mapping

from partners.errors import ErrorCode
from partners.readings import Verdict
from partners.rules import Rule

SEVERAL = "The partner lists several transfers for this reference, which may be a double payment."
SEVERAL_ROWS = Rule(Verdict.UNKNOWN, ErrorCode.UNRECOGNISED, http=[200], when={"rows": "several"})


def fields_within(parent: str, fields: Mapping[str, str]) -> dict[str, str]:
    """The same fields, for a transfer that sits at `parent`."""
    return {name: f"({parent}) | ({path})" for name, path in fields.items()}


def only_if(condition: str, path: str) -> str:
    """JMESPath's own `&&` would give `false`, which is a value, where nothing is meant."""
    return f"(({condition}) && ({path}) || `null`)"


def sole_row(rows: str, more: str, by_id: str) -> str:
    """`more` holds where there are further pages. `by_id` is the transfer where a watched sender fetched just one."""
    return only_if(f"type({rows}) == 'array' && length({rows}) == `1` && !({more})", f"({rows})[0]") + f" || {by_id}"


def listing_fields(fields: Mapping[str, str], *, rows: str, more: str, by_id: str, error: str) -> dict[str, str]:
    """A transfer's fields in the sole row, and `rows`: none, one or several. `error` is the text of an error reply."""
    is_list = f"type({rows}) == 'array'"
    several = f"{is_list} && (length({rows}) > `1` || ({more}))"
    # A row without a reference is not ours either: the vendor may have ignored the filter.
    named = {**fields, "reference": only_if("@", f"{fields['reference']} || 'no reference'")}
    located = fields_within(sole_row(rows, more, by_id), named)
    return located | {
        "rows": only_if(is_list, f"{several} && 'several' || ({rows}) && 'one' || 'none'"),
        "message": f"{several} && '{SEVERAL}' || ({located['message']}) || {error}",
    }
