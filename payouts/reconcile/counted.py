from django.db.models import Q, QuerySet

from payouts.models import Discrepancy, Statement


def counted_discrepancies() -> QuerySet[Discrepancy]:
    """Without those about the lines of a statement that is not yet imported, or was withdrawn."""
    return Discrepancy.objects.filter(Q(statement=None) | Q(statement__in=Statement.objects.filter(counts=True)))
