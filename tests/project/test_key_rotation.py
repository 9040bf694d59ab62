import pytest
from cryptography.fernet import Fernet
from django.core.management import CommandError, call_command

from partners import credentials
from partners.models import Partner, Source
from payouts import models
from payouts.events.endpoints import secrets_of
from payouts.jobs.heartbeats import HeartbeatWriter
from project.devtools.harness import pawapay_partner
from project.management.commands.rotatekey import encrypted_columns
from project.signin import two_step
from tests.support.cluster import migrated_product
from tests.support.endpoint import add_endpoint


def test_every_secret_moves_to_the_new_key_and_payouts_go_on(desk, signed_in, settings):
    vendor = desk.partner(adapter="mtn_momo")
    desk.wait(desk.order(**vendor.payout), "paid")
    endpoint = add_endpoint("https://ledger.example/hooks")
    two_step.switch_on(signed_in("operator").user, "SECRET", 0)
    models.Channel.objects.create(name="On call", encrypted_credentials=credentials.encrypt({"address": "json://x"}))
    sealed = credentials.encrypt({"password": "x"})
    Source.objects.create(partner_id="main", url="imaps://ops@mail.invalid/", encrypted_credentials=sealed)
    secrets = secrets_of(endpoint)
    (behind := HeartbeatWriter("another", "calls")).beat()

    settings.ENCRYPTION_KEY, settings.OTHER_ENCRYPTION_KEYS = Fernet.generate_key().decode(), [settings.ENCRYPTION_KEY]
    with pytest.raises(CommandError, match="encrypt with another key"):
        call_command("rotatekey")
    behind.stop()
    call_command("rotatekey")
    settings.OTHER_ENCRYPTION_KEYS = []

    stored = [value for model, name in encrypted_columns() for value in model.objects.values_list(name, flat=True)]
    assert len([credentials.unseal(value) for value in stored if value]) == 6
    assert secrets_of(models.Endpoint.objects.get()) == secrets
    assert credentials.decrypt(Partner.objects.get().encrypted_credentials)
    desk.wait(desk.order(**vendor.payout), "paid")


def test_a_new_key_in_the_home_is_all_that_is_needed_afterwards(tmp_path):
    product = migrated_product(tmp_path)
    product.load_partners(pawapay_partner("main", "http://127.0.0.1:9"))
    old = (tmp_path / "encryption_key").read_text()
    assert "Re-encrypted: 1. Unreadable: 0." in product.must_run("rotatekey", "--new")
    new, kept = (tmp_path / "encryption_key").read_text().split(",")
    assert (kept, new != old) == (old, True)
    product.environment["PAYOUTDESK_ENCRYPTION_KEY"] = new
    assert "There is only one key" in product.run("rotatekey").stderr
