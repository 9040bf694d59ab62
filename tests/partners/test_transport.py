from datetime import UTC, datetime, timedelta

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem

from partners import transport
from partners.adapters.base import basic_authorisation
from partners.models import Partner
from partners.partners_file import PartnersFileError
from payouts import models
from payouts.alerts.jobs import open_threshold_alerts
from tests.support import tls


@pytest.fixture
def behind_tls(desk):
    vendor = desk.partner()
    with tls.tls_front(vendor.url) as (address, authority):
        usual = vendor.settings["credentials"]

        def configure(**changes):
            given = usual | tls.client_credentials(authority) | changes
            vendor.configure(base_url=address, credentials={name: each for name, each in given.items() if each})

        yield vendor, configure, authority


def first_send(desk, vendor):
    payout_id = desk.order()
    desk.dispatch()
    call = models.Call.objects.get(payout=payout_id, kind="send")
    assert vendor.requests("send") == []
    return call.verdict, call.code


def test_a_payout_goes_through_a_proxy_with_an_encrypted_key_from_the_environment(desk, behind_tls, monkeypatch):
    vendor, configure, authority = behind_tls
    given = tls.client_credentials(authority)
    key = pem.load_pem_private_key(given["client_key"].encode(), None)
    sealed = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.BestAvailableEncryption(b"open"))
    monkeypatch.setenv("BANK_KEY", sealed.decode())
    with tls.proxy(basic_authorisation("us", "p@ss")) as (proxy, tunnels):
        more = {"client_key": "env:BANK_KEY", "client_key_password": "open", "proxy": f"http://us:p%40ss@{proxy}"}
        configure(**given | more)
        desk.wait(desk.order(), "paid")
    assert (len(vendor.payments), len(tunnels)) == (1, 1)


def test_a_proxy_that_refuses_us_has_sent_nothing(desk, behind_tls):
    vendor, configure, _ = behind_tls
    with tls.proxy("another password") as (proxy, _):
        configure(proxy=f"us:our-password@{proxy}")
        assert first_send(desk, vendor) == ("never_sent", "auth")
    assert "our-password" not in models.Call.objects.get().message


def test_a_partner_under_another_authority_is_sent_nothing(desk, behind_tls):
    vendor, configure, _ = behind_tls
    configure(ca_certificate=trustme.CA().cert_pem.bytes().decode())
    assert first_send(desk, vendor) == ("never_sent", "partner_outage")


def test_a_running_worker_takes_up_a_new_certificate_for_a_connection_test(desk, behind_tls, signed_in):
    _, configure, _ = behind_tls
    person, address = signed_in("operator"), "/partners/main/connection/"
    desk.start(workers=1)
    for changes, said in (
        ({"client_certificate": "", "client_key": ""}, "refused our client"),
        ({}, "connection works"),
    ):
        configure(**changes)
        person.post(address)
        desk.until(lambda: not person.get(address).context["is_running"])
        assert said in person.get(address).text


def test_a_refused_client_certificate_pauses_the_partner_and_proves_nothing_of_the_send(desk, behind_tls):
    """In TLS 1.3 the refusal comes after the request was written."""
    vendor, configure, _ = behind_tls
    configure(client_certificate="", client_key="")
    assert first_send(desk, vendor) == ("unknown", "auth")
    assert Partner.objects.get().paused


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"client_key": ""}, "client_key: .*needs its private key"),
        ({"client_key_password": "needless"}, "client_key: .*only if the key is encrypted"),
        ({"client_key": tls.client_credentials(trustme.CA())["client_key"]}, "not the client certificate's"),
        ({"client_certificate": ""}, "client_certificate: .*PEM"),
        ({"client_certificate": "".join(tls.client_credentials(trustme.CA()).values())}, "Take the private key out"),
        ({"ca_certificate": "/etc/ssl/bank.pem"}, "ca_certificate: .*PEM"),
        ({"proxy": "socks5://proxy.example:1080"}, "proxy: .*HTTP"),
        ({"proxy": "http://proxy.example:port"}, "proxy: .*HTTP"),
    ],
)
def test_a_mistake_is_refused_when_it_is_saved(behind_tls, changes, problem):
    with pytest.raises(PartnersFileError, match=problem):
        behind_tls[1](**changes)


@pytest.mark.parametrize(
    ("host", "chosen", "used"),
    [
        ("api.vendor.example", "", "http://usual.example:3128"),
        ("api.vendor.example", "own.example:8080", "http://own.example:8080"),
        ("api.vendor.example", "none", None),
        ("api.near.example", "", None),
        ("127.0.0.1", "", None),
    ],
)
def test_the_environment_names_the_proxy_unless_the_partner_does(monkeypatch, host, chosen, used):
    monkeypatch.setenv("https_proxy", "http://usual.example:3128")
    monkeypatch.setenv("no_proxy", ".near.example")
    assert transport.proxy_for(f"https://{host}", chosen) == used


def test_people_are_told_again_as_a_certificate_nears_its_end(behind_tls, skip_ahead):
    _, configure, authority = behind_tls
    configure(**tls.client_credentials(authority, not_after=datetime.now(UTC) + timedelta(days=31)))
    told = []
    for days in (0, 2, 1, 22, 7):
        skip_ahead(days=days)
        open_threshold_alerts()
        told.append(models.Alert.objects.filter(kind="certificate_expiring").count())
    assert told == [0, 1, 1, 2, 3]
    assert "client certificate expired" in models.Alert.objects.get(cleared_at=None).message
    configure()
    open_threshold_alerts()
    assert not models.Alert.objects.filter(cleared_at=None).exists()
