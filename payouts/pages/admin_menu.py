"""The admin's screens, for its first page, its tabs and its headings. A screen joins them in `ADMIN_MENU`."""

from typing import NamedTuple

from django.http import HttpRequest


class AdminScreen(NamedTuple):
    label: str
    path: str
    icon: str  # a name from lucide.dev
    permission: str
    about: str
    has_tab: bool = True


ADMIN_MENU = {
    "Paying": [
        AdminScreen(
            "Partners",
            "/admin/partners/partner/",
            "building-2",
            "partners.view_partner",
            "Each account with a vendor: its credentials, routes, prices and targets.",
        ),
        AdminScreen(
            "Ceilings",
            "/admin/payouts/ceiling/",
            "arrow-up-to-line",
            "payouts.view_ceiling",
            "A payout above its currency's ceiling waits for approval.",
        ),
        AdminScreen(
            "Daily totals",
            "/admin/payouts/dailytotal/",
            "sigma",
            "payouts.view_dailytotal",
            "The most that one API key may order in a day. Further payouts wait for approval.",
        ),
    ],
    "Other systems": [
        AdminScreen(
            "API keys",
            "/admin/payouts/apikey/",
            "key-round",
            "payouts.view_apikey",
            "Your own services use these to order, report and read payouts.",
        ),
        AdminScreen(
            "Endpoints",
            "/admin/payouts/endpoint/",
            "webhook",
            "payouts.view_endpoint",
            "Addresses that get a webhook when a payout is paid, fails or comes back.",
        ),
        AdminScreen(
            "Channels",
            "/admin/payouts/channel/",
            "bell-ring",
            "payouts.view_channel",
            "Where alerts go, such as Slack, PagerDuty or e-mail.",
        ),
    ],
    "People": [
        AdminScreen(
            "Users", "/admin/auth/user/", "users", "auth.view_user", "Who can sign in, and which roles they have."
        ),
        AdminScreen("Roles", "/admin/auth/group/", "id-card", "auth.view_group", "What each role may see and do."),
        AdminScreen(
            "Security",
            "/admin/security/",
            "shield-check",
            "auth.change_user",
            "How people sign in, and who has tried a wrong password.",
        ),
        AdminScreen(
            "Single sign-on",
            "/admin/sso/",
            "log-in",
            "auth.change_user",
            "People sign in with their company account, and their groups give their roles.",
        ),
        AdminScreen(
            "Access review",
            "/audit/access/",
            "clipboard-check",
            "payouts.view_audit",
            "Who holds which role and key, with a file for your auditors.",
            has_tab=False,
        ),
        AdminScreen(
            "Personal data",
            "/personal-data/",
            "user-x",
            "payouts.erase",
            "Export or erase what you hold about one recipient, or place a legal hold.",
            has_tab=False,
        ),
    ],
    "Getting started": [
        AdminScreen(
            "First steps",
            "/admin/first-steps/",
            "list-checks",
            "auth.change_user",
            "What a new installation needs. Each step ticks itself off.",
            has_tab=False,
        ),
    ],
}


class AdminMenu(NamedTuple):
    groups: dict[str, list[AdminScreen]]
    current: AdminScreen | None


def admin_menu_for(request: HttpRequest) -> AdminMenu:
    groups = {
        group: offered
        for group, screens in ADMIN_MENU.items()
        if (offered := [each for each in screens if request.user.has_perm(each.permission)])
    }
    holding = (each for screens in groups.values() for each in screens if request.path.startswith(each.path))
    return AdminMenu(groups, next(holding, None))
