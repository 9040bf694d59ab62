import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0018_settler_fallbacks"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="DiscrepancyBulkAction",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("action", models.TextField()),
                ("given", models.JSONField(default=dict)),
                ("selection", models.TextField()),
                ("list_url", models.TextField()),
                ("keys", django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(), size=None)),
                ("left_out", models.IntegerField()),
                ("beyond", models.IntegerField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("previewing", "Checking each payout"),
                            ("draft", "Preview"),
                            ("proposing", "Proposing"),
                            ("proposed", "Awaits approval"),
                            ("running", "Running"),
                            ("done", "Finished"),
                            ("rejecting", "Rejecting"),
                            ("rejected", "Rejected"),
                        ],
                        default="draft",
                    ),
                ),
                ("takes_two", models.BooleanField(default=False)),
                ("reached", models.IntegerField(default=0)),
                ("applied", models.IntegerField(default=0)),
                ("proposed_at", models.DateTimeField()),
                (
                    "proposed_by",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
