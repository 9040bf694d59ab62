from django.db import migrations, models

NEW_KEY = """
    ALTER TABLE payouts_sum DROP CONSTRAINT payouts_sum_pkey,
    ADD PRIMARY KEY (measure, span, partner, start, country, currency, method, provider, key)
"""
# The job that keeps the sums then moves each payout to its network, which changes no total.
FIND_NETWORKS = """
    UPDATE payouts_sumsstate SET networks_from = 'ffffffff-ffff-ffff-ffff-ffffffffffff'
    WHERE EXISTS (SELECT FROM payouts_payout)
"""


class Migration(migrations.Migration):
    dependencies = [
        ("payouts", "0025_withdrawing_history"),
    ]

    operations = [
        migrations.AddField(
            model_name="countedattempt",
            name="provider",
            field=models.TextField(db_collation="C", db_default="-"),
        ),
        migrations.AddField(
            model_name="countedtransfer",
            name="provider",
            field=models.TextField(db_collation="C", db_default="-"),
        ),
        migrations.AddField(
            model_name="slasum",
            name="provider",
            field=models.TextField(db_collation="C", db_default="-"),
        ),
        migrations.AddField(
            model_name="slasumsstate",
            name="networks_from",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="transfer",
            name="provider",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="slasum",
            name="pk",
            field=models.CompositePrimaryKey(
                "measure",
                "span",
                "partner",
                "start",
                "country",
                "currency",
                "method",
                "provider",
                "key",
                blank=True,
                editable=False,
                primary_key=True,
                serialize=False,
            ),
        ),
        migrations.RunSQL([NEW_KEY, FIND_NETWORKS]),
    ]
