"""The RSA key of a vendor that has passwords or PINs encrypted for it. It lasts as long as the sandbox."""

from base64 import b64decode
from functools import cache

from cryptography.hazmat.primitives.asymmetric import padding, rsa


@cache
def private_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def decrypt(ciphertext: str, scheme: padding.AsymmetricPadding | None = None) -> bytes:
    """A wrong ciphertext gives nothing, or noise."""
    try:
        return private_key().decrypt(b64decode(ciphertext, validate=True), scheme or padding.PKCS1v15())
    except ValueError:
        return b""
