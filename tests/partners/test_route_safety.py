"""A route pays the country and currency that were meant, or is refused."""

import pytest

from partners.adapters.base import Destination
from partners.adapters.registry import ADAPTERS
from partners.models import Partner, Route
from partners.partners_file import PartnersFileError
from project.devtools.harness import payout
from tests.support.admin import SettingsPage

GHANA, KENYA = Destination("GH", "GHS", "mobile_money"), Destination("KE", "KES", "mobile_money")
SENEGAL, MALI = Destination("SN", "XOF", "mobile_money"), Destination("ML", "XOF", "mobile_money")
BANKS = [Destination("NG", "NGN", "bank", code) for code in ("058", "044")]
KENYAN_ROUTE = {"country": "KE", "currency": "KES", "method": "mobile_money"}


def usable(routes, fields='"a": 1', account="account", **options):
    body = f'{{"ref": "{{{{reference}}}}", "amount": {{{{amount}}}}, "to": "{{{{{account}}}}}", {fields}}}'
    least = {"send_path": "/pay", "send_body": body, "check_path": "/pay/{{reference}}", "reference_at": "ref"}
    adapter = ADAPTERS["http"].configured(least | options)
    return [each for each in routes if not adapter.objection(each, routes)]


@pytest.mark.parametrize(
    "send",
    [
        {"fields": '"currency": "GHS"'},
        {"fields": '"sum": {"ccy": "ghs"}'},
        {"fields": '"currencyCode": 936'},
        {"fields": '"currency": "GHS", "note": "Wages in {{currency}}"'},
        {"fields": '"currency": "GHS", "debit_currency": "{{currency}}"'},
        {"fields": '"currency": "GHS", "source_currency": "KES"'},
        {"fields": '"destination_currency": "GHS", "origin_currency": "KES"'},
        {"fields": '"source": {"currency": "KES"}, "destination": {"wallet": {"currency": "GHS"}}'},
        {"fields": '"source": {"currency": "{{currency}}"}, "destination": [{"currency": "GHS"}]'},
        {"send_path": "/wallets/ghs/top-up"},
        {"send_path": "/pay?cur=GHS"},
        {"headers": "X-Currency: GHS"},
        {"currency_at": "'GHS'"},
        {"send_format": "form", "send_body": "r = {{reference}}\na = {{amount}}\nto = {{account}}\nccy = GHS"},
    ],
    ids=str,
)
def test_a_send_written_for_one_currency_pays_no_other(send):
    assert usable([KENYA], **send) == []
    assert usable([GHANA, KENYA], **send) == [GHANA]


@pytest.mark.parametrize(
    ("routes", "send", "left"),
    [
        ([GHANA, KENYA], {"fields": '"currency": "{{currency}}", "debit_currency": "USD"'}, [GHANA, KENYA]),
        ([KENYA], {}, [KENYA]),
        ([KENYA], {"send_path": "/merchants/7c1e90b2-3cad-4e6f-9b0a-5c1d2aed4a5b/pay"}, [KENYA]),
        ([KENYA], {"headers": "X-Subscription: 0b9cdf41e7a24d4e6f9b0a5c1d2e3f4a"}, [KENYA]),
        ([GHANA, KENYA], {}, []),
        ([SENEGAL, MALI], {}, [SENEGAL, MALI]),
        ([SENEGAL, MALI], {"fields": '"country": "SN"'}, [SENEGAL]),
        ([SENEGAL, MALI], {"fields": '"recipient": {"address": {"country": "SN"}}'}, [SENEGAL]),
        ([SENEGAL, MALI], {"fields": '"senderKyc": {"postalAddress": {"country": "SN"}}'}, [SENEGAL, MALI]),
        ([SENEGAL, MALI], {"account": "account_national"}, []),
        ([SENEGAL, MALI], {"account": "account_national", "fields": '"c": "{{country}}"'}, [SENEGAL, MALI]),
        (BANKS, {"fields": '"bank": "058"'}, BANKS[:1]),
        (BANKS, {"fields": '"bank": "{{provider_code}}", "our_bank": "058"'}, BANKS),
        ([KENYA], {"fields": '"amount": {{amount_minor}}'}, []),
    ],
)
def test_routes_are_usable_only_if_the_send_tells_them_apart(routes, send, left):
    assert usable(routes, **send) == left


@pytest.fixture
def in_cedis(desk):
    vendor = desk.partner(adapter="http")
    options = vendor.settings["options"]
    vendor.configure(options=options | {"send_body": options["send_body"].replace("{{currency}}", "GHS")})
    return vendor


def test_the_file_and_the_admin_refuse_a_route_in_another_currency(in_cedis, signed_in):
    with pytest.raises(PartnersFileError, match=r"route 2: .* written for GHS, so it cannot pay KES"):
        in_cedis.configure(route=[in_cedis.route, KENYAN_ROUTE])
    page = SettingsPage(signed_in("administrator", is_staff=True))
    assert "written for GHS, so it cannot pay KES" in page.add_row(**KENYAN_ROUTE).save(reason="Kenya")
    assert [each.currency for each in Route.objects.all()] == ["GHS"]


def test_such_a_route_that_is_already_stored_pays_nothing(desk, signed_in):
    vendor = desk.partner(adapter="http")
    vendor.configure(route=[vendor.route, KENYAN_ROUTE])
    recipient = {"name": "Amani Mfano", "country": "KE", "method": "mobile_money", "account": "+254712345678"}
    kenyan = {"amount": "25000", "currency": "KES", "recipient": recipient}
    queued = desk.order(**kenyan)
    options = vendor.settings["options"]
    Partner.objects.update(options=options | {"send_body": options["send_body"].replace("{{currency}}", "GHS")})

    assert desk.post("/payouts", payout(9) | kenyan).status_code == 422
    assert "A route is not in use" in SettingsPage(signed_in("administrator", is_staff=True)).said
    ghanaian = desk.order(**vendor.payout)
    desk.wait(ghanaian, "paid")
    desk.wait(queued, "dead_letter")
    assert len(vendor.requests("send")) == 1


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"country": "Nigeria"}, "NG for Nigeria"),
        ({"country": "NGA"}, "NG for Nigeria"),
        ({"currency": "Euro"}, "Not an ISO 4217"),
    ],
)
def test_a_name_in_place_of_a_code_is_refused(desk, signed_in, typed, words):
    desk.partner()
    page = SettingsPage(signed_in("administrator", is_staff=True))
    assert words in page.add_row(**KENYAN_ROUTE | typed).save(reason="More")
    assert Route.objects.count() == 1
