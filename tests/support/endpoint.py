"""A system on loopback that takes webhooks, and the worker that sends them."""

import asyncio
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from payouts import models
from payouts.events import endpoints, webhook_delivery
from payouts.events.feed import EVENT_TYPES
from project.devtools.harness import wait_for


def add_endpoint(url, name="Ledger", event_types=EVENT_TYPES, **settings):
    return endpoints.add_endpoint(models.Endpoint(name=name, url=url, event_types=event_types, **settings))


def wait_for_webhooks(count, state="delivered", **filters):
    wait_for(lambda: models.Webhook.objects.filter(state=state, **filters).count() == count)


@contextmanager
def delivering(workers=1):
    stopping = threading.Event()
    threads = [
        threading.Thread(target=lambda: asyncio.run(webhook_delivery.deliver(stopping.is_set))) for _ in range(workers)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """The sender may hang up."""


class Receiver:
    def __init__(self):
        self.requests, self.answers = [], threading.Event()
        self.answer = lambda event: (204, b"")
        self.answers.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.requests.append((body, dict(self.headers), self.path))
                receiver.answers.wait()
                status, reply = receiver.answer(json.loads(body))
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.writelines([reply] if isinstance(reply, bytes) else reply)

            def log_message(self, *_):
                pass

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hooks"
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()

    def as_endpoint(self, name="Ledger", **settings):
        self.endpoint = add_endpoint(self.url, name, **settings)
        (self.secret,) = endpoints.secrets_of(self.endpoint)
        return self

    @property
    def events(self):
        """Raises unless each is properly signed."""
        return [Webhook(self.secret).verify(body, headers) for body, headers, _ in self.requests]

    def close(self):
        self.answers.set()
        self._server.shutdown()
        self._server.server_close()
