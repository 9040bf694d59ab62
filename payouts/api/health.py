"""Health now, for a company's own sender to route by."""

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from partners.models import Method, Partner
from payouts.api import replies
from payouts.api.keys import KeyAuth
from payouts.api.responses import json_response, problem_response
from payouts.base.networks import NO_NETWORK, network_key
from payouts.health.reading import HealthRow, current_health
from payouts.intake.results import invalid
from payouts.intake.schemas import Country, Currency, Text
from payouts.models import KeyScope

router = Router()


class HealthFilters(BaseModel):
    partner: Text = ""
    country: Country = ""
    currency: Currency = ""
    method: Method | None = None
    provider: Text = Field("", description="The recipient's network, in any case. `-` is for payouts that name none.")


@router.get("/health", response=replies.NetworksHealth, auth=KeyAuth(KeyScope.READ))
def get_health(request: HttpRequest, filters: Query[HealthFilters]) -> HttpResponse:
    """How each network has done behind each partner in the last 15 minutes, for watched and ordered payouts alike."""
    health = current_health()
    if filters.partner and not (health.of(filters.partner) or Partner.objects.filter(slug=filters.partner).exists()):
        return problem_response(invalid("partner", "No partner has this slug."))
    wanted = (filters.partner, filters.country, filters.currency, filters.method, network_key(filters.provider))
    rows = [
        row
        for row in health.rows
        if all(not asked or asked == part for asked, part in zip(wanted, row.key, strict=True))
    ]
    return json_response({"results": [_public(row) for row in rows], "as_of": health.at - health.lag})


def _public(row: HealthRow) -> dict[str, object]:
    provider = "" if row.key.provider == NO_NETWORK else row.key.provider
    figures = {"status": row.status, "cause": row.cause, "attempts": row.attempts, "fault_rate": row.fault_rate}
    return row.key._asdict() | {"provider": provider} | figures
