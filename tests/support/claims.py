"""Claims, made and followed as a person does it."""

from datetime import timedelta
from decimal import Decimal

from django.utils import timezone

from payouts import models, store
from payouts.base import clock
from payouts.owed.claims import figures, sending, settling
from tests.support.discrepancies import DAY, discrepancy, statement

COMPANY = {"name": "Tuma Pesa Ltd", "address": "12 Cairo Road\nLusaka", "contact": "Finance, ap@tuma.example"}


def in_days(days):
    return timezone.localdate(clock.now()) + timedelta(days)


def overcharge(payout_ids, partner="main"):
    """1.5% of 250.50 is 3.76 where 1% is 2.51."""
    on, count = statement(partner, name="=fees.csv"), len(payout_ids)
    finding = discrepancy(
        "fee_overcharged",
        amount=Decimal("1.25") * count,
        partner_id=partner,
        payout_count=count,
        detail="Charged 1.5%, and not 1%.",
    )
    models.FeeFinding.objects.create(finding=finding, terms="1%", first_day=DAY, last_day=DAY)
    figures = {"amount": "250.50", "charged": "3.76", "allowed": "2.51", "excess": "1.25", "earlier": 0, "refunded": 0}
    for number, payout_id in enumerate(payout_ids, 2):
        finding.fee_lines.create(payout_id=payout_id, transfer_number=1, day=DAY, statement=on, row=number, **figures)
    return finding


def give_company(partner="main"):
    models.Company.objects.update_or_create(id=1, defaults=COMPANY | {"accounts": {partner: "MERCHANT-77"}})


def gather(person, *only, partner="main"):
    """Returns the draft."""
    address = person.post(f"/claims/new/?partner={partner}", {"only": [each.id for each in only]}).url
    return models.Claim.objects.get(pk=address.split("/")[-2])


def step(person, claim, name, /, query="", **fields):
    """Takes it as from a page that has just been loaded, unless `seen` is given."""
    seen = settling.version_token(figures.items_of(claim))
    if name == "send":
        seen, fields = sending.version_token(sending.open_findings(claim)), {"reply_by": in_days(14)} | fields
    said = person.submit(f"{claim.get_absolute_url()}{name}/{query}", **{"seen": seen} | fields)
    claim.refresh_from_db()
    return said


def sent_claim(person, *only):
    give_company()
    claim = gather(person, *only)
    assert "are final" in step(person, claim, "send")
    return claim


def recall(person, payout_id, **fields):
    """Returns its claim, or else the page that refuses it."""
    given = {"seen": store.get(payout_id).version_token, "reason": "Two digits were swapped"} | fields
    response = person.post(f"/claims/recall/{payout_id}/", given, follow=True)
    return response.context.get("claim") or response.text


def approve(person):
    """The latest proposal."""
    return person.submit(f"{models.Proposal.objects.latest('id').get_absolute_url()}approve/")


def figures_of(claim, currency="ZMW"):
    """Its status, and then what is claimed, recovered, written off and outstanding."""
    total = figures.totals([claim])[claim.pk][currency]
    status = figures.with_status(models.Claim.objects.filter(pk=claim.pk)).get().status
    return " ".join([status, *(f"{each.normalize():f}" for each in vars(total).values())])
