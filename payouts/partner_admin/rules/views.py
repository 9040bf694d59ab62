from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Count
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from partners.models import OwnRule, Partner
from partners.profiles import stock_adapter_of
from partners.readings import CallKind
from payouts.approvals import proposals
from payouts.dispatch.call_results import AccountCallResult
from payouts.models import Call, ConnectionTest, ProposalKind, ProposalState, Transfer
from payouts.partner_admin.rules import groups, saving
from payouts.partner_admin.rules.edits import Edit
from payouts.partner_admin.rules.forms import Writing
from payouts.partner_admin.rules.previews import preview
from payouts.policy.facts import NotAllowedError
from payouts.store.registry import load_registry
from payouts.ui.access import needs, user_of
from payouts.ui.forms import given_reason


@needs("view_account")
def replies(request: HttpRequest) -> HttpResponse:
    context = _choice_of_partner(request)
    slug = context["partner"].slug if context["partner"] else None
    found = groups.groups_of(slug)
    context |= {
        "groups": groups.still_unrecognised(found.groups, load_registry().profiles),
        "left_out": found.left_out,
        "names": {each.slug: each for each in context["partners"]},
        "proposals": proposals.waiting(slug or "").filter(kind=ProposalKind.RULE),
    }
    return render(request, "partner_admin/rules/replies.html", context)


@needs("view_account")
def rules(request: HttpRequest) -> HttpResponse:
    context = _choice_of_partner(request)
    partner: Partner | None = context["partner"]
    context["proposals"] = proposals.waiting(partner.slug if partner else "").filter(kind=ProposalKind.RULE)
    if partner:
        stock, own = stock_adapter_of(partner), list(partner.rules.all())
        context["adapter"] = stock
        context["kinds"] = [(kind, [row for row in own if row.kind == kind], stock.tables[kind]) for kind in CallKind]
    return render(request, "partner_admin/rules/rules.html", context)


@needs("write_rules")
def write(request: HttpRequest) -> HttpResponse:
    """From a sample, which `payout` and `call` name or a partner's `tested` does, or for a `partner` and a `kind`."""
    if sample := _sample(request):
        return _writing(request, sample.call.partner, CallKind(sample.call.kind), sample=sample)
    partner, kind = _choice_of_partner(request)["partner"], request.GET.get("kind", "")
    return _writing(request, partner, CallKind(kind)) if partner and kind in list(CallKind) else redirect("rules")


@needs("write_rules")
def edit(request: HttpRequest, rule_id: int) -> HttpResponse:
    row = OwnRule.objects.filter(id=rule_id).first()
    return _writing(request, row.partner, CallKind(row.kind), row=row) if row else _gone(request)


@needs("write_rules")
def remove(request: HttpRequest, rule_id: int) -> HttpResponse:
    if (row := OwnRule.objects.filter(id=rule_id).first()) is None:
        return _gone(request)
    return _confirming(request, row.partner, Edit(row.written), "confirm.html", {})


@needs("write_rules")
def move_up(request: HttpRequest, rule_id: int) -> HttpResponse:
    row = OwnRule.objects.filter(id=rule_id).first()
    if not (row and (before := row.partner.rules.filter(kind=row.kind, position__lt=row.position).last())):
        return _gone(request)
    return _confirming(request, row.partner, Edit(row.written, before=before.written), "confirm.html", {})


def _writing(
    request: HttpRequest,
    partner: Partner,
    kind: CallKind,
    *,
    sample: groups.Sample | None = None,
    row: OwnRule | None = None,
) -> HttpResponse:
    old = row.written if row else None
    writing = Writing(request.POST or None, kind, sample.call if sample else None, old)
    change = Edit(old, writing.form.rule) if writing.form.is_valid() else None
    context = {"writing": writing, "old": old, "sample": sample, "problems": writing.problems}
    return _confirming(request, partner, change, "write.html", context)


def _confirming(
    request: HttpRequest, partner: Partner, change: Edit | None, template: str, context: dict[str, Any]
) -> HttpResponse:
    """Shows what the change would do, and makes or proposes it when that is asked for."""
    if change:
        try:
            if "save" in request.POST:
                return _save(request, partner, change)
        except NotAllowedError as error:
            context["refusal"] = str(error)
        try:
            context["preview"] = preview(partner, change, context.get("sample"))
        except NotAllowedError as error:
            context |= {"problems": [str(error)], "refusal": ""}
    template = "outcome.html" if "HX-Request" in request.headers else template
    return render(request, f"partner_admin/rules/{template}", context | {"partner": partner, "edit": change})


def _save(request: HttpRequest, partner: Partner, change: Edit) -> HttpResponse:
    reason = given_reason(request.POST) if request.POST.get("reason", "").strip() else ""
    proposal = saving.save(partner.slug, change, reason=reason, user=user_of(request))
    if proposal and proposal.state == ProposalState.PROPOSED:
        messages.success(request, "Proposed. It takes effect once a second person approves it.")
        return redirect(proposal)
    messages.success(request, "Saved, and in force. Payouts that were waiting on it are re-read within seconds.")
    return redirect(f"{reverse('rules')}?partner={partner.slug}")


def _gone(request: HttpRequest) -> HttpResponse:
    messages.error(request, "That rule has since been changed, moved or removed.")
    return redirect("rules")


def _choice_of_partner(request: HttpRequest) -> dict[str, Any]:
    partners, slug = list(Partner.objects.annotate(own=Count("rules")).order_by("slug")), request.GET.get("partner")
    partner = next((each for each in partners if each.slug == slug), None)
    if slug and not partner:
        raise Http404
    return {"partners": partners, "partner": partner}


def _sample(request: HttpRequest) -> groups.Sample | None:
    if "tested" in request.GET:
        return _answer_to_the_test(request.GET["tested"])
    if "call" not in request.GET:
        return None
    with suppress(ValidationError):
        call = get_object_or_404(Call, payout=request.GET.get("payout"), id=request.GET["call"], status__isnull=False)
        return groups.Sample(call, Transfer.objects.get(payout=call.payout_id, number=call.transfer_number).reference)
    raise Http404


def _answer_to_the_test(slug: str) -> groups.Sample | None:
    """A connection test stores no call, since it asks about no transfer."""
    test = ConnectionTest.objects.filter(pk=slug).first() if slug.isprintable() else None
    answer = test and AccountCallResult.load(test.callback or test.status_check)
    if not (test and answer and answer.status):
        return None
    asked = {"partner": test.partner, "kind": CallKind.CHECK, "began_at": test.requested_at}
    return groups.Sample(Call(**asked, status=answer.status, body=answer.body), str(test.reference))
