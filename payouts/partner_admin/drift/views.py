from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from partners.models import Partner
from payouts.partner_admin.drift import comparing
from payouts.ui.access import needs


@needs("view_account")
def drift(request: HttpRequest) -> HttpResponse:
    partners = list(Partner.objects.prefetch_related("rules"))
    uses = comparing.uses_of(comparing.sources_of(partners))
    context = {
        "codes": comparing.by_code(uses),
        "clashes": comparing.clashes(uses),
        "overrides": list(comparing.overrides(partners)),
    }
    return render(request, "partner_admin/drift.html", context)
