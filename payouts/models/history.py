"""What is remembered of a load of history, so that it can be withdrawn."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from payouts.models.fields import UNCHECKED, InternalModel, choices
from payouts.models.payouts import Payout
from payouts.models.uploads import Import
from payouts.policy.states import HistoryMarkKind


class HistoryLoad(InternalModel):
    upload = models.OneToOneField(Import, models.CASCADE, primary_key=True, related_name="history_load")
    rests_on = ArrayField(models.IntegerField(), default=list)  # the loads that had brought some of its payouts
    currencies = models.JSONField(default=dict)  # of its rows, by partner


class HistoryMark(InternalModel):
    """The payouts that a load added carry its id themselves, so most have no mark."""

    pk = models.CompositePrimaryKey("load", "kind", "payout_id")
    load = models.IntegerField()
    kind = models.TextField(choices=choices(HistoryMarkKind))
    payout = models.ForeignKey(Payout, models.DO_NOTHING, related_name="+", **UNCHECKED)
