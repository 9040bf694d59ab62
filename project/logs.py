"""Logs as JSON, a line each, with the ids that they are about, and without secrets or whole account numbers."""

import logging
import re
import time
from collections.abc import Callable
from uuid import uuid4

import structlog
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from structlog.contextvars import bind_contextvars, clear_contextvars, merge_contextvars
from structlog.typing import EventDict

log = logging.getLogger(__name__)

MAX_DIGITS = 5  # a word with more may be an account
SHOWN_CHARACTERS = 3

_REQUEST_ID = re.compile(r"[-\w.]{8,64}", re.ASCII)
_FIELDS = (
    "alert",
    "payout",
    "partner",
    "transfer",
    "kind",
    "verdict",
    "code",
    "method",
    "route",
    "status",
    "ms",
    "exception",
)
_SECRETS = re.compile(
    r"""(?<=://)[^/\s@]+(?=@)                 # a user and password in an address
    | (?<![-+.\w])[-+.\w]+@[-.\w]+             # an account that has no number
    | (?<=Bearer\ )\S+ | (?<=Basic\ )\S+ | pd_[0-9a-f]{48}
    | (?<=/)[-\w]+\.[0-9a-f]{32}\b            # what makes a callback's address secret
    | (?<=DETAIL:\ ).* | (?<=CONTEXT:\ ).*    # the rows that PostgreSQL quotes
    """,
    re.VERBOSE,
)
_NUMBER_OR_ID = re.compile(
    r"(?P<id>\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b\d{4}-\d\d-\d\d\b)|\b\d+(?:[ -]\d{2,})+\w*|\b[^\W\d]*\d\w*"
)


def formatter() -> logging.Formatter:
    return structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.stdlib.add_log_level,
            structlog.stdlib.add_logger_name,
            merge_contextvars,
            structlog.stdlib.ExtraAdder(_FIELDS),
        ],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            _scrub,
            structlog.processors.JSONRenderer(default=str),
        ],
    )


def _scrub(_logger: object, _method: str, line: EventDict) -> EventDict:
    """Errors quote whatever they were given."""
    for name in filter(line.get, ("event", "exception", "payout", "transfer")):
        text = _SECRETS.sub("[hidden]", str(line[name]))
        for secret in (settings.SECRET_KEY, settings.ENCRYPTION_KEY, *settings.OTHER_ENCRYPTION_KEYS):
            text = text.replace(secret, "[hidden]")
        line[name] = _NUMBER_OR_ID.sub(_masked, text)
    return line


def _masked(word: re.Match[str]) -> str:
    is_safe = word["id"] or sum(map(str.isdigit, word[0])) <= MAX_DIGITS
    return word[0] if is_safe else f"***{word[0][-SHOWN_CHARACTERS:]}"


def trace_requests(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """A line names the route and not the address, which may hold a search for an account, or a callback's secret."""

    def middleware(request: HttpRequest) -> HttpResponse:
        given, began = request.headers.get("X-Request-ID", ""), time.monotonic()
        request_id = given if _REQUEST_ID.fullmatch(given) else uuid4().hex
        clear_contextvars()
        bind_contextvars(request_id=request_id)
        response = get_response(request)
        response["X-Request-ID"] = request_id
        match = request.resolver_match
        named = match.kwargs if match else {}
        fields = {
            "method": request.method,
            "route": match and match.view_name,
            "payout": named.get("payout_id"),
            "partner": named.get("slug"),
            "status": response.status_code,
            "ms": round(1000 * (time.monotonic() - began)),
        }
        level = logging.DEBUG if request.method in ("GET", "HEAD") else logging.INFO
        log.log(level, "Request", extra={name: value for name, value in fields.items() if value is not None})
        return response

    return middleware
