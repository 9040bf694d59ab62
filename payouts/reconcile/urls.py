from django.urls import include, path

urlpatterns = [
    path("", include("payouts.reconcile.overview.urls")),
    path("", include("payouts.reconcile.months.urls")),
]
