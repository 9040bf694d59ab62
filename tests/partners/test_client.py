import asyncio
import base64
import hashlib
import json
import socket
import threading
import time
from decimal import Decimal
from email.utils import formatdate

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils
from django.core.management import CommandError, call_command
from hypothesis import given
from hypothesis import strategies as st

from partners.adapters.base import Callback
from partners.adapters.pawapay import _has_valid_signature
from partners.adapters.registry import ADAPTERS
from partners.errors import ErrorCode, PartnerError
from partners.http import MAX_REPLY_BYTES, NeverSentError, Request, exchange, open_session
from partners.readings import CallKind
from partners.rules import Response
from payouts import models
from tests.support.desk import ROUTE, closed_port, observation

HTML = "<html><body>Bad gateway</body></html>"


def rejected(code):
    return {"status": "REJECTED", "failureReason": {"failureCode": code}}


def found(status, code=None):
    return {"status": "FOUND", "data": {"status": status, "failureReason": {"failureCode": code}}}


REPLIES = [
    ("pawapay", "send", 200, {"status": "ACCEPTED"}, "accepted", None),
    ("pawapay", "send", 200, {"status": "DUPLICATE_IGNORED"}, "accepted", "duplicate"),
    ("pawapay", "send", 200, rejected("PAWAPAY_WALLET_OUT_OF_FUNDS"), "refused", "insufficient_funds"),
    ("pawapay", "send", 200, rejected("PROVIDER_TEMPORARILY_UNAVAILABLE"), "refused", "partner_outage"),
    ("pawapay", "send", 200, rejected("INVALID_PHONE_NUMBER"), "refused", "invalid_account"),
    ("pawapay", "send", 200, rejected("SOMETHING_NEW"), "unknown", "unrecognised"),
    ("pawapay", "send", 400, rejected("DUPLICATE_METADATA_FIELD"), "refused", "invalid_request"),
    ("pawapay", "send", 401, {"failureReason": {"failureCode": "NO_AUTHENTICATION"}}, "refused", "auth"),
    ("pawapay", "send", 403, rejected("PAYOUTS_NOT_ALLOWED"), "refused", "auth"),
    ("pawapay", "send", 500, rejected("UNKNOWN_ERROR"), "unknown", "partner_outage"),
    ("pawapay", "send", 500, rejected("INVALID_AMOUNT"), "unknown", "partner_outage"),
    ("pawapay", "send", 502, HTML, "unknown", "partner_outage"),
    ("pawapay", "send", 400, HTML, "unknown", "unrecognised"),
    ("pawapay", "send", 429, "", "refused", "rate_limit"),
    ("pawapay", "send", 429, HTML, "unknown", "rate_limit"),
    ("pawapay", "check", 200, found("COMPLETED"), "paid", None),
    ("pawapay", "check", 200, found("ENQUEUED"), "accepted", None),
    ("pawapay", "check", 200, found("IN_RECONCILIATION"), "accepted", None),
    ("pawapay", "check", 200, found("FAILED", "WALLET_LIMIT_REACHED"), "failed", "recipient_limit"),
    ("pawapay", "check", 200, found("FAILED", "SOMETHING_NEW"), "failed", "unrecognised"),
    ("pawapay", "check", 200, found("REVERSED"), "unknown", "unrecognised"),
    ("pawapay", "check", 200, {"status": "NOT_FOUND"}, "not_found", None),
    ("pawapay", "check", 404, "", "unknown", "unrecognised"),
    ("pawapay", "check", 403, rejected("AUTHENTICATION_ERROR"), "unknown", "auth"),
    ("mtn_momo", "send", 202, "", "accepted", None),
    ("mtn_momo", "send", 202, HTML, "unknown", "unrecognised"),
    ("mtn_momo", "send", 200, "", "unknown", "unrecognised"),
    ("mtn_momo", "send", 409, {"code": "RESOURCE_ALREADY_EXIST"}, "accepted", "duplicate"),
    ("mtn_momo", "send", 400, "", "refused", "invalid_request"),
    ("mtn_momo", "send", 400, HTML, "unknown", "unrecognised"),
    ("mtn_momo", "send", 403, HTML, "unknown", "unrecognised"),
    ("mtn_momo", "send", 500, {"code": "NOT_ALLOWED"}, "refused", "auth"),
    ("mtn_momo", "send", 500, {"code": "PAYEE_NOT_FOUND"}, "refused", "invalid_account"),
    ("mtn_momo", "send", 500, {"code": "INTERNAL_PROCESSING_ERROR"}, "unknown", "partner_outage"),
    ("mtn_momo", "check", 200, {"status": "SUCCESSFUL", "amount": 45000}, "paid", None),
    ("mtn_momo", "check", 200, {"status": "SUCCESSFUL", "amount": "NaN"}, "unknown", "unrecognised"),
    ("mtn_momo", "check", 200, {"status": "FAILED", "reason": "PAYEE_NOT_FOUND"}, "failed", "invalid_account"),
    (
        "mtn_momo",
        "check",
        200,
        {"status": "FAILED", "reason": {"code": "PAYEE_NOT_FOUND"}},
        "failed",
        "invalid_account",
    ),
    ("mtn_momo", "check", 200, {"status": "FAILED"}, "failed", "unrecognised"),
    ("mtn_momo", "check", 404, {"code": "RESOURCE_NOT_FOUND"}, "not_found", None),
    ("mtn_momo", "check", 404, {"statusCode": 404}, "unknown", "unrecognised"),
    ("mtn_momo", "check", 500, {"code": "PAYEE_NOT_FOUND"}, "unknown", "partner_outage"),
    ("none", "send", 200, {"status": "paid"}, "unknown", "unrecognised"),
]


@pytest.mark.parametrize(("adapter", "to", "status", "body", "verdict", "code"), REPLIES)
def test_explainreply(tmp_path, capsys, adapter, to, status, body, verdict, code):
    (tmp_path / "reply").write_text(body if isinstance(body, str) else json.dumps(body))
    call_command("explainreply", adapter, f"--to={to}", f"--status={status}", tmp_path / "reply")
    explained = json.loads(capsys.readouterr().out)
    assert (explained["verdict"], explained["code"]) == (verdict, code)
    assert (explained["rule"] is None) == (verdict == "unknown" and code == "unrecognised")


def test_explainreply_names_a_missing_file():
    with pytest.raises(CommandError, match="Cannot read nowhere"):
        call_command("explainreply", "pawapay", "--to=send", "--status=200", "nowhere")


_KEYS = st.sampled_from(["status", "data", "code", "reason", "failureReason", "failureCode", "amount", "payoutId"])
_JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text("abc\0"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=4),
)


@given(st.sampled_from(list(ADAPTERS.values())), st.sampled_from(CallKind), st.integers(100, 599), _JSON)
def test_nothing_unrecognised_is_paid_failed_or_not_found(adapter, kind, status, document):
    assert adapter.read(kind, Response(status, json.dumps(document))).verdict in ("unknown", "refused", "accepted")


def test_a_reply_about_another_transfer_is_not_believed():
    body = json.dumps({"status": "FOUND", "data": {"payoutId": "theirs", "status": "COMPLETED"}})
    verdicts = [ADAPTERS["pawapay"].read(CallKind.CHECK, Response(200, body), ours).verdict for ours in ("THEIRS", "x")]
    assert verdicts == ["paid", "unknown"]


def test_an_amount_given_as_a_json_number_stays_exact():
    body = '{"status": "SUCCESSFUL", "amount": 99999999999999.99}'
    assert ADAPTERS["mtn_momo"].read(CallKind.CHECK, Response(200, body)).amount == Decimal("99999999999999.99")


def test_retry_after_is_seconds_or_a_date_and_is_bounded():
    def wait(header):
        return ADAPTERS["none"].read(CallKind.SEND, Response(429, "", header)).error.retry_after

    assert [wait(header) for header in ("7", "0", "999999", "soon", "-1", "")] == [7, 1, 3600, None, None, None]
    assert wait(formatdate(time.time() + 60, usegmt=True)) == pytest.approx(60, abs=5)


@pytest.mark.parametrize("adapter", ["pawapay", "mtn_momo"])
def test_amounts_and_narration_survive_the_wire(desk, adapter):
    vendor = desk.partner(adapter=adapter, route=[ROUTE, ROUTE | {"currency": "UGX"}])
    amounts = [("100.00", "ZMW"), ("250.50", "ZMW"), ("0.01", "ZMW"), ("45000", "UGX"), ("999999999999999.99", "ZMW")]
    for (amount, currency), narration in zip(amounts, ["Zoë's <b>rent</b>", "", "é", "x" * 200, "学费"], strict=True):
        desk.order(amount=amount, currency=currency, narration=narration)
    desk.until(lambda: desk.count("paid") == 5)
    paid = sorted((Decimal(entry["amount"]), entry["currency"]) for entry in vendor.payments)
    assert paid == sorted((Decimal(amount), currency) for amount, currency in amounts)


def test_a_secret_that_a_reply_echoes_is_not_stored(desk):
    desk.partner()
    echo = {"failureReason": {"failureCode": "AUTHENTICATION_ERROR", "failureMessage": "Bad sandbox-pawapay-token\0"}}
    desk.observe(observation(reply={"status": 403, "body": json.dumps(echo) + "\n"}))
    call = models.Call.objects.get()
    assert "Bad [secret]" in call.body
    assert call.message == "Bad [secret]\ufffd"


def answer_once_with(raw):
    """A server that answers its first request so. Returns its address and the list of requests that it gets."""
    listener, requests = socket.create_server(("127.0.0.1", 0)), []

    def serve():
        with listener, listener.accept()[0] as connection:
            requests.append(connection.recv(65536))
            connection.sendall(raw)

    threading.Thread(target=serve, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}", requests


def post(address):
    async def call():
        async with open_session() as session:
            return await exchange(session, address, Request("POST", "/pay", json={}), 5)

    return asyncio.run(call())


def test_only_a_failure_to_connect_is_never_sent():
    with pytest.raises(NeverSentError):
        post(closed_port())
    for cut_short in (b"", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{", b"nonsense\r\n\r\n"):
        with pytest.raises(PartnerError) as raised:
            post(answer_once_with(cut_short)[0])
        assert (type(raised.value), raised.value.code) == (PartnerError, ErrorCode.TIMEOUT)


def test_a_redirect_is_not_followed():
    elsewhere, requests = answer_once_with(b"")
    address, _ = answer_once_with(f"HTTP/1.1 307 Go\r\nLocation: {elsewhere}\r\nContent-Length: 0\r\n\r\n".encode())
    assert (post(address).status, requests) == (307, [])


def test_a_huge_reply_is_cut():
    address, _ = answer_once_with(b"HTTP/1.1 200 OK\r\nContent-Length: 300000\r\n\r\n" + b"x" * 300_000)
    assert len(post(address).body) == MAX_REPLY_BYTES


def _raw(der, size):
    return b"".join(number.to_bytes(size) for number in utils.decode_dss_signature(der))


P256, P384 = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP384R1())
RSA = rsa.generate_private_key(65537, 2048)
SIGNERS = [
    ("ecdsa-p256-sha256", P256, lambda text: P256.sign(text, ec.ECDSA(hashes.SHA256()))),
    ("ecdsa-p384-sha384", P384, lambda text: _raw(P384.sign(text, ec.ECDSA(hashes.SHA384())), 48)),
    ("rsa-v1_5-sha256", RSA, lambda text: RSA.sign(text, padding.PKCS1v15(), hashes.SHA256())),
    (
        "rsa-pss-sha512",
        RSA,
        lambda text: RSA.sign(text, padding.PSS(padding.MGF1(hashes.SHA512()), 64), hashes.SHA512()),
    ),
]


@pytest.mark.parametrize(("algorithm", "key", "sign"), SIGNERS)
def test_pawapay_signatures(algorithm, key, sign):
    pem = key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)

    def is_valid(body=b"{}", path="/hook", lasts=60, covers_body=True, sign=sign):
        digest = f"sha-256=:{base64.b64encode(hashlib.sha256(b'{}').digest()).decode()}:"
        covered = {"@path": "/hook", **({"content-digest": digest} if covers_body else {})}
        params = f'({" ".join(map(json.dumps, covered))});alg="{algorithm}";expires={int(time.time()) + lasts}'
        text = "".join(f'"{name}": {value}\n' for name, value in covered.items()) + f'"@signature-params": {params}'
        signature = f"sig-pp=:{base64.b64encode(sign(text.encode())).decode()}:"
        headers = {"content-digest": digest, "signature-input": f"sig-pp={params}", "signature": signature}
        return _has_valid_signature(Callback("POST", "desk", path, headers, body), pem.decode())

    assert is_valid()
    assert not is_valid(body=b"{ }")
    assert not is_valid(path="/other")
    assert not is_valid(lasts=-5)
    assert not is_valid(covers_body=False)
    assert not is_valid(sign=lambda text: sign(text + b" "))
    assert not _has_valid_signature(Callback("POST", "desk", "/hook", {}, b"{}"), pem.decode())
