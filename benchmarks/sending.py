"""Works off a backlog through the whole product and through each peer, in turns. Then confirms unsure payouts."""

import re
import statistics
import time
from collections import defaultdict
from pathlib import Path

import psutil

from benchmarks import filling, intake
from benchmarks.bench import Bench, Figure, Sandbox
from benchmarks.filling import Database
from benchmarks.peers.running import CELERY, PGQUEUER, RQ, Peer, work_off
from project.devtools.harness import wait_for

REPLY_SECONDS = 0.2
WORKERS = (1, 2, 4)

_OPEN = "SELECT FROM payouts_payout WHERE state IN ('queued', 'sending', 'pending') LIMIT 1"
_UNSURE = "SELECT FROM payouts_payout WHERE check_partner = %s AND check_at IS NOT NULL ORDER BY check_at DESC LIMIT 1"


def _rate(sandbox: Sandbox, account: str, count: int, since: float, ended: float) -> float:
    """From the first request after `since`."""
    books = sandbox.books(account)
    if [entry["status"] for entry in books["entries"]] != ["paid"] * count:
        raise RuntimeError("The sandbox's books do not show each payout paid once.")
    return count / (ended - min(float(each["at"]) for each in books["requests"] if each["at"] > since))


def _by_us(sandbox: Sandbox, database: Database, slug: str, count: int) -> float:
    sandbox.behave(slug, reply_seconds=REPLY_SECONDS)
    sandbox.load_partner(slug, paused=True)
    intake.order(sandbox.product, slug, count)
    database.execute("CHECKPOINT")
    sandbox.load_partner(slug, paused=False)
    wait_for(lambda: not database.execute(_OPEN).rowcount, 3600)
    return _rate(sandbox, slug, count, 0, time.time())


def _by_peer(sandbox: Sandbox, peer: Peer, bench: Bench) -> float:
    count = round(bench.backlog * peer.share)
    sandbox.behave("peer", reply_seconds=REPLY_SECONDS)
    ended = work_off(peer, sandbox.base_url("peer"), count, round(filling.BUSY.payouts * bench.scale))
    return _rate(sandbox, "peer", count, 0, ended)


def _confirm(sandbox: Sandbox, database: Database, account: str) -> float:
    """The transfers that were just paid are reported again as another sender's, with their replies lost."""
    slug, lost = f"{account}-again", {"verdict": "unknown", "code": "timeout"}
    reports = [
        intake.observation(int(entry["account"][-7:]), slug, slug) | {"transfer": entry["reference"], "reply": lost}
        for entry in sandbox.books(account)["entries"]
    ]
    sandbox.load_partner(slug, account, max_per_second=0.001)
    intake.post_all(sandbox.product, "/observations", "observations", reports)
    since = time.time()
    sandbox.load_partner(slug, account)
    wait_for(lambda: not database.execute(_UNSURE, [slug]).rowcount, 3600)
    return _rate(sandbox, account, len(reports), since, time.time())


def peak_megabytes(process: int) -> int:
    """0 once it has ended."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(peak[1]) // 1024 if peak else 0


def measure(bench: Bench) -> list[Figure]:
    rates, megabytes = defaultdict[object, list[float]](list), 0

    def note(who: object, rate: float) -> None:
        rates[who].append(rate)
        print(f"{who}: {rate:,.0f} payouts/s", flush=True)

    with bench.installation() as (product, database):
        for turn in range(bench.rounds):
            for workers, peer in zip(WORKERS, (PGQUEUER, CELERY, RQ), strict=True):
                slug = f"backlog-{turn}-{workers}"
                with Sandbox.running(product) as sandbox, product.serving(f"--workers={workers}") as serve:
                    note(f"--workers={workers}", _by_us(sandbox, database, slug, bench.backlog))
                    if workers == WORKERS[0]:
                        note("confirming", _confirm(sandbox, database, slug))
                    callers = [each for each in psutil.Process(serve.pid).children(True) if each.name() == "desk-calls"]
                    megabytes = max(megabytes, *(peak_megabytes(each.pid) for each in callers))
                database.execute("VACUUM ANALYZE")  # or autovacuum would do so in the peer's time
                with Sandbox.running(product) as sandbox:
                    note(peer.name, _by_peer(sandbox, peer, bench))

    rate = {who: statistics.median(each) for who, each in rates.items()}
    ours = {workers: rate[f"--workers={workers}"] for workers in WORKERS}
    best = max(ours.values())
    return [
        *(Figure(f"Sending, `--workers {workers}`", each, "/s") for workers, each in ours.items()),
        *(Figure(f"Sending through {peer.name}", rate[peer.name], "/s") for peer in (PGQUEUER, CELERY, RQ)),
        Figure("Our best against PgQueuer", best / rate[PGQUEUER.name], " times", 1, 2),
        Figure("Our best against Celery", best / rate[CELERY.name], " times", 2),
        Figure("Our best against django-rq", best / rate[RQ.name], " times"),
        Figure("Confirming unsure payouts, `--workers 1`", rate["confirming"], "/s", round(best)),
        Figure("A worker's peak memory", megabytes, " MB", 300, is_limit=True),
    ]
