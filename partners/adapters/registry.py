"""The registry of adapters: ours, and those that other packages offer as entry points."""

from importlib.metadata import entry_points
from pkgutil import resolve_name

from partners import transport
from partners.adapters.base import Adapter, CallingAdapter

ENTRY_POINTS = "payoutdesk.adapters"
_OURS = (
    "pawapay:PawaPay",
    "mtn_momo:MtnMomo",
    "mpesa:Mpesa",
    "airtel:Airtel",
    "paystack:Paystack",
    "flutterwave:Flutterwave",
    "xendit:Xendit",
    "razorpayx:RazorpayX",
    "generic.adapter:Http",
    "base:Adapter",
)


def find_adapters() -> dict[str, Adapter]:
    adapters: dict[str, Adapter] = {}
    ours = [f"{__package__}.{each}" for each in _OURS]
    for path in [*ours, *(each.value for each in entry_points(group=ENTRY_POINTS))]:
        adapter = resolve_name(path)()
        if isinstance(adapter, CallingAdapter):
            adapter.credentials = (*adapter.credentials, *transport.SETTINGS)
        if adapters.setdefault(adapter.name, adapter) is not adapter:
            raise ImportError(f"{path} is named {adapter.name!r}, as another adapter already is.")
    return adapters


ADAPTERS = find_adapters()
