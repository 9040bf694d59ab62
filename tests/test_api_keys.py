from django.test import Client

from payouts import models
from project.harness import payout


def test_a_key_is_shown_once_tells_its_last_use_and_can_be_revoked(desk, signed_in):
    desk.partner()
    admin = signed_in("administrator", is_staff=True)
    key = admin.post("/admin/payouts/apikey/add/", {"name": "Reports", "read_only": "on"}).context["key"]
    client, stored = Client(headers={"Authorization": f"Bearer {key}"}), models.ApiKey.objects.filter(name="Reports")
    assert stored.get().last_used_at is None
    assert client.get("/api/v1/payouts").status_code == 200
    assert client.post("/api/v1/payouts", payout(1), "application/json").status_code == 403
    assert stored.get().last_used_at
    page = f"/admin/payouts/apikey/{stored.get().pk}/change/"
    assert key.encode() not in admin.get(page).content + admin.get("/audit/").content

    admin.post(page, {"read_only": ""})
    assert stored.get().read_only
    admin.post(page, {"_revoke": ""})
    assert client.get("/api/v1/payouts").status_code == 401
    assert admin.post(page, {}).status_code == 403
    logged = models.AuditEntry.objects.filter(subject="Reports").order_by("id").values_list("actor", "action")
    assert list(logged) == [("administrator", "api_key.added"), ("administrator", "api_key.changed")]
