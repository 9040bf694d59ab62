"""Dumps and loads the database with PostgreSQL's own programs."""

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from django.core.management import CommandError
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from psycopg.conninfo import make_conninfo

from payouts.store import db
from project.running.schema import refuse_newer
from project.running.servers import postgres_program

OUR_TABLE = "payouts_installation"

# Whatever a newer version added goes too. The dump makes the extension only if it is not there.
_EMPTYING = """
    SELECT format('DROP TABLE IF EXISTS %I CASCADE;', tablename) FROM pg_tables WHERE schemaname = current_schema()
        AND tablename ~ '^(auth|django|partners|payouts)_'
    UNION ALL
    SELECT format('DROP FUNCTION IF EXISTS %s CASCADE;', oid::regprocedure) FROM pg_proc WHERE proname ~ '^payouts_'
"""
_OTHERS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND application_name ~* '^payout ?desk'
"""


def dump(file: Path) -> None:
    """Of one moment, while the product runs. The file appears whole or not at all, and only its owner can read it."""
    if file.exists():
        raise CommandError(f"{file} exists already. Give a new name.")
    try:
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.") as draft:
            _run("pg_dump", "--format=custom", "--compress=1", _address(), stdout=draft)
            os.fsync(draft.fileno())
            os.link(draft.name, file)
    except OSError as error:
        raise CommandError(f"Cannot write {file}: {error.strerror}.") from None


def check_is_ours(file: Path) -> None:
    if not file.is_file():
        raise CommandError(f"There is no file {file}.")
    if OUR_TABLE not in _run("pg_restore", "--list", str(file.absolute()), stdout=subprocess.PIPE):
        raise CommandError(f"{file} is not a backup of Payout Desk.")
    migrations = ["--data-only", "--table=django_migrations", "--file=-", str(file.absolute())]
    applied = re.findall(r"^\d+\t(\w+)\t(\w+)\t", _run("pg_restore", *migrations, stdout=subprocess.PIPE), re.MULTILINE)
    refuse_newer(str(file), applied, MigrationLoader(None))


def has_records() -> bool:
    return OUR_TABLE in connection.introspection.table_names()


def is_in_use() -> bool:
    return db.execute(_OTHERS) != [(0,)]


def load(file: Path) -> None:
    """In one transaction, which commits only once the whole file has been read. Until then nothing has changed."""
    emptying = "\n".join(statement for (statement,) in db.execute(_EMPTYING))
    command = [_program("psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", _address()]
    with tempfile.TemporaryFile("w+") as errors:
        options: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": errors, "env": _environment()}
        # A broken pipe means that psql has failed, which is reported below.
        with suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, **options) as psql:
            assert psql.stdin
            psql.stdin.write(f"BEGIN; SET client_min_messages = error; {emptying}\n".encode())
            plain = ["--no-owner", "--no-privileges", "--no-comments", "--no-tablespaces", "--file=-"]
            reading = [_program("pg_restore"), *plain, str(file.absolute())]
            if was_read := subprocess.run(reading, stdout=psql.stdin, stderr=errors).returncode == 0:
                psql.stdin.write(b"COMMIT;\n")
        if psql.returncode or not was_read:
            errors.seek(0)
            raise CommandError(f"{file} could not be loaded, and nothing was changed.\n{errors.read(2000)}")


def _run(name: str, *arguments: str, stdout: IO[bytes] | int) -> str:
    command = [_program(name), *arguments]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=_environment(), text=True)
    if done.returncode:
        raise CommandError(done.stderr.strip())
    return done.stdout or ""


def _program(name: str) -> str:
    """Of the server's own version, where that is installed."""
    connection.ensure_connection()
    return postgres_program(name, str(connection.connection.info.server_version // 10_000))


def _address() -> str:
    given = connection.get_connection_params()
    plain = {name: value for name, value in given.items() if isinstance(value, str | int) and name != "password"}
    return f"--dbname={make_conninfo('', **plain)}"


def _environment() -> dict[str, str]:
    """The password stays off the command line, which other users can read."""
    password = connection.settings_dict["PASSWORD"]
    return os.environ | ({"PGPASSWORD": password} if password else {})
