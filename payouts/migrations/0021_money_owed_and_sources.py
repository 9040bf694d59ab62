from decimal import Decimal

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import payouts.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0003_sources"),
        ("payouts", "0020_mapped_files"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Claim",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField()),
                ("created_by", models.TextField()),
                ("ticket", models.TextField(default="")),
                ("chase_on", models.DateField(null=True)),
                ("cancelled_at", models.DateTimeField(null=True)),
                ("sending_by", models.TextField(default="")),
                ("sent_at", models.DateTimeField(null=True)),
                ("reply_by", models.DateField(null=True)),
                ("letter", models.TextField(default="")),
                ("files", models.JSONField(default=dict)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ClaimItem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at_stake", payouts.models.fields.AmountField(null=True)),
                ("amount", payouts.models.fields.AmountField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ClaimNote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("author", models.TextField()),
                ("action", models.TextField()),
                ("text", models.TextField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Company",
            fields=[
                ("id", models.SmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("address", models.TextField()),
                ("contact", models.TextField()),
                ("accounts", models.JSONField(default=dict)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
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
                ("first_day", models.DateField()),
                ("last_day", models.DateField()),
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
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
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
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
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
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="HistoryMark",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "load", "kind", "payout_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("load", models.IntegerField()),
                ("kind", models.TextField(choices=[("changed", "Changed"), ("answered", "Answered")])),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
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
                (
                    "fee_percent",
                    models.DecimalField(
                        decimal_places=2,
                        default=Decimal("0"),
                        help_text="If your charges include your fee, give the largest. "
                        "A charge may exceed its payout by that.",
                        max_digits=4,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(50),
                        ],
                        verbose_name="Your fee in a charge, in per cent",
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
            name="Posting",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField(choices=[("recovered", "Recovered"), ("written_off", "Written off")])),
                ("amount", payouts.models.fields.AmountField()),
                ("day", models.DateField()),
                ("line_number", models.IntegerField(null=True)),
                ("reason", models.TextField(default="")),
                ("posted_by", models.TextField(default="")),
                ("approved_by", models.TextField(default="")),
                ("posted_at", models.DateTimeField()),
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
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Recall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reason", models.TextField()),
                ("right_account", models.TextField()),
                ("asked_by", models.TextField()),
                ("followed_version", models.IntegerField(default=0)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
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
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SourceFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("place", models.TextField()),
                ("version", models.TextField()),
                ("name", models.TextField()),
                ("seen_at", models.DateTimeField()),
                ("taken_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(default="")),
                ("statements", models.JSONField(default=list)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SourceStatus",
            fields=[
                (
                    "source",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="status",
                        serialize=False,
                        to="partners.source",
                    ),
                ),
                ("due_at", models.DateTimeField()),
                ("began_at", models.DateTimeField(null=True)),
                ("worked_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(default="")),
                ("alert_at", models.DateTimeField(null=True)),
                ("statement_at", models.DateTimeField(null=True)),
                ("passed_over", models.JSONField(default=list)),
                ("test_requested_at", models.DateTimeField(null=True)),
                ("test_requested_by", models.TextField(default="")),
                ("test", models.JSONField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="countedattempt",
            name="transfer_number",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="countedtransfer",
            name="is_timed",
            field=models.BooleanField(db_default=True),
        ),
        migrations.AddField(
            model_name="countedtransfer",
            name="was_recalled",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="discrepancy",
            name="ledger_reference",
            field=models.TextField(db_collation="C", db_default=""),
        ),
        migrations.AddField(
            model_name="discrepancy",
            name="line_key",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="discrepancy",
            name="loss",
            field=payouts.models.fields.AmountField(null=True),
        ),
        migrations.AddField(
            model_name="discrepancy",
            name="outcome_day",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="discrepancy",
            name="payout_count",
            field=models.IntegerField(db_default=1),
        ),
        migrations.AddField(
            model_name="discrepancy",
            name="posted",
            field=payouts.models.fields.AmountField(db_default=0, default=Decimal("0")),
        ),
        migrations.AddField(
            model_name="floathold",
            name="is_suspected",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="linesum",
            name="sent_amount",
            field=payouts.models.fields.AmountField(db_default=0),
        ),
        migrations.AddField(
            model_name="linesum",
            name="sent_currency",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="linesum",
            name="sent_month",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="payout",
            name="loaded_by",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="savedmapping",
            name="kind",
            field=models.TextField(choices=[("history", "History"), ("ledger", "Ledger")], null=True),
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
            name="archive",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="statement",
            name="fee_basis",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="statement",
            name="is_fetched",
            field=models.BooleanField(db_default=False, default=False),
        ),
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
        migrations.AddField(
            model_name="statementline",
            name="is_marked_return",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="statementline",
            name="sent_month",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="transfer",
            name="loaded_by",
            field=models.IntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.TextField(
                choices=[
                    ("auth", "Auth"),
                    ("fatal", "Fatal"),
                    ("paid_twice", "Paid twice"),
                    ("paid_late", "Paid late"),
                    ("mismatch", "Mismatch"),
                    ("revived", "Revived"),
                    ("second_transfer", "Second transfer"),
                    ("restored", "Restored"),
                    ("other_account", "Other account"),
                    ("stuck_search", "Stuck search"),
                    ("insufficient_funds", "Insufficient funds"),
                    ("low_float", "Low float"),
                    ("unread_balance", "Unread balance"),
                    ("overdue", "Overdue"),
                    ("returned", "Returned"),
                    ("unrecognised", "Unrecognised"),
                    ("fast_burn", "Fast burn"),
                    ("slow_burn", "Slow burn"),
                    ("webhooks_failing", "Webhooks failing"),
                    ("source_failing", "Source failing"),
                    ("late_statement", "Late statement"),
                    ("certificate_expiring", "Certificate expiring"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="discrepancy",
            name="kind",
            field=models.TextField(
                choices=[
                    ("paid_twice", "Paid twice"),
                    ("paid_but_not_recorded", "Paid but not recorded"),
                    ("missing_at_partner", "Missing at partner"),
                    ("unknown_line", "Unknown line"),
                    ("amount_mismatch", "Amount mismatch"),
                    ("currency_mismatch", "Currency mismatch"),
                    ("account_mismatch", "Account mismatch"),
                    ("returned", "Returned"),
                    ("refunded_but_paid", "Refunded but paid"),
                    ("refunded_twice", "Refunded twice"),
                    ("refund_due", "Refund due"),
                    ("charged_not_sent", "Charged not sent"),
                    ("paid_not_charged", "Paid not charged"),
                    ("ledger_mismatch", "Ledger mismatch"),
                    ("fee_overcharged", "Fee overcharged"),
                    ("fee_undercharged", "Fee undercharged"),
                    ("recall", "Recall"),
                    ("sla_credit", "SLA credit"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="discrepancy",
            name="partner",
            field=models.ForeignKey(
                db_column="partner",
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                to="partners.partner",
            ),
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
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("outcome", "cleared"), _negated=True),
                fields=["partner", "day"],
                name="uncleared_by_day",
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("outcome", "cleared")), fields=["closed_at", "opened_at"], name="cleared_by_time"
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(fields=["kind"], name="discrepancies_by_kind"),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("posted__gt", 0)), fields=["id"], name="discrepancies_with_postings"
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("ledger_reference__gt", "")), fields=["ledger_reference"], name="ledger_findings"
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(("closed_at", None), ("kind__in", ["recall", "sla_credit"])),
                fields=["id"],
                name="open_outside_the_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="statementline",
            index=models.Index(
                condition=models.Q(
                    ("payout", None),
                    ("status__in", ["recorded", "unknown"]),
                    models.Q(("amount__gt", 0), ("fee__lt", 0), _connector="OR"),
                    models.Q(("kind__in", ["failed", "pending", "no_status"]), _negated=True),
                ),
                fields=["statement", "day"],
                name="credits",
            ),
        ),
        migrations.AddConstraint(
            model_name="discrepancy",
            constraint=models.UniqueConstraint(
                condition=models.Q(("closed_at", None), ("ledger_reference__gt", "")),
                fields=("ledger_reference",),
                name="one_open_ledger_finding",
            ),
        ),
        migrations.AddField(
            model_name="claim",
            name="owner",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="claim",
            name="partner",
            field=models.ForeignKey(
                db_column="partner",
                on_delete=django.db.models.deletion.PROTECT,
                related_name="claims",
                to="partners.partner",
            ),
        ),
        migrations.AddField(
            model_name="claimitem",
            name="claim",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="items", to="payouts.claim"
            ),
        ),
        migrations.AddField(
            model_name="claimitem",
            name="finding",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="claim_items", to="payouts.discrepancy"
            ),
        ),
        migrations.AddField(
            model_name="claimnote",
            name="claim",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="notes", to="payouts.claim"
            ),
        ),
        migrations.AddField(
            model_name="feeline",
            name="finding",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="fee_lines",
                to="payouts.discrepancy",
            ),
        ),
        migrations.AddField(
            model_name="feeline",
            name="payout",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="fee_lines",
                to="payouts.payout",
            ),
        ),
        migrations.AddField(
            model_name="feeline",
            name="statement",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="fee_lines",
                to="payouts.statement",
            ),
        ),
        migrations.AddField(
            model_name="feesum",
            name="statement",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="fee_sums", to="payouts.statement"
            ),
        ),
        migrations.CreateModel(
            name="HistoryLoad",
            fields=[
                (
                    "upload",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="history_load",
                        serialize=False,
                        to="payouts.import",
                    ),
                ),
                (
                    "rests_on",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(), default=list, size=None
                    ),
                ),
                ("currencies", models.JSONField(default=dict)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="import",
            name="partner",
            field=models.ForeignKey(
                db_column="partner",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="imports",
                to="partners.partner",
            ),
        ),
        migrations.AddIndex(
            model_name="ledgerentry",
            index=models.Index(
                condition=models.Q(("own_id__isnull", False)), fields=["own_id"], name="entries_by_own_id"
            ),
        ),
        migrations.AddIndex(
            model_name="ledgerentry",
            index=django.contrib.postgres.indexes.BrinIndex(
                autosummarize=True, fields=["source"], name="entries_by_source"
            ),
        ),
        migrations.AddConstraint(
            model_name="ledgermark",
            constraint=models.UniqueConstraint(fields=("reference", "due_at"), name="one_ledger_mark"),
        ),
        migrations.AddField(
            model_name="posting",
            name="finding",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="postings", to="payouts.discrepancy"
            ),
        ),
        migrations.AddField(
            model_name="posting",
            name="reverses",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="reversals", to="payouts.posting"
            ),
        ),
        migrations.AddField(
            model_name="posting",
            name="statement",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="payouts.statement",
            ),
        ),
        migrations.AddField(
            model_name="ratechange",
            name="partner",
            field=models.ForeignKey(
                db_column="partner",
                on_delete=django.db.models.deletion.CASCADE,
                related_name="rate_changes",
                to="partners.partner",
            ),
        ),
        migrations.AddField(
            model_name="recall",
            name="finding",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.PROTECT, related_name="recall", to="payouts.discrepancy"
            ),
        ),
        migrations.AddField(
            model_name="recall",
            name="payout",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="recalls",
                to="payouts.payout",
            ),
        ),
        migrations.AddField(
            model_name="recall",
            name="replacement",
            field=models.OneToOneField(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="replaces",
                to="payouts.payout",
            ),
        ),
        migrations.AddField(
            model_name="claim",
            name="recall",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="claims", to="payouts.recall"
            ),
        ),
        migrations.AddField(
            model_name="rejectedfile",
            name="bulk",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="payouts.bulkaction"
            ),
        ),
        migrations.AddField(
            model_name="rejectedfile",
            name="statement",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="rejected_files", to="payouts.statement"
            ),
        ),
        migrations.AddField(
            model_name="servicecredit",
            name="partner",
            field=models.ForeignKey(
                db_column="partner",
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="credits",
                to="partners.partner",
            ),
        ),
        migrations.AddField(
            model_name="servicecredit",
            name="report",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="payouts.slareport"
            ),
        ),
        migrations.AddField(
            model_name="sourcefile",
            name="source",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="files", to="partners.source"
            ),
        ),
        migrations.AddConstraint(
            model_name="claimitem",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)), fields=("finding",), name="one_live_claim"
            ),
        ),
        migrations.AddIndex(
            model_name="feeline",
            index=models.Index(fields=["finding", "day", "id"], name="fee_lines_by_finding"),
        ),
        migrations.AddIndex(
            model_name="feeline",
            index=models.Index(fields=["payout"], name="fee_lines_by_payout"),
        ),
        migrations.AddIndex(
            model_name="feeline",
            index=models.Index(fields=["statement", "finding"], name="fee_lines_by_statement"),
        ),
        migrations.AddIndex(
            model_name="posting",
            index=models.Index(fields=["day"], name="postings_by_day"),
        ),
        migrations.AddIndex(
            model_name="posting",
            index=models.Index(
                condition=models.Q(("statement__isnull", False)),
                fields=["statement", "line_number"],
                name="postings_by_line",
            ),
        ),
        migrations.AddConstraint(
            model_name="posting",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("amount__gt", 0), ("reverses", None)),
                    models.Q(("amount__lt", 0), ("reverses__isnull", False)),
                    _connector="OR",
                ),
                name="only_reversals_are_negative",
            ),
        ),
        migrations.AddIndex(
            model_name="reportedstatus",
            index=models.Index(
                condition=models.Q(("payout__isnull", False)), fields=["payout"], name="statuses_by_payout"
            ),
        ),
        migrations.AddIndex(
            model_name="reportedstatus",
            index=models.Index(
                condition=models.Q(
                    ("payout__isnull", False), models.Q(("verdict", "failed"), ("result", "differs"), _connector="OR")
                ),
                fields=["statement", "payout"],
                name="statuses_that_may_change",
            ),
        ),
        migrations.AddIndex(
            model_name="reportedstatus",
            index=models.Index(
                condition=models.Q(("result", "agrees"), _negated=True),
                fields=["result", "statement", "row"],
                name="statuses_open",
            ),
        ),
        migrations.AddConstraint(
            model_name="servicecredit",
            constraint=models.UniqueConstraint(fields=("partner", "month", "currency"), name="one_credit_a_month"),
        ),
        migrations.AddConstraint(
            model_name="sourcefile",
            constraint=models.UniqueConstraint(fields=("source", "place"), name="one_file_per_place"),
        ),
    ]
