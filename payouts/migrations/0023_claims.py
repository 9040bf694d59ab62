import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import payouts.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0001_initial"),
        ("payouts", "0022_imports"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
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
        migrations.AlterField(
            model_name="proposal",
            name="kind",
            field=models.TextField(
                choices=[
                    ("settings", "Settings"),
                    ("rule", "Rule"),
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
                    ("claim", "Claim"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="Claim",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField()),
                ("created_by", models.TextField()),
                ("ticket", models.TextField(default="")),
                ("chase_on", models.DateField(null=True)),
                ("cancelled_at", models.DateTimeField(null=True)),
                ("sent_at", models.DateTimeField(null=True)),
                ("reply_by", models.DateField(null=True)),
                ("letter", models.TextField(default="")),
                ("files", models.JSONField(default=dict)),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "partner",
                    models.ForeignKey(
                        db_column="partner",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="claims",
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
            name="ClaimNote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("author", models.TextField()),
                ("action", models.TextField()),
                ("text", models.TextField()),
                (
                    "claim",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="notes", to="payouts.claim"
                    ),
                ),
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
                (
                    "finding",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="recall", to="payouts.discrepancy"
                    ),
                ),
                (
                    "payout",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="recalls",
                        to="payouts.payout",
                    ),
                ),
                (
                    "replacement",
                    models.OneToOneField(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="replaces",
                        to="payouts.payout",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="claim",
            name="recall",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="claims", to="payouts.recall"
            ),
        ),
        migrations.CreateModel(
            name="ClaimItem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at_stake", payouts.models.fields.AmountField(null=True)),
                ("amount", payouts.models.fields.AmountField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "claim",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="items", to="payouts.claim"
                    ),
                ),
                (
                    "finding",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="claim_items",
                        to="payouts.discrepancy",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("ended_at", None)), fields=("finding",), name="one_live_claim"
                    )
                ],
            },
        ),
        migrations.RunSQL(
            [
                "CREATE TRIGGER stays_as_sent BEFORE DELETE OR UPDATE OF partner, sent_at, reply_by, letter, files "
                "ON payouts_claim FOR EACH ROW WHEN (OLD.sent_at IS NOT NULL) EXECUTE FUNCTION payouts_refuse()",
                "CREATE TRIGGER stays_as_sent BEFORE DELETE OR UPDATE OF claim_id, finding_id, at_stake, amount "
                "ON payouts_claimitem FOR EACH ROW WHEN (OLD.amount IS NOT NULL) EXECUTE FUNCTION payouts_refuse()",
            ],
            migrations.RunSQL.noop,
        ),
    ]
