from django.urls import path

from payouts.partner_admin import connection, drift
from payouts.partner_admin import rule_views as rules

urlpatterns = [
    path("partners/replies/", rules.replies, name="replies"),
    path("partners/rules/", rules.rules, name="rules"),
    path("partners/rules/new/", rules.add_rule, name="write_rule"),
    path("partners/rules/<int:rule_id>/", rules.edit_rule, name="edit_rule"),
    path("partners/rules/<int:rule_id>/remove/", rules.remove_rule, name="remove_rule"),
    path("partners/rules/<int:rule_id>/raise/", rules.move_rule_up, name="raise_rule"),
    path("partners/drift/", drift.drift, name="drift"),
    path("partners/<slug:slug>/connection/", connection.connection_test, name="connection_test"),
]
