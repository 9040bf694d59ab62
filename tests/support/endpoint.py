"""A system on loopback that takes webhooks, and the worker that sends them."""

import asyncio
import json
import threading
from contextlib import contextmanager

from standardwebhooks import Webhook

from payouts import models
from payouts.events import endpoints, webhook_delivery
from payouts.events.feed import EVENT_TYPES
from project.devtools.harness import wait_for
from tests.support.loopback import LoopbackServer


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


class Receiver(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.requests, self.url = [], f"http://{self.host}/hooks"
        self.answer = lambda event: (204, b"")

    def respond(self, request, body):
        self.requests.append((body, dict(request.headers), request.path))
        self.answers.wait()
        return self.answer(json.loads(body))

    def as_endpoint(self, name="Ledger", **settings):
        self.endpoint = add_endpoint(self.url, name, **settings)
        (self.secret,) = endpoints.secrets_of(self.endpoint)
        return self

    @property
    def events(self):
        """Raises unless each is properly signed."""
        return [Webhook(self.secret).verify(body, headers) for body, headers, _ in self.requests]
