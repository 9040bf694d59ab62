import subprocess
import sys

from django.test import Client

from payouts import models
from payouts.api import replies
from payouts.api.openapi import schema_name
from tests.support.statements import import_rows, row

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
SCHEMAS = """
    Action Call CallKind Claimant Decision Discrepancies Discrepancy DiscrepancyKind DiscrepancyOutcome DiscrepancyPage
    EntryTaken ErrorCode ErrorRate Event EventFilters Events FieldProblem HealthCause HealthFilters HealthStatus
    HistoryLine LedgerEntries LedgerResults Method NetworkHealth NetworksHealth NotTaken Observations Orders Owed
    OwedAmount PartnerSla Payout PayoutFilters PayoutInFull Payouts Problem Reason Recipient RecipientIn ReplyIn
    ResendClaim ResendWith Results Sla SlaFilters State StateTotal Statement StatementEffect StatementFees
    StatementState StatusResult Supplied Taken Transfer UploadedStatement Verdict WatchedPayoutIn WatchedRecipientIn
    Withdrawal
"""


def test_renaming_a_class_renames_no_schema(db):
    assert sorted(Client().get("/api/v1/openapi.json").json()["components"]["schemas"]) == SCHEMAS.split()


def test_every_body_has_a_schema_and_an_example_that_works(desk):
    desk.partner("pawapay-zm")
    for path, operations in Client().get("/api/v1/openapi.json").json()["paths"].items():
        for operation in operations.values():
            for status, reply in operation["responses"].items():
                for content in () if status == "204" else reply["content"].values():
                    getattr(replies, schema_name(content)).model_validate(content["example"], extra="forbid")
            if content := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                assert content["example"], path
                if "{" not in path:
                    answer = desk.post(path.removeprefix("/api/v1"), content["example"])
                    assert answer.status_code in (200, 201)
                    assert [each for each in answer.json().get("results", ()) if "error" in each] == []


def test_replies_have_just_the_documented_fields_and_schemathesis_finds_no_fault(desk, live_server, tmp_path):
    desk.partner("pawapay-zm")
    desk.uncheckable()
    desk.post(f"/payouts/{desk.order()}/cancel")
    (paid,) = desk.watch({"verdict": "paid"}, [5])
    desk.watch({"verdict": "unknown", "code": "timeout"}, [6])
    statement = import_rows(row(5), row(5), row(9))
    desk.events(paid)
    assert models.Discrepancy.objects.count() == 2
    for path, shape in {
        "/payouts": replies.Payouts,
        f"/payouts/{paid}": replies.PayoutInFull,
        "/events": replies.Events,
        "/sla": replies.Sla,
        f"/statements/{statement.pk}": replies.Statement,
        "/discrepancies": replies.Discrepancies,
    }.items():
        shape.model_validate(desk.get(path), extra="forbid")

    run = [sys.executable, "-m", "schemathesis.cli", "run", f"{live_server.url}/api/v1/openapi.json"]
    options = [f"--checks={CHECKS}", "--phases=examples,fuzzing", "--max-examples=10", "--generation-deterministic"]
    headers = ["--header", f"Authorization: Bearer {desk.key}", "--suppress-health-check=all"]
    done = subprocess.run([*run, *options, *headers], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    assert " passed" in done.stdout
