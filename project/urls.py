from django.conf import settings
from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path, re_path
from django.views.generic import RedirectView

from payouts.alerts import views as alerts
from payouts.api import app as api
from payouts.callbacks import views as callbacks
from payouts.review import actions, views
from payouts.sla import views as sla
from project.health import healthz

admin.site.site_header = admin.site.site_title = "Payout Desk"
admin.site.index_title = "Settings"

urlpatterns = [
    path("", views.payouts, name="home"),
    path("payouts/", views.payouts, name="payouts"),
    path("payouts/<uuid:payout_id>/", views.payout, name="payout"),
    path("payouts/<uuid:payout_id>/<slug:action>/", actions.act, name="act"),
    path("unsure/", views.unsure, name="unsure"),
    path("dead-letters/", views.dead_letters, name="dead_letters"),
    path("approvals/", views.approvals, name="approvals"),
    path("alerts/", alerts.alerts, name="alerts"),
    path("alerts/<int:alert_id>/clear/", alerts.clear, name="clear_alert"),
    path("sla/", sla.sla, name="sla"),
    path("login/", LoginView.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
    re_path("^api/v1/(?P<path>.*)", api.dispatch),
    re_path(r"^callbacks/(?P<slug>[-\w]+)(?:/(?P<token>[-.\w]+))?/?$", callbacks.receive),
    path("favicon.ico", RedirectView.as_view(url=f"{settings.STATIC_URL}desk/icon.svg")),
    path("healthz", healthz),
]
