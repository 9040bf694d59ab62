"""A struct ignores a key that it does not know, so renaming a field would silently lose what is stored under it.

To rename one, keep its key with `msgspec.field(name=...)`. Add a new key to the list below, and never change one.
"""

from msgspec import inspect

from payouts.base.timekeeping import ClockRecord, MachineNote
from payouts.policy import snapshot
from payouts.policy.change import Announcement
from payouts.policy.context import WrittenWord
from payouts.policy.facts import Reply
from tests.test_upgrade import STRUCTS

ROOTS = {
    "payout": snapshot.Payout,
    "kept reply": Reply,
    "written word": WrittenWord,
    "event decision": Announcement,
    "clock": ClockRecord,
    **{column.removeprefix("payouts_"): struct for column, struct in STRUCTS.items()},
}
KEYS = {
    "payout": (
        "id reference amount currency recipient created_at watched pinned_partner narration purpose sender "
        "metadata expires_at fingerprint counted_for_key loaded_by version event_count tries state reason error_code "
        "reply partner resend_with overdue send_at check_at check_partner course transfers is_refunded_in_ledger"
    ),
    "payout.recipient": "name country method account provider details",
    "payout.course": (
        "lease decision search start start_check stop_request disbelief asked_with retry_at retried_at halted "
        "stopped refund_signalled refunded told_short_return paid_withdrawn resend_claim said_paid_outside "
        "paid_outside is_history first_reported_at paged_transfers hold batch awaits_float kept_replies "
        "ledger_refund_noted parked_reason recalled replaced_by erased_at held_by_limit held_from_key"
    ),
    "payout.course.lease": "kind transfer began_at until partner reference credentials",
    "payout.course.decision": (
        "id kind proposed_by reason written_word partner_reference recipient transfers proposed_at is_repeat "
        "corrects approved_at code"
    ),
    "payout.course.decision.recipient": "name country method account provider details",
    "payout.course.search": "since up_to places is_open awaits_word first_since",
    "payout.course.search.places": "number ask_at misses missed_at rounds began_at",
    "payout.course.start_check": "first up_to places until",
    "payout.course.start_check.places": "number ask_at misses missed_at rounds began_at",
    "payout.course.stop_request": "state actor reason",
    "payout.course.disbelief": "partner reference why since ask_at witness",
    "payout.course.resend_claim": "at until resend_with id",
    "payout.transfers": (
        "payout_id number watched partner reference short_reference account provider provider_code opened_at closed "
        "failure_code partner_reference evidence milestones loaded_by"
    ),
    "payout.transfers.evidence": (
        "sends acknowledged_at first_acknowledged_at accepted_checked_at not_found_at first_not_found_at "
        "not_found_with paid_at paid_checked_at mismatch_at returned returned_amount first_failed_at failed_at "
        "failed_checked_at failure_reply read_failure_twice decided_unpaid_at unchecked_since return_reported "
        "unfounded unfounded_at heard_at checks asked_at checked_at answer answered_at misses prompted_at stated "
        "reports history outranks_history refusal_relayed"
    ),
    "payout.transfers.evidence.reports": (
        "reports says_paid is_acknowledged paid_at rejected_by earlier_failure overruled findings"
    ),
    "payout.transfers.evidence.reports.earlier_failure": "at checked_at code reply",
    "payout.transfers.evidence.sends": "began_at over_at ended verdict code reply reported_at credentials is_loaded",
    "payout.transfers.evidence.history": "load row status sent_at finished_at receipt code error is_timed",
    "payout.transfers.evidence.stated": (
        "lines outcome paid_at is_confirmed was_disputed debit debited_at mismatch_at returned returned_amount "
        "was_first_with_return repaid_at told_of_return findings"
    ),
    "payout.transfers.milestones": "began_at outcome is_owed final_at unsure_at sure_at is_timed",
    "kept reply": (
        "id partner transfer kind began_at ended_at reading authenticated observation_id account provider imported "
        "timed rereads float_is_held only_prompts"
    ),
    "kept reply.reading": """verdict error rule confirm status body partner_reference amount currency account
        suspects_float""",
    "written word": "at references",
    "event decision": "kind by reason",
    "clock": "at wall notes catch_up step gaps slowed_until lost_at",
    "clock.notes": "monotonic at",
    "clock.catch_up": "slow_from jump_at jump_by",
    "clock.step": "at at_boot",
    "bulkaction.given": (
        "seen reason evidence attachment written_word partner_reference transfer recipient partner decision "
        "assignee ticket chase_on code replaces_ticket seen_ticket seen_warning"
    ),
    "bulkaction.given.recipient": "name country method account provider details",
    "bulkaction.included": "count amounts oldest",
    "mapping.settings": (
        "name columns headings signs fees date_order decimal_mark in_minor_units zone currency meanings ignored "
        "fee_phrases fees_come_back unpaid_is_free credits_are_targets is_report preset is_saved remarks"
    ),
    "signoff.figures": "zone cut_off balance gaps discrepancies payouts sides postings",
    "signoff.figures.sides": "ours causes ledger",
    "signoff.figures.sides.ledger": "flows days_uncovered causes",
    "signoff.figures.sides.ours": "out back",
    "signoff.figures.sides.ours.out": "count amount",
    "signoff.figures.sides.ours.back": "count amount",
    "signoff.figures.sides.ledger.flows": "out back",
    "signoff.figures.sides.ledger.flows.out": "count amount",
    "signoff.figures.sides.ledger.flows.back": "count amount",
    "signoff.figures.postings": "kinds ids late",
    "signoff.figures.postings.kinds": "kind debt recovered written_off",
    "signoff.figures.balance": (
        "opening carried_from moved late already_in_opening revised accounts statements counted_from moved_since "
        "began_on reclassified next_opening"
    ),
    "signoff.figures.balance.reclassified": "count amount",
    "signoff.figures.balance.moved": "count amount",
    "signoff.figures.balance.late": "count amount",
    "signoff.figures.balance.accounts": "account opening closing",
    "signoff.figures.balance.accounts.opening": "amount statement name",
    "signoff.figures.balance.accounts.closing": "amount statement name",
    "signoff.figures.gaps": "first last is_partial paid",
    "signoff.figures.gaps.paid": "count amount",
    "signoff.figures.discrepancies": "kinds oldest",
    "signoff.figures.discrepancies.kinds": "kind total closed_since recovered_since written_off_since",
    "signoff.figures.discrepancies.kinds.total": "count amount",
    "signoff.figures.discrepancies.oldest": "kind name address day amount",
    "signoff.figures.payouts": "kinds oldest",
    "signoff.figures.payouts.kinds": "kind total closed_since recovered_since written_off_since",
    "signoff.figures.payouts.kinds.total": "count amount",
    "signoff.figures.payouts.oldest": "kind name address day amount",
    "balance.answer": "code message verdict status body applies is_missed",
}


def keys_in(type_, path):
    """Each struct within the type, as its path and its keys."""
    if fields := getattr(type_, "fields", ()):
        yield path, {field.encode_name for field in fields}
    for field in fields:
        yield from keys_in(field.type, f"{path}.{field.encode_name}")
    inner = [getattr(type_, name, None) for name in ("item_type", "value_type")]
    for each in filter(None, [*inner, *getattr(type_, "types", ()), *getattr(type_, "item_types", ())]):
        yield from keys_in(each, path)


def test_every_stored_struct_keeps_its_keys():
    found = dict(pair for path, struct in ROOTS.items() for pair in keys_in(inspect.type_info(struct), path))
    pinned = {path: set(keys.split()) for path, keys in KEYS.items()}
    assert {path: found.get(path) for path in pinned} == pinned
    # A struct that is stored in several places is listed once.
    assert [path for path, keys in found.items() if keys not in pinned.values()] == []


def test_the_clocks_notes_and_rows_of_history_keep_their_order():
    """They are stored as arrays."""
    assert MachineNote.__struct_fields__ == ("monotonic", "at")
    assert " ".join(snapshot.HistoryRow.__struct_fields__) == KEYS["payout.transfers.evidence.history"]
