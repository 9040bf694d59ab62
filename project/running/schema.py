"""Brings the database up to date. The command line imports this before Django is set up."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from django.core.management import CommandError, call_command
from django.core.management.sql import emit_post_migrate_signal
from django.db import Error as DatabaseError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

_LOCK = "hashtext('payoutdesk migrations')"
LEAVING_SECONDS = 3.0  # for a process that has just stopped to go, and one that has just started to reach the lock

_OTHER_OWNER = """
    SELECT pg_get_userbyid(relowner) FROM pg_class
    WHERE oid = to_regclass('django_migrations') AND NOT pg_has_role(relowner, 'USAGE')
"""
# Ours that are not waiting for the lock, as the other command of a first start is.
_RUNNING = """
    SELECT DISTINCT concat_ws(' at ', application_name, host(client_addr))
    FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND application_name ~* '^payout ?desk'
        AND pid NOT IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND pid IS NOT NULL)
    ORDER BY 1
"""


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
    """Refuses a database that a newer version has migrated."""
    executor = MigrationExecutor(connection)
    refuse_newer("The database", executor.loader.applied_migrations, executor.loader)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def refuse_newer(what: str, applied: Iterable[tuple[str, str]], loader: MigrationLoader) -> None:
    """This version would drop what it does not know of a payout, the next time that it wrote one."""
    ours = [each for each in applied if each[0] in loader.migrated_apps]
    if unknown := sorted(".".join(each) for each in ours if each not in loader.disk_migrations):
        raise CommandError(
            f"{what} is from a newer version of Payout Desk: it has the migration {unknown[-1]}. "
            "Install that version, or restore a backup from before the upgrade."
        )


def require_may_migrate() -> None:
    """Whatever is at work on a database that is behind this version is an older version."""
    deadline = time.monotonic() + LEAVING_SECONDS
    with connection.cursor() as cursor:
        for (owner,) in cursor.execute(_OTHER_OWNER).fetchall():
            raise CommandError(
                "This version must migrate the database, and the user in DATABASE_URL does not own its tables. "
                f"Run payoutdesk migrate with a DATABASE_URL for the user {owner}, and try again."
            )
        while running := cursor.execute(_RUNNING).fetchall():
            if time.monotonic() > deadline:
                raise CommandError(
                    "This version must migrate the database, but an older one is using it: "
                    f"{', '.join(name for (name,) in running)}. "
                    "Stop serve and every worker, and try again. Nothing was changed."
                )
            time.sleep(0.1)


@schema_lock()
def migrate() -> None:
    """The roles are made even with nothing to apply, in case a kill came before them."""
    if is_migrated():
        # `migrate` would first rebuild every model from the migrations, which takes most of its time.
        emit_post_migrate_signal(verbosity=0, interactive=False, db=connection.alias)
    else:
        require_may_migrate()
        sys.stderr.write("Migrating the database.\n")
        call_command("migrate", verbosity=0, interactive=False)
