from django.db import models


class Clock(models.Model):
    """The one row through which all processes keep the same time. Only `payouts.base.clock` writes it."""

    id = models.SmallIntegerField(primary_key=True)
    version = models.BigIntegerField()
    record = models.JSONField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return "The clock"
