"""What Flutterwave's v3 replies mean. It has no codes, so causes are told by its own words."""

from partners.adapters.listings import SEVERAL_ROWS, listed, only_if, sole_row, within
from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import Response, Rule, RuleTable, by_value

_NOT_PERMITTED = {
    "merchant secret key required": Code.AUTH,
    "enable IP Whitelisting": Code.AUTH,
}
_REFUSED = {
    **_NOT_PERMITTED,
    "No account number or recipient identifier passed": Code.INVALID_REQUEST,
    "is required": Code.INVALID_REQUEST,
}
_BLACKLISTED = "blacklisted account number"
_UNEXPLAINED = "contact your account administrator"
_CAUSES = {
    "Insufficient funds in customer wallet": Code.INSUFFICIENT_FUNDS,  # we are the customer
    "You can only spend": Code.INVALID_REQUEST,
    "wallet currently restricted": Code.AUTH,
    "Invalid admin user passed": Code.AUTH,
    "Unable to obtain user details": Code.INVALID_REQUEST,
    "A fatal error occured": Code.TRANSIENT,  # as Flutterwave spells it
    "Account resolve failed": Code.INVALID_ACCOUNT,
    "Beneficiary not found": Code.INVALID_ACCOUNT,
    _BLACKLISTED: Code.DECLINED,
    "is required": Code.INVALID_REQUEST,
}
_LIVE = dict.fromkeys(["NEW", "PENDING"])
_PROCESSING = "currently being processed"

_CLIENT_ERROR = range(400, 500)
_SUCCESS = {"result": "success"}  # of the call, and not of the transfer
_ERROR = {"result": "error", "status": ""}
_ENVELOPE = {"result": "status", "error": "message"}
_TRANSFER = {
    "status": "status",
    "cause": "complete_message",
    "message": "complete_message",
    "reference": "reference",
    "partner_reference": "id",
    "amount": "amount",
    "currency": "currency",
    # Elsewhere it may be a phone number, in a form that is not documented.
    "account": only_if("currency == 'NGN'", "account_number"),
}


def _outcomes(http: list[int], when: dict[str, str]) -> list[Rule]:
    return [
        Rule(Verdict.PAID, http=http, when={**when, "status": "SUCCESSFUL"}),
        *by_value(Verdict.ACCEPTED, "status", _LIVE, http=http, when=when),
    ]


def _failures(http: list[int], when: dict[str, str]) -> list[Rule]:
    failed = {**when, "status": "FAILED"}
    return [
        Rule(Verdict.UNKNOWN, Code.UNRECOGNISED, http, failed, contains={"cause": _PROCESSING}),
        *(Rule(Verdict.FAILED, code, http, failed, contains={"cause": words}) for words, code in _CAUSES.items()),
        Rule(Verdict.FAILED, Code.UNRECOGNISED, http, failed, confirm=True),
    ]


def _errors(verdict: Verdict, codes: dict[str, Code], when: dict[str, str]) -> list[Rule]:
    return [
        Rule(verdict, Code.AUTH, [401], when),
        *(Rule(verdict, code, _CLIENT_ERROR, when, contains={"error": words}) for words, code in codes.items()),
        Rule(Verdict.UNKNOWN, Code.AUTH, when=when, contains={"error": _UNEXPLAINED}),
    ]


SEND = RuleTable(
    CallKind.SEND,
    _ENVELOPE | within("data", _TRANSFER) | {"message": "data.complete_message || message"},
    [
        Rule(Verdict.ACCEPTED, Code.DUPLICATE, when={"result": "error"}, contains={"error": "ref already exists"}),
        *_outcomes([200], _SUCCESS),
        # An HTTP 400 can carry a transfer that was created.
        *by_value(Verdict.ACCEPTED, "status", _LIVE | {"SUCCESSFUL": None}, http=[400]),
        *_failures([200, 400], {}),
        Rule(Verdict.REFUSED, Code.DECLINED, _CLIENT_ERROR, _ERROR, confirm=True, contains={"error": _BLACKLISTED}),
        *_errors(Verdict.REFUSED, _REFUSED, _ERROR),
    ],
)

# For a FAILED transfer, the adapter adds the reply that lists its retries, as `retries`.
_LIST = {"rows": "data", "more": "meta.page_info.total > length(data)", "by_id": only_if("data.status", "data")}
_PAID = "retries.data[?status == 'SUCCESSFUL']"
_RUNNING = "retries.data[?status == 'NEW' || status == 'PENDING']"
_FAILED = f"retries.data[?status == 'FAILED' && !contains(complete_message || '', '{_PROCESSING}')]"
_RETRIES = f"""
    retries == `null` && 'not asked'
    || !(retries.status == 'success' && type(retries.data) == 'array') && 'unclear'
    || length({_FAILED}) == length(retries.data) && 'none left'
    || length([{_FAILED}, {_RUNNING}][]) == length(retries.data) && 'running'
    || length({_PAID}) == `1` && length([{_FAILED}, {_PAID}][]) == length(retries.data) && 'paid'
    || 'unclear'
"""
_PAYMENT = {name: _TRANSFER[name] for name in ("partner_reference", "amount", "currency", "account")}
_RETRIED = {**_SUCCESS, "status": "FAILED"}

CHECK = RuleTable(
    CallKind.CHECK,
    {
        **listed(_TRANSFER, **_LIST, error=only_if("status != 'success'", "message")),
        **within(f"({_PAID} | [0]) || {sole_row(**_LIST)}", _PAYMENT),
        "result": "retries.status || status",
        "error": "retries.message || message",
        "retries": _RETRIES,
    },
    [
        SEVERAL_ROWS,
        *_outcomes([200], _SUCCESS),
        *_failures([200], {**_SUCCESS, "retries": "none left"}),
        Rule(Verdict.PAID, http=[200], when={**_RETRIED, "retries": "paid"}),
        # A watched sender's check has not asked. Ours, which follows, will.
        *by_value(Verdict.ACCEPTED, "retries", dict.fromkeys(["running", "not asked"]), http=[200], when=_RETRIED),
        Rule(Verdict.NOT_FOUND, http=[200], when={**_SUCCESS, "rows": "none"}),
        *_errors(Verdict.UNKNOWN, _NOT_PERMITTED, {"result": "error"}),
    ],
)

# The older shape has `transfer`, and no event. Money coming into a wallet is told by the same event.
_CALLED_ABOUT = only_if("event == 'transfer.completed' && data.debit_currency != 'PSA'", "data") + " || transfer"
CALLBACK = RuleTable(
    CallKind.CALLBACK, within(_CALLED_ABOUT, _TRANSFER), [*_outcomes([200], {}), *_failures([200], {})]
)


def rules_out_retries(check: Response) -> bool:
    return CHECK.field("retries", check.body) == "none left"
