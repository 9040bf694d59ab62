"""What Paystack's replies mean."""

from partners.adapters.listings import only_if, within
from partners.errors import ErrorCode as Code
from partners.readings import CallKind, Verdict
from partners.rules import Rule, RuleTable, by_value

_REFUSED = {
    "invalid_transfer_recipient": Code.INVALID_ACCOUNT,
    "missing_params": Code.INVALID_REQUEST,
    "insufficient_balance": Code.INSUFFICIENT_FUNDS,
    "transfer_unavailable": Code.AUTH,
    "rate_limited": Code.RATE_LIMIT,
}
# Older replies have no code.
_REFUSED_IN_WORDS = {
    "Recipient specified is invalid": Code.INVALID_ACCOUNT,
    "Could not resolve account name": Code.INVALID_ACCOUNT,
    "balance is not enough": Code.INSUFFICIENT_FUNDS,
    "cannot initiate third party payouts": Code.AUTH,
    "IP address": Code.AUTH,
}
_LIVE = dict.fromkeys(["pending", "otp", "received"])
# Paystack gives no cause. A reversal is a failure here: the policy makes it a return if a payment came first.
_FAILED_VAGUELY = {"failed": Code.TRANSIENT, "reversed": Code.TRANSIENT}
# The account's own approval stopped these, so they must not go out again by themselves, here or elsewhere.
_UNAPPROVED = {"abandoned": Code.INVALID_REQUEST, "blocked": Code.INVALID_REQUEST, "rejected": Code.DECLINED}

_CLIENT_ERROR = range(400, 500)
_ERROR = {"ok": "false"}
_ENVELOPE = {"ok": "status", "code": "code", "type": "type", "error": "message"}
_TRANSFER = within(
    "data",
    {
        "status": "status",
        "reference": "reference",
        "partner_reference": "session.id || transfer_code",
        "minor_amount": "amount",
        "currency": "currency",
        # A wallet's number comes back in local form, which is not ours.
        "account": only_if(
            "contains(['nuban', 'ghipss', 'kepss', 'basa'], recipient.type)", "recipient.details.account_number"
        ),
    },
)
_FIELDS = _ENVELOPE | _TRANSFER | {"message": f"data.gateway_response || {only_if('!data', 'message')}"}


def _transfer_rules(when: dict[str, str]) -> list[Rule]:
    return [
        Rule(Verdict.PAID, http=[200], when={**when, "status": "success"}),
        *by_value(Verdict.ACCEPTED, "status", _LIVE, http=[200], when=when),
        *by_value(Verdict.FAILED, "status", _FAILED_VAGUELY, http=[200], when=when, confirm=True),
        *by_value(Verdict.FAILED, "status", _UNAPPROVED, http=[200], when=when),
    ]


_REFUSALS = [
    *by_value(Verdict.REFUSED, "code", _REFUSED, http=range(200, 500), when=_ERROR),
    *(
        Rule(Verdict.REFUSED, code, _CLIENT_ERROR, _ERROR, contains={"error": words})
        for words, code in _REFUSED_IN_WORDS.items()
    ),
    Rule(Verdict.REFUSED, Code.AUTH, [401], _ERROR),
]
_FAULTS = [Rule(Verdict.UNKNOWN, Code.TRANSIENT, _CLIENT_ERROR, {**_ERROR, "type": "processor_error"})]

SEND = RuleTable(
    CallKind.SEND,
    _FIELDS,
    [
        # This reply advises a new reference, which would pay twice. Its HTTP status is not documented.
        Rule(Verdict.ACCEPTED, Code.DUPLICATE, when={**_ERROR, "code": "duplicate_transfer_reference"}),
        Rule(Verdict.ACCEPTED, Code.DUPLICATE, when=_ERROR, contains={"error": "Reference already exists"}),
        *_transfer_rules({"ok": "true"}),
        *_REFUSALS,
        *_FAULTS,
    ],
)

# Registering moves no money, so only the code matters. Any other refusal of it would meet the same answer again.
RECIPIENT = RuleTable(
    CallKind.SEND,
    _FIELDS,
    [
        *_REFUSALS,
        *_FAULTS,
        Rule(Verdict.REFUSED, Code.INVALID_ACCOUNT, [400, 422], _ERROR, contains={"error": "resolve account"}),
        Rule(Verdict.REFUSED, Code.INVALID_ACCOUNT, [400, 422], _ERROR, contains={"error": "account number"}),
        Rule(Verdict.REFUSED, Code.INVALID_REQUEST, [400, 422], _ERROR),
        Rule(Verdict.REFUSED, Code.AUTH, [403], _ERROR),
    ],
)

CHECK = RuleTable(
    CallKind.CHECK,
    _FIELDS,
    [
        *_transfer_rules({"ok": "true"}),
        Rule(Verdict.NOT_FOUND, http=[404], when={**_ERROR, "error": "Transfer not found"}),
        Rule(Verdict.UNKNOWN, Code.AUTH, [401], _ERROR),
        Rule(Verdict.UNKNOWN, Code.AUTH, _CLIENT_ERROR, _ERROR, contains={"error": "IP address"}),
        *_FAULTS,
    ],
)

# Money coming in is signed alike and says "success" too, under a reference that its payer may choose.
_IS_TRANSFER = "starts_with(event || '', 'transfer.')"
CALLBACK = RuleTable(CallKind.CALLBACK, within(only_if(_IS_TRANSFER, "@"), _FIELDS), _transfer_rules({}))
