"""Steps the wall clock that a database shows to the product's processes. The machine's own clock is not touched."""

from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

_CLOCKS = ("clock_timestamp", "statement_timestamp", "transaction_timestamp", "now")


def install(database: psycopg.Connection[Any]) -> None:
    """After migrating. Connections that are opened from then on find these functions before PostgreSQL's own."""
    step(database, 0)
    name = Identifier(database.info.dbname)
    database.execute(SQL("ALTER DATABASE {} SET search_path = public, stepped, pg_catalog").format(name))


def step(database: psycopg.Connection[Any], seconds: float) -> None:
    """From now on the clock is this far ahead of the true time. Below zero it is behind."""
    database.execute("CREATE SCHEMA IF NOT EXISTS stepped")
    function = SQL("""
        CREATE OR REPLACE FUNCTION stepped.{0}() RETURNS timestamptz LANGUAGE sql
        RETURN pg_catalog.{0}() + make_interval(secs => {1})""")
    database.execute(SQL(";").join(function.format(Identifier(clock), seconds) for clock in _CLOCKS))


def remove(database: psycopg.Connection[Any]) -> None:
    database.execute(SQL("ALTER DATABASE {} RESET search_path").format(Identifier(database.info.dbname)))
    database.execute("DROP SCHEMA stepped CASCADE")
