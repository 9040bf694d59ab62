"""One payout's page. The flows that people see are in `browser/`."""

import io
import json
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import IntegrityError

from partners.sandbox.twins import pawapay
from payouts import models, store
from payouts.review.forms import EvidenceForm
from project.devtools.harness import payout
from tests.support.desk import NO_ACCOUNT, TIMEOUT, in_thread, observation
from tests.support.person import GROUNDS
from tests.support.wording import Saying

HANDING_OVER = {"claim", "assign", "note"}


def test_only_what_is_safe_is_offered_and_the_server_refuses_the_rest(desk, signed_in):
    desk.partner(check_after_seconds=[3600]).next_sends("drop_reply", "bad_request")
    other = desk.partner("other", priority=2, paused=True)
    unsure, dead = (desk.wait(desk.order(), state)["id"] for state in ("unsure", "dead_letter"))
    queued, client = desk.order(), signed_in("operator")
    assert client.offered(queued) - HANDING_OVER == {"cancel", "move", "never_send"}
    assert client.offered(unsure) - HANDING_OVER == {"check", "mark_paid", "mark_not_paid", "never_send", "wait"}
    assert client.offered(dead) - HANDING_OVER - {"check", "wait"} == {
        *("retry", "correct_recipient", "send_through", "paid_outside", "fail", "never_send")
    }
    assert signed_in("manager").offered(dead) == set()
    before = store.get(unsure)
    for action in ("retry", "send_through", "move", "cancel", "fail", "paid_outside"):
        assert "Nothing was done" in client.press(unsure, action, partner=other.slug, partner_reference="R", **GROUNDS)
    assert store.get(unsure) == before


def test_many_presses_of_retry_at_once_queue_it_once(desk, signed_in):
    desk.partner()
    (payout_id,), clients = desk.watch(NO_ACCOUNT), [signed_in("operator") for _ in range(6)]
    seen = store.get(payout_id).version_token
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(in_thread(lambda client: client.post(f"/payouts/{payout_id}/retry/", {"seen": seen})), clients))
    assert desk.states(payout_id) == ["dead_letter", "queued"]
    assert models.AuditEntry.objects.filter(action="payout.retried").count() == 1


def test_a_form_that_is_refused_keeps_what_was_typed_and_stores_nothing(desk, signed_in, monkeypatch):
    desk.partner()
    (payout_id,), client = desk.watch(TIMEOUT), signed_in("operator")
    seen, page = store.get(payout_id).version_token, f"/payouts/{payout_id}/mark_paid/"
    desk.observe(observation("check"))
    typed = {"partner_reference": "R1", "reason": "Why", "evidence": "A long account"}
    stale = client.post(page, typed | {"seen": seen, "file": SimpleUploadedFile("mail.eml", b"text")})
    assert "has changed" in stale.text
    assert "A long account" in stale.text
    assert "A long account" in client.post(page, typed | {"reason": " "}).text
    monkeypatch.setattr(EvidenceForm.base_fields["file"], "max_bytes", 3)
    assert "larger than" in client.press(payout_id, "mark_paid", **typed, file=SimpleUploadedFile("big", b"text"))
    assert (models.Decision.objects.count(), models.Attachment.objects.count()) == (0, 0)


def test_nobody_approves_their_own_even_as_a_superuser_under_a_new_name(desk, signed_in):
    desk.partner()
    (payout_id,), first = desk.watch(TIMEOUT), signed_in("approver", "first", is_superuser=True)
    first.press(payout_id, "mark_not_paid", **GROUNDS)
    assert "still open" in first.press(payout_id, "mark_not_paid", **GROUNDS)
    assert "their own" in first.press(payout_id, "approve")
    first.user.username = "second"
    first.user.save()
    assert "their own" in first.press(payout_id, "approve")
    with pytest.raises(IntegrityError):
        models.Decision.objects.update(approved_by=first.user)


def test_a_recipient_is_checked_as_at_intake_and_the_first_request_still_repeats(desk, signed_in):
    desk.partner().next_sends("no_such_account")
    payout_id, client = desk.order(), signed_in("operator")
    desk.wait(payout_id, "dead_letter")

    def correct(account):
        return client.press(
            payout_id, "correct_recipient", name="Amani Mfano", provider="mtn", account=account, **GROUNDS
        )

    assert correct("076 000099") == Saying("9 digits", "+260", "has 8")
    assert "landline" in correct("0211 234567")
    assert "unchanged" in correct("076 0000001")
    correct("076 0000999")
    signed_in("approver").press(payout_id, "approve")
    assert desk.wait(payout_id, "paid")["recipient"]["account"] == "+260760000999"
    assert client.listed("/payouts/", q="0760000999") == client.listed("/payouts/", q="0760000001") == ["order-1"]
    assert desk.post("/payouts", payout(1)).status_code == 200


def test_a_claim_does_not_take_a_payout_from_a_colleague(desk, signed_in):
    desk.partner()
    (payout_id,), one, two = desk.watch(TIMEOUT), signed_in("operator", "one"), signed_in("operator", "two")
    one.press(payout_id, "claim")
    assert "one has it" in two.press(payout_id, "claim")
    assert "valid choice" in two.press(payout_id, "assign", assignee=signed_in("viewer").user.username)
    two.press(payout_id, "assign", assignee="two")
    assert two.listed("/unsure/", assignee="two") == ["theirs-1"]


def test_the_evidence_holds_every_call_and_act_with_the_files_and_no_secret(desk, signed_in):
    desk.partner()
    (payout_id,), client = desk.watch({"status": 502, "body": f"Bad token {pawapay.TOKEN}"}), signed_in("operator")
    desk.observe(*(observation("check", TIMEOUT) for _ in range(10)))
    client.press(payout_id, "mark_not_paid", **GROUNDS, file=SimpleUploadedFile("../a mail.html", b"<b>Not paid</b>"))
    assert "8 more checks" in client.get(f"/payouts/{payout_id}/").text
    assert client.get(f"/payouts/{payout_id}/?whole").text.count("<b>Status check</b>") == 10

    archive = zipfile.ZipFile(io.BytesIO(client.get(f"/payouts/{payout_id}/evidence.zip").content))
    record, attachment = json.loads(archive.read("record.json")), models.Attachment.objects.get()
    assert (len(record["calls"]), record["calls"][0]["body"]) == (11, "Bad token [secret]")
    assert record["decisions"][0].items() >= {"proposed_by": "operator", "attachment_sha256": attachment.sha256}.items()
    assert attachment.sha256 in record["audit_log"][0]["detail"]
    assert archive.read(f"files/{attachment.id}-a_mail.html") == b"<b>Not paid</b>"
    assert archive.read("history.csv").count(b'"check"') == 10
    download = client.get(attachment.get_absolute_url())
    assert (download["Content-Type"], download["Content-Disposition"][:10]) == (
        "application/octet-stream",
        "attachment",
    )


@pytest.mark.parametrize(
    ("reply", "can_check", "sentence"),
    [
        (
            TIMEOUT,
            True,
            r"was paid. No reply came in time. Next: We check with main again (at|on) ",
        ),
        (TIMEOUT, False, "Next: We cannot check with main automatically. Ask the support team of main"),
        (
            NO_ACCOUNT,
            True,
            "^This was not paid.* account was not found. Next: It is not sent again until a person",
        ),
        ({"verdict": "never_sent", "code": "partner_outage"}, True, "Next: Your system may now send it again"),
        ({"verdict": "paid"}, True, "^The recipient was paid. Nothing more is sent.$"),
    ],
)
def test_the_sentence_says_what_is_known_why_and_what_comes_next(desk, signed_in, reply, can_check, sentence):
    desk.partner(check_after_seconds=[600]) if can_check else desk.uncheckable()
    (payout_id,) = desk.watch(reply)
    assert re.search(sentence, str(signed_in("viewer").get(f"/payouts/{payout_id}/").context["status"]))


@pytest.mark.parametrize(("adapter", "named"), [("pawapay", "Receipt number"), ("flutterwave", "main's ID for it")])
def test_a_proof_is_written_for_a_customer(desk, signed_in, adapter, named):
    desk.partner(adapter=adapter)
    (payout_id,), client = desk.watch({"verdict": "paid"}), signed_in("viewer")
    models.Transfer.objects.update(partner_reference="26251")
    assert "does not name your company" in client.get(f"/payouts/{payout_id}/proof/").text
    models.Company.objects.create(name="Tuma Pesa Ltd")
    proof = client.get(f"/payouts/{payout_id}/proof/").text
    for fact in ("Tuma Pesa Ltd", "Zambian Kwacha", "Mobile money (MTN), Zambia", f"<dt>{named}</dt>"):
        assert fact in proof


def test_a_proof_names_whom_the_transfer_went_to_and_not_a_later_correction(desk, signed_in):
    desk.uncheckable()
    (payout_id,), client = desk.watch(NO_ACCOUNT), signed_in("operator")
    client.press(payout_id, "correct_recipient", name="Grace Tembo", account="0760000999", **GROUNDS)
    signed_in("approver").press(payout_id, "approve")
    desk.observe(observation("callback", {"verdict": "paid"}))
    proof = client.get(f"/payouts/{payout_id}/proof/").text
    assert ("Amani Mfano" in proof, "Grace" in proof) == (True, False)


@pytest.mark.parametrize("later", [{"verdict": "returned"}, {"verdict": "failed", "code": "transient"}])
def test_only_a_payment_that_is_not_in_dispute_has_a_proof(desk, signed_in, later):
    desk.partner()
    (payout_id,), client = desk.watch({"verdict": "paid"}), signed_in("viewer")
    assert "main confirmed this payment" in client.get(f"/payouts/{payout_id}/proof/").text
    desk.observe(observation("callback", later))
    assert "Proof of payment" not in client.get(f"/payouts/{payout_id}/proof/", follow=True).text
