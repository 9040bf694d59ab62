"""The running app's user, on the private server and by the manual's steps, works but cannot empty the audit log."""

import re
from uuid import uuid4

import pytest
from django.core.management import CommandError
from django.db import DatabaseError, transaction

from payouts.audit import log as audit
from payouts.models import AuditEntry
from payouts.store import db
from project.devtools.harness import CHECKOUT
from project.home import APP_USER, OWNER_USER
from project.running.schema import require_may_migrate
from tests.conftest import HAS_OWN_POSTGRES

WAYS_TO_EMPTY = [
    "DELETE FROM payouts_auditentry",
    "TRUNCATE payouts_auditentry",
    "ALTER TABLE payouts_auditentry DISABLE TRIGGER USER",
    "ALTER TABLE payouts_auditentry RENAME TO old",
    "DROP TABLE payouts_auditentry",
    "DROP FUNCTION payouts_refuse CASCADE",
    "DROP SCHEMA public CASCADE",
    "DELETE FROM pg_trigger",
    "SET session_replication_role = replica",
]


@pytest.fixture(params=["outside", *["private"] * HAS_OWN_POSTGRES])
def as_the_app(request):
    request.getfixturevalue("db")  # whose transaction is rolled back, and the new user with it
    user = APP_USER
    if request.param == "outside":
        user = f"app_{uuid4().hex}"
        (steps,) = re.findall(r"```sql\n(.*?)```", (CHECKOUT / "docs/deployment.md").read_text(), re.DOTALL)
        db.execute(steps.replace(APP_USER, user).replace(f"ROLE {OWNER_USER} ", "ROLE current_user "))
    db.execute("CREATE TABLE payouts_later (id serial)")
    db.execute(f"SET LOCAL ROLE {user}")


def test_the_app_adds_to_the_audit_log_and_cannot_empty_it(as_the_app):
    audit.record("someone", "command.run", "kept")
    for sql in WAYS_TO_EMPTY:
        with pytest.raises(DatabaseError, match=r"append-only|permission denied|must be owner"), transaction.atomic():
            db.execute(sql)
    assert AuditEntry.objects.filter(subject="kept").exists()
    with pytest.raises(CommandError, match="Run payoutdesk migrate"):
        require_may_migrate()

    db.execute("INSERT INTO payouts_later SELECT FROM generate_series(1, 3)")
    db.analyze("payouts_later", "id")
    assert db.execute("SELECT reltuples FROM pg_class WHERE relname = 'payouts_later'") == [(3,)]
    db.analyze("payouts_facets")
