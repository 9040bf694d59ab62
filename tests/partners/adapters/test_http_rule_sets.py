"""The rule sets that the `http` adapter can start from."""

import json
import re
import tomllib
from decimal import Decimal

import pytest

from partners.partners_file import load_partners
from partners.readings import CallKind
from partners.rules import Response
from partners.sandbox.books import Entry
from partners.sandbox.vendor import Answer, Vendor, json_reply
from payouts.models import Discrepancy, Payout
from project.devtools.harness import http, toml
from tests.partners.adapters.test_http import PAGE, REFERENCE, configured
from tests.support.desk import QUICK
from tests.support.sandbox import sandbox_of

UNRECOGNISED = "unknown unrecognised"
GSMA = configured(rule_set="gsma", reference_at="", check_path="/mm/responses/{{reference}}")
ISO = configured(rule_set="iso20022", status_at="status", reason_at="reason", return_reason_at="back")
NIP = configured(rule_set="nip", status_at="code")


def reading(adapter, kind, status, /, **document):
    read = adapter.read(CallKind(kind), Response(status, json.dumps(document | {"ref": REFERENCE})), REFERENCE)
    return " ".join(filter(None, [read.verdict, read.code]))


def each(*rows):
    return [(word, *rest) for words, *rest in rows for word in words.split()]


@pytest.mark.parametrize(
    ("status", "expected"),
    each(
        ("RCVD ACTC PATC ACCP ACFC ACFW ACWC PDNG ACSP ACPD ACWP ACSC ACIS", "accepted"),
        ("ACCC CPUC", "paid"),
        ("CANC", "failed declined"),
        ("BLCK PART PRES RCVC RJCT accc", UNRECOGNISED),
    ),
)
def test_iso_statuses(status, expected):
    assert {reading(ISO, kind, 200, status=status) for kind in CallKind} == {expected}
    assert reading(ISO, "check", 404, status=status) == UNRECOGNISED


@pytest.mark.parametrize(
    ("reason", "to_send", "to_check"),
    each(
        ("AC01 AC03 AC04 AC07 AC14 BE01 BE04 BE06 RC04 CNOR", "failed invalid_account", None),
        ("AC06 AG01 AG03 BE05 MD07 MS02 RR04 FR01 FRAD CUST FOCR", "failed declined", None),
        ("AM04", "failed insufficient_funds", None),
        ("AM01 AM02 AM03 AM06 AM09 AM11 AM12 AM13 AM14 AM23 RR01 RR02 RR03", "failed invalid_request", None),
        ("AB02 AB04 ED05", "failed transient", None),
        ("AC02 AC05 AC13 DNOR", "failed auth", UNRECOGNISED),
        ("RC01 AGNT AG02 DT01 FF01 FF05", "failed invalid_request", UNRECOGNISED),
        ("TM01 AB09 AB10 FF10", "failed transient", UNRECOGNISED),
        ("AB07 AB08 ED06", "failed partner_outage", UNRECOGNISED),
        ("MS03 NARR", "failed unrecognised", UNRECOGNISED),
        ("AM05 DUPL DU01 DU02 DU03 DU04 DU05 RF01", "accepted duplicate", None),
        ("AB01 AB03 AB05 AB06 AB11", "unknown timeout", None),
        ("AG09", UNRECOGNISED, "not_found"),
        ("ARDT NOOR G000 G006 ZZ99", UNRECOGNISED, None),
    ),
)
def test_iso_rejections(reason, to_send, to_check):
    readings = [reading(ISO, kind, 200, status="RJCT", reason=reason) for kind in CallKind]
    assert readings == [to_send, to_check or to_send, to_send]
    assert reading(ISO, "send", 422, status="RJCT", reason=reason) == to_send.replace(
        "failed unrec", "unknown unrec"
    ).replace("failed", "refused")
    assert reading(ISO, "check", 200, status="PDNG", reason=reason) == "accepted"


@pytest.mark.parametrize(
    ("reason", "expected"),
    each(
        ("AC04 AM04 FOCR MS03 NARR ED05", "returned"),
        ("AM05 DUPL", "accepted duplicate"),
        ("ARDT NOOR G004 AB08 ZZ99", UNRECOGNISED),
    ),
)
def test_an_iso_return_overrules_the_status(reason, expected):
    assert reading(ISO, "check", 200, status="ACCC", back=reason) == expected


@pytest.mark.parametrize(
    ("code", "to_send", "to_check"),
    each(
        ("00", "accepted", "paid"),
        ("09", "accepted", None),
        ("26 94", "accepted duplicate", None),
        ("05 34", "failed declined", None),
        ("06 07 08", "failed invalid_account", None),
        ("13 71", "failed invalid_request", None),
        ("51", "failed insufficient_funds", None),
        ("61 65", "failed recipient_limit", None),
        ("69 70", "failed transient", None),
        ("03 57 58 63", "failed auth", UNRECOGNISED),
        ("12 14 15 16 17 18 30", "failed invalid_request", UNRECOGNISED),
        ("92", "failed transient", UNRECOGNISED),
        ("68 97", "unknown timeout", None),
        ("91 96", "unknown partner_outage", None),
        ("01 21 25 35 98 99 0 7", UNRECOGNISED, None),
    ),
)
def test_nip_codes(code, to_send, to_check):
    assert [reading(NIP, kind, 200, code=code) for kind in ("send", "check")] == [to_send, to_check or to_send]
    assert reading(NIP, "check", 400, code=code).split()[0] in ("unknown", "accepted")
    assert reading(NIP, "send", 500, code=code).split()[0] in ("unknown", "accepted")


@pytest.mark.parametrize(
    ("error", "category", "status", "code"),
    each(
        ("insufficientFunds", "businessRule", 400, "insufficient_funds"),
        ("incorrectState", "businessRule", 400, "invalid_account"),
        ("rateLimitError", "businessRule", 400, "rate_limit"),
        (
            "maxBalanceExceeded accountMaxTotalVolumeExceeded accountMaxTotalValueExceeded",
            "businessRule",
            400,
            "recipient_limit",
        ),
        (
            "dailyVolumeLimitExceeded weeklyValueLimitExceeded monthlyValueLimitExceeded",
            "businessRule",
            400,
            "recipient_limit",
        ),
        (
            "samePartiesError lessThanTransactionMinValue greaterThanTransactionMaxValue",
            "businessRule",
            400,
            "invalid_request",
        ),
        (
            "underPaymentNotAllowed overPaymentNotAllowed genericError transactionTypeError",
            "businessRule",
            400,
            "invalid_request",
        ),
        (
            "genericError lengthError formatError negativeValue currencyNotSupported",
            "validation",
            400,
            "invalid_request",
        ),
        (
            "mandatoryValueNotSupplied quoteHasExpired invalidOffset noMandateAuthority",
            "validation",
            400,
            "invalid_request",
        ),
        ("linkViolation idDocumentNotSupported issuingCountryNotSupported", "validation", 400, "invalid_request"),
        ("countryofOriginNotPermitted nationalityNotPermitted requestDeclined", "authorisation", 401, "declined"),
        (
            "clientAuthorisationError requestingPartyAuthorisationError servicingPartyAuthorisationError",
            "authorisation",
            401,
            "auth",
        ),
        ("identifierError", "identification", 404, "invalid_account"),
    ),
)
def test_gsma_errors_in_both_spellings(error, category, status, code):
    schema = {"errorCategory": category, "errorCode": error}
    prose = {name: word[0].upper() + word[1:] for name, word in schema.items()}
    for body, place in [(schema, "error"), (prose, "errorReference")]:
        assert reading(GSMA, "send", status, **body) == f"refused {code}"
        assert reading(GSMA, "send", 500, **body) == "unknown partner_outage"
        assert reading(GSMA, "check", status, **body).split()[0] == ("not_found" if status == 404 else "unknown")
        assert (
            reading(GSMA, "check", 200, serverCorrelationId="s", status="failed", **{place: body}) == f"failed {code}"
        )


@pytest.mark.parametrize(
    ("kind", "status", "document", "expected"),
    [
        ("send", 202, {"status": "pending"}, "accepted"),
        ("check", 200, {"status": "completed", "objectReference": "T1"}, "accepted"),
        ("send", 201, {"transactionStatus": "completed"}, UNRECOGNISED),
        ("send", 400, {"errorCode": "duplicateRequest"}, "accepted duplicate"),
        ("check", 200, {"status": "failed", "error": {"errorCode": "DuplicateRequest"}}, "accepted duplicate"),
        ("check", 200, {"status": "failed", "serverCorrelationId": "s"}, "failed unrecognised"),
        ("check", 200, {"status": "failed"}, UNRECOGNISED),
        ("send", 400, {"errorCategory": "internal", "errorCode": "genericError"}, UNRECOGNISED),
        ("send", 400, {"errorCategory": "businessRule", "errorCode": "aNewOne"}, UNRECOGNISED),
        ("check", 400, {"errorCode": "rateLimitError"}, "unknown rate_limit"),
        ("check", 404, {}, UNRECOGNISED),
    ],
)
def test_gsma_replies(kind, status, document, expected):
    assert reading(GSMA, kind, status, **document) == expected


@pytest.mark.parametrize(
    ("link", "path"),
    [
        ("/transactions/T-1", "/mm/transactions/T-1"),
        ("https://inside.example/v1.2/mm/requeststates/s1", "/mm/requeststates/s1"),
        *(
            (link, None)
            for link in ("/transactions/..", "/transactions/a/reversals", "/transactions/a?b", "/accounts", 7)
        ),
    ],
)
def test_only_a_resources_id_is_taken_from_a_gsma_link(link, path):
    request = GSMA.check_further(Response(200, json.dumps({"link": link})), {})
    assert (request and request.path) == path


def test_a_404_behind_a_gsma_link_is_not_not_found():
    linked, gone = Response(200, '{"link": "/transactions/T-1"}'), Response(404, '{"errorCode": "identifierError"}')
    assert GSMA.read(CallKind.CHECK, GSMA.merge_checks(linked, gone), REFERENCE).verdict == "unknown"


class Provider(Vendor):
    """Just enough of a GSMA provider, which answers with request states and is polled."""

    name = "gsma"
    errors = {
        Answer.DUPLICATE: (400, "businessRule", "duplicateRequest"),
        Answer.BAD_CREDENTIALS: (401, "authorisation", "clientAuthorisationError"),
        Answer.NOT_FOUND: (404, "identification", "identifierError"),
    }

    def routes(self):
        return [
            ("POST", "/transactions/type/disbursement", self.send),
            ("GET", "/responses/{reference}", self.check),
            ("GET", "/{kind:transactions|requeststates}/R-{reference}", self.resource),
        ]

    def is_authorised(self, request, books):
        return request.headers["Authorization"] == "Basic dTpw"

    def read_transfer(self, request, body):
        sent = json.loads(body)
        assert sent["debitParty"] == [{"key": "accountid", "value": "7001"}]
        account, ours = sent["creditParty"][0]["value"], sent["requestingOrganisationTransactionReference"]
        return Entry(
            request.headers["X-CorrelationID"], Decimal(sent["amount"]), sent["currency"], account, external_id=ours
        )

    def answer(self, answer, reference):
        if answer is Answer.ACCEPTED:
            return json_reply({"serverCorrelationId": f"R-{reference}", "status": "pending"}, 202)
        status, category, code = self.errors[answer]
        return json_reply({"errorCategory": category, "errorCode": code}, status)

    def found(self, entry):
        return json_reply({"link": f"/{'transactions' if entry.receipt else 'requeststates'}/R-{entry.reference}"})

    async def resource(self, request, books):
        is_ours = self.is_authorised(request, books)
        return json_reply(self.describe(books.entries[request.match_info["reference"]]) if is_ours else {})

    def describe(self, entry):
        if not entry.receipt:
            error = {"errorCategory": "BusinessRule", "errorCode": "MaxBalanceExceeded"}
            return {"serverCorrelationId": f"R-{entry.reference}", "status": "failed", "errorReference": error}
        return {
            "transactionReference": entry.receipt,
            "transactionStatus": "completed",
            "requestingOrganisationTransactionReference": entry.external_id,
            "amount": entry.amount,
            "currency": entry.currency,
            "creditParty": [{"key": "msisdn", "value": entry.account}],
        }


def test_the_pages_gsma_partner_pays_each_once_through_lost_replies(desk):
    example = tomllib.loads(re.search("### `gsma`.*?```toml(.*?)```", PAGE.read_text(), re.DOTALL)[1])["partner"][0]
    recipient = {"name": "Amani Mfano", "country": "RW", "method": "mobile_money", "account": "+250780000123"}
    with sandbox_of([Provider]) as address:
        url, given = f"{address}/gsma/one", example["credentials"] | {"username": "u", "password": "p"}
        load_partners(f"partner = {toml([example | QUICK | {'base_url': url, 'credentials': given}])}")
        faults = ["none", "drop_reply", "lose_request", "recipient_limit", "wrong_amount"]
        http("PATCH", f"{url}/control", {"sends": {"next": faults}})
        desk.order_many(5, amount="45000", currency="RWF", recipient=recipient)
        desk.until(lambda: (desk.count("paid"), desk.count("dead_letter"), Discrepancy.objects.count()) == (3, 1, 1))
        books = http("GET", f"{url}/control").body
    assert sorted(each["status"] for each in books["entries"]) == ["failed", *["paid"] * 4]
    assert [each["kind"] for each in books["requests"]].count("send") == 6
    assert Payout.objects.get(state="dead_letter").error_code == "recipient_limit"
