from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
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
from payouts.events import endpoints
from payouts.events.feed import ENDINGS
from payouts.models import Discrepancy, DiscrepancyOutcome, Endpoint, SlaSumsState
from payouts.policy import decide
from payouts.sla.rollup import count_changes
from payouts.store import db
from payouts.store.registry import load_registry
from project.devtools.demo import stories
from project.devtools.demo.held import hold_some_payouts
from project.devtools.demo.history import histories
from project.devtools.demo.statements import LAYOUTS, entry_of, upload_statements
from project.devtools.demo.vendors import SMALL_PARTNERS, table_of
from project.home import home
from project.running.schema import migrate

PROCESSES = 2
BATCH = 500
RETURNS_DEALT_WITH_IN = timedelta(days=10)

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
        user = User.objects.create(username=name, password=hashed, is_staff=is_admin, is_superuser=is_admin)
        user.groups.add(Group.objects.get(name=role))
    load_partners(Template(Path(__file__).with_name("partners.toml").read_text()).substitute(sandbox=sandbox_address))
    with transaction.atomic():
        for partner in SMALL_PARTNERS:
            load_partner(table_of(partner, sandbox_address))
    _load_history(clock.now())
    hold_some_payouts()
    endpoints.add_endpoint(Endpoint(name="Ledger", url=f"{sandbox_address}/inbox", event_types=ENDINGS))
    return create_key("demo")


def _load_history(now: datetime) -> None:
    first_day = timezone.localdate(now) - timedelta(days=stories.DAYS)
    MaintenanceWindow.objects.create(
        partner_id="lakeside-bank",
        day=first_day + timedelta(days=stories.MAINTENANCE_WEEKDAY - first_day.weekday()),
        time=stories.MAINTENANCE_AT,
        minutes=stories.MAINTENANCE_MINUTES,
        repeats=Repeat.WEEKLY,
        note="Core banking batch",
    )
    SlaSumsState.objects.update(zone=settings.TIME_ZONE)
    connection.close()  # a connection does not survive the fork
    with ProcessPoolExecutor(PROCESSES, get_context("fork")) as pool:
        lanes = sorted(stories.LANES, key=lambda lane: -lane.per_day)
        books = list(zip(lanes, pool.map(partial(_load_lane, now=now), lanes), strict=True))
    for partner in Partner.objects.filter(slug__in=LAYOUTS):
        entries = [entry for lane, each in books if lane.partner == partner.slug for entry in each]
        upload_statements(partner, entries, now, spare_statement())
    dealt_with = Discrepancy.objects.filter(opened_at__lt=now - RETURNS_DEALT_WITH_IN)
    explained = {"outcome": DiscrepancyOutcome.EXPLAINED, "reason": "The sender was refunded.", "decided_by": "finance"}
    dealt_with.update(closed_at=F("opened_at") + stories.DAY, **explained)
    db.execute("ANALYZE")


def spare_statement() -> Path:
    return home() / "lakeside-bank-latest.xml"


def _load_lane(lane: stories.Lane, now: datetime) -> list[Entry]:
    context, remaining, entries = load_registry().context, histories(lane, now), []
    while batch := list(islice(remaining, BATCH)):
        store.write([decide(payout, replies, context, now) for payout, replies in batch])
        entries += [entry_of(payout, replies) for payout, replies in batch]
    count_changes()
    return entries
