from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0017_attachments_as_stored_files"),
    ]

    operations = [
        migrations.CreateModel(
            name="SettlerFallback",
            fields=[
                ("cause", models.TextField(primary_key=True, serialize=False)),
                ("count", models.BigIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
