"""As docs/deployment.md has it: outside servers, two workers, and nginx in front."""

import os
import re
import shutil
import ssl
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import psycopg
import pytest
from cryptography.fernet import Fernet
from django.db import connection

from project.devtools.harness import CHECKOUT, Product, http, pawapay_partner, wait_for
from project.home import socket_folder
from project.running.servers import postgres_program
from tests.support.desk import closed_port
from tests.support.processes import OPEN, accounts, order, paid_accounts

PASSWORD = "a long and odd password"


@pytest.fixture
def outside(transactional_db):
    """Makes a database on the tests' own server, for a user who is no superuser."""
    names = []
    with psycopg.connect(host=str(socket_folder()), user="payoutdesk", dbname="postgres", autocommit=True) as server:
        server.execute("CREATE ROLE tenant LOGIN")

        def create(name):
            names.append(name)
            server.execute(f"CREATE DATABASE {name} OWNER tenant")
            return f"postgres://tenant:unused@/{name}?host={socket_folder()}"

        yield create
        for name in names:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")
        server.execute("DROP ROLE tenant")


def migrated(database):
    """Gives it the tests' own empty tables, for a test that is not about the first start."""
    source = [f"--host={socket_folder()}", "--username=payoutdesk", connection.settings_dict["NAME"]]
    for what in (["--schema-only"], ["--data-only", "--table=django_migrations"]):
        script = subprocess.check_output([postgres_program("pg_dump"), "--no-owner", *what, *source])
        load = [postgres_program("psql"), "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-"]
        subprocess.check_output([*load, database], input=script)
    return database


def machine(home, database, **more):
    servers = {"DATABASE_URL": database, "REDIS_URL": f"unix://{socket_folder()}/redis.sock?db=1"}
    key = Fernet.generate_key().decode()
    return Product(home, **{"PAYOUTDESK_SECRET_KEY": key * 2, "PAYOUTDESK_ENCRYPTION_KEY": key, **servers, **more})


@contextmanager
def nginx(folder, public, upstream):
    """Yields a browser of sorts, which trusts its certificate."""
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "payouts.key"]
    certify = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *names, "-out", "payouts.pem"]
    subprocess.run(certify, cwd=folder, check=True, capture_output=True)
    server = re.search("```nginx\n(.*?)```", (CHECKOUT / "docs/deployment.md").read_text(), re.S)[1]
    ours = {"443": urlsplit(public).netloc, "/etc/ssl": str(folder), "http://127.0.0.1:8000": upstream}
    for old, new in ours.items():
        server = server.replace(old, new)
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    top = "daemon off; master_process off; pid nginx.pid; events {}"
    (folder / "nginx.conf").write_text(f"{top} http {{ access_log access.log; {scratch} {server} }}")
    program = shutil.which("nginx", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin")
    secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=folder / "payouts.pem"))
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure, urllib.request.HTTPCookieProcessor())

    def is_up():
        with suppress(OSError):
            return browser.open(f"{public}/healthz").read()

    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(is_up)
            yield browser
        finally:
            process.terminate()


def create_the_administrator(browser, link, public):
    with browser.open(link) as page:
        token = re.search('name="csrfmiddlewaretoken" value="(.*?)"', page.read().decode())[1]
        assert ("Secure" in page.headers["Set-Cookie"], "Strict-Transport-Security" in page.headers) == (True, True)
    fields = {"username": "amani", "password1": PASSWORD, "password2": PASSWORD, "token": link.partition("#")[2]}
    body = urlencode(fields | {"csrfmiddlewaretoken": token}).encode()
    with browser.open(urllib.request.Request(link, body, {"Origin": public})) as page:
        assert page.url == f"{public}/admin/first-steps/"


def test_two_workers_share_outside_servers_behind_nginx(outside, tmp_path, sandbox):
    public, database = closed_port().replace("http", "https"), outside("shared")
    web = machine(tmp_path / "web", database, PAYOUTDESK_URL=public, PAYOUTDESK_PROXIES="1")
    upstream = closed_port()
    with ExitStack() as running:
        serve = running.enter_context(web.running("serve", f"--port={urlsplit(upstream).port}", "--workers=0"))
        link = serve.stdout.readline() and serve.stdout.readline().split()[-1]
        for name in ("first", "second"):
            shared = web.environment | {"PAYOUTDESK_HOME": str(tmp_path / name)}
            running.enter_context(Product(tmp_path / name, **shared).running("worker"))
        with nginx(tmp_path, public, upstream) as browser:
            create_the_administrator(browser, link, public)

        web.address, web.key = upstream, web.must_run("createapikey", "shop").strip()
        web.load_partners(pawapay_partner("shared", sandbox, max_in_flight=20, check_after_seconds=[0]))
        http("PATCH", f"{sandbox}/pawapay/shared/control", {"reply_seconds": 0.05})
        records = running.enter_context(psycopg.connect(database, autocommit=True))
        wait_for(lambda: records.execute("SELECT FROM payouts_heartbeat WHERE queue = 'calls'").rowcount == 2)
        order(web, range(300))
        wait_for(lambda: web.has_none(*OPEN) and web.has_none(*OPEN), every=0.25)
    assert paid_accounts(sandbox, "shared") == accounts(300)
    assert http("GET", f"{sandbox}/pawapay/shared/control").body["most_in_flight"] <= 20
    assert list(tmp_path.glob("*/postgres")) == []


def test_the_deployment_check_is_clean_with_https_and_generated_secrets(tmp_path):
    product = Product(tmp_path, PAYOUTDESK_URL="https://payouts.example.com")
    assert "no issues" in product.must_run("check", "--deploy", "--fail-level=WARNING")


def test_an_outside_database_is_backed_up_and_a_bad_file_changes_nothing(outside, tmp_path):
    old = machine(tmp_path / "home", migrated(outside("old")))
    file, cut = tmp_path / "backup.dump", tmp_path / "cut.dump"
    old.must_run("createapikey", "shop")
    old.must_run("backup", str(file))
    new = Product(old.home, **old.environment | {"DATABASE_URL": (database := outside("new"))})

    def records():
        with psycopg.connect(database) as stored:
            query = "SELECT name, paused, recovery_began_at FROM payouts_apikey, payouts_installation"
            return stored.execute(query).fetchall()

    subprocess.run(["pg_restore", "--no-owner", f"--dbname={database}", file], check=True)  # by other means
    new.must_run("rebuildsla")
    ((name, paused, began_at),) = records()
    assert (name, paused, began_at is not None) == ("shop", True, True)

    assert "Give --replace" in new.run("restore", str(file)).stderr
    cut.write_bytes(file.read_bytes()[:-300])
    assert "nothing was changed" in new.run("restore", str(cut), "--replace").stderr
    assert records() == [(name, paused, began_at)]
    new.must_run("restore", str(file), "--replace")
    assert records()[0][2] > began_at
