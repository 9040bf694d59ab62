"""The page of a bulk action on payouts, and its buttons."""

from hashlib import md5
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.db.models import Case, Count, Expression, Q, QuerySet, Sum, TextField, Value, When
from django.db.models.functions import MD5, Coalesce, Concat
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.crypto import salted_hmac
from django.views.decorators.http import require_POST

from payouts.audit import log as audit
from payouts.base.totals import total, totals_by
from payouts.mappings.screen import summary_of
from payouts.models import Attachment, BulkAction, BulkRowStatus, BulkState
from payouts.models.fields import label
from payouts.models.review import AWAITING_APPROVAL, CALLED_OFF, NOT_CONFIRMED
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import DecisionState
from payouts.review import bulk
from payouts.review.actions import ACTIONS, PayoutAction
from payouts.review.bulk import NEXT_STATE
from payouts.review.filters import select_payouts
from payouts.review.forms import ActionForm, ActionInput, OptionalReasonForm, PartnerChoiceForm, ReasonForm
from payouts.review.queues import UNSURE, Queue, sums
from payouts.store.registry import partner_names
from payouts.ui.access import acts_on, may, needs, reporting, user_of
from payouts.ui.forms import given_reason
from payouts.ui.lists import csv_export, every_row, page_of

MAX_CAUSES_SHOWN = 20
NOT_DONE = "not_done"  # a row whose turn never came
PASSED_OVER = (BulkRowStatus.LEFT_OUT, BulkRowStatus.DROPPED, BulkRowStatus.SKIPPED, NOT_DONE)
RESULTS = {
    BulkRowStatus.NEW.value: "Being checked",
    BulkRowStatus.INCLUDED.value: "Included",
    DecisionState.PROPOSED.value: "Awaits approval",
    DecisionState.APPROVED.value: "Awaits its fresh check",
    BulkRowStatus.DONE.value: "Done",
    DecisionState.APPLIED.value: "Applied",
    DecisionState.LAPSED.value: label(DecisionState.LAPSED),
    DecisionState.REJECTED.value: "Rejected",
    NOT_DONE: "Not done",
    BulkRowStatus.SKIPPED.value: "Skipped",
    BulkRowStatus.DROPPED.value: "Taken out",
    BulkRowStatus.LEFT_OUT.value: "Left out",
}
EXPORTED = {"number": "Row"} | {
    name: name.capitalize()
    for name in ("reference", "amount", "currency", "action", "quoted", "result", "cause", "warning")
}


@needs("operate")
@require_POST
def start(request: HttpRequest, queue: Queue) -> HttpResponse:
    selection = select_payouts(queue, request, request.POST.getlist("only"))
    name, _, partner = request.POST.get("action", "").partition(":")
    if name not in queue.bulk_actions or (ACTIONS[name].form is PartnerChoiceForm) != (partner in partner_names()):
        raise BadRequest
    _require_permission(request, ACTIONS[name])
    given = ActionInput(partner=partner if ACTIONS[name].form is PartnerChoiceForm else "")
    payouts, kept = selection.rows, {key: request.GET[key] for key in ("view", "sort") if key in request.GET}
    list_url = f"{reverse('queue', args=[queue.name])}?{urlencode(selection.query | kept)}"
    if ACTIONS[name].of_one_partner:
        by_partner = totals_by(sums(payouts, "partner"), "partner")
        if len(by_partner) > 1:
            context = {"name": name, "action": ACTIONS[name], "by_partner": by_partner, "list_url": list_url}
            context |= {"partners": partner_names(), "ticked": request.POST.getlist("only")}
            return render(request, "review/which_partner.html", context)
        given = ActionInput(partner=next((slug for (slug,) in by_partner), ""))
        payouts = payouts.filter(partner=given.partner)  # another partner's may have joined the list since
    with reporting(request):
        rows, user = bulk.select_rows(payouts, name), user_of(request)
        return redirect(
            bulk.start(action=name, given=given, selection=str(selection), rows=rows, user=user, list_url=list_url)
        )
    return redirect(list_url)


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
                bulk.confirm(shown, form.given(shown.given), user_of(request), _number(request, "revision"))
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


@needs("operate")
@acts_on(BulkAction, "It is being cancelled. What was done already stays done.")
def cancel(request: HttpRequest, shown: BulkAction) -> None:
    bulk.cancel(shown, given_reason(request.POST), user_of(request))


@needs("operate")
@acts_on(BulkAction, "The preview is cancelled. Nothing was done.")
def discard(request: HttpRequest, shown: BulkAction) -> str:
    bulk.discard(shown, user_of(request))
    return _way_back(shown)


@needs("operate")
@acts_on(BulkAction)
def drop_row(request: HttpRequest, shown: BulkAction) -> str:
    put_back = "put_back" in request.POST
    bulk.drop_row(shown, _number(request, "put_back" if put_back else "drop"), user_of(request), put_back=put_back)
    return f"{shown.get_absolute_url()}?{request.GET.urlencode()}#rows"


@needs("view_payout")
def export(request: HttpRequest, bulk_id: int) -> HttpResponseBase:
    shown = _get(bulk_id)
    audit.record(user_of(request), "export.made", str(shown))
    rows = every_row(_wanted(request, _rows(request, shown)), ["number"], *EXPORTED)
    return csv_export(f"bulk-action-{bulk_id}.csv", EXPORTED, rows)


def _require_permission(request: HttpRequest, action: PayoutAction) -> None:
    if not may(request, action.permission):
        raise PermissionDenied


def _number(request: HttpRequest, name: str) -> int:
    try:
        return int(request.POST.get(name, "0"))
    except ValueError:
        raise BadRequest from None


def _way_back(shown: BulkAction) -> str:
    return shown.list_url or reverse("queue", args=[UNSURE.name])


def _the_rest(shown: BulkAction) -> str:
    """The address of what matched and did not fit. Some actions leave their payouts in the list."""
    path, _, query = shown.list_url.partition("?")
    last = shown.rows.latest("number").payout_id
    return f"{path}?{urlencode(dict(parse_qsl(query)) | {'following': last})}"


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
    result: Expression = Coalesce("decision__state", "status")
    if shown.state in CALLED_OFF:
        not_done = Q(status__in=[BulkRowStatus.NEW, BulkRowStatus.INCLUDED])
        if shown.state in (BulkState.CANCELLING, BulkState.CANCELLED):
            not_done |= Q(decision__state=DecisionState.REJECTED)
        result = Case(When(not_done, then=Value(NOT_DONE)), default=result, output_field=TextField())
    return shown.rows.annotate(result=result, cause=cause)


def _wanted(request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
    """Those behind the count that was opened."""
    if results := [each for each in request.GET.getlist("result") if each in RESULTS]:
        rows = rows.filter(result__in=results)
    if remarks := request.GET.get("remarks"):
        digest = MD5(Concat(Value(_salt()), "action", "cause", "warning", output_field=TextField()))
        rows = rows.alias(remarks=digest).filter(remarks=remarks)
    return rows


def _query_of(result: str, *remarks: str) -> str:
    """The remarks are long, and may hold an account, so the address has only their digest."""
    digest = md5("".join([_salt(), *remarks]).encode(), usedforsecurity=False).hexdigest()
    return urlencode({"remarks": digest, "result": result})


def _salt() -> str:
    """Without it, a viewer could try every account that a mask may hide."""
    return salted_hmac("remarks of a bulk action", "").hexdigest()


def _render(request: HttpRequest, shown: BulkAction, form: ActionForm) -> HttpResponse:
    rows, given = _rows(request, shown), ActionInput.of(shown.given)
    groups = list(
        rows.values("result", "cause", "warning", "action", "currency").annotate(count=Count("*"), value=Sum("amount"))
    )
    by_result = totals_by(groups, "result", "action", "cause", "warning")
    results = sorted(by_result.items(), key=lambda pair: list(RESULTS).index(pair[0][0]))
    sees_filters = may(request, "view_account")  # which may hold part of an account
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
        "included": total(row for row in groups if row["result"] not in PASSED_OVER),
        "left_out": total(row for row in groups if row["result"] in PASSED_OVER),
        "included_query": urlencode({"result": [each for each in RESULTS if each not in PASSED_OVER]}, doseq=True),
        "left_out_query": urlencode({"result": PASSED_OVER}, doseq=True),
        "results": [(key, group, _query_of(*key)) for key, group in results[:MAX_CAUSES_SHOWN]],
        "more_causes": len(results) - MAX_CAUSES_SHOWN,
        "labels": RESULTS,
        "titles": {name: action.title for name, action in ACTIONS.items()},
        "page": page_of(_wanted(request, rows), request.GET, ["number"]),
        "way_back": _way_back(shown) if sees_filters else _way_back(shown).partition("?")[0],
        "the_rest": shown.has_more and sees_filters and _the_rest(shown),
        "may_edit": shown.state in NOT_CONFIRMED and shown.proposed_by == request.user and may(request, "operate"),
        "has_open_decisions": any(row["result"] == DecisionState.PROPOSED for row in groups),
        "is_busy": shown.state in NEXT_STATE,
        "is_waiting": shown.state in AWAITING_APPROVAL
        or any(row["result"] == DecisionState.APPROVED for row in groups),
    }
    return render(request, "review/bulk.html", context)
