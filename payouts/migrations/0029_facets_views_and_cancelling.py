import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import payouts.models.fields

COPY = """
INSERT INTO payouts_facets (payout_id, watched, partner, amount, country, currency, provider, ending, pairs)
SELECT id, watched, partner, amount, left(coalesce(recipient ->> 'country', ''), 20), currency,
    coalesce(nullif(lower(left(btrim(recipient ->> 'provider'), 200) COLLATE "und-x-icu") COLLATE "C", ''), '-'),
    reverse(right(regexp_replace(coalesce(recipient ->> 'account', ''), '[^0-9]', '', 'g'), 4)),
    CASE WHEN metadata <> '{}' AND jsonb_typeof(metadata) = 'object' THEN (
        SELECT array_agg(payouts_pair(key, value #>> '{}')) FROM jsonb_each(metadata)
        WHERE jsonb_typeof(value) IN ('string', 'number', 'boolean')) END
FROM
"""
KEEP_FACETS = [
    """
    CREATE FUNCTION payouts_pair(key text, value text) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN hashtextextended(lower((btrim(key) || '=' || btrim(value)) COLLATE "und-x-icu") COLLATE "C", 0)
    """,
    f"""
    CREATE FUNCTION payouts_keep_facets() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP = 'INSERT' THEN
            {COPY} added;
        ELSE
            DELETE FROM payouts_facets WHERE payout_id = OLD.id;
            IF TG_OP = 'UPDATE' THEN
                {COPY} (SELECT NEW.*) AS changed;
            END IF;
        END IF;
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER add_facets AFTER INSERT ON payouts_payout REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION payouts_keep_facets()
    """,
    """
    CREATE TRIGGER change_facets AFTER UPDATE OF watched, amount, currency, recipient, metadata ON payouts_payout
    FOR EACH ROW WHEN ((OLD.watched, OLD.amount, OLD.currency, OLD.recipient, OLD.metadata)
        <> (NEW.watched, NEW.amount, NEW.currency, NEW.recipient, NEW.metadata))
    EXECUTE FUNCTION payouts_keep_facets()
    """,
    """
    CREATE TRIGGER move_facets AFTER UPDATE OF partner ON payouts_payout FOR EACH ROW
    WHEN (OLD.partner IS DISTINCT FROM NEW.partner) EXECUTE FUNCTION payouts_keep_facets()
    """,
    "CREATE TRIGGER drop_facets AFTER DELETE ON payouts_payout FOR EACH ROW EXECUTE FUNCTION payouts_keep_facets()",
    f"{COPY} payouts_payout ORDER BY id",
    # Without these, a country and a partner that are each common, but never together, are looked for row by row.
    "CREATE STATISTICS payouts_networks (mcv) ON provider, country, currency, partner, watched FROM payouts_facets",
    "ALTER STATISTICS payouts_networks SET STATISTICS 500",
    "ANALYZE payouts_facets",
]
NOTE_WHO_WAS_ASKED = """
UPDATE payouts_case SET asked_of = partner FROM payouts_payout WHERE id = payout_id AND asked_in IS NOT NULL
"""


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0028_network_outages"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="bulkaction",
            name="failures",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="bulkaction",
            name="has_more",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="bulkaction",
            name="list_url",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="bulkaction",
            name="revision",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="discrepancybulkaction",
            name="failures",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="payoutcase",
            name="asked_of",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="bulkaction",
            name="state",
            field=models.TextField(
                choices=[
                    ("previewing", "Checking each payout"),
                    ("draft", "Preview"),
                    ("proposing", "Proposing"),
                    ("proposed", "Awaits approval"),
                    ("running", "Running"),
                    ("done", "Finished"),
                    ("rejecting", "Rejecting"),
                    ("rejected", "Rejected"),
                    ("cancelling", "Cancelling"),
                    ("cancelled", "Cancelled"),
                ],
                db_index=True,
                default="previewing",
            ),
        ),
        migrations.AlterField(
            model_name="bulkrow",
            name="status",
            field=models.TextField(
                choices=[
                    ("new", "New"),
                    ("included", "Included"),
                    ("left_out", "Left Out"),
                    ("dropped", "Dropped"),
                    ("done", "Done"),
                    ("skipped", "Skipped"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="discrepancybulkaction",
            name="state",
            field=models.TextField(
                choices=[
                    ("previewing", "Checking each payout"),
                    ("draft", "Preview"),
                    ("proposing", "Proposing"),
                    ("proposed", "Awaits approval"),
                    ("running", "Running"),
                    ("done", "Finished"),
                    ("rejecting", "Rejecting"),
                    ("rejected", "Rejected"),
                    ("cancelling", "Cancelling"),
                    ("cancelled", "Cancelled"),
                ],
                default="draft",
            ),
        ),
        migrations.CreateModel(
            name="Facets",
            fields=[
                (
                    "payout",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="payouts.payout",
                    ),
                ),
                ("watched", models.BooleanField()),
                ("partner", models.TextField(db_collation="C", null=True)),
                ("amount", payouts.models.fields.AmountField()),
                ("country", models.TextField(db_collation="C")),
                ("currency", models.TextField(db_collation="C")),
                ("provider", models.TextField(db_collation="C")),
                ("ending", models.TextField(db_collation="C")),
                (
                    "pairs",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), null=True, size=None
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["amount"], name="facets_by_amount"),
                    models.Index(
                        fields=["country", "currency", "provider", "partner", "watched"], name="facets_by_network"
                    ),
                    models.Index(fields=["ending"], name="facets_by_ending"),
                    django.contrib.postgres.indexes.GinIndex(
                        condition=models.Q(("pairs__isnull", False)),
                        fields=["pairs"],
                        gin_pending_list_limit=256,
                        name="facets_by_pair",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="SavedView",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField()),
                ("name", models.TextField()),
                ("query", models.TextField()),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("user", "path", "name"), name="one_view_per_name")],
            },
        ),
        migrations.RunSQL(KEEP_FACETS, "DROP FUNCTION payouts_keep_facets, payouts_pair CASCADE"),
        migrations.RunSQL([NOTE_WHO_WAS_ASKED], migrations.RunSQL.noop),
    ]
