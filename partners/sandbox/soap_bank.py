"""Heron Bank, a made-up vendor that speaks SOAP 1.1, for the `http` adapter to be pointed at."""

import hmac
import re
from decimal import Decimal
from typing import cast

from aiohttp import web
from lxml import etree

from partners.codes import EXPONENTS
from partners.sandbox.behaviour import Fault
from partners.sandbox.books import Books, Entry, Status
from partners.sandbox.vendor import Answer, Handler, Sample, Vendor

_SOAP = "http://schemas.xmlsoap.org/soap/envelope/"
_SECURITY = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"
_BANK = "urn:heron:payments"
_NAMESPACES = {"s": _SOAP, "w": _SECURITY, "b": _BANK}

CREDENTIALS = {
    "username": "sandbox-heron",
    "password": "sandbox<heron>&password",
    "callback_secret": "sandbox-heron-signing",
}


def _request(body: str) -> str:
    return f"""<soap:Envelope xmlns:soap="{_SOAP}">
  <soap:Header>
    <Security xmlns="{_SECURITY}">
      <UsernameToken>
        <Username>{{{{credentials.username}}}}</Username>
        <Password>{{{{credentials.password}}}}</Password>
      </UsernameToken>
    </Security>
  </soap:Header>
  <soap:Body>
    {body}
  </soap:Body>
</soap:Envelope>"""


_PAYMENT, _FAULT = "Envelope.Body.Payment", "Envelope.Body.Fault"
OPTIONS = {
    "auth": "body",
    "methods": "bank",
    "send_path": "/payments",
    "send_format": "xml",
    "send_action": f"{_BANK}/Pay",
    "send_body": _request(f"""<Pay xmlns="{_BANK}">
      <Reference>{{{{reference}}}}</Reference>
      <Amount currency="{{{{currency}}}}">{{{{amount_fixed}}}}</Amount>
      <Payee account="{{{{account}}}}" name="{{{{name}}}}"/>
      <Narration><![CDATA[{{{{narration}}}}]]></Narration>
    </Pay>"""),
    "refuses_duplicates_hours": "24",
    "check_method": "POST",
    "check_path": "/payments",
    "check_format": "xml",
    "check_action": f"{_BANK}/Find",
    "check_body": _request(f'<Find xmlns="{_BANK}"><Reference>{{{{reference}}}}</Reference></Find>'),
    "reference_at": f"{_PAYMENT}.Reference",
    "amount_at": f"{_PAYMENT}.Amount",
    "currency_at": f'{_PAYMENT}.Amount."@currency"',
    "partner_reference_at": f"{_PAYMENT}.Receipt",
    "message_at": f"{_FAULT}.faultstring",
    "signature": "hmac",
    "signature_header": "X-Heron-Signature",
    "balance_method": "POST",
    "balance_path": "/payments",
    "balance_format": "xml",
    "balance_action": f"{_BANK}/ListBalances",
    "balance_body": _request(f'<ListBalances xmlns="{_BANK}"/>'),
    "balance_at": "Envelope.Body.Balances.Balance[]",
    "balance_currency_at": 'Envelope.Body.Balances.Balance[]."@currency"',
}

# Each with the verdict and the code that it deserves.
_STATES = {
    "QUEUED": ("accepted", None),
    "CREDITED": ("paid", None),
    "NO_ACCOUNT": ("failed", "invalid_account"),
    "OVER_LIMIT": ("failed", "recipient_limit"),
    "STOPPED": ("failed", "declined"),
    "ABANDONED": ("failed", "transient"),
}
_FAILED_STATES = {Fault.NO_SUCH_ACCOUNT: "NO_ACCOUNT", Fault.RECIPIENT_LIMIT: "OVER_LIMIT", Fault.BLOCKED: "STOPPED"}
_FAULTS = {
    Answer.BAD_CREDENTIALS: ("H01", "Accès refusé: the user or the password is wrong."),
    Answer.NOT_PERMITTED: ("H02", "This user may not pay."),
    Answer.MALFORMED: ("H10", "The request cannot be read."),
    Answer.DUPLICATE: ("H11", "That reference has been used."),
    Answer.NO_FUNDS: ("H20", "The account holds too little."),
    Answer.PROVIDER_CLOSED: ("H21", "Clearing is closed."),
    Answer.NOT_FOUND: ("H30", "No payment has that reference."),
}


def _rule(kind: str, status: int, equals: dict[str, str], verdict: str, code: str | None) -> dict[str, object]:
    rule: dict[str, object] = {"kind": kind, "equals": equals, "verdict": verdict}
    return rule | ({"code": code} if code else {}) | ({} if kind == "callback" else {"statuses": str(status)})


def _fault_rule(kind: str, answer: Answer, verdict: str, code: str | None = None) -> dict[str, object]:
    return _rule(kind, 500, {f"{_FAULT}.detail.Code": _FAULTS[answer][0]}, verdict, code)


RULES = (
    _rule("send", 200, {f"{_PAYMENT}.State": "QUEUED"}, "accepted", None),
    _fault_rule("send", Answer.DUPLICATE, "accepted", "duplicate"),
    _fault_rule("send", Answer.BAD_CREDENTIALS, "refused", "auth"),
    _fault_rule("send", Answer.NOT_PERMITTED, "refused", "auth"),
    _fault_rule("send", Answer.MALFORMED, "refused", "invalid_request"),
    _fault_rule("send", Answer.NO_FUNDS, "refused", "insufficient_funds"),
    _fault_rule("send", Answer.PROVIDER_CLOSED, "refused", "partner_outage"),
    _fault_rule("check", Answer.NOT_FOUND, "not_found"),
    _fault_rule("check", Answer.BAD_CREDENTIALS, "unknown", "auth"),
    *(
        _rule(kind, 200, {f"{_PAYMENT}.State": state}, *meaning)
        for kind in ("check", "callback")
        for state, meaning in _STATES.items()
    ),
)

_ENVELOPE = web.RequestKey("envelope", etree._Element)


class Heron(Vendor):
    name = "soap"
    credentials = CREDENTIALS
    options = OPTIONS
    rules = RULES
    sample = Sample(
        country="KE", currency="KES", method="bank", provider_code="", account="0110023456123", amount="1250.50"
    )

    def routes(self) -> list[tuple[str, str, Handler]]:
        return [("POST", "/payments", self._operate)]

    async def _operate(self, request: web.Request, books: Books) -> web.Response:
        operations = {"Pay": self.send, "Find": self.check, "ListBalances": self.if_authorised(self._balances)}
        try:
            envelope = etree.fromstring(await request.read(), etree.XMLParser(resolve_entities=False))
        except etree.XMLSyntaxError:
            return self.answer(Answer.MALFORMED, "")
        for name, operation in operations.items():
            is_asked = request.content_type == "text/xml" and request.headers.get("SOAPAction") == f'"{_BANK}/{name}"'
            if is_asked and envelope.find(f"s:Body/b:{name}", _NAMESPACES) is not None:
                request[_ENVELOPE] = envelope
                return await operation(request, books)
        return self.answer(Answer.MALFORMED, "")

    def is_authorised(self, request: web.Request, books: Books) -> bool:
        token = "s:Header/w:Security/w:UsernameToken"
        given = [_text(request, f"{token}/w:{name}") for name in ("Username", "Password")]
        return given == [CREDENTIALS["username"], CREDENTIALS["password"]]

    def read_transfer(self, request: web.Request, body: bytes) -> Entry:
        paths = ("b:Reference", "b:Amount", "b:Amount/@currency", "b:Payee/@account")
        reference, amount, currency, account = (_text(request, f"s:Body/b:Pay/{path}") for path in paths)
        if not (reference and account and currency in EXPONENTS and re.fullmatch(r"[0-9]+(\.[0-9]+)?", amount)):
            raise ValueError
        return Entry(reference, Decimal(amount), currency, account)

    async def asked_about(self, request: web.Request) -> str:
        return _text(request, "s:Body/b:Find/b:Reference")

    def answer(self, answer: Answer, reference: str) -> web.Response:
        if answer is Answer.ACCEPTED:
            return _reply(self.encoded({"Reference": reference, "State": "QUEUED"}))
        (code, text), fault = _FAULTS[answer], etree.Element(f"{{{_SOAP}}}Fault")
        etree.SubElement(fault, "faultcode").text = "env:Client"
        etree.SubElement(fault, "faultstring").text = text
        _add(etree.SubElement(fault, "detail"), "Code", code)
        return _reply(_enveloped(fault), 500)

    def describe(self, entry: Entry) -> dict[str, object]:
        states = {Status.PENDING: "QUEUED", Status.PAID: "CREDITED"}
        state = states.get(entry.status) or _FAILED_STATES.get(entry.fault, "ABANDONED")
        amount = (f"{entry.amount:f}", entry.currency)
        return {"Reference": entry.reference, "State": state, "Amount": amount, "Receipt": entry.receipt}

    def encoded(self, document: object) -> bytes:
        assert isinstance(document, dict)
        payment = etree.Element(f"{{{_BANK}}}Payment")
        for name, value in document.items():
            _add(payment, name, *(value if isinstance(value, tuple) else [value]))
        return _enveloped(payment)

    def found(self, entry: Entry) -> web.Response:
        return _reply(self.encoded(self.describe(entry)))

    def callback_headers(self, url: str, body: bytes) -> dict[str, str]:
        signature = hmac.digest(CREDENTIALS["callback_secret"].encode(), body, "sha256").hex()
        return {"Content-Type": "text/xml", "X-Heron-Signature": signature}

    async def _balances(self, request: web.Request, books: Books) -> web.Response:
        balance, balances = books.behaviour.balance, etree.Element(f"{{{_BANK}}}Balances")
        held = {
            self.sample.currency: Decimal(10**9),
            books.behaviour.currency: Decimal(10**9) if balance is None else balance,
        }
        for currency, amount in held.items():
            _add(balances, "Balance", f"{amount:f}", currency)
        return _reply(_enveloped(balances))


def _text(request: web.Request, path: str) -> str:
    """Empty unless there is just one."""
    return str(request[_ENVELOPE].xpath(f"string({path}[count(/*/{path}) = 1])", namespaces=_NAMESPACES))


def _add(parent: etree._Element, name: str, text: str, currency: str = "") -> None:
    etree.SubElement(parent, f"{{{_BANK}}}{name}", {"currency": currency} if currency else {}).text = text


def _enveloped(content: etree._Element) -> bytes:
    envelope = etree.Element(f"{{{_SOAP}}}Envelope", nsmap={"env": _SOAP, "ns1": _BANK})
    etree.SubElement(envelope, f"{{{_SOAP}}}Body").append(content)
    return cast(bytes, etree.tostring(envelope, encoding="iso-8859-1", xml_declaration=True))


def _reply(body: bytes, status: int = 200) -> web.Response:
    return web.Response(status=status, body=body, content_type="text/xml")
