from django.urls import path

from payouts.owed.claims import list_views, recall_views, settling_views, views

urlpatterns = [
    path("claims/", list_views.claims, name="claims"),
    path("claims/new/", list_views.new_claim, name="new_claim"),
    path("claims/company/", list_views.company, name="company"),
    path("claims/recall/<uuid:payout_id>/", recall_views.recall, name="recall"),
    path("claims/<int:claim_id>/", views.show, name="claim"),
    path("claims/<int:claim_id>/company/", list_views.company, name="company_for_claim"),
    path("claims/<int:claim_id>/letter/", views.letter, name="claim_letter"),
    path("claims/<int:claim_id>/sheet.<slug:extension>", views.download_sheet, name="claim_sheet"),
    path("claims/<int:claim_id>/take-out/", views.take_out, name="take_out_of_claim"),
    path("claims/<int:claim_id>/send/", views.send, name="send_claim"),
    path("claims/<int:claim_id>/follow-up/", views.follow_up, name="follow_up_claim"),
    path("claims/<int:claim_id>/chase/", views.chase, name="chase_claim"),
    path("claims/<int:claim_id>/note/", views.add_note, name="note_claim"),
    path("claims/<int:claim_id>/cancel/", views.cancel, name="cancel_claim"),
    path("claims/<int:claim_id>/recovery/", settling_views.recover, name="recover_claim"),
    path(
        "claims/<int:claim_id>/recovery/<int:statement_id>/<int:number>/", settling_views.use_credit, name="use_credit"
    ),
    path("claims/<int:claim_id>/write-off/", settling_views.write_off, name="write_off_claim"),
    path("claims/<int:claim_id>/replacement/", recall_views.name_replacement, name="name_replacement"),
    path("claims/<int:claim_id>/again/", recall_views.claim_again, name="claim_again"),
]
