"""The addresses of Home, a payout's page, the approvals and partners."""

from django.urls import path, re_path

from payouts.pages import approvals, handover, health, home, payout, rejected_files, today
from payouts.pages.partners import views as partners

urlpatterns = [
    path("", home.home, name="home"),
    path("today/", today.today, name="today"),
    path("payouts/<uuid:payout_id>/", payout.payout, name="payout"),
    path("payouts/<uuid:payout_id>/proof/", payout.proof, name="proof"),
    path("payouts/<uuid:payout_id>/evidence.zip", payout.evidence, name="evidence"),
    path("payouts/<uuid:payout_id>/<slug:name>/", payout.act, name="act"),
    path("files/<uuid:attachment_id>/", payout.attachment, name="attachment"),
    path("handover/", handover.handover, name="handover"),
    path("approvals/", approvals.approvals, name="approvals"),
    path("approvals/switch-off/", approvals.ask_to_switch_off, name="ask_to_switch_off"),
    path("approvals/switch-off/agree/", approvals.agree_to_switch_off, name="agree_to_switch_off"),
    path("approvals/switch-on/", approvals.keep_on, name="keep_on"),
    path("approvals/settings/<int:proposal_id>/", approvals.show_proposal, name="proposal"),
    path("approvals/settings/<int:proposal_id>/approve/", approvals.approve_proposal, name="approve_proposal"),
    path("approvals/settings/<int:proposal_id>/reject/", approvals.reject_proposal, name="reject_proposal"),
    path("rejected-files/<int:rejection_id>/", rejected_files.show, name="rejected_file"),
    path("rejected-files/<int:rejection_id>/answer/", rejected_files.answer, name="answer_rejected_file"),
    path("rejected-files/<int:rejection_id>/dismiss/", rejected_files.dismiss, name="dismiss_rejected_file"),
    path("health/", health.board, name="health"),
    path("partners/", partners.all_partners, name="partners"),
    # A partner whose slug is also the name of a page has only the longer address.
    path("partners/<slug:slug>/overview/", partners.one_partner, name="partner"),
    re_path(r"^partners/(?!replies/|rules/|drift/)(?P<slug>[-\w]+)/$", partners.one_partner, name="partner"),
    path("partners/<slug:slug>/refresh/", partners.refresh_balances, name="refresh_balances"),
    path("sending/", partners.sending, name="sending"),
]
