"""Verifies the RFC 9421 signature on a pawaPay callback."""

import base64
import hashlib
import re
import time

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

from partners.adapters.base import Callback

_DIGESTS = {"sha-256": hashlib.sha256, "sha-512": hashlib.sha512}
_HASHES: dict[str, hashes.HashAlgorithm] = {
    "ecdsa-p256-sha256": hashes.SHA256(),
    "ecdsa-p384-sha384": hashes.SHA384(),
    "rsa-v1_5-sha256": hashes.SHA256(),
    "rsa-pss-sha512": hashes.SHA512(),
}


def verify(callback: Callback, public_key_pem: str) -> bool:
    try:
        _verify(callback, public_key_pem)
    except (InvalidSignature, UnsupportedAlgorithm, KeyError, ValueError):
        return False
    return True


def _verify(callback: Callback, public_key_pem: str) -> None:
    signature_params = callback.headers["signature-input"].removeprefix("sig-pp=")
    covered, _, rest = signature_params.partition(")")
    components = re.findall(r'"([^"]+)"', covered)
    parameters = dict(re.findall(r';(\w+)="?([^";]*)', rest))
    digest_name, _, digest = callback.headers["content-digest"].partition("=")
    if (
        "content-digest" not in components
        or _DIGESTS[digest_name](callback.body).digest() != base64.b64decode(digest.strip(":"))
        or float(parameters.get("expires", "inf")) < time.time()
    ):
        raise InvalidSignature

    values = {**callback.headers, "@method": callback.method, "@authority": callback.authority, "@path": callback.path}
    lines = [f'"{name}": {values[name]}' for name in components]
    signed = "\n".join([*lines, f'"@signature-params": {signature_params}']).encode()
    signature = base64.b64decode(callback.headers["signature"].removeprefix("sig-pp=").strip(":"))
    hash_ = _HASHES[parameters["alg"]]
    key = serialization.load_pem_public_key(public_key_pem.encode())
    if isinstance(key, ec.EllipticCurvePublicKey):
        key.verify(_as_der(signature, key.key_size // 8), signed, ec.ECDSA(hash_))
    elif isinstance(key, rsa.RSAPublicKey):
        pss = padding.PSS(padding.MGF1(hash_), padding.PSS.AUTO)
        key.verify(signature, signed, pss if "pss" in parameters["alg"] else padding.PKCS1v15(), hash_)
    else:
        raise InvalidSignature


def _as_der(signature: bytes, size: int) -> bytes:
    """pawaPay's samples sign in DER, while the RFC asks for the two bare numbers. Both are taken."""
    if len(signature) != 2 * size:
        return signature
    return utils.encode_dss_signature(int.from_bytes(signature[:size]), int.from_bytes(signature[size:]))
