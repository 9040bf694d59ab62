"""The drill finds no damage in the product, and finds it once a guard is broken."""

import re
import shutil
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from partners.sandbox.books import Entry, Status
from payouts.policy.states import DiscrepancyKind, State
from project.drill.callers import Told
from project.drill.happenings import Happening
from project.drill.judge import Damage, Evidence, judge
from project.drill.records import Found, Ours
from project.harness import CHECKOUT, Product

NOW = datetime(2027, 1, 1, tzinfo=UTC)

# The file, the guard, and what takes its place.
BREAKS = {
    "unknown read as failed": (
        "payouts/dispatch/dispatcher.py",
        "reading=reading,",
        "reading=Reading(Verdict.FAILED, reading.error) if reading.verdict is Verdict.UNKNOWN else reading,",
    ),
    "a new reference on resend": (
        "payouts/policy/agenda.py",
        "send.resend or _open_transfer(change, send)",
        "_open_transfer(change, NextSend(change.world.offers(change.payout)[0], send.at))",
    ),
    "no lease check": ("payouts/dispatch/dispatcher.py", "clock.now() <= leave_by and ", ""),
}


def row(report, label):
    return int(re.search(rf"{re.escape(label)} +([0-9,]+)\n", report)[1].replace(",", ""))


def test_a_short_drill_meets_every_disturbance_and_fault_and_finds_no_damage(tmp_path):
    done = Product(tmp_path, TMPDIR=str(tmp_path)).run("drill", "--payouts=300")
    assert done.returncode == 0, done.stderr
    assert [row(done.stdout, damage) for damage in Damage] == [0] * len(Damage)
    certain = ("KILLED", "FROZEN", "REDIS_FLUSHED", "REDIS_KILLED", "POSTGRES_STOPPED", "ORDER_REPEATED", "PRESSED")
    assert all(row(done.stdout, Happening[name]) for name in certain)
    assert not re.search(r"\n  [a-z_0-9]+ +0\n", done.stdout)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("file", "guard", "broken"), BREAKS.values(), ids=BREAKS)
def test_the_drill_reports_a_broken_guard(tmp_path, file, guard, broken):
    for folder in ("project", "payouts", "partners", "templates"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)
    source = (tmp_path / file).read_text()
    assert source.count(guard) == 1
    (tmp_path / file).write_text(source.replace(guard, broken))
    done = Product(tmp_path / "home", PYTHONPATH=str(tmp_path), TMPDIR=str(tmp_path)).run("drill", "--payouts=0")
    assert done.returncode == 1
    assert row(done.stdout, Damage.PAID_TWICE) == 1, done.stderr


def damage_of(state=State.PAID, *, there=Status.PAID, is_tended=False, told=None, found=(), is_here=True):
    ours = [Ours("id", 1, state, is_tended, [State.QUEUED, state])] * is_here
    entry = Entry("reference", Decimal(5), "ZMW", "260760000001", status=there, paid_at=there is Status.PAID)
    evidence = Evidence(
        books={1: [("a", entry)]},
        accepted={1: {"id"}},
        told={"id": [Told(each, NOW) for each in told or (State.QUEUED, state)]},
        settled=ours,
        settled_at=NOW,
        reconciled=ours,
        unsettled=set(),
        discrepancies=[Found(kind, "a", "id", Decimal(5)) for kind in found],
        acts_of_people={},
    )
    return {kind for kind, cases in judge(evidence).damage.items() if cases}


def test_the_judge_tells_each_kind_of_damage():
    assert damage_of() == set()
    assert damage_of(State.FAILED) == damage_of(there=Status.FAILED) == {Damage.DISAGREES}
    assert damage_of(told=[State.QUEUED, State.CANCELLED, State.PAID]) == {Damage.DISAGREES}
    assert damage_of(State.UNSURE, there=Status.PENDING) == damage_of(is_here=False) == {Damage.LOST}
    assert damage_of(State.UNSURE, there=Status.PENDING, is_tended=True) == set()
    assert damage_of(told=[State.QUEUED]) == {Damage.NO_EVENT}
    assert damage_of(found=[DiscrepancyKind.PAID_TWICE]) == {Damage.FALSE_DISCREPANCY}
