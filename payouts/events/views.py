"""The log of webhooks, from which they are replayed or stopped."""

import django_filters
from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from payouts.base import clock
from payouts.events import outbox
from payouts.models import Endpoint, Payout, Webhook, WebhookState
from payouts.models.fields import choices
from payouts.ui.access import may, needs, reporting, user_of
from payouts.ui.lists import CreatedBetween, Selection, choice_filter, day_filter, ids_in, model_filter

Webhooks = QuerySet[Webhook]

MAY_REPLAY = ("operate", "change_endpoint")


class WebhookFilter(CreatedBetween):
    endpoint = model_filter("Endpoint", Endpoint)
    state = choice_filter("State", choices(WebhookState))
    payout = django_filters.CharFilter(
        method="by_payout", label="Payout", max_length=200, widget=forms.SearchInput({"placeholder": "Its reference"})
    )
    since = day_filter("From", method="from_day")
    until = day_filter("To", method="to_day")

    def by_payout(self, webhooks: Webhooks, name: str, reference: str) -> Webhooks:
        return webhooks.filter(payout__in=list(Payout.objects.filter(reference=reference).values_list("id", flat=True)))


@needs("view_account")
def webhooks(request: HttpRequest) -> HttpResponse:
    selection = _select(request)
    context = {
        "selection": selection,
        "page": selection.page(Webhook.objects.prefetch_related("endpoint", "payout")),
        "endpoints": list(Endpoint.objects.all()),
        "may_replay": any(may(request, permission) for permission in MAY_REPLAY),
        "now": clock.now(),
    }
    return render(request, "events/webhooks.html", context)


@needs(*MAY_REPLAY)
@require_POST
def act(request: HttpRequest) -> HttpResponse:
    """On the ticked rows. With none ticked, a replay takes all that match."""
    chosen, which = _select(request).rows, request.GET.urlencode() or "All"
    if ticked := request.POST.getlist("only"):
        chosen = Webhook.objects.filter(id__in=ids_in(Webhook, ticked))  # even those that have left the list since
        named = chosen.prefetch_related("endpoint", "payout")
        which = ", ".join(f"{each.type} of {each.payout} to {each.endpoint}" for each in named)
    with reporting(request):
        if request.POST.get("action") == "replay":
            messages.success(request, f"{outbox.replay(chosen, user_of(request), which):,} will be sent again.")
        elif request.POST.get("action") == "stop" and ticked:
            messages.success(request, f"{outbox.stop(chosen, user_of(request), which):,} will be tried no more.")
        else:
            messages.error(request, "Nothing was done. Tick those that are to be stopped.")
    return redirect(f"{reverse('webhooks')}?{request.GET.urlencode()}")


def _select(request: HttpRequest) -> Selection[Webhook]:
    rows, orders = Webhook.objects.all(), {"newest": ["-id"]}
    return Selection(rows, WebhookFilter, request.GET, title="Webhooks", path=reverse("webhooks"), orders=orders)
