from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import path
from django.views.generic import RedirectView

from project.signin import admin_views, by_link, sso, sso_admin, views
from project.signin.first_start import first_start

in_admin = admin.site.admin_view

urlpatterns = [
    path("login/", views.SignIn.as_view(), name="login"),
    path("login/code/", views.code, name="code"),
    path("login/first/", first_start, name="first_start"),
    path("login/link/", by_link.use_link, name="sign_in_link"),
    path("login/sso/", sso.start, name="sso"),
    path("login/sso/callback/", sso.callback, name="sso_callback"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("account/", views.account, name="account"),
    path("account/two-step/", views.enrol, name="enrol"),
    path("account/connect/", views.connect, name="connect"),
    # In place of the admin's own, which would check passwords without throttling.
    path("admin/login/", views.from_the_admin),
    path("admin/password_change/", RedirectView.as_view(pattern_name="account")),
    path("admin/first-steps/", in_admin(admin_views.first_steps), name="first_steps"),
    path("admin/sso/", in_admin(sso_admin.single_sign_on), name="single_sign_on"),
    path("admin/sso/<int:user_id>/confirm/", in_admin(sso_admin.confirm), name="confirm_identity"),
    path("admin/security/", in_admin(admin_views.security), name="security"),
    path("admin/security/lift/", in_admin(admin_views.lift_throttling), name="lift_throttling"),
    path("admin/security/<int:user_id>/reset/", in_admin(admin_views.reset_two_step), name="reset_two_step"),
]
