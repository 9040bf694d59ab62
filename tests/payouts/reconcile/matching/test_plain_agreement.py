"""A line that plainly agrees with us skips the policy. It must count all the same once that is in question."""

from uuid import uuid4

from msgspec.structs import replace

from partners.models import Partner, store_rules
from partners.own_rules import RuleDefinition
from partners.rules import Response
from payouts import store
from payouts.partner_admin.rereading import reread
from payouts.policy.facts import Propose
from payouts.policy.snapshot import OpenDecision
from payouts.policy.states import DecisionKind
from payouts.reconcile.jobs import follow_waiting_lines
from payouts.store.registry import load_registry
from tests.payouts.partner_admin.test_rule_views import said
from tests.support.desk import TIMEOUT, observation, own_check
from tests.support.statements import import_file, import_rows, open_discrepancies, pawapay, row, sent, withdraw

NOT_PAID = OpenDecision(id=str(uuid4()), kind=DecisionKind.NOT_PAID, proposed_by="one", written_word=True)


def add_rule(kind, state, verdict, code=None):
    put_in_force(RuleDefinition(kind=kind, equals={"state": state}, verdict=verdict, code=code))


def put_in_force(*rules):
    store_rules(Partner.objects.get(), rules)
    reread()


def paid_by_a_lost_rule(desk):
    (payout_id,) = sent(desk, said("DONE"))
    add_rule("send", "DONE", "paid")
    import_rows(row(1))
    assert store.get(payout_id).transfers[0].evidence.statements is None
    put_in_force()
    return payout_id


def test_a_matched_payment_keeps_a_refund_from_following_a_lost_rule(desk):
    desk.partner()
    payout_id = paid_by_a_lost_rule(desk)
    store.apply(payout_id, own_check(payout_id, "failed", "declined"))
    follow_waiting_lines()
    assert (desk.states(payout_id), open_discrepancies()) == (["unsure", "paid", "unsure"], ["paid_but_not_recorded"])


def test_a_matched_payment_settles_what_a_lost_rule_leaves_pending(desk):
    desk.uncheckable()
    payout_id = paid_by_a_lost_rule(desk)
    follow_waiting_lines()
    assert store.get(payout_id).state == "paid"


def test_a_debit_with_its_refund_ends_the_doubt_that_a_withdrawn_statement_left(desk):
    desk.uncheckable()
    (payout_id,) = sent(desk, TIMEOUT)
    store.apply(payout_id, Propose(NOT_PAID, alone=True))
    withdraw(import_file(pawapay(("Payout", 1, "-250.50"))))
    assert store.get(payout_id).reason == "disputed"
    import_file(pawapay(("Payout", 1, "-250.50"), ("Failed payout refund", 1, "250.50")))
    assert store.get(payout_id).state == "dead_letter"


def test_a_senders_own_failure_does_not_bear_out_a_lost_rule(desk):
    desk.partner()
    (payout_id,) = desk.watch({"verdict": "accepted"})
    add_rule("check", "NO", "failed", "invalid_account")
    desk.observe(observation("callback", {"verdict": "failed", "code": "invalid_account"}))
    check = own_check(payout_id, "unknown")
    reading = load_registry().profiles["main"].read(check.kind, Response(200, said("NO")["body"]), check.transfer)
    assert store.apply(payout_id, replace(check, reading=reading)).check_at is None
    put_in_force()
    assert store.get(payout_id).transfers[0].evidence.unfounded == ("failed",)
