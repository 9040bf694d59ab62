from django.urls import path

from payouts.partner_admin.rules import views

urlpatterns = [
    path("replies/", views.replies, name="replies"),
    path("rules/", views.rules, name="rules"),
    path("rules/new/", views.write, name="write_rule"),
    path("rules/<int:rule_id>/", views.edit, name="edit_rule"),
    path("rules/<int:rule_id>/remove/", views.remove, name="remove_rule"),
    path("rules/<int:rule_id>/raise/", views.move_up, name="raise_rule"),
]
