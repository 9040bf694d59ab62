from playwright.sync_api import expect

GROUNDS = {"Reason": "We asked them", "Evidence": "Their e-mail of this morning"}


def press(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).locator("visible=true").first.click()
    page.wait_for_load_state()


def fill_in(page, fields, button):
    for label, text in fields.items():
        page.get_by_role("textbox", name=label).fill(text)
    page.get_by_role("button", name=button).click()


def act_on_all(page, action):
    page.get_by_text("Act on").click()
    page.get_by_role("button", name=action, exact=True).click()


def approve(visit, waiting):
    page = visit("approver", "/approvals/")
    page.get_by_role("link", name=waiting).first.click()
    page.get_by_role("button", name="Approve").click()
    return page


def shows_state(page, state):
    expect(page.locator("h1 .badge")).to_have_text(state)


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text, use_inner_text=True)
