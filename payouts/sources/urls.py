from django.contrib.admin import site
from django.urls import path

from payouts.sources import admin, views

urlpatterns = [
    path("reconciliation/sources/", views.sources, name="sources"),
    path("reconciliation/sources/<int:source_id>/", views.show, name="source"),
    path("reconciliation/sources/<int:source_id>/test/", views.ask_for_test, name="test_source"),
    path("reconciliation/sources/<int:source_id>/fetch/", views.ask_for_fetch, name="fetch_source"),
    path("admin/partners/partner/<slug:slug>/sources/add/", site.admin_view(admin.add), name="add_source"),
    path("admin/sources/<int:source_id>/", site.admin_view(admin.change), name="change_source"),
    path("admin/sources/<int:source_id>/remove/", site.admin_view(admin.remove), name="remove_source"),
]
