from django.urls import path

from payouts.reconcile.discrepancies import bulk_views, detail_views, list_views

urlpatterns = [
    path("", list_views.discrepancies, name="discrepancies"),
    path("export.csv", list_views.export, name="export_discrepancies"),
    path("bulk/", bulk_views.preview, name="preview_discrepancies"),
    path("bulk/confirm/", bulk_views.confirm, name="confirm_discrepancies"),
    path("<int:discrepancy_id>/", detail_views.discrepancy, name="discrepancy"),
    path("<int:discrepancy_id>/claim/", detail_views.claim, name="claim_discrepancy"),
    path("<int:discrepancy_id>/assign/", detail_views.assign, name="assign_discrepancy"),
    path("<int:discrepancy_id>/note/", detail_views.note, name="note_discrepancy"),
    path("<int:discrepancy_id>/outcome/", detail_views.decide, name="decide_discrepancy"),
    path("<int:discrepancy_id>/accept/", detail_views.accept, name="accept_suggestion"),
    path("<int:discrepancy_id>/record/", detail_views.record, name="record_line"),
    path("<int:discrepancy_id>/approve/", detail_views.approve, name="approve_outcome"),
    path("<int:discrepancy_id>/reject/", detail_views.reject, name="reject_outcome"),
]
