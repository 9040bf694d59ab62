"""How the web app answers for its database."""

import logging
from contextlib import suppress

from django.db import Error as DatabaseError
from django.db import InterfaceError, OperationalError, connection
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from payouts.store import db

log = logging.getLogger(__name__)

_WRITABLE = "SELECT current_setting('transaction_read_only') = 'off' FROM payouts_installation"


def healthz(request: HttpRequest) -> HttpResponse:
    """Payouts can be taken as long as the database can be written to."""
    with suppress(DatabaseError):
        if db.execute(_WRITABLE) == [(True,)]:
            return HttpResponse("ok", "text/plain")
    connection.close()
    return HttpResponse("The database cannot be written to.", "text/plain", status=503)


class AnswerOutages(MiddlewareMixin):
    """A person or a partner's callback is told to try again, and the log gets a line in place of a traceback."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, OperationalError | InterfaceError):
            return None
        log.warning("The database is not available: %s", error)
        connection.close()
        return HttpResponse("The database is not available. Try again in a moment.", "text/plain", status=503)
