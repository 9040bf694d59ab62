"""JSON replies, and errors as RFC 9457 problem documents."""

import json
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec
from django.forms.utils import ErrorDict
from django.http import HttpResponse

from payouts.intake.results import Refused, Result
from payouts.models import ApiKey, KeyScope
from payouts.policy.snapshot import Payout

PERSONAL = ("recipient", "narration", "purpose", "sender", "metadata")


def payout_for(key: ApiKey, payout: Payout) -> dict[str, Any]:
    """For a request that only names a payout. Naming one must not be a way to read who it is for."""
    shown = payout.public()
    return shown if KeyScope.READ in key.scopes else {name: shown[name] for name in shown if name not in PERSONAL}


def json_response(document: object, status: int = HTTPStatus.OK) -> HttpResponse:
    return HttpResponse(msgspec.json.encode(document), "application/json", status)


def problem_response(refused: Refused) -> HttpResponse:
    response = HttpResponse(json.dumps(problem(refused)), "application/problem+json", refused.status)
    if refused.status is HTTPStatus.UNAUTHORIZED:
        response["WWW-Authenticate"] = "Bearer"
    return response


def form_refusal(errors: ErrorDict) -> HttpResponse:
    problems = {field: " ".join(map(str, messages)) for field, messages in errors.items()}
    return problem_response(Refused(HTTPStatus.UNPROCESSABLE_ENTITY, problems))


def problem(refused: Refused) -> dict[str, Any]:
    return {
        "type": "about:blank",
        "title": refused.status.phrase,
        "status": refused.status.value,
        "detail": str(refused),
        "errors": [{"field": field, "message": message} for field, message in refused.problems.items() if field],
    }


def results_response(results: list[Result], shown: Callable[[Payout], object] = Payout.public) -> HttpResponse:
    items = [
        {"status": result.status.value, "error": problem(result)}
        if isinstance(result, Refused)
        else {"status": result.status.value, "payout": shown(result.payout)}
        for result in results
    ]
    return json_response({"results": items})


def unauthorized() -> HttpResponse:
    return problem_response(
        Refused(HTTPStatus.UNAUTHORIZED, {"": "Send a valid API key, as Authorization: Bearer KEY."})
    )
