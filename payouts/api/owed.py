"""Money owed."""

from django.http import HttpRequest, HttpResponse
from ninja import Router

from payouts.api import replies
from payouts.api.keys import KeyAuth
from payouts.api.responses import form_refusal, json_response
from payouts.models import KeyScope
from payouts.owed.filters import select_owed
from payouts.owed.report import owed_rows, public_report

router = Router()

_DAY = {"type": "string", "format": "date"}
_QUERY = {"partner": {"type": "string"}, "since": _DAY, "until": _DAY}
_FILTERS = {"parameters": [{"in": "query", "name": name, "schema": schema} for name, schema in _QUERY.items()]}


@router.get("/owed", response=replies.Owed, openapi_extra=_FILTERS, auth=KeyAuth(KeyScope.READ))
def get_owed(request: HttpRequest) -> HttpResponse:
    """What is still owed, with a row for each kind, partner and currency."""
    selection = select_owed(request.GET)
    if not selection.is_valid:
        return form_refusal(selection.form.errors)
    return json_response(public_report(owed_rows(selection.rows)))
