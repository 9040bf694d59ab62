from django.urls import path

from payouts.partner_admin import connection
from payouts.partner_admin import rule_views as rules
from payouts.partner_admin.drift import comparing as drift

urlpatterns = [
    path("partners/replies/", rules.replies, name="replies"),
    path("partners/rules/", rules.rules, name="rules"),
    path("partners/rules/new/", rules.write, name="write_rule"),
    path("partners/rules/<int:rule_id>/", rules.edit, name="edit_rule"),
    path("partners/rules/<int:rule_id>/remove/", rules.remove, name="remove_rule"),
    path("partners/rules/<int:rule_id>/raise/", rules.move_up, name="raise_rule"),
    path("partners/drift/", drift.drift, name="drift"),
    path("partners/<slug:slug>/connection/", connection.connection_test, name="connection_test"),
]
