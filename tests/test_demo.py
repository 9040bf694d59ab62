"""The demo in a real browser."""

import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.product import Product, wait_for
from tests.support.processes import processes_of

PASSWORD = "only for this test"


@pytest.fixture
def browser():
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_a_day_at_the_demo(browser, tmp_path):
    product, complaints = Product(tmp_path, PAYOUTDESK_DEMO_PASSWORD=PASSWORD, DATABASE_URL="postgres://unused/x"), []
    expect.set_options(timeout=30_000)

    def sign_in(name):
        page = browser.new_context(base_url=address).new_page()
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.goto("/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        return page

    def open_first(page, path, text):
        rows = page.locator("tbody tr", has_text=text)
        wait_for(lambda: page.goto(path) and rows.count(), 60, 0.5)
        rows.first.get_by_role("link").click()

    def has_state(page, state):
        expect(page.locator("h1 .badge")).to_have_text(state)

    with product.listening("demo", "--port=0") as (demo, address):
        assert "operator, approver, manager, admin" in demo.stdout.readline()
        operator, approver, manager = sign_in("operator"), sign_in("approver"), sign_in("manager")

        # The first payout of each kind loses its reply, and a background check settles it.
        for kind, partner, prefix in [("False", "pawapay-zm", "order-"), ("True", "pawapay-ke", "remit-")]:
            rows = operator.locator("tbody tr", has_text=prefix)
            wait_for(lambda: operator.goto(f"/payouts/?watched={kind}&partner={partner}") and rows.count())  # noqa: B023
            rows.last.get_by_role("link").click()
            has_state(operator, "Paid")
            expect(operator.locator(".timeline")).to_contain_text(re.compile("Unsure.*Check:\\s+paid", re.S))

        open_first(operator, "/dead-letters/?partner=pawapay-zm&watched=False", "Recipient limit")
        operator.get_by_role("button", name="Retry").click()
        expect(operator.get_by_role("heading", name="Transfer 2")).to_be_visible()

        open_first(operator, "/dead-letters/?partner=mtn-ug&watched=False", "Invalid account")
        operator.get_by_text("Fail for good").click()
        operator.get_by_label("Reason").fill("The number is wrong")
        operator.get_by_role("button", name="Fail this payout").click()
        has_state(operator, "Failed")

        open_first(operator, "/unsure/?partner=mtn-ug", "Vanished")
        operator.get_by_text("Mark paid", exact=True).click()
        operator.get_by_label("The partner's reference").fill("5512309876")
        operator.get_by_label("Evidence that it was paid").fill("It is on their portal.")
        operator.get_by_role("button", name="Propose paid").click()
        expect(operator.get_by_role("button", name="Approve")).to_have_count(0)
        open_first(approver, "/approvals/", "Mark paid")
        approver.get_by_role("button", name="Approve").click()
        has_state(operator, "Paid")

        manager.get_by_role("link", name="SLA").click()
        expect(manager.locator("#chart .legend")).to_contain_text("Partner outage")
        expect(manager.locator("#chart .ytick")).to_have_count(4)
        assert complaints == []

        assert "already running" in product.run("demo", "--port=0").stderr
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert processes_of(product) == []

    with product.listening("demo", "--port=0") as (demo, address):
        expect(sign_in("admin").get_by_role("link", name="Admin")).to_be_visible()
