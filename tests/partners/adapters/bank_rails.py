"""What the tests of the bank-rail adapters share."""

import json
from decimal import Decimal

import msgspec

from partners.adapters.base import Callback, Instruction
from partners.adapters.registry import ADAPTERS
from partners.readings import CallKind
from partners.rules import Response
from partners.sandbox.twins import TWINS
from payouts import models

OURS = "7c1e52d4-93ab-4f60-8d21-5be0a4c7f913"


def response(status, body):
    return Response(status, body if isinstance(body, str) else json.dumps(body))


def read(adapter, kind, status, body):
    return ADAPTERS[adapter].read(CallKind(kind), response(status, body), OURS)


def meaning(reading):
    return " ".join(filter(None, [reading.verdict, reading.code]))


def callback(body, headers):
    return Callback("POST", "desk.example", "/callbacks/main/", headers, json.dumps(body).encode())


def instruction(adapter, **changes):
    sample = msgspec.structs.asdict(TWINS[adapter].sample) | {"name": "Amani Mfano"} | changes
    return Instruction(reference=OURS, short_reference="SHORT", **sample | {"amount": Decimal(sample["amount"])})


def sent(adapter, options=None, **changes):
    """The body of a send, as it is on the wire."""
    configured = ADAPTERS[adapter].configured(options or {})
    request = configured.send(instruction(adapter, **changes), TWINS[adapter].credentials, "")
    return json.loads(msgspec.json.encode(request.json), parse_float=Decimal)


def partner(desk, adapter, public_address, version="", **settings):
    """One that calls back. `version` ends its base URL, as the vendor's docs have it."""
    vendor = desk.partner(adapter=adapter, max_per_second=1000, **settings)
    vendor.configure(base_url=vendor.url + version)
    vendor.behave(callback_url=f"{public_address}/callbacks/main/")
    return vendor


def order(desk, vendor, *faults):
    """Waits until the vendor has the payout, so that the faults are its own."""
    before = len(vendor.books["entries"])
    vendor.next_sends(*faults)
    payout_id = desk.order(**vendor.payout)
    desk.until(lambda: len(vendor.books["entries"]) > before)
    return payout_id


def references(payout_id):
    return list(models.Transfer.objects.filter(payout=payout_id).order_by("number").values_list("reference", flat=True))
