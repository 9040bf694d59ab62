import datetime

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0002_tariffs"),
    ]

    operations = [
        migrations.CreateModel(
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("url", models.CharField(max_length=500, verbose_name="address")),
                ("encrypted_credentials", models.TextField(blank=True, editable=False)),
                ("host_key", models.TextField(blank=True, max_length=10000)),
                ("senders", models.JSONField(blank=True, default=list)),
                (
                    "verified_by",
                    models.CharField(blank=True, max_length=253, verbose_name="mail server that verifies senders"),
                ),
                ("trust_from", models.BooleanField(default=False, verbose_name="believe the From line with no proof")),
                ("attachments", models.CharField(blank=True, max_length=100, verbose_name="names of attachments")),
                (
                    "since",
                    models.DateField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.date(2000, 1, 1)),
                            django.core.validators.MaxValueValidator(datetime.date(2999, 1, 1)),
                        ],
                        verbose_name="pass over files from before",
                    ),
                ),
                (
                    "every_minutes",
                    models.PositiveIntegerField(
                        default=5,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1440),
                        ],
                        verbose_name="fetch every (minutes)",
                    ),
                ),
                (
                    "late_after_hours",
                    models.PositiveIntegerField(
                        default=80,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2400),
                        ],
                        verbose_name="a statement is late after (hours)",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), editable=False),
                ),
                ("changed_at", models.DateTimeField(auto_now=True)),
                (
                    "partner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sources",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "ordering": ["partner_id", "id"],
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("partner", "url"), name="one_source_per_address")],
            },
        ),
    ]
