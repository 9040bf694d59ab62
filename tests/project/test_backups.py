"""Back up, pay on, restore, change which partner comes first, and submit everything again."""

import stat
import subprocess

import psycopg

from project.devtools.harness import Product, http, pawapay_partner, wait_for
from project.home import socket_folder
from tests.support.cluster import migrated_product
from tests.support.processes import OPEN, accounts, order, paid_accounts

QUICK = {"timeout_seconds": 1, "check_after_seconds": [0.1], "resend_after_seconds": 0.1, "not_found_final_seconds": 1}
SLUGS = ("backed-up-a", "backed-up-b")


def test_nobody_is_paid_twice_after_a_restore(tmp_path, sandbox):
    product, file = migrated_product(tmp_path / "home"), tmp_path / "backup.dump"

    def rank(*slugs):
        partners = (f"{pawapay_partner(slug, sandbox, **QUICK)}priority = {n}" for n, slug in enumerate(slugs, 1))
        product.load_partners("\n".join(partners))

    def execute(sql):
        with psycopg.connect(host=str(socket_folder(product.home)), user="payoutdesk") as database:
            database.execute(sql)

    def pause(paused):
        execute(f"UPDATE payouts_installation SET paused = {paused}")

    def paid_events(after):
        page = product.api("GET", f"/events?limit=1000&after={after}").body
        return [each for each in page["results"] if each["type"] == "payout.paid"]

    with product.serving():
        rank(*SLUGS)
        order(product, range(10))
        wait_for(lambda: len(paid_events(0)) == 10, every=0.25)
        pause(True)
        order(product, range(10, 20))
        leaked = product.must_run("createapikey", "leaked").splitlines()[-1]
        order(product, [40])
        product.must_run("backup", str(file))
        order(product, [41])
        for each in product.api("GET", "/payouts?limit=2").body["results"]:
            assert product.api("POST", f"/payouts/{each['id']}/cancel").status == 200
        execute("UPDATE payouts_apikey SET revoked_at = now() WHERE name = 'leaked'")
        pause(False)
        order(product, range(20, 30))
        seen = wait_for(lambda: len(events := paid_events(0)) == 30 and events, every=0.25)
        assert "Stop serve" in product.run("restore", str(file), "--replace").stderr
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    product.must_run("restore", str(file), "--replace")
    assert len(list(product.home.glob("replaced-*.dump"))) == 1
    assert next(product.home.glob("ended-*.csv")).read_text().split() == ["reference,ended_as", "order-41,cancelled"]
    with product.serving():
        assert (
            http("GET", f"{product.address}/api/v1/payouts", None, {"Authorization": f"Bearer {leaked}"}).status == 401
        )
        rank(*reversed(SLUGS))
        order(product, range(35), statuses=(200, 201))
        pause(False)
        news = wait_for(lambda: len(events := paid_events(seen[-1]["id"])) == 25 and events, 60, 0.25)
        wait_for(lambda: product.has_none(*OPEN))
    assert paid_accounts(sandbox, *SLUGS) == accounts(35)
    assert paid_accounts(sandbox, SLUGS[1]) == accounts(35)[30:]
    assert min(each["sequence"] for each in news) > max(each["sequence"] for each in seen)


def test_a_copy_of_the_home_starts_recovery_and_a_renamed_one_does_not(tmp_path):
    def waiting_keys(name):
        return Product(tmp_path / name).run("confirmapikey", "none").stderr

    migrated_product(tmp_path / "home").must_run("createapikey", "checkout")
    subprocess.run(["cp", "-a", tmp_path / "home", tmp_path / "copy"], check=True)
    (tmp_path / "home").rename(tmp_path / "renamed")
    assert "Waiting: none" in waiting_keys("renamed")
    assert "Waiting: checkout" in waiting_keys("copy")
