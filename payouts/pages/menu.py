"""The main menu. A screen joins it by one line in `MENU`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from django.http import HttpRequest

from payouts.pages.navigation import Feature, Navigation
from payouts.roles import uses_the_admin
from payouts.ui.access import may


@dataclass(frozen=True)
class MenuEntry:
    label: str
    path: str
    icon: str  # a name from lucide.dev
    permission: str | None = "view_payout"  # None is for those who may open the admin
    count: str = ""  # the field of `Navigation` to show beside it
    key: str = ""  # pressed after "g"
    feature: Feature | None = None  # until that is in use, the entry is folded away under "More"


MENU = {
    "": [
        MenuEntry("Home", "/", "house", key="h"),
    ],
    "To do": [
        MenuEntry("Unsure", "/unsure/", "circle-question-mark", count="unsure", key="u"),
        MenuEntry("Dead letters", "/dead-letters/", "mail-x", count="dead_letters", key="d"),
        MenuEntry("Discrepancies", "/discrepancies/", "equal-not", count="discrepancies", key="r"),
        MenuEntry("Approvals", "/approvals/", "user-check", count="approvals", key="a"),
        MenuEntry("Alerts", "/alerts/", "bell", count="alerts"),
        MenuEntry("Handover", "/handover/", "clipboard-list"),
    ],
    "Paying": [
        MenuEntry("Payouts", "/payouts/", "banknote", key="p"),
        MenuEntry("Payout files", "/payout-files/", "file-spreadsheet", "view_account", feature=Feature.SENDING),
    ],
    "Performance": [
        MenuEntry("Health", "/health/", "activity"),
        MenuEntry("Partners", "/partners/", "building-2", key="s"),
        MenuEntry("SLA", "/sla/", "chart-line", "view_sla"),
    ],
    "Finance": [
        MenuEntry("Money owed", "/owed/", "hand-coins", key="m"),
        MenuEntry("Claims", "/claims/", "file-pen-line", "view_account", feature=Feature.CLAIMS),
        MenuEntry("Reconciliation", "/reconciliation/", "scale", "view_account"),
    ],
    "System": [
        MenuEntry("Webhooks", "/webhooks/", "webhook", "view_account", feature=Feature.WEBHOOKS),
        MenuEntry("Audit log", "/audit/", "scroll-text", "view_audit"),
        MenuEntry("Admin", "/admin/", "settings", None),
    ],
}


class MenuLink(NamedTuple):
    entry: MenuEntry
    waiting: int | str
    current: str  # the value of `aria-current`


@dataclass(frozen=True)
class Menu:
    groups: dict[str, list[MenuLink]]
    unused: list[MenuLink]

    @property
    def shortcuts(self) -> list[MenuEntry]:
        return [link.entry for links in (*self.groups.values(), self.unused) for link in links if link.entry.key]


def menu_for(request: HttpRequest, navigation: Navigation | None) -> Menu:
    """`navigation` is None for someone who may not see payouts."""
    offered = list(_offered(request))
    # Of two entries that hold this page, such as /sla/ and /sla/compare/, the nearer is the current one.
    here = max((entry.path for _, entry in offered if _holds(entry, request.path)), key=len, default=None)
    in_use = navigation.in_use if navigation else set(Feature)
    menu = Menu({}, [])
    for group, entry in offered:
        current = "" if entry.path != here else "page" if here == request.path else "true"
        link = MenuLink(entry, getattr(navigation, entry.count, 0), current)
        if entry.feature is None or entry.feature in in_use or current:
            menu.groups.setdefault(group, []).append(link)
        else:
            menu.unused.append(link)
    return menu


def _offered(request: HttpRequest) -> Iterator[tuple[str, MenuEntry]]:
    for group, entries in MENU.items():
        for entry in entries:
            if may(request, entry.permission) if entry.permission else uses_the_admin(request.user):
                yield group, entry


def _holds(entry: MenuEntry, path: str) -> bool:
    return path == "/" if entry.path == "/" else path.startswith(entry.path)
