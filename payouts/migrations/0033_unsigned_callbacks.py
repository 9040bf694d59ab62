import django.contrib.postgres.indexes
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0003_sources"),
        ("payouts", "0032_payout_files_that_leave_things_out"),
    ]

    operations = [
        migrations.AddField(
            model_name="storedcallback",
            name="only_prompts",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddIndex(
            model_name="storedcallback",
            index=models.Index(
                condition=models.Q(("authenticated", False)), fields=["partner", "received_at"], name="unsigned_by_age"
            ),
        ),
        migrations.AddIndex(
            model_name="storedcallback",
            index=django.contrib.postgres.indexes.HashIndex(
                condition=models.Q(("authenticated", False)), fields=["transfer_reference"], name="unsigned_by_transfer"
            ),
        ),
    ]
