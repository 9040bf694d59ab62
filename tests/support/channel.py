"""A service on loopback that takes alerts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from partners import credentials
from payouts import models

SECRET = "s3cret-path"


class Inbox:
    def __init__(self):
        self.received, self.status, self.answers = [], 200, threading.Event()
        self.answers.set()
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                inbox.answers.wait()
                if inbox.status == 200:
                    inbox.received.append(body)
                self.send_response(inbox.status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.address = f"json://{self.host}/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()

    def as_channel(self, name="On call", address=None, **settings):
        stored = credentials.encrypt({"address": address or self.address})
        models.Channel.objects.create(name=name, encrypted_credentials=stored, **settings)
        return self

    @property
    def titles(self):
        return [message["title"] for message in self.received]

    def close(self):
        self.answers.set()
        self._server.shutdown()
        self._server.server_close()
