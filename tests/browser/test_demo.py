"""The demo in a real browser, from a wheel that is unpacked outside the checkout."""

import csv
import json
import re
import signal
import subprocess
import sys
import zipfile

from playwright.sync_api import expect

from partners.sandbox.twins import TWINS
from project.devtools.demo.fixtures import SMALL_PARTNERS
from project.devtools.harness import CHECKOUT, Product, wait_for
from tests.support.processes import processes_of
from tests.support.prometheus import DASHBOARD, prometheus, queries_without_data

PASSWORD = "only for this test"


def find_the_incidents(page):
    def days(partner, panel="errors"):
        text = page.request.get(f"/sla/partners/{partner}/?period=60d&csv={panel}").text()
        return list(csv.DictReader(text.lstrip("\ufeff").splitlines()))

    kenya = days("pawapay-ke")
    assert len(kenya) == 60
    assert all(int(day["Attempts"]) > 40 for day in kenya[1:-1])
    early, late = (sum(float(day["Timeout"]) for day in fortnight) for fortnight in (kenya[1:15], kenya[-15:-1]))
    assert late > 3 * early
    assert sum(float(day["Minutes down"] or 0) > 30 for day in days("mtn-ug")) == 1
    assert sum(float(day["Auth"] or 0) > 0.2 for day in days("pawapay-zm")) == 1
    uganda = page.request.get("/sla/compare/?period=60d&country=UG").text()
    assert "pawaPay Zambia should get this corridor on MTN: it is more reliable than MTN Uganda" in uganda


def install_wheel(folder):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, CHECKOUT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def scraping(product, address, folder):
    key = Product(product.home / "demo").must_run("createapikey", "prometheus", "--scope=metrics")
    assert json.loads(product.must_run("monitoring", "dashboard")) == DASHBOARD
    return prometheus(folder, address, key.splitlines()[-1], product.must_run("monitoring", "rules"))


def test_a_day_at_the_demo(browser, tmp_path):
    product = Product(tmp_path, PAYOUTDESK_DEMO_PASSWORD=PASSWORD, DATABASE_URL="postgres://unused/x")
    site = install_wheel(tmp_path)
    product.environment["PYTHONPATH"] = str(site)

    def sign_in(name):
        page = browser.new_context(base_url=address).new_page()
        page.goto("/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        return page

    def open_first(page, path, text):
        rows = page.locator("[data-row]", has_text=text)
        wait_for(lambda: page.goto(path) and rows.count(), 60, 0.5)
        rows.first.get_by_role("link").first.click()

    def has_state(page, state):
        expect(page.locator("h1 .badge")).to_have_text(state)

    with (
        product.listening("demo", "--port=0") as (demo, address),
        scraping(product, address, tmp_path / "prometheus") as ask,
    ):
        assert "operator, approver, manager, admin" in demo.stdout.readline()
        operator, approver, manager = sign_in("operator"), sign_in("approver"), sign_in("manager")

        # The first payout of each kind loses its reply, and a background check settles it.
        for kind, partner, prefix in [("False", "pawapay-zm", "order-"), ("True", "pawapay-ke", "remit-")]:
            rows = operator.locator("tbody tr", has_text=prefix)
            wait_for(lambda: operator.goto(f"/payouts/?watched={kind}&partner={partner}") and rows.count())  # noqa: B023
            rows.last.get_by_role("link").first.click()
            has_state(operator, "Paid")
            expect(operator.locator(".timeline")).to_contain_text(re.compile("Unsure.*Status check:\\s+paid", re.S))

        open_first(operator, "/dead-letters/?view=payouts&partner=pawapay-zm&watched=False", "Recipient limit")
        operator.get_by_role("button", name="Retry").click()
        expect(operator.get_by_role("heading", name="Transfer 2")).to_be_visible()

        open_first(operator, "/unsure/", "HTTP 502")
        operator.get_by_text("Act on all 28").click()
        operator.get_by_role("button", name="Mark paid").click()
        operator.get_by_label("The partner's reference").fill("Ticket 5512")
        operator.get_by_label("Reason").fill("The bank confirmed them")
        operator.get_by_label("Evidence", exact=True).fill("Its e-mail of this morning.")
        operator.get_by_role("button", name="Propose for 28 payouts").click()
        open_first(approver, "/approvals/", "Mark paid")
        approver.get_by_role("button", name="Approve").click()
        expect(operator.get_by_role("link", name="28 applied")).to_be_visible()

        manager.get_by_role("link", name="SLA").click()
        expect(manager.locator("#heat-map .ytick")).to_have_count(11)
        find_the_incidents(manager)

        def has_paid(partner):
            return "order-" in operator.request.get(f"/payouts/?watched=False&state=paid&partner={partner}").text()

        assert {"pawapay", "mtn_momo", *(each.adapter for each in SMALL_PARTNERS)} == set(TWINS)
        wait_for(lambda: all(has_paid(each.slug) for each in SMALL_PARTNERS), 60, 0.5)
        low = operator.locator("main .badge", has_text="Running low")
        wait_for(lambda: operator.goto("/partners/") and low.count() == 1, 60, 0.5)

        operator.goto("/webhooks/?state=delivered")
        expect(operator.locator("tbody")).to_contain_text("Ledger")

        finance = sign_in("finance")
        open_first(finance, "/discrepancies/?kind=paid_twice", "2 payments")
        expect(finance.locator("main")).to_contain_text("lakeside-bank-KES")
        assert queries_without_data(ask) == []

        expect((admin := sign_in("admin")).get_by_role("link", name="Admin", exact=True)).to_be_visible()
        # Only a real process loads the admin with the URLs, and serves the packages' own static files.
        for path in ("/admin/partners/partner/", "/static/ninja/swagger-ui-bundle.js", "/static/ninja/swagger-ui.css"):
            assert admin.request.get(path, max_redirects=0).status == 200, path
        for context in browser.contexts:
            context.close()

        assert "already running" in product.run("demo", "--port=0").stderr
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert processes_of(product) == []
