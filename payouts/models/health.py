"""Networks that are down behind a partner, or were."""

from django.db import models
from django.db.models import Q

from partners.models import Partner
from payouts.base.networks import PartnerNetwork
from payouts.models.fields import InternalModel


class NetworkOutage(InternalModel):
    """It stays open for a while after it has mended, so that a relapse is the same outage."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_column="partner", related_name="+", db_index=False)
    country = models.TextField()
    currency = models.TextField()
    method = models.TextField()
    provider = models.TextField()

    began_at = models.DateTimeField()
    down_at = models.DateTimeField()  # later than `began_at` after a relapse
    mended_at = models.DateTimeField(null=True, db_index=True)
    is_open = models.BooleanField(db_default=True)
    judged_until = models.DateTimeField()  # only attempts after this can mend it, or bring it back
    last_attempt_at = models.DateTimeField()
    cause = models.TextField(db_default="")
    fails_later = models.BooleanField(db_default=False)  # so an accepted send proves nothing
    has_alerted = models.BooleanField(db_default=False)

    hold_until = models.DateTimeField()  # until then its payouts wait, or go to another partner
    wants_trial = models.BooleanField(db_default=False)  # no payout waits, so new ones are routed here again
    trying = models.JSONField(db_default=[])  # the ids of the payouts that are on trial
    tried_at = models.DateTimeField()
    passed = models.IntegerField(db_default=0)  # payouts on trial that have got through, in a row

    class Meta(InternalModel.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=PartnerNetwork._fields, condition=Q(is_open=True), name="one_open_outage_per_network"
            )
        ]

    def __str__(self) -> str:
        return " ".join(self.key)

    @property
    def key(self) -> PartnerNetwork:
        return PartnerNetwork(self.partner_id, self.country, self.currency, self.method, self.provider)
