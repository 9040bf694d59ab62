"""The RSA key of a vendor that has passwords or PINs encrypted for it. It lasts as long as the sandbox."""

from base64 import b64decode, b64encode
from datetime import UTC, datetime
from functools import cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat


@cache
def _private_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def public_key() -> str:
    """In bare Base64."""
    return b64encode(_private_key().public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).decode()


def certificate() -> str:
    key, name, now = _private_key(), x509.Name.from_rfc4514_string("CN=sandbox"), datetime.now(UTC)
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(key, hashes.SHA256())
    return signed.public_bytes(Encoding.PEM).decode()


def decrypt(ciphertext: str, scheme: padding.AsymmetricPadding | None = None) -> bytes:
    """A wrong ciphertext gives nothing, or noise."""
    try:
        return _private_key().decrypt(b64decode(ciphertext, validate=True), scheme or padding.PKCS1v15())
    except ValueError:
        return b""
