import django.db.models.deletion
from django.db import migrations, models

import payouts.models.fields

LOG_CHANGES = """
CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON partners_tariff FOR EACH ROW
EXECUTE FUNCTION payouts_log_change('tariff', $sql$concat_ws(' ', $1 ->> 'partner_id', $1 ->> 'currency',
    nullif($1 ->> 'country', ''), nullif($1 ->> 'method', ''), nullif($1 ->> 'provider', ''),
    'from', $1 ->> 'since')$sql$);
CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON partners_credittier FOR EACH ROW
EXECUTE FUNCTION payouts_log_change('credit', $sql$concat_ws(' ', $1 ->> 'partner_id', $1 ->> 'target',
    'below', trim_scale(($1 ->> 'below')::numeric))$sql$)
"""
STOP_LOGGING = "DROP TRIGGER log_change ON partners_tariff; DROP TRIGGER log_change ON partners_credittier"


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0002_tariffs"),
        ("payouts", "0024_recalled_transfers"),
    ]

    operations = [
        migrations.CreateModel(
            name="FeeFinding",
            fields=[
                (
                    "finding",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="fees",
                        serialize=False,
                        to="payouts.discrepancy",
                    ),
                ),
                ("tariff", models.TextField()),
                ("terms", models.TextField()),
                (
                    "cause",
                    models.TextField(
                        choices=[("rate", "Rate"), ("failure", "Failure"), ("second_payment", "Second payment")]
                    ),
                ),
                ("percent", payouts.models.fields.AmountField(null=True)),
                ("fixed", payouts.models.fields.AmountField(null=True)),
                ("count", models.IntegerField(default=0)),
                ("first_day", models.DateField()),
                ("last_day", models.DateField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="slareport",
            name="attained",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="slareport",
            name="month",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="statement",
            name="fee_basis",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.CreateModel(
            name="FeeSum",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("currency", models.TextField()),
                ("scope", models.TextField()),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("checked", "Checked against a tariff"),
                            ("no_tariff", "No tariff covers the payout"),
                            ("beyond_bands", "The amount is beyond the tariff's last band"),
                            ("other_currency", "The fee is in another currency than the payout"),
                            ("no_payout", "The fee names no payout of ours"),
                        ]
                    ),
                ),
                ("count", models.IntegerField()),
                ("amount", payouts.models.fields.AmountField()),
                ("samples", models.JSONField()),
                (
                    "statement",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="fee_sums", to="payouts.statement"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="RateChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.TextField()),
                ("scope", models.TextField()),
                ("day", models.DateField()),
                ("detail", models.TextField()),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rate_changes",
                        to="partners.partner",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="FeeLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("transfer_number", models.IntegerField()),
                ("day", models.DateField()),
                ("row", models.IntegerField()),
                ("amount", payouts.models.fields.AmountField()),
                ("charged", payouts.models.fields.AmountField()),
                ("allowed", payouts.models.fields.AmountField()),
                ("earlier", payouts.models.fields.AmountField()),
                ("excess", payouts.models.fields.AmountField()),
                ("refunded", payouts.models.fields.AmountField()),
                (
                    "finding",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="fee_lines",
                        to="payouts.discrepancy",
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="fee_lines",
                        to="payouts.payout",
                    ),
                ),
                (
                    "statement",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="fee_lines",
                        to="payouts.statement",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["finding", "day", "id"], name="fee_lines_by_finding"),
                    models.Index(fields=["payout"], name="fee_lines_by_payout"),
                    models.Index(fields=["statement", "finding"], name="fee_lines_by_statement"),
                ],
            },
        ),
        migrations.CreateModel(
            name="ServiceCredit",
            fields=[
                (
                    "finding",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="credit",
                        serialize=False,
                        to="payouts.discrepancy",
                    ),
                ),
                ("month", models.DateField()),
                ("currency", models.TextField()),
                ("reason", models.TextField()),
                ("percent", payouts.models.fields.AmountField()),
                ("fees", payouts.models.fields.AmountField()),
                ("overcharged", payouts.models.fields.AmountField()),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="credits",
                        to="partners.partner",
                    ),
                ),
                (
                    "report",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="payouts.slareport",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("partner", "month", "currency"), name="one_credit_a_month")
                ],
            },
        ),
        migrations.RunSQL([LOG_CHANGES], STOP_LOGGING),
    ]
