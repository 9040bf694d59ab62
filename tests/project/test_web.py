"""The web server's own part: receiving bodies, Django's threads, and the answers while the database is down."""

import io
import json
import select
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from wsgiref.util import setup_testing_defaults

import pytest
from django.core.management import CommandError
from django.db import OperationalError, connections
from django.db.backends.utils import CursorWrapper
from django.http import HttpResponse, StreamingHttpResponse
from django.test import Client
from gunicorn.workers.gthread import TConn

from payouts.api.keys import create_key
from project.running import lanes, web
from project.running.supervisor import address_of, listen

LARGE = json.dumps({"payouts": []}).encode() + b" " * 2**21


@pytest.fixture
def post(transactional_db, monkeypatch):
    """Gives the status, and how much of the body had been read when it was answered."""
    monkeypatch.setattr(lanes, "THREADS", dict.fromkeys(lanes.THREADS, 1))
    monkeypatch.setattr(web, "Lanes", lambda django: made.append(lanes.Lanes(django)) or made[0])
    made, statuses = [], []
    application = web.application()

    def post(path, body, **environ):
        environ |= {"REQUEST_METHOD": "POST", "PATH_INFO": path, "wsgi.input": (incoming := io.BytesIO(body))}
        setup_testing_defaults(environ)
        application(environ, lambda status, _: statuses.append(int(status[:3])))
        return statuses.pop(), incoming.tell()

    yield post
    for pool in made[0]._pools.values():
        pool.submit(connections.close_all).result()
        pool.shutdown()


def test_a_large_body_is_received_only_from_someone_we_know(post):
    known, stated = {"HTTP_AUTHORIZATION": f"Bearer {create_key('shop')}"}, {"CONTENT_LENGTH": str(len(LARGE))}
    bulk, chunked = "/api/v1/payouts/bulk", 2 * web.PIECE_BYTES
    assert post(bulk, LARGE, **known, **stated) == post(bulk, LARGE, **known) == (200, len(LARGE))
    assert (post(bulk, LARGE, **stated), post(bulk, LARGE)) == ((401, 0), (401, chunked))
    assert (post("/payout-files/new/", LARGE, **stated), post("/payout-files/new/", LARGE)) == (
        (302, 0),
        (302, chunked),
    )
    assert post("/callbacks/main/", LARGE) == (413, chunked)
    assert post(bulk, LARGE * 6, **known)[0] == 413
    assert post(bulk, LARGE[:-1], **known, **stated)[0] == 400
    assert post("/healthz", b"", HTTP_HOST="10.1.2.3:8000")[0] != 400


def test_a_request_gets_an_open_connection_whichever_thread_takes_it(transactional_db):
    both, used = threading.Barrier(2), []

    def django(environ, start_response):
        used.append(connections["default"])
        if environ.get("at_once"):
            both.wait(30)
        if connections["default"] is used[0]:  # as if the server had no second connection
            used[0].ensure_connection()
        return HttpResponse()

    application = lanes.Lanes(django)
    with ThreadPoolExecutor(2) as clients:
        list(clients.map(application, [{"PATH_INFO": "/healthz", "at_once": True}] * 2, [None] * 2))
    for _ in range(4):
        application({"PATH_INFO": "/healthz"}, None)
    assert used[1] is not used[0]
    assert used[2:] == [used[0]] * 4
    used[0].close()


def test_busy_pages_and_downloads_hold_up_no_program():
    release = threading.Event()

    def django(environ, start_response):
        if environ["PATH_INFO"].endswith(".csv"):
            return StreamingHttpResponse(str(release.wait(30)) for _ in range(2))
        return HttpResponse(str(environ["PATH_INFO"] not in ("/sla/", "/a.xlsx") or release.wait(30)))

    application = lanes.Lanes(django)

    def get(path):
        return b"".join(application({"PATH_INFO": path}, None))

    with ThreadPoolExecutor(24) as clients:
        slow = [clients.submit(get, path) for path in ["/payouts/export.csv", "/sla/", "/a.xlsx"] * 8]
        assert [get(path) for path in ("/api/v1/payouts", "/callbacks/main/", "/healthz", "/metrics")] == [b"True"] * 4
        assert not any(each.done() for each in slow)
        release.set()
    assert [each.result() for each in slow] == [b"TrueTrue", b"True", b"True"] * 8


@pytest.mark.parametrize("path", ["/", "/admin/", "/nowhere/", "/api/v1/payouts"])
def test_a_signed_in_request_gets_503_while_the_database_is_down(signed_in, monkeypatch, caplog, path):
    browser = Client(raise_request_exception=False)
    browser.cookies = signed_in("administrator").cookies

    def go_down(*_):
        raise OperationalError("the database system is shutting down")

    with monkeypatch.context() as patch:
        patch.setattr(CursorWrapper, "execute", go_down)
        response = browser.get(path)
    assert response.status_code == 503
    assert b"The database is not available." in response.content
    assert [each.levelname for each in caplog.records if each.levelname != "DEBUG"] == ["WARNING"]


def test_too_many_parameters_or_fields_get_400(transactional_db):
    client = Client(headers={"Authorization": f"Bearer {create_key('shop')}"})
    for path in ("/login/", "/api/v1/payouts"):
        assert client.get(f"{path}?{'&'.join('a' * 1001)}").status_code == 400
    assert client.get(f"/login/?{'&'.join('a' * 1000)}").status_code == 200
    assert client.post("/api/v1/statements", {"a": ["1"] * 10_001}).status_code == 400


def test_serve_listens_where_it_is_told_to():
    with listen(0, "127.0.0.2") as listener:
        assert address_of(listener) == f"http://127.0.0.2:{listener.getsockname()[1]}"
    with pytest.raises(CommandError, match="--host: Give an IP address"):
        listen(0, "localhost:8000")


@pytest.mark.parametrize("request_", [b"GET / HTTP/1.0\r\n\r\n", b"nonsense\r\n\r\n"])
def test_a_client_that_is_slow_to_hang_up_holds_up_nobody(monkeypatch, request_):
    """gunicorn closes a connection on the one thread that accepts the others."""
    monkeypatch.setattr(web, "LINGER_SECONDS", 0.01)
    monkeypatch.setattr(web, "SWITCH_SECONDS", sys.getswitchinterval())
    with listen(0) as listener, socket.create_connection(listener.getsockname()) as client:
        config = web.WebServer(listener.fileno()).cfg
        worker = config.worker_class(0, 0, [], None, 30, config, config.logger_class(config))
        worker.wsgi = lambda _, start_response: start_response("200 OK", []) and [b"Done"]
        accepted, address = listener.accept()
        with accepted, closing(worker.tmp):
            client.sendall(request_)
            assert worker.handle(TConn(config, accepted, address, listener.getsockname())) is False
            assert select.select([accepted], [], [], 0)[0]  # so closing has nothing to wait for
            assert client.makefile("rb").read().endswith((b"Done", b"</html>\n"))
