"""An example of each body in the OpenAPI document, by the name of its schema."""

from typing import Any

_AT = "2027-01-02T10:00:00Z"
_TRANSFER = "6f1c2b0e-8a44-4c7d-9d57-3b1f0a9e5c21"
_ID = "01a2d7b1-63da-71c4-8000-0224e7593db3"
_RECIPIENT = {
    "name": "Amani Mfano",
    "country": "ZM",
    "method": "mobile_money",
    "account": "+260760000123",
    "provider": "mtn",
}
_ORDER = {"reference": "order-1042", "amount": "250.50", "currency": "ZMW", "recipient": _RECIPIENT}
_OBSERVATION = {
    "id": "log-88121",
    "payout": _ORDER | {"reference": "order-7"},
    "partner": "pawapay-zm",
    "transfer": _TRANSFER,
    "kind": "send",
    "at": _AT,
    "duration_ms": 840,
    "reply": {"status": 502, "body": "<html>Bad gateway</html>"},
}
_LEDGER_ENTRY = {
    "id": "je-50211",
    "reference": "order-1042",
    "type": "charge",
    "amount": "250.50",
    "currency": "ZMW",
    "date": "2027-01-02",
}
_QUEUED = {
    "id": _ID,
    **_ORDER,
    "recipient": _RECIPIENT | {"details": {}},
    "state": "queued",
    "partner": "pawapay-zm",
    "error_code": None,
    "reason": None,
    "watched": False,
    "safe_to_resend": False,
    "resend_with": None,
    "refunded": False,
    "returned_amount": None,
    "imported": False,
    "narration": "",
    "purpose": "",
    "sender": {},
    "metadata": {},
    "expires_at": None,
    "created_at": _AT,
}
_PAID = _QUEUED | {"state": "paid"}
_CALL = {
    "transfer_number": 1,
    "kind": "check",
    "began_at": _AT,
    "duration_ms": 212,
    "status": 200,
    "verdict": "paid",
    "code": None,
    "rule": "completed",
    "reread": False,
}
_PAID_TRANSFER = {
    "number": 1,
    "partner": "pawapay-zm",
    "reference": _TRANSFER,
    "short_reference": "PD7K2M9QX4T1B8WC",
    "partner_reference": "4410092731",
    "closed": False,
    "calls": [_CALL],
}
_HISTORY_LINE = {"sequence": 4, "type": "payout.paid", "at": _AT, "actor": "", "note": ""}
_EVENT = {"id": f"8841_{_ID.replace('-', '')}_4", "type": "payout.paid", "at": _AT, "sequence": 4, "payout": _PAID}
_PROBLEM = {
    "type": "about:blank",
    "title": "Unprocessable Entity",
    "status": 422,
    "detail": "amount: ZMW has 2 decimal places.",
    "errors": [{"field": "amount", "message": "ZMW has 2 decimal places."}],
}
_RATES = {"partner": "pawapay-zm", "attempts": 100, "errors": {"partner_outage": {"count": 2, "rate": 0.02}}}
_DISCREPANCY = {
    "id": 31,
    "kind": "paid_twice",
    "partner": "pawapay-zm",
    "payout": _ID,
    "reference": "order-1042",
    "transfer_number": 1,
    "statement": None,
    "detail": "The statement has two payments.",
    "amount": "250.50",
    "currency": "ZMW",
    "day": "2027-01-02",
    "opened_at": _AT,
    "closed_at": None,
    "outcome": None,
    "outcome_amount": None,
    "open": "250.50",
    "recovered": "0.00",
    "written_off": "0.00",
}
_DEBT = {"kind": "fee_overcharged", "owed_by": "partner", "partner": "pawapay-zm", "currency": "ZMW"}
_STATEMENT = {
    "id": 12,
    "partner": "pawapay-zm",
    "name": "january.csv",
    "format": "csv",
    "state": "imported",
    "percent": 100,
    "problem": None,
    "remarks": [],
    "is_report": False,
    "statuses": {},
    "lines": 9,
    "matched": 8,
    "waiting": 0,
    "recorded": 0,
    "repeated": 0,
    "discrepancies": {"paid_twice": 1},
    "fees": [],
    "effects": [{"action": "moves", "of": "unsure", "to": "paid", "count": 2}],
}
_HEALTH = {
    "partner": "main",
    "country": "ZM",
    "currency": "ZMW",
    "method": "mobile_money",
    "provider": "airtel",
    "status": "down",
    "cause": "network",
    "attempts": 200,
    "fault_rate": 0.8,
}

EXAMPLES: dict[str, dict[str, Any]] = {
    "PayoutIn": _ORDER,
    "Orders": {"payouts": [_ORDER]},
    "Observations": {"observations": [_OBSERVATION]},
    "LedgerEntries": {"entries": [_LEDGER_ENTRY]},
    "LedgerResults": {"results": [{"status": 201}, {"status": 422, "error": _PROBLEM}]},
    "Withdrawal": {"reason": "It is another account's"},
    "Supplied": {"token": "the-access-token", "expires_in": 3599},
    "Payout": _QUEUED,
    "PayoutInFull": _PAID | {"transfers": [_PAID_TRANSFER], "history": [_HISTORY_LINE]},
    "ResendClaim": {"resend_with": "new_reference", "payout": _QUEUED | {"state": "sending", "watched": True}},
    "Payouts": {"results": [_PAID], "next": None},
    "Results": {"results": [{"status": 201, "payout": _QUEUED}, {"status": 422, "error": _PROBLEM}]},
    "Event": _EVENT,
    "Events": {"results": [_EVENT], "next": _EVENT["id"]},
    "Sla": {"results": [_RATES]},
    "NetworksHealth": {"results": [_HEALTH], "as_of": "2027-01-04T09:30:00Z"},
    "Statement": _STATEMENT,
    "UploadedStatement": _STATEMENT,
    "Discrepancies": {"results": [_DISCREPANCY], "next": None},
    "Owed": {"results": [_DEBT | {"count": 7, "amount": "84.00"}]},
    "Problem": _PROBLEM,
}
