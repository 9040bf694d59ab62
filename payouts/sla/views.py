from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from partners.errors import ErrorCode
from partners.models import Partner
from payouts import clock
from payouts.access import needs
from payouts.sla.chart import COLOURS, error_rates_figure
from payouts.sla.rates import Rates, partner_rates

PERIODS = {"1h": timedelta(hours=1), "24h": timedelta(days=1), "7d": timedelta(days=7), "30d": timedelta(days=30)}
DEFAULT_PERIOD = "7d"


@needs("view_sla")
def sla(request: HttpRequest) -> HttpResponse:
    period = request.GET.get("period", "")
    period = period if period in PERIODS else DEFAULT_PERIOD
    now = clock.now()
    partners = sorted(partner_rates(list(Partner.objects.all()), now - PERIODS[period], now), key=_worst_first)
    codes = [code for code in COLOURS if any(code in rates.errors for rates in partners)]
    context = {
        "period": period,
        "periods": list(PERIODS),
        "codes": codes,
        "rows": [(rates, [_cell(rates, code) for code in codes]) for rates in partners],
        "figure": error_rates_figure([rates for rates in partners if rates.attempts]) if codes else None,
    }
    return render(request, "sla/sla.html", context)


def _worst_first(rates: Rates) -> float:
    percent = rates.free_of_partner_faults_percent
    return float("inf") if percent is None else percent


def _cell(rates: Rates, code: ErrorCode) -> tuple[int, float]:
    count = rates.errors.get(code, 0)
    return count, 100 * count / rates.attempts if count else 0
