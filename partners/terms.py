"""Where adapters that were written for 0.1.0 import the class of their `defaults` from."""

from partners.settings import DAY_SECONDS
from partners.settings import PartnerSettings as Terms

__all__ = ["DAY_SECONDS", "Terms"]
