"""Statements as an import stores them, so that a test can give any balances and any kinds of line."""

from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import uuid4

import polars as pl

from partners.models import Partner
from payouts import models
from payouts.base import clock
from payouts.imports.frames import LEDGER_ROWS
from payouts.models.ledger import FROM_THE_API
from payouts.reconcile.coverage import calendar_of
from payouts.reconcile.ledger.matching import match_ledger
from payouts.reconcile.ledger.storing import pair_with_stored, store_entries
from payouts.reconcile.lines import next_open_months
from payouts.reconcile.months.figures import MonthFigures

MARCH, APRIL, MAY = (f"/reconciliation/months/2025-{month:02}/main/ZMW/" for month in (3, 4, 5))


def day(text):
    return date.fromisoformat(f"2025-{text}")


def moment(text):
    return datetime.fromisoformat(f"2025-{text}").replace(tzinfo=UTC)


def line(on, kind, amount, fee=0, **more):
    status = "matched" if kind in ("payment", "return") else "recorded"
    return {"day": day(on), "kind": kind, "amount": Decimal(amount), "fee": Decimal(fee), "status": status, **more}


def stored(since, until, *lines, opening=None, closing=None, partner="main", currency="ZMW", account="", **more):
    """It covers the days from `since` to before `until`."""
    statement = models.Statement.objects.create(
        **{"name": f"from-{since}.csv", "state": "imported", "counts": True, "first_day": day(since), **more},
        partner_id=partner,
        file=uuid4(),
        uploaded_at=clock.now(),
    )
    next_open = next_open_months(partner)
    moved = Counter()
    for number, each in enumerate(lines, 1):
        month = next_open.get((currency, dated := each["day"].replace(day=1)), dated)
        common = {"statement": statement, "month": month, "currency": currency}
        models.StatementLine.objects.create(number=number, row=number + 1, **common, **each)
        summed = {name: each[name] for name in ("day", "kind", "status", "amount", "fee")}
        models.LineSum.objects.create(count=1, **common, **summed)
        moved[f"{each['day']:%Y-%m}"] += 0 if each["kind"] in ("failed", "pending") else each["amount"] - each["fee"]
    calendar = calendar_of(Partner.objects.get(slug=partner))
    statement.sections.create(
        account=account,
        currency=currency,
        since=calendar.start_of(day(since)),
        until=calendar.start_of(day(until)),
        opening=opening,
        closing=closing,
        moved=sum(moved.values()),
        moved_by_month={month: str(amount) for month, amount in moved.items()},
    )
    return statement


def discrepancy(on, amount, **more):
    usual = {"partner_id": "main", "kind": "unknown_line", "currency": "ZMW", "opened_at": moment("04-02")}
    return models.Discrepancy.objects.create(day=day(on), amount=amount, **usual | more)


def in_ledger(*entries):
    """Each is a reference, a day, a type and an amount, and may have a currency."""
    rows = [
        {"row": row, "reference": reference, "day": day(on), "type": type_, "amount": Decimal(amount), "currency": code}
        for row, (reference, on, type_, amount, code, *_) in enumerate((*each, "ZMW") for each in entries)
    ]
    store_entries(pair_with_stored(pl.DataFrame(rows, LEDGER_ROWS), FROM_THE_API), FROM_THE_API)
    match_ledger(everything=True)


def mt940(opening, closing, *movements):
    """Each movement is its day, its side and amount, and its reference."""
    rows = [f":61:25{on}{on}{amount}NTRF{reference}" for on, amount, reference in movements]
    return "\n".join([":20:1", ":25:12345", ":28C:1", f":60F:C25{opening}", *rows, f":62F:C25{closing}", "-"]).encode()


def figures(person, path) -> MonthFigures:
    return person.get(path).context["figures"]


def sign(person, path, note=""):
    return person.submit(f"{path}sign-off/", seen=figures(person, path).fingerprint, note=note)


def balance(person, path, section="Balance"):
    """A section of the summary, by item."""
    return {row["Item"]: row["Amount"] for row in person.table(f"{path}summary.csv") if row["Section"] == section}


def notices(person, path):
    return " ".join(words for _, words in person.get(path).context["notices"])
