"""Erasing payouts and people. Each step is a short transaction, and running it again finishes what was cut short."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from partners.credentials import seal, unseal
from payouts.audit import log as audit
from payouts.base import clock
from payouts.jobs.worklist import HIT_A_BUG, giving_up_on_error
from payouts.models import AuditEntry, Erasure, SavedView, SearchTerm
from payouts.personal_data import places
from payouts.personal_data.obstacles import ON_LEGAL_HOLD, KeptItem, kept_elsewhere, kept_payouts, reasons_to_keep
from payouts.personal_data.people import DataSubject, redactors_of
from payouts.personal_data.places import PLACES, Place
from payouts.policy.facts import NotAllowedError
from payouts.store import db
from payouts.store.accounts import lock_legal_holds

PAYOUTS_AT_ONCE = 100
WAIT_SECONDS = 600  # of a command, for an erasure that a worker is busy with
SEARCH_TERMS = "Search terms"

_LOCK = "SELECT FROM payouts_payout WHERE id = ANY($1::uuid[]) ORDER BY reference FOR NO KEY UPDATE"
# The new version makes whoever read the payout before read it again. The mark is what the database's guards ask for.
_MARK = """
    UPDATE payouts_payout SET version = version + 1, course = jsonb_build_object('erased_at', $2::timestamptz) || course
    WHERE id = ANY($1::uuid[])"""


class ErasureReport(NamedTuple):
    erased: dict[str, int]  # how many records, by their place's label
    kept: list[KeptItem]

    @classmethod
    def of(cls, erasure: Erasure) -> "ErasureReport":
        order = [*(place.label for place in PLACES), SEARCH_TERMS, *erasure.erased]
        counts = {label: erasure.erased[label] for label in order if label in erasure.erased}
        return cls(counts, [KeptItem(*each) for each in erasure.kept])


def preview(person: DataSubject) -> ErasureReport:
    """What erasing would do now."""
    return _work_through(person, None)


def ask(person: DataSubject, actor: str) -> Erasure:
    sealed = seal(f"{person.account}\n{person.name}")
    return Erasure.objects.create(
        pseudonym=person.pseudonym, sealed_account=sealed, asked_by=actor, asked_at=clock.now()
    )


def carry_out_erasures(wait_seconds: float = 0) -> None:
    waiting = Erasure.objects.filter(finished_at=None).order_by("pk")
    if not waiting.exists():
        return
    with db.session_lock("erasures", "", wait_seconds=wait_seconds) as is_free:
        for erasure in waiting if is_free else ():
            _carry_out(erasure)


@transaction.atomic
def erase_payouts(payout_ids: Sequence[UUID], *, dry_run: bool = False) -> tuple[Counter[str], dict[UUID, str]]:
    """Returns how many records lost something, and why each payout that was kept was."""
    if not dry_run:
        lock_legal_holds()
        db.execute(_LOCK, [list(payout_ids)])
    kept, counts = reasons_to_keep(payout_ids), Counter[str]()
    ids = [each for each in payout_ids if each not in kept]
    redactors, terms = redactors_of(ids), SearchTerm.objects.filter(payout__in=ids)
    if not dry_run:
        db.execute(_MARK, [ids, clock.now()])
    for place in PLACES:
        rows = places.rows_of(place, ids, lock=not dry_run)
        changes = places.changes_in(place, rows, lambda row: redactors[row.payout_id])
        counts[place.label] += len(changes)
        if not dry_run:
            places.write(place, changes)
    counts[SEARCH_TERMS] = terms.count() if dry_run else terms.delete()[0]
    return +counts, kept


def _carry_out(erasure: Erasure) -> None:
    with giving_up_on_error(erasure, lambda: _finish(erasure, HIT_A_BUG)):
        try:
            report = _work_through(DataSubject(*unseal(erasure.sealed_account).split("\n")), erasure)
        except NotAllowedError as error:
            _finish(erasure, str(error))
        else:
            erasure.erased, erasure.kept = report
            _finish(erasure)


@transaction.atomic
def _finish(erasure: Erasure, problem: str = "") -> None:
    erasure.finished_at, erasure.sealed_account, erasure.problem = clock.now(), "", problem
    erasure.save()
    counts = [f"{label}: {count:,}." for label, count in erasure.erased.items()]
    detail = problem or " ".join([*counts, f"Kept: {len(erasure.kept):,}."])
    audit.record(erasure.asked_by, f"personal_data.{'not_erased' if problem else 'erased'}", erasure.pseudonym, detail)


def _work_through(person: DataSubject, erasure: Erasure | None) -> ErasureReport:
    """Without an `erasure` it changes nothing. The payouts go last, since they are how we know the person's name."""
    if person.legal_holds():
        return ErasureReport({}, [KeptItem("Everything about this account", ON_LEGAL_HOLD)])
    elsewhere, counts, reasons = kept_elsewhere(person), Counter[str](), dict[UUID, str]()
    for place in PLACES:
        counts[place.label] += _erase_mentions(place, person, dry_run=not erasure)
    for start in range(0, len(person.payout_ids), PAYOUTS_AT_ONCE):
        ids = person.payout_ids[start : start + PAYOUTS_AT_ONCE]
        with transaction.atomic():
            erased, kept = erase_payouts(ids, dry_run=not erasure)
            if erasure:
                AuditEntry.objects.bulk_create(
                    audit.entry(erasure.asked_by, "personal_data.payout_erased", person.pseudonym, payout_id=str(each))
                    for each in ids
                    if each not in kept
                )
        counts += erased
        reasons |= kept
    in_order = {label: counts[label] for label in [*(place.label for place in PLACES), SEARCH_TERMS] if counts[label]}
    return ErasureReport(in_order, [*kept_payouts(person, reasons), *elsewhere])


def _erase_mentions(place: Place, person: DataSubject, *, dry_run: bool) -> int:
    pattern = person.redactor.pattern if place.is_free_text else person.number_pattern
    rows = places.mentions_in(place, pattern)
    if dry_run or not rows:
        return len(places.changes_in(place, rows, lambda row: person.redactor))
    with transaction.atomic():
        lock_legal_holds()
        if person.legal_holds():
            raise NotAllowedError("A legal hold was placed meanwhile, so erasing stopped.")
        changes = places.changes_in(place, places.locked_again(place, rows, pattern), lambda row: person.redactor)
        if place.model is SavedView:  # it would find nothing, and two might be left with one name
            db.execute("DELETE FROM payouts_savedview WHERE ctid = ANY($1::tid[])", [list(changes)])
        else:
            places.write(place, changes)
    return len(changes)
