"""An HTTP server on loopback, for the stand-ins that take webhooks and alerts."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LoopbackServer:
    """A subclass's `respond(request, body)` gives each POST's status and body. Clear `answers` to make them hang."""

    def __init__(self):
        self.answers = threading.Event()
        self.answers.set()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.respond = self.respond
        self.host = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()

    def close(self):
        self.answers.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """The sender may hang up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, reply = self.server.respond(self, self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.writelines([reply] if isinstance(reply, bytes) else reply)

    def log_message(self, *_):
        pass
