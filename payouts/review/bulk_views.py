"""The page of a bulk action on payouts, and its buttons."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.db.models import Case, Count, Expression, QuerySet, Sum, TextField, Value, When
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from payouts.audit import log as audit
from payouts.base.totals import total, totals_by
from payouts.mappings.screen import summary_of
from payouts.models import Attachment, BulkAction, BulkRowStatus
from payouts.models.review import AWAITING_APPROVAL
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import DecisionState
from payouts.review import bulk
from payouts.review.actions import ACTIONS, PayoutAction
from payouts.review.bulk import NEXT_STATE
from payouts.review.filters import select_payouts
from payouts.review.forms import ActionForm, ActionInput, OptionalReasonForm, PartnerChoiceForm, ReasonForm
from payouts.review.queues import Queue
from payouts.store.registry import partner_names
from payouts.ui.access import acts_on, may, needs, reporting, user_of
from payouts.ui.forms import given_reason
from payouts.ui.lists import csv_export, every_row, page_of

MAX_CAUSES_SHOWN = 20
PASSED_OVER = (BulkRowStatus.LEFT_OUT, BulkRowStatus.SKIPPED)
RESULTS = {
    BulkRowStatus.NEW.value: "Being checked",
    BulkRowStatus.INCLUDED.value: "Included",
    DecisionState.PROPOSED.value: "Awaits approval",
    DecisionState.APPROVED.value: "Awaits its fresh check",
    BulkRowStatus.DONE.value: "Done",
    DecisionState.APPLIED.value: "Applied",
    DecisionState.LAPSED.value: "Lapsed",
    DecisionState.REJECTED.value: "Rejected",
    BulkRowStatus.SKIPPED.value: "Skipped",
    BulkRowStatus.LEFT_OUT.value: "Left out",
}
EXPORTED = {"number": "Row"} | {
    name: name.capitalize()
    for name in ("reference", "amount", "currency", "action", "quoted", "result", "cause", "warning")
}


@needs("operate")
@require_POST
def start(request: HttpRequest, queue: Queue) -> HttpResponse:
    selection = select_payouts(queue, request.GET, request.POST.getlist("only"))
    name, _, partner = request.POST.get("action", "").partition(":")
    if name not in queue.bulk_actions or (ACTIONS[name].form is PartnerChoiceForm) != (partner in partner_names()):
        raise BadRequest
    _require_permission(request, ACTIONS[name])
    given = ActionInput(partner=partner if ACTIONS[name].form is PartnerChoiceForm else "")
    with reporting(request):
        rows = bulk.select_rows(selection.rows, name)
        return redirect(
            bulk.start(action=name, given=given, selection=str(selection), rows=rows, user=user_of(request))
        )
    return redirect(selection.url)


@needs("view_payout")
def show(request: HttpRequest, bulk_id: int) -> HttpResponse:
    shown = _get(bulk_id)
    return _render(request, shown, _form_class(shown)())


@needs("operate")
@require_POST
def confirm(request: HttpRequest, bulk_id: int) -> HttpResponse:
    shown = _get(bulk_id)
    _require_permission(request, bulk.action_of(shown))
    form = _form_class(shown)(request.POST, request.FILES)
    if form.is_valid():
        try:
            with transaction.atomic():
                bulk.confirm(shown, form.given(shown.given), user_of(request))
            return redirect(shown)
        except NotAllowedError as error:
            messages.error(request, f"Nothing was done. {error}")
    return _render(request, _get(bulk_id), form)


@needs("approve")
@acts_on(BulkAction, "Approved.")
def approve(request: HttpRequest, shown: BulkAction) -> None:
    bulk.approve(shown, user_of(request))


@needs("operate")
@acts_on(BulkAction, "The bulk action is dropped.")
def reject(request: HttpRequest, shown: BulkAction) -> None:
    bulk.reject(shown, given_reason(request.POST), user_of(request))


@needs("view_payout")
def export(request: HttpRequest, bulk_id: int) -> HttpResponseBase:
    shown = _get(bulk_id)
    audit.record(user_of(request), "export.made", str(shown))
    rows = every_row(_rows(request, shown), ["number"], *EXPORTED)
    return csv_export(f"bulk-action-{bulk_id}.csv", EXPORTED, rows)


def _require_permission(request: HttpRequest, action: PayoutAction) -> None:
    if not may(request, action.permission):
        raise PermissionDenied


def _get(bulk_id: int) -> BulkAction:
    return get_object_or_404(BulkAction.objects.select_related("proposed_by", "approved_by", "rejected_by"), pk=bulk_id)


def _form_class(shown: BulkAction) -> type[ActionForm]:
    action = bulk.action_of(shown)
    if action.asks_nothing and action.takes_two_in_bulk:
        return OptionalReasonForm  # for the second person
    return ReasonForm if action.form is PartnerChoiceForm else action.form  # the partner was chosen for the preview


def _rows(request: HttpRequest, shown: BulkAction) -> QuerySet[Any]:
    """A row that became a decision follows that decision."""
    cause: Expression = Coalesce("decision__outcome", "why")
    if not may(request, "view_account"):  # which a partner's file, or the reason for a rejection, may hold
        if shown.action == bulk.ANSWERS:
            raise PermissionDenied
        rejected = When(decision__state=DecisionState.REJECTED, then=Value(""))
        cause = Case(rejected, default=cause, output_field=TextField())
    return shown.rows.annotate(result=Coalesce("decision__state", "status"), cause=cause)


def _render(request: HttpRequest, shown: BulkAction, form: ActionForm) -> HttpResponse:
    rows, given = _rows(request, shown), ActionInput.of(shown.given)
    sums = list(
        rows.values("result", "cause", "warning", "action", "currency").annotate(count=Count("*"), value=Sum("amount"))
    )
    by_result = totals_by(sums, "result", "action", "cause", "warning")
    results = sorted(by_result.items(), key=lambda pair: list(RESULTS).index(pair[0][0]))
    wanted = request.GET.get("result")
    context = {
        "bulk": shown,
        "action": bulk.action_of(shown),
        "given": given,
        "mapping": summary_of(shown.mapping),
        "attachment": given.attachment and Attachment.objects.get(id=given.attachment),
        "partner": partner_names().get(given.partner),
        "form": form,
        "is_own": shown.proposed_by == request.user,
        "takes_two": bulk.awaits_a_second_person(shown),
        "included": total(row for row in sums if row["result"] not in PASSED_OVER),
        "left_out": total(row for row in sums if row["result"] in PASSED_OVER),
        "results": results[:MAX_CAUSES_SHOWN],
        "more_causes": len(results) - MAX_CAUSES_SHOWN,
        "labels": RESULTS | ({BulkRowStatus.INCLUDED.value: "Not done"} if shown.rejected_by else {}),
        "titles": {name: action.title for name, action in ACTIONS.items()},
        "page": page_of(rows.filter(result=wanted) if wanted in RESULTS else rows, request.GET, ["number"]),
        "is_busy": shown.state in NEXT_STATE,
        "is_waiting": shown.state in AWAITING_APPROVAL or any(row["result"] == DecisionState.APPROVED for row in sums),
    }
    return render(request, "review/bulk.html", context)
