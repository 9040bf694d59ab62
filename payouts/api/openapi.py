"""The OpenAPI document, and a page that shows it. They hold no data, so they need no key."""

from functools import cache
from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from payouts.api.app import ROUTERS, api
from payouts.api.examples import EXAMPLES
from payouts.api.keys import KeyAuth
from payouts.api.responses import problem
from payouts.intake.results import Refused
from payouts.models import KeyScope

DESCRIPTION = (
    "Send a key from `createapikey` as `Authorization: Bearer KEY`. Amounts are strings, and times are RFC 3339. "
    "**Try it out acts on this installation: a payout that you order is sent.**"
)
_MEANINGS = {
    400: "The body cannot be read.",
    401: "The key is missing or not valid.",
    403: "The key lacks the scope.",
    404: "There is nothing at this address.",
    409: "It conflicts with what is stored.",
    413: "The body is too large.",
    422: "A value is not valid.",
    503: "Not available just now. Repeat the request.",
}
_WEBHOOK_HEADERS = {
    "webhook-id": "The event's id",
    "webhook-timestamp": "When this try was made, in Unix seconds",
    "webhook-signature": "As Standard Webhooks defines it",
}


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    settings = {"url": reverse("openapi"), "deepLinking": True, "validatorUrl": None, "defaultModelsExpandDepth": 0}
    return render(request, "api/reference.html", {"settings": settings})


@require_safe
def document(request: HttpRequest) -> HttpResponse:
    return JsonResponse(openapi_document())


@cache
def openapi_document() -> dict[str, Any]:
    """What the views declare, with the errors that any of them may give, the webhook, and examples."""
    schema: dict[str, Any] = api.get_openapi_schema(path_prefix="/api/v1/")
    schema["info"]["description"] = DESCRIPTION
    scopes = scopes_by_operation()
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            _add_scopes(operation, scopes[operation["operationId"]])
            _add_examples_and_errors(operation, path)
    schema["webhooks"] = {"event": {"post": _webhook()}}
    return schema


def scopes_by_operation() -> dict[str, tuple[KeyScope, ...]]:
    views = (view for router in ROUTERS for view in router.path_operations.values())
    return {
        api.get_openapi_operation_id(each): getattr(each.auth_param, "scopes", ())
        for view in views
        for each in view.operations
    }


def _add_scopes(operation: dict[str, Any], scopes: tuple[KeyScope, ...]) -> None:
    operation["security"] = [{KeyAuth.__name__: [scope.value]} for scope in scopes]
    operation["description"] += f"\n\nNeeds a key with the scope {' or '.join(f'`{scope}`' for scope in scopes)}."


def _add_examples_and_errors(operation: dict[str, Any], path: str) -> None:
    summary, responses = operation["summary"], operation["responses"]
    operation["operationId"], operation["tags"] = summary.lower().replace(" ", "_"), [path.split("/")[3]]
    operation["summary"] = summary.capitalize().replace("sla", "SLA")
    for body in [operation.get("requestBody", {}), *responses.values()]:
        if content := body.get("content", {}).get("application/json"):
            content["example"] = EXAMPLES.get(schema_name(content))
    errors = {401, 403, 422, 503} | (responses.keys() & _MEANINGS.keys())
    errors |= {404} if "{" in path else set()
    errors |= {400, 413} if "requestBody" in operation else set()
    operation["responses"] = dict(sorted((responses | {status: _error(status) for status in errors}).items()))


def schema_name(content: dict[str, Any]) -> str:
    return str(content["schema"].get("title") or content["schema"]["$ref"].rpartition("/")[2])


def _error(status: int) -> dict[str, Any]:
    example = EXAMPLES["Problem"] if status == 422 else problem(Refused(HTTPStatus(status), {"": _MEANINGS[status]}))
    content = {"schema": {"$ref": "#/components/schemas/Problem"}, "example": example}
    return {"description": _MEANINGS[status], "content": {"application/problem+json": content}}


def _webhook() -> dict[str, Any]:
    headers = [
        {"in": "header", "name": name, "description": meaning, "required": True, "schema": {"type": "string"}}
        for name, meaning in _WEBHOOK_HEADERS.items()
    ]
    content = {"schema": {"$ref": "#/components/schemas/Event"}, "example": EXAMPLES["Event"]}
    return {
        "summary": "An event, sent to each endpoint that asks for its type",
        "description": "It may come twice, and out of order.",
        "parameters": headers,
        "requestBody": {"content": {"application/json": content}},
        "responses": {"2XX": {"description": "Taken. After any other reply, or none, it is sent again."}},
    }
