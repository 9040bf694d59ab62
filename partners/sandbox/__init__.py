"""Stand-in vendors with books of their own, which misbehave on request. They share nothing with the adapters."""
