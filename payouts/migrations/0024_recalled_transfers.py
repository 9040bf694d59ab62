from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0023_claims"),
    ]

    operations = [
        migrations.AddField(
            model_name="countedtransfer",
            name="was_recalled",
            field=models.BooleanField(db_default=False),
        ),
    ]
