"""From an unrecognised reply to a rule, and to the payouts that were waiting on it."""

import json
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from partners.models import OwnRule
from payouts import models
from payouts.approvals import proposals
from payouts.base import clock
from payouts.jobs import worklist
from payouts.partner_admin import rereading, rule_previews
from payouts.sla.rollup import count_changes
from tests.support.desk import observation

REPLIES, NEW = "/partners/replies/", "/partners/rules/new/?partner=main&kind="


def said(state, status=200, **more):
    return {"status": status, "body": json.dumps({"state": state, **more})}


def rule(state, verdict, **more):
    return {"statuses": "200", "path-0": "state", "value-0": state, "verdict": verdict, "reason": "Their guide"} | more


def listed(person):
    return [(group.replies, group.waiting) for group, _ in person.get(REPLIES).context["groups"]]


@pytest.fixture
def operator(desk, signed_in):
    desk.uncheckable()
    return signed_in("operator")


@pytest.fixture
def approve(signed_in):
    return lambda: signed_in("approver").submit(f"{proposals.waiting().first().get_absolute_url()}approve/")


@pytest.fixture
def put_in_force(operator, approve):
    def put(kind, *given, **more):
        operator.post(NEW + kind, rule(*given, **more) | {"save": ""})
        assert "Approved" in approve()

    return put


def test_replies_are_grouped_without_their_ids_and_lead_to_their_payouts(desk, operator):
    for number in (1, 2, 3):
        desk.watch(said("HELD", id=f"a{number}", message=f"Order {number}77 is <b>held</b>"), [number])
    desk.watch(said("GONE", id="a4", message="Order 477 is <b>held</b>"), [4])
    desk.observe(observation("check", {"verdict": "paid"}, number=3))
    assert listed(operator) == [(3, 2), (1, 1)]
    page = operator.get(REPLIES)
    assert "<b>held" not in page.text
    key = page.context["groups"][0][0].key
    assert sorted(operator.listed("/payouts/", unrecognised=key)) == [
        "theirs-1",
        "theirs-2",
    ]
    for bad in ("x", "1.5", "9" * 19, "1e400"):
        assert operator.listed("/payouts/", unrecognised=bad) == []


def test_counting_stops_at_its_limit_and_hides_no_group(desk, operator, monkeypatch):
    monkeypatch.setattr(rule_previews, "REPLIES_COUNTED", 6)
    desk.watch(said("RARE"), [1])
    desk.watch(said("COMMON"), range(2, 12))
    assert listed(operator) == [(3, 3), (1, 1)]
    assert "3+" in operator.get(REPLIES).text


def test_a_group_stays_listed_while_its_latest_reply_is_not_recognised(desk, operator, put_in_force):
    for number, step in enumerate((1, 2, 1)):
        desk.watch(said("AT", mark=step), [number])
    put_in_force("send", "1", "paid", **{"path-0": "mark"})
    desk.watch(said("AT", mark=2), [1])
    assert [json.loads(sample.call.body)["mark"] for _, sample in operator.get(REPLIES).context["groups"]] == [2]


def test_a_rule_that_pays_is_previewed_waits_for_a_second_person_and_then_settles(desk, operator, approve, monkeypatch):
    monkeypatch.setattr(rereading, "BATCH", 2)
    desk.watch(said("DONE"), range(1, 6))
    desk.watch(said("OTHER"), [6])
    preview = operator.post(NEW + "send", rule("DONE", "paid")).context["preview"]
    assert [tally.count for tally in preview.shifts.values()] == [5]
    assert [(effect.was, effect.becomes, count) for effect, count in preview.effects.items()] == [("unsure", "paid", 5)]
    assert "Give a reason" in operator.post(NEW + "send", rule("DONE", "paid", reason="", save="")).text

    proposal = operator.post(NEW + "send", rule("DONE", "paid", save="")).url
    assert "already waiting" in operator.post(NEW + "send", rule("DONE", "paid", save="")).text
    assert "What it would do now" in operator.get(proposal).text
    rereading.reread()
    assert (desk.count("paid"), OwnRule.objects.count()) == (0, 0)
    approve()
    rereading.reread()
    assert (desk.count("paid"), listed(operator)) == (5, [(1, 1)])


def test_a_rule_that_decides_nothing_is_in_force_at_once(desk, operator):
    (payout_id,) = desk.watch(said("QUEUED"))
    assert "Saved" in operator.submit(NEW + "send", **rule("QUEUED", "accepted", save=""))
    rereading.reread()
    assert desk.payout(payout_id)["state"] == "pending"


def test_the_preview_warns_of_a_rule_that_fails_what_was_paid(desk, operator):
    desk.watch(said("SLOW"))
    desk.observe(observation("check", {"verdict": "paid"}))
    page = operator.post(NEW + "send", rule("SLOW", "failed", code="transient")).text
    assert "Someone could be paid twice" in page
    assert "Propose all the same" in page


def test_a_reckless_rule_is_refused_and_what_was_typed_is_kept(operator):
    page = operator.post(NEW + "check", rule("FINISHED", "paid", statuses="500", save="")).text
    assert "Only a successful reply" in page
    assert 'value="FINISHED"' in page
    assert (OwnRule.objects.count(), proposals.waiting().count()) == (0, 0)


def test_changing_a_rule_that_decides_takes_two_people_and_takes_back_what_it_read(
    desk, operator, approve, put_in_force
):
    (payout_id,) = desk.watch(said("DONE"))
    put_in_force("send", "DONE", "paid")
    operator.post(NEW + "send", rule("yes", "accepted", save="", **{"path-0": "queued"}))
    rereading.reread()
    pays, accepts = (f"/partners/rules/{row.id}/" for row in OwnRule.objects.all())
    operator.post(f"{accepts}raise/", {"save": "", "reason": "Safer"})
    operator.post(f"{pays}remove/", {"save": "", "reason": "Wrong"})
    operator.post(pays, rule("DONE", "failed", code="declined", save=""))
    assert [row.verdict for row in OwnRule.objects.all()] == ["paid", "accepted"]
    approve()
    assert [row.verdict for row in OwnRule.objects.all()] == ["accepted", "paid"]
    approve()
    assert "since been changed or removed" in approve()
    rereading.reread()
    assert [row.verdict for row in OwnRule.objects.all()] == ["accepted"]
    assert (desk.states(payout_id), desk.events(payout_id)[-1]["corrects"]) == (["unsure", "paid", "pending"], True)
    models.Proposal.objects.filter(pk__in=proposals.waiting()).update(state="withdrawn")
    put_in_force("send", "DONE", "paid")
    rereading.reread()
    assert desk.payout(payout_id)["state"] == "paid"


def test_a_reply_is_reread_once_and_counts_once_in_the_sla(desk, put_in_force, skip_ahead):
    desk.watch(said("NOBODY"), [1, 2], at=clock.now() - timedelta(days=2))
    count_changes()
    put_in_force("send", "NOBODY", "refused", code="invalid_account")
    rereading.reread()
    skip_ahead(minutes=5)
    rereading.reread()
    put_in_force("send", "DONE", "paid")
    rereading.reread()
    count_changes()
    assert (desk.count("dead_letter"), models.Call.objects.count()) == (2, 4)
    (sums,) = desk.get("/sla")["results"]
    counts = {code: each["count"] for code, each in sums["errors"].items() if each["count"]}
    assert (sums["attempts"], counts) == (2, {"invalid_account": 2})


def test_a_reply_that_arrives_during_a_rereading_is_weighed_with_it(desk, put_in_force, monkeypatch):
    (payout_id,) = desk.watch(said("NO"))
    put_in_force("send", "NO", "failed", code="declined")
    loaded = rereading.load_with_calls

    def overtaken(*given):
        monkeypatch.setattr(rereading, "load_with_calls", loaded)
        stale = loaded(*given)
        desk.observe(observation("check", said("PERHAPS_PAID")))
        return stale

    monkeypatch.setattr(rereading, "load_with_calls", overtaken)
    rereading.reread()
    assert rereading.load_with_calls is loaded
    assert desk.states(payout_id) == ["unsure"]


def test_a_return_is_reread_for_a_paid_payout_however_many_turns_that_takes(desk, put_in_force, monkeypatch):
    desk.watch({"verdict": "paid"}, [1, 2, 3])
    desk.observe(*(observation("check", said("BACK"), number=number) for number in (1, 2, 3)))
    put_in_force("check", "BACK", "returned")
    monkeypatch.setattr(rereading, "BATCH", 2)
    monkeypatch.setattr(worklist, "TURN_SECONDS", 0)
    rereading.reread()
    assert desk.count("returned") == 2
    rereading.reread()
    assert desk.count("returned") == 3


def test_our_own_send_that_is_reread_as_refused_is_checked_and_not_paid_twice(desk, signed_in, approve):
    vendor = desk.partner(check_after_seconds=[3600])
    vendor.next_sends("strange_status")
    payout_id = desk.order()
    desk.wait(payout_id, "unsure")
    wrong = rule("UNDER_REVIEW", "refused", code="transient", save="", **{"path-0": "status"})
    signed_in("operator").post(NEW + "send", wrong)
    approve()
    desk.wait(payout_id, "paid")
    assert (len(vendor.requests("send")), desk.states(payout_id)[-3:]) == (1, ["unsure", "queued", "paid"])


def test_drift_flags_one_wording_with_two_codes(desk, signed_in):
    own = {"kind": "send", "statuses": 400, "verdict": "refused", "equals": {"error": "Payee not-found"}}
    desk.partner("mtn", "mtn_momo")
    desk.uncheckable("bank", rule=[own | {"code": "invalid_account"}])

    def conflicts():
        found = signed_in("manager").get("/partners/drift/").context["conflicts"]
        return [{code for code, sources in each.by_code.items() if sources} for each in found]

    assert conflicts() == []
    desk.uncheckable("bank", rule=[own | {"code": "declined"}])
    assert conflicts() == [{"invalid_account", "declined"}]
    assert "(send, check, callback)" in signed_in("manager").get("/partners/drift/").text


def test_explainreply_reads_with_a_partners_own_rules(put_in_force, tmp_path, capsys):
    put_in_force("check", "DONE", "paid")
    (tmp_path / "reply").write_text(said("DONE")["body"])
    arguments = ["explainreply", "none", "--to=check", "--status=200", tmp_path / "reply"]
    for more, verdict in (([], "unknown"), (["--partner=main"], "paid")):
        call_command(*arguments, *more)
        assert json.loads(capsys.readouterr().out)["verdict"] == verdict
    with pytest.raises(CommandError, match="No partner has the slug nobody"):
        call_command(*arguments, "--partner=nobody")
