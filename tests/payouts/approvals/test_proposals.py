"""A change of a partner's settings or rules takes two people."""

import pytest

from payouts import models
from payouts.approvals import proposals
from payouts.approvals.proposals import FieldChange
from payouts.pages.approvals import APPLIERS
from payouts.policy.facts import NotAllowedError


@pytest.fixture
def applied(monkeypatch):
    payloads = []

    def apply(proposal):
        if proposal.payload.get("stale"):
            raise NotAllowedError("It has changed since.")
        payloads.append(proposal.payload)

    monkeypatch.setitem(APPLIERS, "settings", apply)
    return payloads


def propose(person, **payload):
    changes = [FieldChange("Host", "https://old", "https://<new>")]
    return proposals.propose(
        kind="settings",
        partner="main",
        title="Move",
        changes=changes,
        payload=payload,
        reason="Why",
        user=person.user,
        apply=APPLIERS["settings"],
    )


def test_only_a_second_person_approves_and_only_once(signed_in, applied):
    author, approver = signed_in("administrator"), signed_in("approver")
    proposal = propose(author, token="very-secret")
    page = proposal.get_absolute_url()
    assert "very-secret" not in str(models.Proposal.objects.values().get())
    assert page.encode() in approver.get("/approvals/").content
    assert b"https://&lt;new&gt;" in approver.get(page).content
    assert "their own" in author.submit(f"{page}approve/")
    assert applied == []
    approver.submit(f"{page}approve/")
    assert "already approved by approver" in approver.submit(f"{page}approve/")
    assert (applied, models.Proposal.objects.get().sealed_payload) == ([{"token": "very-secret"}], "")
    entries = models.AuditEntry.objects.filter(action__startswith="proposal").order_by("id")
    assert [(each.actor, each.action) for each in entries] == [
        ("administrator", "proposal.proposed"),
        ("approver", "proposal.approved"),
    ]


def test_one_that_no_longer_fits_waits_to_be_dropped_by_those_it_concerns(signed_in, applied):
    author = signed_in("operator")
    page = propose(author, stale=True).get_absolute_url()
    assert signed_in("approver").submit(f"{page}approve/") == "It has changed since."
    assert "Only its proposer" in signed_in("operator", "colleague").submit(f"{page}reject/", reason="No")
    author.submit(f"{page}reject/", reason="Stale")
    assert (models.Proposal.objects.get().state, applied) == ("withdrawn", [])


def test_with_approval_switched_off_it_is_carried_out_at_once(signed_in, applied):
    models.Installation.objects.update(two_people=False)
    assert (propose(signed_in("administrator"), host="new").state, applied) == ("approved", [{"host": "new"}])
