"""The commands as users run them, in processes of their own."""

import os
import signal
import socket
import stat
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
from django.core.management import CommandError, call_command
from redis import Redis

from payouts.jobs.queues import CALLS_QUEUE, queue
from project.devtools.harness import Product, http, pawapay_partner, payout, wait_for
from project.home import socket_folder
from project.running.supervisor import is_healthy
from tests.support.cluster import copy_cluster
from tests.support.processes import OPEN, accounts, order, paid_accounts, processes_of

STATES = "from payouts.models import Payout; print(*Payout.objects.values_list('state', flat=True))"
QUICK = {"timeout_seconds": 2, "check_after_seconds": [0.2], "resend_after_seconds": 0.5}


@pytest.fixture
def product(tmp_path):
    # As root this is a folder that PostgreSQL's user cannot enter, and its path is too long for a socket.
    product = Product(tmp_path / ("long name " * 10))
    yield product
    for process in processes_of(product):
        process.kill()


def named(product, name):
    """As `ps -e` names them, oldest first."""
    found = []
    for process in processes_of(product):
        with suppress(psutil.NoSuchProcess):
            if process.name() == name:
                found.append((process.create_time(), process.pid, process))
    return [process for _, _, process in sorted(found)]


def test_serve_survives_its_parts_dying_and_being_killed_and_pays_each_once(product, sandbox):
    product.load_partners(pawapay_partner("killed", sandbox, **QUICK))
    assert processes_of(product) == []
    http("PATCH", f"{sandbox}/pawapay/killed/control", {"reply_seconds": 0.5})

    def settles():
        with suppress(OSError, KeyError):
            return product.has_none(*OPEN) and product.has_none(*OPEN)

    with product.serving("--workers=1") as serve:
        for round_, victim in enumerate(["desk-calls", "redis-server", "postgres", "desk-web", "desk-launcher"]):
            order(product, range(20 * round_, 20 * round_ + 20))
            wait_for(lambda: not product.has_none("sending"))
            named(product, victim)[0].kill()
            wait_for(settles, 60)
        order(product, range(100, 120))
        wait_for(lambda: not product.has_none("sending"))
        for process in processes_of(product):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        serve.wait()

    with product.serving("--workers=1") as serve:
        wait_for(settles, 60)
        assert len(product.api("GET", "/payouts?state=paid&limit=1000").body["results"]) == 120
        serve.kill()
    assert paid_accounts(sandbox, "killed") == accounts(120)
    wait_for(lambda: processes_of(product) == [])


def test_sigterm_lets_calls_finish_and_a_worker_takes_over(product, sandbox):
    copy_cluster(product.home)
    with product.serving("--workers=1") as serve:
        product.load_partners(pawapay_partner("stopped", sandbox, max_in_flight=5, check_after_seconds=[0]))
        http("PATCH", f"{sandbox}/pawapay/stopped/control", {"reply_seconds": 3})
        order(product, range(12))
        wait_for(lambda: len(paid_accounts(sandbox, "stopped")) == 5)
        serve.terminate()
        assert serve.wait() == 0
    assert processes_of(product) == []
    assert len(paid_accounts(sandbox, "stopped")) == 5

    http("PATCH", f"{sandbox}/pawapay/stopped/control", {"reply_seconds": 0})
    with product.serving("--workers=0"):
        assert len(product.api("GET", "/payouts?state=pending").body["results"]) == 5
        with product.running("worker"):
            wait_for(lambda: product.has_none(*OPEN))
        assert len(paid_accounts(sandbox, "stopped")) == 12
        assert_bodies_of_any_size_and_framing_are_answered(product)


def test_calls_outlive_a_killed_launcher_and_supervisor_and_hold_no_port(product, sandbox):
    copy_cluster(product.home)
    with product.serving("--workers=1") as serve:
        product.load_partners(pawapay_partner("orphaned", sandbox, check_after_seconds=[60]))
        (launcher,) = named(product, "desk-launcher")
        parts = launcher.children()
        assert sorted(part.name() for part in parts) == [
            f"desk-{name}" for name in ("calls", "chores", "monitor", "statements", "web")
        ]
        # Ctrl-C goes to a terminal's session, and each of them has its own.
        assert all(os.getsid(each.pid) == each.pid for each in (launcher, *parts))
        # The launcher has nothing that a fork would break or share: its one socket is the port.
        assert launcher.num_threads() == 1
        assert [each.status for each in launcher.net_connections("all")] == [psutil.CONN_LISTEN]
        assert not [each for each in launcher.open_files() if each.path.endswith(".lock")]

        http("PATCH", f"{sandbox}/pawapay/orphaned/control", {"reply_seconds": 3})
        order(product, range(1))
        wait_for(lambda: paid_accounts(sandbox, "orphaned"))
        (calls,) = named(product, "desk-calls")
        assert not [each for each in calls.net_connections() if each.status == psutil.CONN_LISTEN]
        with psycopg.connect(host=str(socket_folder(product.home)), user="payoutdesk") as database:
            ours = "SELECT DISTINCT application_name, usename FROM pg_stat_activity WHERE application_name ~* 'payout'"
            assert database.execute(ours).fetchall() == [("Payout Desk", "payoutdesk_app")]
        launcher.kill()
        serve.kill()
    wait_for(lambda: processes_of(product) == [])  # the last part has stopped the servers
    states = product.must_run("shell", "-v0", "-c", STATES)
    assert states.split() == ["pending"]


def assert_bodies_of_any_size_and_framing_are_answered(product):
    assert product.api("POST", "/payouts", {"narration": "x" * 30_000_000}).status == 413
    connection = HTTPConnection(urlsplit(product.address).netloc)
    headers = {"Authorization": f"Bearer {product.key}"}
    connection.request("POST", "/api/v1/payouts/bulk", iter([b'{"payouts"', b": []}"]), headers)
    assert connection.getresponse().read() == b'{"results":[]}'
    connection.close()
    with ExitStack() as slow:
        for unfinished in [b"", b"Content-Length: 9\r\n\r\n{"] * 24:
            client = slow.enter_context(socket.create_connection((connection.host, connection.port)))
            client.sendall(b"POST /api/v1/payouts HTTP/1.1\r\nHost: localhost\r\n" + unfinished)
        wait_for(lambda: is_healthy(product.address))
        assert product.api("GET", "/payouts?limit=1").status == 200


def test_payouts_are_taken_while_redis_is_down(product, sandbox):
    copy_cluster(product.home)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        product.environment["REDIS_URL"] = f"redis://127.0.0.1:{silent.getsockname()[1]}"
        with product.serving("--workers=0") as serve:
            product.load_partners(pawapay_partner("no-redis", sandbox))
            assert product.api("POST", "/payouts", payout(1)).status == 201
            silent.close()
            serve.send_signal(signal.SIGINT)
            assert serve.wait(60) == 0


def test_a_port_in_use_gets_a_clear_message(product):
    copy_cluster(product.home)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = product.run("serve", f"--port={taken.getsockname()[1]}")
    assert done.returncode == 1
    assert "is already in use. Choose another with --port." in done.stderr
    assert "Traceback" not in done.stderr
    assert processes_of(product) == []
    assert stat.S_IMODE((product.home / "encryption_key").stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["DATABASE_URL", "REDIS_URL", "PAYOUTDESK_URL", "PAYOUTDESK_ENCRYPTION_KEY"])
def test_a_malformed_setting_is_named_and_not_echoed(product, name):
    product.environment[name] = "password=hunter2"
    done = product.run("check")
    assert (done.returncode, done.stderr.partition(":")[0]) == (1, name)
    assert "hunter2" not in done.stderr


def test_a_redis_that_refuses_our_address_stops_the_start(db, monkeypatch):
    refusing = Redis(
        unix_socket_path=str(socket_folder() / "redis.sock"), username="nobody", password="wrong", retry=None
    )
    monkeypatch.setattr(queue(CALLS_QUEUE), "connection", refusing)
    with pytest.raises(CommandError, match="REDIS_URL: Redis refused it"):
        call_command("worker")


def test_the_migrations_match_the_models(db, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert capsys.readouterr().out == "No changes detected\n"
