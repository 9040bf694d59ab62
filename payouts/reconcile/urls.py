from django.urls import include, path

urlpatterns = [
    path("discrepancies/", include("payouts.reconcile.queue.urls")),
]
