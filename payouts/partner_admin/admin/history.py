"""Who changed what of a partner, read back from the audit log."""

import json
import re
from collections.abc import Iterator

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from partners.adapters.base import Adapter
from partners.models import Partner
from payouts.approvals.proposals import Difference
from payouts.audit.views import NEWEST_FIRST
from payouts.models import AuditEntry
from payouts.partner_admin.settings.wording import declared, label_of, text_of
from payouts.ui.lists import page_of

_BY_TRIGGER = [
    f"{kind}.{verb}" for kind in ("partner", "route", "maintenance") for verb in ("added", "changed", "removed")
]
_BY_US = [
    "partner.credentials_changed",
    *(f"proposal.{verb}" for verb in ("proposed", "approved", "rejected", "withdrawn")),
]
_NAME = re.compile(r"(?:, )?([^\s:]+): ")
_ARROW, _SECRET = " → ", "(not shown)"


def history(request: HttpRequest, partner: Partner) -> HttpResponse:
    about = Q(subject=partner.slug) | Q(subject__startswith=f"{partner.slug} ")
    page = page_of(AuditEntry.objects.filter(about, action__in=_BY_TRIGGER + _BY_US), request.GET, NEWEST_FIRST)
    adapter = declared({"adapter": partner.adapter})
    entries = [(each, each.subject.partition(" ")[2], list(_differences(each, adapter))) for each in page.rows]
    return render(
        request, "partner_admin/partners/history.html", {"partner": partner, "page": page, "entries": entries}
    )


def _differences(entry: AuditEntry, adapter: Adapter) -> Iterator[Difference]:
    """A trigger writes `name: value` or `name: old → new`, with the values as JSON and commas between."""
    rest = entry.detail if entry.action in _BY_TRIGGER else ""
    while found := _NAME.match(rest):
        key, (value, rest) = found[1], _take_value(rest[found.end() :])
        old, new = (value, None) if entry.action.endswith(".removed") else (None, value)
        if rest.startswith(_ARROW):
            old, (new, rest) = value, _take_value(rest.removeprefix(_ARROW))
        if key != "partner_id" and (old or new or entry.action.endswith(".changed")):
            was = "" if entry.action.endswith(".added") else text_of(key, old, adapter)
            yield Difference(label_of(key, adapter), was, text_of(key, new, adapter))


def _take_value(text: str) -> tuple[object, str]:
    if text.startswith(_SECRET):
        return _SECRET, text.removeprefix(_SECRET)
    value, end = json.JSONDecoder().raw_decode(text)
    return value, text[end:]
