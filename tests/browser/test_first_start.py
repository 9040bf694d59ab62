from playwright.sync_api import expect

from project.signin import first_start
from tests.browser.steps import press, shows

PASSWORD = "a long and odd password"


def test_the_printed_link_leads_to_an_administrator_and_the_first_steps(visit, public_address):
    page = visit("viewer", "/")
    page.context.clear_cookies()
    page.goto(first_start.link())
    expect(page.get_by_label("What follows #")).to_be_hidden()
    page.get_by_label("Username").fill("amani")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    press(page, "Create and sign in")
    shows(page, "Add a colleague as approver")


def test_the_api_reference_is_served_from_here_alone(visit, live_server):
    page, asked = visit("viewer", "/"), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto("/api/v1/docs")
    page.get_by_text("Create payout", exact=True).click()
    shows(page, "Repeating the request is safe")
    assert [url for url in asked if not url.startswith((live_server.url, "data:"))] == []
