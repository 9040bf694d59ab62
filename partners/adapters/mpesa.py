"""Safaricom M-Pesa in Kenya: Daraja's B2C API, v3. Every answer comes by callback, once and unsigned."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Self
from urllib.parse import urljoin

import jmespath
import msgspec

from partners.adapters import base, crypto
from partners.adapters.base import CallingAdapter, Credentials, Demands, Instruction, Setting, Wallet
from partners.codes import Corridor
from partners.errors import ErrorCode, PartnerError
from partners.http import Request
from partners.readings import CallKind, Verdict
from partners.rules import CLIENT_ERRORS, Response, Rule, RuleTable, by_value
from partners.settings import DAY_SECONDS, PartnerSettings

MIN_REMARKS_CHARACTERS = 2
MAX_REMARKS_CHARACTERS = 100
BY_SHORT_CODE = "4"  # Daraja's IdentifierType

_CREDENTIALS = (
    Setting(
        "consumer_key",
        "Consumer key",
        "Of your Daraja app. Leave it out if another service of yours uses the app, and have that one supply tokens:"
        " each new token cancels the last.",
        required=False,
    ),
    Setting("consumer_secret", "Consumer secret", "Goes with the consumer key.", required=False),
    Setting(
        "initiator",
        "Initiator's name",
        "An API operator in M-Pesa's organisation portal, with the roles for B2C, status queries and balance queries.",
        secret=False,
    ),
    Setting(
        "security_credential",
        "Security credential",
        "The initiator's password, as Daraja's portal encrypts it. Or give the password and the certificate below.",
        required=False,
    ),
    Setting("password", "Initiator's password", "Used only where there is no security credential.", required=False),
    Setting(
        "certificate",
        "Safaricom's certificate",
        "In PEM, from Daraja's portal. The sandbox and production have different ones.",
        required=False,
        secret=False,
        lines=6,
    ),
)
_OPTIONS = (
    Setting("short_code", "Short code", "Of the B2C account that pays.", names_account=True),
    Setting(
        "command",
        "Kind of payment",
        default="BusinessPayment",
        choices={"BusinessPayment": "Business", "SalaryPayment": "Salary", "PromotionPayment": "Promotion"},
    ),
)

# What its replies mean. A payout, a status query and a balance query all get results of one form.

_Codes = Mapping[str, ErrorCode]

# `errorCode`, from the gateway.
_BAD_TOKEN = ("400.003.01", "401.002.01", "404.001.03")
_TURNED_AWAY = {
    **dict.fromkeys(["400.002.02", "400.002.05", "400.003.02"], ErrorCode.INVALID_REQUEST),
    # A wrong path or method stops every payout, as a missing permission does.
    **dict.fromkeys([*_BAD_TOKEN, "404.001.04", "403.002.1001", "404.002.01", "404.003.01", "405.001"], ErrorCode.AUTH),
}
_THROTTLED = dict.fromkeys(["500.003.02", "500.003.03"], ErrorCode.RATE_LIMIT)
_OUR_SETTINGS = ("Initiator", "SecurityCredential", "PartyA", "ResultURL", "QueueTimeOutURL")

# `ResponseCode`, in an acknowledgement.
_MALFORMED = dict.fromkeys(["24", "25", "29"], ErrorCode.INVALID_REQUEST)
_NOT_TAKEN = {
    **_MALFORMED,
    "100000005": ErrorCode.INVALID_REQUEST,
    "26": ErrorCode.PARTNER_OUTAGE,
    "100000002": ErrorCode.RATE_LIMIT,
    "100000011": ErrorCode.RATE_LIMIT,
    "100000010": ErrorCode.AUTH,
}
_IN_DOUBT = {
    **dict.fromkeys(["17", "19", "2029", "9999", "100000000", "100000100"], ErrorCode.TRANSIENT),
    **dict.fromkeys(["100000001", "100000004", "100000007", "100000009"], ErrorCode.PARTNER_OUTAGE),
}

# `ResultCode`. A query can fail with any of the first two groups, too.
_BAD_PASSWORD = ("18", "2001", "8006")
_ANY_REQUEST_FAILED = {
    **_MALFORMED,
    **dict.fromkeys([*_BAD_PASSWORD, "11", "20", "21", "22", "2006", "2028"], ErrorCode.AUTH),
    "26": ErrorCode.PARTNER_OUTAGE,
    "SFC_IC0003": ErrorCode.INVALID_ACCOUNT,
}
_PAYMENT_FAILED = {
    "1": ErrorCode.INSUFFICIENT_FUNDS,
    "2": ErrorCode.INVALID_REQUEST,
    "3": ErrorCode.INVALID_REQUEST,
    "4": ErrorCode.RECIPIENT_LIMIT,
    "8": ErrorCode.RECIPIENT_LIMIT,
    "2040": ErrorCode.INVALID_ACCOUNT,
}
_UNDOCUMENTED_FAILURES = {
    **dict.fromkeys(["7", "2051", "R003"], ErrorCode.INVALID_ACCOUNT),
    **dict.fromkeys(["2020", "R002"], ErrorCode.INVALID_REQUEST),
    "14": ErrorCode.DECLINED,
    "2043": ErrorCode.AUTH,
}

# `TransactionStatus`, in a status query's result. It gives no cause.
_LIVE = dict.fromkeys(["Initiated", "Authorized", "Pending Authorized"])
_ENDED = {"Declined": ErrorCode.TRANSIENT, "Expired": ErrorCode.TRANSIENT, "Cancelled": ErrorCode.DECLINED}


def _values(key: str) -> str:
    return f"to_array(Result.ResultParameters.ResultParameter)[?Key=='{key}'].Value"


def _parameter(key: str) -> str:
    """A result's parameter, as JMESPath."""
    return f"({_values(key)} | [0])"


def _sole_parameter(key: str) -> str:
    """A key may repeat. Its values are joined, so that no rule matches on just one of them."""
    return f"join(', ', map(&to_string(@), {_values(key)}))"


_FIELDS = {
    "errorCode": "errorCode",
    "ResponseCode": "ResponseCode",
    "ResultCode": "Result.ResultCode",
    "ResultType": "Result.ResultType",
    "message": "errorMessage || ResponseDescription || Result.ResultDesc",
    "currency": "'KES'",
    "echo": "CommandID && 'request'",  # a request that timed out in the queue is posted back to us
}
_FINAL = {"ResultType": "0"}
_ECHO = Rule(Verdict.UNKNOWN, ErrorCode.TIMEOUT, http=[200], when={"echo": "request"})


def _turned_away(verdict: Verdict) -> list[Rule]:
    return [
        *(_invalid(field, verdict, ErrorCode.AUTH) for field in _OUR_SETTINGS),
        *by_value(verdict, "errorCode", _TURNED_AWAY, http=CLIENT_ERRORS),
        *by_value(verdict, "errorCode", _THROTTLED, http=[429, 500]),
        *by_value(verdict, "ResponseCode", _NOT_TAKEN, http=[200]),
        *by_value(Verdict.UNKNOWN, "ResponseCode", _IN_DOUBT, http=[200]),
        Rule(Verdict.UNKNOWN, ErrorCode.AUTH, http=[401]),
    ]


def _invalid(field: str, verdict: Verdict, code: ErrorCode) -> Rule:
    return Rule(verdict, code, [400], {"errorCode": "400.002.02"}, contains={"message": f"Invalid {field}"})


def _results(verdict: Verdict, codes: _Codes, when: Mapping[str, str], *, confirm: bool = False) -> list[Rule]:
    return by_value(verdict, "ResultCode", codes, http=[200], when=when, confirm=confirm)


SEND = RuleTable(
    CallKind.SEND,
    {**_FIELDS, "reference": "OriginatorConversationID"},
    [
        Rule(Verdict.ACCEPTED, http=[200], when={"ResponseCode": "0"}),
        Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, http=[200], when={"ResponseCode": "15"}),
        # With any other message, this code is an internal error.
        Rule(
            Verdict.ACCEPTED,
            ErrorCode.DUPLICATE,
            http=[500],
            when={"errorCode": "500.002.1001"},
            contains={"message": "Duplicate OriginatorConversationID"},
        ),
        _invalid("PartyB", Verdict.REFUSED, ErrorCode.INVALID_ACCOUNT),
        *_turned_away(Verdict.REFUSED),
    ],
)

_ANSWERED = {**_FINAL, "ResultCode": "0"}
# The outer code and ids are the query's. The payout's are among the parameters.
CHECK = RuleTable(
    CallKind.CHECK,
    {
        **_FIELDS,
        "TransactionStatus": _sole_parameter("TransactionStatus"),
        "reference": _sole_parameter("OriginatorConversationID"),
        "partner_reference": _parameter("ReceiptNo"),
        "amount": _parameter("Amount"),
    },
    [
        Rule(Verdict.PAID, http=[200], when={**_ANSWERED, "TransactionStatus": "Completed"}),
        *by_value(Verdict.ACCEPTED, "TransactionStatus", _LIVE, http=[200], when=_ANSWERED),
        *by_value(Verdict.FAILED, "TransactionStatus", _ENDED, http=[200], when=_ANSWERED),
        Rule(Verdict.NOT_FOUND, http=[200], when={**_FINAL, "TransactionStatus": "", "ResultCode": "2033"}),
        Rule(Verdict.ASKED, http=[200], when={"ResponseCode": "0"}),
        Rule(Verdict.ASKED, http=[200], when={"ResultType": "1"}),
        *_results(Verdict.UNKNOWN, _ANY_REQUEST_FAILED | _IN_DOUBT | {"SFC_IC0003": ErrorCode.INVALID_REQUEST}, {}),
        *_turned_away(Verdict.UNKNOWN),
        _ECHO,
    ],
)

# A payout's result names a QueueTimeoutURL, and a status query's names an Occasion. Some name both, or neither.
_NAMED = "to_array(Result.ReferenceData.ReferenceItem)[].Key"
_NAMES_QUEUE = f"contains({_NAMED}, 'QueueTimeoutURL')"
_NAMES_OCCASION = f"(contains({_NAMED}, 'Occasion') || contains({_NAMED}, 'Occassion'))"
_QUERY_PARAMETERS = " || ".join(
    map(_parameter, ["TransactionStatus", "ReceiptNo", "AccountBalance", "BOCompletedTime"])
)
_ABOUT = (
    f"(({_QUERY_PARAMETERS}) && 'query')"
    " || (!(Result.OriginatorConversationID) && 'nothing')"
    f" || ({_parameter('TransactionReceipt')} && 'payment')"
    f" || ({_NAMES_OCCASION} && !({_NAMES_QUEUE}) && 'query')"
    " || 'request'"
)
_OWN = {**_FINAL, "about": "request"}

CALLBACK = RuleTable(
    CallKind.CALLBACK,
    {
        **_FIELDS,
        "about": _ABOUT,
        "surely_ours": f"{_NAMES_QUEUE} && !{_NAMES_OCCASION}",
        "reference": "Result.OriginatorConversationID || OriginatorConversationID",
        "partner_reference": _parameter("TransactionReceipt"),
        "amount": _parameter("TransactionAmount"),
    },
    [
        Rule(Verdict.PAID, http=[200], when={**_FINAL, "about": "payment", "ResultCode": "0"}),
        Rule(Verdict.UNKNOWN, http=[200], when={"ResultType": "1"}),  # more is to follow
        # It is the copy that failed. The original may have paid.
        Rule(Verdict.ACCEPTED, ErrorCode.DUPLICATE, http=[200], when={**_OWN, "ResultCode": "15"}),
        *_results(Verdict.FAILED, _PAYMENT_FAILED, _OWN),
        *_results(Verdict.FAILED, _ANY_REQUEST_FAILED, {**_OWN, "surely_ours": "true"}),
        *_results(Verdict.FAILED, _ANY_REQUEST_FAILED | _UNDOCUMENTED_FAILURES, _OWN, confirm=True),
        *_results(Verdict.UNKNOWN, _IN_DOUBT, _OWN),
        _ECHO,
    ],
)
_BALANCES = jmespath.compile(f"to_string(Result.ResultCode) == '0' && {_parameter('AccountBalance')}")
# Name, currency, current balance and available funds. Payouts draw on no other account.
_UTILITY_ACCOUNT = re.compile(r"(?:^|&)Utility Account\|([A-Z]{3})\|[^|&]*\|(-?[0-9]+(?:\.[0-9]+)?)\|")


class Mpesa(CallingAdapter):
    name = "mpesa"
    label = "M-Pesa (Kenya)"
    addresses = {"Sandbox": "https://sandbox.safaricom.co.ke", "Production": "https://api.safaricom.co.ke"}
    credentials = _CREDENTIALS
    options = _OPTIONS
    # "Not found" only says that there is no receipt yet, so it is never final. Nor is it worth asking early.
    defaults = PartnerSettings(
        refuses_duplicates_seconds=DAY_SECONDS, check_after_seconds=(60, 120, 600, 3600), forgets_refusals=True
    )
    reference_pattern = re.compile(r"(?!AG_)\S+")  # that prefix marks Safaricom's own ConversationID
    methods = ("mobile_money",)
    tables = {table.kind: table for table in (SEND, CHECK, CALLBACK)}
    trusts_address = (CallKind.SEND, CallKind.CHECK)
    callback_reply = '{"ResultCode": "0", "ResultDesc": "Accepted"}'
    token_is_exclusive = True
    balance_comes_by_callback = True

    def configured(self, options: Mapping[str, str]) -> Self:
        adapter = super().configured(options)
        if not re.fullmatch("[0-9]{5,9}", adapter.chosen["short_code"]):
            raise base.OptionsError({"short_code": "Give 5 to 9 digits."})
        return adapter

    def demands(self, corridor: Corridor) -> Demands:
        if (corridor.country, corridor.currency) != ("KE", "KES"):
            raise ValueError("M-Pesa's Daraja API pays only KES in Kenya.")
        return Demands(decimals=0)

    def redact(self, text: str) -> str:
        # Whoever knows a call's address can post a result that is believed.
        return crypto.redact_ciphertexts(text, ["SecurityCredential", "ResultURL", "QueueTimeOutURL"])

    def token_request(self, credentials: Credentials) -> Request | None:
        key, secret = credentials.get("consumer_key"), credentials.get("consumer_secret")
        if not (key and secret):
            return None
        headers = {"Authorization": base.basic_authorisation(key, secret)}
        return Request("GET", "/oauth/v1/generate?grant_type=client_credentials", headers)

    def refuses_token(self, response: Response) -> bool:
        if response.status in (400, 404):
            return SEND.field("errorCode", response.body) in _BAD_TOKEN
        return super().refuses_token(response)

    def refuses_password(self, response: Response) -> bool:
        return CALLBACK.field("ResultCode", response.body) in _BAD_PASSWORD

    def headers(self, credentials: Credentials, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {token}"}

    def send(self, instruction: Instruction, credentials: Credentials, callback_url: str) -> Request:
        # It has no Occassion, which its result would echo as a status query's does.
        body = {
            "OriginatorConversationID": instruction.reference,
            "InitiatorName": credentials["initiator"],
            "SecurityCredential": _security_credential(credentials),
            "CommandID": self.chosen["command"],
            "Amount": str(base.whole(instruction.amount)),
            "PartyA": self.chosen["short_code"],
            "PartyB": instruction.account.removeprefix("+"),
            "Remarks": instruction.plain_narration(MAX_REMARKS_CHARACTERS, MIN_REMARKS_CHARACTERS),
            # A timeout's body is undocumented and may look like a failure. At the partner's plain address it is not
            # believed, and prompts a check.
            "QueueTimeOutURL": urljoin(callback_url, ".."),
            "ResultURL": callback_url,
        }
        return Request("POST", "/mpesa/b2c/v3/paymentrequest", json=body)

    def check(self, reference: str, credentials: Credentials, callback_url: str) -> Request:
        about = {"TransactionID": "", "OriginalConversationID": reference, "Occasion": "Status check"}
        body = self._query("TransactionStatusQuery", credentials, callback_url) | about
        return Request("POST", "/mpesa/transactionstatus/v1/query", json=body)

    def balance_request(self, wallet: Wallet, credentials: Credentials, callback_url: str) -> Request | None:
        if not callback_url:
            return None
        body = self._query("AccountBalance", credentials, callback_url)
        return Request("POST", "/mpesa/accountbalance/v1/query", json=body)

    def read_balance(self, response: Response, wallet: Wallet, credentials: Credentials) -> Decimal | None:
        accounts = _UTILITY_ACCOUNT.findall(str(_BALANCES.search(msgspec.json.decode(response.body))))
        return next((Decimal(funds) for currency, funds in accounts if currency == wallet.currency), None)

    def _query(self, command: str, credentials: Credentials, callback_url: str) -> dict[str, str]:
        return {
            "Initiator": credentials["initiator"],
            "SecurityCredential": _security_credential(credentials),
            "CommandID": command,
            "PartyA": self.chosen["short_code"],
            "IdentifierType": BY_SHORT_CODE,
            "Remarks": "Payout Desk",
            "QueueTimeOutURL": callback_url,
            "ResultURL": callback_url,
        }


def _security_credential(credentials: Credentials) -> str:
    if ready := credentials.get("security_credential"):
        return ready
    if not (credentials.get("password") and credentials.get("certificate")):
        raise PartnerError(ErrorCode.AUTH, "Set the security credential, or both the password and the certificate.")
    return crypto.encrypt_once(credentials["password"], credentials["certificate"])
