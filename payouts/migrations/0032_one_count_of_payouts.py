from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0031_sources"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="feefinding",
            name="count",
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
                    ("sla_credit", "SLA credit"),
                ]
            ),
        ),
    ]
