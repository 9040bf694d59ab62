"""A request's permissions are read by our own query, which must agree with Django's."""

from django.contrib.auth.models import Group, Permission, User

from payouts.roles import ROLES


def test_a_request_has_the_permissions_that_django_would_give_it(signed_in):
    people = [*map(signed_in, ROLES), signed_in("viewer", "root", is_superuser=True), signed_in("viewer", "mixed")]
    people[-1].user.groups.add(Group.objects.get(name="manager"))
    people[-1].user.user_permissions.add(Permission.objects.get(codename="change_user"))
    for person in people:
        expected = User.objects.get(pk=person.user.pk).get_all_permissions()
        assert person.get("/healthz").wsgi_request.user.get_all_permissions() == expected, person.user


def test_a_permission_that_is_taken_away_is_gone_at_the_next_request(signed_in):
    person = signed_in("manager")
    assert person.get("/audit/").status_code == 200
    person.user.groups.clear()
    assert person.get("/audit/").status_code == 403
