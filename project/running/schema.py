"""Brings the database up to date. The command line imports this before Django is set up."""

import sys

from django.core.management import call_command
from django.core.management.sql import emit_post_migrate_signal
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_LOCK = "hashtext('payoutdesk migrations')"


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def migrate() -> None:
    """One command at a time. The roles are made even with nothing to apply, in case a kill came before them."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory_lock({_LOCK})")
        if is_migrated():
            # `migrate` would first rebuild every model from the migrations, which takes most of its time.
            emit_post_migrate_signal(verbosity=0, interactive=False, db=connection.alias)
        else:
            sys.stderr.write("Migrating the database.\n")
            call_command("migrate", verbosity=0, interactive=False)
        cursor.execute(f"SELECT pg_advisory_unlock({_LOCK})")
