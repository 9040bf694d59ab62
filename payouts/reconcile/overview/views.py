from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import render

from payouts.audit import log as audit
from payouts.models import Statement
from payouts.reconcile.overview.days import accounts_of
from payouts.reconcile.overview.forms import PRESETS, OverviewQuestion
from payouts.reconcile.overview.panels import DEFINITIONS, by_day, by_partner
from payouts.sla.reading import reading
from payouts.tables.writing import csv_response
from payouts.ui.access import needs, user_of

_PANELS = {"partners": by_partner, "days": by_day}


@needs("view_account")
def overview(request: HttpRequest) -> HttpResponseBase:
    # A large import leaves many payouts to be counted again, and this page must not wait for that.
    with reading(catches_up=False) as reader:
        question = OverviewQuestion(request.GET, reader)
        accounts = accounts_of(reader, question.partners, question.days) if question.is_valid() else []
    question.offer_currencies({account.currency for account in accounts})
    accounts = [account for account in accounts if question.given["currency"] in ("", account.currency)]
    query = {name: value for name in question.fields if (value := question.data.get(name))}

    if question.is_valid() and (wanted := request.GET.get("csv")):
        if wanted not in _PANELS:
            raise Http404
        panel, name = _PANELS[wanted](accounts, query), f"reconciliation-{wanted}-{question.days[0]}.csv"
        audit.record(user_of(request), "export.made", f"Reconciliation: {wanted}", urlencode(query))
        return csv_response(name, panel.headings, panel.values)

    context = {
        "question": question,
        "presets": PRESETS,
        "query": urlencode(query),
        "panels": [make(accounts, query) for make in _PANELS.values()] if accounts else [],
        "definitions": DEFINITIONS,
        "has_statements": Statement.objects.filter(counts=True).exists(),
    }
    return render(request, "reconcile/overview.html", context)
