from datetime import date

import django_filters
from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest, ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from payouts.base import clock
from payouts.base.calendar import end_of, start_of
from payouts.base.ids import first_id
from payouts.events import outbox
from payouts.models import Endpoint, Payout, Webhook, WebhookState
from payouts.models.fields import choices
from payouts.ui.access import may, needs, reporting, user_of
from payouts.ui.lists import choice_filter, day_filter, page_of

Webhooks = QuerySet[Webhook]

MAY_REPLAY = ("operate", "change_endpoint")


class WebhookFilter(django_filters.FilterSet):  # type: ignore[misc]
    endpoint = django_filters.ModelChoiceFilter(queryset=Endpoint.objects.all(), label="Endpoint", empty_label="Any")
    state = choice_filter("State", choices(WebhookState))
    payout = django_filters.CharFilter(
        method="by_payout", label="Payout", max_length=200, widget=forms.SearchInput({"placeholder": "Its reference"})
    )
    since = day_filter("From", "from_day")
    until = day_filter("To", "to_day")

    def by_payout(self, webhooks: Webhooks, name: str, reference: str) -> Webhooks:
        return webhooks.filter(payout__in=list(Payout.objects.filter(reference=reference).values_list("id", flat=True)))

    def from_day(self, webhooks: Webhooks, name: str, day: date) -> Webhooks:
        return webhooks.filter(id__gte=first_id(start_of(day)))

    def to_day(self, webhooks: Webhooks, name: str, day: date) -> Webhooks:
        return webhooks.filter(id__lt=first_id(end_of(day)))

    @property
    def matching(self) -> Webhooks:
        return self.qs if self.is_valid() else Webhook.objects.none()


@needs("view_account")
def webhooks(request: HttpRequest) -> HttpResponse:
    filters = WebhookFilter(request.GET, Webhook.objects.all())
    context = {
        "form": filters.form,
        "page": page_of(filters.matching.prefetch_related("endpoint", "payout"), request.GET, ["-id"]),
        "endpoints": list(Endpoint.objects.all()),
        "may_replay": any(may(request, permission) for permission in MAY_REPLAY),
        "now": clock.now(),
    }
    return render(request, "events/webhooks.html", context)


@needs(*MAY_REPLAY)
@require_POST
def act(request: HttpRequest) -> HttpResponse:
    """On the ticked rows. With none ticked, a replay takes all that match."""
    chosen, which = WebhookFilter(request.GET, Webhook.objects.all()).matching, request.GET.urlencode() or "All"
    if ticked := request.POST.getlist("only"):
        try:
            chosen = Webhook.objects.filter(id__in=ticked)
        except ValidationError:
            raise BadRequest from None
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
