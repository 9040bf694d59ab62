"""The company's ledger for the demo's past, with a few losses in it. It ends yesterday, as a nightly export does."""

from datetime import datetime
from io import StringIO
from random import Random

from django.utils import timezone

from partners.codes import EXPONENTS
from payouts.base.calendar import DAY
from payouts.imports import uploads
from payouts.models import Import, ImportKind
from payouts.policy.snapshot import Payout
from payouts.policy.states import State
from project.devtools.demo.statements import LAYOUTS
from project.devtools.samples.company import SamplePayout
from project.devtools.samples.ledger import (
    USUAL_BOOKKEEPING,
    WRONG_BOOKKEEPING,
    Bookkeeping,
    PayoutEnding,
    SampleLedger,
)

LOSSES_BEGIN, LOSSES_END = 28 * DAY, 6 * DAY  # ago
_REFUNDED = (State.FAILED, State.RETURNED)

Sale = tuple[SamplePayout, PayoutEnding]


def sale_of(payout: Payout, partner: str) -> Sale:
    """One that is not over is charged, as a paid one is."""
    amount, at = int(payout.amount.scaleb(EXPONENTS[payout.currency])), timezone.localtime(payout.created_at)
    sold = SamplePayout(payout.reference, amount, payout.currency, partner, at, payout.recipient.name)
    return sold, PayoutEnding.UNPAID if payout.state in _REFUNDED else PayoutEnding.PAID


def upload_ledger(sales: list[Sale], now: datetime) -> None:
    """For the workers to import. Today's live traffic is on a day that it does not cover."""
    today, random = timezone.localdate(now), Random(1)
    lost = SamplePayout("zm-69881", 1_250_00, "ZMW", "", timezone.localtime(now - 9 * DAY), "Chanda Tembo")
    sales = [*sales, (lost, PayoutEnding.NEVER_SENT)]
    recent = [(payout, ending) for payout, ending in sales if LOSSES_END < now - payout.sent_at < LOSSES_BEGIN]
    slips: dict[str, Bookkeeping] = {}
    for ending, wrong in WRONG_BOOKKEEPING.items():
        suited = [each.reference for each, its in recent if its is ending and each.partner in (*LAYOUTS, lost.partner)]
        random.shuffle(suited)
        slips.update(zip(suited, wrong, strict=False))
    ledger = SampleLedger(text := StringIO(), [])
    for payout, ending in sales:
        if payout.sent_at.date() < today:
            slips.get(payout.reference, USUAL_BOOKKEEPING[ending])(ledger, payout)
    ledger.write_until(today)
    upload = Import(kind=ImportKind.LEDGER, name="ledger.csv")
    uploads.receive(upload, [text.getvalue().encode()], actor="finance", asks_first=False)
