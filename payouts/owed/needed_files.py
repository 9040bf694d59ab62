"""What to bring, to find the money that is owed."""

from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils.text import get_text_list

from partners.models import Partner, Tariff
from payouts.models import ImportKind, LedgerEntry, Payout, Statement
from payouts.ui.steps import SetupStep


def needed_files() -> list[SetupStep]:
    statements = Statement.objects.filter(partner=OuterRef("pk"), counts=True, is_report=False)
    partners = Partner.objects.annotate(has_statement=Exists(statements))
    without = [each for each in partners if not each.has_statement]
    named = f" None has been imported for {get_text_list(list(map(str, without)), 'or')}." if without else ""
    return [
        SetupStep(
            "Your partners",
            "The name of each partner that you pay through. No credentials are needed to read its statements.",
            f"{reverse('admin:partners_partner_add')}?adapter=none",
            "Add a partner",
            bool(partners),
            "partners.add_partner",
            "an administrator",
        ),
        SetupStep(
            "Your own export of payouts",
            "One row for each payout, as CSV or Excel. The other files are checked against it.",
            reverse("upload_import", args=[ImportKind.HISTORY]),
            "Import history",
            Payout.objects.exists(),
        ),
        SetupStep(
            "The prices in your contracts",
            "They show fees that were too high, such as 1.5% where you agreed 1%.",
            reverse("admin:partners_partner_changelist"),
            "Enter a tariff",
            Tariff.objects.exists(),
            "partners.change_partner",
            "an administrator",
        ),
        SetupStep(
            "Your partners' statements",
            f"They show what was paid twice, debited too much or returned short.{named}",
            reverse("upload_statement") + (f"?partner={without[0].slug}" if len(without) == 1 else ""),
            "Import a statement",
            bool(partners) and not without,
        ),
        SetupStep(
            "Your ledger",
            "What you charged and refunded. It shows what customers owe you, and what you owe them.",
            reverse("upload_import", args=[ImportKind.LEDGER]),
            "Import the ledger",
            LedgerEntry.objects.exists(),
        ),
    ]
