"""Which changes could send money or credentials somewhere new, or have a transfer closed or paid on less evidence."""

from math import inf

from partners.adapters.base import Adapter, CallingAdapter
from partners.credentials import ENV_PREFIX
from partners.profiles import profile_of
from payouts.partner_admin.settings.values import Values, adapter_in, group_of, route_key, unsaved, with_changes, within

PAUSE = ("paused", "paused_reason")
DEADLINES = ("not_found_final_seconds", "resend_after_seconds")
ALARMS = ("overdue_after_seconds", "statement_lag_seconds")  # a late one hides a stuck or missing payout


def is_of_the_connection(key: str) -> bool:
    return group_of(key) in ("adapter", "base_url", "options", "credentials")


def moves(before: Values, changes: Values) -> bool:
    """Whether calls may go to another host or account. An option can name either."""
    accounts = {f"credentials.{each.name}" for each in adapter_in(before).credentials if each.names_account}
    return any(key in accounts or group_of(key) in ("adapter", "base_url", "options") for key in changes)


def held_back(before: Values, changes: Values) -> Values:
    """The changes that wait for a second person, with those that make no sense without them."""
    adapter = adapter_in(with_changes(before, changes))
    if not before:
        return changes if isinstance(adapter, CallingAdapter) else {}
    if "adapter" in changes:
        return {key: value for key, value in changes.items() if key not in PAUSE}

    held = {key for key in DEADLINES if key in changes and _lengthening(before, key, changes[key]) < 0}
    held |= {key for key in ALARMS if key in changes and _lengthening(before, key, changes[key]) > 0}
    # They wait together, since credentials that come with a new host must never reach the old one.
    held |= set(filter(is_of_the_connection, changes))

    routes = {key: route for key, route in changes.items() if group_of(key) == "route"}
    held |= {key for key, route in routes.items() if route and not _only_narrows(before, route)}
    if held & set(routes):  # a route's payouts would be dead letters while its replacement waits
        held |= {key for key, route in routes.items() if route is None}
    return {key: value for key, value in changes.items() if key in held}


def is_routine(before: Values, held: Values) -> bool:
    """Whether it is only another secret for the same account, or a later alarm."""
    if not before or moves(before, held) or any(group_of(key) != "credentials" for key in held.keys() - ALARMS):
        return False
    given = within(held, "credentials")
    # That would hand the vendor whatever the machine keeps under the name, and a reply may show it.
    reads_environment = any(value and value.startswith(ENV_PREFIX) for value in given.values())
    return not (reads_environment or given.keys() & _callback_proofs(adapter_in(before)))


def _lengthening(before: Values, wait: str, seconds: float | None) -> int:
    """1 if the wait in force would be longer, and -1 if shorter."""

    def in_force(values: Values) -> float:
        found: float | None = getattr(profile_of(unsaved(values)).settings, wait)
        return inf if found is None else found

    old, new = in_force(before), in_force(with_changes(before, {wait: seconds}))
    return (new > old) - (new < old)


def _callback_proofs(adapter: Adapter) -> set[str]:
    """Where an adapter verifies callbacks and does not say with which credential, it may be any."""
    marked = {each.name for each in adapter.credentials if each.proves_callbacks}
    verifies = (type(adapter).is_signed, type(adapter).is_forged) != (Adapter.is_signed, Adapter.is_forged)
    return marked or {each.name for each in adapter.credentials if verifies}


def _only_narrows(before: Values, route: Values) -> bool:
    old = before.get(route_key(route)) or before.get(route_key(route | {"provider": ""}))
    return bool(
        old
        and all(old[name] == route[name] for name in ("priority", "provider_code"))
        and set(old["requires"]) <= set(route["requires"])
    )
