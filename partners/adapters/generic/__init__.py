"""The `http` adapter: a vendor's API described in options, with no code."""
