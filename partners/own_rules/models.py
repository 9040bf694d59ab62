import msgspec
from django.db import models

from partners.own_rules.written import Written


class OwnRule(models.Model):
    """Written only by `store_rules`, after `RuleForm` has passed it."""

    partner = models.ForeignKey("partners.Partner", models.CASCADE, related_name="rules")
    position = models.PositiveSmallIntegerField()  # among the partner's rules for its kind of call
    kind = models.TextField()
    statuses = models.TextField()
    equals = models.JSONField()
    contains = models.JSONField()
    text = models.TextField()
    verdict = models.TextField()
    code = models.TextField(null=True)
    delay_seconds = models.FloatField(null=True)
    read_twice = models.BooleanField()
    note = models.TextField()

    class Meta:
        default_permissions = ()
        ordering = ["position", "id"]

    def __str__(self) -> str:
        return self.written.compiled().name

    @property
    def written(self) -> Written:
        return msgspec.convert(self, Written, from_attributes=True)
