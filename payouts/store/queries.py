from django.db.models import QuerySet

from payouts.models import Payout
from payouts.policy.states import NOT_OVER


def awaiting_lookup() -> QuerySet[Payout]:
    return Payout.objects.filter(state__in=NOT_OVER, control__search__is_open=True)
