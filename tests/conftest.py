import os
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection, connections, transaction
from django.test import TransactionTestCase
from hypothesis import settings as hypothesis_settings

from partners.sandbox.twins import TWINS
from payouts.base import clock
from payouts.store.registry import create_installation
from project.home import home
from project.running.servers import Postgres, private_servers
from tests.support.cluster import copy_cluster
from tests.support.desk import Desk
from tests.support.person import Person
from tests.support.sandbox import sandbox_of

HAS_OWN_POSTGRES = not os.environ.get("DATABASE_URL")
# These take half of the time. Longest first, so that no worker is left alone with one at the end.
LONGEST = ("drill", "demo", "looks", "processes", "roles", "backups", "deployment", "monitoring", "upgrade")

hypothesis_settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    places = {f"test_{name}.py": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


@pytest.fixture(scope="session")
def django_db_keepdb(django_db_keepdb):
    return django_db_keepdb or HAS_OWN_POSTGRES


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings_parallel_suffix):
    with pytest.MonkeyPatch.context() as patch:
        if HAS_OWN_POSTGRES:
            copy_cluster(home())
            database = connections.settings["default"]
            database["TEST"]["NAME"] = database["NAME"]
            patch.setitem(Postgres.settings, "fsync", "off")  # the tests that crash a server have their own
        with private_servers():
            yield


@pytest.fixture(scope="session", autouse=True)
def _threads_do_not_keep_connections():
    # The live server has a thread for each request.
    connections.settings["default"]["CONN_MAX_AGE"] = 0


@pytest.fixture(scope="session", autouse=True)
def _tables_are_emptied_quickly():
    # Django's own way truncates every table and makes the roles afresh, which takes longer than most tests.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", lambda _: empty_tables())
        yield


def empty_tables():
    kept = {"django_content_type", "auth_permission", "auth_group", "auth_group_permissions"}
    tables = set(connection.introspection.django_table_names()) - kept
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")  # which switches the triggers off
        cursor.execute("; ".join(f"DELETE FROM {table}" for table in sorted(tables)))
    create_installation()


@pytest.fixture(scope="session")
def sandbox():
    """The sandbox's address."""
    with sandbox_of(TWINS.values()) as address:
        yield address


@pytest.fixture
def desk(transactional_db, sandbox):
    desk = Desk(sandbox)
    yield desk
    desk.stop()


@pytest.fixture
def public_address(live_server, settings):
    """Lets partners call back."""
    settings.PUBLIC_URL = live_server.url
    return live_server.url


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the product's clock forward."""

    def skip(**span):
        before = clock.now
        monkeypatch.setattr(clock, "now", lambda: before() + timedelta(**span))

    return skip


@pytest.fixture
def signed_in(transactional_db):
    def sign_in(role, name=None, **flags):
        user, _ = User.objects.get_or_create(username=name or role, defaults=flags)
        user.groups.add(Group.objects.get(name=role))
        return Person(user)

    return sign_in
