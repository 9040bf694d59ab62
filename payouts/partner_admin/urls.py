from django.urls import include, path

from payouts.partner_admin import connection_views

urlpatterns = [
    path("partners/", include("payouts.partner_admin.rules.urls")),
    path("partners/", include("payouts.partner_admin.drift.urls")),
    path("partners/<slug:slug>/connection/", connection_views.connection_test, name="connection_test"),
]
