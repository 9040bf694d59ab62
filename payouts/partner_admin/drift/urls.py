from django.urls import path

from payouts.partner_admin.drift import views

urlpatterns = [path("drift/", views.drift, name="drift")]
