"""The tables that have one row: the installation, its clock, and how far the purge has got."""

import uuid

from django.db import models

from payouts.models.fields import InternalModel


class Installation(InternalModel):
    """One row. Transfers' references are derived from its identity."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    identity = models.UUIDField(default=uuid.uuid4)
    paused = models.BooleanField(default=False)  # all sending, whatever each partner's own setting
    paused_reason = models.TextField(default="")
    two_people = models.BooleanField(default=True)
    waiver = models.ForeignKey("Approval", models.PROTECT, null=True, related_name="+")  # of switching that off
    waiver_reason = models.TextField(default="")
    requires_two_step = models.BooleanField(default=False)
    requires_sso = models.BooleanField(db_default=False, default=False)  # passwords are off, while it is set up
    keep_replies_days = models.IntegerField(null=True, default=400)  # a year, and time to close it; empty is for ever
    keep_personal_data_days = models.IntegerField(null=True)  # empty is for ever
    feed_epoch = models.BigIntegerField(default=0)  # added to a transaction's id, to give its place in the feed
    sequence_floor = models.IntegerField(default=0)  # new events are numbered from above this
    database_mark = models.TextField(default="")  # a restore changes the database's own, and so is noticed
    files_mark = models.TextField(default="")  # likewise, for a copy of the private database's files
    database_start = models.BigIntegerField(null=True)  # the latest that the next two were set for
    repeats_until = models.DateTimeField(null=True)  # until then, a new order may be one that the records have lost
    queue_head = models.UUIDField(null=True)  # the last payout at the head of what was waiting, if more were
    lost_at = models.TextField(default="")  # a partner that has a transfer that the records lack, until recovery starts
    recovery_began_at = models.DateTimeField(null=True)
    recovery_ended_at = models.DateTimeField(null=True)
    recovery_partners = models.JSONField(null=True)  # those that there were when it ended
    ruled_out = models.JSONField(default=list)  # the partners that are said to have taken nothing that was lost
    partners_words = models.JSONField(default=dict)  # what each has said that it took since the backup, and when
    swept_to = models.UUIDField(null=True)  # how far the open payouts have been told of a change in the recovery

    @property
    def is_recovering(self) -> bool:
        return self.recovery_began_at is not None and self.recovery_ended_at is None

    def is_searched(self, partner: str) -> bool:
        """Whether the latest recovery looks for payouts there."""
        is_in_time = self.recovery_partners is None or partner in self.recovery_partners
        return self.recovery_began_at is not None and is_in_time and partner not in self.ruled_out


class PurgeProgress(InternalModel):
    """How far the day's pass has got: one row for purging calls, and one for erasing payouts."""

    OF_CALLS, OF_PAYOUTS = 1, 2

    id = models.SmallIntegerField(primary_key=True, default=OF_CALLS)
    due_at = models.DateTimeField()
    payout_id = models.UUIDField(default=uuid.UUID(int=0))
    call_id = models.UUIDField(default=uuid.UUID(int=0))

    class Meta(InternalModel.Meta):
        db_table = "payouts_purge"


class Clock(InternalModel):
    """The one row through which all processes keep the same time. Only `payouts.base.clock` writes it."""

    id = models.SmallIntegerField(primary_key=True)
    version = models.BigIntegerField()
    record = models.JSONField()
