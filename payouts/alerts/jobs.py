from django.db.models import Exists, F, OuterRef, Q

from payouts import clock
from payouts.models import Alert, Payout, Transfer
from payouts.policy.states import AlertKind


def clear_ended_alerts() -> None:
    """Clears the alerts whose cause is plainly over. The others wait for a person."""
    overdue = Transfer.objects.filter(partner=OuterRef("partner"), payout__in=Payout.objects.filter(overdue=True))
    resumed = Q(kind=AlertKind.AUTH, partner__paused=False, partner__changed_at__gt=F("opened_at"))
    caught_up = Q(~Exists(overdue), kind=AlertKind.OVERDUE)
    Alert.objects.filter(resumed | caught_up, cleared_at=None).update(cleared_at=clock.now())
