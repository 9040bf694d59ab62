"""The product in the test's own process: real PostgreSQL, Redis and HTTP, and a real dispatcher."""

import asyncio
import itertools
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from uuid import uuid4

from django.db import InternalError, connection, transaction
from django.test import Client

from partners.partners_file import load_partners
from partners.readings import CallKind
from partners.sandbox.twins import TWINS, pawapay
from payouts import models, store
from payouts.alerts.jobs import process_alerts
from payouts.api.keys import create_key
from payouts.base import clock
from payouts.base.ids import new_id
from payouts.dispatch.callbacks import apply_callbacks
from payouts.dispatch.dispatcher import Dispatcher
from payouts.dispatch.rerouting import reroute
from payouts.partner_admin.rereading import reread
from payouts.policy.facts import Reply
from payouts.reconcile.ledger.matching import follow_ledger
from payouts.review.bulk import advance_bulk_actions
from payouts.sla.rollup import keep_sums
from payouts.store import db
from project.devtools.harness import http, payout, toml, wait_for
from tests.support.story import reading

CREDENTIALS = {name: dict(twin.credentials) for name, twin in TWINS.items()}
QUICK = {"timeout_seconds": 5, "check_after_seconds": [0.05], "resend_after_seconds": 0.2}
ROUTE = {"country": "ZM", "currency": "ZMW", "method": "mobile_money", "provider_code": "MTN_MOMO_ZMB"}
JOBS_EVERY_SECONDS = 0.1
UNAWAITED_JOBS_EVERY_SECONDS = 0.5  # while the test is busy with something else

TIMEOUT = {"verdict": "unknown", "code": "timeout"}
BAD_GATEWAY = {"status": 502, "body": "<html>Bad gateway</html>"}
NO_ACCOUNT = {"verdict": "refused", "code": "invalid_account"}
TWO_RULES = [
    {"kind": "check", "statuses": 200, "equals": {"data.status": "SETTLED"}, "verdict": "paid", "note": "New in 2027"},
    {"kind": "check", "statuses": 200, "equals": {"data.status": "HELD"}, "verdict": "accepted"},
]


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def in_thread(work):
    def run(*given):
        try:
            return work(*given)
        finally:
            connection.close()

    return run


@contextmanager
def history_unguarded():
    """The database refuses to lose history, unless the tables' owner takes the guards off."""

    def switch(to):
        for table in import_module("payouts.migrations.0002_guards").APPEND_ONLY:
            db.execute(f"ALTER TABLE {table} {to} TRIGGER USER")

    with transaction.atomic():
        switch("DISABLE")
        yield
        db.execute("SET CONSTRAINTS ALL IMMEDIATE")
        switch("ENABLE")


def run_jobs():
    """The recurring jobs that move payouts along, once each."""
    reroute()
    apply_callbacks()
    reread()
    keep_sums()
    process_alerts()
    advance_bulk_actions()
    follow_ledger()


@contextmanager
def dispatcher_passes():
    """Gives a function that runs one pass of a real dispatcher. Nothing happens between two calls of it."""

    async def create():
        return Dispatcher(lambda: False)

    # On a thread, since a browser test's own thread already has an event loop.
    with ThreadPoolExecutor(1) as thread:
        runner = asyncio.Runner()

        def run(work):
            return thread.submit(runner.run, work).result()

        dispatcher = run(create())
        try:
            yield lambda: run(dispatcher.run_pass())
        finally:
            run(dispatcher.close())
            thread.submit(runner.close).result()


def leases_of(done):
    return [(change.payout.id, change.started) for grant in done.grants.values() for change in grant.calls]


class Vendor:
    """One sandbox account, and the partner that we have for it."""

    def __init__(self, sandbox, slug, adapter):
        self.slug = slug
        self.url = f"{sandbox}/{adapter}/{uuid4().hex}"
        self.settings = {"slug": slug, "adapter": adapter, "base_url": self.url, "credentials": CREDENTIALS[adapter]}
        if options := TWINS[adapter].options:
            self.settings["options"] = dict(options)
        if rules := TWINS[adapter].rules:
            self.settings["rule"] = list(rules)
        sample = TWINS[adapter].sample
        corridor = {"country": sample.country, "method": sample.method}
        self.route = corridor | {"currency": sample.currency, "provider_code": sample.provider_code}
        recipient = corridor | {"name": "Amani Mfano", "account": sample.account, "details": dict(sample.details)}
        # For `Desk.order`.
        self.payout = {"amount": sample.amount, "currency": sample.currency, "recipient": recipient}

    def configure(self, **settings):
        self.settings |= settings
        load_partners(f"partner = {toml([self.settings])}")
        self.settings.pop("paused", None)

    def behave(self, **behaviour):
        assert http("PATCH", f"{self.url}/control", behaviour).status == 200

    def next_sends(self, *faults):
        self.behave(sends={"next": faults})

    def always(self, fault, *kinds):
        self.behave(**{kind: {"chances": {fault: 1}} for kind in kinds})

    def conclude(self, status, reference=None):
        reference = reference or self.books["entries"][0]["reference"]
        assert http("POST", f"{self.url}/control/transfers/{reference}", {"status": status}).status == 200

    def sign_callbacks(self, public_address):
        key = http("GET", f"{self.url}/v2/public-key/http").body[0]["key"]
        self.configure(credentials={"token": pawapay.TOKEN, "callback_public_key": key})
        self.behave(callback_url=f"{public_address}/callbacks/{self.slug}/")

    @property
    def books(self):
        return http("GET", f"{self.url}/control").body

    @property
    def payments(self):
        return [entry for entry in self.books["entries"] if entry["status"] == "paid"]

    def requests(self, kind):
        return [request for request in self.books["requests"] if request["kind"] == kind]


class Desk:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.key = create_key("tests")
        self.client = Client(headers={"Authorization": f"Bearer {self.key}"})
        self._numbers = itertools.count(1)
        self._stopping = threading.Event()
        self._jobs_awaited = threading.Event()
        self._threads = []

    def partner(self, slug="main", adapter="pawapay", priority=1, **settings):
        vendor = Vendor(self.sandbox, slug, adapter)
        vendor.configure(**{**QUICK, "route": [vendor.route | {"priority": priority}], **settings})
        return vendor

    def uncheckable(self, slug="main", **settings):
        load_partners(f"partner = {toml([{'slug': slug, 'adapter': 'none', **settings}])}")

    def dispatch(self):
        """One pass: leases what is due now, calls, and settles. Returns how many payouts it made a call for."""
        with dispatcher_passes() as run_pass:
            return len(leases_of(run_pass()))

    def dispatch_all(self):
        """Passes, until nothing is due but checks that it has made already. It waits for nothing that is due later."""
        checked = set()
        with dispatcher_passes() as run_pass:
            while True:
                done = run_pass()
                calls = {(payout_id, lease.transfer, lease.kind) for payout_id, lease in leases_of(done)}
                if calls <= checked and all(each.size == len(each.calls) for each in done.grants.values()):
                    return
                checked |= {call for call in calls if call[-1] is CallKind.CHECK}

    def until(self, condition, seconds=30):
        """Returns the condition's first true value. Unless workers are running, it does their work meanwhile."""
        if self._threads:
            return wait_for(lambda: condition() or self._jobs_awaited.set(), seconds, every=0.02)
        if result := condition():
            return result
        deadline, jobs_at = time.monotonic() + seconds, time.monotonic() + JOBS_EVERY_SECONDS
        with dispatcher_passes() as run_pass:
            while time.monotonic() < deadline:
                done = run_pass()
                if result := condition():
                    return result
                if not leases_of(done) or time.monotonic() > jobs_at:
                    run_jobs()
                    jobs_at = time.monotonic() + JOBS_EVERY_SECONDS
                    if result := condition():
                        return result
                if not leases_of(done):
                    time.sleep(min(max((done.next_at - clock.now()).total_seconds(), 0), JOBS_EVERY_SECONDS))

        raise TimeoutError(f"Still false after {seconds} s: {condition}")

    def start(self, workers=1):
        """Workers on threads, for a test of a race or of a call that hangs. Otherwise `wait` and `until` do."""

        async def dispatch():
            await Dispatcher(self._stopping.is_set).run()

        def chores():
            try:
                while not self._stopping.wait(JOBS_EVERY_SECONDS):
                    self._jobs_awaited.wait(UNAWAITED_JOBS_EVERY_SECONDS - JOBS_EVERY_SECONDS)
                    self._jobs_awaited.clear()
                    if self._stopping.is_set():
                        return
                    with suppress(InternalError):  # one test makes the database read-only
                        run_jobs()
            finally:
                connection.close()

        self._stopping.clear()
        self._threads = [threading.Thread(target=lambda: asyncio.run(dispatch())) for _ in range(workers)]
        self._threads.append(threading.Thread(target=chores))
        for thread in self._threads:
            thread.start()

    def stop(self):
        self._stopping.set()
        self._jobs_awaited.set()
        for thread in self._threads:
            thread.join()
        self._threads = []

    def post(self, path, body=None):
        return self.client.post(f"/api/v1{path}", json.dumps(body), "application/json")

    def get(self, path, **query):
        return self.client.get(f"/api/v1{path}", query).json()

    def order(self, **changes):
        response = self.post("/payouts", payout(next(self._numbers)) | changes)
        assert response.status_code == 201, response.json()
        return response.json()["id"]

    def order_many(self, count, **changes):
        payouts = [payout(next(self._numbers)) | changes for _ in range(count)]
        batches = [self.post("/payouts/bulk", {"payouts": payouts[at : at + 1000]}) for at in range(0, count, 1000)]
        return [result["payout"]["id"] for batch in batches for result in batch.json()["results"]]

    def observe(self, *observations):
        return self.post("/observations", {"observations": observations}).json()["results"]

    def watch(self, reply, numbers=(1,), **changes):
        """Reports a send of each of some payouts, and returns their ids."""
        results = self.observe(*(observation(reply=reply, number=number, **changes) for number in numbers))
        return [result["payout"]["id"] for result in results]

    def events(self, payout_id):
        """As the feed has them, once it has caught up."""
        stored = models.Event.objects.filter(payout=payout_id, payload__isnull=False)

        def published():
            events = [each for each in self.get("/events", limit=1000)["results"] if each["payout"]["id"] == payout_id]
            return events if len(events) == stored.count() else None

        return wait_for(published)

    def payout(self, payout_id):
        return self.get(f"/payouts/{payout_id}")

    def wait(self, payout_id, state):
        try:
            self.until(lambda: models.Payout.objects.filter(id=payout_id, state=state).exists())
        except TimeoutError:
            raise AssertionError(f"Not {state}: {json.dumps(self.payout(payout_id), indent=1)[:3000]}") from None
        return self.payout(payout_id)

    def wait_for_checks(self, payout_id, more=2):
        checks = models.Call.objects.filter(payout=payout_id, kind="check")
        wanted = checks.count() + more
        self.until(lambda: checks.count() >= wanted)
        return self.payout(payout_id)

    def states(self, payout_id):
        history = self.payout(payout_id)["history"]
        return [event["type"].removeprefix("payout.") for event in history if event["type"].startswith("payout.")]

    def count(self, state):
        return models.Payout.objects.filter(state=state).count()

    def alerts(self):
        return sorted(models.Alert.objects.filter(cleared_at=None).values_list("kind", "severity"))


def observation(kind="send", reply=None, *, number=1, at=None, **changes):
    return {
        "id": uuid4().hex,
        "payout": payout(number, "theirs"),
        "partner": "main",
        "transfer": f"00000000-0000-4000-8000-{number:012}",
        "kind": kind,
        "at": (at or clock.now()).isoformat(),
        "duration_ms": 0,
        "reply": reply or {"verdict": "accepted"},
        **changes,
    }


def own_check(payout_id, verdict, code=None):
    """What a worker would be answered, had it just asked about the payout's last transfer."""
    transfer, now = store.get(payout_id).transfers[-1], clock.now()
    about = {"partner": transfer.partner, "transfer": transfer.reference, "kind": CallKind.CHECK}
    return Reply(id=new_id(now), began_at=now, ended_at=now, reading=reading(verdict, code), **about)
