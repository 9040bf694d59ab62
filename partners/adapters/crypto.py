"""What vendors ask of cryptography: a password or PIN under their RSA key, and an HMAC or a fixed token on callbacks.

A ciphertext is as good as its secret, so it is redacted like one.
"""

import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import load_der_public_key

from partners.adapters.base import Callback
from partners.errors import ErrorCode, PartnerError

PADDINGS = {
    "pkcs1": padding.PKCS1v15(),
    "oaep": padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None),
}

_PEM_LABEL = re.compile("-----[A-Z ]+-----")
# A 1024-bit key gives the shortest, of 171 characters before the padding. JSON may escape some of them.
_CIPHERTEXT = re.compile(r"(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]|\\/|\\u002[bBfF]){171,}={0,2}")


def encrypt(text: str, key: str, scheme: str = "pkcs1") -> str:
    """`key` is a certificate or a public key, in PEM or bare Base64. Raises `PartnerError`."""
    try:
        der = b64decode(_PEM_LABEL.sub("", key))
        is_certificate = "CERTIFICATE" in key
        public = x509.load_der_x509_certificate(der).public_key() if is_certificate else load_der_public_key(der)
        if isinstance(public, rsa.RSAPublicKey):
            return b64encode(public.encrypt(text.encode(), PADDINGS[scheme])).decode()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise PartnerError(ErrorCode.AUTH, "The partner's certificate or public key is not an RSA one that we can use.")


# The padding is random, and a resend must have the same body.
encrypt_once = lru_cache(maxsize=100)(encrypt)


def redact_ciphertexts(text: str, fields: Iterable[str]) -> str:
    """Any ciphertext, and these JSON fields, whose values may be a watched sender's and so unknown to us."""
    values = rf'(?i)("(?:{"|".join(fields)})"\s*:\s*")(?:[^"\\]|\\.)+'
    return _CIPHERTEXT.sub("[secret]", re.sub(values, r"\1[secret]", text))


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
