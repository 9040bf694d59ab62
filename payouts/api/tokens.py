from http import HTTPStatus
from typing import Annotated

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Router
from pydantic import BaseModel, Field

from partners import tokens
from partners.adapters.base import Token
from partners.models import Partner, TokensFrom
from partners.profiles import profile_of
from partners.settings import DAY_SECONDS
from payouts.api import replies
from payouts.api.keys import KeyAuth
from payouts.api.responses import problem_response
from payouts.intake.results import conflict
from payouts.intake.schemas import Name
from payouts.models import KeyScope

router = Router()


class Supplied(BaseModel):
    token: Annotated[str, Field(pattern=r"^[!-~]+$", max_length=4096)]
    expires_in: Annotated[float, Field(gt=0, le=DAY_SECONDS)]


@router.put("/partners/{slug}/token", response={204: None, 409: replies.Problem}, auth=KeyAuth(KeyScope.OBSERVE))
def supply_token(request: HttpRequest, slug: Name, body: Supplied) -> HttpResponse:
    """Hands us your sender's access token, for a vendor at which a new token kills the last."""
    partner = get_object_or_404(Partner, slug=slug)
    profile = profile_of(partner)
    if partner.tokens_from == TokensFrom.DESK or not tokens.takes_supplied_tokens(profile):
        return problem_response(conflict("", "Payout Desk needs no token from you for this partner."))
    tokens.supply_token(profile, Token(body.token, body.expires_in))
    return HttpResponse(status=HTTPStatus.NO_CONTENT)
