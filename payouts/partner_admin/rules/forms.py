"""The browser's way into `RuleForm`: a row for each field of a sample, to be ticked."""

from itertools import count, takewhile
from typing import Any, NamedTuple

import msgspec
from django import forms
from django.http import QueryDict

from partners.errors import ErrorCode
from partners.own_rules.forms import RuleForm
from partners.own_rules.hazards import VERDICTS
from partners.own_rules.written import Written
from partners.readings import CallKind, Verdict
from partners.reply_fields import VARYING, Field, Role, fields_of
from payouts.models import Call
from payouts.models.fields import label
from payouts.partner_admin.rules import wording

BLANK_ROWS = 2

_CODES = {
    "": "Nothing went wrong",
    **{each.value: f"{label(each)}: {each.meaning}" for each in ErrorCode if each is not ErrorCode.FATAL},
    ErrorCode.UNRECOGNISED.value: "Unrecognised: It failed, and the cause is not known.",
}


class Row(NamedTuple):
    path: str = ""
    test: str = "equals"  # or contains
    value: str = ""
    is_used: bool = False
    is_typed: bool = True  # and used if it has a path; the others are ticked
    is_particular: bool = False  # to one transfer, so seldom wanted


class Writing:
    def __init__(self, data: QueryDict | None, kind: CallKind, sample: Call | None, old: Written | None) -> None:
        self.kind = kind
        self.rows = _posted(data) if data else [*_first_rows(sample, old), *[Row()] * BLANK_ROWS]
        status = sample.status if sample and kind is not CallKind.CALLBACK else ""
        initial = msgspec.to_builtins(old) if old else {"statuses": status}
        self.form = RuleForm(data and data.dict() | self._conditions() | {"kind": kind}, initial=initial)
        self.form.fields["code"].widget = forms.Select(choices=list(_CODES.items()))
        self.form.fields["verdict"].error_messages["required"] = "Choose what the reply says about the money."
        paths = [row[:2] for row in self.rows if row.is_used]
        if data and len(set(paths)) < len(paths):
            self.form.add_error("equals", "A field is given twice.")

    @property
    def verdicts(self) -> dict[Verdict, str]:
        return {each: wording.VERDICTS[each] for each in VERDICTS[self.kind]}

    @property
    def shows_more(self) -> bool:
        """Whether the fields that are seldom wanted are in use, or are all that there is."""
        seldom = [row for row in self.rows if row.is_typed or row.is_particular]
        return seldom == self.rows or any(row.is_used for row in seldom) or bool(self.form["text"].value())

    @property
    def problems(self) -> list[str]:
        return [str(problem) for found in self.form.errors.values() for problem in found]

    def _conditions(self) -> dict[str, Any]:
        used = [row for row in self.rows if row.is_used]
        return {test: {row.path: row.value for row in used if row.test == test} for test in ("equals", "contains")}


def _posted(data: QueryDict) -> list[Row]:
    rows = []
    for number in takewhile(lambda number: f"path-{number}" in data, count()):
        path, test, value, role = (str(data.get(f"{name}-{number}", "")) for name in ("path", "test", "value", "role"))
        is_used = f"use-{number}" in data if role else bool(path.strip())
        test = "contains" if test == "contains" else "equals"
        rows.append(Row(path.strip(), test, value, is_used, not role, role == "particular"))
    return rows


def _first_rows(sample: Call | None, old: Written | None) -> list[Row]:
    if old:
        tests = {"equals": old.equals, "contains": old.contains}
        return [Row(path, test, value, True, False) for test, each in tests.items() for path, value in each.items()]
    return [_suggested(each) for each in fields_of(sample.body)] if sample else []


def _suggested(field: Field) -> Row:
    """Its codes are ticked. Of a message that quotes an id, the longest stretch without one is offered."""
    row = Row(field.path, "equals", field.value, field.role is Role.CODE, False, field.role is Role.PARTICULAR)
    steady = max(VARYING.split(field.value), key=len).strip()
    if field.role is Role.WORDING and steady not in ("", field.value.strip()):
        return row._replace(test="contains", value=steady)
    return row
