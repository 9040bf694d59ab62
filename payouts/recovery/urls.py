from django.urls import path

from payouts.recovery import views

urlpatterns = [
    path("", views.overview, name="recovery"),
    path("start/", views.start, name="start_recovery"),
    path("end/", views.end, name="end_recovery"),
    path("<slug:slug>/rule-out/", views.rule_out, name="rule_out"),
]
