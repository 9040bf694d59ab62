"""The connection to a source's server: direct or through a proxy, and never allowed to hang."""

import re
import socket
import threading
from base64 import b64encode
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

from partners.source_addresses import SourceAddress
from partners.transport import proxy_for
from payouts.sources.remote import SourceError, UnreachableError

# A server that sends a byte now and then would beat a timeout on each read, so each step has a deadline too.
SILENCE_SECONDS = 30.0
LISTING_SECONDS = 120
DOWNLOAD_SECONDS = 600
MAX_PROXY_REPLY_BYTES = 8192


class Wire:
    """A socket that is cut once a step has taken too long."""

    def __init__(self, address: SourceAddress, chosen_proxy: str = "") -> None:
        host = f"[{address.host}]" if ":" in address.host else address.host.encode("idna").decode()
        proxy = urlsplit(proxy_for(f"https://{host}", chosen_proxy) or "")
        if proxy.scheme == "https":
            raise SourceError("A source's proxy must begin with http://. What it carries is still encrypted.")
        self.socket = (
            _connect(proxy.hostname, proxy.port or 80) if proxy.hostname else _connect(address.host, address.port)
        )
        self._handle = self.socket.dup()  # TLS takes the first one over
        self._timer: threading.Timer | None = None
        self.allow(SILENCE_SECONDS)
        if proxy.hostname and (status := self._tunnel(proxy, f"{host}:{address.port}")) != "200":
            self.close()
            raise UnreachableError(
                f"The proxy {proxy.hostname} would not connect to port {address.port} of {address.host} "
                f"({f'status {status}' if status else 'no answer'}). To connect directly, set the proxy to none."
            )

    def allow(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(seconds, self._cut)
        self._timer.daemon = True
        self._timer.start()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._cut()
        self._handle.close()
        self.socket.close()

    def _cut(self) -> None:
        with suppress(OSError):
            self._handle.shutdown(socket.SHUT_RDWR)

    def _tunnel(self, proxy: SplitResult, target: str) -> str:
        """Returns the proxy's status. An SSH server speaks first, and `http.client` would swallow what it says."""
        lines, reply = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"], b""
        if proxy.username:
            secret = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
            lines.append(f"Proxy-Authorization: Basic {b64encode(secret).decode()}")
        with suppress(OSError):
            self.socket.sendall("\r\n".join([*lines, "", ""]).encode())
            while (
                not reply.endswith(b"\r\n\r\n") and len(reply) < MAX_PROXY_REPLY_BYTES and (byte := self.socket.recv(1))
            ):
                reply += byte
        return found[1].decode() if (found := re.match(rb"HTTP/\S+ (\d{3})", reply)) else ""


def cut_off() -> UnreachableError:
    return UnreachableError("The server stopped answering, or ended the connection.")


def _connect(host: str, port: int) -> socket.socket:
    try:
        return socket.create_connection((host, port), SILENCE_SECONDS)
    except socket.gaierror:
        raise UnreachableError(f"The host {host} is not known. See that the address is right.") from None
    except OSError:
        advice = "See that the address is right, and that it allows this server's IP address."
        raise UnreachableError(f"Could not connect to {host} on port {port}. {advice}") from None
