"""Where events are sent, and how far each has got."""

from enum import StrEnum

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from partners.models import ChangedAtField
from payouts.models.fields import UNCHECKED, InternalModel, choices
from payouts.models.payouts import Payout


class Endpoint(models.Model):
    """Another system's address. Only people change it, since each change goes in the audit log."""

    name = models.CharField(max_length=100, unique=True)
    url = models.CharField("address", max_length=500, help_text="HTTPS, or HTTP on loopback. No redirect is followed.")
    event_types = models.JSONField()
    max_in_flight = models.PositiveSmallIntegerField(
        "requests at once", default=100, validators=[MinValueValidator(1), MaxValueValidator(1000)]
    )
    enabled = models.BooleanField(default=True, help_text="While it is off its events wait, and none is lost.")
    encrypted_credentials = models.TextField(editable=False)  # its secrets
    rotated_at = models.DateTimeField(null=True, editable=False)
    changed_at = ChangedAtField(auto_now=True)

    class Meta:
        verbose_name = "webhook endpoint"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class EndpointCursor(InternalModel):
    """An endpoint's place in the feed, and the one worker that delivers to it."""

    endpoint = models.OneToOneField(Endpoint, models.CASCADE, primary_key=True)
    cursor = models.TextField()
    holder = models.UUIDField(null=True)
    held_until = models.DateTimeField(null=True)

    class Meta(InternalModel.Meta):
        db_table = "payouts_bookmark"

    def __str__(self) -> str:
        return self.cursor


class WebhookState(StrEnum):
    WAITING = "waiting"  # for its first try
    RETRYING = "retrying"  # after a failure, or because a person asked
    DELIVERED = "delivered"
    STOPPED = "stopped"  # by a person


UNDELIVERED = (WebhookState.WAITING, WebhookState.RETRYING)


class Webhook(InternalModel):
    """One event for one endpoint. Its id tells when it was queued."""

    id = models.UUIDField(primary_key=True)
    endpoint = models.ForeignKey(Endpoint, models.DO_NOTHING, related_name="webhooks", **UNCHECKED)
    payout = models.ForeignKey(Payout, models.DO_NOTHING, related_name="webhooks", **UNCHECKED)
    sequence = models.IntegerField()
    event_id = models.TextField()
    type = models.TextField()
    state = models.TextField(choices=choices(WebhookState), db_default=WebhookState.WAITING.value)
    tries = models.IntegerField(db_default=0)
    tried_at = models.DateTimeField(null=True)
    status = models.SmallIntegerField(null=True)
    error = models.TextField(db_default="")
    failing_since = models.DateTimeField(null=True)
    retry_at = models.DateTimeField(null=True)

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["payout", "sequence", "endpoint"], name="one_webhook")]
        indexes = [
            models.Index(fields=["endpoint", "id"], name="webhooks_by_endpoint"),
            models.Index(fields=["endpoint", "state", "id"], name="webhooks_by_state"),
            models.Index(fields=["state", "id"], condition=~Q(state="delivered"), name="undelivered_webhooks"),
            models.Index(fields=["endpoint", "retry_at"], condition=Q(state="retrying"), name="retry_lane"),
        ]
