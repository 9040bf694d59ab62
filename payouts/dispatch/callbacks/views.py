from contextlib import suppress

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from partners.adapters.base import Callback
from partners.errors import PartnerError
from partners.models import Partner
from partners.profiles import profile_of
from partners.readings import CallKind
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.dispatch.callbacks.addresses import Purpose, read_address
from payouts.jobs.queues import CHORES_QUEUE, request_job
from payouts.jobs.scheduler import APPLY_CALLBACKS
from payouts.models import StoredCallback


@csrf_exempt
@require_http_methods(["POST", "PUT"])
def receive(request: HttpRequest, slug: str, token: str = "") -> HttpResponse:
    """Stores the callback and answers. A background job applies it."""
    profile = profile_of(get_object_or_404(Partner, slug=slug))
    body = request.body
    headers = {name.lower(): value for name, value in request.headers.items()}
    callback = Callback(str(request.method), request.get_host(), request.path, headers, body)

    addressee = read_address(slug, token)
    asked_at = addressee.asked_at if addressee else None
    purpose = addressee.purpose if addressee else Purpose.TRANSFER
    is_trusted = (CallKind.CHECK if asked_at else CallKind.SEND) in profile.adapter.trusts_address
    authenticated = bool(addressee) and (is_trusted or purpose is Purpose.BALANCE)
    with suppress(PartnerError):
        if profile.adapter.is_forged(callback, profile.credentials):
            return HttpResponse("The callback's token is missing or wrong.", "text/plain", status=401)
        authenticated = authenticated or profile.adapter.is_signed(callback, profile.credentials)
    reply = profile.adapter.callback_reply
    taken = HttpResponse(reply, "application/json" if reply else "text/plain")
    if purpose is Purpose.PROBE:
        return taken
    now = clock.now()
    StoredCallback.objects.create(
        id=new_id(now),
        partner_id=slug,
        purpose=purpose,
        transfer_reference=addressee.about if addressee else profile.adapter.callback_reference(callback),
        authenticated=authenticated,
        asked_at=asked_at if authenticated else None,
        received_at=now,
        body=profile.redacted(body.decode("utf-8-sig", "replace")).encode(),
        apply_at=now,
    )
    request_job(CHORES_QUEUE, APPLY_CALLBACKS)
    return taken
