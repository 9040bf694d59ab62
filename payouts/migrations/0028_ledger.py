import django.contrib.postgres.indexes
import django.core.validators
from django.db import migrations, models

import payouts.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0027_months_of_lines"),
    ]

    operations = [
        migrations.CreateModel(
            name="LedgerDay",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "source", "day", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("source", models.IntegerField()),
                ("day", models.DateField()),
                ("charges", models.IntegerField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="LedgerProgress",
            fields=[
                ("id", models.SmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("feed_position", models.BigIntegerField(null=True)),
                ("basis", models.JSONField(default=dict)),
                ("covered", models.JSONField(default=list)),
                ("unsummed", models.JSONField(default=list)),
                ("summed_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="LedgerSettings",
            fields=[
                ("id", models.SmallIntegerField(default=1, editable=False, primary_key=True, serialize=False)),
                (
                    "lag_days",
                    models.PositiveSmallIntegerField(
                        default=3,
                        help_text="A refund, a charge or a payout is reported as missing only after this long.",
                        validators=[django.core.validators.MaxValueValidator(90)],
                        verbose_name="Days that the ledger may lag",
                    ),
                ),
            ],
            options={
                "verbose_name": "ledger settings",
                "verbose_name_plural": "ledger settings",
                "default_permissions": ["view", "change"],
            },
        ),
        migrations.CreateModel(
            name="LedgerSum",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.DateTimeField(db_index=True)),
                ("partner", models.TextField(null=True)),
                ("currency", models.TextField()),
                ("ledger_currency", models.TextField()),
                ("charges", models.IntegerField()),
                ("charged", payouts.models.fields.AmountField()),
                ("refunds", models.IntegerField()),
                ("refunded", payouts.models.fields.AmountField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="LedgerEntry",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "reference", "source", "row", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("reference", models.TextField(db_collation="C")),
                ("source", models.IntegerField()),
                ("row", models.IntegerField()),
                ("type", models.TextField(choices=[("charge", "Charge"), ("refund", "Refund")])),
                ("amount", payouts.models.fields.AmountField()),
                ("currency", models.TextField()),
                ("day", models.DateField()),
                ("at", models.DateTimeField(null=True)),
                ("own_id", models.TextField(db_collation="C", null=True)),
                ("description", models.TextField(null=True)),
                ("counts", models.BooleanField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("own_id__isnull", False)), fields=["own_id"], name="entries_by_own_id"
                    ),
                    django.contrib.postgres.indexes.BrinIndex(
                        autosummarize=True, fields=["source"], name="entries_by_source"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="LedgerMark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reference", models.TextField(db_collation="C")),
                ("due_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("reference", "due_at"), name="one_ledger_mark")],
            },
        ),
    ]
