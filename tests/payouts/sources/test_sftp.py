"""Against OpenSSH's own server."""

import os
from base64 import b64encode
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, load_ssh_private_key

from partners.models import Source
from partners.source_form import fingerprint
from payouts.base import clock
from payouts.models import AuditEntry, Proposal, Statement
from payouts.reconcile.jobs import process_statements
from payouts.sources.remote import SourceError
from tests.support.admin import SettingsPage, approve_what_waits, form_on, words
from tests.support.desk import TIMEOUT
from tests.support.file_servers import PASSWORD, sftp_server, ssh_key
from tests.support.reports import pain002, status_table, transaction
from tests.support.sources import add_source, fetch, run_threads
from tests.support.statements import camt, days_ago, detail, entry, found, open_discrepancies, plain, row, sent
from tests.support.tls import proxy


@pytest.fixture(scope="module")
def server():
    with sftp_server() as server:
        yield server


@pytest.fixture
def outbox(server, tmp_path):
    (folder := server.folder / tmp_path.name).mkdir()
    folder.chmod(0o755)
    return folder


def put(path, content, mode=0o644):
    path.write_bytes(content)
    path.chmod(mode)


def test_a_bank_is_added_in_the_admin_and_its_payouts_are_settled(desk, server, outbox, signed_in, skip_ahead):
    desk.uncheckable()
    sent(desk, TIMEOUT)
    put(outbox / "march.csv", plain(row(1)))
    admin, approver = signed_in("administrator", is_staff=True), signed_in("approver")
    add, url = "/admin/partners/partner/main/sources/add/?kind=sftp", f"sftp://payouts@127.0.0.1:{server.port}{outbox}"
    assert "second person" in admin.submit(add, **form_on(admin, add) | {"url": url, "password": PASSWORD})
    assert not Source.objects.exists()
    approve_what_waits(approver)
    page, log = Source.objects.get().get_absolute_url(), server.folder / "log"

    def tested():
        admin.post(f"{page}test/")
        run_threads()
        return words(admin.get(page))

    before = log.read_text()
    assert f"The server shows the key {fingerprint(server.host_keys[0])}" in tested()
    assert "password" not in log.read_text().removeprefix(before)
    settings = f"/admin/sources/{Source.objects.get().pk}/"
    admin.post(settings, form_on(admin, f"{settings}?pin"))
    assert fingerprint(server.host_keys[0]) in approver.get(Proposal.objects.last().get_absolute_url()).text
    approve_what_waits(approver)
    assert "A fetch would have taken 1 file, the oldest first. Would be taken" in tested()

    skip_ahead(seconds=61)
    run_threads()
    process_statements()
    assert (desk.count("paid"), (outbox / "march.csv").exists()) == (1, True)
    shown = [admin.get(settings).text, admin.get("/admin/partners/partner/main/history/").text]
    assert PASSWORD not in repr([shown, list(AuditEntry.objects.values()), list(Source.objects.values())])


def test_one_bad_file_holds_up_no_other(desk, server, outbox, monkeypatch):
    key = load_ssh_private_key(server.private_key.encode(), None)
    encryption = PrivateFormat.OpenSSH.encryption_builder().kdf_rounds(1).build(b"phrase")
    monkeypatch.setenv("BANK_KEY", key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, encryption).decode())
    url, credentials = f"sftp://payouts@127.0.0.1:{server.port}/~/{outbox.name}/*.csv", {"private_key": "env:BANK_KEY"}
    source = add_source(desk, url, credentials=credentials | {"passphrase": "phrase"}, host_key=server.host_keys[1])
    put(outbox / "1.csv", plain(row(1)), mode=0)
    put(outbox / os.fsdecode(b"2 M\xe4rz.csv"), plain(row(2)) + b"\n" * 100_000)
    put(outbox / "3.xml", b"x")
    with pytest.raises(SourceError, match=r"1\.csv: It could not be read: permission denied"):
        fetch(source)
    assert [each.name for each in source.partner.statements.filter(state="imported")] == ["2 M rz.csv"]
    (outbox / "1.csv").chmod(0o644)
    assert (fetch(source), fetch(source)) == (["1.csv"], [])


def test_what_is_wrong_is_said_and_a_wrong_key_is_not_tried_again_soon(desk, server, outbox):
    url, (other_key, other_host) = f"sftp://payouts@127.0.0.1:{server.port}{outbox}/", ssh_key()
    right = {"url": url, "credentials": {"private_key": server.private_key}, "host_key": server.host_keys[0]}
    for wrong, said in [
        ({"host_key": other_host}, "not the one that is pinned, so we did not sign in"),
        ({"url": f"{url}other/*"}, "does not exist"),
        ({"credentials": {"password": "env:NOT_SET"}}, "NOT_SET is not set"),
        ({"credentials": {"private_key": other_key[:90]}}, "key cannot be read"),
        ({"credentials": {"private_key": other_key}}, "refused our credentials"),
    ]:
        with pytest.raises(SourceError, match=said):
            fetch(source := add_source(desk, **right | wrong))
        assert desk.alerts() == [("source_failing", "notify")]
    assert source.status.due_at > clock.now() + timedelta(minutes=50)
    add_source(desk, **right)
    run_threads()
    assert desk.alerts() == []


def test_a_bank_that_allows_only_our_proxy_is_reached_through_it(desk, server, outbox):
    put(outbox / "1.csv", plain(row(1)))
    with proxy(b64encode(b"ops:p@ss").decode()) as (host, tunnels):

        def fetch_through(user):
            credentials = {"private_key": server.private_key, "proxy": f"http://{user}@{host}"}
            url = f"sftp://payouts@127.0.0.1:{server.port}{outbox}"
            return fetch(add_source(desk, url, credentials=credentials, host_key=server.host_keys[0]))

        with pytest.raises(SourceError, match="status 407"):
            fetch_through("ops:wrong")
        assert (fetch_through("ops:p%40ss"), tunnels) == (["1.csv"], [server.port])


def test_a_bank_that_only_leaves_files_needs_no_code_and_no_upload(desk, server, outbox, signed_in, skip_ahead):
    admin, approver = signed_in("administrator", is_staff=True), signed_in("approver")
    SettingsPage(admin, None, "none").save(slug="main", name="File Bank")
    approve_what_waits(approver)
    add, url = "/admin/partners/partner/main/sources/add/?kind=sftp", f"sftp://payouts@127.0.0.1:{server.port}{outbox}"
    admin.submit(add, **form_on(admin, add) | {"url": url, "password": PASSWORD, "host_key": server.host_keys[0]})
    approve_what_waits(approver)
    payouts = sent(desk, TIMEOUT, (1, 2, 3, 4))

    def after(name, content):
        put(outbox / name, content)
        for _ in range(2):  # a file is taken once it has stayed the same
            skip_ahead(minutes=6)
            run_threads()
        process_statements()
        return [desk.payout(each)["state"] for each in payouts]

    accepted = pain002(*(transaction(number, "ACSP") for number in (1, 2, 3, 4)), at=days_ago(10).isoformat())
    assert after("ack.xml", accepted) == ["pending"] * 4
    final = status_table((1, "ACCC,,"), (2, "ACSC,,"), (3, "RJCT,AC04,Account closed"), (4, "RJCT,AC06,Blocked"))
    assert after("statuses.csv", final) == ["paid", "pending", "dead_letter", "failed"]
    booked = camt(entry("250.50", detail(1)), entry("250.50", detail(2)))
    assert after("camt.xml", booked) == ["paid", "paid", "dead_letter", "failed"]
    assert (found(Statement.objects.get(is_report=False)), open_discrepancies()) == ((2, 2, {}), [])
    assert "need a person" not in words(approver.get("/"))
