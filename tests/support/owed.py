"""What is owed, and postings made by hand."""

from decimal import Decimal

from django.http import QueryDict

from payouts.models import Posting
from payouts.owed.filters import select_owed, today
from payouts.owed.report import owed_rows
from payouts.reconcile.discrepancies import postings


def figures(query=""):
    """What is open, recovered and written off, by who owes it and its kind."""
    rows = owed_rows(select_owed(QueryDict(query)).rows)
    names = ("open", "recovered", "written_off")
    return {(row.owed_by, row.kind): tuple(f"{row.figure(name).normalize():f}" for name in names) for row in rows}


def post(finding, kind, amount, **more):
    postings.add([Posting(finding=finding, kind=kind, amount=Decimal(amount), day=today(), **more)], by="finance")
    finding.refresh_from_db()
