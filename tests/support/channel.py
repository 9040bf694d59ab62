"""A service on loopback that takes alerts."""

import json

from partners import credentials
from payouts import models
from tests.support.loopback import LoopbackServer

SECRET = "s3cret-path"


class Inbox(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.received, self.status, self.address = [], 200, f"json://{self.host}/{SECRET}"

    def respond(self, request, body):
        self.answers.wait()
        if self.status == 200:
            self.received.append(json.loads(body))
        return self.status, b""

    def as_channel(self, name="On call", address=None, **settings):
        stored = credentials.encrypt({"address": address or self.address})
        models.Channel.objects.create(name=name, encrypted_credentials=stored, **settings)
        return self

    @property
    def titles(self):
        return [message["title"] for message in self.received]
