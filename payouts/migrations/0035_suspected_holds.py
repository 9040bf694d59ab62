from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0034_cleared_discrepancies"),
    ]

    operations = [
        migrations.AddField(
            model_name="floathold",
            name="is_suspected",
            field=models.BooleanField(db_default=False),
        ),
    ]
