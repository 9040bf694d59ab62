"""Checks canaries. A canary is a transfer that the partner is known to have.

After a change of credentials, or for an old transfer, a "not found" is believed only once a canary has been found.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from partners.profiles import Profile
from partners.readings import CallKind, Verdict
from partners.repointing import account_fingerprint
from partners.rules import Response
from payouts.base import clock
from payouts.base.ids import first_id
from payouts.models import CanaryCheck, UsedCredentials
from payouts.policy.canaries import CanaryHistory, CanaryOutcome
from payouts.policy.replies import ACKNOWLEDGING
from payouts.store import db
from payouts.store.registry import PartnerRegistry, load_registry

CANDIDATES = 3  # on each side. They are taken in turn, since the partner may have lost any one of them
NEIGHBOURS = 5000  # the payouts on each side that are looked through for them
FIRST_WAIT = timedelta(seconds=5)  # doubled after each try
LONGEST_WAIT = timedelta(minutes=5)
MAX_TRIES = 300  # about a day. A payout that still needs it asks again.

# Of `partners_partner AS p`: when the next is due, and what the registry takes from them.
DUE_AT = "(SELECT min(due_at) FROM payouts_witness WHERE partner = p.slug)"
OUTCOMES = "(SELECT string_agg(id || outcome, '' ORDER BY id) FROM payouts_witness WHERE partner = p.slug)"

_CANDIDATES = f"""
    SELECT t.reference
    FROM (SELECT id FROM payouts_payout WHERE partner = $1 AND {{side}} LIMIT {NEIGHBOURS}) AS p,
        LATERAL (SELECT * FROM payouts_transfer WHERE payout_id = p.id AND partner = $1 OFFSET 0) AS t,
        coalesce(t.evidence #>> '{{{{sends,-1,credentials}}}}', '') AS sent_with
    WHERE t.evidence ? 'acknowledged_at' AND NOT t.evidence ? 'failed_at'
        AND CASE WHEN $3 = '' THEN t.opened_at < coalesce($4::timestamptz, 'infinity')
            ELSE sent_with = $3 OR (sent_with = '' AND t.opened_at < $4) END
    LIMIT {CANDIDATES}
"""


def load_for_calling() -> PartnerRegistry:
    """The registry, with the credentials that this process has. Each is put on record before its first call."""
    registry = load_registry()
    context = registry.context
    in_use = {slug: account_fingerprint(profile, context.installation) for slug, profile in registry.profiles.items()}
    histories = {slug: context.canaries.get(slug) or CanaryHistory() for slug in in_use}
    new = [
        UsedCredentials(partner_id=slug, fingerprint=each, since=clock.now())
        for slug, each in in_use.items()
        if each and each not in dict(histories[slug].credentials)
    ]
    if new:
        UsedCredentials.objects.bulk_create(new, ignore_conflicts=True)
        return load_for_calling()
    histories = {slug: replace(history, in_use=in_use[slug]) for slug, history in histories.items()}
    return registry._replace(context=replace(context, canaries=histories))


def claim(profile: Profile, credentials: str, now: datetime) -> CanaryCheck | None:
    """The partner's throttle is locked. One that wants other credentials is left for a worker that has them."""
    due = CanaryCheck.objects.filter(partner=profile.slug, due_at__lte=now)
    for canary in due.select_for_update(skip_locked=True):
        if canary.tries >= MAX_TRIES:
            canary.delete()
            continue
        is_ours = canary.credentials in ("", credentials) and not profile.has_checks_stopped
        canary.due_at = now + min(FIRST_WAIT * 2 ** min(canary.tries * is_ours, 10), LONGEST_WAIT)
        if references := _candidates(canary) if is_ours else []:
            if canary.asked_at and canary.outcome is None:
                canary.outcome = CanaryOutcome.UNANSWERED
            canary.reference, canary.asked_at = references[canary.tries % len(references)], now
            if canary.outcome == CanaryOutcome.NONE_KNOWN:
                canary.outcome = None
        elif is_ours:
            canary.outcome = CanaryOutcome.NONE_KNOWN
        canary.tries += 1
        canary.save()
        if references:
            return canary
    return None


def apply_callback(profile: Profile, about: str, response: Response) -> None:
    canary_id, _, reference = about.partition("/")
    record(int(canary_id), profile.read(CallKind.CHECK, response, reference).verdict)


def record(canary_id: int, verdict: Verdict) -> None:
    canary = CanaryCheck.objects.filter(id=canary_id).exclude(outcome=CanaryOutcome.FOUND)
    if verdict in ACKNOWLEDGING:
        canary.update(outcome=CanaryOutcome.FOUND, due_at=None)
    elif verdict is Verdict.NOT_FOUND:
        canary.update(outcome=CanaryOutcome.MISSING)
    elif verdict is not Verdict.ASKED:
        canary.filter(outcome=None).update(outcome=CanaryOutcome.UNANSWERED)


def _candidates(canary: CanaryCheck) -> list[str]:
    """The nearest before, and then the nearest after."""
    kind = {None: "", True: "watched AND", False: "NOT watched AND"}[canary.watched]
    given = [canary.partner_id, first_id(canary.near), canary.sent_with, canary.sent_before]
    sides = (f"{kind} id < $2 ORDER BY id DESC", f"{kind} id >= $2 ORDER BY id")
    return [reference for side in sides for (reference,) in db.execute(_CANDIDATES.format(side=side), given)]
