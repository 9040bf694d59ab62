from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0037_status_reports"),
    ]

    operations = [
        migrations.AddField(
            model_name="floathold",
            name="is_suspected",
            field=models.BooleanField(db_default=False),
        ),
    ]
