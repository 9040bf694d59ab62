"""The ledger's entries."""

from typing import Annotated

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import BaseModel, Field, SkipValidation

from payouts.api import replies
from payouts.api.endpoints import MAX_ITEMS
from payouts.api.keys import KeyAuth
from payouts.api.responses import json_response, problem
from payouts.intake.results import Refused
from payouts.intake.schemas import LedgerEntryIn
from payouts.models import KeyScope

router = Router()


class LedgerEntries(BaseModel):
    entries: Annotated[list[SkipValidation[LedgerEntryIn]], Field(max_length=MAX_ITEMS)]


@router.post("/ledger-entries", response=replies.LedgerResults, auth=KeyAuth(KeyScope.LEDGER))
def create_ledger_entries(request: HttpRequest, body: LedgerEntries) -> HttpResponse:
    """Takes up to 1,000 charges and refunds, with a result for each. Repeating the request is safe."""
    from payouts.reconcile.ledger.requests import take_entries  # which loads polars

    items = [
        {"status": each.status.value, "error": problem(each)} if isinstance(each, Refused) else {"status": each.value}
        for each in take_entries(body.entries)
    ]
    return json_response({"results": items})
