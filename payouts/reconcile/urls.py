from django.urls import include, path

urlpatterns = [
    path("discrepancies/", include("payouts.reconcile.discrepancies.urls")),
    path("", include("payouts.reconcile.overview.urls")),
    path("", include("payouts.reconcile.statements.urls")),
    path("", include("payouts.reconcile.months.urls")),
    path("", include("payouts.reconcile.mappings.urls")),
]
