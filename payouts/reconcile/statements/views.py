"""The pages of statements, and their buttons."""

import django_filters
from django.contrib import messages
from django.db.models import Exists, Max, Min, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from partners.models import Partner
from payouts.imports.periods import StatedPeriod
from payouts.imports.views import as_uploaded
from payouts.jobs.scheduler import Job
from payouts.models import Discrepancy, FeeLine, Statement, StatementLine, UploadState
from payouts.models.uploads import STOPPED
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import DiscrepancyKind, LineStatus
from payouts.reconcile import effects, uploads
from payouts.reconcile.fees.summary import fee_coverage
from payouts.reconcile.mapping_views import can_be_mapped
from payouts.reconcile.reports.trust import awaiting_approval, unanswered_files
from payouts.reconcile.reports.views import report_context
from payouts.reconcile.statements.forms import PeriodCorrectionForm, StatementForm
from payouts.reconcile.statements.line_counts import line_counts
from payouts.tables.cells import text_of
from payouts.ui.access import acts_on, needs, reporting, user_of
from payouts.ui.forms import given_reason
from payouts.ui.lists import Selection, choice_filter, model_filter, page_of

MAX_SECTIONS_SHOWN = 100
STATUSES = {
    LineStatus.MATCHED: "Agrees",
    LineStatus.DIFFERS: "Differs",
    LineStatus.UNKNOWN: "Unknown",
    LineStatus.WAITING: "Waiting",
    LineStatus.NEW: "Not judged yet",
    LineStatus.RECORDED: "Recorded",
    LineStatus.ITEMISED: "Itemised elsewhere",
}


class StatementFilter(django_filters.FilterSet):  # type: ignore[misc]
    partner = model_filter("Partner", Partner)
    waiting = choice_filter("Needs a person", [("yes", "Yes")], method="by_waiting")

    def by_waiting(self, rows: QuerySet[Statement], *_: str) -> QuerySet[Statement]:
        reports = Q(pk__in=awaiting_approval()) | Q(pk__in=unanswered_files().values("statement"))
        return rows.filter(Q(state__in=STOPPED) | reports)


@needs("view_account")
def statements(request: HttpRequest) -> HttpResponse:
    listed, path = Statement.objects.select_related("partner"), reverse("statements")
    selection = Selection(
        listed, StatementFilter, request.GET, title="Statements", path=path, orders={"newest": ["-id"]}
    )
    overcharges = Discrepancy.objects.filter(kind=DiscrepancyKind.FEE_OVERCHARGED, closed_at=None)
    its_lines = FeeLine.objects.filter(finding=OuterRef("pk"), statement=OuterRef(OuterRef("pk")), excess__gt=0)
    page = selection.page(is_overcharged=Exists(overcharges.filter(Exists(its_lines))))
    counts = line_counts(page.rows)
    disagreeing = {pk: sum(each.lines for each in own if each.disagrees) for pk, own in counts.items()}
    context = {"page": page, "selection": selection, "line_counts": counts, "disagreeing": disagreeing}
    return render(
        request, "reconcile/statements/list.html", context | {"is_busy": any(each.is_worked_on for each in page.rows)}
    )


@needs("reconcile")
def upload(request: HttpRequest) -> HttpResponse:
    form = StatementForm(request.POST or None, request.FILES or None, initial={"partner": request.GET.get("partner")})
    if not form.is_valid():
        return render(request, "reconcile/statements/upload.html", {"form": form})
    file = form.receive(user_of(request).username, asks_first=True)
    statement = (file.new or file.statements)[0]
    for note in file.notes():
        messages.info(request, note)
    if not file.new and form.period not in (StatedPeriod(), StatedPeriod.of(statement)):
        messages.info(request, "To give it other days, press “Correct its period”.")
    Job.PROCESS_STATEMENTS.request()
    return redirect("archive", statement.archive) if len(file.new) > 1 else redirect(statement)


@needs("view_account")
def show(request: HttpRequest, statement_id: int) -> HttpResponse:
    statement = get_object_or_404(Statement.objects.select_related("partner"), pk=statement_id)
    context = {
        "statement": statement,
        "is_waiting": statement.is_busy or (statement.is_preview_due and not statement.counts),
        "can_be_mapped": can_be_mapped(statement),
        "preview": effects.preview_of(statement),
        "done": effects.recorded_effects(statement),
        "replacement": statement.replacements.exclude(state=UploadState.WITHDRAWN).order_by("pk").last(),
    }
    if not statement.counts or statement.is_busy:
        return render(request, "reconcile/statements/statement.html", context)
    if statement.is_report:
        return render(request, "reconcile/statements/statement.html", context | report_context(request, statement))
    counts, status = effects.counts_by_status(statement), request.GET.get("status")
    lines = statement.lines.filter(Q(status=status) if status in STATUSES else Q()).prefetch_related("payout")
    page = page_of(lines, request.GET, ["number"])
    sections = statement.sections.order_by("pk")
    context |= {
        "line_counts": line_counts([statement])[statement.pk],
        "result": effects.public_result(statement),
        "statuses": [(each, words, counts[each]) for each, words in STATUSES.items() if counts[each]],
        "words": STATUSES,
        "sections": sections[:MAX_SECTIONS_SHOWN],
        "more_sections": sections.count() - MAX_SECTIONS_SHOWN,
        "page": page,
        "discrepancies": _discrepancies_of(statement, page.rows),
        "coverage": fee_coverage(statement.fee_sums.all()),
        "rate_changes": statement.partner.rate_changes.filter(day__range=(statement.first_day, statement.last_day)),
        "obstacle": uploads.obstacle_to_withdrawing(statement),
    }
    return render(request, "reconcile/statements/statement.html", context)


@needs("view_account")
def download(request: HttpRequest, statement_id: int) -> HttpResponseBase:
    return as_uploaded(request, get_object_or_404(Statement, pk=statement_id))


@needs("reconcile")
@acts_on(Statement)
def confirm(request: HttpRequest, statement: Statement) -> None:
    uploads.confirm(statement, actor=user_of(request).username, seen=text_of(request.POST.get("seen", "")))


@needs("reconcile")
@acts_on(Statement)
def cancel(request: HttpRequest, statement: Statement) -> None:
    uploads.cancel(statement, actor=user_of(request).username)


@needs("reconcile")
def correct_period(request: HttpRequest, statement_id: int) -> HttpResponse:
    statement = get_object_or_404(Statement.objects.select_related("partner"), pk=statement_id)
    as_it_is = {"since": statement.covers_from, "until": statement.covers_to, "partial": statement.is_partial}
    form = PeriodCorrectionForm(request.POST or None, initial=as_it_is)
    if form.is_valid():
        try:
            uploads.correct_period(
                statement, form.period, actor=user_of(request).username, reason=form.cleaned_data["reason"]
            )
        except NotAllowedError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, "The period is corrected. Missing payouts are being looked for again.")
            return redirect(statement)
    covered = statement.sections.aggregate(since=Min("since"), until=Max("until"))
    return render(request, "reconcile/statements/period.html", {"statement": statement, "form": form, **covered})


@needs("reconcile")
def withdrawal(request: HttpRequest, statement_id: int) -> HttpResponse:
    """What withdrawing it would change. A POST has that worked out."""
    statement = get_object_or_404(Statement.objects.select_related("partner"), pk=statement_id)
    if statement.state != UploadState.IMPORTED:
        leave = HttpResponseClientRedirect if "HX-Request" in request.headers else redirect
        return leave(statement.get_absolute_url())
    if request.method == "POST":
        uploads.ask_for_preview(statement)
        return redirect("statement_withdrawal", statement.pk)
    context = {"statement": statement, "preview": effects.preview_of(statement)}
    return render(request, "reconcile/statements/withdrawal.html", context)


@needs("reconcile")
@require_POST
def withdraw(request: HttpRequest, statement_id: int) -> HttpResponse:
    statement = get_object_or_404(Statement, pk=statement_id)
    seen = request.POST.get("seen", "")
    with reporting(request):
        uploads.withdraw(statement, actor=user_of(request).username, reason=given_reason(request.POST), seen=seen)
    return redirect("statement_withdrawal", statement.pk) if seen and statement.counts else redirect(statement)


@needs("reconcile")
@acts_on(Statement)
def read_again(request: HttpRequest, statement: Statement) -> Statement:
    return uploads.read_again(statement, actor=user_of(request).username, vouching="vouch" in request.POST)


def _discrepancies_of(statement: Statement, lines: list[StatementLine]) -> dict[int | None, int]:
    """The id of each unknown line's, by the line's number."""
    about = Discrepancy.objects.filter(statement=statement, line_number__in=[line.number for line in lines])
    return dict(about.exclude(outcome="cleared").values_list("line_number", "pk"))
