"""Against Dovecot, and the proof of who sent a message."""

import imaplib
import ssl
from email import message_from_string
from email.message import EmailMessage

import pytest

from partners.models import Source
from payouts.sources import fetching, mailbox
from payouts.sources.remote import SourceError
from payouts.sources.senders import sender_objection
from tests.support.file_servers import imap_server
from tests.support.sources import add_source, fetch, zipped
from tests.support.statements import plain, row
from tests.support.tls import proxy

BANK, PASSED = "reports@bank.example", "mx.ours.example; dmarc=pass (p=reject) header.from=bank.example"


@pytest.fixture(scope="module")
def server():
    with imap_server() as server:
        yield server


def message(files, sender=BANK, results=PASSED):
    mail = EmailMessage()
    mail["Authentication-Results"], mail["From"], mail["Subject"] = results, sender, "Your statement"
    mail.set_content(plain(row(9)).decode())
    for name, content in files.items():
        kind = {} if isinstance(content, EmailMessage) else {"maintype": "application", "subtype": "octet-stream"}
        mail.add_attachment(content, filename=name, **kind)
    return mail


def settings_for(server, **changes):
    url, credentials = f"imaps://ops@ours.example@127.0.0.1:{server.port}/INBOX", {"password": server.password}
    credentials["ca_certificate"] = server.certificate.read_text()
    return {"url": url, "credentials": credentials, "senders": [BANK], "verified_by": "mx.ours.example"} | changes


def test_only_attachments_of_proven_senders_are_taken_and_nothing_is_changed(desk, server, monkeypatch):
    monkeypatch.setattr(mailbox, "MAX_MESSAGE_BYTES", 5000)
    source, other = add_source(desk, **settings_for(server, since="2020-01-01")), {"other.csv": plain(row(8))}
    mails = [
        message({"März.csv": plain(row(1)), "logo.png": b"x", "all.zip": zipped({"2.csv": plain(row(2))})}),
        message(other, sender=f'"{BANK}" <thief@evil.example>'),
        message(other, results="mx.ours.example; dmarc=fail header.from=bank.example"),
        message(other, sender="friend@ours.example"),
        message({"forwarded": message(other)}),
        message({"large.csv": b"x" * 5000}),
    ]
    with imaplib.IMAP4_SSL(
        "127.0.0.1", server.port, ssl_context=ssl.create_default_context(cafile=server.certificate)
    ) as client:
        client.login("ops@ours.example", server.password)
        for mail in mails:
            client.append("INBOX", None, None, mail.as_bytes())
        test = fetching.try_connection(source)
        assert (test["count"], len(test["passed_over"])) == (3, 2)
        assert sorted(fetch(source)) == ["2.csv", "März.csv", f"“Your statement” from {BANK}"]
        assert "larger than" in source.partner.statements.get(state="refused").problem
        assert (fetch(source), fetching.try_connection(source)["count"]) == ([], 0)
        assert client.status("INBOX", "(MESSAGES UNSEEN)")[1] == [b"INBOX (MESSAGES 6 UNSEEN 6)"]


def test_the_password_goes_only_to_a_server_that_is_verified(desk, server):
    right = settings_for(server)
    with pytest.raises(SourceError, match="certificate is not trusted"):
        fetch(add_source(desk, **right | {"credentials": {"password": server.password}}))
    for wrong, said in [
        ({"url": right["url"].replace("127.0.0.1", "localhost")}, "not trusted.*Hostname mismatch"),
        ({"url": right["url"].replace("INBOX", "Bank")}, "no folder named Bank"),
        ({"credentials": right["credentials"] | {"password": "wröng"}}, "refused the password of ops@ours.example"),
    ]:
        with pytest.raises(SourceError, match=said):
            fetch(add_source(desk, **right | wrong))
    with proxy() as (host, tunnels):
        fetch(
            add_source(desk, **right | {"credentials": right["credentials"] | {"proxy": host}, "since": "2999-01-01"})
        )
    assert tunnels == [server.port]


@pytest.mark.parametrize(
    ("sender", "results", "is_taken"),
    [
        ("The Bank <Reports@BANK.example>", [PASSED], True),
        ("any@mail.bank.example", ["MX.ours.example 1;\n dkim=pass header.i=@bank.example; dmarc=none"], True),
        (BANK, ['mx.ours.example; dkim=pass (good; key) header.d="bank.example"'], True),
        ("other@bank.example", [PASSED], False),
        (f"{BANK}, thief@evil.example", [PASSED], False),
        (f"thief@evil.example\nFrom: {BANK}", [PASSED], False),
        (BANK, [], False),
        (BANK, ["mx.ours.example; dmarc=none", PASSED], False),
        (BANK, [PASSED.replace("ours", "evil")], False),
        (BANK, ["mx.ours.example; spf=pass smtp.mailfrom=bank.example"], False),
        (BANK, ["mx.ours.example; dkim=pass header.d=evilbank.example; dkim=fail header.d=bank.example"], False),
        (BANK, ["mx.ours.example; dkim=pass header.d=ank.example; dmarc=pass header.from=evil.example"], False),
        (BANK, ["mx.ours.example; dkim=pass header.d=bank.example; dmarc=fail header.from=bank.example"], False),
        (BANK, ["mx.ours.example; spf=pass (of (x); dmarc=pass header.from=bank.example ) smtp.helo=x"], False),
        (BANK, ['mx.ours.example; spf=pass smtp.mailfrom="\\"; dmarc=pass header.from=bank.example "@x'], False),
        (BANK, [f"{PASSED} (x; dmarc=fail header.from=bank.example)"], False),
        (BANK, [f"{PASSED} (x; dmarc=none"], False),
        (BANK, [f"{PASSED}; dmarc=none header.from=bank.example"], False),
    ],
)
def test_a_from_line_is_believed_only_on_our_own_servers_word(sender, results, is_taken):
    headers = "".join(f"Authentication-Results: {each}\n" for each in results)
    source = Source(senders=[BANK, "@mail.bank.example"], verified_by="mx.ours.example")
    assert (not sender_objection(message_from_string(f"{headers}From: {sender}\n\n"), source)) == is_taken
