"""The drill finds no damage in the product, and finds it once a guard is broken."""

import re
import shutil
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from partners.sandbox.books import Entry, Status
from payouts.policy.states import REFUNDABLE, DiscrepancyKind, State
from project.devtools.drill.clients import StateEvent
from project.devtools.drill.counters import Disturbance
from project.devtools.drill.judge import Damage, JudgeInput, judge
from project.devtools.drill.records import DiscrepancyRecord, PayoutRecord
from project.devtools.drill.run import RESTORES, SITUATIONS
from project.devtools.harness import CHECKOUT, Product
from tests.support.cluster import migrated_product

NOW = datetime(2027, 1, 1, tzinfo=UTC)
# It stops PostgreSQL early in the storm. Every partner is then asked about every open payout, so a late stop
# costs thousands more calls of the same kind.
SEED = 5

# By the situation that shows it: the file, the guard, and what takes its place.
BREAKS = {
    "lost-reply": (
        "payouts/dispatch/dispatcher.py",
        "reading=reading,",
        "reading=Reading(Verdict.FAILED, reading.error) if reading.verdict is Verdict.UNKNOWN else reading,",
    ),
    "late-landing": (
        "payouts/policy/scheduling.py",
        "send.resend or _open_transfer(change, send)",
        "_open_transfer(change, NextSend(change.context.route_options(change.payout)[0], send.at))",
    ),
    "frozen-worker": ("payouts/dispatch/dispatcher.py", " and clock.now() <= leave_by", ""),
}


def row(report, label):
    return int(re.search(rf"{re.escape(label)} +([0-9,]+)\n", report)[1].replace(",", ""))


def test_a_short_drill_meets_every_disturbance_and_fault_and_finds_no_damage(tmp_path):
    situations = [name for name in SITUATIONS if name not in RESTORES]  # they are slow, and test_backups.py has both
    done = Product(tmp_path, TMPDIR=str(tmp_path)).run(
        "drill", f"--seed={SEED}", "--payouts=300", "--only", *situations
    )
    assert done.returncode == 0, done.stderr
    assert [row(done.stdout, damage) for damage in Damage] == [0] * len(Damage)
    certain = ("KILLED", "FROZEN", "REDIS_FLUSHED", "REDIS_KILLED", "POSTGRES_STOPPED", "ORDER_REPEATED", "PRESSED")
    certain += ("STEPPED_FORWARD", "STEPPED_BACK", "WRONG_LINE", "WITHDRAWN")
    certain += ("SILENCE_CALLED_FAILED", "CLAIM_WON", "CLAIM_LOST")
    assert [name for name in certain if not row(done.stdout, Disturbance[name])] == []
    assert not re.search(r"\n  [a-z_0-9]+ +0\n", done.stdout)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("situation", BREAKS)
def test_the_drill_reports_a_broken_guard(tmp_path, situation):
    file, guard, broken = BREAKS[situation]
    for folder in ("project", "payouts", "partners", "templates"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)
    source = (tmp_path / file).read_text()
    assert source.count(guard) == 1
    (tmp_path / file).write_text(source.replace(guard, broken))
    product = migrated_product(tmp_path / "home", PYTHONPATH=str(tmp_path), DJANGO_SETTINGS_MODULE="project.settings")
    product.program = [sys.executable, "-P", "-m", "django"]  # our entry point would make another home, and migrate it
    done = product.run("drill", "--payouts=0", "--only", situation)
    assert done.returncode == 1
    assert row(done.stdout, Damage.PAID_TWICE) == 1, done.stderr


def event(state, **changes):
    return StateEvent(state, NOW, was_refunded=state in REFUNDABLE)._replace(**changes)


def damage_of(state=State.PAID, *, there=Status.PAID, is_attended=False, events=None, found=(), is_here=True, **more):
    ours = [PayoutRecord("id", 1, state, is_attended, [State.QUEUED, state])] * is_here
    entry = Entry("reference", Decimal(5), "ZMW", "260760000001", status=there, paid_at=there is Status.PAID)
    evidence = JudgeInput(
        books={1: [("a", entry)]},
        accepted={1: {"id"}},
        events={1: [each if isinstance(each, StateEvent) else event(each) for each in events or (State.QUEUED, state)]},
        settled=ours,
        settled_at=NOW,
        reconciled=ours,
        unsettled=set(),
        discrepancies=[DiscrepancyRecord(kind, "a", "id", Decimal(5)) for kind in found],
        acts_of_people={},
        **more,
    )
    return {kind for kind, cases in judge(evidence).damage.items() if cases}


def test_the_judge_tells_each_kind_of_damage():
    assert damage_of() == set()
    assert damage_of(State.DEAD_LETTER, is_attended=True) == damage_of(there=Status.FAILED) == {Damage.DISAGREES}
    assert damage_of(State.UNSURE, there=Status.PENDING) == damage_of(is_here=False) == {Damage.LOST}
    assert damage_of(State.UNSURE, there=Status.PENDING, is_attended=True) == set()
    assert damage_of(events=[State.QUEUED]) == {Damage.NO_EVENT}
    assert damage_of(found=[DiscrepancyKind.PAID_TWICE]) == {Damage.FALSE_DISCREPANCY}


def test_the_judge_counts_refunds_as_a_caller_makes_them():
    def damage_of_a_failure(*events, **more):
        return damage_of(State.FAILED, there=Status.FAILED, events=[State.QUEUED, *events], **more)

    assert damage_of(events=[State.QUEUED, State.CANCELLED, State.PAID]) == {Damage.REFUNDED_THOUGH_PAID}
    assert damage_of(refunded_unasked={1}) == {Damage.REFUNDED_THOUGH_PAID}
    assert damage_of_a_failure(State.FAILED) == set()
    assert damage_of_a_failure(State.CANCELLED, State.FAILED) == {Damage.REFUNDED_TWICE}
    assert damage_of_a_failure(State.FAILED, refunded_unasked={1}) == {Damage.REFUNDED_TWICE}
    assert damage_of_a_failure(event(State.FAILED, was_refunded=False), refunded_unasked={1}) == set()
    assert damage_of_a_failure(State.FAILED, event(State.FAILED, restores=1)) == set()
    assert damage_of_a_failure(State.PAID, State.FAILED) == {Damage.DISAGREES}
    assert damage_of_a_failure(State.PAID, State.FAILED, called_paid={1}) == set()
