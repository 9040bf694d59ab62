import uuid

from django.conf import settings
from django.db import models


class Installation(models.Model):
    """One row. Transfers' references are derived from its identity."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    identity = models.UUIDField(default=uuid.uuid4)
    paused = models.BooleanField(default=False)  # all sending, whatever each partner's own setting
    paused_reason = models.TextField(default="")
    two_people = models.BooleanField(default=True)
    waiver_asked_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    waiver_reason = models.TextField(default="")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return "Installation"


class ApiKey(models.Model):
    name = models.CharField(max_length=100)
    prefix = models.CharField(max_length=12)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    read_only = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "API key"
        default_permissions = ["view", "delete"]

    def __str__(self) -> str:
        return self.name
