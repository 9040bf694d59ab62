"""What governs the traffic with each partner, across all workers."""

from django.db import models

from partners.models import Partner
from payouts.models.fields import AmountField


class Breaker(models.TextChoices):
    CLOSED = "closed"
    OPEN = "open"
    TRIAL = "trial"  # a check was answered, and sends go one at a time


class Gate(models.Model):
    partner = models.OneToOneField(Partner, models.CASCADE, primary_key=True, related_name="throttle")
    holders = models.JSONField(default=dict)  # each worker's calls in flight
    next_call_at = models.DateTimeField(null=True)  # by max_per_second
    wait_until = models.DateTimeField(null=True)  # by the partner's own request
    breaker = models.TextField(choices=Breaker, default=Breaker.CLOSED)
    run = models.IntegerField(default=0)  # bad sends in a row or, on trial, good ones
    probes = models.IntegerField(default=0)
    probe_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "payouts_gate"
        default_permissions = ()

    def __str__(self) -> str:
        return self.partner_id


class FloatHold(models.Model):
    """A wallet that may have run dry. Its payouts wait, except those that its balance covers and those on trial."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_column="partner", related_name="float_holds")
    country = models.TextField()  # empty for all that share the balance
    currency = models.TextField()
    needed = AmountField()  # the amount that was last refused
    balance = AmountField(null=True)  # null unless it can be read, and explains the refusal
    covered_to = models.UUIDField(null=True)  # it covers those up to this one, except any that is larger than it
    check_at = models.DateTimeField()  # a balance that was asked for before this, or a send, says nothing of it
    is_asked = models.BooleanField(db_default=False)
    topped_up = models.BooleanField(db_default=False)  # a person says so, and the balance has yet to be asked

    # With no balance to go by:
    opened_at = models.DateTimeField(null=True)
    look_at = models.DateTimeField(null=True)  # when the trial is next advanced
    trying = models.JSONField(db_default=[])  # the ids of the payouts that are on trial
    tried_at = models.DateTimeField(null=True)
    refuses_until = models.DateTimeField(null=True)  # until then, only payouts smaller than `needed` are tried
    fails_later = models.BooleanField(db_default=False)  # the partner takes a transfer before it looks at the float

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["partner", "country", "currency"], name="one_hold_per_wallet")]

    def __str__(self) -> str:
        return f"{self.partner_id} {self.currency}"


class StoredCallback(models.Model):
    """A callback that has been answered, and has yet to be applied."""

    id = models.UUIDField(primary_key=True)
    partner = models.ForeignKey(Partner, models.CASCADE, db_index=False)
    purpose = models.TextField(db_default="")  # of its address, where that was not made for a transfer
    transfer_reference = models.TextField()
    authenticated = models.BooleanField()
    asked_at = models.DateTimeField(null=True)  # set where it is the answer to a check
    received_at = models.DateTimeField()
    body = models.BinaryField()
    apply_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.transfer_reference


class Heartbeat(models.Model):
    worker = models.TextField(primary_key=True)
    queue = models.TextField()
    at = models.DateTimeField()
    key = models.TextField(default="")  # the fingerprint of the one that it encrypts with

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.worker
