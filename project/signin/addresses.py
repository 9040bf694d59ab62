from ipaddress import IPv6Address, IPv6Network, ip_address

from django.conf import settings
from django.http import HttpRequest

UNKNOWN = "an unknown address"


def client_address(request: HttpRequest) -> str:
    """Each declared proxy adds its caller to the header's end. Whatever comes before those, the client wrote."""
    hops = [*request.headers.get("X-Forwarded-For", "").split(","), request.META.get("REMOTE_ADDR", "")]
    try:
        address = ip_address(hops[-1 - settings.PROXIES].strip())
    except (IndexError, ValueError):
        return UNKNOWN
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if address.is_loopback:  # a proxy that was not declared, and so perhaps everyone
        return UNKNOWN
    # One subscriber has a whole /64.
    return str(address if address.version == 4 else IPv6Network((int(address), 64), strict=False))
