"""A payout file that is uploaded again with corrections."""

import pytest

from payouts import models, store
from payouts.batches import jobs
from payouts.policy.facts import Stop
from payouts.policy.states import State
from payouts.recovery.jobs import process_recovery
from tests.payouts.recovery.test_recovery import recover
from tests.support.batches import finish_batches, go_on, held_file, ids, line, results, upload
from tests.support.desk import TIMEOUT
from tests.support.wording import Saying

FIRST = [line(1), line(2), line(3, amount="x"), line(4)]
CORRECTED = [line(1), line(2), line(3)]  # the fourth person has left


@pytest.fixture
def operator(signed_in):
    return signed_in("operator")


@pytest.fixture
def approver(signed_in):
    return signed_in("approver")


def states():
    return list(models.Payout.objects.order_by("reference").values_list("state", flat=True))


def file_states():
    return list(models.Batch.objects.order_by("id").values_list("state", flat=True))


def test_a_paid_row_that_comes_again_changed_is_said_to_be_paid(desk, operator, approver):
    vendor = desk.partner()
    first = held_file(operator, line(1), line(2), line(3))
    changed = [line(1, name="Amani Mfanu"), line(2, amount="9", account="+260760000009"), line(3, amount="x")]
    early = upload(operator, *changed)
    assert "Already held for approval" in results(operator, early, "Cause")[0][0]
    go_on(approver, first, "approve")
    for payout_id in ids():
        desk.wait(payout_id, "paid")

    for again in early, upload(operator, *changed):
        page = operator.get(again)
        assert (page.context["bad"].count, page.context["differing"].count) == (0, 3)
        assert "Not paid" not in page.text
        assert page.text.count("Already paid: 250.50 ZMW") == 3
        rows = results(operator, again, "Row status", "State", "Amount", "Cause")
        assert {row[:3] for row in rows} == {("differs", "paid", amount) for amount in ("250.50", "9.00", "")}
        by_first = f"file {first.split('/')[-2]}"
        assert [row[3] for row in rows] == [
            Saying(by_first, "The name differs"),
            Saying(by_first, "The amount and account differ"),
            Saying(by_first, "amount", "“x”"),
        ]
        assert go_on(operator, again, "submit") == Saying("no new payout")
    assert len(vendor.payments) == 3


def test_a_row_is_not_called_unpaid_while_its_payout_is_in_doubt_or_under_way(desk, operator):
    desk.partner(), desk.uncheckable("theirs")
    desk.order(), desk.watch(TIMEOUT, partner="theirs")
    batch = upload(operator, line(1, "order", amount="1"), line(1, "theirs"))
    (queued,), (watched,) = results(operator, batch, "Cause")
    assert queued == Saying("on its way", "250.50 ZMW", "API", "amount")
    assert watched == Saying("May already be paid", "watched")


@pytest.mark.parametrize(
    "order",
    [
        "withdraw upload submit approve",
        "upload withdraw submit approve",
        "upload submit withdraw approve",
        "upload submit approve withdraw",
        "upload submit reject approve",
    ],
)
def test_the_good_rows_are_paid_with_the_copy_whenever_the_file_is_withdrawn(
    desk, operator, approver, monkeypatch, order
):
    monkeypatch.setattr(jobs, "ROWS_AT_ONCE", 2)
    desk.partner()
    first, copy = held_file(operator, *FIRST), ""
    for step in order.split():
        if step == "upload":
            copy = upload(operator, *CORRECTED)
        else:
            batch = first if step in ("withdraw", "reject") else copy
            go_on(approver if step == "approve" else operator, batch, step, reason="Corrected")
    assert results(operator, copy, "Row status", "State", "Warning") == [("new", "queued", "")] * 3
    assert "cannot be approved" in go_on(approver, first, "approve")
    if "withdraw" in order:
        page = operator.get(first, {"rows": "left_over"}).context
        assert (page["left_over"], [row.reference for row in page["page"].rows]) == (1, ["wage-4"])
        assert "waiting for a corrected copy" in approver.get("/approvals/").text
        go_on(operator, first, "reject", reason="She has left")
    assert [desk.states(each) for each in ids()] == [["held", "queued"]] * 3 + [["held", "cancelled"]]
    assert not approver.get("/approvals/").context["batches"]


def test_a_payout_in_two_files_is_paid_once_and_only_after_a_second_person_approves(desk, signed_in, approver):
    vendor, uploader = desk.partner(), signed_in("approver", "uploader")
    first, copy = held_file(uploader, *FIRST), held_file(uploader, *CORRECTED)
    assert "may be a corrected copy" in approver.get(first).text
    assert "brought 2 of these payouts earlier" in approver.get(copy).text
    go_on(uploader, copy, "approve")
    assert (desk.dispatch(), states()) == (0, ["held"] * 4)
    go_on(approver, copy, "approve")
    desk.dispatch_all()
    go_on(approver, first, "approve")
    for payout_id in ids():
        desk.wait(payout_id, "paid")
    assert len(vendor.requests("send")) == len(vendor.payments) == 4


def test_rejecting_a_copy_leaves_the_first_file_whole_and_the_last_rejection_cancels(desk, operator, approver):
    desk.partner()
    first, copy = held_file(operator, *FIRST), held_file(operator, *CORRECTED)
    go_on(approver, copy, "reject", reason="A duplicate")
    assert states() == ["held", "held", "cancelled", "held"]
    go_on(approver, first, "reject", reason="The wrong month")
    assert states() == ["cancelled"] * 4


def test_what_a_caller_was_told_to_refund_is_never_taken_up(desk, operator, approver):
    desk.partner()
    go_on(operator, held_file(operator, line(1), line(2), line(3)), "withdraw", reason="Corrected")
    one, two, three = ids()
    store.apply(one, Stop(State.CANCELLED, "api"))
    copy = upload(operator, line(1), line(2), line(3), line(4))
    store.apply(two, Stop(State.CANCELLED, "api"))
    go_on(operator, copy, "submit")
    store.apply(three, Stop(State.CANCELLED, "api"))
    go_on(approver, copy, "approve")
    assert states() == ["cancelled"] * 3 + ["queued"]
    assert operator.get(copy).text.count("give it a new reference") == 2


def test_a_copy_neither_changes_a_held_payout_nor_frees_one_that_a_limit_holds(desk, operator, approver):
    desk.partner()
    models.Ceiling.objects.create(currency="ZMW", amount=1)
    desk.order()
    go_on(operator, held_file(operator, line(2)), "withdraw", reason="The wrong amount")
    copy = held_file(operator, line(1, "order"), line(2, amount="9"), line(3))
    go_on(approver, copy, "approve")
    assert results(operator, copy, "Row status", "State") == [("known", "held"), ("differs", "held"), ("new", "queued")]
    assert operator.get(copy).text == Saying("reject that payout", "new reference")


def test_a_file_stops_waiting_once_nothing_is_left_to_it(desk, operator, approver):
    desk.partner()
    held_file(operator, line(1))
    go_on(approver, held_file(operator, line(1), line(2)), "approve")
    assert file_states() == ["replaced", "approved"]

    for _ in range(2):  # withdrawn by mistake, and uploaded again as it was
        go_on(operator, again := held_file(operator, line(3)), "withdraw", reason="A mistake")
    assert (file_states()[2:], states()[2]) == (["closed", "withdrawn"], "held")
    assert "cannot be withdrawn" in go_on(operator, again, "withdraw", reason="Twice")
    approver.press(ids()[2], "turn_down", reason="She has left")
    jobs.read_batches()
    assert file_states()[3] == "closed"


@pytest.mark.parametrize("earlier", ["waits", "is withdrawn", "is left to another copy"])
def test_switching_approval_off_frees_no_payout_for_a_copy(desk, operator, approver, earlier):
    desk.partner()
    first = held_file(operator, line(1), line(2))
    if earlier == "is left to another copy":
        held_file(operator, line(1), line(4))
    if earlier != "waits":
        go_on(operator, first, "withdraw", reason="Corrected")
    models.Installation.objects.update(two_people=False)
    copy = upload(operator, line(1), line(3))
    preview = operator.get(copy).text
    go_on(operator, copy, "submit", send="")
    assert set(states()) == {"held"}
    assert "go out at once" not in preview
    assert operator.post(f"{copy}approve/").status_code == 403
    go_on(approver, copy, "approve")
    assert states()[:3] == ["queued", "held", "queued"]


def test_someone_with_no_colleague_withdraws_the_file_and_asks_again(desk, operator):
    desk.partner()
    first = held_file(operator, line(1), line(2))
    models.Installation.objects.update(two_people=False)
    go_on(operator, copy := upload(operator, line(1)), "submit", send="")
    assert states() == ["held"] * 2
    for batch in first, copy:
        go_on(operator, batch, "withdraw", reason="I work alone")
    go_on(operator, upload(operator, line(1), line(2)), "submit", send="")
    assert states() == ["queued"] * 2


@pytest.mark.parametrize("step", ["withdraw", "reject"])
def test_a_payout_that_a_copy_turns_out_not_to_have_is_not_forgotten(desk, operator, approver, monkeypatch, step):
    desk.partner()
    copy = upload(operator, line(1), line(2, amount="9"))  # its preview knows nothing of the other file
    first = held_file(operator, line(1), line(2))
    monkeypatch.setattr(jobs, "ADVANCED_AT_ONCE_ROWS", 0)
    operator.post(f"{copy}submit/")
    monkeypatch.undo()
    operator.submit(f"{first}{step}/", reason="Corrected")  # while the copy is being stored
    finish_batches()
    go_on(approver, copy, "approve")
    assert states() == ["queued", "held"]
    assert [each.get_absolute_url() for each in approver.get("/approvals/").context["batches"]] == [first]
    go_on(operator, first, "reject", reason="Not owed")
    assert (states(), file_states()) == (["queued", "cancelled"], ["approved", "rejected"])


def test_a_large_copy_that_is_submitted_twice_still_takes_up_the_payouts(desk, operator, monkeypatch):
    desk.partner()
    go_on(operator, held_file(operator, *FIRST), "withdraw", reason="Corrected")
    previews = [upload(operator, line(1), line(2), line(4)) for _ in range(2)]
    monkeypatch.setattr(jobs, "ADVANCED_AT_ONCE_ROWS", 0)
    monkeypatch.setattr(jobs, "ROWS_AT_ONCE", 2)
    for copy in previews:
        operator.post(f"{copy}submit/")
    finish_batches()
    assert file_states() == ["closed", "held", "nothing_new"]
    assert results(operator, previews[0], "Row status") == [("new",)] * 3


def test_whoever_brought_a_file_approves_only_a_copy_that_someone_else_has_submitted(desk, signed_in):
    desk.partner()
    one, other = signed_in("approver", "one"), signed_in("approver", "other")
    first, second, third = held_file(one, line(1)), held_file(other, line(1), line(2)), held_file(one, line(1), line(3))
    for person, own in (one, first), (other, second), (one, third):
        assert "their own" in go_on(person, own, "approve")
    go_on(one, second, "approve")
    go_on(other, third, "reject", reason="A duplicate")
    assert (states(), file_states()) == (["queued", "queued", "cancelled"], ["replaced", "approved", "rejected"])


def test_a_file_is_withdrawn_copied_and_cancelled_while_its_payouts_are_looked_for(desk, operator, approver):
    vendor = desk.partner(max_per_second=1000, not_found_final_seconds=3600)
    first = held_file(operator, line(1), line(2))
    recover()
    process_recovery()
    go_on(operator, first, "withdraw", reason="Corrected")
    go_on(approver, held_file(operator, line(1), line(3)), "approve")
    go_on(operator, first, "reject", reason="She has left")
    go_on(approver, late := held_file(operator, line(2), line(4)), "approve")
    assert results(operator, late, "Row status", "State") == [("known", "held"), ("new", "queued")]
    for payout_id, state in zip(ids(), ["paid", "cancelled", "paid", "paid"], strict=True):
        desk.wait(payout_id, state)
    desk.dispatch_all()
    assert (len(vendor.payments), file_states()) == (3, ["rejected", "approved", "approved"])
