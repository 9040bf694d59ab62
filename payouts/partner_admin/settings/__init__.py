"""Changing a partner's settings from the admin: what takes effect at once, and what waits for a second person."""
