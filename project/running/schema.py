import sys

from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_LOCK = "hashtext('payoutdesk migrations')"


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def migrate() -> None:
    """One command at a time. It runs even with nothing to apply, in case a kill came before the roles were made."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory_lock({_LOCK})")
        if not is_migrated():
            sys.stderr.write("Migrating the database.\n")
        call_command("migrate", verbosity=0, interactive=False)
        cursor.execute(f"SELECT pg_advisory_unlock({_LOCK})")
