"""Sources in the partners file and in the admin."""

import pytest

from partners.credentials import decrypt
from partners.models import Source
from partners.partners_file import PartnersFileError
from payouts.approvals import proposals
from payouts.models import AuditEntry
from tests.support.admin import approve_what_waits, form_on
from tests.support.file_servers import ssh_key
from tests.support.sources import add_source

HOST_KEY = ssh_key()[1]
SFTP = {"url": "sftp://payouts@bank.invalid/outbox/*", "credentials": {"password": "hush"}, "host_key": HOST_KEY}
MAIL = {"url": "imaps://ops@mail.invalid/INBOX", "credentials": {"password": "hush"}, "senders": ["a@bank.example"]}


@pytest.fixture
def admin(signed_in):
    return signed_in("administrator", is_staff=True)


def test_the_file_says_what_is_wrong_and_quotes_no_secret(desk, settings):
    for table, said in [
        (SFTP | {"url": "ftp://a@b/"}, "url: Begin it with sftp://"),
        (SFTP | {"url": "sftp://a:hush@b/"}, "Leave the password out"),
        (SFTP | {"url": "sftp://b/outbox"}, "Write it like"),
        (SFTP | {"url": "sftp://a@b/*/x"}, "only in the names of files"),
        (SFTP | {"host_key": ""}, "host_key: Give the server's public key"),
        (SFTP | {"host_key": HOST_KEY[:-4]}, "whole public key"),
        (SFTP | {"credentials": {}}, "a private key or a password"),
        (SFTP | {"credentials": {"private_key": "/home/hush"}}, "text of the key"),
        (SFTP | {"credentials": {"password": "env:DATABASE_URL"}}, "kept for Payout Desk"),
        (SFTP | {"senders": ["a@bank.example"]}, "senders: This is only for"),
        (SFTP | {"every": 5}, "source 1, every: Unknown"),
        (SFTP | {"credentials": {"password": "x", "proxy": "socks5://a:hush@b"}}, "must be an HTTP one"),
        (MAIL, "Anyone can forge"),
        (MAIL | {"senders": [], "trust_from": True}, "Name the addresses"),
        ({"url": f"file://{settings.HOME_FOLDER}/*"}, "own home"),
    ]:
        with pytest.raises(PartnersFileError, match=said) as raised:
            add_source(desk, **table)
        assert "hush" not in str(raised.value)


def test_loading_again_changes_nothing_and_secrets_stay_with_their_host(desk):
    source = add_source(desk, **SFTP | {"host_key": f"# a comment\n[bank.invalid]:22 {HOST_KEY} theirs"})
    entries = AuditEntry.objects.filter(action__startswith="source.")
    desk.uncheckable()
    assert add_source(desk, SFTP["url"], host_key=HOST_KEY).changed_at == source.changed_at
    assert (entries.get().action, decrypt(Source.objects.get().encrypted_credentials)) == (
        "source.added",
        SFTP["credentials"],
    )
    with pytest.raises(PartnersFileError, match="a private key or a password"):
        add_source(desk, "sftp://payouts@other.invalid/", host_key=HOST_KEY)


def test_what_could_bring_other_files_or_hide_a_late_one_takes_a_second_person(desk, admin, signed_in):
    source, approver = add_source(desk, **SFTP), signed_in("approver")
    page = f"/admin/sources/{source.pk}/"
    stale = form_on(admin, page)

    def save(**changes):
        return admin.submit(page, **form_on(admin, page) | changes)

    assert "in force now" in save(every_minutes=1, late_after_hours=30)
    assert "changed or removed this source meanwhile" in admin.submit(page, **stale)
    assert "never sent to another host" in save(url="sftp://payouts@other.invalid/")
    for changes, kind in [
        ({"late_after_hours": 0}, "control"),
        ({"password": "another"}, "control"),
        ({"password": "env:ANOTHER"}, "partner"),
        ({"proxy": "http://proxy.invalid:3128"}, "partner"),
        ({"host_key": ssh_key()[1]}, "partner"),
        ({"url": "sftp://payouts@other.invalid/", "password": "theirs"}, "partner"),
    ]:
        assert "second person" in save(**changes)
        assert proposals.waiting().last().approval.kind == kind
    moving = proposals.waiting().last().get_absolute_url()
    admin.submit(f"{moving}approve/")
    assert (Source.objects.get().url, "theirs" in approver.get(moving).text) == (SFTP["url"], False)
    assert "in force" in approver.submit(f"{moving}approve/")
    assert "changed or removed" in approver.submit(f"{proposals.waiting().get().get_absolute_url()}approve/")
    assert decrypt(Source.objects.get().encrypted_credentials) == {"password": "theirs"}

    assert "second person" in admin.submit(f"{page}remove/", reason="Closed")
    approve_what_waits(approver)
    assert not Source.objects.exists()
    assert signed_in("finance", is_staff=True).get("/admin/partners/partner/main/sources/add/").status_code == 403


def test_the_admin_reaches_only_the_folders_that_the_server_names(desk, admin, settings, tmp_path):
    desk.uncheckable()
    add = "/admin/partners/partner/main/sources/add/?kind=file"
    fields = form_on(admin, add)
    settings.SOURCE_FOLDERS, settings.HOME_FOLDER = [tmp_path], tmp_path / "home"
    (tmp_path / "link").symlink_to(tmp_path.parent)
    for path in (f"{tmp_path}x/*", f"{tmp_path}/home/keys/*", f"{tmp_path}/link/*", f"{tmp_path}/%2e%2e/*"):
        admin.post(add, fields | {"url": f"file://{path}"})
        assert not proposals.waiting().exists(), path
    assert "second person" in admin.submit(add, **fields | {"url": f"file://{tmp_path}/bank/*"})


def test_a_new_password_leaves_the_proxy_as_it_is(desk, admin):
    credentials = {"password": "old", "proxy": "none"}
    page = f"/admin/sources/{add_source(desk, **MAIL | {'credentials': credentials}, trust_from=True).pk}/"
    assert "in force now" in admin.submit(page, **form_on(admin, page) | {"password": "new"})
    assert decrypt(Source.objects.get().encrypted_credentials) == credentials | {"password": "new"}
