"""Statements' lines and discrepancies, stored as an import leaves them."""

from datetime import date
from decimal import Decimal
from uuid import uuid4

from payouts import models
from payouts.base import clock
from payouts.reconcile.discrepancies.bulk import advance_discrepancy_actions
from payouts.reconcile.discrepancies.comparison import compare_sides

DAY = date(2026, 3, 14)


def statement(partner="main", name="march.csv", **changes):
    given = {"file": uuid4(), "uploaded_at": clock.now(), "state": "imported", "counts": True} | changes
    return models.Statement.objects.create(partner_id=partner, name=name, **given)


def line(on, payout_id=None, amount="-250.5000", **changes):
    number = on.lines.count() + 1
    given = {"row": number + 1, "day": DAY, "month": DAY.replace(day=1), "kind": "payment", "currency": "ZMW", "fee": 0}
    given |= {"status": "differs", "transfer_number": 1} if payout_id else {"status": "unknown"}
    return on.lines.create(number=number, payout_id=payout_id, amount=Decimal(amount), **given | changes)


def discrepancy(kind, payout_id=None, amount="250.50", **changes):
    given = {"partner_id": "main", "detail": "It disagrees.", "currency": "ZMW", "day": DAY, "opened_at": clock.now()}
    given |= {"payout_id": payout_id, "transfer_number": 1} if payout_id else {}
    return models.Discrepancy.objects.create(kind=kind, amount=Decimal(amount), **given | changes)


def unknown(on, amount="250.50", **changes):
    stored = line(on, amount=f"-{amount}", **changes)
    place = {"statement": on, "line_number": stored.number, "partner_id": on.partner_id}
    return discrepancy("unknown_line", amount=amount, currency=stored.currency, day=stored.day, **place)


def seen(person, it):
    return person.get(it.get_absolute_url()).context["seen"]


def step(person, it, name, **fields):
    """Takes it as from a page that has just been loaded, unless `seen` is given."""
    (fresh,) = compare_sides([models.Discrepancy.objects.get(pk=it.pk)])
    said = person.submit(f"{it.get_absolute_url()}{name}/", **{"seen": fresh.version_token} | fields)
    it.refresh_from_db()
    return said


def listed(person, **query):
    return [sides.discrepancy for sides in person.get("/discrepancies/", query).context["rows"]]


def previewed(person, action, query="", **fields):
    return person.post(f"/discrepancies/bulk/?{query}", {"action": action, **fields}, follow=True).context


def confirm(person, preview, **fields):
    return person.submit(f"{preview['bulk'].get_absolute_url()}confirm/", **fields)


def finish_discrepancy_actions():
    while models.DiscrepancyBulkAction.objects.filter(state="running").exists():
        advance_discrepancy_actions()
