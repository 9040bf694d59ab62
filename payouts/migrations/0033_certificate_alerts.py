from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0032_one_count_of_payouts"),
    ]

    operations = [
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.TextField(
                choices=[
                    ("auth", "Auth"),
                    ("fatal", "Fatal"),
                    ("paid_twice", "Paid twice"),
                    ("paid_late", "Paid late"),
                    ("mismatch", "Mismatch"),
                    ("revived", "Revived"),
                    ("second_transfer", "Second transfer"),
                    ("restored", "Restored"),
                    ("other_account", "Other account"),
                    ("stuck_search", "Stuck search"),
                    ("insufficient_funds", "Insufficient funds"),
                    ("low_float", "Low float"),
                    ("unread_balance", "Unread balance"),
                    ("overdue", "Overdue"),
                    ("returned", "Returned"),
                    ("unrecognised", "Unrecognised"),
                    ("fast_burn", "Fast burn"),
                    ("slow_burn", "Slow burn"),
                    ("webhooks_failing", "Webhooks failing"),
                    ("source_failing", "Source failing"),
                    ("late_statement", "Late statement"),
                    ("certificate_expiring", "Certificate expiring"),
                ]
            ),
        ),
    ]
