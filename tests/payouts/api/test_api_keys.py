import io
import re

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from payouts import models
from payouts.api.openapi import scopes_by_operation
from project.devtools.harness import payout
from tests.support.desk import observation


def test_a_key_is_shown_once_tells_its_last_use_and_can_be_revoked(desk, signed_in):
    desk.partner()
    admin = signed_in("administrator", is_staff=True)
    key = admin.post("/admin/payouts/apikey/add/", {"name": "Reports", "scopes": "read"}).context["key"]
    client, stored = Client(headers={"Authorization": f"Bearer {key}"}), models.ApiKey.objects.filter(name="Reports")
    assert stored.get().last_used_at is None
    assert client.get("/api/v1/payouts").status_code == 200
    assert client.post("/api/v1/payouts", payout(1), "application/json").status_code == 403
    assert stored.get().last_used_at
    page = f"/admin/payouts/apikey/{stored.get().pk}/change/"
    assert key.encode() not in admin.get(page).content + admin.get("/audit/").content

    admin.post(page, {"scopes": "order"})
    assert stored.get().scopes == ["read"]
    admin.post(page, {"_revoke": ""})
    assert client.get("/api/v1/payouts").status_code == 401
    assert admin.post(page, {}).status_code == 403
    logged = models.AuditEntry.objects.filter(subject="Reports").order_by("id").values_list("actor", "action")
    assert list(logged) == [("administrator", "api_key.added"), ("administrator", "api_key.changed")]


def client_with(*options):
    call_command("createapikey", "a-service", *options, stdout=(out := io.StringIO()))
    return Client(headers={"Authorization": f"Bearer {out.getvalue().strip()}"})


def test_every_endpoint_has_a_scope_and_refuses_a_key_without_it(db):
    assert [name for name, scopes in scopes_by_operation().items() if not scopes] == []
    opened = {("get", "/metrics"): {"metrics"}}
    for path, operations in Client().get("/api/v1/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            opened[method, re.sub("{.*}", "1", path)] = {each["KeyAuth"][0] for each in operation["security"]}
    assert [each for each, scopes in opened.items() if "metrics" in scopes] == [("get", "/metrics")]
    assert {method for (method, _), scopes in opened.items() if "read" in scopes} == {"get"}
    assert opened["post", "/api/v1/payouts"] == {"order"}
    assert opened["post", "/api/v1/observations"] == {"observe"}
    for scope in models.KeyScope.values:
        client = client_with("--scope", scope)
        for (method, path), scopes in opened.items():
            if scope not in scopes:
                response = client.generic(method, path)
                assert (response.status_code, f"This key has: {scope}." in response.text) == (403, True), path
            elif method != "get":
                assert client.generic(method, path).status_code not in (401, 403), path


def test_the_command_gives_the_scopes_that_are_asked_for(db):
    for options, scopes in {
        "": "order observe statements ledger read metrics",
        "--read-only": "read metrics",
        "--scope read --scope order": "order read",
        "--scope observe read": "observe read",
    }.items():
        client_with(*options.split())
        assert models.ApiKey.objects.latest("id").scopes == scopes.split()
    for options in ("--scope write", "--read-only --scope order"):
        with pytest.raises(CommandError, match="--scope"):
            client_with(*options.split())


def test_a_key_that_cannot_read_learns_nobodys_details_by_naming_a_payout(desk):
    desk.partner(paused=True)
    ordered, (watched,) = desk.order(), desk.watch({"verdict": "refused", "code": "invalid_account"}, [2])
    orderer, observer = client_with("--scope", "order"), client_with("--scope", "observe")
    account = desk.payout(ordered)["recipient"]["account"]
    assert account in orderer.post("/api/v1/payouts", payout(1), "application/json").text  # it has just given that

    cancelled = orderer.post(f"/api/v1/payouts/{ordered}/cancel").json()
    assert orderer.post(f"/api/v1/payouts/{watched}/cancel").status_code == 403
    again = {"observations": [observation("check", {"verdict": "unknown"}, number=2)]}
    (result,) = observer.post("/api/v1/observations", again, "application/json").json()["results"]
    assert (cancelled["state"], result["payout"]["state"]) == ("cancelled", "dead_letter")
    assert not {"recipient", "narration", "purpose", "sender", "metadata"} & {*cancelled, *result["payout"]}
