from django.urls import path

from payouts.reconcile.discrepancies.views import bulk, lists, one

urlpatterns = [
    path("", lists.discrepancies, name="discrepancies"),
    path("export.csv", lists.export, name="export_discrepancies"),
    path("bulk/", bulk.preview, name="preview_discrepancies"),
    path("bulk/confirm/", bulk.confirm, name="confirm_discrepancies"),
    path("<int:discrepancy_id>/", one.discrepancy, name="discrepancy"),
    path("<int:discrepancy_id>/claim/", one.claim, name="claim_discrepancy"),
    path("<int:discrepancy_id>/assign/", one.assign, name="assign_discrepancy"),
    path("<int:discrepancy_id>/note/", one.note, name="note_discrepancy"),
    path("<int:discrepancy_id>/outcome/", one.decide, name="decide_discrepancy"),
    path("<int:discrepancy_id>/accept/", one.accept, name="accept_suggestion"),
    path("<int:discrepancy_id>/record/", one.record, name="record_line"),
    path("<int:discrepancy_id>/approve/", one.approve, name="approve_outcome"),
    path("<int:discrepancy_id>/reject/", one.reject, name="reject_outcome"),
]
