from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from partners.models import Partner
from payouts.access import needs
from payouts.configuring.drift import comparing


@needs("view_account")
def drift(request: HttpRequest) -> HttpResponse:
    partners = list(Partner.objects.prefetch_related("rules"))
    uses = comparing.uses_of(comparing.sources_of(partners))
    context = {
        "codes": comparing.by_code(uses),
        "clashes": comparing.clashes(uses),
        "overrides": list(comparing.overrides(partners)),
    }
    return render(request, "configuring/drift.html", context)
