"""The two common ways in which a vendor vouches for a callback: an HMAC of its body, or a fixed token."""

import hmac
from base64 import b64encode
from typing import Literal

from partners.adapters.base import Callback


def has_hmac(
    callback: Callback,
    header: str,
    secret: str,
    digest: str,
    encoding: Literal["hex", "base64"] = "hex",
    prefix: str = "",
) -> bool:
    """Whether the header holds `prefix` and the raw body's HMAC. `digest` is hashlib's name, such as `sha256`."""
    if not secret:  # anyone can sign with an empty key
        return False
    mac = hmac.digest(secret.encode(), callback.body, digest)
    given = callback.headers.get(header.lower(), "").strip()
    if encoding == "hex":
        return _is_same(given.lower(), prefix.lower() + mac.hex())
    return _is_same(given, prefix + b64encode(mac).decode())


def lacks_token(callback: Callback, header: str, token: str) -> bool:
    """Where no token is configured, none is asked for."""
    return bool(token) and not _is_same(callback.headers.get(header.lower(), ""), token)


def _is_same(given: str, wanted: str) -> bool:
    # As bytes, since compare_digest raises on text that is not ASCII.
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())
