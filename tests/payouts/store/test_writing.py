"""The one write, given changes that no policy made."""

from datetime import date, timedelta
from decimal import Decimal
from typing import get_args
from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.db.models import F
from msgspec.structs import fields, replace

from partners.models import Partner
from payouts import models, store
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.policy import change as rows
from payouts.policy.canaries import CanaryRow
from payouts.policy.facts import Reevaluate, Reply
from payouts.policy.replies import call_row
from payouts.policy.snapshot import ControlState, Evidence, Milestones, Payout, Recipient, Transfer
from payouts.policy.states import AlertKind, DecisionState, DiscrepancyKind, Reason, ResendWith, State
from payouts.store import sql
from payouts.store.registry import load_registry
from tests.support.desk import own_check
from tests.support.story import reading

PAID_TWICE = DiscrepancyKind.PAID_TWICE


@pytest.fixture
def partner(desk):
    desk.partner()


def change_of(payout, **values):
    return rows.Change(payout, replace(payout.draft(), **values), load_registry().context, clock.now())


def new(reference="order-1", **values):
    now, recipient = clock.now(), Recipient("Amani", "ZM", "bank", "0012")
    usual = {"amount": Decimal("250.50"), "currency": "ZMW", "recipient": recipient, "created_at": now}
    return change_of(Payout(id=new_id(now), reference=reference, **usual | values))


def add_transfer(change):
    payout = change.payout
    about = {"payout_id": payout.id, "number": payout.last_number + 1, "partner": "main", "account": "0012"}
    payout.transfers.append(transfer := Transfer(**about, reference=str(uuid4()), opened_at=change.now))
    change.rows.append(transfer)
    return transfer


def stored(reference="order-1"):
    """With one transfer."""
    add_transfer(change := new(reference))
    assert store.write([change])
    return store.get(change.payout.id)


def a_call(change):
    now, transfer = change.now, change.payout.transfers[0]
    about = {"partner": "main", "transfer": transfer.reference, "kind": "send", "began_at": now, "ended_at": now}
    return call_row(change, transfer, Reply(id=new_id(now), reading=reading("accepted"), **about))


def with_every_kind_of_row():
    """A change of a stored payout, which has a decision and a discrepancy for it to end."""
    payout, now, user = stored(), clock.now(), User.objects.create_user("one")
    approval = models.Approval.objects.create(kind="decision", asked_at=now, takes_two=True)
    about = {"payout_id": payout.id, "proposed_by": user, "proposed_at": now, "approval": approval}
    decision = models.Decision.objects.create(id=uuid4(), kind="paid", written_word=False, **about)
    earlier = change_of(payout)
    earlier.discrepancy(payout.transfers[0], rows.DiscrepancyFinding(PAID_TWICE, "Old"))
    store.write([earlier])

    change = change_of(store.get(payout.id), state=State.PAID, recipient=Recipient("Grace", "ZM", "bank", "0099"))
    first = change.payout.transfers[0]
    first.closed = True
    add_transfer(change)
    change.event("payout.paid", payload={"payout": {}})
    change.record("payout.retried", "one", "Why")
    change.alert(AlertKind.REVIVED, "main", "Look")
    change.clear(first, PAID_TWICE)
    change.discrepancy(first, rows.DiscrepancyFinding(DiscrepancyKind.RETURNED, "New", day=date(2026, 5, 1)))
    change.rows += [
        first,
        a_call(change),
        rows.DecisionRow(payout.id, str(decision.id), DecisionState.APPLIED, "Done"),
        rows.PauseRow(payout.id, "main", "Credentials", now + timedelta(hours=1)),
        CanaryRow(payout.id, "main", "7 days old", now, now),
        rows.LostTransferRow(payout.id, "main", None),
        rows.FloatHoldRow(payout.id, "main", "ZM", "ZMW", Decimal(5), now, now, False),
        rows.HistoryMarkRow(payout.id, 1, "changed"),
    ]
    # The database takes that one only while history is being withdrawn.
    assert {rows.RemovedTransferRow, *map(type, change.rows)} == set(get_args(rows.ChangeRow))
    return change


def tables():
    def listed(model, *columns, **only):
        return sorted(model.objects.filter(**only).values_list(*columns, flat=len(columns) == 1))

    return {
        "payouts": listed(models.Payout, "state"),
        "transfers": listed(models.Transfer, "number", "closed"),
        "calls": listed(models.Call, "verdict"),
        "events": listed(models.Event, "type"),
        "audit": listed(models.AuditEntry, "action", "actor", "detail", payout__isnull=False),
        "alerts": listed(models.Alert, "key"),
        "alerts' payouts": listed(models.AlertPayout, "key"),
        "discrepancies": listed(models.Discrepancy, "detail", "outcome"),
        "decisions": listed(models.Decision, "state", "outcome"),
        "pauses": listed(Partner, "paused_reason", paused=True),
        "canaries": listed(models.CanaryCheck, "key"),
        "losses": listed(models.Installation, "lost_at", paused=True),
        "float holds": listed(models.FloatHold, "currency", "needed"),
        "history": listed(models.HistoryMark, "kind"),
        "terms": listed(models.SearchTerm, "term"),
        "for the SLA": models.UncountedPayout.objects.count(),
    }


def test_each_field_of_a_payout_is_in_one_list_of_columns():
    listed = [*sql.FIXED_COLUMNS, *sql.ADDRESS_COLUMNS, *sql.CHANGING_COLUMNS, "version"]
    assert sorted([*listed, "transfers", "is_refunded_in_ledger"]) == sorted(
        field.encode_name for field in fields(Payout)
    )
    assert sorted([*listed, "feed_position"]) == sorted(field.column for field in models.Payout._meta.concrete_fields)


def test_each_field_of_a_transfer_is_fixed_or_updated():
    fixed = [
        "payout_id",
        "number",
        "watched",
        "partner",
        "reference",
        "short_reference",
        "account",
        "provider",
        "provider_code",
        "opened_at",
        "loaded_by",
    ]
    assert sorted([*fixed, *sql.CHANGING_TRANSFER_COLUMNS]) == sorted(field.encode_name for field in fields(Transfer))


def test_a_new_payout_is_read_back_as_it_was_written(partner):
    given = {"watched": True, "pinned_partner": "main", "narration": "Ŋ", "purpose": "gift", "fingerprint": "f"}
    change = new(**given, sender={"id": 7}, metadata={"a": [1]}, expires_at=clock.now(), counted_for_key=3)
    add_transfer(change)
    assert store.write([change]) == {change.payout.id}
    assert (store.get(change.payout.id), change.payout.version) == (change.payout, 1)
    assert str(store.get(change.payout.id).amount) == "250.50"


def test_everything_that_can_change_is_written(partner):
    now = clock.now()
    values = {"event_count": 4, "tries": 2, "state": State.UNSURE, "reason": Reason.IN_DOUBT, "error_code": "timeout"}
    values |= {"reply": "no reply", "partner": "main", "resend_with": ResendWith.NEW_REFERENCE, "overdue": True}
    values |= {"send_at": now, "check_at": now, "check_partner": "main", "control": ControlState(halted=True)}
    change = change_of(stored(), **values, pinned_partner="main")
    values = {"closed": True, "failure_code": "declined", "partner_reference": "R1"}
    values |= {"evidence": Evidence(failed_at=now), "milestones": Milestones(now)}
    change.rows = change.payout.transfers = [replace(change.payout.transfers[0], **values)]
    assert store.write([change]) == {change.payout.id}
    assert (store.get(change.payout.id), change.payout.version) == (change.payout, 2)


def test_every_kind_of_row_is_written(partner):
    assert store.write([with_every_kind_of_row()])
    assert tables() == {
        "payouts": ["paid"],
        "transfers": [(1, True), (2, False)],
        "calls": ["accepted"],
        "events": ["payout.paid"],
        "audit": [("payout.retried", "one", "Why")],
        "alerts": ["revived:main"],
        "alerts' payouts": ["revived:main"],
        "discrepancies": [("New", ""), ("Old", "cleared")],
        "decisions": [("applied", "Done")],
        "pauses": ["Credentials"],
        "canaries": ["7 days old"],
        "losses": ["main"],
        "float holds": [("ZMW", 5)],
        "history": ["changed"],
        "terms": ["a:12", "a:99", "n:amani", "n:grace"],
        "for the SLA": 1,
    }


def test_a_stale_version_writes_none_of_its_rows(partner):
    change, before = with_every_kind_of_row(), tables()
    models.Payout.objects.update(version=F("version") + 1)
    assert store.write([change]) == set()
    assert (tables(), change.payout.version) == (before, change.before.version)


def test_a_batch_writes_those_that_nobody_got_to_first(partner):
    fresh, stale = change_of(stored("fresh"), tries=1), change_of(stored("stale"), tries=1)
    moved = change_of(stored("moved"), pinned_partner="main")
    first, repeated = new("new"), new("fresh")
    models.Payout.objects.filter(reference="stale").update(version=2)
    for change in (changes := [fresh, first, stale, repeated, moved]):
        change.event("noted")
    written = {each.payout.id for each in (fresh, first, moved)}
    assert store.write(changes) == written
    assert {str(each) for each in models.Event.objects.values_list("payout", flat=True)} == written
    found = sorted(models.Payout.objects.values_list("reference", "tries", "pinned_partner"))
    assert found == [("fresh", 1, ""), ("moved", 0, "main"), ("new", 0, ""), ("stale", 0, "")]


def test_a_payouts_events_never_go_back_in_the_feed(partner):
    payout_id = stored().id

    def position_of_an_event():
        (change := change_of(store.get(payout_id))).event("noted")
        store.write([change])
        return models.Event.objects.latest("sequence").feed_position

    first = position_of_an_event()
    assert position_of_an_event() > first
    models.Installation.objects.update(feed_epoch=10**9)
    ahead = position_of_an_event()
    assert ahead > first + 10**9
    models.Installation.objects.update(feed_epoch=0)  # as for a later transaction with a lower id
    assert position_of_an_event() == ahead


@pytest.mark.parametrize(
    ("make", "is_marked"),
    [
        (lambda change: change.event("noted"), False),
        (lambda change: change.rows.append(a_call(change)), True),
        (lambda change: change.rows.append(change.payout.transfers[0]), True),
    ],
    ids=["event", "call", "changed transfer"],
)
def test_only_what_bears_on_the_sla_marks_the_payout_for_counting(partner, make, is_marked):
    make(change := change_of(stored()))
    assert not models.UncountedPayout.objects.exists()  # a new transfer counts once its send has ended
    store.write([change])
    assert models.UncountedPayout.objects.exists() is is_marked


def test_a_reply_is_applied_once_and_again_after_a_lost_race(partner, monkeypatch):
    payout_id, write = stored().id, store.write

    def after_another_writer(changes):
        monkeypatch.setattr(store, "write", write)
        models.Payout.objects.update(version=F("version") + 1)
        return write(changes)

    monkeypatch.setattr(store, "write", after_another_writer)
    reply = own_check(payout_id, "paid")
    assert [store.apply(payout_id, reply).version for _ in range(2)] == [3, 3]
    assert (store.get(payout_id).state, models.Call.objects.count()) == ("paid", 1)


def test_a_sweep_logs_the_payout_that_it_gives_up_on(partner, monkeypatch, caplog):
    payout_id, write = stored().id, store.write
    monkeypatch.setattr(store, "MAX_RACES", 2)
    monkeypatch.setattr(
        store, "write", lambda each: models.Payout.objects.update(version=F("version") + 1) and write(each)
    )
    store.apply_despite_races(store.select("", []), Reevaluate(), load_registry().context)
    assert [(record.levelname, record.payout) for record in caplog.records] == [("WARNING", payout_id)]


def test_a_sweep_parks_a_payout_once(partner, monkeypatch):
    payout_id = stored().id
    monkeypatch.setattr(store, "decide", lambda *_: 1 / 0)
    store.apply_despite_races(store.select("", []), Reevaluate(), load_registry().context)
    assert (store.get(payout_id).reason, models.AlertPayout.objects.count()) == ("parked", 1)
