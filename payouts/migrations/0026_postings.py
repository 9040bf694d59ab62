from decimal import Decimal

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import payouts.models.fields

APPEND_ONLY = """
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON payouts_posting EXECUTE FUNCTION payouts_refuse()
"""
# Until now only a discrepancy's words said which way its difference went.
LOSSES = [
    r"""
    UPDATE payouts_discrepancy AS d SET loss = replace(substring(
        d.detail FROM '^The (?:statement has|partner says it paid) ([0-9][0-9,.]*), and not'), ',', ''
    )::numeric - p.amount
    FROM payouts_payout AS p WHERE p.id = d.payout_id AND d.kind = 'amount_mismatch' AND d.occurrence = 0
    """,
    r"""
    UPDATE payouts_discrepancy AS d SET loss = coalesce(
        replace(substring(d.detail FROM 'That is ([0-9][0-9,.]*) less than went out\.$'), ',', '')::numeric,
        CASE WHEN d.occurrence > 0 THEN -d.amount ELSE d.amount - (t.evidence ->> 'returned_amount')::numeric END)
    FROM payouts_transfer AS t
    WHERE (t.payout_id, t.number) = (d.payout_id, d.transfer_number) AND d.kind = 'returned'
        AND (d.outcome_amount IS NULL OR d.occurrence > 0)
    """,
]
LINE_KEYS = """
    UPDATE payouts_discrepancy AS d
    SET line_key = md5(concat_ws('|', l.reference, l.partner_reference, l.account))
    FROM payouts_line AS l WHERE (l.statement_id, l.number) = (d.statement_id, d.line_number)
"""
POSTINGS: list[str | tuple[str, list[str]]] = [
    """
    UPDATE payouts_discrepancy SET posted = outcome_amount
    WHERE closed_at IS NOT NULL AND outcome IN ('recovered', 'written_off') AND outcome_amount > 0
    """,
    (
        """
        INSERT INTO payouts_posting (finding_id, kind, amount, day, reason, posted_by, approved_by, posted_at)
        SELECT id, outcome, posted, (closed_at AT TIME ZONE %s)::date, reason, decided_by, approved_by, closed_at
        FROM payouts_discrepancy WHERE posted > 0 ORDER BY closed_at, id
        """,
        [settings.TIME_ZONE],
    ),
    "SET CONSTRAINTS ALL IMMEDIATE",  # or the table's indexes, which are made last, cannot be
]


class Migration(migrations.Migration):
    dependencies = [
        ("partners", "0001_initial"),
        ("payouts", "0025_fees"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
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
                    ("postings", "Postings"),
                    ("claim", "Claim"),
                ]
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
        migrations.RunSQL([APPEND_ONLY, *LOSSES, LINE_KEYS, *POSTINGS], migrations.RunSQL.noop),
    ]
