"""The addresses of the alerts and the playbook."""

from django.urls import path

from payouts.alerts import views

urlpatterns = [
    path("alerts/", views.alerts, name="alerts"),
    path("alerts/<int:alert_id>/", views.alert, name="alert"),
    path("alerts/<int:alert_id>/acknowledge/", views.acknowledge, name="acknowledge_alert"),
    path("alerts/<int:alert_id>/hand-back/", views.hand_back, name="hand_back_alert"),
    path("alerts/<int:alert_id>/assign/", views.assign, name="assign_alert"),
    path("alerts/<int:alert_id>/note/", views.note, name="note_alert"),
    path("alerts/<int:alert_id>/clear/", views.clear, name="clear_alert"),
    path("playbook/", views.playbook, name="playbook"),
]
