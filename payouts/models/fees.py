"""What checking fees against tariffs has found, and the service credits that are a share of those fees."""

from decimal import Decimal
from enum import StrEnum

from django.db import models

from partners.models import Partner
from partners.prices import percent_words
from payouts.models.discrepancies import Discrepancy
from payouts.models.fields import UNCHECKED, AmountField, InternalModel, choices
from payouts.models.payouts import Payout
from payouts.models.sla import SlaReport
from payouts.models.statements import Statement

NOT_GIVEN_BACK = models.Sum(models.F("excess") - models.F("refunded"), output_field=AmountField())  # of `FeeLine`s


class FeeCause(StrEnum):
    RATE = "rate"
    FAILURE = "failure"  # a fee on a payout that failed or was returned
    SECOND_PAYMENT = "second_payment"


class FeeStatus(models.TextChoices):
    CHECKED = "checked", "Checked against a tariff"
    NO_TARIFF = "no_tariff", "No tariff covers the payout"
    BEYOND_BANDS = "beyond_bands", "The amount is beyond the tariff's last band"
    OTHER_CURRENCY = "other_currency", "The fee is in another currency than the payout"
    NO_PAYOUT = "no_payout", "The fee names no payout of ours"


class FeeFinding(InternalModel):
    """What the lines of a `fee_overcharged` or `fee_undercharged` discrepancy have in common."""

    finding = models.OneToOneField(Discrepancy, models.CASCADE, primary_key=True, related_name="fees")
    tariff = models.TextField()  # its name, which outlasts a correction
    terms = models.TextField()  # its price, in words
    cause = models.TextField(choices=choices(FeeCause))
    # What was charged in place of the tariff's percent or fixed fee, where one of the two explains every line.
    percent = AmountField(null=True)
    fixed = AmountField(null=True)
    # Of the lines that have an excess.
    first_day = models.DateField()
    last_day = models.DateField()


class FeeLine(InternalModel):
    """The fees of one transfer. A finding's amount is the sum of its lines' `excess`."""

    finding = models.ForeignKey(Discrepancy, models.DO_NOTHING, related_name="fee_lines", **UNCHECKED)
    payout = models.ForeignKey(Payout, models.DO_NOTHING, related_name="fee_lines", **UNCHECKED)
    transfer_number = models.IntegerField()
    day = models.DateField()  # of the payment, which decides the tariff
    # Where its last fee is.
    statement = models.ForeignKey(Statement, models.DO_NOTHING, related_name="fee_lines", **UNCHECKED)
    row = models.IntegerField()
    amount = AmountField()  # that the fee is worked out from
    charged = AmountField()
    allowed = AmountField()
    earlier = AmountField()  # of the difference, what earlier findings have already
    excess = AmountField()  # unsigned: the rest of the difference, less what has `lapsed`
    refunded = AmountField()  # of the excess, what statements have given back since it was claimed

    class Meta(InternalModel.Meta):
        indexes = [
            models.Index(fields=["finding", "day", "id"], name="fee_lines_by_finding"),
            models.Index(fields=["payout"], name="fee_lines_by_payout"),
            models.Index(fields=["statement", "finding"], name="fee_lines_by_statement"),
        ]

    @property
    def lapsed(self) -> Decimal:
        """What no longer holds since it was claimed, as a tariff was corrected or a statement withdrawn."""
        return Decimal(abs(self.charged - self.allowed) - self.earlier - self.excess)


class FeeSum(InternalModel):
    """A statement's fees, less those that it gives back, by the day of their payments."""

    statement = models.ForeignKey(Statement, models.CASCADE, related_name="fee_sums")
    day = models.DateField()
    currency = models.TextField()
    scope = models.TextField()  # the payouts' country, method and network, in words
    status = models.TextField(choices=FeeStatus)
    count = models.IntegerField()  # transfers, or the rows that name none
    amount = AmountField()
    samples = models.JSONField()  # with no tariff, some of the day's payouts, as "amount usual-fee count"


class RateChange(InternalModel):
    """A day from which payouts that have no tariff cost more, or less, than before."""

    partner = models.ForeignKey(Partner, models.CASCADE, db_column="partner", related_name="rate_changes")
    currency = models.TextField()
    scope = models.TextField()
    day = models.DateField()
    detail = models.TextField()


class ServiceCredit(InternalModel):
    """The working of an `sla_credit` discrepancy."""

    finding = models.OneToOneField(Discrepancy, models.CASCADE, primary_key=True, related_name="credit")
    partner = models.ForeignKey(Partner, models.PROTECT, db_column="partner", related_name="credits", db_index=False)
    month = models.DateField()  # its first day
    currency = models.TextField()
    report = models.ForeignKey(SlaReport, models.PROTECT, related_name="+", db_index=False)
    reason = models.TextField()  # the levels that were missed
    percent = AmountField()
    fees = AmountField()
    overcharged = AmountField()

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["partner", "month", "currency"], name="one_credit_a_month")]

    @property
    def share(self) -> str:
        return percent_words(self.percent)
