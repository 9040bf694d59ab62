"""What the SLA is read from. All but breakers' outages and reports can be rebuilt from the records."""

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.urls import reverse

from partners.models import Partner
from payouts.base.networks import NO_NETWORK
from payouts.models.fields import AmountField, InternalModel


class UncountedPayout(InternalModel):
    """A payout that has changed since it was last counted. The change itself writes this."""

    payout_id = models.UUIDField()
    at = models.DateTimeField(db_default=Now())

    class Meta(InternalModel.Meta):
        db_table = "payouts_uncounted"


class Counted(InternalModel):
    """What a payout has added to the sums, so that it can be taken out again, and found behind a figure."""

    payout_id = models.UUIDField()
    at = models.DateTimeField()
    partner = models.TextField(db_collation="C")
    country = models.TextField(db_collation="C")
    currency = models.TextField(db_collation="C")
    method = models.TextField(db_collation="C")
    provider = models.TextField(db_collation="C", db_default=NO_NETWORK)  # in lower case

    class Meta(InternalModel.Meta):
        abstract = True


class CountedAttempt(Counted):
    pk = models.CompositePrimaryKey("payout_id", "id")
    id = models.UUIDField()  # the call's, if it has one
    transfer_number = models.IntegerField(null=True)  # where it has none
    code = models.TextField(db_collation="C")  # empty where nothing went wrong
    reply_ms = models.BigIntegerField(null=True)
    imported = models.BooleanField()

    class Meta(Counted.Meta):
        indexes = [
            models.Index(fields=["partner", "at"], name="attempts_by_time"),
            models.Index(fields=["partner", "code", "at"], condition=~Q(code=""), name="attempts_by_code"),
        ]


class CountedTransfer(Counted):
    pk = models.CompositePrimaryKey("payout_id", "number")
    number = models.IntegerField()
    outcome = models.TextField(db_collation="C")
    amount = AmountField()
    is_owed = models.BooleanField()
    final_ms = models.BigIntegerField(null=True)
    is_timed = models.BooleanField(db_default=True)  # or it had ended by `final_ms`, and nobody knows when
    went_unsure = models.BooleanField()
    unsure_ms = models.BigIntegerField(null=True)
    calls = models.JSONField()  # how many of each `kind:code`
    was_recalled = models.BooleanField(db_default=False)  # it came back because we asked

    class Meta(Counted.Meta):
        indexes = [
            models.Index(fields=["partner", "at"], name="transfers_by_time"),
            models.Index(fields=["partner", "at"], condition=Q(went_unsure=True), name="transfers_gone_unsure"),
            models.Index(fields=["partner", "outcome", "at"], condition=~Q(outcome="paid"), name="transfers_not_paid"),
            # For those that were open at a month's end.
            models.Index(
                fields=["partner", "at"],
                include=["payout_id", "currency", "amount", "final_ms", "outcome"],
                condition=Q(final_ms=None) | Q(final_ms__gte=3_600_000),
                name="slow_transfers",
            ),
        ]


class SlaSum(InternalModel):
    pk = models.CompositePrimaryKey(
        "measure", "span", "partner", "start", "country", "currency", "method", "provider", "key"
    )
    measure = models.TextField(db_collation="C")
    span = models.TextField(db_collation="C")
    partner = models.TextField(db_collation="C")
    start = models.DateTimeField()
    country = models.TextField(db_collation="C")
    currency = models.TextField(db_collation="C")
    method = models.TextField(db_collation="C")
    provider = models.TextField(db_collation="C", db_default=NO_NETWORK)  # in lower case
    key = models.TextField(db_collation="C")
    total = AmountField()

    VALUE_MEASURE = "value"  # transfers' amounts, by `outcome:currency`. The float's rate of spending is read from it.

    class Meta(InternalModel.Meta):
        db_table = "payouts_sum"


class SlaSumsState(InternalModel):
    """One row, which whoever changes the sums locks first."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    zone = models.TextField(default="UTC")
    summed_until = models.DateTimeField(null=True)  # set during a rebuild: the sums hold only before this
    # Set after an upgrade: payouts with lower ids may still be counted under no network.
    networks_from = models.UUIDField(null=True)

    class Meta(InternalModel.Meta):
        db_table = "payouts_sumsstate"


class Outage(InternalModel):
    partner = models.ForeignKey(Partner, models.CASCADE, db_column="partner", related_name="outages", db_index=False)
    by_breaker = models.BooleanField()  # otherwise it is a run of failed attempts
    began_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)

    class Meta(InternalModel.Meta):
        indexes = [models.Index(fields=["partner", "began_at"], name="outages_by_time")]

    def __str__(self) -> str:
        return f"{self.partner_id} {self.began_at}"


class SlaReport(InternalModel):
    """A partner's report as it was sent. The database refuses to change or remove one."""

    partner = models.ForeignKey(Partner, models.PROTECT, db_column="partner", related_name="reports")
    title = models.TextField()
    frozen_at = models.DateTimeField()
    frozen_by = models.TextField()
    html = models.TextField()
    files = models.JSONField()  # each table's CSV, by its name
    # Only a report of one whole month that is over, on all corridors, has these. Service credits rest on them.
    month = models.DateField(null=True)  # its first day
    attained = models.JSONField(null=True)  # by `SlaTarget`: how many were judged, and how many of those missed

    class Meta(InternalModel.Meta):
        db_table = "payouts_report"
        verbose_name = "report"

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("frozen_report", args=[self.id])
