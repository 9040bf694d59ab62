"""Opens the databases that releases wrote. `tests/releases/README.md` says what they hold."""

import json
import subprocess
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from uuid import uuid4

import msgspec
from django.db import connection
from psycopg.conninfo import make_conninfo

from partners.sandbox.books import Books, Entry
from payouts.store import db
from project.running.servers import postgres_program

RELEASES = Path(__file__).parent.parent / "releases"

_KEY_COLUMNS = """
    SELECT c.relname::text, array_agg(a.attname::text) FROM pg_index AS i JOIN pg_class AS c ON c.oid = i.indrelid
    JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attnum = ANY(i.indkey)
    WHERE i.indisprimary AND c.relnamespace = 'public'::regnamespace GROUP BY 1
"""
# As the release marked its database. Left as it is in the file, it would make the upgrade look like a restore.
# The feed goes by transaction ids, of which this cluster may have used fewer than the release's had.
_MARK = """
    UPDATE payouts_installation SET feed_epoch = feed_epoch + 1000000, database_mark = (
        SELECT concat_ws(' ', system_identifier, timeline_id, 'payouts_installation'::regclass::oid)
        FROM pg_control_system(), pg_control_checkpoint());
"""


class Release:
    def __init__(self, version):
        self.folder = RELEASES / version
        self.outside = json.loads((self.folder / "outside.json").read_text())
        self.written_at = datetime.fromisoformat(self.outside["written_at"])

    def vendors_books(self, *, later=False):
        """As they were at the backup or, with `later`, once the release had gone on paying."""
        opened = {}
        for slug, entries in self.outside["transfers"].items():
            listed = msgspec.convert([*entries, *self.outside["later_transfers"][slug] * later], list[Entry])
            opened[slug] = Books(slug)
            opened[slug].entries = {entry.reference: entry for entry in listed}
        return opened

    def load(self, sandbox):
        """As if the release had always run in this database, and against this sandbox."""
        script = (self.folder / "database.sql").read_text().replace(self.outside["sandbox"], sandbox)
        given = {name: value for name, value in connection.get_connection_params().items() if type(value) in (str, int)}
        command = [postgres_program("psql"), "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-"]
        script += f"RESET search_path; {_MARK}"
        done = subprocess.run([*command, make_conninfo(**given)], input=script, text=True, capture_output=True)
        assert not done.returncode, done.stderr

    def move_to(self, sandbox):
        """For a backup, whose text cannot be changed before it is loaded."""
        for table, column in (("partners_partner", "base_url"), ("payouts_endpoint", "url")):
            db.execute(f"UPDATE {table} SET {column} = replace({column}, $1, $2)", [self.outside["sandbox"], sandbox])


@contextmanager
def empty_database():
    """Every connection of this process goes to it meanwhile."""
    name, usual = f"released_{uuid4().hex}", connection.settings_dict["NAME"]
    db.execute(f"CREATE DATABASE {name}")
    try:
        connection.close()
        connection.settings_dict["NAME"] = name
        yield
    finally:
        connection.close()
        connection.settings_dict["NAME"] = usual
        db.execute(f"DROP DATABASE {name} WITH (FORCE)")


def key_columns():
    return dict(db.execute(_KEY_COLUMNS))


def rows_of(tables):
    """By table, then by the values of the columns that `tables` gives as its key."""
    present, rows = key_columns(), {}
    for table, columns in tables.items():
        listed = db.execute(f"SELECT to_jsonb(t)::text FROM {table} AS t") if table in present else []
        decoded = (json.loads(text, parse_float=str) for (text,) in listed)  # a number keeps its own digits
        rows[table] = {tuple(row.get(column) for column in columns): row for row in decoded}
    return rows


def lost(before, after, path):
    """The path of each value that `after` lacks, or has changed. It may have more."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            yield from lost(value, after[key], f"{path}.{key}") if key in after else [f"{path}.{key}"]
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for pair in zip(before, after, strict=True):
            yield from lost(*pair, path)
    elif before != after:
        yield path


def unread(stored, struct, path):
    """The path of each value in some stored JSON that the struct drops. A struct ignores an unknown key."""
    return lost(stored, _spelt_out(msgspec.convert(stored, struct)), path)


def _spelt_out(value):
    """As JSON, with the defaults that a struct may leave out."""
    if isinstance(value, msgspec.Struct):
        value = dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
    if isinstance(value, dict):
        return {key: _spelt_out(each) for key, each in value.items()}
    return list(map(_spelt_out, value)) if isinstance(value, list | tuple) else msgspec.to_builtins(value)
