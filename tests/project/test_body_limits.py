import pytest
from django.test import Client

KIB, MIB = 2**10, 2**20
FILE = "multipart/form-data; boundary=x"


def status_for(client, path, content_type, length):
    return client.generic("POST", path, b"--x--", content_type, CONTENT_LENGTH=str(length)).status_code


@pytest.mark.parametrize(
    ("path", "content_type", "limit"),
    [
        ("/callbacks/main/", "application/json", 64 * KIB),
        ("/login/", FILE, 64 * KIB),
        ("/api/v1/payouts", "application/json", 10 * MIB),
        ("/api/v1/payouts", FILE, 10 * MIB),
        ("/payout-files/new/", FILE, 21 * MIB),
        ("/api/v1/statements", FILE, 257 * MIB),
    ],
)
def test_a_body_over_its_stated_limit_is_refused_unread(db, path, content_type, limit):
    assert status_for(Client(), path, content_type, limit + 1) == 413
    assert status_for(Client(), path, content_type, min(limit, 5) if limit == 64 * KIB else limit) != 413
