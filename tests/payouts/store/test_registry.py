"""The registry's own SQL reads partners and routes in their models' order."""

from partners.models import Partner, Route
from payouts.store.registry import load_registry
from tests.support.desk import ROUTE


def test_routes_are_in_the_order_in_which_the_screens_list_them(desk):
    for slug, priority in ("zulu", 1), ("alpha", 2), ("mike", 1):
        desk.partner(slug, route=[ROUTE | {"priority": priority, "provider": each} for each in ("", "mtn", "airtel")])
    registry = load_registry()
    (routes,) = registry.context.routes.values()
    assert [(each.partner, each.provider) for each in routes] == list(Route.objects.values_list("partner", "provider"))
    assert list(registry.profiles) == list(Partner.objects.values_list("slug", flat=True))
