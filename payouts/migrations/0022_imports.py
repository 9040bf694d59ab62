import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0001_initial"),
        ("payouts", "0021_findings_of_every_kind"),
    ]

    operations = [
        migrations.AddField(
            model_name="savedmapping",
            name="kind",
            field=models.TextField(choices=[("history", "History"), ("ledger", "Ledger")], null=True),
        ),
        migrations.AlterField(
            model_name="savedmapping",
            name="partner",
            field=models.ForeignKey(
                db_column="partner",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="mappings",
                to="partners.partner",
            ),
        ),
        migrations.CreateModel(
            name="Import",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("file", models.UUIDField()),
                ("sha256", models.TextField()),
                ("uploaded_at", models.DateTimeField()),
                ("uploaded_by", models.TextField()),
                ("mapping", models.JSONField(null=True)),
                ("covers_from", models.DateField(null=True)),
                ("covers_to", models.DateField(null=True)),
                ("is_partial", models.BooleanField(default=False)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("unconfirmed", "Unconfirmed"),
                            ("importing", "Importing"),
                            ("needs_mapping", "Needs mapping"),
                            ("held", "Held"),
                            ("refused", "Refused"),
                            ("imported", "Imported"),
                            ("withdrawing", "Withdrawing"),
                            ("withdrawn", "Withdrawn"),
                        ]
                    ),
                ),
                ("counts", models.BooleanField(default=False)),
                ("problem", models.TextField(default="")),
                ("step", models.TextField(default="")),
                ("percent", models.SmallIntegerField(default=0)),
                ("first_day", models.DateField(null=True)),
                ("last_day", models.DateField(null=True)),
                ("remarks", models.JSONField(default=list)),
                ("summary", models.JSONField(default=dict)),
                ("preview", models.JSONField(null=True)),
                ("is_preview_due", models.BooleanField(db_default=False, default=False)),
                ("kind", models.TextField(choices=[("history", "History"), ("ledger", "Ledger")])),
                ("bad_rows", models.UUIDField(null=True)),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="imports",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
    ]
