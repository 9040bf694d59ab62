"""Partners' statements, their lines, and the months that were signed off."""

from decimal import Decimal

from django.db import models
from django.db.models import Q
from django.urls import reverse

from partners.models import Partner
from payouts.models.fields import UNCHECKED, AmountField, InternalModel, choices
from payouts.models.payouts import Payout
from payouts.models.uploads import Upload
from payouts.policy.states import UNBOOKED, LineKind, LineStatus

# Money in that is about no payout, and so may be what a claim asked for.
IS_CREDIT = (
    Q(payout=None, status__in=[LineStatus.RECORDED.value, LineStatus.UNKNOWN.value])
    & (Q(amount__gt=0) | Q(fee__lt=0))
    & ~Q(kind__in=[kind.value for kind in UNBOOKED])
)


class Statement(Upload):
    partner = models.ForeignKey(Partner, models.PROTECT, db_column="partner", related_name="statements")
    is_vouched_for = models.BooleanField(default=False)  # as this partner's, though it seemed not to be
    # The same file, as it was read with another mapping. Importing this one withdraws that one.
    replaces = models.ForeignKey("self", models.SET_NULL, null=True, related_name="replacements", db_index=False)
    is_fetched = models.BooleanField(db_default=False, default=False)  # from a source, so nobody is watching it
    archive = models.UUIDField(null=True)  # the same for all that came in one ZIP archive
    # A status report has statuses in place of lines, and no days. It is known to be one once it has been read.
    is_report = models.BooleanField(db_default=False, default=False)
    is_trusted = models.BooleanField(db_default=False, default=False)  # a report, whose rejections may fail payouts
    format = models.TextField(default="")
    layout = models.TextField(default="")
    fee_basis = models.TextField(db_default="", default="")  # a digest of what its fees were last checked against

    def __str__(self) -> str:
        return f"Statement {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("statement", args=[self.pk])

    @property
    def replaced(self) -> "Statement | None":
        """The earlier reading that this one is yet to take the place of."""
        return self.replaces if self.replaces and self.replaces.counts else None


class StatementSection(InternalModel):
    """One account in one currency, as one statement has it, with the lines that another had already."""

    statement = models.ForeignKey(Statement, models.CASCADE, related_name="sections")
    account = models.TextField()
    currency = models.TextField()
    since = models.DateTimeField(null=True)  # it lists all that moved from then to before `until`
    until = models.DateTimeField(null=True)
    opening = AmountField(null=True)
    closing = AmountField(null=True)
    has_payments = models.BooleanField(default=True)
    moved = AmountField()
    moved_by_month = models.JSONField()  # such as {"2026-03": "-120.5000"}

    class Meta(InternalModel.Meta):
        db_table = "payouts_section"

    def __str__(self) -> str:
        return f"{self.account} {self.currency}".strip()

    @property
    def difference(self) -> Decimal | None:
        """By how much its closing balance exceeds what its opening balance and its lines come to."""
        return None if self.opening is None or self.closing is None else self.closing - self.opening - self.moved


class StatementLine(InternalModel):
    """A movement, stored with the first statement that showed it. `reconcile.formats.contents` explains the fields."""

    pk = models.CompositePrimaryKey("statement_id", "number")
    statement = models.ForeignKey(Statement, models.DO_NOTHING, related_name="lines", **UNCHECKED)
    number = models.IntegerField()
    row = models.IntegerField()
    day = models.DateField()
    month = models.DateField()  # the first day of that of `day` or, if that was signed off, of the next open one
    at = models.DateTimeField(null=True)
    kind = models.TextField(choices=choices(LineKind))
    amount = AmountField()
    fee = AmountField()
    currency = models.TextField()
    sent_amount = AmountField(null=True)
    sent_currency = models.TextField(null=True)
    reference = models.TextField(null=True)
    other_reference = models.TextField(null=True)
    partner_reference = models.TextField(null=True)
    linked_reference = models.TextField(null=True)
    account = models.TextField(null=True)
    text = models.TextField(null=True)
    our_account = models.TextField(null=True)
    entry_amount = AmountField(null=True)
    entry_reference = models.TextField(null=True)
    is_marked_return = models.BooleanField(null=True)  # by the file, and not taken for one by its reference alone

    status = models.TextField(choices=choices(LineStatus))
    payout = models.ForeignKey(Payout, models.DO_NOTHING, null=True, related_name="statement_lines", **UNCHECKED)
    transfer_number = models.IntegerField(null=True)
    is_other_account = models.BooleanField(default=False)  # than the transfer's
    sent_month = models.DateField(null=True)  # in which the transfer began, if that is not the month of `day`

    class Meta(InternalModel.Meta):
        db_table = "payouts_line"
        indexes = [
            models.Index(fields=["payout"], condition=Q(payout__isnull=False), name="lines_by_payout"),
            models.Index(fields=["statement", "day"], condition=IS_CREDIT, name="credits"),
            models.Index(
                fields=["status", "statement", "number"], condition=~Q(status="matched"), name="lines_not_matched"
            ),
        ]


class LineSum(InternalModel):
    """Rows are only added: a line that changes is taken away in one, and put back in another."""

    statement = models.ForeignKey(Statement, models.CASCADE, related_name="sums")
    day = models.DateField()
    month = models.DateField()
    currency = models.TextField()
    kind = models.TextField(choices=choices(LineKind))
    status = models.TextField(choices=choices(LineStatus))
    count = models.IntegerField()
    amount = AmountField()
    fee = AmountField()
    sent_month = models.DateField(null=True)
    # Where the recipients got another currency than the account's. The amount has the lines' sign.
    sent_currency = models.TextField(null=True)
    sent_amount = AmountField(db_default=0)


class SignOff(InternalModel):
    """A month as it was signed off. The database refuses to change or remove one."""

    partner = models.ForeignKey(Partner, models.PROTECT, db_column="partner", related_name="sign_offs", db_index=False)
    currency = models.TextField()
    month = models.DateField()  # its first day
    signed_at = models.DateTimeField()
    signed_by = models.TextField()
    note = models.TextField()
    figures = models.JSONField()
    files = models.JSONField(null=True)  # its exports, once a job has made them

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["partner", "currency", "month"], name="one_sign_off")]

    def __str__(self) -> str:
        return f"{self.partner_id} {self.currency} {self.month:%Y-%m}"
