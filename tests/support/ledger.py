"""Ledger entries, by the API and in plain files."""

import json
from decimal import Decimal
from io import StringIO

from django.core.management import call_command

from payouts.models import Discrepancy
from payouts.reconcile.ledger.matching import match_ledger
from tests.support.statements import days_ago

COLUMNS = ("reference", "amount", "currency", "date", "type", "id")


def entry(type_, reference, amount="250.50", *, ago=10, **changes):
    """A number stands for the reference of that watched payout."""
    reference = f"theirs-{reference}" if isinstance(reference, int) else reference
    day = days_ago(ago).date().isoformat()
    return {"reference": reference, "amount": amount, "currency": "ZMW", "date": day, "type": type_} | changes


def charge(*given, **changes):
    return entry("charge", *given, **changes)


def refund(*given, **changes):
    return entry("refund", *given, **changes)


def refunded(reference, **changes):
    return charge(reference, **changes), refund(reference, **changes)


def post_entries(desk, *entries):
    """Returns each one's status."""
    return [each["status"] for each in desk.post("/ledger-entries", {"entries": entries}).json()["results"]]


def book(desk, *entries):
    assert set(post_entries(desk, *entries)) == {201}
    match_ledger()


def import_ledger(folder, *entries):
    lines = [COLUMNS, *([each.get(name, "") for name in COLUMNS] for each in entries)]
    file, printed = folder / "ledger.csv", StringIO()
    file.write_text("".join(f"{','.join(line)}\n" for line in lines))
    call_command("importledger", file, "--json", stdout=printed, stderr=StringIO())
    return json.loads(printed.getvalue())


def open_findings():
    found = Discrepancy.objects.filter(closed_at=None, ledger_reference__gt="")
    return {each.ledger_reference: (each.kind, f"{Decimal(each.amount):.2f}") for each in found}
