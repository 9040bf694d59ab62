from django.urls import path

from payouts.imports import views

urlpatterns = [
    path("", views.imports, name="imports"),
    path("new/<slug:kind>/", views.upload_file, name="upload_import"),
    path("<int:import_id>/", views.show, name="import"),
    path("<int:import_id>/file/", views.download, name="import_file"),
    path("<int:import_id>/bad-rows.csv", views.bad_rows, name="import_bad_rows"),
    path("<int:import_id>/mapping/", views.map_import, name="map_import"),
    path("<int:import_id>/import/", views.confirm, name="confirm_import"),
    path("<int:import_id>/cancel/", views.cancel, name="cancel_import"),
    path("<int:import_id>/read/", views.read_again, name="read_import_again"),
    path("<int:import_id>/withdraw/", views.withdraw, name="withdraw_import"),
]
