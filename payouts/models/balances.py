"""What partners are asked that is about no payout: their balances, and whether they can be reached."""

from django.db import models

from partners.models import Partner
from payouts.models.fields import AmountField


class Balance(models.Model):
    """A wallet's balance, and the asking for it. An answer is dated from its asking, however late it comes."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_column="partner", related_name="balances", db_index=False)
    currency = models.TextField()
    country = models.TextField()  # empty where the partner has one balance for all countries
    asked_for = models.TextField()  # the country that the request names
    created_at = models.DateTimeField()

    due_at = models.DateTimeField()
    asked_at = models.DateTimeField(null=True)
    calling_until = models.DateTimeField(null=True)  # a worker's lease
    answer_by = models.DateTimeField(null=True)  # while the last asking has no answer

    amount = AmountField(null=True)
    amount_at = models.DateTimeField(null=True)
    answer = models.JSONField(null=True)  # the latest, which may be an error
    answer_at = models.DateTimeField(null=True)

    turned_at = models.DateTimeField(null=True)  # since when it has looked otherwise than its alert says

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["partner", "currency", "country"], name="one_balance_per_wallet")
        ]

    def __str__(self) -> str:
        return f"{self.partner_id} {self.currency} {self.country}".strip()


class ConnectionTest(models.Model):
    """A partner's latest. Each step holds its answer, once it has one."""

    partner = models.OneToOneField(Partner, models.CASCADE, primary_key=True, db_column="partner", related_name="+")
    reference = models.UUIDField()  # made up, so the partner has no such transfer
    requested_at = models.DateTimeField()
    requested_by = models.TextField()
    began_at = models.DateTimeField(null=True)
    give_up_at = models.DateTimeField(null=True)

    credentials = models.JSONField(null=True)
    token = models.JSONField(null=True)
    status_check = models.JSONField(null=True)
    callback = models.JSONField(null=True)
    balances_at = models.DateTimeField(null=True)  # when it made them due

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.partner_id
