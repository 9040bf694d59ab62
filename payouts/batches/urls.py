from django.urls import path

from payouts.batches import views

urlpatterns = [
    path("", views.batches, name="batches"),
    path("new/", views.upload, name="upload_batch"),
    path("template.csv", views.template, {"as_csv": True}, name="batch_template_csv"),
    path("template.xlsx", views.template, {"as_csv": False}, name="batch_template_xlsx"),
    path("<int:batch_id>/", views.show, name="batch"),
    path("<int:batch_id>/export.csv", views.export, {"as_csv": True}, name="batch_export"),
    path("<int:batch_id>/export.xlsx", views.export, {"as_csv": False}, name="batch_export_xlsx"),
    path("<int:batch_id>/mapping/", views.map_columns, name="map_batch"),
    path("<int:batch_id>/submit/", views.submit, name="submit_batch"),
    path("<int:batch_id>/discard/", views.discard, name="discard_batch"),
    path("<int:batch_id>/vouch/", views.vouch, name="vouch_for_batch"),
    path("<int:batch_id>/approve/", views.approve, name="approve_batch"),
    path("<int:batch_id>/withdraw/", views.withdraw, name="withdraw_batch"),
    path("<int:batch_id>/reject/", views.reject, name="reject_batch"),
]
