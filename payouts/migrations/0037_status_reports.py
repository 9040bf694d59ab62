import django.db.models.deletion
from django.db import migrations, models

import payouts.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0036_own_fee_in_charges"),
    ]

    operations = [
        migrations.AddField(
            model_name="statement",
            name="is_report",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="statement",
            name="is_trusted",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AlterField(
            model_name="proposal",
            name="kind",
            field=models.TextField(
                choices=[
                    ("settings", "Settings"),
                    ("rule", "Rule"),
                    ("source", "Source"),
                    ("ruling_out", "Ruling Out"),
                    ("partner_word", "Partner Word"),
                    ("confirming_key", "Confirming Key"),
                    ("ending_recovery", "Ending Recovery"),
                    ("change", "Change"),
                    ("removal", "Removal"),
                    ("api_key", "API key"),
                    ("access", "Access"),
                    ("role", "Role"),
                    ("password", "Password"),
                    ("two_step", "Two-step sign-in"),
                    ("security", "Security"),
                    ("postings", "Postings"),
                    ("report", "Report"),
                    ("claim", "Claim"),
                    ("replacement", "Replacement"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="RejectedFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("words", models.TextField()),
                ("count", models.BigIntegerField(null=True)),
                ("control_sum", payouts.models.fields.AmountField(null=True)),
                ("at", models.DateTimeField()),
                ("dismissed_by", models.TextField(default="")),
                (
                    "bulk",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="payouts.bulkaction",
                    ),
                ),
                (
                    "statement",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rejected_files",
                        to="payouts.statement",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ReportedStatus",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "statement_id", "row", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("row", models.IntegerField()),
                ("reference", models.TextField(null=True)),
                ("other_reference", models.TextField(null=True)),
                ("partner_reference", models.TextField(null=True)),
                ("message", models.TextField(null=True)),
                ("status", models.TextField(null=True)),
                ("reason", models.TextField(null=True)),
                ("text", models.TextField(null=True)),
                (
                    "verdict",
                    models.TextField(
                        choices=[
                            ("never_sent", "Never sent"),
                            ("refused", "Refused"),
                            ("accepted", "Accepted"),
                            ("paid", "Paid"),
                            ("failed", "Failed"),
                            ("returned", "Returned"),
                            ("not_found", "Not found"),
                            ("asked", "Asked"),
                            ("unknown", "Unknown"),
                        ]
                    ),
                ),
                ("code", models.TextField(null=True)),
                ("amount", payouts.models.fields.AmountField(null=True)),
                ("currency", models.TextField(null=True)),
                ("account", models.TextField(null=True)),
                ("earliest", models.DateTimeField(null=True)),
                ("latest", models.DateTimeField()),
                (
                    "result",
                    models.TextField(
                        choices=[
                            ("new", "New"),
                            ("agrees", "Agrees"),
                            ("differs", "Differs"),
                            ("unapproved", "Unapproved"),
                            ("checking", "Checking"),
                            ("doubted", "Doubted"),
                            ("unknown", "Unknown"),
                            ("earlier", "Earlier"),
                            ("silent", "Silent"),
                        ]
                    ),
                ),
                ("transfer_number", models.IntegerField(null=True)),
                ("is_other_account", models.BooleanField(default=False)),
                ("payout_version", models.IntegerField(db_default=0)),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="reported_statuses",
                        to="payouts.payout",
                    ),
                ),
                (
                    "statement",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="statuses",
                        to="payouts.statement",
                    ),
                ),
            ],
            options={
                "db_table": "payouts_status",
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("payout__isnull", False)), fields=["payout"], name="statuses_by_payout"
                    ),
                    models.Index(
                        condition=models.Q(
                            ("payout__isnull", False),
                            models.Q(("verdict", "failed"), ("result", "differs"), _connector="OR"),
                        ),
                        fields=["statement", "payout"],
                        name="statuses_that_may_change",
                    ),
                    models.Index(
                        condition=models.Q(("result", "agrees"), _negated=True),
                        fields=["result", "statement", "row"],
                        name="statuses_open",
                    ),
                ],
            },
        ),
    ]
