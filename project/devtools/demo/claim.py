"""A claim that the bank has not answered in time."""

from datetime import datetime
from unittest.mock import patch

from django.contrib.auth.models import User
from django.utils import timezone

from partners.models import Partner
from payouts.base import clock
from payouts.base.calendar import DAY
from payouts.models import Company
from payouts.owed.claims import actions, figures, sending
from payouts.reconcile import jobs
from payouts.reconcile.locks import partner_locked
from project.devtools.demo.statements import BANK, LAYOUTS

SENT_AGO = (sending.DAYS_TO_REPLY + 1) * DAY


def send_old_claim(now: datetime) -> None:
    Company.objects.create(
        id=1,
        name="Tuma Pesa Ltd",
        address="12 Cairo Road\nLusaka",
        contact="Finance, ap@tuma.example",
        accounts={slug: f"MERCHANT-{number}" for number, slug in enumerate(LAYOUTS, 71)},
    )
    bank, finance = Partner.objects.get(slug=BANK), User.objects.get(username="finance")
    with partner_locked(BANK, wait_seconds=float("inf")):
        for statement in bank.statements.order_by("id"):
            jobs.advance(statement)
    known_by_then = figures.claimable().filter(day__lt=timezone.localdate(now - SENT_AGO))
    if known_by_then.filter(partner=bank).exists():
        with patch.object(clock, "now", lambda: now - SENT_AGO):
            claim = actions.gather(bank, known_by_then, by=finance)
            sending.mark_as_sent(claim, reply_by=sending.usual_reply_by(claim), ticket="LB-20931", by=finance)
