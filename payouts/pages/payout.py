"""One payout's page, its actions and its downloads."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Max
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from partners.errors import ErrorCode
from payouts import models, store
from payouts.approvals import two_people
from payouts.audit import log as audit
from payouts.base import clock
from payouts.owed.claims import recalls
from payouts.pages.evidence import evidence_zip, proof_of
from payouts.policy.operator_actions import takes_two_to_send
from payouts.policy.snapshot import Payout
from payouts.policy.states import Reason, State
from payouts.reconcile.discrepancies import queries
from payouts.reconcile.ledger.entries import entries_of
from payouts.reconcile.reports.results import TITLES, counted_statuses
from payouts.review import awaiting_approval, status_text
from payouts.review.actions import ACTIONS
from payouts.review.execute import ActionRequest, offered, perform
from payouts.review.forms import PartnerChoiceForm
from payouts.review.holds import Hold, holds_of
from payouts.review.timeline import timeline
from payouts.store import files
from payouts.store.duplicates import likely_duplicates, payouts_by_receipt
from payouts.store.registry import load_registry, partner_names
from payouts.tables.writing import as_download
from payouts.ui.access import may, needs, user_of

MAY_YET_BE_SENT = (State.HELD, State.QUEUED, State.DEAD_LETTER)


@needs("view_payout")
def payout(request: HttpRequest, payout_id: UUID) -> HttpResponse:
    shown = _get_payout(payout_id)
    last_entry = shown.audit_entries.aggregate(last=Max("id"))["last"]
    statement_lines, discrepancies = (
        list(queries.lines_of_payouts([shown.id]).prefetch_related("statement")),
        list(shown.discrepancies.order_by("id")),
    )
    ledger_entries = entries_of([shown.reference])[shown.reference]
    closed = sum(bool(each.closed_at) for each in discrepancies)
    version = f"{shown.version}.{last_entry or 0}.{len(statement_lines)}.{len(discrepancies)}.{closed}"
    statuses = list(counted_statuses(shown.id))
    version += f".{len(ledger_entries)}.{len(statuses)}"
    if (hold := holds_of([shown]).get(shown.reference)) and hold.is_doubtful:
        version += f".{hold.has_expired:d}.{len(hold.warning)}"
    if "HX-Request" in request.headers and request.GET.get("version") == version:
        return HttpResponse(status=204)
    context = _page_context(request, shown)
    decisions = shown.decisions.select_related("proposed_by", "approved_by", "attachment", "bulk")
    actions = [(name, ACTIONS[name]) for name in context["offered"] if name not in ("approve", "reject", "note")]
    receipt = shown.control.get("decision", {}).get("partner_reference", "")
    bulks = awaiting_approval.bulk_actions().filter(rows__payout=shown, rows__status=models.BulkRowStatus.INCLUDED)
    first_choice = _first_choice(shown, context["snapshot"], hold)
    actions.sort(key=lambda pair: pair[0] != first_choice)
    context |= {
        "version": version,
        "hold": hold,
        "bulks": awaiting_approval.described(bulks),
        "same_receipt": sorted(payouts_by_receipt([receipt]).get(receipt, set()) - {shown.reference}),
        "first_choice": first_choice,
        "money_actions": [(name, action) for name, action in actions if not action.edit],
        "case_actions": [(name, action) for name, action in actions if action.edit],
        "timeline": timeline(shown, whole="whole" in request.GET),
        "transfers": shown.transfers.select_related("partner").order_by("number"),
        "discrepancies": discrepancies,
        "ledger_entries": ledger_entries,
        "statement_lines": statement_lines,
        "reported_statuses": statuses,
        "result_words": TITLES,
        "recalls": recalls.recalls_of(shown),
        "fee_lines": shown.fee_lines.filter(excess__gt=0).select_related("finding") if statement_lines else [],
        "decisions": decisions.order_by("-id"),
    }
    return render(request, "pages/payout/payout.html", context)


@needs("operate", "approve")
def act(request: HttpRequest, payout_id: UUID, name: str) -> HttpResponse:
    shown = _get_payout(payout_id)
    if (action := ACTIONS.get(name)) is None:
        raise Http404
    if not may(request, action.permission):
        raise PermissionDenied
    context, is_post = _page_context(request, shown), request.method == "POST"
    # A request that is no longer on offer goes on to the policy where it can, which says why.
    if not context["snapshot"] or (
        name not in context["offered"] and (not is_post or action.form is PartnerChoiceForm)
    ):
        messages.error(request, f"Nothing was done. “{action.title}” is not possible now.")
        return redirect(shown)

    case = context["case"]
    initial = {"decision": request.GET.get("decision"), "ticket": case.ticket if case and case.is_waiting else ""}
    posted = [request.POST, request.FILES] if is_post else []
    form = action.form(*posted, payout=context["snapshot"], initial=initial)
    if isinstance(form, PartnerChoiceForm):
        form.offer([pair for pair in context["partners"].items() if pair[0] in context["offered"][name]])
    seen = request.POST.get("seen", "") if is_post else context["snapshot"].version_token
    if is_post and form.is_valid():
        with transaction.atomic():
            (result,) = perform([ActionRequest(str(payout_id), name, form.given({"seen": seen}))], user_of(request))
            transaction.set_rollback(bool(result.refusal))  # or its file would be kept
        if not result.refusal:
            is_alone = action.decision and not two_people.is_on()
            done = "Decided. It takes effect after a fresh check with the partner." if is_alone else action.done
            if action.is_final and (stored := store.get(str(payout_id)).control.stop_request):
                done = f"It will be {stored.state} once the partners have said that they did not pay it."
            messages.success(request, done)
            return redirect(shown)
        context = _page_context(request, _get_payout(payout_id))
        if not (context["snapshot"] and form.visible_fields()):
            messages.error(request, f"Nothing was done. {result.refusal}")
            return redirect(shown)
        # The form keeps what was typed, under the payout as it now is.
        form.add_error(None, f"Nothing was done. {result.refusal}")
        seen = context["snapshot"].version_token
    context |= {"name": name, "action": action, "form": form, "seen": seen}
    return render(request, "pages/payout/action.html", context)


@needs("view_payout")
def proof(request: HttpRequest, payout_id: UUID) -> HttpResponse:
    context = _page_context(request, _get_payout(payout_id))
    if not context["proof"]:
        messages.error(
            request,
            (
                "There is no proof, since it is not paid, is recalled or in dispute, "
                "or only your own export says that it is paid."
            ),
        )
        return redirect(context["payout"])
    return render(request, "pages/payout/proof.html", context)


@needs("view_account")
def evidence(request: HttpRequest, payout_id: UUID) -> HttpResponse:
    shown, user = _get_payout(payout_id), user_of(request)
    content = evidence_zip(shown, user.username)
    audit.record(user, "export.made", shown.reference, "Evidence of this payout")
    return HttpResponse(content, "application/zip", headers=as_download(f"payout-{shown.id}.zip"))


@needs("view_account")
def attachment(request: HttpRequest, attachment_id: UUID) -> HttpResponse:
    """Only ever as a download, since anyone may have made the file."""
    kept = get_object_or_404(models.Attachment, id=attachment_id, purged=False)
    return HttpResponse(files.content_of(kept.id), "application/octet-stream", headers=as_download(kept.name))


def _first_choice(shown: models.Payout, snapshot: Payout | None, hold: Hold | None) -> str:
    """The action that usually comes next."""
    if hold and hold.is_doubtful:
        return "turn_down"
    if snapshot and snapshot.is_refunded_in_ledger and shown.state in MAY_YET_BE_SENT:
        return "turn_down" if shown.state == State.HELD else "cancel"
    if snapshot and takes_two_to_send(snapshot) and shown.state != State.UNSURE:
        return "send_again"
    if shown.state == State.DEAD_LETTER:
        return "correct_recipient" if shown.error_code == ErrorCode.INVALID_ACCOUNT else "retry"
    return {State.UNSURE: "check", State.HELD: "release"}.get(State(shown.state), "")


def _get_payout(payout_id: UUID) -> models.Payout:
    return get_object_or_404(models.Payout.objects.select_related("partner"), id=payout_id)


def _page_context(request: HttpRequest, shown: models.Payout) -> dict[str, Any]:
    case = models.PayoutCase.objects.filter(payout=shown).select_related("assignee").first()
    context: dict[str, Any] = {
        "payout": shown,
        "case": case,
        "now": clock.now(),
        "snapshot": None,
        "offered": {},
        "proof": None,
        "may_recall": False,
    }
    if shown.reason == Reason.PARKED:  # the policy raises on it
        return context | {"status": status_text.PARKED}
    snapshot, registry = store.get(str(shown.id)), load_registry()
    return context | {
        "snapshot": snapshot,
        "can_check": registry.context.can_check(snapshot.transfers),
        "partners": partner_names(),
        "lookalike": likely_duplicates([snapshot]).get(snapshot.id) if snapshot.state in MAY_YET_BE_SENT else None,
        "status": status_text.status_of(snapshot, shown.partner, case, registry),
        "offered": offered(snapshot, user_of(request), registry.context),
        "may_recall": may(request, "operate") and not recalls.obstacle(snapshot, registry.context),
        "proof": proof_of(snapshot, registry.context),
    }
