from django.urls import path

from payouts.configuring import approving

urlpatterns = [
    path("approvals/settings/<int:proposal_id>/", approving.show, name="proposal"),
    path("approvals/settings/<int:proposal_id>/approve/", approving.approve, name="approve_proposal"),
    path("approvals/settings/<int:proposal_id>/reject/", approving.reject, name="reject_proposal"),
]
