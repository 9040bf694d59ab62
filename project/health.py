from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse

from payouts import store

_WRITABLE = "SELECT current_setting('transaction_read_only') = 'off' FROM payouts_installation"


def healthz(request: HttpRequest) -> HttpResponse:
    """Payouts can be taken as long as the database can be written to."""
    try:
        if store.execute(_WRITABLE) == [(True,)]:
            return HttpResponse("ok", "text/plain")
    except DatabaseError:
        pass
    return HttpResponse("The database cannot be written to.", "text/plain", status=503)
