"""What workers share of each partner: its throttle, callbacks, float, and the calls that are about no payout."""

from django.contrib.postgres.indexes import HashIndex
from django.db import models

from partners.models import Partner
from payouts.models.fields import AmountField, InternalModel, choices
from payouts.policy.canaries import CanaryOutcome

_UNSIGNED = models.Q(authenticated=False)


class BreakerState(models.TextChoices):
    CLOSED = "closed"
    OPEN = "open"
    TRIAL = "trial"  # a check was answered, and sends go one at a time


class PartnerThrottle(InternalModel):
    """A partner's rate limits and circuit breaker, which hold across all workers."""

    partner = models.OneToOneField(Partner, models.CASCADE, primary_key=True, related_name="throttle")
    holders = models.JSONField(default=dict)  # each worker's calls in flight
    next_call_at = models.DateTimeField(null=True)  # by max_per_second
    wait_until = models.DateTimeField(null=True)  # by the partner's own request
    breaker = models.TextField(choices=BreakerState, default=BreakerState.CLOSED)
    run = models.IntegerField(default=0)  # bad sends in a row or, on trial, good ones
    probes = models.IntegerField(default=0)
    probe_at = models.DateTimeField(null=True)

    class Meta(InternalModel.Meta):
        db_table = "payouts_gate"


class FloatHold(InternalModel):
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
    is_suspected = models.BooleanField(db_default=False)  # nothing has said that it is dry, so the balance decides

    # With no balance to go by:
    opened_at = models.DateTimeField(null=True)
    look_at = models.DateTimeField(null=True)  # when the trial is next advanced
    trying = models.JSONField(db_default=[])  # the ids of the payouts that are on trial
    tried_at = models.DateTimeField(null=True)
    refuses_until = models.DateTimeField(null=True)  # until then, only payouts smaller than `needed` are tried
    fails_later = models.BooleanField(db_default=False)  # the partner takes a transfer before it looks at the float

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["partner", "country", "currency"], name="one_hold_per_wallet")]

    def __str__(self) -> str:
        return f"{self.partner_id} {self.currency}"


class StoredCallback(InternalModel):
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
    only_prompts = models.BooleanField(default=False, db_default=False)  # too many like it have been kept

    class Meta(InternalModel.Meta):
        indexes = [
            models.Index(fields=["partner", "received_at"], condition=_UNSIGNED, name="unsigned_by_age"),
            # A hash, since a stranger's reference may be too long for any other index.
            HashIndex(fields=["transfer_reference"], condition=_UNSIGNED, name="unsigned_by_transfer"),
        ]

    def __str__(self) -> str:
        return self.transfer_reference


class SettlerFallback(InternalModel):
    """How many replies the workers have stored by the slow path, for one cause."""

    cause = models.TextField(primary_key=True)
    count = models.BigIntegerField()


class Heartbeat(InternalModel):
    worker = models.TextField(primary_key=True)
    queue = models.TextField()
    at = models.DateTimeField()
    key = models.TextField(default="")  # the fingerprint of the one that it encrypts with


class Balance(InternalModel):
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

    class Meta(InternalModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["partner", "currency", "country"], name="one_balance_per_wallet")
        ]

    def __str__(self) -> str:
        return f"{self.partner_id} {self.currency} {self.country}".strip()


class ConnectionTest(InternalModel):
    """The latest test of whether a partner can be reached. Each step holds its answer, once it has one."""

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


class UsedCredentials(InternalModel):
    """Credentials that a partner has been called with."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_column="partner", db_index=False, related_name="+")
    fingerprint = models.TextField()
    since = models.DateTimeField()

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["partner", "fingerprint"], name="credentials_are_noted_once")]

    def __str__(self) -> str:
        return self.fingerprint


class CanaryCheck(InternalModel):
    """A check of a transfer that the partner is known to have. `CanaryRow` explains the fields that ask for it."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_column="partner", db_index=False, related_name="+")
    key = models.TextField()
    due_at = models.DateTimeField(null=True)  # null once it is found
    near = models.DateTimeField()
    credentials = models.TextField()
    sent_with = models.TextField()
    sent_before = models.DateTimeField(null=True)
    watched = models.BooleanField(null=True)
    age_days = models.IntegerField()

    reference = models.TextField(db_default="")  # of the transfer that was last asked for
    asked_at = models.DateTimeField(null=True)
    tries = models.IntegerField(db_default=0)
    outcome = models.TextField(null=True, choices=choices(CanaryOutcome))

    class Meta(InternalModel.Meta):
        db_table = "payouts_witness"
        constraints = [models.UniqueConstraint(fields=["partner", "key"], name="one_witness_per_key")]

    def __str__(self) -> str:
        return self.key


class Rereading(InternalModel):
    """How far a partner's waiting payouts have been re-read since its own rules last changed."""

    partner = models.OneToOneField(Partner, models.CASCADE, primary_key=True, related_name="rereading")
    rules = models.JSONField()  # their ids, in order
    since = models.DateTimeField()
    due_at = models.DateTimeField(null=True)  # of the pass that is under way or next
    after = models.UUIDField(null=True)  # the last payout that this pass has done
