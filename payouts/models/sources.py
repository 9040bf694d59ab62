"""How fetching from each source goes, and which of its files have been seen."""

from django.db import models

from partners.models import Source
from payouts.models.fields import InternalModel


class SourceStatus(InternalModel):
    source = models.OneToOneField(Source, models.CASCADE, primary_key=True, related_name="status")
    due_at = models.DateTimeField()
    began_at = models.DateTimeField(null=True)  # the latest fetch
    worked_at = models.DateTimeField(null=True)  # the latest fetch that ended well
    problem = models.TextField(default="")
    alert_at = models.DateTimeField(null=True)  # unless a fetch has ended well by then
    statement_at = models.DateTimeField(null=True)  # when its newest statement first reached us
    passed_over = models.JSONField(default=list)  # by the latest fetch: some names, each with the reason
    test_requested_at = models.DateTimeField(null=True)
    test_requested_by = models.TextField(default="")
    test = models.JSONField(null=True)  # once a worker has made it


class SourceFile(InternalModel):
    """A file or a message, as it was last seen. It saves downloading again: statements are told apart by content."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="files", db_index=False)
    place = models.TextField()  # its name, or a message's id
    version = models.TextField()  # which changes when it is written to
    name = models.TextField()
    seen_at = models.DateTimeField()  # first, in this version
    taken_at = models.DateTimeField(null=True)
    problem = models.TextField(default="")  # why it could not be downloaded
    statements = models.JSONField(default=list)  # their ids

    class Meta(InternalModel.Meta):
        constraints = [models.UniqueConstraint(fields=["source", "place"], name="one_file_per_place")]
