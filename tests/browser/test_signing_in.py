"""An invitation link, and single sign-on through the pages of oidc-provider-mock."""

from django.contrib.auth.models import User
from playwright.sync_api import expect

from tests.support.users import PASSWORD


def test_a_colleague_is_invited_connects_single_sign_on_and_is_removed_there(
    public_address, sso, quick_passwords, visit, browser
):
    admin = visit("administrator", "/admin/auth/user/add/")
    admin.get_by_label("User name").fill("amani")
    admin.get_by_role("checkbox", name="Operator Works on payouts").check()
    admin.get_by_role("button", name="Add, and show").click()
    link = admin.get_by_label("The link").input_value()

    page = browser.new_context(base_url=public_address).new_page()
    # The provider's pages name a style sheet on the internet, and have no icon.
    page.route(lambda url: url.startswith("https:") or url.endswith(".ico"), lambda route: route.fulfill(body=""))

    def sign_in_there():
        page.get_by_placeholder("sub").fill("7f3a")
        page.get_by_role("button", name="Authorize").click()

    page.goto(link)
    page.get_by_role("button", name="Continue").click()
    expect(page).to_have_url("/login/link/")  # a redirect would take the secret along, even to the provider
    for label in ("New password", "New password again"):
        page.get_by_label(label, exact=True).fill(PASSWORD)
    page.get_by_role("button", name="Save and sign in").click()
    page.get_by_title("Your account").click()
    page.get_by_role("link", name="Connect it to this account").click()
    page.get_by_label("Your password").fill(PASSWORD)
    page.get_by_role("button", name="Continue").click()
    sso.put("7f3a", "approvers")
    sign_in_there()
    expect(page.get_by_text("From now on, you sign in with single sign-on")).to_be_visible()
    assert User.objects.get(username="amani").groups.get().name == "approver"

    page.goto("/account/two-step/")
    sso.remove("7f3a")
    page.get_by_label("Code from your app").fill("123456")
    page.get_by_role("button", name="Switch it on").click()
    expect(page).to_have_url("/login/")
    page.goto("/approvals/")
    page.get_by_role("link", name="Sign in with single sign-on").click()
    sign_in_there()
    expect(page).to_have_url("/approvals/")
