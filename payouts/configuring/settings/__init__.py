"""Changing a partner's settings from the admin: what takes effect at once, and what waits for a second person."""

from payouts.configuring.settings.saving import apply

__all__ = ["apply"]
