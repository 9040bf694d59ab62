from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from partners.models import Partner
from partners.profiles import profile_of
from payouts.base.networks import network_key
from payouts.dispatch.floats.wallets import ask_for_all
from payouts.health.reading import current_health
from payouts.models import Alert, Statement
from payouts.owed.filters import select_owed
from payouts.owed.report import owed_rows
from payouts.pages.partners.summaries import summaries
from payouts.reconcile.discrepancies.debts import OwedBy
from payouts.sla.forms import SlaForm
from payouts.sla.pages import PartnerPage
from payouts.sla.reading import CorridorFilter, SumsReader, read_sums
from payouts.ui.access import may, needs

MAX_ALERTS = 5
MAX_STATEMENTS = 3


@needs("view_payout")
def all_partners(request: HttpRequest) -> HttpResponse:
    health = current_health()
    with read_sums(catches_up=False) as reader:
        rows = summaries(list(Partner.objects.all()), reader, health)
    context = {
        "rows": sorted(rows, key=lambda row: (not row.needs_a_person, str(row.partner).casefold())),
        "has_queued": any(row.queued for row in rows),
        "reader": reader,
    }
    return render(request, "pages/partners/list.html", context)


@needs("view_payout")
def one_partner(request: HttpRequest, slug: str) -> HttpResponse:
    partner = get_object_or_404(Partner, slug=slug)
    health = current_health()
    with read_sums(catches_up=False) as reader:
        (summary,) = summaries([partner], reader, health)
        # The page renews only its upper half.
        background = {} if "HX-Request" in request.headers else _background(request, partner, reader)
    alerts = Alert.objects.filter(partner=partner, cleared_at=None).select_related("partner")
    wallets = {str(row.position.key): row for row in summary.wallets}
    topped_up = wallets.get(request.GET.get("topped_up", ""))
    context = {
        "partner": partner,
        "summary": summary,
        "reader": reader,
        "can_call": profile_of(partner).settings.can_check,
        "alerts": alerts.order_by("-severity", "-id")[:MAX_ALERTS],
        "max_alerts": MAX_ALERTS,
        "topped_up": topped_up,
        "is_changing": bool(topped_up) or any(row.is_asking for row in summary.wallets),
        "background": background,
    }
    return render(request, "pages/partners/partner.html", context)


@needs("view_account")
@require_POST
def refresh_balances(request: HttpRequest, slug: str) -> HttpResponse:
    partner = get_object_or_404(Partner, slug=slug)
    ask_for_all({slug: profile_of(partner)})
    return redirect(partner)


@needs("view_payout")
def sending(request: HttpRequest) -> HttpResponse:
    """Bookmarks and runbooks have this address."""
    return redirect("partners")


def _background(request: HttpRequest, partner: Partner, reader: SumsReader) -> dict[str, Any]:
    """What changes from day to day, and not from minute to minute."""
    findings = select_owed(QueryDict(urlencode({"partner": partner.slug}))).rows
    owed = [row for row in owed_rows(findings) if row.owed_by is OwedBy.PARTNER and row.amount]
    parts: dict[str, Any] = {"owed": owed, "can_claim": any(row.unclaimed for row in owed)}
    if may(request, "view_sla"):
        form = SlaForm(QueryDict(), reader, [partner])
        parts |= {"period": form.shown_period, "headlines": list(PartnerPage(form, partner).headlines())}
    if may(request, "view_account"):
        parts["statements"] = Statement.objects.filter(partner=partner).order_by("-id")[:MAX_STATEMENTS]
        parts["routes"] = [
            CorridorFilter(each.country, each.currency, each.method, network_key(each.provider))
            for each in partner.routes.all()
        ]
        parts["priced"] = partner.tariffs.values_list("currency", flat=True).order_by("currency").distinct()
    return parts
