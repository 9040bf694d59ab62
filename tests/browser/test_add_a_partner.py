"""Follows docs/add-a-partner.md, with the values that the page gives."""

import json
import re
from pathlib import Path
from uuid import uuid4

from playwright.sync_api import expect

from partners.models import Partner
from project.devtools.harness import http, wait_for
from tests.browser.steps import approve, press, shows, shows_state

GUIDE = (Path(__file__).parents[2] / "docs/add-a-partner.md").read_text()


def fill_in_the_form(page, base_url):
    table = GUIDE[GUIDE.index("| Partner | Slug") :].partition("\n\n")[0]
    for row in table.replace("http://127.0.0.1:8100/http/trial", base_url).splitlines():
        label, value = (cell.strip() for cell in row.split("|")[2:4])
        if row.startswith("| Routes"):
            press(page, "Next")
            press(page, "Add a route")
        field = page.get_by_label(re.compile(rf"^{re.escape(label)}( \(optional\))?$")).locator("visible=true")
        if value.startswith("`"):
            field.fill(value.replace("<br>", "\n").replace("`", ""))
        else:
            field.select_option(label=value)


def propose(page, visit, title):
    page.get_by_role("textbox", name="Reason").fill("Kestrel's guide says so")
    press(page, "Propose")
    shows(page, "It takes effect once a second person approves it")
    shows(approve(visit, title), "Approved. It is in force now.")


def test_from_an_empty_admin_to_a_paid_payout(desk, visit, signed_in, sandbox, public_address):
    signed_in("administrator", is_staff=True)
    base_url = f"{sandbox}/http/{uuid4().hex}"
    desk.start()
    page = visit("administrator", "/admin/")
    press(page, "Each account with a vendor")
    press(page, "Add a partner")
    press(page, "HTTP")
    fill_in_the_form(page, base_url)
    press(page, "Limits and checks")
    (waits := page.get_by_label("Check after")).fill("0.2, soon")
    page.get_by_role("textbox", name="Reason", exact=True).fill("Ghana")
    expect(waits).to_have_value("0.2 seconds, soon")
    press(page, "Targets")
    press(page, "Save")
    expect(waits).to_be_focused()  # on the step that has the mistake
    waits.fill("0.2 s, 1 hour")  # so that the rule, and no later check, settles it
    press(page, "Save")
    shows(page, "This waits for a second person")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert not Partner.objects.exists()
    shows(approve(visit, "Add the partner Kestrel Pay"), "Approved")

    page.goto("/admin/partners/partner/kestrel/change/")
    press(page, "Test connection")
    shows(page, "The partner answers, but we do not understand it")
    press(page, "Write a rule")
    page.get_by_role("radio", name="Not found").check()
    propose(page, visit, "reads a check as not found")
    page.goto("/partners/kestrel/connection/")
    press(page, "Test again")
    shows(page, "The connection works")

    payout_id = desk.post("/payouts", json.loads(re.search(r"-d '(.*?)'", GUIDE, re.DOTALL)[1])).json()["id"]
    desk.wait(payout_id, "unsure")
    page.goto("/partners/replies/")
    of_the_check = page.get_by_role("row").filter(has_text="Check, HTTP 200").filter(has_text="stage 70")
    wait_for(lambda: page.reload() and of_the_check.count())
    of_the_check.get_by_role("link", name="Write a rule").click()
    expect(page.get_by_role("checkbox", name="orders[0].stage")).to_be_checked()
    page.get_by_role("radio", name="Paid The recipient").check()
    shows(page, re.compile(r"1\s+from\s+Unsure\s+to\s+Paid"))
    assert desk.payout(payout_id)["state"] == "unsure"
    propose(page, visit, "reads a check as paid")

    page.goto(f"/payouts/{payout_id}/")
    shows_state(page, "Paid")
    shows(page, "re-read")
    books = http("GET", f"{base_url}/control").body
    assert [entry["status"] for entry in books["entries"]] == ["paid"]
    assert [request["kind"] for request in books["requests"]].count("send") == 1
