"""The registry of adapters."""

from partners.adapters.base import Adapter
from partners.adapters.mtn_momo import MtnMomo
from partners.adapters.pawapay import PawaPay

ADAPTERS: dict[str, Adapter] = {adapter.name: adapter for adapter in (PawaPay(), MtnMomo(), Adapter())}
