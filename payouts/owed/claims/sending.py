"""Marking a claim as sent, which freezes its letter and its sheet. We send nothing: a person does."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from payouts.base import clock
from payouts.base.periods import day_in_words
from payouts.jobs import worklist
from payouts.jobs.scheduler import Job
from payouts.models import Claim, Company, Discrepancy
from payouts.owed.claims import actions, company, figures, sheet
from payouts.owed.claims.letter import write_letter
from payouts.policy.facts import NotAllowedError
from payouts.store import db, files

MAX_LINES_AT_ONCE = 10_000  # in a web request. A worker writes a longer sheet.
DAYS_TO_REPLY, DAYS_TO_REPLY_TO_RECALL = 14, 2  # money in a wrong account is soon spent
NOTHING_OWED = "Nothing in it is owed any more."

_STORE_AMOUNTS = """
    UPDATE payouts_claimitem AS i SET at_stake = r.at_stake, amount = r.amount
    FROM unnest($2::bigint[], $3::numeric[], $4::numeric[]) AS r(finding, at_stake, amount)
    WHERE i.claim_id = $1 AND i.finding_id = r.finding
"""


def usual_reply_by(claim: Claim) -> date:
    return timezone.localdate(clock.now()) + timedelta(DAYS_TO_REPLY_TO_RECALL if claim.recall_id else DAYS_TO_REPLY)


def open_findings(claim: Claim) -> list[Discrepancy]:
    """What a draft would ask for now, in the order of its sheet."""
    return list(figures.still_owed(claim).select_related("fees").order_by("currency", "kind", "day", "id"))


def version_token(findings: list[Discrepancy]) -> str:
    """Changes with what a draft asks for, so that nobody sends what they have not seen."""
    return f"{hash(tuple((each.id, each.open_amount) for each in findings)):x}"


def draft_lines(claim: Claim) -> sheet.SheetLines:
    if claim.cancelled_at or not (findings := open_findings(claim)):
        raise NotAllowedError(f"{claim} has no letter and no sheet. {NOTHING_OWED}")
    return sheet.SheetLines(claim.partner, findings)


def draft_letter(claim: Claim) -> str:
    return write_letter(claim, _company(claim), draft_lines(claim), usual_reply_by(claim), is_draft=True)


def draft_sheet(claim: Claim, extension: str) -> bytes:
    lines = draft_lines(claim)
    if sheet.size_of(lines.findings) > MAX_LINES_AT_ONCE:
        raise NotAllowedError("Its sheet is too long to preview. It is written when you mark the claim as sent.")
    with sheet.written(lines) as paths:
        return paths[extension].read_bytes()


def mark_as_sent(claim: Claim, *, reply_by: date, ticket: str = "", seen: str | None = None, by: User | str) -> None:
    """Reloads the claim. If its sheet is long, it is not sent until a worker, or `finish`, has written that."""
    with transaction.atomic():
        stored = actions.locked(claim)
        if stored.sent_at or stored.sending_by:
            raise NotAllowedError("Nothing was done. It is marked as sent already.")
        _company(claim)
        if not (findings := open_findings(claim)):
            raise NotAllowedError(f"Nothing was done. {NOTHING_OWED}")
        if seen not in (None, version_token(findings)):
            raise NotAllowedError("Nothing was done. The claim has changed since it was shown. Look at it again.")
        Claim.objects.filter(pk=claim.pk).update(sending_by=str(by), reply_by=reply_by, ticket=ticket or stored.ticket)
    claim.refresh_from_db()
    _BEING_SENT.start(claim, at_once=sheet.size_of(findings) <= MAX_LINES_AT_ONCE)


def finish(claim: Claim) -> None:
    """For a command, which has no worker to wait for."""
    for _ in range(worklist.MAX_TRIES):
        with _BEING_SENT.locked(claim, wait_seconds=float("inf")) as is_due:
            if not is_due or _try_to_freeze(claim):
                return


def freeze_claims() -> None:
    _BEING_SENT.run()


def _step(claim: Claim) -> None:
    if not _try_to_freeze(claim):
        raise worklist.TryLaterError


_BEING_SENT = worklist.Worklist(
    job=Job.FREEZE_CLAIMS,
    due=Claim.objects.filter(sending_by__gt=""),
    step=_step,
    lock=lambda claim: ("claims", str(claim.pk)),
)


def _try_to_freeze(claim: Claim) -> bool:
    """False if a finding changed while its sheet was being written."""
    with worklist.giving_up_on_error(claim, lambda: _give_up(claim, worklist.HIT_A_BUG)):
        if findings := open_findings(claim):
            return _freeze(claim, findings)
        _give_up(claim, NOTHING_OWED)
    return True


def _freeze(claim: Claim, findings: list[Discrepancy]) -> bool:
    assert claim.reply_by
    lines, by = sheet.SheetLines(claim.partner, findings), claim.sending_by
    letter = write_letter(claim, _company(claim), lines, claim.reply_by, is_draft=False)
    with sheet.written(lines) as paths:
        kept = {extension: files.keep(path.name, _pieces(path)) for extension, path in paths.items()}
    ids = [each.id for each in findings]
    with transaction.atomic():
        is_due = Claim.objects.select_for_update(no_key=True).filter(pk=claim.pk, sending_by=by).exists()
        list(Discrepancy.objects.select_for_update(no_key=True).filter(id__in=ids).order_by("id").values("id"))
        if not is_due or version_token(open_findings(claim)) != version_token(findings):
            return False
        claim.items.exclude(finding__in=ids).delete()
        amounts = [each.owed_amount for each in findings], [each.open_amount for each in findings]
        db.execute(_STORE_AMOUNTS, [claim.pk, ids, *amounts])
        claim.sent_at, claim.sending_by, claim.chase_on, claim.letter = clock.now(), "", claim.reply_by, letter
        claim.files = {extension: str(file.id) for extension, file in kept.items()}
        claim.save(update_fields=["sent_at", "sending_by", "chase_on", "letter", "files"])
        actions.record(claim, by, "marked_as_sent", f"It asks for an answer by {day_in_words(claim.reply_by)}.")
    return True


def _give_up(claim: Claim, why: str) -> None:
    if Claim.objects.filter(pk=claim.pk, sending_by__gt="").update(sending_by="", reply_by=None):
        actions.record(claim, "Payout Desk", "not_sent", why)
    claim.refresh_from_db()


def _company(claim: Claim) -> Company:
    if found := company.known_to(claim.partner_id):
        return found
    raise NotAllowedError("The letter names your company. Give its details first.")


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(files.PART_BYTES), b"")
