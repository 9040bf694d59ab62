"""Partners' callbacks. A request stores one and answers, and a job applies it to its payout or its account call."""

import logging
from contextlib import suppress
from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from partners import profiles
from partners.adapters.base import Callback
from partners.errors import PartnerError
from partners.models import Partner
from partners.profiles import profile_of
from partners.readings import CallKind
from partners.rules import Response
from payouts import store
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.dispatch import account_calls
from payouts.dispatch.callback_addresses import Purpose, read_address, slug_in
from payouts.dispatch.unsigned_callbacks import NoRoomError, store_unsigned
from payouts.jobs.queues import wake_dispatchers
from payouts.jobs.scheduler import Job
from payouts.jobs.worklist import take_turn
from payouts.models import StoredCallback, Transfer
from payouts.policy.facts import Reply
from payouts.policy.snapshot import derive_references
from payouts.store import db
from payouts.store.registry import PartnerRegistry, load_registry

log = logging.getLogger(__name__)

BATCH = 200
# A callback can come before a watched sender reports the transfer. Until then it is tried ever more rarely.
SHORTEST_WAIT = timedelta(seconds=2)
LONGEST_WAIT = timedelta(hours=1)
KEEP_NON_EVIDENCE = timedelta(days=1)  # those that anyone could have posted, and those that name no transfer


@csrf_exempt
@require_http_methods(["POST", "PUT"])
def receive(request: HttpRequest, name: str, token: str = "") -> HttpResponse:
    """Stores the callback and answers. A background job applies it."""
    slug = slug_in(name)
    profile = profile_of(get_object_or_404(Partner, slug=slug))
    headers = {header.lower(): value for header, value in request.headers.items()}
    callback = Callback(str(request.method), request.get_host(), request.path, headers, request.body)

    subject = read_address(slug, token)
    asked_at = subject.asked_at if subject else None
    purpose = subject.purpose if subject else Purpose.TRANSFER
    is_trusted = (CallKind.CHECK if asked_at else CallKind.SEND) in profile.adapter.trusts_address
    authenticated = bool(subject) and (is_trusted or purpose is Purpose.BALANCE)
    with suppress(PartnerError):  # with credentials that cannot be read, no signature can vouch for it
        if profile.adapter.is_forged(callback, profile.credentials):
            return HttpResponse("The callback's token is missing or wrong.", "text/plain", status=401)
        authenticated = authenticated or profile.adapter.is_signed(callback, profile.credentials)
    reply = profile.adapter.callback_reply
    taken = HttpResponse(reply, profile.adapter.callback_reply_type if reply else "text/plain")
    if purpose is Purpose.PROBE:
        return taken
    now = clock.now()
    stored = StoredCallback(
        id=new_id(now),
        partner_id=slug,
        purpose=purpose,
        transfer_reference=subject.about if subject else profile.adapter.callback_reference(callback),
        authenticated=authenticated,
        asked_at=asked_at if authenticated else None,
        received_at=now,
        body=profile.redacted(callback.text).encode(),
        apply_at=now,
    )
    if authenticated or subject:  # a stranger has neither a signature nor an address made for one call
        stored.save(force_insert=True)
    else:
        try:
            store_unsigned(stored)
        except NoRoomError:
            message = "Too many unsigned callbacks name transfers that we do not know. Try again later."
            return HttpResponse(message, "text/plain", status=429, headers={"Retry-After": "60"})
    Job.APPLY_CALLBACKS.request()
    return taken


def apply_callbacks() -> None:
    take_turn(Job.APPLY_CALLBACKS, _apply_batch)


def _apply_batch() -> bool:
    """Returns whether more may be due."""
    callbacks = list(StoredCallback.objects.filter(apply_at__lte=clock.now()).order_by("apply_at")[:BATCH])
    if not callbacks:
        return False
    registry = load_registry()
    transfers = Transfer.objects.filter(reference__in=[callback.transfer_reference for callback in callbacks])
    known = transfers.values_list("partner", "reference", "payout")
    payout_ids = {(partner, reference): str(payout_id) for partner, reference, payout_id in known}
    done = []
    for callback in callbacks:
        if callback.purpose:
            apply = _apply_to_restore_search if callback.purpose == Purpose.SEARCH else _apply_to_account_call
            apply(callback, registry)
            done.append(callback.id)
            continue
        payout_id = payout_ids.get((callback.partner_id, callback.transfer_reference))
        age = clock.now() - callback.received_at
        is_applied = payout_id is not None and _apply_to_payout(callback, payout_id, registry)
        is_evidence = callback.authenticated and callback.transfer_reference
        if is_applied or (not is_evidence and age > KEEP_NON_EVIDENCE):
            done.append(callback.id)
        else:
            wait = min(max(age, SHORTEST_WAIT), LONGEST_WAIT)
            StoredCallback.objects.filter(id=callback.id).update(apply_at=clock.now() + wait)
    StoredCallback.objects.filter(id__in=done).delete()
    wake_dispatchers()
    return len(callbacks) == BATCH


def _apply_to_payout(callback: StoredCallback, payout_id: str, registry: PartnerRegistry) -> bool:
    kind = CallKind.CHECK if callback.asked_at else CallKind.CALLBACK
    profile, response = registry.profiles[callback.partner_id], _response(callback)
    # A bare prompt stands for all the callbacks that came while it waited.
    ended_at = clock.now() if callback.only_prompts else callback.received_at
    try:
        reply = Reply(
            id=str(callback.id),
            partner=callback.partner_id,
            transfer=callback.transfer_reference,
            kind=kind,
            began_at=callback.asked_at or callback.received_at,
            ended_at=ended_at,
            reading=profile.read(kind, response, callback.transfer_reference),
            authenticated=callback.authenticated,
            only_prompts=callback.only_prompts,
        )
        store.apply_reply(payout_id, reply, registry.context)
        if callback.authenticated and profile.adapter.refuses_password(response):
            profiles.stop_checks(profile.slug)
    except Exception as error:
        if db.is_outage(error):
            raise
        store.park(payout_id, error)
        return False
    return True


def _apply_to_restore_search(callback: StoredCallback, registry: PartnerRegistry) -> None:
    """It is tried once, since the search asks again."""
    payout_id, _, number = callback.transfer_reference.partition("/")
    for payout in store.load("WHERE id = $1", payout_id):
        if callback.asked_at:
            callback.transfer_reference, _ = derive_references(
                registry.context.installation, payout.reference, int(number)
            )
            _apply_to_payout(callback, payout_id, registry)


def _apply_to_account_call(callback: StoredCallback, registry: PartnerRegistry) -> None:
    """It is tried once, since the call can be made again."""
    profile, about = registry.profiles[callback.partner_id], callback.transfer_reference
    try:
        if callback.asked_at:
            account_calls.apply_callback(profile, callback.purpose, about, callback.asked_at, _response(callback))
    except Exception as error:
        if db.is_outage(error):
            raise
        log.exception("The answer to an account call could not be read.", extra={"partner": profile.slug})


def _response(callback: StoredCallback) -> Response:
    return Response(200, bytes(callback.body).decode("utf-8-sig", "replace"))
