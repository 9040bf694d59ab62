"""Asks a person which payouts a rejected file held. Their answer is a bulk "Mark not paid", which takes two people."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import UUID

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from partners.codes import money_words
from partners.readings import Verdict
from payouts.audit import log as audit
from payouts.base.plurals import count_of
from payouts.models import BulkAction, Payout, RejectedFile, ReportedStatus, Transfer
from payouts.policy.facts import NotAllowedError
from payouts.policy.reports import CLOCK_SLACK
from payouts.policy.states import State
from payouts.reconcile.reports.trust import unanswered_files
from payouts.review import bulk
from payouts.review.forms import ActionInput
from payouts.store import files
from payouts.ui.access import needs, reporting, user_of
from payouts.ui.forms import given_reason

MAX_SHOWN = 200
SENT_WITHIN = timedelta(days=30)  # before the report
ANSWERED = "Someone has answered this already."
_WAS_TAKEN = "A status report names it and does not reject it, so the partner may still pay it."


class OpenTransfer(NamedTuple):
    """One that the file may have held."""

    payout_id: UUID
    payout_reference: str
    reference: str
    amount: Decimal
    currency: str
    sent_at: datetime


class HeldPayoutsForm(forms.Form):
    references = forms.CharField(
        label="The references that were in the file",
        help_text="One on each line: the payout's own, or the one that the partner was sent.",
        widget=forms.Textarea({"rows": 8}),
    )

    def __init__(self, data: Any, file: RejectedFile, open_: Sequence[OpenTransfer], **more: Any) -> None:
        super().__init__(data, **more)
        self.file, self.open = file, open_

    def clean_references(self) -> list[OpenTransfer]:
        known = {each.payout_reference: each for each in self.open} | {each.reference: each for each in self.open}
        given = [each for line in re.split(r"[\r\n]+", self.cleaned_data["references"]) if (each := line.strip())]
        if unknown := [each for each in given if each not in known]:
            more = f" The same goes for {len(unknown) - 1:,} more." if len(unknown) > 1 else ""
            raise forms.ValidationError(
                f"“{unknown[0][:80]}” is no open payout that was sent to this partner before the report.{more}"
            )
        chosen = list({known[each].payout_id: known[each] for each in given}.values())
        if self.file.count is not None and len(chosen) > self.file.count:
            raise forms.ValidationError(
                f"You gave {count_of(len(chosen), 'payout')}, and the file held {self.file.count:,}."
            )
        if (total := _sum_of(chosen)) and self.file.control_sum and total > self.file.control_sum:
            words = money_words(total, chosen[0].currency)
            raise forms.ValidationError(f"These come to {words}, which is more than the file's control sum.")
        return chosen


@needs("view_account")
def show(request: HttpRequest, rejection_id: int) -> HttpResponse:
    file = _get(rejection_id)
    return _render(request, file, None)


@needs("operate")
@require_POST
def answer(request: HttpRequest, rejection_id: int) -> HttpResponse:
    file = _get(rejection_id)
    form = HeldPayoutsForm(request.POST, file, open_transfers(file))
    if not form.is_valid():
        return _render(request, file, form)
    with reporting(request):
        return redirect(_start_preview(file, form.cleaned_data["references"], user_of(request)))
    return redirect(file)


@needs("operate", "reconcile")
@require_POST
def dismiss(request: HttpRequest, rejection_id: int) -> HttpResponse:
    file, user = _get(rejection_id), user_of(request)
    with reporting(request), transaction.atomic():
        reason = given_reason(request.POST)
        if not unanswered_files().filter(pk=file.pk).update(dismissed_by=user.username):
            raise NotAllowedError(ANSWERED)
        audit.record(user, "rejected_file.dismissed", file.statement.partner_id, f"{file.statement}, {file}. {reason}")
        messages.success(request, "It no longer waits on Home. No payout was changed.")
    return redirect(file)


def open_transfers(file: RejectedFile) -> list[OpenTransfer]:
    """In the order in which they were sent. One that was sent again since the report is not among them."""
    last = Transfer.objects.filter(payout=OuterRef("payout")).order_by("-number").values("number")[:1]
    found = Transfer.objects.filter(
        partner=file.statement.partner_id,
        payout__state__in=[State.PENDING, State.UNSURE],
        number=Subquery(last),
        opened_at__range=(file.at - SENT_WITHIN, file.at + CLOCK_SLACK),
    )
    columns = ("payout", "payout__reference", "reference", "payout__amount", "payout__currency", "opened_at")
    rows = found.order_by("opened_at", "payout").values_list(*columns, "evidence__sends")
    return [
        OpenTransfer(*row)
        for *row, sends in rows
        if len(sends or ()) < 2 or datetime.fromisoformat(sends[-1]["began_at"]) <= file.at
    ]


def likely_run(file: RejectedFile, open_: Sequence[OpenTransfer]) -> Sequence[OpenTransfer]:
    """The only payouts that were sent one after another, and that have the file's count and control sum."""
    if not file.count or file.count > len(open_):
        return []
    count, sums = file.count, [Decimal(), *accumulate(each.amount for each in open_)]
    starts = [
        start
        for start in range(len(open_) - count + 1)
        if file.control_sum in (None, sums[start + count] - sums[start])
    ]
    run = open_[starts[0] : starts[0] + count] if len(starts) == 1 else []
    return run if _sum_of(run) else []


def _get(rejection_id: int) -> RejectedFile:
    return get_object_or_404(RejectedFile.objects.select_related("statement__partner", "bulk"), pk=rejection_id)


def _render(request: HttpRequest, file: RejectedFile, form: HeldPayoutsForm | None) -> HttpResponse:
    is_open = unanswered_files().filter(pk=file.pk).exists()
    open_ = (form.open if form else open_transfers(file)) if is_open else []
    taken = _taken_among(open_)
    likely = likely_run(file, [each for each in open_ if each.payout_id not in taken])
    initial = {"references": "\n".join(each.reference for each in likely)}
    context = {
        "file": file,
        "is_open": is_open,
        "form": form or HeldPayoutsForm(None, file, open_, initial=initial),
        "likely": likely,
        "shown": open_[-MAX_SHOWN:],
        "open_count": len(open_),
    }
    return render(request, "pages/rejected_file.html", context)


def _taken_among(transfers: Sequence[OpenTransfer]) -> set[UUID | None]:
    """The payouts that a report has accepted, or rejected as a copy. They may well have been in another file."""
    said = ReportedStatus.objects.filter(payout__in=[each.payout_id for each in transfers], statement__counts=True)
    return set(said.exclude(verdict=Verdict.FAILED).values_list("payout", flat=True))


def _sum_of(transfers: Sequence[OpenTransfer]) -> Decimal | None:
    """None where they are not all in one currency."""
    is_one_currency = len({each.currency for each in transfers}) == 1
    return sum((each.amount for each in transfers), Decimal()) if is_one_currency else None


def _start_preview(file: RejectedFile, chosen: Sequence[OpenTransfer], user: User) -> BulkAction:
    """The second person is told how the choice compares with the report, which is attached."""
    if not unanswered_files().filter(pk=file.pk).exists():
        raise NotAllowedError(ANSWERED)
    report, count = file.statement, "no count" if file.count is None else f"a count of {file.count:,}"
    total = "no control sum" if file.control_sum is None else f"a control sum of {file.control_sum.normalize():,f}"
    rows = bulk.select_rows(Payout.objects.filter(id__in=[each.payout_id for each in chosen]), "mark_not_paid")
    taken = _taken_among(chosen)
    for row in rows:
        row.quoted, row.warning = file.words, _WAS_TAKEN if UUID(row.payout_id) in taken else ""
    attachment = files.keep_as_evidence(report.name, files.parts_of(report.file))
    preview = bulk.start(
        action="mark_not_paid",
        given=ActionInput(attachment=str(attachment.id), code=file.code),
        selection=f"those chosen for the file {file}, which {report.name} rejects with {count} and {total}",
        rows=rows,
        user=user,
    )
    unanswered_files().filter(pk=file.pk).update(bulk=preview)
    return preview
