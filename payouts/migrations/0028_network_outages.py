import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0003_sources"),
        ("payouts", "0027_working_alerts"),
    ]

    operations = [
        migrations.CreateModel(
            name="NetworkOutage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("country", models.TextField()),
                ("currency", models.TextField()),
                ("method", models.TextField()),
                ("provider", models.TextField()),
                ("began_at", models.DateTimeField()),
                ("down_at", models.DateTimeField()),
                ("mended_at", models.DateTimeField(db_index=True, null=True)),
                ("is_open", models.BooleanField(db_default=True)),
                ("judged_until", models.DateTimeField()),
                ("last_attempt_at", models.DateTimeField()),
                ("cause", models.TextField(db_default="")),
                ("fails_later", models.BooleanField(db_default=False)),
                ("has_alerted", models.BooleanField(db_default=False)),
                ("hold_until", models.DateTimeField()),
                ("wants_trial", models.BooleanField(db_default=False)),
                ("trying", models.JSONField(db_default=[])),
                ("tried_at", models.DateTimeField()),
                ("passed", models.IntegerField(db_default=0)),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_open", True)),
                        fields=("partner", "country", "currency", "method", "provider"),
                        name="one_open_outage_per_network",
                    )
                ],
            },
        ),
    ]
