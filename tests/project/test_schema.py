"""Bringing the database up to date at a start."""

import pytest
from django.contrib.auth.models import Group, Permission
from django.db import OperationalError, connection, transaction

from payouts.store import db
from project.running.schema import migrate, schema_lock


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
