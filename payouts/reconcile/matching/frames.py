"""Moves data frames out of PostgreSQL and into it, and reads stored lines back into one."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl
from django.db import connection
from psycopg import Copy

from payouts.reconcile.formats.contents import LINES

LINE = ["statement_id", "number"]
STORED = pl.Schema(
    {
        "statement_id": pl.Int64(),
        "number": pl.Int32(),
        **{name: kind for name, kind in LINES.items() if name != "section"},
        "our_account": pl.String(),
        "is_marked_return": pl.Boolean(),
        "status": pl.String(),
        "payout_id": pl.String(),
        "transfer_number": pl.Int32(),
    }
)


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


def without_erased(rows: pl.DataFrame) -> pl.DataFrame:
    """A line or a status does not bring back the personal data of a payout that was erased."""
    first, last = rows.select(pl.min("payout_id"), last=pl.max("payout_id")).row(0)
    sql = "SELECT id FROM payouts_payout WHERE course ? 'erased_at' AND id BETWEEN %(first)s AND %(last)s"
    erased = fetch(sql, {"first": first, "last": last}, pl.Schema({"id": pl.String()}))["id"]
    if erased.is_empty():
        return rows
    may_stay = ~pl.col("payout_id").is_in(erased.implode()).fill_null(False)
    return rows.with_columns(pl.when(may_stay).then(name).alias(name) for name in ("account", "text"))


def copy_into(table: str, frame: pl.DataFrame) -> None:
    data, columns = io.BytesIO(), ", ".join(f'"{name}"' for name in frame.columns)
    frame.write_csv(data, include_header=False)
    with _copying(f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)") as copy:
        copy.write(data.getbuffer())


def stored_lines(partner: str, condition: str, parameters: Mapping[str, object]) -> pl.DataFrame:
    """Those that count, with their statement's `layout`. The condition may use `l` and `s`."""
    sql = f"""
        SELECT {", ".join(f"l.{name}" for name in STORED)}, s.layout
        FROM payouts_statement AS s JOIN payouts_line AS l ON l.statement_id = s.id
        WHERE s.partner = %(partner)s AND s.counts AND {condition}"""
    return fetch(sql, {"partner": partner, **parameters}, pl.Schema({**STORED, "layout": pl.String()})).sort(LINE)


@contextmanager
def _copying(sql: str, parameters: Mapping[str, object] | None = None) -> Iterator[Copy]:
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(sql, parameters) as copy:
        yield copy
