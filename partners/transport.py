"""How a partner is reached: with a client certificate, under a private CA, and through a proxy.

These are credentials of every adapter that calls, so they are kept, approved and read from the environment as any are.
"""

import ipaddress
import secrets
import ssl
from datetime import datetime
from functools import lru_cache
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem

from partners.adapters.base import Credentials, Setting
from partners.errors import ErrorCode
from partners.http import NeverSentError, Transport

NO_PROXY = "none"


def _setting(name: str, label: str, help_text: str, *, lines: int = 1, secret: bool = True) -> Setting:
    return Setting(name, label, help_text, False, secret, lines=lines, section="Certificates and proxy")


CERTIFICATE = _setting(
    "client_certificate",
    "Client certificate",
    "It shows the partner who we are. Paste it from -----BEGIN CERTIFICATE-----, then any intermediate certificates.",
    lines=3,
    secret=False,
)
KEY = _setting("client_key", "Client certificate's key", "Paste it from -----BEGIN PRIVATE KEY-----.", lines=3)
KEY_PASSWORD = _setting("client_key_password", "Key's password", "If the key is encrypted.")
AUTHORITY = _setting(
    "ca_certificate",
    "Partner's CA certificate",
    "If a private authority signed the partner's certificate. Paste it in PEM. No other authority is then trusted.",
    lines=3,
    secret=False,
)
PROXY = _setting(
    "proxy",
    "Outbound proxy",
    "For a partner that takes calls only from known addresses. Such as http://user:password@proxy.example:3128. "
    f"If this is empty, the server's HTTPS_PROXY is used. Type “{NO_PROXY}” to connect directly.",
)
ON_THE_WAY = (AUTHORITY, PROXY)  # they pick no account, but whoever sets them could answer in the partner's place
SETTINGS = (CERTIFICATE, KEY, KEY_PASSWORD, *ON_THE_WAY)


class TransportError(NeverSentError):
    def __init__(self, setting: Setting, problem: str) -> None:
        super().__init__(ErrorCode.AUTH, problem)
        self.setting = setting


def transport_of(base_url: str, credentials: Credentials) -> Transport:
    """Raises `TransportError`."""
    return Transport(tls_context(credentials), proxy_for(base_url, credentials.get(PROXY.name, "")))


def tls_context(credentials: Credentials) -> ssl.SSLContext | None:
    """None where the system's own will do. Raises `TransportError`."""
    given = [credentials.get(each.name, "") for each in (AUTHORITY, CERTIFICATE, KEY, KEY_PASSWORD)]
    return _tls_context(*given) if any(given) else None


def proxy_for(address: str, chosen: str) -> str | None:
    """The environment's is not used for this machine's own addresses. Raises `TransportError`."""
    host = urlsplit(address).hostname or ""
    if not (chosen or is_loopback(host) or proxy_bypass(host)):
        chosen = getproxies().get("https", "")
    if chosen.lower() in ("", NO_PROXY):
        return None
    proxy = chosen if "://" in chosen else f"http://{chosen}"
    try:
        url = urlsplit(proxy)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and url.path in ("", "/"):
            return proxy
    except ValueError:
        pass
    raise TransportError(
        PROXY, "The proxy, or else HTTPS_PROXY, must be an HTTP one, such as http://proxy.example:3128."
    )


def expiries(credentials: Credentials) -> dict[str, datetime]:
    """A bundle of authorities lasts as long as its last, since the old and the new overlap. Raises `TransportError`."""
    return {
        setting.name: pick(each.not_valid_after_utc for each in _certificates(setting, credentials[setting.name]))
        for setting, pick in ((CERTIFICATE, min), (AUTHORITY, max))
        if credentials.get(setting.name)
    }


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=100)  # connections are kept open by their context
def _tls_context(authority: str, certificate: str, key: str, password: str) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=_in_pem(AUTHORITY, authority).decode() if authority else None)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # partners also hand out an intermediate, or their own
    if certificate or key or password:
        _present(context, _in_pem(CERTIFICATE, certificate), key, password)
    return context


def _present(context: ssl.SSLContext, chain: bytes, key: str, password: str) -> None:
    try:
        private = pem.load_pem_private_key(key.encode(), password.encode() or None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        problem = "The client certificate needs its private key in PEM, and a password only if the key is encrypted."
        raise TransportError(KEY, problem) from None
    # OpenSSL reads a key only from a file, so it is written under a password that is never kept.
    once = secrets.token_hex().encode()
    sealed = private.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.BestAvailableEncryption(once))
    with NamedTemporaryFile(buffering=0) as file:
        file.write(chain + sealed)
        try:
            context.load_cert_chain(file.name, password=once)
        except ssl.SSLError as error:
            problem = "is not the client certificate's" if "MISMATCH" in str(error) else "is of a kind that TLS refuses"
            raise TransportError(KEY, f"The private key {problem}.") from None


def _in_pem(setting: Setting, text: str) -> bytes:
    return b"".join(each.public_bytes(pem.Encoding.PEM) for each in _certificates(setting, text))


def _certificates(setting: Setting, text: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(text.encode())
    except (ValueError, x509.InvalidVersion):
        problem = f"{setting.label}: give it in PEM, which begins -----BEGIN CERTIFICATE-----."
        raise TransportError(setting, problem) from None
