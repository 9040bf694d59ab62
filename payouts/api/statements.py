"""Statements and discrepancies."""

from http import HTTPStatus
from typing import Annotated

from django.db.models import TextField, Value
from django.db.models.functions import Coalesce, NullIf
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import BaseModel, Field

from partners.codes import in_decimals
from payouts.api import replies
from payouts.api.endpoints import Limit, actor_of
from payouts.api.keys import KeyAuth
from payouts.api.responses import form_refusal, json_response, problem_response
from payouts.intake.results import conflict, invalid
from payouts.intake.schemas import Text
from payouts.jobs.scheduler import Job
from payouts.models import KeyScope, Statement
from payouts.policy.facts import NotAllowedError
from payouts.policy.states import QUEUED_KINDS
from payouts.reconcile import effects, uploads
from payouts.reconcile.discrepancies.filters import STATUSES, select_discrepancies
from payouts.reconcile.discrepancies.queries import MONEY, with_money
from payouts.reconcile.statements.forms import StatementForm

router = Router()

_SHOWN = (
    *("id", "kind", "partner", "payout", "transfer_number", "statement", "detail", "amount", "currency", "day"),
    *("opened_at", "closed_at", "outcome", "outcome_amount"),
)

# Django's forms read these two, so the OpenAPI document has to be told of them.
_DAY, _TEXT = {"type": "string", "format": "date"}, {"type": "string"}
_FORM = {
    "partner": _TEXT | {"examples": ["pawapay-zm"]},
    "file": {"type": "string", "format": "binary"},
    "since": _DAY,
    "until": _DAY,
    "partial": {"type": "boolean", "default": False},
}
_FORM_SCHEMA = {"type": "object", "properties": _FORM, "required": ["partner", "file"]}
_UPLOAD = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM_SCHEMA}}}}
_QUERY = {
    "status": {"type": "string", "enum": list(STATUSES), "default": "open"},
    "kind": {"type": "string", "enum": list(QUEUED_KINDS)},
    "suggested": {"type": "string", "enum": ["yes", "only", "no"]},
    "side": {"type": "string", "enum": ["statement", "ledger"]},
    "partner": _TEXT,
    "currency": _TEXT,
    "owner": _TEXT,
    "since": _DAY,
    "until": _DAY,
    "statement": {"type": "integer"},
    "alert": {"type": "integer"},
}
_FILTERS = {"parameters": [{"in": "query", "name": name, "schema": schema} for name, schema in _QUERY.items()]}


class Withdrawal(BaseModel):
    reason: Annotated[Text, Field(min_length=1)]


class DiscrepancyPage(BaseModel):
    limit: Limit = 100
    cursor: Annotated[int, Field(ge=0, lt=2**63)] = 0


@router.post(
    "/statements",
    response={202: replies.UploadedStatement, 200: replies.UploadedStatement, 409: replies.Problem},
    openapi_extra=_UPLOAD,
    auth=KeyAuth(KeyScope.STATEMENTS),
)
def create_statement(request: HttpRequest) -> HttpResponse:
    """Takes a statement or a ZIP archive of them, to be imported in the background. Repeating the request is safe."""
    if request.content_type != "multipart/form-data":
        return problem_response(invalid("file", "Send it as multipart/form-data, with the partner."))
    form = StatementForm(request.POST, request.FILES)
    if not form.is_valid():
        return form_refusal(form.errors)
    try:
        file = form.receive(actor_of(request))
    except NotAllowedError as error:
        return problem_response(conflict("since", str(error)))
    Job.PROCESS_STATEMENTS.request()
    results = [effects.public_result(each) for each in file.statements]
    reply = results[0] | ({"statements": results} if file.is_archive else {})
    return json_response(reply, HTTPStatus.ACCEPTED if file.new else HTTPStatus.OK)


@router.get(
    "/statements/{int:statement_id}", response=replies.Statement, auth=KeyAuth(KeyScope.STATEMENTS, KeyScope.READ)
)
def get_statement(request: HttpRequest, statement_id: int) -> HttpResponse:
    """How far its import has got, and what it has shown."""
    return json_response(effects.public_result(get_object_or_404(Statement, pk=statement_id)))


@router.post(
    "/statements/{int:statement_id}/withdraw",
    response={202: replies.Statement, 409: replies.Problem},
    auth=KeyAuth(KeyScope.STATEMENTS),
)
def withdraw_statement(request: HttpRequest, statement_id: int, body: Withdrawal) -> HttpResponse:
    """Takes a statement's lines away again, in the background."""
    statement = get_object_or_404(Statement, pk=statement_id)
    try:
        uploads.withdraw(statement, actor=actor_of(request), reason=body.reason)
    except NotAllowedError as error:
        return problem_response(conflict("", str(error)))
    return json_response(effects.public_result(statement), HTTPStatus.ACCEPTED)


@router.get("/discrepancies", response=replies.Discrepancies, openapi_extra=_FILTERS, auth=KeyAuth(KeyScope.READ))
def list_discrepancies(request: HttpRequest, page: Query[DiscrepancyPage]) -> HttpResponse:
    """Discrepancies, by id. It takes the filters of the queue."""
    selection = select_discrepancies(request.GET)
    if not selection.is_valid:
        return form_refusal(selection.form.errors)
    reference = Coalesce("payout__reference", NullIf("ledger_reference", Value("")), output_field=TextField())
    rest = selection.rows.filter(id__gt=page.cursor).order_by("id")
    found = list(with_money(rest).values(*_SHOWN, *MONEY, reference=reference)[: page.limit + 1])
    for each in found:
        for name in ("amount", *MONEY, "outcome_amount"):
            each[name] = None if each[name] is None else in_decimals(each[name], each["currency"])
        if not each["closed_at"]:  # until then an outcome is only proposed
            each["outcome"] = each["outcome_amount"] = None
    next_cursor = found[page.limit - 1]["id"] if len(found) > page.limit else None
    return json_response({"results": found[: page.limit], "next": next_cursor})
