"""The entry point of `manage.py` and `payoutdesk`. It has the servers running for as long as a command needs them."""

import atexit
import gc
import io
import os
import signal
import sys

import django
from django.core.management import CommandError, execute_from_command_line
from django.db import OperationalError
from django.db.migrations.exceptions import MigrationSchemaMissing

from project.home import home, throwaway_home
from project.running.poolers import require_own_sessions
from project.running.schema import is_migrated, migrate, require_may_migrate, schema_lock
from project.running.servers import private_servers

NEED_NO_SERVERS = {"help", "version", "check", "explainreply", "monitoring", "readstatement", "sandbox", "test"}
MIGRATE_FIRST = {
    "serve",
    "loadpartners",
    "claim",
    "createapikey",
    "confirmapikey",
    "erase",
    "explainreply",
    "exportperson",
    "fetchstatements",
    "importbatch",
    "importhistory",
    "importledger",
    "importobservations",
    "owed",
    "rebuildsla",
    "reconcile",
    "createsuperuser",
    "resetsignin",
    "rotatekey",
    "startrecovery",
}
RUN_OFTEN = {
    "claim",
    "reconcile",
    "fetchstatements",
    "importbatch",
    "importhistory",
    "importledger",
    "owed",
}  # and need no roles, which migrating would renew
# They run the product, or act on a database that may not be ours yet. Every other command goes in the audit log.
NOT_LOGGED = {"serve", "worker", "demo", "migrate", "restore"}
GC_ALLOCATIONS = 50_000  # at Python's 700, a batch in flight is scanned again and again


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "project.settings"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # results hold people's names, whatever the locale
    gc.set_threshold(GC_ALLOCATIONS)
    atexit.register(gc.freeze)  # or collecting all that was imported takes a fifth of a short command's time
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    names_a_partner = command == "explainreply" and any(each.startswith("--p") for each in sys.argv)
    only_writes_samples = command == "demo" and any(each.startswith("--sa") for each in sys.argv)
    needs_no_servers = (command in NEED_NO_SERVERS and not names_a_partner) or only_writes_samples
    if needs_no_servers or {"-h", "--help", "--version"} & set(sys.argv):
        execute_from_command_line()
        return
    # The audit log names this where no user made a change.
    os.environ["PGAPPNAME"] = "Payout Desk" if command == "runpart" else f"payoutdesk {command}"
    if command == "demo":
        _leave_real_data_alone()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if command == "drill":
            with throwaway_home():
                execute_from_command_line()
            return
        if command == "runpart":  # each part takes the servers itself
            os.environ["PAYOUTDESK_IS_PART"] = "1"
            execute_from_command_line()
            return
        with private_servers():
            if os.environ.get("DATABASE_URL"):
                require_own_sessions()
            if command == "migrate":
                _migrate_by_hand()
                return
            if command in MIGRATE_FIRST:
                _prepare_database(command)
            if command not in NOT_LOGGED and "--dry-run" not in sys.argv:
                _log(command)
            execute_from_command_line()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except CommandError as error:
        sys.exit(str(error))
    except OperationalError as error:
        sys.exit(f"The database is not available: {error}")
    except MigrationSchemaMissing as error:
        sys.exit(f"The user in DATABASE_URL must own the database, or its owner must first run migrate. {error}")


def _prepare_database(command: str) -> None:
    django.setup()
    from payouts.recovery.actions import start_if_restored  # models can be imported only now

    if command not in RUN_OFTEN or not is_migrated():
        migrate()
    start_if_restored()


def _migrate_by_hand() -> None:
    """Django's own command, with the refusals of a start."""
    django.setup()
    with schema_lock():
        if not is_migrated() and not {"--plan", "--check"} & set(sys.argv):
            require_may_migrate()
        execute_from_command_line()


def _log(command: str) -> None:
    django.setup()
    from payouts.audit.log import record_command

    record_command(command)


def _leave_real_data_alone() -> None:
    os.environ["PAYOUTDESK_HOME"] = str(home() / "demo")
    os.environ.setdefault("PAYOUTDESK_LOG_LEVEL", "warning")
    for name in ("DATABASE_URL", "REDIS_URL", "PAYOUTDESK_URL"):
        os.environ.pop(name, None)
