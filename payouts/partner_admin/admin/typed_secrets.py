"""Secrets that were typed into a form that then had a mistake. They go back to the page encrypted, never as text."""

import json
from datetime import timedelta

from django.http import QueryDict

from partners.adapters.base import Adapter
from partners.credentials import seal, unseal
from partners.errors import PartnerError
from partners.form_fields import tidy
from partners.models import Partner
from payouts.base import clock

KEPT_FOR = timedelta(hours=1)


class TypedSecrets:
    def __init__(self, data: QueryDict | None, *, adapter: Adapter, stored: Partner, username: str) -> None:
        data = data or QueryDict()
        self._owner = [username, stored.slug, adapter.name]
        self._is_for_a_new_host = data.get("base_url", "").strip().rstrip("/") != stored.base_url
        self.values = self._unsealed(data.get("typed", ""))
        for each in adapter.credentials:
            if each.secret and (value := tidy(data.get(f"credentials.{each.name}", ""))):
                self.values[each.name] = value
        self.lost = set(data.get("typed_names", "").split()) - set(self.values)

    @property
    def sealed(self) -> str:
        until = (clock.now() + KEPT_FOR).timestamp()
        return seal(json.dumps({"typed": [self._owner, until, self._is_for_a_new_host, self.values]}))

    def _unsealed(self, text: str) -> dict[str, str]:
        try:
            owner, until, was_for_a_new_host, values = json.loads(unseal(text))["typed"]
        except (PartnerError, ValueError, KeyError):
            return {}
        is_misdirected = was_for_a_new_host and not self._is_for_a_new_host
        return {} if owner != self._owner or until < clock.now().timestamp() or is_misdirected else dict(values)
