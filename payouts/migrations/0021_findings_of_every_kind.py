import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0001_initial"),
        ("payouts", "0020_mapped_files"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="discrepancy",
            name="ledger_reference",
            field=models.TextField(db_collation="C", db_default=""),
        ),
        migrations.AlterField(
            model_name="discrepancy",
            name="kind",
            field=models.TextField(
                choices=[
                    ("paid_twice", "Paid twice"),
                    ("paid_but_not_recorded", "Paid but not recorded"),
                    ("missing_at_partner", "Missing at partner"),
                    ("unknown_line", "Unknown line"),
                    ("amount_mismatch", "Amount mismatch"),
                    ("currency_mismatch", "Currency mismatch"),
                    ("account_mismatch", "Account mismatch"),
                    ("returned", "Returned"),
                    ("refunded_but_paid", "Refunded but paid"),
                    ("refunded_twice", "Refunded twice"),
                    ("refund_due", "Refund due"),
                    ("charged_not_sent", "Charged not sent"),
                    ("paid_not_charged", "Paid not charged"),
                    ("ledger_mismatch", "Ledger mismatch"),
                    ("fee_overcharged", "Fee overcharged"),
                    ("fee_undercharged", "Fee undercharged"),
                    ("recall", "Recall"),
                    ("sla_credit", "Sla credit"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="discrepancy",
            name="partner",
            field=models.ForeignKey(
                db_column="partner",
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                to="partners.partner",
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("ledger_reference__gt", "")), fields=["ledger_reference"], name="ledger_findings"
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("closed_at", None), ("kind__in", ["recall", "sla_credit"])),
                fields=["id"],
                name="open_outside_the_queue",
            ),
        ),
        migrations.AddConstraint(
            model_name="discrepancy",
            constraint=models.UniqueConstraint(
                condition=models.Q(("closed_at", None), ("ledger_reference__gt", "")),
                fields=("ledger_reference",),
                name="one_open_ledger_finding",
            ),
        ),
    ]
