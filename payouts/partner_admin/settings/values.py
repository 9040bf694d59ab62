"""A partner's settings as one flat mapping, so that a change is some keys with their new values.

A key is a field's name, or `credentials.NAME`, `options.NAME`, `route.CORRIDOR` or `window.START`. What is empty has no
key, and None removes one.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from django.utils.crypto import salted_hmac

from partners.adapters.base import Adapter
from partners.forms import PartnerForm, RouteForm
from partners.models import MaintenanceWindow, Partner, Route
from partners.partners_file import CORRIDOR, KEPT_IF_LEFT_OUT, load_partner
from partners.profiles import adapter_of
from partners.repointing import readable_credentials

Values = dict[str, Any]

FIELDS = [each.name for each in Partner._meta.fields if each.name in PartnerForm.base_fields and each.name != "options"]
WINDOW_FIELDS = ["day", "time", "minutes", "repeats", "last_day", "note"]


def values_of(partner: Partner, routes: Iterable[Route], windows: Iterable[MaintenanceWindow]) -> Values:
    values = {name: getattr(partner, name) for name in FIELDS} | {"paused": partner.paused or None}
    values |= {f"options.{name}": value for name, value in partner.options.items()}
    values |= {f"credentials.{name}": value for name, value in readable_credentials(partner).items()}
    for route in routes:
        fields = {name: getattr(route, name) for name in RouteForm.Meta.fields}
        values[route_key(fields)] = fields
    for window in windows:
        fields = {name: getattr(window, name) for name in WINDOW_FIELDS}
        values[window_key(fields)] = json.loads(json.dumps(fields, default=str))
    return {key: value for key, value in values.items() if value not in (None, "")}


def stored_values(partner: Partner | None) -> Values:
    return values_of(partner, partner.routes.all(), partner.maintenance_windows.all()) if partner else {}


def route_key(route: Mapping[str, Any]) -> str:
    return f"route.{' '.join(route[name] for name in CORRIDOR).lower()}"


def window_key(window: Mapping[str, Any]) -> str:
    return f"window.{window['day']} {window['time']}"


def group_of(key: str) -> str:
    return key.partition(".")[0]


def within(values: Values, group: str) -> Values:
    return {key.partition(".")[2]: value for key, value in values.items() if group_of(key) == group}


def with_changes(values: Values, changes: Values) -> Values:
    return {key: value for key, value in (values | changes).items() if value is not None}


def unsaved(values: Values) -> Partner:
    """Without its credentials."""
    return Partner(**{name: values[name] for name in FIELDS if name in values}, options=within(values, "options"))


def adapter_in(values: Values) -> Adapter:
    return adapter_of(unsaved(values))


def digests(values: Values) -> dict[str, str]:
    """They tell later whether a value has changed, and give no secret away."""
    texts = {key: json.dumps([values.get("slug"), key, value], sort_keys=True) for key, value in values.items()}
    return {
        key: salted_hmac("partner settings", text, algorithm="sha256").hexdigest()[:20] for key, text in texts.items()
    }


def store(before: Values, changes: Values, *, same_account: bool) -> None:
    """Validates them as the partners file would be. Raises `PartnersFileError`."""
    after = with_changes(before, changes)
    table = dict.fromkeys(KEPT_IF_LEFT_OUT) | {name: after[name] for name in FIELDS if name in after}
    table |= {group: within(after, group) for group in ("credentials", "options")}
    partner, _ = load_partner(table | {"route": list(within(after, "route").values()), "same_account": same_account})
    for start, window in within(changes, "window").items():
        day, time = start.split()
        partner.maintenance_windows.filter(day=day, time=time).delete()
        if window:
            partner.maintenance_windows.create(**window)
