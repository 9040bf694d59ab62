import pytest

from payouts.policy import effects


@pytest.fixture(autouse=True)
def _retries_come_soon(monkeypatch):
    """The policy's own tests say how long the waits are."""
    for name in ("TRANSIENT_BACKOFF", "OUTAGE_BACKOFF"):
        first, longest = getattr(effects, name)
        monkeypatch.setattr(effects, name, (first / 10, longest))
