"""What every request passes through: limits on its size, an answer while the database is down, and a time zone."""

import logging
import sys
from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from zoneinfo import available_timezones

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.db import InterfaceError, OperationalError, connection
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin
from django.utils.log import log_response
from django.views import defaults

from payouts.api.keys import has_key
from payouts.api.responses import problem_response, unauthorized
from payouts.base.file_limits import MAX_STATEMENT_BYTES, MAX_UPLOAD_BYTES
from payouts.intake.results import Refused

log = logging.getLogger(__name__)

SMALL_BYTES = 64 * 1024  # for callbacks and sign-in, which anyone may post to
FORM_BYTES = 1024 * 1024  # what may come with a file
MAX_PARAMETERS = 1000  # in an address
# Marks a request whose large body is still to be received. The answer 100 asks for the request again, with its body.
BODY_AWAITED = "payoutdesk.body_awaited"

_LARGE_FILE_PATHS = (
    "/api/v1/statements",
    "/reconciliation/statements/new/",
    "/reconciliation/imports/new/history/",
    "/reconciliation/imports/new/ledger/",
)


def body_limit(path: str, content_type: str) -> int:
    if path.startswith(("/callbacks/", "/login/")):
        return SMALL_BYTES
    if content_type.lower().startswith("multipart/"):
        if path in _LARGE_FILE_PATHS:
            return MAX_STATEMENT_BYTES + FORM_BYTES
        if not path.startswith("/api/"):
            return MAX_UPLOAD_BYTES + FORM_BYTES
    return int(settings.DATA_UPLOAD_MAX_MEMORY_SIZE)


def refuse_large_bodies(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Unread. It comes before the check of a form's token, which would store the whole of anyone's upload."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = int(request.META.get("CONTENT_LENGTH") or 0)
        if length <= SMALL_BYTES:
            return get_response(request)
        if length > (limit := body_limit(request.path, request.content_type or "")):
            return _too_large(request, limit)
        is_api = request.path.startswith("/api/")
        if not (is_api or request.user.is_authenticated):
            return redirect_to_login(request.get_full_path())
        if not request.META.get(BODY_AWAITED):
            return get_response(request)
        return unauthorized() if is_api and not has_key(request) else HttpResponse(status=HTTPStatus.CONTINUE)

    return middleware


def refuse_long_queries(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Django has one limit for an address and a form, and our largest form needs a higher one."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.META.get("QUERY_STRING", "").count("&") < MAX_PARAMETERS:
            return get_response(request)
        message = f"An address may have up to {MAX_PARAMETERS:,} parameters."
        if request.path.startswith("/api/"):
            return problem_response(Refused(HTTPStatus.BAD_REQUEST, {"query": message}))
        return HttpResponse(message, "text/plain", status=HTTPStatus.BAD_REQUEST)

    return middleware


class DatabaseOutageMiddleware(MiddlewareMixin):
    """A person or a partner's callback is told to try again, and the log gets a line in place of a traceback."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return _outage_response(request, error)


def server_error(request: HttpRequest) -> HttpResponse:
    """`DatabaseOutageMiddleware` sees only what a view raises. A session is read before the view."""
    return _outage_response(request, sys.exception()) or defaults.server_error(request)


def _outage_response(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    if not isinstance(error, OperationalError | InterfaceError):
        return None
    connection.close()
    status, message = HTTPStatus.SERVICE_UNAVAILABLE, "The database is not available. Try again in a moment."
    if request.path.startswith("/api/"):
        response = problem_response(Refused(status, {"": message}))
    else:
        response = HttpResponse(message, "text/plain", status=status)
    # Django logs a response only once.
    log_response("The database is not available: %s", error, response=response, logger=log, level="warning")
    return response


def use_viewers_time_zone(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """The pages' script keeps the browser's zone in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = request.COOKIES.get("zone")
        with timezone.override(zone if zone in _time_zones() else None):
            return get_response(request)

    return middleware


def _too_large(request: HttpRequest, limit: int) -> HttpResponse:
    status, message = HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Must be at most {limit} bytes."
    if request.path.startswith("/api/"):
        return problem_response(Refused(status, {"body": message}))
    if limit == SMALL_BYTES:
        return HttpResponse(f"The body is too large. {message}", "text/plain", status=status)
    has_file = request.content_type == "multipart/form-data"
    return render(request, "413.html", {"megabytes": (limit - has_file * FORM_BYTES) // 2**20}, status=status)


@cache
def _time_zones() -> set[str]:
    """Listing them opens hundreds of files."""
    return available_timezones()
