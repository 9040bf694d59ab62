"""Moves data frames out of PostgreSQL and into it."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl
from django.db import connection
from psycopg import Copy


def fetch(sql: str, parameters: Mapping[str, object], schema: pl.Schema) -> pl.DataFrame:
    """`sql` has `%(name)s` placeholders, and gives the schema's columns in its order."""
    data = io.BytesIO()
    with _copying(f"COPY ({sql}) TO STDOUT (FORMAT csv)", parameters) as copy:
        data.writelines(copy)
    flags = [name for name, kind in schema.items() if kind == pl.Boolean]
    frame = pl.read_csv(
        data.getvalue(), has_header=False, raise_if_empty=False, schema={**schema, **dict.fromkeys(flags, pl.String())}
    )
    return frame.with_columns(pl.col(flags) == "t")


def copy_into(table: str, frame: pl.DataFrame) -> None:
    data, columns = io.BytesIO(), ", ".join(f'"{name}"' for name in frame.columns)
    frame.write_csv(data, include_header=False)
    with _copying(f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)") as copy:
        copy.write(data.getbuffer())


@contextmanager
def _copying(sql: str, parameters: Mapping[str, object] | None = None) -> Iterator[Copy]:
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(sql, parameters) as copy:
        yield copy
