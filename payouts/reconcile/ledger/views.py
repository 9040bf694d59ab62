"""The ledger's page: which days it covers, what it has shown, and its settings."""

from datetime import date

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from payouts.audit import log as audit
from payouts.base.calendar import DAY
from payouts.base.plurals import count_of
from payouts.base.totals import totals_by
from payouts.models import LedgerSettings
from payouts.policy.states import LEDGER_KINDS
from payouts.reconcile.discrepancies.queries import open_discrepancies, sums
from payouts.reconcile.ledger.coverage import covered_days, days_without_history, ledger_settings
from payouts.ui.access import needs, user_of

MAX_PERIODS = 12


class LedgerSettingsForm(forms.ModelForm[LedgerSettings]):
    class Meta:
        model = LedgerSettings
        fields = ["lag_days", "fee_percent"]


@needs("view_account")
def ledger(request: HttpRequest) -> HttpResponse:
    return _page(request)


def _page(request: HttpRequest, form: LedgerSettingsForm | None = None) -> HttpResponse:
    chosen = ledger_settings()
    by_kind = totals_by(sums(open_discrepancies().filter(kind__in=LEDGER_KINDS)), "kind")
    context = {
        "kinds": {kind: by_kind.get((kind,)) for kind in LEDGER_KINDS},
        "covered": _periods(covered_days()),
        "without_history": _periods(set(days_without_history())),
        "chosen": chosen,
        "form": form or LedgerSettingsForm(instance=chosen),
    }
    return render(request, "reconcile/ledger/ledger.html", context)


@needs("change_ledgersettings")
@require_POST
def change_settings(request: HttpRequest) -> HttpResponse:
    before = _in_words(ledger_settings())
    if not (form := LedgerSettingsForm(request.POST, instance=LedgerSettings.objects.first())).is_valid():
        return _page(request, form)
    with transaction.atomic():
        after = _in_words(form.save())
        audit.record(user_of(request), "ledger.settings_changed", "Ledger", f"{before} → {after}")
    messages.success(request, "Saved. The ledger is being matched again.")
    return redirect("ledger")


def _in_words(chosen: LedgerSettings) -> str:
    return f"{count_of(chosen.lag_days, 'day')} and {chosen.fee_percent.normalize():f}%"


def _periods(days: set[date]) -> list[tuple[date, date]]:
    """The latest unbroken runs, each with its first and last day."""
    firsts, lasts = (sorted(day for day in days if day + step not in days) for step in (-DAY, DAY))
    return list(zip(firsts, lasts, strict=True))[-MAX_PERIODS:]
