"""The pages of unrecognised replies and of a partner's rules."""

from contextlib import suppress
from itertools import count, takewhile
from typing import Any, NamedTuple

import msgspec
from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from partners.errors import ErrorCode
from partners.models import OwnRule, Partner
from partners.own_rules import RuleDefinition
from partners.profiles import stock_adapter_of
from partners.readings import CallKind, Verdict
from partners.reply_fields import VARYING, FieldRole, ReplyField, fields_of
from partners.rule_form import POSSIBLE_VERDICTS, RuleForm
from payouts.approvals import proposals
from payouts.dispatch.call_results import AccountCallResult
from payouts.models import Call, ConnectionTest, ProposalKind, ProposalState, Transfer
from payouts.models.fields import label
from payouts.partner_admin import rule_edits, rule_previews
from payouts.partner_admin.rule_edits import RuleEdit
from payouts.partner_admin.rule_previews import ReplySample, preview_rule_edit
from payouts.policy.facts import NotAllowedError
from payouts.store.registry import load_registry
from payouts.ui.access import needs, user_of
from payouts.ui.forms import given_reason

BLANK_ROWS = 2

_CODES = {
    "": "Nothing went wrong",
    **{each.value: f"{label(each)}: {each.meaning}" for each in ErrorCode if each is not ErrorCode.FATAL},
    ErrorCode.UNRECOGNISED.value: "Unrecognised: It failed, and the cause is not known.",
}


class ConditionRow(NamedTuple):
    path: str = ""
    test: str = "equals"  # or contains
    value: str = ""
    is_used: bool = False
    is_typed: bool = True  # and used if it has a path; the others are ticked
    is_particular: bool = False  # to one transfer, so seldom wanted


class RuleEditor:
    """The browser's way into `RuleForm`: a row for each field of a sample, to be ticked."""

    def __init__(self, data: QueryDict | None, kind: CallKind, sample: Call | None, old: RuleDefinition | None) -> None:
        self.kind = kind
        self.rows = _posted_rows(data) if data else [*_first_rows(sample, old), *[ConditionRow()] * BLANK_ROWS]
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
        return {each: rule_edits.VERDICT_MEANINGS[each] for each in POSSIBLE_VERDICTS[self.kind]}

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


def _posted_rows(data: QueryDict) -> list[ConditionRow]:
    rows = []
    for number in takewhile(lambda number: f"path-{number}" in data, count()):
        path, test, value, role = (str(data.get(f"{name}-{number}", "")) for name in ("path", "test", "value", "role"))
        is_used = f"use-{number}" in data if role else bool(path.strip())
        test = "contains" if test == "contains" else "equals"
        rows.append(ConditionRow(path.strip(), test, value, is_used, not role, role == "particular"))
    return rows


def _first_rows(sample: Call | None, old: RuleDefinition | None) -> list[ConditionRow]:
    if old:
        tests = {"equals": old.equals, "contains": old.contains}
        return [
            ConditionRow(path, test, value, True, False) for test, each in tests.items() for path, value in each.items()
        ]
    return [_suggested_row(each) for each in fields_of(sample.body)] if sample else []


def _suggested_row(field: ReplyField) -> ConditionRow:
    """Its codes are ticked. Of a message that quotes an id, the longest stretch without one is offered."""
    is_code, is_particular = field.role is FieldRole.CODE, field.role is FieldRole.PARTICULAR
    row = ConditionRow(field.path, "equals", field.value, is_used=is_code, is_typed=False, is_particular=is_particular)
    steady = max(VARYING.split(field.value), key=len).strip()
    if field.role is FieldRole.WORDING and steady not in ("", field.value.strip()):
        return row._replace(test="contains", value=steady)
    return row


@needs("view_account")
def replies(request: HttpRequest) -> HttpResponse:
    context = _partner_context(request)
    slug = context["partner"].slug if context["partner"] else None
    found = rule_previews.reply_groups(slug)
    context |= {
        "groups": rule_previews.still_unrecognised(found.groups, load_registry().profiles),
        "left_out": found.left_out,
        "names": {each.slug: each for each in context["partners"]},
    }
    return render(request, "partner_admin/rules/replies.html", context)


@needs("view_account")
def rules(request: HttpRequest) -> HttpResponse:
    context = _partner_context(request)
    if not (partner := context["partner"]):
        return redirect("partners")
    stock, own = stock_adapter_of(partner), list(partner.rules.all())
    context["adapter"] = stock
    context["kinds"] = [(kind, [row for row in own if row.kind == kind], stock.tables[kind]) for kind in CallKind]
    return render(request, "partner_admin/rules/rules.html", context)


@needs("write_rules")
def add_rule(request: HttpRequest) -> HttpResponse:
    """From a sample, which `payout` and `call` name or a partner's `tested` does, or for a `partner` and a `kind`."""
    if sample := _sample(request):
        return _editor_page(request, sample.call.partner, CallKind(sample.call.kind), sample=sample)
    partner, kind = _partner_context(request)["partner"], request.GET.get("kind", "")
    return (
        _editor_page(request, partner, CallKind(kind)) if partner and kind in list(CallKind) else redirect("partners")
    )


@needs("write_rules")
def edit_rule(request: HttpRequest, rule_id: int) -> HttpResponse:
    row = OwnRule.objects.filter(id=rule_id).first()
    return _editor_page(request, row.partner, CallKind(row.kind), row=row) if row else _rule_gone(request)


@needs("write_rules")
def remove_rule(request: HttpRequest, rule_id: int) -> HttpResponse:
    if (row := OwnRule.objects.filter(id=rule_id).first()) is None:
        return _rule_gone(request)
    return _preview_page(request, row.partner, RuleEdit(row.definition), "confirm.html", {})


@needs("write_rules")
def move_rule_up(request: HttpRequest, rule_id: int) -> HttpResponse:
    row = OwnRule.objects.filter(id=rule_id).first()
    if not (row and (before := row.partner.rules.filter(kind=row.kind, position__lt=row.position).last())):
        return _rule_gone(request)
    return _preview_page(request, row.partner, RuleEdit(row.definition, before=before.definition), "confirm.html", {})


def _editor_page(
    request: HttpRequest,
    partner: Partner,
    kind: CallKind,
    *,
    sample: ReplySample | None = None,
    row: OwnRule | None = None,
) -> HttpResponse:
    old = row.definition if row else None
    editor = RuleEditor(request.POST or None, kind, sample.call if sample else None, old)
    edit = RuleEdit(old, editor.form.rule) if editor.form.is_valid() else None
    context = {"editor": editor, "old": old, "sample": sample, "problems": editor.problems}
    return _preview_page(request, partner, edit, "write.html", context)


def _preview_page(
    request: HttpRequest, partner: Partner, edit: RuleEdit | None, template: str, context: dict[str, Any]
) -> HttpResponse:
    """Shows what the change would do, and makes or proposes it when that is asked for."""
    if edit:
        try:
            if "save" in request.POST:
                return _save(request, partner, edit)
        except NotAllowedError as error:
            context["refusal"] = str(error)
        try:
            context["preview"] = preview_rule_edit(partner, edit, context.get("sample"))
        except NotAllowedError as error:
            context |= {"problems": [str(error)], "refusal": ""}
    template = "outcome.html" if "HX-Request" in request.headers else template
    return render(request, f"partner_admin/rules/{template}", context | {"partner": partner, "edit": edit})


def _save(request: HttpRequest, partner: Partner, edit: RuleEdit) -> HttpResponse:
    reason = given_reason(request.POST) if request.POST.get("reason", "").strip() else ""
    proposal = rule_edits.save_rule_edit(partner.slug, edit, reason=reason, user=user_of(request))
    if proposal and proposal.state == ProposalState.PROPOSED:
        messages.success(request, "Proposed. It takes effect once a second person approves it.")
        return redirect(proposal)
    messages.success(request, "Saved, and in force. Payouts that were waiting on it are re-read within seconds.")
    return redirect(f"{reverse('rules')}?partner={partner.slug}")


def _rule_gone(request: HttpRequest) -> HttpResponse:
    messages.error(request, "That rule has since been changed, moved or removed.")
    return redirect("partners")


def _partner_context(request: HttpRequest) -> dict[str, Any]:
    partners, slug = list(Partner.objects.all()), request.GET.get("partner")
    partner = next((each for each in partners if each.slug == slug), None)
    if slug and not partner:
        raise Http404
    waiting = proposals.waiting(slug or "").filter(kind=ProposalKind.RULE)
    return {"partners": partners, "partner": partner, "proposals": waiting}


def _sample(request: HttpRequest) -> ReplySample | None:
    if "tested" in request.GET:
        return _connection_test_sample(request.GET["tested"])
    if "call" not in request.GET:
        return None
    with suppress(ValidationError):  # an id that is no UUID
        call = get_object_or_404(Call, payout=request.GET.get("payout"), id=request.GET["call"], status__isnull=False)
        return ReplySample(call, Transfer.objects.get(payout=call.payout_id, number=call.transfer_number).reference)
    raise Http404


def _connection_test_sample(slug: str) -> ReplySample | None:
    """A connection test stores no call, since it asks about no transfer."""
    test = ConnectionTest.objects.filter(pk=slug).first() if slug.isprintable() else None
    answer = test and AccountCallResult.load(test.callback or test.status_check)
    if not (test and answer and answer.status):
        return None
    asked = {"partner": test.partner, "kind": CallKind.CHECK, "began_at": test.requested_at}
    return ReplySample(Call(**asked, status=answer.status, body=answer.body), str(test.reference))
