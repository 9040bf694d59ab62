"""What may be ordered without a person's approval."""

from decimal import Decimal

from django.db import models

from partners.codes import money_words
from payouts.models.access import ApiKey
from payouts.models.fields import AmountField


class Ceiling(models.Model):
    currency = models.CharField(max_length=3, unique=True)
    amount = AmountField[Decimal, Decimal]()

    class Meta:
        ordering = ["currency"]

    def __str__(self) -> str:
        return money_words(self.amount, self.currency)


class DailyTotal(models.Model):
    key = models.ForeignKey(ApiKey, models.CASCADE, related_name="daily_totals", verbose_name="API key", db_index=False)
    currency = models.CharField(max_length=3)
    amount = AmountField[Decimal, Decimal]()

    class Meta:
        ordering = ["key__name", "currency"]
        constraints = [models.UniqueConstraint(fields=["key", "currency"], name="one_daily_total")]

    def __str__(self) -> str:
        return f"{money_words(self.amount, self.currency)} a day for {self.key}"


class DaysOrders(models.Model):
    """What has counted towards a daily total. It is kept apart, since every change of a limit is logged."""

    limit = models.OneToOneField(DailyTotal, models.CASCADE, primary_key=True, related_name="ordered")
    day = models.DateField()
    amount = AmountField[Decimal, Decimal]()

    class Meta:
        db_table = "payouts_daysorders"
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.amount} on {self.day}"
