"""Fills the demo's database afresh: people, partners, history, statements, a ledger, and work for each role."""

from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from random import Random
from string import Template

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone

from partners.models import MaintenanceWindow, Partner, Repeat
from partners.partners_file import load_partner, load_partners
from partners.sandbox.books import Entry
from payouts import store
from payouts.api.keys import create_key
from payouts.base import clock
from payouts.base.calendar import DAY
from payouts.batches import actions, jobs
from payouts.events import endpoints
from payouts.events.feed import ENDINGS
from payouts.intake.orders import order_payouts
from payouts.models import Ceiling, Discrepancy, DiscrepancyOutcome, Endpoint, SlaSumsState
from payouts.policy import decide
from payouts.sla.rollup import count_changes
from payouts.store import db
from payouts.store.registry import load_registry
from payouts.tables.writing import csv_pieces
from project.devtools.demo import history
from project.devtools.demo.claim import send_old_claim
from project.devtools.demo.fixtures import SMALL_PARTNERS, partner_settings, sample_payout
from project.devtools.demo.ledger import Sale, sale_of, upload_ledger
from project.devtools.demo.statements import LAYOUTS, entry_of, upload_statements
from project.home import home
from project.running.schema import migrate

PROCESSES = 2
BATCH = 500
RETURNS_DEALT_WITH_IN = timedelta(days=10)

FILE_ROWS = 24
CEILING = Decimal("20000.00")  # of ZMW, and far above the live traffic's amounts
FILE_HEADINGS = ["reference", "amount", "currency", "name", "country", "method", "account", "provider"]

SIGN_INS = {
    "operator": "operator",
    "approver": "approver",
    "manager": "manager",
    "admin": "administrator",
    "viewer": "viewer",
    "finance": "finance",
    "treasurer": "finance",  # the second person
}


def set_up(sandbox_address: str, password: str) -> str:
    """Returns an API key. The last demo's data goes, since the sandbox that knew its transfers is gone too."""
    with connection.cursor() as cursor:
        cursor.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    migrate()
    hashed = make_password(password)
    for name, role in SIGN_INS.items():
        is_admin = role == "administrator"
        user = User.objects.create(username=name, password=hashed, is_superuser=is_admin)
        user.groups.add(Group.objects.get(name=role))
    load_partners(Template(Path(__file__).with_name("partners.toml").read_text()).substitute(sandbox=sandbox_address))
    with transaction.atomic():
        for partner in SMALL_PARTNERS:
            load_partner(partner_settings(partner, sandbox_address))
    _load_history(now := clock.now())
    send_old_claim(now)
    _hold_payouts()
    endpoints.add_endpoint(Endpoint(name="Ledger", url=f"{sandbox_address}/inbox", event_types=ENDINGS))
    return create_key("demo")


def spare_statement() -> Path:
    return home() / "lakeside-bank-latest.xml"


def _load_history(now: datetime) -> None:
    first_day = timezone.localdate(now) - timedelta(days=history.DAYS)
    MaintenanceWindow.objects.create(
        partner_id="lakeside-bank",
        day=first_day + timedelta(days=history.MAINTENANCE_WEEKDAY - first_day.weekday()),
        time=history.MAINTENANCE_AT,
        minutes=history.MAINTENANCE_MINUTES,
        repeats=Repeat.WEEKLY,
        note="Core banking batch",
    )
    SlaSumsState.objects.update(zone=settings.TIME_ZONE)
    connection.close()  # a connection does not survive the fork
    with ProcessPoolExecutor(PROCESSES, get_context("fork")) as pool:
        profiles = sorted(history.TRAFFIC_PROFILES, key=lambda profile: -profile.per_day)
        books = list(zip(profiles, pool.map(partial(_load_profile, now=now), profiles), strict=True))
    for partner in Partner.objects.filter(slug__in=LAYOUTS):
        entries = [entry for profile, (each, _) in books if profile.partner == partner.slug for entry in each]
        upload_statements(partner, entries, now, spare_statement())
    upload_ledger([sale for _, (_, sales) in books for sale in sales], now)
    dealt_with = Discrepancy.objects.filter(opened_at__lt=now - RETURNS_DEALT_WITH_IN)
    explained = {"outcome": DiscrepancyOutcome.EXPLAINED, "reason": "The sender was refunded.", "decided_by": "finance"}
    dealt_with.update(closed_at=F("opened_at") + DAY, **explained)
    db.execute("ANALYZE")


def _load_profile(profile: history.TrafficProfile, now: datetime) -> tuple[list[Entry], list[Sale]]:
    context, remaining, entries, sales = load_registry().context, history.histories(profile, now), [], []
    while batch := list(islice(remaining, BATCH)):
        changes = [decide(payout, replies, context, now) for payout, replies in batch]
        store.write(changes)
        sales += [sale_of(each.payout, profile.partner) for each in changes]
        entries += [entry_of(payout, replies) for payout, replies in batch]
    count_changes()
    return entries, sales


def _hold_payouts() -> None:
    """Something to approve: a payout file, and a payout over a ceiling."""
    random, operator = Random(1), User.objects.get(username="operator")
    Ceiling.objects.create(currency="ZMW", amount=CEILING)
    order_payouts([sample_payout(random, "pawapay-zm", "invoice-2291") | {"amount": "48500"}])

    orders = [
        sample_payout(random, "pawapay-zm" if number % 3 else "mtn-ug", f"wages-{number + 1:03}")
        for number in range(FILE_ROWS)
    ]
    rows = [order | order["recipient"] for order in orders]
    rows[4]["account"] = "2.6076E+11"
    rows[8] = rows[7] | {"reference": rows[8]["reference"]}  # the same person twice
    data = "".join(csv_pieces(FILE_HEADINGS, ([row[name] for name in FILE_HEADINGS] for row in rows))).encode()
    batch = actions.receive("field-staff-wages.csv", data, user=operator)
    jobs.read_now(batch)
    actions.submit(batch, operator)
    jobs.start_advancing(batch)
