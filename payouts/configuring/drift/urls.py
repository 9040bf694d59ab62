from django.urls import path

from payouts.configuring.drift import views

urlpatterns = [path("drift/", views.drift, name="drift")]
