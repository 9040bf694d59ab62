from django.urls import include, path

from payouts.configuring import approving, connection_views, float_views

urlpatterns = [
    path("partners/", include("payouts.configuring.rules.urls")),
    path("partners/", include("payouts.configuring.drift.urls")),
    path("approvals/settings/<int:proposal_id>/", approving.show, name="proposal"),
    path("approvals/settings/<int:proposal_id>/approve/", approving.approve, name="approve_proposal"),
    path("approvals/settings/<int:proposal_id>/reject/", approving.reject, name="reject_proposal"),
    path("partners/<slug:slug>/connection/", connection_views.connection_test, name="connection_test"),
    path("partners/", float_views.overview, name="float"),
    path("partners/<slug:slug>/refresh/", float_views.refresh, name="refresh_balances"),
]
