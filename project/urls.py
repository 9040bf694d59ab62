import logging

from django.conf import settings
from django.contrib import admin
from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.urls import include, path, re_path
from django.views.generic import RedirectView

from payouts.api import app as api
from payouts.api import openapi
from payouts.audit import views as audit
from payouts.dispatch import callbacks
from payouts.events import views as events
from payouts.pages.metrics import metrics
from payouts.personal_data import views as personal_data
from payouts.store import server
from payouts.ui import saved_views
from payouts.user_admin import access_review

log = logging.getLogger(__name__)


def healthz(request: HttpRequest) -> HttpResponse:
    """Payouts can be taken as long as the database can be written to."""
    try:
        if server.can_be_written_to():
            return HttpResponse("ok", "text/plain")
    except DatabaseError as error:
        log.warning("The database is not available: %s", error)
    connection.close()
    return HttpResponse("The database cannot be written to.", "text/plain", status=503)


handler500 = "project.middleware.server_error"

admin.autodiscover()
admin.site.site_header = admin.site.site_title = "Payout Desk"
admin.site.index_title = "Settings"

urlpatterns = [
    path("", include("payouts.pages.urls")),
    path("", include("payouts.review.urls")),
    path("payout-files/", include("payouts.batches.urls")),
    path("reconciliation/imports/", include("payouts.imports.urls")),
    path("recovery/", include("payouts.recovery.urls")),
    path("views/", saved_views.menu, name="saved_views"),
    path("views/save/", saved_views.save, name="save_view"),
    path("views/remove/", saved_views.remove, name="remove_view"),
    path("audit/", audit.log, name="audit"),
    path("audit/access/", access_review.page, name="access_review"),
    path("audit/access/export.csv", access_review.export, name="access_review_export"),
    path("personal-data/", personal_data.page, name="personal_data"),
    path("personal-data/erasures/<int:erasure_id>/", personal_data.show_erasure, name="erasure"),
    path("personal-data/holds/<int:hold_id>/lift/", personal_data.lift_hold, name="lift_legal_hold"),
    path("audit/export.csv", audit.export, name="audit_export"),
    path("", include("payouts.alerts.urls")),
    path("", include("payouts.reconcile.urls")),
    path("", include("payouts.owed.claims.urls")),
    path("", include("payouts.owed.urls")),
    path("", include("payouts.partner_admin.urls")),
    path("", include("payouts.sources.urls")),
    path("webhooks/", events.webhooks, name="webhooks"),
    path("webhooks/act/", events.act, name="act_on_webhooks"),
    path("webhooks/endpoints/<int:endpoint_id>/test/", events.test_endpoint, name="test_endpoint"),
    path("sla/compare/", include("payouts.comparison.urls")),
    path("sla/", include("payouts.sla.urls")),
    path("", include("project.signin.urls")),
    path("admin/", admin.site.urls),
    path("api/v1/docs", openapi.page, name="api_reference"),
    path("api/v1/openapi.json", openapi.document, name="openapi"),
    re_path("^api/v1/(?P<path>.*)", api.dispatch),
    re_path(
        r"^callbacks/(?P<name>[-\w]+|~(?:[2-7][0-9a-f])+)(?:/(?P<token>[-.~\w]+))?/?$",
        callbacks.receive,
        name="callback",
    ),
    path("favicon.ico", RedirectView.as_view(url=f"{settings.STATIC_URL}desk/icon.svg")),
    path("healthz", healthz),
    path("metrics", metrics),
]
