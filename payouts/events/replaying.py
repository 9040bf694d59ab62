"""What people can do to webhooks."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from payouts.audit import log as audit
from payouts.base import clock
from payouts.models import Webhook, WebhookState
from payouts.models.webhooks import UNDELIVERED
from payouts.policy.facts import NotAllowedError

MAX_AT_ONCE = 10_000  # changing more would hold the event feed back for too long


def replay(webhooks: QuerySet[Webhook], user: User, which: str) -> int:
    """Sends them again as soon as can be, with the same ids and bodies."""
    return _change(webhooks, user, "webhook.replayed", which, state=WebhookState.RETRYING, retry_at=clock.now())


def stop(webhooks: QuerySet[Webhook], user: User, which: str) -> int:
    """For events that an endpoint will never take. They can still be replayed."""
    undelivered = webhooks.filter(state__in=UNDELIVERED)
    return _change(undelivered, user, "webhook.stopped", which, state=WebhookState.STOPPED, failing_since=None)


@transaction.atomic
def _change(webhooks: QuerySet[Webhook], user: User, action: str, which: str, **values: object) -> int:
    # Waiting for the rows that a worker is recording could deadlock with it.
    free = webhooks.select_for_update(skip_locked=True)
    ids = list(free.order_by("-id").values_list("id", flat=True)[: MAX_AT_ONCE + 1])
    if len(ids) > MAX_AT_ONCE:
        raise NotAllowedError(f"Nothing was done, since more than {MAX_AT_ONCE:,} match. Narrow the filters.")
    if not (count := webhooks.filter(id__in=ids).update(**values)):
        raise NotAllowedError("Nothing was done, since it applies to none of them.")
    audit.record(user, action, f"{count:,} webhook{'' if count == 1 else 's'}", which)
    return count
