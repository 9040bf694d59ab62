from django.conf import settings
from django.db import models


class Authenticator(models.Model):
    """A user's app for two-step sign-in. It is stored once it has given a right code."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="authenticator")
    sealed_secret = models.TextField()
    used_step = models.BigIntegerField()  # of the last code, so that none works twice

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Authenticator {self.pk}"


class Guess(models.Model):
    """A password or a code that was wrong, or is still being checked."""

    name = models.TextField(db_index=True)  # keyed and hashed, since people type passwords there by mistake
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    source = models.TextField(db_index=True)
    is_stranger = models.BooleanField()
    at = models.DateTimeField(db_index=True)

    class Meta:
        db_table = "payouts_guess"
        default_permissions = ()

    def __str__(self) -> str:
        return self.source


class Reactivation(models.Model):
    """A trigger adds one whenever a user is made active again. A session that began before it is over."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Reactivation {self.pk}"
