from django.urls import path

from payouts.reconcile.overview import views

urlpatterns = [path("reconciliation/", views.overview, name="reconciliation")]
