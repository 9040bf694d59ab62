"""Services on loopback that take alerts: a webhook, and a mail server."""

import json
import ssl
from contextlib import contextmanager
from email import message_from_bytes, policy

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from partners import credentials
from payouts import models
from payouts.alerts import channels
from tests.support.desk import closed_port
from tests.support.loopback import LoopbackServer

SECRET = "s3cret-path"


def add_channel(name, address, **settings):
    stored = credentials.encrypt({"address": address})
    return models.Channel.objects.create(name=name, encrypted_credentials=stored, **settings)


def finish():
    for thread in channels._threads.values():
        thread.join()


def deliver():
    channels.deliver_alerts()
    finish()


@contextmanager
def mail_server():
    """It demands STARTTLS and the password `SECRET`. Gives its host and port, its authority, and the mail it took."""
    authority, context, mail = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(context)

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            mail.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
            return "250 OK"

    def sign_in(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == SECRET.encode(), handled=False)

    port = int(closed_port().rpartition(":")[2])
    demands = {"tls_context": context, "require_starttls": True, "authenticator": sign_in, "auth_required": True}
    server = Controller(Handler(), "127.0.0.1", port, server_hostname="localhost", **demands)
    server.start()
    try:
        yield f"127.0.0.1:{port}", authority, mail
    finally:
        server.stop()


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
        add_channel(name, address or self.address, **settings)
        return self

    @property
    def titles(self):
        return [message["title"] for message in self.received]
