"""The company's own ledger, as far as it is about payouts, and how far it has been matched with them."""

from decimal import Decimal

from django.contrib.postgres.indexes import BrinIndex
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from payouts.models.fields import AmountField, InternalModel, choices
from payouts.policy.ledger import EntryType

FROM_THE_API = 0  # as a source. Each request has a number below this one, and a file has its import's id.
DEFAULT_LAG_DAYS, MAX_LAG_DAYS = 3, 90
MAX_FEE_PERCENT = 50  # so that a second charge is never taken for a fee


class LedgerEntry(InternalModel):
    """It names its payout only by reference, so that either may arrive first."""

    pk = models.CompositePrimaryKey("reference", "source", "row")
    reference = models.TextField(db_collation="C")
    source = models.IntegerField()
    row = models.IntegerField()
    type = models.TextField(choices=choices(EntryType))
    amount = AmountField()  # below zero, it reverses that much of an entry of the same type
    currency = models.TextField()
    day = models.DateField()
    at = models.DateTimeField(null=True)
    own_id = models.TextField(null=True, db_collation="C")  # the ledger's
    description = models.TextField(null=True)
    # A repeat of another source's entry does not. It is kept, to count if that source is withdrawn.
    counts = models.BooleanField()

    class Meta(InternalModel.Meta):
        indexes = [
            models.Index(fields=["own_id"], condition=Q(own_id__isnull=False), name="entries_by_own_id"),
            BrinIndex(fields=["source"], autosummarize=True, name="entries_by_source"),
        ]

    @property
    def import_id(self) -> int | None:
        return self.source if self.source > FROM_THE_API else None


class LedgerDay(InternalModel):
    """How many charges a file, or the API, has on a day. That shows which days the ledger covers."""

    pk = models.CompositePrimaryKey("source", "day")
    source = models.IntegerField()
    day = models.DateField()
    charges = models.IntegerField()  # less those that were reversed


class LedgerSum(InternalModel):
    """What the ledger has for the payouts that were made in one quarter of an hour. It may be a minute behind."""

    start = models.DateTimeField(db_index=True)
    partner = models.TextField(null=True)
    currency = models.TextField()  # the payouts'
    ledger_currency = models.TextField()
    charges = models.IntegerField()  # payouts that were charged for
    charged = AmountField()
    refunds = models.IntegerField()
    refunded = AmountField()


class LedgerMark(InternalModel):
    """A reference to match again: at once where something has changed, or else when its lag runs out."""

    reference = models.TextField(db_collation="C")
    due_at = models.DateTimeField(db_index=True)

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["reference", "due_at"], name="one_ledger_mark")]


class LedgerProgress(InternalModel):
    """One row, which is written only under the matching's lock."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    feed_position = models.BigIntegerField(null=True)  # payouts' changes before it have been followed
    basis = models.JSONField(default=dict)  # what the findings rest on, besides entries and payouts
    covered = models.JSONField(default=list)  # the days that were taken as covered
    unsummed = models.JSONField(default=list)  # the days whose sums are out of date
    summed_at = models.DateTimeField(null=True)


class LedgerSettings(models.Model):
    """One row, once an administrator has changed anything."""

    id = models.SmallIntegerField(primary_key=True, default=1, editable=False)
    lag_days = models.PositiveSmallIntegerField(
        "Days that the ledger may lag",
        default=DEFAULT_LAG_DAYS,
        validators=[MaxValueValidator(MAX_LAG_DAYS)],
        help_text="A refund, a charge or a payout is reported as missing only after this long.",
    )
    fee_percent = models.DecimalField(
        "Your fee in a charge, in per cent",
        max_digits=4,
        decimal_places=2,
        default=Decimal(),
        validators=[MinValueValidator(0), MaxValueValidator(MAX_FEE_PERCENT)],
        help_text="If your charges include your fee, give the largest. A charge may exceed its payout by that.",
    )

    class Meta:
        default_permissions = ["view", "change"]
        verbose_name = verbose_name_plural = "ledger settings"

    def __str__(self) -> str:
        return "Ledger settings"
