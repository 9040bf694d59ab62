from django.db import models

from partners.models import Partner


class Rereading(models.Model):
    """How far a partner's waiting payouts have been re-read since its own rules last changed."""

    partner = models.OneToOneField(Partner, models.CASCADE, primary_key=True, related_name="rereading")
    rules = models.JSONField()  # their ids, in order
    since = models.DateTimeField()
    due_at = models.DateTimeField(null=True)  # of the pass that is under way or next
    after = models.UUIDField(null=True)  # the last payout that this pass has done

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.partner_id
