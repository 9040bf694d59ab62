from django.urls import path

from payouts.owed import views

urlpatterns = [
    path("owed/", views.owed, name="owed"),
    path("owed/lines/", views.lines, name="owed_lines"),
    path("owed/workbook.xlsx", views.workbook, name="owed_workbook"),
]
