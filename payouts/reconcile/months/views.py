"""Month end: how a month stands at every partner, one partner's month, its sign-off and its files."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from partners.models import Partner
from payouts.audit import log as audit
from payouts.base import clock
from payouts.base.calendar import DAY, next_month, previous_month
from payouts.models import SignOff
from payouts.policy.facts import NotAllowedError
from payouts.reconcile.coverage import currencies_sent
from payouts.reconcile.months import journal, panels, side_panels, signing
from payouts.reconcile.months.balance import balances_of
from payouts.reconcile.months.exports import TITLES, MonthExports
from payouts.reconcile.months.figures import Month, MonthBalance, MonthFigures
from payouts.reconcile.months.panels import money, month_notices
from payouts.reconcile.months.posted import postings_without_partner, summed_postings
from payouts.reconcile.months.records import MonthRecords, read_records, records_of
from payouts.sla.reading import SumsReader, read_sums
from payouts.store import files
from payouts.tables.writing import CSV, as_download, csv_response
from payouts.ui.access import needs, user_of
from payouts.ui.panels import Cell, Panel

MAX_NOTE_CHARACTERS = 2000


class SignOffForm(forms.Form):
    note = forms.CharField(required=False, max_length=MAX_NOTE_CHARACTERS, widget=forms.Textarea({"rows": 3}))


@dataclass(frozen=True)
class MonthRow:
    month: Month
    balance: MonthBalance
    sign_off: SignOff | None = None
    due: date | None = None  # the next month to sign off

    @property
    def amounts(self) -> list[Cell]:
        balance = self.balance
        return [money(each, self.month.currency) for each in (balance.opening, balance.closing, balance.difference)]

    @property
    def waits_for(self) -> Month | None:
        return self.month.waits_for(self.due)

    @property
    def objection(self) -> str:
        return signing.why_not_signable(self.month, self.due)


@needs("view_account")
def months(request: HttpRequest, first: date | None = None) -> HttpResponse:
    with read_sums(catches_up=False) as reader:
        current = reader.calendar.day_of(reader.now).replace(day=1)
        first = first or previous_month(current)
        rows = _month_rows(first, reader)
        unowned = _without_partner(first)
    context = {"first": first, "rows": rows, "previous": previous_month(first), "without_partner": unowned}
    return render(request, "reconcile/months/list.html", context | {"next": first < current and next_month(first)})


@needs("view_account")
def one_month(request: HttpRequest, slug: str, currency: str, first: date) -> HttpResponse:
    return _page(request, _month(slug, currency, first), SignOffForm())


@needs("sign_off")
@require_POST
def sign_off(request: HttpRequest, slug: str, currency: str, first: date) -> HttpResponse:
    month, form = _month(slug, currency, first), SignOffForm(request.POST)
    if not form.is_valid():
        return _page(request, month, form)
    try:
        signing.sign_off(month, by=user_of(request), seen=request.POST.get("seen", ""), note=form.cleaned_data["note"])
    except NotAllowedError as error:
        messages.error(request, str(error))
        return _page(request, month, form)  # with the note as it was typed
    messages.success(request, f"{first:%B %Y} is signed off.")
    return redirect(month.url)


@needs("view_account")
def export(request: HttpRequest, slug: str, currency: str, first: date, name: str) -> HttpResponseBase:
    if name not in TITLES:
        raise Http404
    month = _month(slug, currency, first)
    figures, records = _figures(month)
    if (signed := records.sign_off) is None:
        pieces: Iterator[str | bytes] = MonthExports(month, figures, None).pieces(name)
    elif signed.files:
        if name not in signed.files:
            raise Http404
        pieces = files.parts_of(signed.files[name])
    else:
        messages.warning(request, "This month's files are still being made. Try again in a moment.")
        return redirect(month.url)
    audit.record(user_of(request), "export.made", f"Month end: {slug} {currency} {first:%Y-%m} {name}")
    file_name = f"{slug}-{currency}-{first:%Y-%m}-{name}{'' if signed else '-draft'}.csv"
    return StreamingHttpResponse(pieces, CSV, headers=as_download(file_name))


@needs("view_account")
def journal_without_partner(request: HttpRequest, first: date) -> HttpResponseBase:
    audit.record(user_of(request), "export.made", f"Month end: no partner {first:%Y-%m} journal")
    rows = journal.journal_rows(journal.posting_entries(postings_without_partner(first)), "ledger", first)
    return csv_response(f"no-partner-{first:%Y-%m}-journal.csv", journal.HEADINGS, rows)


def _without_partner(first: date) -> list[Panel]:
    """One for each currency."""
    postings = postings_without_partner(first)
    currencies = postings.values_list("finding__currency", flat=True).distinct().order_by("finding__currency")
    return [
        side_panels.postings_panel(summed_postings(postings.filter(finding__currency=each), first), each)
        for each in currencies
    ]


def _month(slug: str, currency: str, first: date) -> Month:
    return Month(get_object_or_404(Partner, slug=slug), currency, first)


def _figures(month: Month) -> tuple[MonthFigures, MonthRecords]:
    with read_sums(catches_up=False) as reader:
        records = records_of(month)
        return MonthFigures.of(records.sign_off) if records.sign_off else signing.figures_of(records, reader), records


def _page(request: HttpRequest, month: Month, form: SignOffForm) -> HttpResponse:
    figures, records = _figures(month)
    signed, due = records.sign_off, records.due
    form.fields["note"].required = bool(figures.to_explain)
    has_ended, balance = figures.cut_off <= clock.now(), figures.balance
    context = {
        "month": month,
        "figures": figures,
        "balance": balance,
        "notices": list(month_notices(figures, month.currency, has_ended=has_ended)),
        "sign_off": signed,
        "has_ended": has_ended,
        "objection": signing.why_not_signable(month, due),
        "waits_for": month.waits_for(due),
        "form": form,
        "panels": [
            (panels.balance_panel(month, balance), None),
            (panels.stated_panel(month, balance), None),
            *((panel, None) for panel in _side_panels(month, figures)),
            (panels.gaps_panel(month, figures), None),
            *panels.open_panels(month, figures),
        ],
        "exports": {name: title for name, title in TITLES.items() if name in ((signed and signed.files) or TITLES)},
        "previous": month._replace(first=previous_month(month.first)),
        "next": has_ended and month._replace(first=month.after),
    }
    return render(request, "reconcile/months/month.html", context)


def _side_panels(month: Month, figures: MonthFigures) -> Iterator[Panel]:
    if figures.sides and figures.postings:
        yield side_panels.sides_panel(month, figures)
        yield from side_panels.difference_panels(month, figures.sides)
        yield side_panels.postings_panel(figures.postings, month.currency)


def _month_rows(first: date, reader: SumsReader) -> list[MonthRow]:
    """Each partner and currency that has ever had a statement, or had transfers in the month."""
    partners = list(Partner.objects.all())
    found = read_records(first, partners, currencies_sent(reader, partners, first, next_month(first) - DAY))
    return [
        MonthRow(
            each.month, MonthFigures.of(each.sign_off).balance if each.sign_off else balance, each.sign_off, each.due
        )
        for each, balance in zip(found, balances_of(found), strict=True)
    ]
