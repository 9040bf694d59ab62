"""What an administrator tells the `http` adapter, and reading it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import jmespath
from jmespath.exceptions import ArityError, JMESPathError, JMESPathTypeError, UnknownFunctionError
from msgspec.structs import replace

from partners.adapters.base import OptionsError, Setting
from partners.xml_trees import advice_on

MAX_OPTION_CHARACTERS = 10_000

Parsed = TypeVar("Parsed")

_optional = partial(Setting, required=False)

_OAUTH = {"auth": ["oauth2"]}
_LOGIN = {"auth": ["login"]}
_WITH_PASSWORD = {"auth": ["basic", "body", "login"]}
_POSTED_CHECK = {"check_method": ["POST"]}
_BALANCE = {"balance_method": ["GET", "POST"]}
_POSTED_BALANCE = {"balance_method": ["POST"]}
_SIGNED = {"signature": ["hmac"]}
_CALLED = {"send": "send", "check": "check", "balance": "balance", "token": "login"}


def _section(heading: str, *settings: Setting) -> list[Setting]:
    return [replace(each, section=heading) for each in settings]


def _format(name: str, only_if: Mapping[str, Sequence[str]]) -> tuple[Setting, Setting]:
    choices = {"json": "JSON", "form": "Form (name = value on each line)", "xml": "XML or SOAP"}
    help_text = "The operation's soapAction in the vendor's WSDL. The envelope shows whether it is SOAP 1.1 or 1.2."
    in_xml = {**only_if, f"{name}_format": ["xml"]}
    return (
        Setting(
            f"{name}_format", f"Format of the {_CALLED[name]}'s body", default="json", choices=choices, only_if=only_if
        ),
        _optional(f"{name}_action", f"SOAP action of the {_CALLED[name]}", help_text, only_if=in_xml),
    )


def _headers(name: str, example: str, only_if: Mapping[str, Sequence[str]]) -> Setting:
    label, help_text = f"Headers of the {_CALLED[name]}", f"One on each line, such as {example}"
    return _optional(f"{name}_headers", label, help_text, lines=2, only_if=only_if)


def _elsewhere(kind: str, label: str) -> Setting:
    help_text = "Only those that differ from the above, one on each line, such as reference = data.order.id"
    return _optional(f"{kind}_fields", label, help_text, lines=2)


def _extra_credential(name: str, label: str, *, secret: bool = True) -> Setting:
    help_text = f"Only where a request needs it, as {{{{credentials.{name}}}}}."
    return Setting(name, label, help_text, required=False, secret=secret, names_account=not secret)


_AUTHENTICATION = _section(
    "Authentication",
    Setting(
        "auth",
        "Authentication",
        default="bearer",
        choices={
            "bearer": "Bearer token",
            "basic": "Basic: user name and password",
            "header": "A key in a named header",
            "oauth2": "OAuth 2 client credentials",
            "body": "In each request's body, or by client certificate alone",
            "login": "A login request that gives a token",
        },
    ),
    Setting("auth_header", "Header for the key", "Such as X-API-Key.", only_if={"auth": ["header"]}),
    Setting(
        "token_path", "Token path", "After the base URL, such as /oauth/token.", only_if={"auth": ["oauth2", "login"]}
    ),
    *_format("token", _LOGIN),
    _optional(
        "token_body",
        "Body of the login",
        "With {{credentials.username}} and {{credentials.password}}.",
        lines=3,
        only_if=_LOGIN,
    ),
    _headers("token", "X-Channel: payouts", _LOGIN),
    Setting(
        "token_at",
        "Where the token is",
        "Such as Envelope.Body.LoginResponse.Session. Other requests carry it as {{token}}, or else as a bearer token.",
        only_if=_LOGIN,
    ),
    Setting("token_minutes", "Minutes for which a token lasts", default="10", only_if=_LOGIN),
    _optional("token_scope", "Scope", "Where the vendor asks for one.", only_if=_OAUTH),
    Setting(
        "token_client_auth",
        "Where the client's id and secret go",
        default="basic",
        choices={"basic": "In a Basic header", "form": "In the form", "json": "In a JSON body"},
        only_if=_OAUTH,
    ),
    _optional(
        "headers",
        "Headers of every request",
        "One on each line, such as X-Merchant: {{credentials.account_id}}. Secrets belong in the credentials.",
        lines=2,
        names_account=True,
    ),
)

_SEND = _section(
    "Send",
    Setting(
        "methods",
        "Pays to",
        default="both",
        choices={"both": "Mobile money and banks", "mobile_money": "Mobile money", "bank": "Banks"},
    ),
    Setting(
        "send_path",
        "Path of the send",
        "After the base URL, such as /v1/payouts or /Payments.asmx. A send is always a POST.",
    ),
    *_format("send", {}),
    Setting(
        "send_body",
        "Body of the send",
        "It needs {{reference}} or {{reference_hex}} (unless a header has it); {{amount}}, {{amount_fixed}} or "
        "{{amount_minor}}; and {{account}}, {{account_digits}} or {{account_national}}. It may have {{currency}}, "
        "{{country}}, {{name}}, {{provider_code}}, {{narration}}, {{short_reference}}, {{purpose}}, {{callback_url}}, "
        "{{sender.name}}, {{recipient.details.ifsc}} and the like. In JSON, an amount without quotes is a number. "
        "For SOAP, paste the whole envelope. We escape every value.",
        lines=8,
    ),
    _headers("send", "Idempotency-Key: {{reference}}", {}),
    Setting(
        "amounts",
        "Amounts that it takes",
        default="any",
        choices={"any": "With the currency's decimals", "whole": "Whole amounts only"},
    ),
    Setting(
        "http_429",
        "A send that gets HTTP 429",
        "A refused send goes again after the wait, once a check has not found it.",
        default="unsure",
        choices={"unsure": "May have been taken", "refused": "Was refused, as the vendor documents"},
    ),
    _optional(
        "refuses_duplicates_hours",
        "Hours for which it refuses a repeated reference",
        "Only what the vendor documents; 24 if it names no time. Left empty, a send in doubt is never sent again.",
    ),
)

_CHECK = _section(
    "Check",
    Setting("check_method", "Method of the check", default="GET", choices={"GET": "GET", "POST": "POST"}),
    Setting(
        "check_path",
        "Path of the check",
        "Such as /v1/payouts/{{reference}}. A check asks by the reference that the send carried.",
        names_account=True,
    ),
    *_format("check", _POSTED_CHECK),
    _optional("check_body", "Body of the check", lines=3, only_if=_POSTED_CHECK, names_account=True),
    replace(_headers("check", "X-Reference: {{reference}}", {}), names_account=True),
)

_REPLIES = _section(
    "Replies",
    Setting(
        "rule_set",
        "Rules to start from",
        "The partner's own rules come first. A reply that no rule knows leaves its payout unsure.",
        default="none",
        choices={
            "none": "None",
            "gsma": "GSMA Mobile Money API",
            "iso20022": "ISO 20022 statuses and reasons",
            "nip": "NIBSS NIP response codes",
        },
    ),
    Setting(
        "status_at",
        "Where the status is",
        "The transfer's own status or code, and not that of the request that asked about it.",
        only_if={"rule_set": ["iso20022", "nip"]},
    ),
    Setting("reason_at", "Where a rejection's reason code is", only_if={"rule_set": ["iso20022"]}),
    _optional("return_reason_at", "Where a return's reason code is", only_if={"rule_set": ["iso20022"]}),
    _optional(
        "reference_at",
        "Where our reference is",
        "In a reply or a callback, as JMESPath. In JSON, such as data.reference or results[0].id. In XML, leave out "
        "the prefixes: Envelope.Body.PayResponse.Reference.",
    ),
    Setting(
        "unnamed_replies",
        "A check or callback without our reference",
        "Believe it only if the vendor never repeats the reference. Nothing then shows that it is about our transfer.",
        default="doubt",
        choices={"doubt": "Settles nothing", "believe": "Is believed"},
    ),
    _optional("amount_at", "Where the amount is", "A payment of another amount is then noticed."),
    Setting(
        "amount_units",
        "Amounts in replies are in",
        default="major",
        choices={"major": "Major units (250.50)", "minor": "Minor units (25050)"},
    ),
    _optional("currency_at", "Where the currency is", "If replies name none, give it in single quotes: 'NGN'."),
    _optional("account_at", "Where the account is", "Only if it is whole: a phone number with its country code."),
    _optional("partner_reference_at", "Where the vendor's own id is", "Statements are matched by it too."),
    _optional("message_at", "Where an error's message is"),
    _elsewhere("send", "Other places in a send's reply"),
    _elsewhere("check", "Other places in a check's reply"),
    _elsewhere("callback", "Other places in a callback"),
)

_CALLBACKS = _section(
    "Callbacks",
    Setting(
        "signature",
        "Signature",
        "A signed callback can settle a payout. Any other prompts a check.",
        default="none",
        choices={"none": "None", "hmac": "HMAC"},
    ),
    Setting("signature_header", "Header of the signature", "Such as X-Signature.", only_if=_SIGNED),
    Setting(
        "signature_hash",
        "Hash",
        default="sha256",
        choices={"sha256": "SHA-256", "sha384": "SHA-384", "sha512": "SHA-512", "sha1": "SHA-1"},
        only_if=_SIGNED,
    ),
    Setting(
        "signature_encoding", "Encoding", default="hex", choices={"hex": "Hex", "base64": "Base64"}, only_if=_SIGNED
    ),
    _optional("signature_prefix", "Text before the signature", "Such as sha256=", only_if=_SIGNED),
    Setting("signed_text", "What is signed", "Or such as {{timestamp}}.{{body}}", default="{{body}}", only_if=_SIGNED),
    _optional("timestamp_header", "Header of the timestamp", "Where one is signed.", only_if=_SIGNED),
    _optional("callback_reply", "Our answer", "JSON or XML, where the vendor expects more than an empty HTTP 200."),
)

_BALANCES = _section(
    "Balance",
    Setting(
        "balance_method",
        "Method of the balance request",
        default="none",
        choices={"none": "Do not ask", "GET": "GET", "POST": "POST"},
    ),
    Setting("balance_path", "Path of the balance request", "Such as /v1/balances/{{currency}}.", only_if=_BALANCE),
    *_format("balance", _POSTED_BALANCE),
    _optional("balance_body", "Body of the balance request", lines=3, only_if=_POSTED_BALANCE),
    _headers("balance", "X-Country: {{country}}", _BALANCE),
    Setting("balance_at", "Where the balance is", "Such as data.available, or wallets[].available.", only_if=_BALANCE),
    _optional(
        "balance_currency_at",
        "Where the balance's currency is",
        "Needed unless the request names {{currency}}. Such as wallets[].currency, or 'NGN'.",
        only_if=_BALANCE,
    ),
)

OPTIONS = (*_AUTHENTICATION, *_SEND, *_CHECK, *_REPLIES, *_CALLBACKS, *_BALANCES)

EXTRA_CREDENTIALS = (
    _extra_credential("account_id", "Merchant or account id", secret=False),
    _extra_credential("secret_1", "Further secret 1"),
    _extra_credential("secret_2", "Further secret 2"),
)
CREDENTIALS = (
    Setting("token", "Bearer token", only_if={"auth": ["bearer"]}),
    Setting(
        "username",
        "User name",
        "In a body, write {{credentials.username}}. Leave it empty if no request carries one.",
        names_account=True,
        only_if=_WITH_PASSWORD,
    ),
    Setting(
        "password",
        "Password",
        "In a body, write {{credentials.password}}. Empty if a key is the user name.",
        required=False,
        only_if=_WITH_PASSWORD,
    ),
    Setting("api_key", "Key", "The header's whole value.", only_if={"auth": ["header"]}),
    Setting("client_id", "Client id", secret=False, names_account=True, only_if={"auth": ["oauth2"]}),
    Setting("client_secret", "Client secret", only_if={"auth": ["oauth2"]}),
    Setting("callback_secret", "Secret that signs callbacks", proves_callbacks=True, only_if={"signature": ["hmac"]}),
    *EXTRA_CREDENTIALS,
)


class OptionsReader:
    """Gathers what is wrong with each option, so that all of it can be shown at once."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self.options = options
        self.problems: dict[str, str] = {}
        for name, text in options.items():
            if len(text) > MAX_OPTION_CHARACTERS:
                self.refuse(name, f"Give at most {MAX_OPTION_CHARACTERS:,} characters.")
            elif not "".join(text.split()).isprintable():
                self.refuse(name, "This holds an invisible or control character. Type it again.")

    def __getitem__(self, name: str) -> str:
        return self.options[name]

    def parsed(self, name: str, parse: Callable[[str], Parsed]) -> Parsed | None:
        """None where the option is empty or wrong. `parse` says what is wrong by raising `ValueError`."""
        try:
            return parse(self[name]) if self[name] and name not in self.problems else None
        except ValueError as error:
            self.refuse(name, str(error))
            return None

    def refuse(self, name: str, problem: str) -> None:
        self.problems.setdefault(name, problem)

    def has_no_problem(self, start: str) -> bool:
        return not any(name.startswith(start) for name in self.problems)

    def finish(self) -> None:
        if self.problems:
            raise OptionsError(self.problems)


def parse_jmespath(text: str) -> str:
    """Where a field sits in a reply."""
    try:
        jmespath.search(text, {})  # only a search shows that a function is unknown
    except JMESPathTypeError:
        pass  # the empty document's fault, and not the path's
    except (ArityError, UnknownFunctionError) as error:
        raise ValueError(f"{error}.") from None
    except (JMESPathError, RecursionError):
        example = advice_on(text) or 'data.reference, results[0].id or data."order-id"'
        raise ValueError(f"“{text}” is not a JMESPath, such as {example}.") from None
    return text
