import os
import warnings
from datetime import timedelta

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.db import connection, connections, transaction
from django.test import TransactionTestCase
from hypothesis import settings as hypothesis_settings

from partners.sandbox.twins import TWINS
from payouts.base import clock
from payouts.dispatch.rerouting import forget_offers
from payouts.health.reading import forget_health
from payouts.store.registry import create_installation
from project.home import home
from project.running.servers import Postgres, private_servers
from tests.support.cluster import copy_cluster
from tests.support.connections import reuse_connections
from tests.support.desk import Desk
from tests.support.person import Person
from tests.support.sandbox import sandbox_of
from tests.support.templates import undefined_in_templates  # noqa: F401 (every test uses it)

HAS_OWN_POSTGRES = not os.environ.get("DATABASE_URL")
# The files and folders whose tests take longest, most of it in other processes. Each row starts on a worker of its own.
STARTED_FIRST = (
    ("project/devtools/test_drill.py", "project/test_backups.py", "pages/test_monitoring.py", "test_query_budgets.py"),
    ("project/test_processes.py", "project/test_deployment.py", "test_upgrade.py", "test_roles.py", "test_openapi.py"),
    ("browser/test_demo.py", "browser/test_looks.py", "browser/"),
)
# Nothing here outlasts the run. The tests that crash a server have their own.
NOT_DURABLE = {"fsync": "off", "full_page_writes": "off", "wal_level": "minimal", "max_wal_senders": "0"}

admin.autodiscover()  # as the URLs do, so that a test of every admin page finds them whatever ran before it
hypothesis_settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """xdist gives each worker an equal run of the list, and one that has finished takes from the end of another's.
    So each run begins with long tests and ends with short ones."""
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    firsts, rest = [[] for _ in range(workers)], list(items)
    for place, paths in enumerate(STARTED_FIRST):
        for path in paths:
            firsts[place % workers] += [item for item in rest if path in item.nodeid]
            rest = [item for item in rest if path not in item.nodeid]
    ordered = []
    for place, first in enumerate(firsts):
        room = max((len(items) - len(ordered)) // (workers - place) - len(first), 0)
        ordered += first + rest[:room]
        rest = rest[room:]
    items[:] = ordered + rest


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
            patch.setattr(Postgres, "settings", Postgres.settings | NOT_DURABLE)
            reuse_connections(patch)
        else:  # a connection that a thread of the live server had kept would stop the database being dropped
            connections.settings["default"]["CONN_MAX_AGE"] = 0
        with private_servers():
            yield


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
    forget_health()
    forget_offers()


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


@pytest.fixture(scope="session")
def identity_provider():
    with warnings.catch_warnings(record=True):  # importing Authlib would switch its own warnings on
        from tests.support.identity_provider import running_provider  # here, since few workers need it

    with running_provider() as provider:
        yield provider


@pytest.fixture
def sso(identity_provider, transactional_db, settings):
    """Single sign-on is set up, and each role is mapped to the group of its name, in the plural."""
    identity_provider.set_up(settings)
    return identity_provider


@pytest.fixture
def quick_passwords(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture
def signed_in(transactional_db):
    def sign_in(role, name=None, **flags):
        user, _ = User.objects.get_or_create(username=name or role, defaults=flags)
        user.groups.add(Group.objects.get(name=role))
        return Person(user)

    return sign_in
