from django.urls import path

from payouts.sla import frozen, views

urlpatterns = [
    path("", views.all_partners, name="sla"),
    path("partners/<slug:slug>/", views.one_partner, {"template": "sla/partner.html"}, name="partner_sla"),
    path("partners/<slug:slug>/report/", views.one_partner, {"template": "sla/report.html"}, name="report"),
    path("partners/<slug:slug>/report/freeze/", views.freeze_report, name="freeze_report"),
    path("reports/", frozen.frozen_reports, name="frozen_reports"),
    path("reports/<int:report_id>/", frozen.frozen_report, name="frozen_report"),
]
