from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("payouts", "0019_discrepancy_bulk_actions")]

    operations = [
        migrations.AddField(model_name="batch", name="mapping", field=models.JSONField(null=True)),
        migrations.AddField(model_name="bulkaction", name="mapping", field=models.JSONField(null=True)),
        migrations.AlterField(
            model_name="batch",
            name="state",
            field=models.TextField(
                choices=[
                    ("reading", "Reading"),
                    ("needs_mapping", "Needs a mapping"),
                    ("refused", "Refused"),
                    ("draft", "Preview"),
                    ("storing", "Storing"),
                    ("nothing_new", "Nothing new"),
                    ("held", "Awaits approval"),
                    ("releasing", "Releasing"),
                    ("approved", "Approved"),
                    ("rejecting", "Rejecting"),
                    ("rejected", "Rejected"),
                    ("withdrawn", "Awaits a corrected copy"),
                    ("closed", "Withdrawn"),
                    ("replaced", "Replaced"),
                ],
                db_index=True,
                default="reading",
            ),
        ),
    ]
