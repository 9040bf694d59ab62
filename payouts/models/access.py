"""Who may come in: API keys and their limits, roles, and signing in."""

from decimal import Decimal

from django.contrib.auth.models import Group, User
from django.contrib.postgres.fields import ArrayField
from django.db import models

from partners.codes import money_words
from payouts.models.fields import AmountField, InternalModel


class KeyScope(models.TextChoices):
    ORDER = "order", "Order payouts, and cancel them"
    OBSERVE = "observe", "Report what your own sender did, and supply its access tokens"
    STATEMENTS = "statements", "Upload statements, follow their import, and withdraw them"
    LEDGER = "ledger", "Send your ledger's entries"
    READ = "read", "Read everything, with names and accounts"
    METRICS = "metrics", "Read the metrics, which hold no name or account"


class ApiKey(models.Model):
    name = models.CharField(max_length=100)
    prefix = models.CharField(max_length=12)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    scopes = ArrayField(models.TextField(), default=list)
    # Who was shown it, and so may be ordering with it. None where a command made it.
    made_by = models.ForeignKey(User, models.SET_NULL, null=True, editable=False, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)
    suspended_at = models.DateTimeField(null=True, editable=False)  # by a restore, which may have undone its revoking

    class Meta:
        verbose_name = "API key"
        default_permissions = ["view", "add", "change"]

    def __str__(self) -> str:
        return self.name


class RoleDefaults(InternalModel):
    """The permissions that a role came with when it was last set up. Whatever else differs is someone's edit."""

    role = models.TextField(primary_key=True)
    permissions = ArrayField(models.TextField(), default=list)


class RoleDescription(InternalModel):
    """What a superuser has written of a role."""

    role = models.OneToOneField(Group, models.CASCADE, primary_key=True, related_name="written")
    text = models.TextField()


class SubmittedForm(InternalModel):
    """A form of the admin that has been carried out."""

    digest = models.TextField(primary_key=True)


class Ceiling(models.Model):
    """The most that one payout may be without a person's approval."""

    currency = models.CharField(max_length=3, unique=True)
    amount = AmountField[Decimal, Decimal]()

    class Meta:
        ordering = ["currency"]

    def __str__(self) -> str:
        return money_words(self.amount, self.currency)


class DailyTotal(models.Model):
    """The most that a key may order in a day without a person's approval."""

    key = models.ForeignKey(ApiKey, models.CASCADE, related_name="daily_totals", verbose_name="API key", db_index=False)
    currency = models.CharField(max_length=3)
    amount = AmountField[Decimal, Decimal]()

    class Meta:
        ordering = ["key__name", "currency"]
        constraints = [models.UniqueConstraint(fields=["key", "currency"], name="one_daily_total")]

    def __str__(self) -> str:
        return f"{money_words(self.amount, self.currency)} a day for {self.key}"


class DailyTotalUsage(InternalModel):
    """What has counted towards a daily total. It is kept apart, since every change of a limit is logged."""

    limit = models.OneToOneField(DailyTotal, models.CASCADE, primary_key=True, related_name="ordered")
    day = models.DateField()
    amount = AmountField[Decimal, Decimal]()

    class Meta(InternalModel.Meta):
        db_table = "payouts_daysorders"

    def __str__(self) -> str:
        return f"{self.amount} on {self.day}"


class Authenticator(InternalModel):
    """A user's app for two-step sign-in. It is stored once it has given a right code."""

    user = models.OneToOneField(User, models.CASCADE, related_name="authenticator")
    sealed_secret = models.TextField()
    used_step = models.BigIntegerField()  # of the last code, so that none works twice


class SignInLink(InternalModel):
    """An invitation, or a way back in for someone who has forgotten their password. It works once."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="sign_in_link")
    # Who was shown it, and so could use it. None where a command made it.
    made_by = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    digest = models.TextField(unique=True)
    password_digest = models.TextField()  # of the stored hash, so that any new password ends it
    expires_at = models.DateTimeField()


class Identity(InternalModel):
    """A user's account at the identity provider."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()
    is_confirmed = models.BooleanField(default=False)  # as a colleague's only account
    groups = ArrayField(models.TextField(), default=list)
    sealed_tokens = models.TextField(default="")
    checked_at = models.DateTimeField(null=True)  # when the provider last vouched for it; None once it no longer does

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_identity")]


class GroupMapping(InternalModel):
    """Whoever is in this group at the identity provider has this role."""

    role = models.ForeignKey(Group, models.CASCADE, related_name="mappings", db_index=False)
    group = models.TextField()

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["role", "group"], name="one_group_mapping")]


class LoginAttempt(InternalModel):
    """A password or a code that was wrong, or is still being checked."""

    name = models.TextField(db_index=True)  # keyed and hashed, since people type passwords there by mistake
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    source = models.TextField(db_index=True)
    is_stranger = models.BooleanField()
    at = models.DateTimeField(db_index=True)

    class Meta(InternalModel.Meta):
        db_table = "payouts_guess"

    def __str__(self) -> str:
        return self.source


class Reactivation(InternalModel):
    """A session that began before it is over.

    A trigger adds one whenever a user is made active again, and single sign-on adds one when it signs someone out.
    """

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
