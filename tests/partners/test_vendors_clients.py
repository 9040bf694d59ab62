"""Clients that were written for the real vendors work against the twins."""

import pytest

from partners.sandbox.twins import mpesa, xendit
from tests.support.desk import Vendor, closed_port


def test_mpesakit_pays_and_asks(sandbox):
    from mpesakit import account_balance, b2c, transaction_status
    from mpesakit.auth import TokenManager
    from mpesakit.http_client import MpesaHttpClient

    vendor, keys = Vendor(sandbox, "main", "mpesa"), mpesa.CREDENTIALS

    class InTheSandbox(MpesaHttpClient):
        """The client drops a base URL's path."""

        def post(self, url, *given, **more):
            return super().post(vendor.url + url, *given, **more)

        def get(self, url, *given, **more):
            return super().get(vendor.url + url, *given, **more)

    http = InTheSandbox(use_session=True, trust_env=False)
    tokens = TokenManager(consumer_key=keys["consumer_key"], consumer_secret=keys["consumer_secret"], http_client=http)
    client, nowhere = {"http_client": http, "token_manager": tokens}, closed_port()
    usual = {"SecurityCredential": keys["security_credential"], "PartyA": int(mpesa.SHORT_CODE), "Remarks": "Wages"}
    usual |= {"QueueTimeOutURL": nowhere, "ResultURL": nowhere}
    query = usual | {"Initiator": keys["initiator"], "IdentifierType": 4}
    payment = {"CommandID": "BusinessPayment", "Amount": 1500, "PartyB": 254700000123}
    replies = [
        b2c.B2C(**client).send_payment(
            b2c.B2CRequest(OriginatorConversationID="one", InitiatorName=keys["initiator"], **usual, **payment)
        ),
        transaction_status.TransactionStatus(**client).query(
            transaction_status.TransactionStatusRequest(OriginalConversationID="one", **query)
        ),
        account_balance.AccountBalance(**client).query(account_balance.AccountBalanceRequest(**query)),
    ]
    assert [reply.ResponseCode for reply in replies] == ["0"] * 3
    assert len(vendor.payments) == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_xendit_python_pays(sandbox):
    from xendit import ApiClient, Configuration
    from xendit.payout import PayoutApi
    from xendit.payout.model.create_payout_request import CreatePayoutRequest
    from xendit.payout.model.digital_payout_channel_properties import DigitalPayoutChannelProperties

    vendor = Vendor(sandbox, "main", "xendit")
    api = PayoutApi(ApiClient(Configuration(host=vendor.url, api_key=xendit.SECRET_KEY)))
    account = DigitalPayoutChannelProperties(account_number="0123400017", account_holder_name="Amani Mfano")
    payout = CreatePayoutRequest(
        reference_id="one", channel_code="ID_BCA", channel_properties=account, amount=100000.0, currency="IDR"
    )
    assert api.create_payout("one", create_payout_request=payout).status == "ACCEPTED"
    assert len(vendor.payments) == 1
