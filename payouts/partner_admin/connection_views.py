from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from partners.models import Partner
from partners.profiles import profile_of
from payouts.jobs.heartbeats import live_workers
from payouts.jobs.queues import CALLS_QUEUE
from payouts.models import ConnectionTest
from payouts.partner_admin import connection
from payouts.partner_admin.findings import Mark
from payouts.ui.access import needs, reporting, user_of


@needs("test_connection")
def connection_test(request: HttpRequest, slug: str) -> HttpResponse:
    partner = get_object_or_404(Partner, slug=slug)
    if request.method == "POST":
        with reporting(request):
            connection.request_test(slug, user_of(request))
        return redirect("connection_test", slug)
    profile = profile_of(partner)
    context: dict[str, object] = {"partner": partner, "can_call": profile.settings.can_check}
    if profile.settings.can_check and (test := ConnectionTest.objects.filter(pk=slug).first()):
        steps = connection.steps_of(test, profile)
        unanswered = Mark.FAILED if connection.is_out_of_time(test) else Mark.WAITING
        mark = min((finding.mark for _, finding in steps), key=list(Mark).index, default=unanswered)
        context |= {
            "test": test,
            "steps": steps,
            "mark": mark,
            "is_running": mark is Mark.WAITING,
            "has_worker": live_workers()[CALLS_QUEUE],
            "is_outdated": test.began_at and test.began_at < partner.changed_at,
        }
    return render(request, "partner_admin/connection.html", context)
