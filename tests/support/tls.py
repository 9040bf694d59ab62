"""A TLS front that asks for a client certificate, and a proxy, both on loopback."""

import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import trustme


def client_credentials(authority, **lifetime):
    """For a partner whose `tls_front` has this authority."""
    issued = authority.issue_cert("payouts.example", **lifetime)
    return {
        "client_certificate": issued.cert_chain_pems[0].bytes().decode(),
        "client_key": issued.private_key_pem.bytes().decode(),
        "ca_certificate": authority.cert_pem.bytes().decode(),
    }


@contextmanager
def tls_front(address):
    """Gives the HTTPS form of the address, and the authority that both sides' certificates must be from."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode, behind = ssl.CERT_REQUIRED, urlsplit(address)

    def serve(plain):
        with context.wrap_socket(plain.dup(), server_side=True) as client:
            _relay(client, behind.port)

    with listening(serve) as port:
        yield f"https://127.0.0.1:{port}{behind.path}", authority


@contextmanager
def proxy(authorisation=""):
    """Gives its host and port, and a list of the ports that it has connected to."""
    tunnels = []

    def serve(client):
        request = client.recv(4096).decode()
        if authorisation not in request:
            client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return
        tunnels.append(port := int(request.split()[1].rpartition(":")[2]))
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        _relay(client, port)

    with listening(serve) as port:
        yield f"127.0.0.1:{port}", tunnels


@contextmanager
def listening(serve):
    def handle(client, *_):
        with suppress(OSError):
            serve(client)
        with suppress(OSError):  # closing with a request unread would reset the connection, and lose the TLS alert
            client.settimeout(1)
            client.recv(65536)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _relay(client, port):
    with socket.create_connection(("127.0.0.1", port)) as upstream:
        while ready := select.select([client, upstream], [], [], 10)[0]:
            if not (data := ready[0].recv(65536)):
                return
            (upstream if ready[0] is client else client).sendall(data)
