"""The log of webhooks, from which they are replayed or stopped, and the test of an endpoint."""

from collections import Counter

import django_filters
from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from payouts.base import clock
from payouts.base.plurals import count_of
from payouts.events import outbox
from payouts.events.endpoint_status import send_test, statuses
from payouts.models import Endpoint, Payout, Webhook, WebhookState
from payouts.models.fields import labelled
from payouts.ui.access import may, needs, reporting, user_of
from payouts.ui.lists import CreatedBetween, Selection, choice_filter, day_filter, ids_in, model_filter

Webhooks = QuerySet[Webhook]

MAY_REPLAY = ("operate", "change_endpoint")


class WebhookFilter(CreatedBetween):
    endpoint = model_filter("Endpoint", Endpoint)
    state = choice_filter("State", labelled(WebhookState))
    payout = django_filters.CharFilter(
        method="by_payout", label="Payout", max_length=200, widget=forms.SearchInput({"placeholder": "Its reference"})
    )
    since = day_filter("From", method="from_day")
    until = day_filter("To", method="to_day")

    def by_payout(self, webhooks: Webhooks, name: str, reference: str) -> Webhooks:
        return webhooks.filter(payout__in=list(Payout.objects.filter(reference=reference).values_list("id", flat=True)))


class ReplayConfirmation(forms.Form):
    newest = forms.UUIDField(widget=forms.HiddenInput)
    count = forms.IntegerField(widget=forms.HiddenInput)


@needs("view_account")
def webhooks(request: HttpRequest) -> HttpResponse:
    selection = _select(request)
    context = {
        "selection": selection,
        "page": selection.page(Webhook.objects.prefetch_related("endpoint", "payout")),
        "statuses": statuses().values(),
        "may_replay": any(may(request, permission) for permission in MAY_REPLAY),
        "now": clock.now(),
    }
    return render(request, "events/webhooks.html", context)


@needs(*MAY_REPLAY)
@require_POST
def act(request: HttpRequest) -> HttpResponse:
    """On the ticked rows. With none ticked, a replay shows what matches, and takes that once it is confirmed."""
    selection, action, ticked = _select(request), request.POST.get("action"), request.POST.getlist("only")
    chosen, which = selection.rows, request.GET.urlencode() or "All"
    if ticked:
        chosen = Webhook.objects.filter(id__in=ids_in(Webhook, ticked))  # even those that have left the list since
        named = chosen.prefetch_related("endpoint", "payout")
        which = ", ".join(f"{each.type} of {each.payout} to {each.endpoint}" for each in named)
    with reporting(request):
        if action == "replay":
            if (confirmed := chosen if ticked else _as_confirmed(request, chosen)) is None:
                return _confirmation(request, selection)
            count = outbox.replay(confirmed, user_of(request), which)
            messages.success(request, f"{count_of(count, 'webhook')} will be sent again.")
        elif action == "stop" and ticked:
            count = outbox.stop(chosen, user_of(request), which)
            messages.success(request, f"{count_of(count, 'webhook')} will be tried no more.")
        else:
            messages.error(request, "Nothing was done. Tick those that are to be stopped.")
    return redirect(f"{reverse('webhooks')}?{request.GET.urlencode()}")


def _as_confirmed(request: HttpRequest, matching: Webhooks) -> Webhooks | None:
    """Never more than the user was shown: neither newer ones, nor others that have come to match since."""
    form = ReplayConfirmation(request.POST)
    if not form.is_valid():
        return None
    shown = matching.filter(id__lte=form.cleaned_data["newest"])
    if shown[: outbox.MAX_AT_ONCE + 1].count() > form.cleaned_data["count"]:
        messages.warning(request, "More webhooks match than when they were counted, so nothing was sent.")
        return None
    return shown


def _confirmation(request: HttpRequest, selection: Selection[Webhook]) -> HttpResponse:
    rows = list(selection.rows.order_by("-id").values_list("id", "endpoint__name", "state")[: outbox.MAX_AT_ONCE + 1])
    outbox.check_count(len(rows))
    counts = Counter((name, state) for _, name, state in rows)
    context = {
        "selection": selection,
        "form": ReplayConfirmation(initial={"newest": rows[0][0], "count": len(rows)}),
        "count": len(rows),
        "counts": [(*key, count) for key, count in sorted(counts.items())],
        "delivered": sum(state == WebhookState.DELIVERED for _, _, state in rows),
    }
    return render(request, "events/replay.html", context)


@needs("change_endpoint")
@require_POST
def test_endpoint(request: HttpRequest, endpoint_id: int) -> HttpResponse:
    """It is outside the admin, where a transaction would be open while the endpoint answers."""
    endpoint = get_object_or_404(Endpoint, id=endpoint_id)
    reply = send_test(endpoint, user_of(request))
    if reply.is_taken:
        messages.success(request, f"{endpoint} took the test event. {reply}")
    else:
        messages.error(request, f"{endpoint} did not take the test event. {reply}")
    return redirect("admin:payouts_endpoint_change", endpoint.id)


def _select(request: HttpRequest) -> Selection[Webhook]:
    rows, orders = Webhook.objects.all(), {"newest": ["-id"]}
    return Selection(rows, WebhookFilter, request.GET, title="Webhooks", path=reverse("webhooks"), orders=orders)
