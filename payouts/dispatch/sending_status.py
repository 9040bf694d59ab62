"""Whether we send through each partner now, and if not, why."""

from enum import Enum
from typing import Any

from django.db.models import Exists, OuterRef

from partners.models import Partner, Route
from partners.profiles import stock_adapter_of
from payouts.dispatch.floats.holds import dry_holds
from payouts.models import BreakerState, Installation, PartnerThrottle, Payout


class SendingStatus(Enum):
    """Where several hold, the first counts."""

    INVALID = "Settings are invalid", "failed", "Nothing is sent until an administrator corrects its settings."
    PAUSED = "Paused", "failed", "Nothing is sent through it until someone resumes it."
    WATCHED = "Watched only", "", "Your own system sends its payouts. We follow them, and send nothing."
    ALL_PAUSED = "All sending paused", "failed", "Nothing is sent until someone resumes all sending."
    DOWN = "Down", "unsure", "It is not answering. Sending resumes by itself once it answers a check."
    DRY = "Out of float", "failed", "Payouts that its float cannot pay are waiting for a top-up."
    RECOVERING = "Recovering", "pending", "It is answering again. We send one payout at a time until we are sure."
    SENDING = "Sending", "paid", "Its payouts are sent as they come in."

    def __init__(self, word: str, badge: str, meaning: str) -> None:
        self.word, self.badge, self.meaning = word, badge, meaning

    @property
    def is_watched(self) -> bool:
        return self is SendingStatus.WATCHED

    @property
    def is_stopped(self) -> bool:
        """Some of its payouts, or all, cannot go out."""
        return self not in (SendingStatus.WATCHED, SendingStatus.RECOVERING, SendingStatus.SENDING)


def sending_statuses(*slugs: str) -> dict[str, SendingStatus]:
    """Of these partners, or of all, in one query."""
    own = {"partner": OuterRef("slug")}
    partners = (Partner.objects.filter(slug__in=slugs) if slugs else Partner.objects).annotate(
        # A payout that was queued before its route was removed is still ours to send.
        sends=Exists(Route.objects.filter(**own)) | Exists(Payout.objects.filter(**own, send_at__isnull=False)),
        all_paused=Exists(Installation.objects.filter(paused=True)),
        breaker=PartnerThrottle.objects.filter(**own).values("breaker"),
        is_dry=Exists(dry_holds().filter(**own)),
    )
    return {partner.slug: _status_of(partner) for partner in partners}


def _status_of(partner: Any) -> SendingStatus:
    holds = {
        SendingStatus.INVALID: stock_adapter_of(partner).name != partner.adapter,
        SendingStatus.PAUSED: partner.paused,
        SendingStatus.WATCHED: not partner.sends,
        SendingStatus.ALL_PAUSED: partner.all_paused,
        SendingStatus.DOWN: partner.breaker == BreakerState.OPEN,
        SendingStatus.DRY: partner.is_dry,
        SendingStatus.RECOVERING: partner.breaker == BreakerState.TRIAL,
    }
    return next((each for each in SendingStatus if holds.get(each)), SendingStatus.SENDING)
