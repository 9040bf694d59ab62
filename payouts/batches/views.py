"""The pages of payout files, and their buttons."""

from io import BytesIO

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from payouts.approvals import two_people
from payouts.audit import log as audit
from payouts.base.file_limits import MAX_UPLOAD_BYTES
from payouts.base.progress import Progress
from payouts.base.totals import total, totals_by
from payouts.batches import actions, copies, jobs, results, sums
from payouts.batches.columns import required_details, template_headings
from payouts.batches.given import Given
from payouts.batches.networks import network_choices, networks_by_corridor
from payouts.mappings import screen
from payouts.models import Batch, BatchRowStatus, BatchState
from payouts.models.batches import MAX_ROWS
from payouts.policy.states import NOT_OVER, State
from payouts.store import files
from payouts.store.registry import load_registry, partner_names
from payouts.tables.errors import UnreadableFileError
from payouts.tables.mappings import DecimalMark
from payouts.tables.workbooks import Sheet, write_workbook
from payouts.tables.writing import XLSX, as_download, csv_response, xlsx_response
from payouts.ui.access import acts_on, needs, reporting, user_of
from payouts.ui.forms import UploadField, given_reason
from payouts.ui.lists import page_of

COLUMN_WIDTH = 22
MAX_LIST_CHARACTERS = 255  # of the choices that Excel offers in a cell


class PayoutFileForm(forms.Form):
    file = UploadField(help_text=f"CSV, XLSX or XLS, of up to {MAX_ROWS:,} rows and {MAX_UPLOAD_BYTES // 2**20} MB.")
    decimal_mark = forms.ChoiceField(
        required=False,
        choices=[("", "As the file shows"), *DecimalMark.choices],
        help_text="Needed only where an amount such as 1,500 could be read in two ways.",
    )


@needs("view_account")
def batches(request: HttpRequest) -> HttpResponse:
    page = page_of(Batch.objects.select_related("uploaded_by"), request.GET, ["-id"])
    return render(request, "batches/list.html", {"page": page})


@needs("operate")
def upload(request: HttpRequest) -> HttpResponse:
    form = PayoutFileForm(request.POST, request.FILES) if request.method == "POST" else PayoutFileForm()
    if form.is_valid():
        file, mark = form.cleaned_data["file"], form.cleaned_data["decimal_mark"]
        batch = actions.receive(file.name, file.read(), decimal_mark=mark, user=user_of(request))
        jobs.start_reading(batch, file.size)
        return redirect(batch)
    context = load_registry().context
    about = {"details": required_details(context), "networks": networks_by_corridor(context)}
    return render(request, "batches/upload.html", {"form": form, **about})


@needs("operate")
def map_columns(request: HttpRequest, batch_id: int) -> HttpResponse:
    from payouts.batches.mapping import PayoutFileMappingForm  # it loads polars

    if not (batch := Batch.objects.filter(pk=batch_id).first()):
        messages.error(request, "That preview has been mapped again or discarded, or is more than a day old.")
        return screen.leave_screen(request, reverse("batches"))
    with reporting(request):
        actions.check_may_map(batch, user_of(request))
        try:
            form = PayoutFileMappingForm(request, batch)
        except UnreadableFileError as error:
            return screen.leave_unreadable(request, error, batch.get_absolute_url())
        if not screen.is_submitted(request, form):
            return screen.render_screen(request, form, "batches/mapping.html", batch=batch)
        batch = actions.apply_mapping(batch, form.mapping(), form.given(), user_of(request))
        jobs.start_reading(batch, files.size_of(batch.file))
    return screen.leave_screen(request, batch.get_absolute_url())


@needs("view_account")
def template(request: HttpRequest, as_csv: bool) -> HttpResponseBase:
    """It has no sample row, which someone would leave in and pay."""
    headings = template_headings(context := load_registry().context)
    if as_csv:
        return csv_response("payouts.csv", headings, [])
    widths = {heading: max(len(heading) + 2, COLUMN_WIDTH) for heading in headings}
    choices = {"method": ["mobile_money", "bank"]}
    routes = [route for each in context.routes.values() for route in each]
    names = [name for _, name in network_choices(routes)]
    if names and all(route.provider for route in routes) and len(",".join(names)) <= MAX_LIST_CHARACTERS:
        choices["provider"] = names
    return xlsx_response("payouts.xlsx", widths, [], choices)


@needs("view_account")
def show(request: HttpRequest, batch_id: int) -> HttpResponse:
    batch, is_approval_on = _get(batch_id), two_people.is_on()
    was_held_for_two = batch.state == BatchState.DRAFT and not is_approval_on and copies.was_held_for_two(batch)
    rows, is_own = sums.with_decimals(batch.sums), batch.uploaded_by == request.user
    new = [row for row in rows if row["status"] == BatchRowStatus.NEW]
    counted = sums.outcomes(batch) if batch.has_payouts else []
    by_state = totals_by(counted, "state")
    outcomes = {state: by_state[state,] for state in State if (state,) in by_state}
    is_live = batch.state == BatchState.APPROVED and (not outcomes or any(state in NOT_OVER for state in outcomes))
    awaited = batch.approval if batch.state == BatchState.HELD else None
    page = page_of(results.rows_of(batch, request.GET.get("rows", "")), request.GET, ["place"])
    for row in page.rows:
        row.left_out = results.why_left_out(vars(row), batch)
    ended = sum(group.count for state, group in outcomes.items() if state not in NOT_OVER)
    context = {
        "batch": batch,
        "is_own": is_own,
        "map_url": is_own and batch.can_be_mapped and reverse("map_batch", args=[batch.pk]),
        "mapping": screen.summary_of(batch.mapping),
        "given": Given.of(batch).lines(),
        "expired": total(row for row in counted if row.get("has_expired") and row["state"] == State.HELD),
        "whole": total(rows),
        "unread_amounts": total(row for row in rows if row["value"] is None).count,
        "takes_two": is_approval_on or was_held_for_two,
        "was_held_for_two": was_held_for_two,
        "may_approve": awaited and not two_people.Approver(user_of(request)).refusal(awaited),
        "lacks_an_asker": awaited and two_people.lacks_an_asker(awaited),
        "to_pay": total(new),
        "warned": total(row for row in new if row["is_warned"]),
        "known": total(row for row in rows if row["status"] == BatchRowStatus.KNOWN),
        "differing": total(row for row in rows if row["status"] == BatchRowStatus.DIFFERS),
        "left_over": copies.left_over(batch).count() if batch.state == BatchState.WITHDRAWN else 0,
        "bad": total(row for row in rows if row["status"] == BatchRowStatus.BAD),
        "by_partner": totals_by(new, "partner"),
        "partners": partner_names(),
        "outcomes": outcomes,
        "ended": Progress(ended, total(new).count, unit="have ended"),
        "is_live": is_live or batch.state == BatchState.HELD or (batch.has_payouts and not batch.counted_at),
        "page": page,
    }
    return render(request, "batches/batch.html", context)


@needs("view_account")
def export(request: HttpRequest, batch_id: int, as_csv: bool) -> HttpResponseBase:
    batch = _get(batch_id)
    audit.record(user_of(request), "export.made", str(batch))
    name, headings, rows = f"payout-file-{batch_id}", list(results.EXPORTED.values()), results.exported_rows(batch)
    if as_csv:
        return csv_response(f"{name}.csv", headings, rows)
    write_workbook(content := BytesIO(), [Sheet("Results", dict.fromkeys(headings, COLUMN_WIDTH), rows)])
    return HttpResponse(content.getvalue(), XLSX, headers=as_download(f"{name}.xlsx"))


@needs("operate")
@acts_on(Batch)
def submit(request: HttpRequest, batch: Batch) -> None:
    actions.submit(batch, user_of(request), and_send="send" in request.POST)
    jobs.start_advancing(batch)


@needs("operate")
@acts_on(Batch, "The file is discarded. Nothing was ordered.")
def discard(request: HttpRequest, batch: Batch) -> str:
    actions.discard(batch, user_of(request))
    return "batches"


@needs("operate")
@acts_on(Batch, "Your name is on it. A second person must approve it.")
def vouch(request: HttpRequest, batch: Batch) -> None:
    actions.vouch(batch, user_of(request))


@needs("operate", "approve")
def approve(request: HttpRequest, batch_id: int) -> HttpResponseBase:
    approval = _get(batch_id).approval
    if approval and not two_people.Approver(user_of(request)).has_the_role(approval):
        raise PermissionDenied
    return _approve(request, batch_id=batch_id)


@acts_on(Batch)
def _approve(request: HttpRequest, batch: Batch) -> None:
    actions.approve(batch, user_of(request))
    jobs.start_advancing(batch)


@needs("operate", "approve")
@acts_on(Batch)
def withdraw(request: HttpRequest, batch: Batch) -> None:
    actions.withdraw(batch, given_reason(request.POST), user_of(request))


@needs("operate", "approve")
@acts_on(Batch)
def reject(request: HttpRequest, batch: Batch) -> None:
    actions.reject(batch, given_reason(request.POST), user_of(request))
    jobs.start_advancing(batch)


def _get(batch_id: int) -> Batch:
    return get_object_or_404(Batch.objects.select_related("uploaded_by"), pk=batch_id)
