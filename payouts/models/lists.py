"""What the lists keep: the facets that payouts are filtered by, and people's saved views."""

from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q

from payouts.models.fields import UNCHECKED, AmountField, InternalModel
from payouts.models.payouts import Payout


class Facets(InternalModel):
    """A narrow copy of what seldom changes in a payout, so that a change of state writes none of these indexes.

    Triggers on the payouts keep it. No index but the first has the payout's id, so each stores a value only once.
    """

    payout = models.OneToOneField(Payout, models.DO_NOTHING, primary_key=True, related_name="+", **UNCHECKED)
    watched = models.BooleanField()
    partner = models.TextField(db_collation="C", null=True)
    amount = AmountField()
    country = models.TextField(db_collation="C")
    currency = models.TextField(db_collation="C")
    provider = models.TextField(db_collation="C")  # a `network_key`, or `NO_NETWORK`
    ending = models.TextField(db_collation="C")  # the account's last four digits, backwards
    pairs = ArrayField(models.BigIntegerField(), null=True)  # `payouts_pair` of each key and value of the metadata

    class Meta(InternalModel.Meta):
        indexes = [
            models.Index(fields=["amount"], name="facets_by_amount"),
            models.Index(fields=["country", "currency", "provider", "partner", "watched"], name="facets_by_network"),
            models.Index(fields=["ending"], name="facets_by_ending"),
            GinIndex(
                fields=["pairs"], condition=Q(pairs__isnull=False), gin_pending_list_limit=256, name="facets_by_pair"
            ),
        ]


class SavedView(InternalModel):
    """One person's name for a list's filters and order."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    path = models.TextField()
    name = models.TextField()
    query = models.TextField()

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["user", "path", "name"], name="one_view_per_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"{self.path}?{self.query}"
