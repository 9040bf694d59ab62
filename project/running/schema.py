"""Brings the database up to date. The command line imports this before Django is set up."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.core.management import call_command
from django.core.management.sql import emit_post_migrate_signal
from django.db import Error as DatabaseError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_LOCK = "hashtext('payoutdesk migrations')"


@contextmanager
def schema_lock() -> Iterator[None]:
    """Held by a migration or a restore. A command that starts meanwhile waits for it."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory_lock({_LOCK})")
        try:
            yield
        finally:
            with suppress(DatabaseError):  # a lost connection has let go already, and its first error says why
                cursor.execute(f"SELECT pg_advisory_unlock({_LOCK})")


@schema_lock()
def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


@schema_lock()
def migrate() -> None:
    """The roles are made even with nothing to apply, in case a kill came before them."""
    if is_migrated():
        # `migrate` would first rebuild every model from the migrations, which takes most of its time.
        emit_post_migrate_signal(verbosity=0, interactive=False, db=connection.alias)
    else:
        sys.stderr.write("Migrating the database.\n")
        call_command("migrate", verbosity=0, interactive=False)
