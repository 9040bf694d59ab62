"""Bringing the database up to date at a start, and the databases that a start refuses."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import Group, Permission
from django.core.management import CommandError
from django.db import OperationalError, connection, transaction

from payouts.store import db
from project.devtools.harness import wait_for
from project.running import poolers, schema
from project.running.schema import migrate, schema_lock
from tests.support.connections import another_connection


def test_a_start_makes_the_roles_that_a_kill_after_the_last_migration_left_out(transactional_db):
    def roles():
        return set(Group.objects.values_list("name", "permissions__codename"))

    before = roles()
    with transaction.atomic():
        Group.objects.all().delete()
        Permission.objects.all().delete()
        migrate()
        after = roles()
        transaction.set_rollback(True)  # the other tests share the roles
    assert after == before
    assert ("operator", None) not in after


def test_a_connection_that_is_lost_under_the_lock_is_reported_with_its_cause(transactional_db):
    with pytest.raises(OperationalError, match="administrator command"), schema_lock():
        db.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    connection.close()


def test_a_database_that_a_newer_version_has_migrated_is_refused(transactional_db):
    with transaction.atomic():
        db.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('payouts', '9999_later', now())")
        with pytest.raises(CommandError, match=r"newer version.*payouts\.9999_later"):
            migrate()
        transaction.set_rollback(True)


def test_nothing_is_migrated_beside_an_older_version_but_a_command_that_awaits_it_is_no_bar(
    transactional_db, monkeypatch
):
    migrated = []
    monkeypatch.setattr(schema, "is_migrated", lambda: False)
    monkeypatch.setattr(schema, "call_command", lambda name, **_: migrated.append(name))
    monkeypatch.setattr(schema, "LEAVING_SECONDS", 0)
    with another_connection(application_name="Payout Desk") as other, ThreadPoolExecutor(1) as thread:
        with pytest.raises(CommandError, match="an older one is using it: Payout Desk"):
            migrate()
        assert migrated == []
        with schema_lock():
            thread.submit(other.execute, f"SELECT pg_advisory_xact_lock({schema._LOCK})")
            wait_for(lambda: db.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
            migrate()
    assert migrated == ["migrate"]


def test_clients_that_share_a_session_are_told_from_those_with_their_own(transactional_db):
    poolers.require_own_sessions()
    with another_connection() as first, another_connection() as second:
        assert poolers.keep_their_sessions(first, second)
        assert not poolers.keep_their_sessions(first, first.cursor())
