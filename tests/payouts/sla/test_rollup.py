"""The sums equal a recount of our records, whatever happens in whatever order."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from io import StringIO
from itertools import groupby, pairwise
from math import ceil
from random import Random
from uuid import uuid4

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection
from hypothesis import given
from hypothesis import strategies as st

from partners.models import Partner
from payouts import models, store
from payouts.base.calendar import DAY, HOUR, Calendar, TimeUnit, clip_intervals
from payouts.base.networks import NO_NETWORK
from payouts.policy.facts import Reply, Rereads
from payouts.sla import measures, outages, rollup
from payouts.sla.numbers import PERCENTILES, SlaNumbers, percentile
from payouts.sla.reading import CorridorFilter, Scope, read_sums
from payouts.store import db
from project.devtools.harness import payout, wait_for
from tests.support import story
from tests.support.desk import TIMEOUT, in_thread, observation
from tests.support.sla import ACCEPTED, DOWN, PAID, UGANDA, failed, many, report

# Each with a day on which its clocks change, if they do.
ZONES = {
    "Asia/Kolkata": date(2026, 6, 1),
    "Asia/Kathmandu": date(2026, 1, 1),
    "Europe/London": date(2026, 10, 25),
    "America/Havana": date(2026, 11, 1),  # midnight comes twice
    "America/Santiago": date(2026, 9, 6),  # or not at all
    "Australia/Lord_Howe": date(2026, 4, 5),  # by half an hour
}
STRANGE = {"status": 200, "body": "{}"}
SENDS = [ACCEPTED, ACCEPTED, PAID, TIMEOUT, TIMEOUT, DOWN, DOWN, STRANGE, {"verdict": "refused", "code": "rate_limit"}]
LATER = [PAID, PAID, ACCEPTED, TIMEOUT, failed("declined"), failed("partner_outage"), {"verdict": "returned"}]
NETWORKS = ["", "mtn", "MTN", "Télé, Cell", "TÉLÉ, CELL"]
MS = timedelta(milliseconds=1)


def rounded(ms):
    step = next((step for top, step in measures.ROUNDING_MS.items() if ms <= top), 3_600_000)
    return ceil(ms / step) * step


class Recount:
    """A recount of the calls, and of the milestones that the policy's own tests vouch for."""

    def __init__(self):
        payouts = {each.id: each for each in models.Payout.objects.all()}
        calls = list(models.Call.objects.all())
        superseded = {call.rereads for call in calls}
        self.attempts, self.transfers = [], []
        for transfer in models.Transfer.objects.all():
            of = payouts[transfer.payout_id]
            network = (transfer.provider or of.recipient["provider"]).lower() or NO_NETWORK
            where = (transfer.partner_id, of.recipient["country"], of.currency, of.recipient["method"], network)
            own = [call for call in calls if (call.payout_id, call.transfer_number) == transfer.pk]
            for call in own:
                if call.kind == "send" and call.id not in superseded:
                    code = (call.verdict == "accepted" and self._failure(call, own, transfer)) or call.code or ""
                    self.attempts.append((where, call.began_at, code, call))
            times = {name: datetime.fromisoformat(at) for name, at in transfer.milestones.items() if name[-3:] == "_at"}
            self.transfers.append((where, times["began_at"], transfer.milestones | times, of, own))

    @staticmethod
    def _failure(send, calls, transfer):
        sends = [call for call in calls if call.kind == "send"]
        last_at = max(call.began_at for call in sends if call.verdict not in ("never_sent", "refused"))
        failures = sorted((call.began_at, call.code, call.ended_at) for call in calls if call.verdict == "failed")
        is_first = send.began_at == min(call.began_at for call in sends)
        still_stands = is_first or any(ended_at >= send.began_at for *_, ended_at in failures)
        before_the_resend = (code for at, code, _ in failures if send.began_at <= at < last_at)
        return next(before_the_resend, still_stands and transfer.failure_code)

    def tallies(self, scope):
        def within(rows):
            wanted = (scope.partner.slug, *scope.corridor)
            return [
                rest
                for where, at, *rest in rows
                if scope.since <= at < scope.until and all(a in ("", b) for a, b in zip(wanted, where, strict=True))
            ]

        found = {measure: Counter() for measure in measures.MEASURES}
        for code, call in within(self.attempts):
            found[measures.ATTEMPTS][code] += 1
            if call.timed and call.verdict != "never_sent":
                found[measures.REPLY_MS][str(rounded(call.duration_ms))] += 1
        for marks, of, calls in within(self.transfers):
            outcome = marks.get("outcome", "open")
            found[measures.TRANSFERS][f"{outcome}:{of.currency}"] += 1
            found[measures.VALUE][f"{outcome}:{of.currency}"] += of.amount
            found[measures.CALLS].update(f"{call.kind}:{call.code or ''}" for call in calls if not call.rereads)
            if outcome != "open" and any(call.kind == "send" for call in calls):
                took = max(ceil((marks["final_at"] - marks["began_at"]) / MS), 0)
                found[measures.FINAL_MS][str(rounded(took))] += 1
            if marks.get("is_owed"):
                found[measures.MINUTES_TO_PAY][str(ceil(took / 60_000)) if outcome in ("paid", "returned") else ""] += 1
            if "unsure_at" in marks:
                lasted = "sure_at" in marks and str(rounded(ceil((marks["sure_at"] - marks["unsure_at"]) / MS)))
                found[measures.UNSURE_MS][lasted or ""] += 1
        return found

    def outages(self, corridor=CorridorFilter()):  # noqa: B008
        found = set()
        for slug in ("main", "other"):
            seen = sorted(
                (at, code in ("partner_outage", "timeout"))
                for where, at, code, _ in self.attempts
                if all(a in ("", b) for a, b in zip((slug, *corridor), where, strict=True))
            )
            good = {at for at, is_bad in seen if not is_bad}
            for is_bad, run in groupby(seen, lambda each, good=good: each[0] not in good):
                parts = [[]]
                for at, _ in run:
                    if parts[-1] and at - parts[-1][-1] > timedelta(minutes=15):
                        parts.append([])
                    parts[-1].append(at)
                found |= {(slug, part[0], part[-1]) for part in parts if is_bad and len(part) >= 5}
        return found


class RandomTraffic:
    """Random things that happen to our records and the job."""

    def __init__(self, desk, monkeypatch, zone):
        self.desk, self.monkeypatch, self.zone, self.random = desk, monkeypatch, zone, Random(zone)
        self.midnight = Calendar(zone).start_of(ZONES[zone])

    def moment(self):
        near = self.midnight + self.random.choice([-24, 0, 0, 1, 2, 23, 24, 25, 48]) * HOUR
        spread = self.random.choice([0, 0.000001, 600, 600, 5400, 80_000])
        return near + timedelta(seconds=self.random.uniform(-spread, spread))

    def _observation(self, kind, replies, at):
        number = self.random.randrange(150)
        theirs = payout(number, "theirs") | (UGANDA if number % 3 == 0 else {})
        theirs["recipient"] = theirs["recipient"] | {"provider": self.random.choice(NETWORKS)}
        where = {
            "partner": "other" if number % 5 == 0 else "main",
            "transfer": f"t{number}/{self.random.random() > 0.9}",
        }
        ms = self.random.choice([None, 0, 10, 11, 999, 1001, self.random.randrange(90_000)])
        return observation(kind, self.random.choice(replies), at=at, payout=theirs, duration_ms=ms, **where)

    def sends(self):
        self.desk.observe(*(self._observation("send", SENDS, self.moment()) for _ in range(12)))

    def outage(self):
        began = self.moment()
        self.desk.observe(*(self._observation("send", [DOWN], began + n * timedelta(seconds=90)) for n in range(8)))

    def late_news(self):
        kinds = self.random.choices(["check", "callback"], k=12)
        self.desk.observe(*(self._observation(kind, LATER, self.moment()) for kind in kinds))

    def reread(self):
        calls = models.Call.objects.all()
        strange = calls.filter(kind="send", code="unrecognised").exclude(
            id__in=calls.exclude(rereads=None).values("rereads")
        )
        for call in strange.order_by("began_at", "duration_ms")[:2]:
            reply = Reply(
                id=str(uuid4()),
                partner=call.partner_id,
                transfer=store.get(str(call.payout_id)).transfer(call.transfer_number).reference,
                kind=story.CallKind.SEND,
                began_at=call.began_at,
                ended_at=call.ended_at,
                reading=story.reading("refused", "recipient_limit"),
                rereads=str(call.id),
            )
            store.apply(str(call.payout_id), Rereads((reply,), call.ended_at))

    def jobs_at_once(self):
        with ThreadPoolExecutor(3) as pool:
            jobs = [pool.submit(in_thread(rollup.count_changes)) for _ in range(2)]
            jobs.append(pool.submit(in_thread(rollup.rebuild_step)))
            self.late_news()
            for job in jobs:
                job.result()

    def crash(self):
        def add_and_die(*given, add=rollup._add_to_sums):
            add(*given)
            db.execute("SELECT pg_terminate_backend(pg_backend_pid())")

        self.sends()
        with self.monkeypatch.context() as patch:
            patch.setattr(rollup, "_add_to_sums", add_and_die)
            with pytest.raises(OperationalError):
                rollup.count_changes()
        connection.close()

    def half_a_rebuild(self):
        """Leaves sums of another zone beyond the point that it reaches."""
        rollup.count_changes()
        rollup.set_sums_zone("UTC")
        rollup.finish_rebuild()
        rollup.set_sums_zone(self.zone)
        while (state := models.SlaSumsState.objects.get()).summed_until < self.midnight:
            rollup._sum_next_rows(state)

    def scopes(self):
        partners, edges = list(Partner.objects.all()), [self.midnight + days * DAY for days in (-3, -1, 0, 1, 4)]
        corridors = [
            CorridorFilter(),
            CorridorFilter(),
            CorridorFilter("UG"),
            CorridorFilter(currency="ZMW"),
            CorridorFilter(method="bank"),
            CorridorFilter(provider="télé, cell"),
            CorridorFilter(provider=NO_NETWORK),
            CorridorFilter("ZM", provider="mtn"),
        ]
        intervals = [
            (edges[0], edges[-1]),
            *(sorted(self.random.sample([*edges, self.moment(), self.moment(), self.moment()], 2)) for _ in range(25)),
        ]
        return [Scope(self.random.choice(partners), *each, self.random.choice(corridors)) for each in intervals]


def assert_sums_equal_a_recount(scopes):
    rollup.count_changes()
    recount = Recount()
    with read_sums() as reader:
        read = {measure: reader.tallies(scopes, measure) for measure in measures.MEASURES}
        parts = reader.breakdowns(scopes, measures.ATTEMPTS)
        down = [each.outages for each in SlaNumbers.of(scopes, reader)]
    for number, scope in enumerate(scopes):
        assert sum(parts[number].values(), Counter()) == read[measures.ATTEMPTS][number]
        runs = [times for slug, *times in recount.outages(scope.corridor) if slug == scope.partner.slug]
        assert down[number] == clip_intervals(runs, *scope.interval)
        for corridor, tally in parts[number].items():
            assert tally == recount.tallies(replace(scope, corridor=corridor))[measures.ATTEMPTS]
        assert {measure: read[measure][number] for measure in read} == recount.tallies(scope), scope
    assert sorted(models.Outage.objects.values_list("partner", "began_at", "ended_at")) == sorted(recount.outages())
    return recount


@pytest.mark.parametrize("zone", ZONES)
def test_sums_equal_a_recount(desk, monkeypatch, zone):
    desk.uncheckable()
    desk.uncheckable("other")
    monkeypatch.setattr(rollup, "BATCH", 20)
    monkeypatch.setattr(rollup, "ROWS_PER_STEP", 25)
    rollup.set_sums_zone(zone)
    rollup.finish_rebuild()
    traffic = RandomTraffic(desk, monkeypatch, zone)
    events = [traffic.sends, traffic.outage, traffic.late_news, traffic.reread, traffic.jobs_at_once, traffic.crash]
    for turn, chances in [(None, events), (traffic.half_a_rebuild, events[:4]), (None, events)]:
        if turn:
            turn()
        for event in traffic.random.sample(2 * chances, 2 * len(chances)):
            event()
        recount = assert_sums_equal_a_recount(traffic.scopes())
    rollup.finish_rebuild()
    assert_sums_equal_a_recount(traffic.scopes())
    assert recount.outages()
    assert any(call.rereads for *_, call in recount.attempts)


def test_sums_equal_a_recount_of_our_own_sends_with_retries_and_a_fallback(desk):
    vendor = desk.partner()
    desk.partner("other", priority=2)
    vendor.next_sends(
        "drop_reply", "glitch", "html_502", "blocked", "lose_request", "provider_closed", "strange_status"
    )
    desk.order_many(20)
    desk.until(lambda: desk.count("paid") == 19)
    models.Outage.objects.filter(by_breaker=True).delete()
    now = datetime.now(UTC)
    recount = assert_sums_equal_a_recount([Scope(each, now - 3 * DAY, now + DAY) for each in Partner.objects.all()])
    assert len({code for _, _, code, _ in recount.attempts}) > 4


def test_news_that_comes_in_the_middle_of_a_rebuilds_step_is_not_lost(desk, monkeypatch):
    def meanwhile(*_):
        desk.watch(PAID, at=began)
        counting = pool.submit(in_thread(rollup.count_changes))
        blocked = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        wait_for(lambda: counting.done() or db.execute(blocked))

    desk.uncheckable()
    began = datetime(2026, 6, 1, tzinfo=UTC)
    rollup.start_rebuild()
    with ThreadPoolExecutor(2) as pool:
        monkeypatch.setattr(outages, "recompute_all_outages", lambda *_: pool.submit(in_thread(meanwhile)).result())
        rollup.finish_rebuild()
    assert assert_sums_equal_a_recount([Scope(Partner.objects.get(), began, began + DAY)]).attempts


def test_one_command_mends_damaged_sums(desk):
    desk.uncheckable()
    began = datetime(2026, 6, 1, tzinfo=UTC)
    report(desk, many(9, began, DOWN), many(30, began + HOUR, ACCEPTED, (5, PAID), apart=7 * HOUR))
    models.SlaSum.objects.filter(key="").update(total=77)
    models.SlaSum.objects.filter(measure="value").delete()
    models.CountedAttempt.objects.filter(at__gt=began + DAY).delete()
    models.CountedTransfer.objects.update(final_ms=1)
    models.Outage.objects.update(ended_at=began + DAY)
    scopes = [Scope(Partner.objects.get(), began, began + 20 * DAY)]
    with pytest.raises(AssertionError):
        assert_sums_equal_a_recount(scopes)
    call_command("rebuildsla", stdout=(said := StringIO()))
    assert " 39 payouts" in said.getvalue()
    assert_sums_equal_a_recount(scopes)
    assert models.SlaSumsState.objects.get().summed_until is None


def test_whole_days_and_hours_come_from_the_sums(desk):
    desk.uncheckable()
    rollup.set_sums_zone("Asia/Kolkata")
    rollup.finish_rebuild()
    midnight = datetime(2026, 5, 31, 18, 30, tzinfo=UTC)
    report(desk, many(50, midnight, PAID, apart=HOUR))
    models.CountedAttempt.objects.all().delete()
    with read_sums() as reader:
        scope = Scope(Partner.objects.get(), midnight, midnight + 27 * HOUR)
        assert reader.tallies([scope], measures.ATTEMPTS) == [{"": 27}]


@given(st.sampled_from(sorted(ZONES)), st.integers(-5000, 5000), st.integers(0, 8000))
def test_an_interval_is_covered_once_by_whole_units(zone, start_minutes, minutes):
    calendar = Calendar(zone)
    since = calendar.start_of(ZONES[zone]) + timedelta(minutes=start_minutes)
    until = since + timedelta(minutes=minutes)
    pieces = list(calendar.cover(since, until, list(TimeUnit)))
    assert [piece[1:] for piece in pieces] == list(pairwise([since, *(end for *_, end in pieces)]))
    assert (pieces[-1][2] if pieces else since) == until
    for unit, start, end in pieces:
        assert (
            end - start < 2 * HOUR
            if unit is None
            else [calendar.around(unit, at)[0] for at in (start, end)] == [start, end]
        )


@given(st.lists(st.integers(0, 10**9), min_size=1), st.sampled_from(PERCENTILES))
def test_a_percentile_is_the_true_one_rounded_up(times, rank):
    true = sorted(times)[-(-len(times) * rank // 100) - 1]
    assert percentile(Counter(str(rounded(ms)) for ms in times), rank) == rounded(true) * MS
