from django.urls import path

from payouts.comparison import views

urlpatterns = [path("", views.compare, name="compare")]
