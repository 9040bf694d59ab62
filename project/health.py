from contextlib import suppress

from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, HttpResponse

from payouts import store

_WRITABLE = "SELECT current_setting('transaction_read_only') = 'off' FROM payouts_installation"


def healthz(request: HttpRequest) -> HttpResponse:
    """Payouts can be taken as long as the database can be written to."""
    with suppress(DatabaseError):
        if store.execute(_WRITABLE) == [(True,)]:
            return HttpResponse("ok", "text/plain")
    connection.close()
    return HttpResponse("The database cannot be written to.", "text/plain", status=503)
