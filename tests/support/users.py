"""Adding and editing users in the admin, and following a sign-in link."""

import lxml.html
from django.contrib.auth.models import Group, User
from django.test import Client

from tests.support.admin import form_on

USERS = "/admin/auth/user/"
PASSWORD = "a long enough pass phrase"


def role(name):
    return Group.objects.get(name=name).pk


def link_on(response):
    return lxml.html.fromstring(response.text).get_element_by_id("link").value


def invite(admin, name, *role_names, **fields):
    """Returns the link."""
    return link_on(admin.post(f"{USERS}add/", {"username": name, "groups": [*map(role, role_names)], **fields}))


def add_user(admin, name, role_name):
    invite(admin, name, role_name)
    return User.objects.get(username=name)


def edit_user(admin, user, **changes):
    """A value of None unticks."""
    path = f"{USERS}{user.pk}/change/"
    return admin.submit(path, **{name: value for name, value in (form_on(admin, path) | changes).items() if value})


def use_link(link, password=PASSWORD):
    """Returns the browser, if the link signed it in."""
    browser, fields = Client(), {"token": link.partition("#")[2], "new_password1": password, "new_password2": password}
    return browser if browser.post("/login/link/", fields).status_code == 302 else None
