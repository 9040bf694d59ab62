"""Assembles the API. Whatever goes wrong, the reply is a problem document."""

import logging
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.db import connection
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.http.multipartparser import MultiPartParserError
from django.urls import Resolver404, URLResolver
from django.urls.resolvers import RoutePattern
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, AuthorizationError, HttpError, ValidationError
from ninja.parser import Parser

from partners import strict_json
from partners.strict_json import RepeatedKeyError, repeated_key
from payouts.api import endpoints, health, ledger, owed, statements
from payouts.api.keys import KeyAuth
from payouts.api.responses import problem_response, unauthorized
from payouts.intake.results import Refused, problems_of, repeated
from payouts.store import db

log = logging.getLogger(__name__)


class _Parser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        try:
            return strict_json.loads(request.body)
        except RepeatedKeyError as error:
            # In a bulk request, which is one list, a bad item stops no other.
            match list(error.document.items()) if type(error.document) is dict else None:
                case [(name, list(items))]:
                    return {name: [repeated(path) if (path := repeated_key(each)) else each for each in items]}
            raise

    def parse_querydict(self, data: QueryDict, list_fields: list[str], request: HttpRequest) -> dict[str, Any]:  # type: ignore[override]
        """An empty parameter, as in `?state=&partner=`, is one left out."""
        return {name: value for name, value in data.items() if value}


api = NinjaAPI(title="Payout Desk", version="1", auth=KeyAuth(), parser=_Parser(), docs_url=None, openapi_url=None)
ROUTERS = [endpoints.router, health.router, statements.router, ledger.router, owed.router, endpoints.token_router]
for router in ROUTERS:
    api.add_router("", router)


def _refuse(status: HTTPStatus, message: str, field: str = "") -> HttpResponse:
    return problem_response(Refused(status, {field: message}))


def _error_response(request: HttpRequest, error: Any) -> HttpResponse:
    match error:
        case AuthenticationError():
            return unauthorized()
        case AuthorizationError():
            return _refuse(HTTPStatus.FORBIDDEN, error.message)
        case HttpError(status_code=HTTPStatus.SERVICE_UNAVAILABLE):
            return _refuse(HTTPStatus.SERVICE_UNAVAILABLE, error.message)
        case ValidationError():
            # A location starts with where the value came from, and for a body goes on with the view's parameter.
            errors = [{**each, "loc": each["loc"][2:] or each["loc"][-1:]} for each in error.errors]
            return problem_response(Refused(HTTPStatus.UNPROCESSABLE_ENTITY, problems_of(errors)))
        case RequestDataTooBig():
            limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
            return _refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Must be at most {limit} bytes.", "body")
        case TooManyFieldsSent() | TooManyFilesSent():
            return _refuse(HTTPStatus.BAD_REQUEST, "The form has too many fields or files.", "body")
        case MultiPartParserError():
            return _refuse(HTTPStatus.BAD_REQUEST, f"Not valid multipart/form-data: {error}", "body")
        case HttpError(__cause__=RepeatedKeyError(document=document)):
            return problem_response(repeated(repeated_key(document)))
        case HttpError():
            return _refuse(HTTPStatus.BAD_REQUEST, f"Not valid JSON: {error.__cause__}.", "body")
        case Http404():
            return _refuse(HTTPStatus.NOT_FOUND, "There is nothing at this address.")
    log.error("An API request failed", exc_info=error)
    if db.is_outage(error):
        connection.close()  # it may be stuck on a server that has become read-only
        return _refuse(HTTPStatus.SERVICE_UNAVAILABLE, "The database is not available. Repeat the request.")
    return _refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "Something went wrong on our side. Repeating the request is safe.")


for kind in (AuthenticationError, AuthorizationError, ValidationError, HttpError, Http404, Exception):
    api.add_exception_handler(kind, _error_response)


_resolver = URLResolver(RoutePattern(""), [each for each in api.urls[0] if str(each.pattern)])


@csrf_exempt
def dispatch(request: HttpRequest, path: str) -> HttpResponse:
    """Stands in front of the API's own URLs, which would answer a wrong address or method in HTML."""
    try:
        view, arguments, named = request.resolver_match = _resolver.resolve(path)
    except Resolver404 as error:
        return _error_response(request, error)
    response: HttpResponse = view(request, *arguments, **named)
    if response.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        allowed = response["Allow"]
        response = _refuse(HTTPStatus.METHOD_NOT_ALLOWED, f"Use {allowed}.")
        response["Allow"] = allowed
    return response
