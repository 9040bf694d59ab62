from django.contrib.postgres.indexes import GinIndex, OpClass
from django.db import models
from django.db.models import Q, Value
from django.db.models.functions import Concat, Lower

from payouts.models.fields import label
from payouts.models.payouts import Payout

SEARCHED_TEXT = Lower(
    Concat("actor", Value(" "), "action", Value(" "), "subject", Value(" "), "detail", output_field=models.TextField())
)


class AuditEntry(models.Model):
    """Something that a person did, or that came of it. The database refuses to change or remove one."""

    at = models.DateTimeField()
    actor = models.TextField()  # a name and not a link, so that it outlasts its user
    action = models.TextField(db_collation="C")  # such as `decision.approved`
    subject = models.TextField()
    detail = models.TextField()
    payout = models.ForeignKey(
        Payout, models.DO_NOTHING, null=True, related_name="audit_entries", db_constraint=False, db_index=False
    )

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["payout", "id"], condition=Q(payout__isnull=False), name="audit_by_payout"),
            models.Index(fields=["action"], name="audit_by_action"),
            models.Index(fields=["at", "id"], name="audit_by_time"),
            GinIndex(OpClass(SEARCHED_TEXT, "gin_trgm_ops"), name="audit_text"),
        ]

    def __str__(self) -> str:
        return label(self.action.removeprefix("payout.").replace(".", " ")).replace("Api", "API")
