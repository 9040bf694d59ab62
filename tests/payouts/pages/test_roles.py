"""Every address and action, as each role and as nobody."""

from itertools import product

import pytest
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.http import HttpResponseForbidden
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from partners.models import OwnRule, Source
from payouts import models
from payouts.approvals import proposals
from payouts.policy.states import Reason
from payouts.review.actions import ACTIONS
from payouts.review.queues import QUEUES
from tests.support.batches import held_file, line
from tests.support.claims import give_company, recall
from tests.support.desk import NO_ACCOUNT, TIMEOUT, TWO_RULES, closed_port, observation
from tests.support.discrepancies import previewed
from tests.support.endpoint import add_endpoint
from tests.support.fees import charging_nothing
from tests.support.imports import ledger, uploaded
from tests.support.links import links_in, may_open
from tests.support.person import GROUNDS
from tests.support.statements import PAID, import_rows, row
from tests.support.wording import unfit_words

ROLES = {"viewer", "operator", "approver", "finance", "manager", "administrator"}
STAFF, OPERATORS, MANAGERS = ROLES - {"viewer"}, {"operator", "approver"}, {"manager", "administrator"}
ADMINISTRATORS = {"administrator"}
RECONCILERS, SIGNERS = OPERATORS | {"finance"}, {"approver", "finance", "manager"}
WHO_MAY = {
    **dict.fromkeys(["saved_views", "save_view", "remove_view"], ROLES),
    **dict.fromkeys(["drop_bulk_row", "discard_bulk", "cancel_bulk"], OPERATORS),
    **dict.fromkeys(["home", "today", "search", "queue", "export", "payout", "proof", "approvals", "sending"], ROLES),
    **dict.fromkeys(["bulk", "bulk_export", "alerts", "alert", "handover", "playbook", "recovery"], ROLES),
    **dict.fromkeys(["health", "partners", "partner"], ROLES),
    **dict.fromkeys(["sheet", "evidence", "attachment", "refresh_balances"], STAFF),
    **dict.fromkeys(["act", "start_bulk", "answers", "confirm_bulk", "reject_bulk", "clear_alert"], OPERATORS),
    **dict.fromkeys(["pause", "resume", "topped_up", "connection_test"], OPERATORS | ADMINISTRATORS),
    **dict.fromkeys(["acknowledge_alert", "hand_back_alert", "assign_alert", "note_alert"], STAFF - {"manager"}),
    **dict.fromkeys(["agree_to_switch_off", "keep_on"], STAFF),
    **dict.fromkeys(["sla", "frozen_reports", "audit", "audit_export"], MANAGERS),
    **dict.fromkeys(["access_review", "access_review_export"], MANAGERS),
    **dict.fromkeys(["compare", "partner_sla", "report", "freeze_report", "frozen_report"], MANAGERS),
    **dict.fromkeys(["discrepancies", "discrepancy", "export_discrepancies"], ROLES),
    **dict.fromkeys(["reconciliation", "statements", "statement", "statement_file", "mappings"], STAFF),
    **dict.fromkeys(["fees", "fee_lines", "export_fee_lines"], ROLES),
    **dict.fromkeys(["months", "month", "month_export", "journal_without_partner"], STAFF),
    **dict.fromkeys(["upload_statement", "withdraw_statement", "read_statement_again", "map_statement"], RECONCILERS),
    **dict.fromkeys(["confirm_statement", "cancel_statement", "statement_withdrawal", "edit_mapping"], RECONCILERS),
    **dict.fromkeys(["imports", "import", "import_file", "import_bad_rows"], STAFF),
    **dict.fromkeys(["upload_import", "map_import", "confirm_import", "cancel_import"], RECONCILERS),
    **dict.fromkeys(["read_import_again", "withdraw_import"], RECONCILERS),
    **dict.fromkeys(["remove_mapping", "record_line", "correct_statement_period"], RECONCILERS),
    **dict.fromkeys(["preview_discrepancies", "discrepancy_bulk", "confirm_discrepancies"], RECONCILERS | SIGNERS),
    **dict.fromkeys([f"{step}_discrepancy" for step in ("take", "assign", "note", "decide")], RECONCILERS),
    **dict.fromkeys(["sign_off", "approve_outcome"], SIGNERS),
    **dict.fromkeys(["accept_suggestion", "reverse_posting", "recover_late"], RECONCILERS),
    **dict.fromkeys(["owed", "owed_lines"], ROLES),
    "owed_workbook": STAFF,
    "reject_outcome": RECONCILERS | SIGNERS,
    **dict.fromkeys(["proposal", "replies", "rules", "drift"], STAFF),
    **dict.fromkeys(["write_rule", "edit_rule", "remove_rule", "raise_rule"], OPERATORS | ADMINISTRATORS),
    "ledger": STAFF,
    "change_ledger_settings": ADMINISTRATORS,
    **dict.fromkeys(["claims", "claim", "claim_letter", "claim_sheet"], STAFF),
    **dict.fromkeys([f"{step}_claim" for step in ("new", "send", "follow_up", "chase", "note", "cancel")], RECONCILERS),
    **dict.fromkeys(
        ["take_out_of_claim", "recover_claim", "use_credit", "write_off_claim", "claim_again"], RECONCILERS
    ),
    **dict.fromkeys(["company", "company_for_claim"], RECONCILERS | ADMINISTRATORS),
    **dict.fromkeys(["recall", "name_replacement"], OPERATORS),
    **dict.fromkeys(["sources", "source", "archive"], STAFF),
    "rejected_file": STAFF,
    "answer_rejected_file": OPERATORS,
    "dismiss_rejected_file": OPERATORS | RECONCILERS,
    "vouch_for_report": RECONCILERS,
    **dict.fromkeys(["confirm_archive", "cancel_archive"], RECONCILERS),
    "test_source": OPERATORS | ADMINISTRATORS,
    "fetch_source": RECONCILERS | ADMINISTRATORS,
    "webhooks": STAFF,
    "test_endpoint": ADMINISTRATORS,
    "act_on_webhooks": OPERATORS | ADMINISTRATORS,
    "approve_proposal": {"approver", "administrator"},
    "reject_proposal": STAFF,
    **dict.fromkeys(["personal_data", "erasure", "lift_legal_hold"], ADMINISTRATORS),
    "approve_bulk": {"approver"},
    **dict.fromkeys(
        ["batches", "batch", "batch_export", "batch_export_xlsx", "batch_template_csv", "batch_template_xlsx"], STAFF
    ),
    **dict.fromkeys(["upload_batch", "submit_batch", "discard_batch", "reject_batch", "vouch_for_batch"], OPERATORS),
    **dict.fromkeys(["withdraw_batch", "map_batch", "map_answers"], OPERATORS),
    "approve_batch": {"approver"},
    **dict.fromkeys(["ask_to_switch_off", "start_recovery", "end_recovery", "rule_out"], ADMINISTRATORS),
    **dict.fromkeys(["partner_word", "confirm_key", "revoke_suspended_key"], ADMINISTRATORS),
}
# These have guards of their own, or need none.
OTHERS = {
    "account/",
    "login/",
    "logout/",
    "admin/",
    "favicon.ico",
    "healthz",
    "metrics",
    "^api/v1/",
    "api/v1/",
    "^callbacks/",
}
ACCOUNT = "760000001"


def routes(resolver):
    for route in resolver.url_patterns:
        if not str(route.pattern).startswith(tuple(OTHERS)):
            yield from routes(route) if isinstance(route, URLResolver) else [route]


@pytest.fixture
def addresses(desk, signed_in):
    """Each with the roles that may use it. The account number is in every kind of free text."""
    desk.partner(rule=TWO_RULES)
    desk.watch(NO_ACCOUNT, [2])
    payout_id = desk.observe(observation(reply={"status": 502, "body": ACCOUNT}))[0]["payout"]["id"]
    author = signed_in("operator", "author")
    author.press(payout_id, "note", reason=ACCOUNT)
    file = SimpleUploadedFile(f"{ACCOUNT}.txt", b"x")
    author.press(payout_id, "mark_paid", reason=ACCOUNT, evidence=ACCOUNT, partner_reference="R1", file=file)
    author.go_on(author.preview(f"/payouts/bulk/?q={ACCOUNT}", action="note"), "confirm", reason=ACCOUNT)
    author.go_on(author.preview("/dead-letters/bulk/", action="fail"), "confirm", reason=ACCOUNT)
    desk.watch(TIMEOUT, [3])
    desk.watch({"verdict": "refused", "code": "auth"}, [4])
    author.go_on(
        dropped := author.preview("/unsure/bulk/", action="mark_not_paid"), "confirm", written_word="on", **GROUNDS
    )
    author.go_on(dropped, "reject", reason=ACCOUNT)
    author.submit("/sending/main/pause/", reason=ACCOUNT)
    signed_in("manager", "freezer").post("/sla/partners/main/report/freeze/")
    charging_nothing()
    statement = import_rows(row(2, fee="1.00"), row(2), row(reference=ACCOUNT), name=f"{ACCOUNT}.csv")
    proposal = proposals.propose(
        kind="rule", partner="main", title=ACCOUNT, changes=[], payload={}, reason=ACCOUNT, user=author.user, apply=None
    )
    proposals.reject(proposal.pk, reason=ACCOUNT, user=author.user)
    held_file(author, line(1), name=f"{ACCOUNT}.csv")
    give_company()
    claim = recall(author, *desk.watch(PAID, [5]), reason=ACCOUNT, right_account=f"{ACCOUNT}9")
    models.Statement.objects.update(archive=statement.file)
    models.Statement.objects.create(
        partner_id="main",
        name=ACCOUNT,
        state="refused",
        is_fetched=True,
        file=statement.file,
        uploaded_at=statement.uploaded_at,
    )
    values = {
        "claim_id": [claim.pk],
        "erasure_id": [models.Erasure.objects.create(asked_at=statement.uploaded_at).pk],
        "hold_id": [models.LegalHold.objects.create(account=ACCOUNT, placed_at=statement.uploaded_at).pk],
        "extension": ["csv"],
        "number": [1],
        "key_id": [models.ApiKey.objects.get(name="tests").pk],
        "batch_id": [models.Batch.objects.get().pk],
        "proposal_id": [proposal.pk],
        "statement_id": [statement.pk],
        "rejection_id": [statement.rejected_files.create(name=ACCOUNT, words="RJCT", at=statement.uploaded_at).pk],
        "import_id": [uploaded(author, "ledger", ledger(f"P-1,{ACCOUNT}x,ZMW,2026-03-02,charge")).pk],
        "kind": ["history", "ledger"],
        "archive": [statement.file],
        "source_id": [Source.objects.create(partner_id="main", url="file:///var/drop/*").pk],
        "discrepancy_id": list(models.Discrepancy.objects.values_list("id", flat=True)),
        "mapping_id": [
            models.SavedMapping.objects.create(
                partner_id="main", settings={"name": "Ours", "columns": {}}, saved_at=statement.uploaded_at
            ).pk
        ],
        "first": [statement.first_day.replace(day=1)],
        "currency": ["ZMW"],
        "report_id": [models.SlaReport.objects.get().id],
        "queue": list(QUEUES),
        "name": list(ACTIONS),
        "payout_id": [payout_id],
        "attachment_id": [models.Attachment.objects.get().id],
        "file_id": [statement.file],
        "bulk_id": list(models.BulkAction.objects.values_list("id", flat=True)),
        "action_id": [previewed(author, "take")["bulk"].pk],
        "slug": ["main"],
        "endpoint_id": [add_endpoint(f"http://127.0.0.1:{closed_port()}/").pk],
        "rule_id": [OwnRule.objects.last().pk],
        "alert_id": [models.Alert.objects.get(kind="auth").id],
    }
    found = {}
    for route in routes(get_resolver()):
        names = list(route.pattern.regex.groupindex)
        choices = values | ({"name": ["summary", "lines"]} if route.name == "month_export" else {})
        if route.name in ("fee_lines", "export_fee_lines"):
            choices["discrepancy_id"] = [models.FeeFinding.objects.get().pk]
        for given in product(*(choices[name] for name in names)):
            address = reverse(route.name, kwargs=dict(zip(names, given, strict=True)))
            found[address] = {"approver"} if {"approve", "release"} & set(given) else WHO_MAY[route.name]
    return found


def test_a_refusal_is_a_page_with_the_way_back(signed_in):
    response = signed_in("viewer").get("/audit/")
    assert response.status_code == 403
    assert b'href="/payouts/"' in response.content


def test_each_role_may_use_just_its_own_addresses_and_is_offered_no_other(addresses, signed_in, monkeypatch):
    # Drawing that page some 800 times would take half of this test.
    monkeypatch.setattr("django.conf.urls.handler403", lambda request, exception: HttpResponseForbidden())
    refused, pages = {}, {}
    for role in sorted(ROLES):
        client, offered = signed_in(role), {}
        for address, roles in addresses.items():
            status = (response := client.get(address)).status_code
            offered |= dict.fromkeys(links := links_in(response), address)
            if links and role in roles and not address.endswith("/mapping/"):  # which shows a file's own words
                pages.setdefault(address, response.content)
            if role not in roles:
                assert (status, client.post(address).status_code) == (403, 403), (role, address)
            else:
                status = client.post(address).status_code if status == 405 else status
                assert status not in (403, 404), (role, address)
        assert "/unsure/" in offered
        for link, page in offered.items():
            if role not in addresses.get(link, ROLES) or not may_open(client.user, link):
                refused[role, link] = page
    assert not refused, str(refused)
    # Their words are read here too, since drawing the pages again would be slow.
    assert len(pages) > 80
    assert {address: words for address, page in pages.items() if (words := unfit_words(page))} == {}


def test_unfit_words_are_found_in_prose_alone():
    page = "<body><p>Lapsed: in_doubt, 1 faults, 21 faults, 1 fault, 1 agrees</p><code>dead_letter</code></body>"
    assert unfit_words(page) == {"Lapsed", "in_doubt", "1 faults"}


def test_every_cause_has_words_of_its_own():
    assert len({each.in_words for each in Reason}) == len(Reason)


def test_nobody_is_sent_to_sign_in_and_changes_nothing(addresses):
    entries = models.AuditEntry.objects.count()
    for address in [*addresses, "/admin/"]:
        for response in Client().get(address), Client().post(address, GROUNDS):
            assert "login/" in response.url, address
    assert models.AuditEntry.objects.count() == entries


def test_a_viewer_sees_no_account_number_anywhere(addresses, signed_in):
    def showing(client):
        pages = [each for each, roles in addresses.items() if "viewer" in roles] + ["/unsure/?view=payouts"]
        return [each for each in pages if ACCOUNT.encode() in client.get(each, follow=True).getvalue()]

    assert len(showing(signed_in("operator"))) > 10
    assert showing(signed_in("viewer")) == []


def test_every_change_needs_the_forms_token(addresses, signed_in):
    client = Client(enforce_csrf_checks=True)
    client.force_login(signed_in("approver", is_superuser=True).user)
    assert {client.post(address, GROUNDS).status_code for address in addresses} == {403}


def test_the_admin_holds_neither_payouts_nor_history():
    ours = {model for model in admin.site._registry if model._meta.app_label == "payouts"}
    assert ours == {models.ApiKey, models.Channel, models.Endpoint, models.Ceiling, models.DailyTotal}
