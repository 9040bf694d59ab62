"""Plain statements, imported in the test's own process."""

from datetime import timedelta

from partners.models import Partner
from payouts import clock
from payouts.reconcile import jobs, results, uploads
from tests.support.desk import observation

COLUMNS = ("reference", "amount", "currency", "date", "status", "fee", "partner_reference")
PAID = {"verdict": "paid"}


def days_ago(days):
    return (clock.now() - timedelta(days=days)).replace(hour=12, minute=0, second=0, microsecond=0)


def sent(desk, reply=PAID, numbers=(1,), *, ago=10, **changes):
    """Watched payouts of some days ago. Returns their ids."""
    return desk.watch(reply, numbers, at=days_ago(ago), **changes)


def row(number=1, *, ago=10, **changes):
    """The line for one that was `sent`."""
    observed = observation(number=number)
    payout, date = observed["payout"], days_ago(ago).date()
    line = {"reference": observed["transfer"], "amount": payout["amount"], "currency": payout["currency"], "date": date}
    return line | {"status": "paid"} | changes


def plain(*rows):
    lines = [COLUMNS, *([str(each.get(name, "")) for name in COLUMNS] for each in rows)]
    return "".join(f"{','.join(line)}\n" for line in lines).encode()


def import_file(data, partner="main", name="statement.csv", **period):
    received = uploads.receive(
        Partner.objects.get(slug=partner), name, [data], uploads.Period(**period), actor="finance"
    )
    jobs.tend_statements()
    received.statement.refresh_from_db()
    assert received.statement.problem != jobs.HIT_A_BUG
    return received.statement


def import_rows(*rows, **more):
    return import_file(plain(*rows), **more)


def withdraw(statement):
    uploads.withdraw(statement, actor="finance", reason="A mistake.")
    jobs.tend_statements()
    statement.refresh_from_db()
    assert statement.state == "withdrawn"


def found(statement):
    """Lines, matches and discrepancies."""
    result = results.public(statement)
    return result["lines"], result["matched"], result["discrepancies"]
