"""The endpoints for payouts, observations, events, the SLA and partners' tokens."""

import time
from dataclasses import fields
from datetime import timedelta
from decimal import Decimal
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Body, Query, Router
from pydantic import AfterValidator, BaseModel, Field, SkipValidation
from structlog.contextvars import bind_contextvars

from partners import tokens
from partners.adapters.base import Token
from partners.errors import ErrorCode
from partners.models import Partner, TokensFrom
from partners.profiles import profile_of
from partners.settings import DAY_SECONDS
from payouts import models, store
from payouts.api import replies
from payouts.api.keys import KeyAuth, key_of, require_scope
from payouts.api.responses import json_response, payout_for, problem_response, results_response
from payouts.audit.pseudonyms import record_search
from payouts.base import clock
from payouts.base.networks import network_key
from payouts.events import feed
from payouts.intake.observations import observe
from payouts.intake.orders import order_payouts
from payouts.intake.results import Refused, conflict, invalid
from payouts.intake.schemas import Country, Currency, Method, Moment, Name, ObservationIn, PayoutIn, Text
from payouts.models import KeyScope
from payouts.policy.facts import ClaimResend, NotAllowedError, Stop
from payouts.policy.snapshot import Payout
from payouts.policy.states import State
from payouts.review.facets import MetadataPair
from payouts.review.queues import MAX_TOTALLED, by_state, is_more_than, sums
from payouts.review.search import Lookup, Seeker, find_payouts
from payouts.sla.measures import ATTEMPTS
from payouts.sla.reading import CorridorFilter, Scope, read_sums

MAX_ITEMS = 1000
DEFAULT_SLA_PERIOD = timedelta(days=7)
START_CHECK_SECONDS = 3

router = Router()
token_router = Router()  # apart, so that it comes last in the OpenAPI document

Limit = Annotated[int, Field(ge=1, le=MAX_ITEMS)]
Amount = Annotated[Decimal, Field(ge=0, max_digits=30)]


# Items are validated one by one, later, so that a bad one stops no other.
class Orders(BaseModel):
    payouts: Annotated[list[SkipValidation[PayoutIn]], Field(max_length=MAX_ITEMS)]


class Observations(BaseModel):
    observations: Annotated[list[SkipValidation[ObservationIn]], Field(max_length=MAX_ITEMS)]


class Claimant(BaseModel):
    id: Text = Field("", description="Yours, new for each claim. With it, repeating the request gets 200 again.")


def _metadata_pair(text: str) -> str:
    return text and str(MetadataPair.read(text))


class PayoutFilters(BaseModel):
    state: State | None = None
    partner: Text = ""
    reference: Text = ""
    q: Text = Field("", description="A reference, an account or its last digits, an amount, a sender's id or a name")
    amount: Amount | None = None
    min_amount: Amount | None = None
    max_amount: Amount | None = None
    country: Country = ""
    currency: Currency = ""
    provider: Text = Field("", description="The recipient's network, in any letter case")
    metadata: Annotated[Text, AfterValidator(_metadata_pair)] = Field("", description="Such as `employer=Acme`")
    error_code: ErrorCode | None = None
    watched: bool | None = None
    since: Moment | None = Field(None, description="Created at this time or later")
    until: Moment | None = Field(None, description="Created before this time")
    totals: bool = Field(False, description="Also add up all that match, by state")
    limit: Limit = 100
    cursor: UUID | None = None

    def matching(self, seeker: Seeker) -> QuerySet[models.Payout]:
        given = self.model_dump(include={"state", "reference", "error_code"}, exclude_defaults=True)
        plain = self.model_dump(include={each.name for each in fields(Lookup)} - {"metadata"})
        pair = MetadataPair.read(self.metadata) if self.metadata else None
        return find_payouts(models.Payout.objects.filter(**given), Lookup(**plain, metadata=pair), seeker)


class EventFilters(BaseModel):
    after: Text = feed.START
    limit: Limit = 100


class SlaFilters(BaseModel):
    partner: Text = ""
    since: Moment | None = None
    until: Moment | None = None
    country: Country = ""
    currency: Currency = ""
    method: Method | None = None
    provider: Text = Field("", description="The recipient's network, in any case. `-` is for payouts that name none.")


class Supplied(BaseModel):
    token: Annotated[str, Field(pattern=r"^[!-~]+$", max_length=4096)]
    expires_in: Annotated[float, Field(gt=0, le=DAY_SECONDS)]


@router.post(
    "/payouts", response={201: replies.Payout, 200: replies.Payout, 409: replies.Problem}, auth=KeyAuth(KeyScope.ORDER)
)
def create_payout(request: HttpRequest, body: Annotated[SkipValidation[PayoutIn], Body(...)]) -> HttpResponse:
    """Orders a payout. Repeating the request is safe, and gets 200. Its reference with other content gets 409."""
    (result,) = order_payouts([body], key_of(request).pk)
    if isinstance(result, Refused):
        return problem_response(result)
    bind_contextvars(payout=result.payout.id, partner=result.payout.partner)
    return json_response(result.payout.public(), result.status)


@router.post("/payouts/bulk", response=replies.Results, auth=KeyAuth(KeyScope.ORDER))
def create_payouts(request: HttpRequest, body: Orders) -> HttpResponse:
    """Orders up to 1,000 payouts, with a result for each."""
    return results_response(order_payouts(body.payouts, key_of(request).pk))


@router.post("/observations", response=replies.Results, auth=KeyAuth(KeyScope.OBSERVE))
def create_observations(request: HttpRequest, body: Observations) -> HttpResponse:
    """Reports up to 1,000 exchanges that another sender had with partners."""
    return results_response(observe(body.observations), partial(payout_for, key_of(request)))


@router.get("/payouts", response=replies.Payouts, auth=KeyAuth(KeyScope.READ))
def list_payouts(request: HttpRequest, filters: Query[PayoutFilters]) -> HttpResponse:
    """Payouts, newest first. Each must match the search and every filter that is given."""
    if not filters.cursor:
        record_search(actor_of(request), filters.q, "Through the API.")
    matching = filters.matching(Seeker(actor_of(request), sees_accounts=True))
    if filters.totals and is_more_than(MAX_TOTALLED, matching):
        return problem_response(invalid("totals", f"At most {MAX_TOTALLED:,} payouts are added up. Narrow the filter."))
    remaining = matching.filter(id__lt=filters.cursor) if filters.cursor else matching
    ids = list(remaining.order_by("-id").values_list("id", flat=True)[: filters.limit + 1])
    page = store.load("WHERE id = ANY($1::uuid[]) ORDER BY p.id DESC", ids[: filters.limit])
    next_cursor = str(ids[-2]) if len(ids) > filters.limit else None
    reply: dict[str, Any] = {"results": [payout.public() for payout in page], "next": next_cursor}
    if filters.totals:
        reply["totals"] = [
            {
                "state": state,
                "count": each.count,
                "amounts": {code: f"{sum_:f}" for code, sum_ in each.amounts.items()},
            }
            for state, each in by_state(sums(matching, "state")).items()
        ]
    return json_response(reply)


@router.get("/payouts/{payout_id}", response=replies.PayoutInFull, auth=KeyAuth(KeyScope.READ))
def get_payout(request: HttpRequest, payout_id: str) -> HttpResponse:
    """A payout, with its transfers and history."""
    payout = _payout(payout_id)
    history = models.Event.objects.filter(payout_id=payout.id, sequence__lte=payout.event_count).order_by("sequence")
    return json_response(
        {
            **payout.public(),
            "transfers": _transfers(payout),
            "history": list(history.values("sequence", "type", "at", "actor", "note")),
        }
    )


@router.post(
    "/payouts/{payout_id}/cancel",
    response={200: replies.Payout, 202: replies.Payout, 409: replies.Problem},
    auth=KeyAuth(KeyScope.ORDER),
)
def cancel_payout(request: HttpRequest, payout_id: str) -> HttpResponse:
    """Cancels a payout whose money is known not to have moved.

    202 means that partners are still being asked, after a restore or a restart. It is not sent meanwhile. Refund only
    on `payout.cancelled`, since it may turn out paid.
    """
    payout, key = _payout(payout_id), key_of(request)
    if payout.watched:  # its sender refunds on the event
        require_scope(key, KeyScope.OBSERVE)
    try:
        payout = _after_start_check(store.apply(payout.id, Stop(State.CANCELLED, actor_of(request))))
    except NotAllowedError as error:
        return problem_response(conflict("", str(error)))
    if payout.state is not State.CANCELLED and not payout.control.stop_request:
        return problem_response(conflict("", f"A payout that is {payout.state.in_words} cannot be cancelled."))
    return json_response(payout_for(key, payout), HTTPStatus.ACCEPTED if payout.control.stop_request else HTTPStatus.OK)


@router.post(
    "/payouts/{payout_id}/claim-resend",
    response={200: replies.ResendClaim, 409: replies.Problem},
    auth=KeyAuth(KeyScope.OBSERVE),
)
def claim_resend(request: HttpRequest, payout_id: str, claimant: Query[Claimant]) -> HttpResponse:
    """Takes the right to resend a watched payout that is safe to resend. One caller gets 200, and the rest 409."""
    try:
        payout = store.apply(_payout(payout_id).id, ClaimResend(actor_of(request), claimant.id))
    except NotAllowedError as error:
        return problem_response(conflict("", str(error)))
    assert payout.control.resend_claim
    resend_with = payout.control.resend_claim.resend_with
    return json_response({"resend_with": resend_with, "payout": payout_for(key_of(request), payout)})


@router.get("/events", response=replies.Events, auth=KeyAuth(KeyScope.READ))
def list_events(request: HttpRequest, filters: Query[EventFilters]) -> HttpResponse:
    """Events in order. Pass `next` as `after` to go on; none is ever missed."""
    try:
        events = feed.read_events(filters.after, filters.limit)
    except ValueError as error:
        return problem_response(invalid("after", str(error)))
    return json_response({"results": events, "next": events[-1]["id"] if events else filters.after})


@router.get("/sla", response=replies.Sla, auth=KeyAuth(KeyScope.READ))
def get_sla(request: HttpRequest, filters: Query[SlaFilters]) -> HttpResponse:
    """Each partner's attempts, and the rate of each error code among them."""
    until = filters.until or clock.now()
    since = filters.since or until - DEFAULT_SLA_PERIOD
    if filters.until and since > until:
        return problem_response(invalid("since", "Must not be after until."))
    partners = list(Partner.objects.filter(slug=filters.partner) if filters.partner else Partner.objects.all())
    if filters.partner and not partners:
        return problem_response(invalid("partner", "No partner has this slug."))
    corridor = CorridorFilter(filters.country, filters.currency, filters.method or "", network_key(filters.provider))
    with read_sums() as reader:
        tallies = reader.tallies([Scope(partner, since, until, corridor) for partner in partners], ATTEMPTS)
    if reader.is_behind or (corridor.provider and reader.is_finding_networks):
        return problem_response(Refused(HTTPStatus.SERVICE_UNAVAILABLE, {"": "The sums are catching up. Ask again."}))
    results = [
        {
            "partner": partner.slug,
            "attempts": (attempts := tally.total()),
            "errors": {
                code: {"count": tally[code], "rate": tally[code] / attempts} for code in ErrorCode if tally[code]
            },
        }
        for partner, tally in zip(partners, tallies, strict=True)
    ]
    return json_response({"results": results})


@token_router.put("/partners/{slug}/token", response={204: None, 409: replies.Problem}, auth=KeyAuth(KeyScope.OBSERVE))
def supply_token(request: HttpRequest, slug: Name, body: Supplied) -> HttpResponse:
    """Hands us your sender's access token, for a vendor at which a new token kills the last."""
    partner = get_object_or_404(Partner, slug=slug)
    profile = profile_of(partner)
    if partner.tokens_from == TokensFrom.DESK or not tokens.takes_supplied_tokens(profile):
        return problem_response(conflict("", "Payout Desk needs no token from you for this partner."))
    tokens.supply_token(profile, Token(body.token, body.expires_in))
    return HttpResponse(status=HTTPStatus.NO_CONTENT)


def actor_of(request: HttpRequest) -> str:
    return f"API key {key_of(request).name}"


def _after_start_check(payout: Payout) -> Payout:
    """After an ordinary restart the partners answer in a moment, and the caller can be told at once."""
    give_up_at = time.monotonic() + START_CHECK_SECONDS
    while payout.control.start_check and payout.control.stop_request and time.monotonic() < give_up_at:
        time.sleep(0.1)
        payout = store.get(payout.id)
    return payout


def _payout(payout_id: str) -> Payout:
    try:
        return store.get(str(UUID(payout_id)))
    except (ValueError, models.Payout.DoesNotExist):
        raise Http404 from None


def _transfers(payout: Payout) -> list[dict[str, Any]]:
    calls = models.Call.objects.filter(payout_id=payout.id).order_by("began_at", "id")
    reread = Q(rereads__isnull=False)
    shown = list(
        calls.values(
            "transfer_number", "kind", "began_at", "duration_ms", "status", "verdict", "code", "rule", reread=reread
        )
    )
    return [
        {
            "number": transfer.number,
            "partner": transfer.partner,
            "reference": transfer.reference,
            "short_reference": transfer.short_reference,
            "partner_reference": transfer.partner_reference,
            "closed": transfer.closed,
            "calls": [call for call in shown if call["transfer_number"] == transfer.number],
        }
        for transfer in payout.transfers
    ]
